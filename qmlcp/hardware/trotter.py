"""Product formulas for the quench of a spin chain."""

from itertools import groupby
from typing import Any

import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit.library import XXPlusYYGate

from qmlcp.errors import InputError, positive_integer
from qmlcp.simulation.chains import Chain, real_array
from qmlcp.simulation.quench import product_state

MAX_GATES = 10**6

# Suzuki's fourth-order formula is five second-order steps of these lengths.
_OUTER = 1 / (4 - 4 ** (1 / 3))
_SUBSTEPS = {2: [1.0], 4: [_OUTER, _OUTER, 1 - 4 * _OUTER, _OUTER, _OUTER]}

_Layer = tuple[tuple[int, ...], ...]
"""Single qubits or pairs, none sharing a qubit, so that their terms commute."""


def trotter_circuit(
    chain: Chain, time: float, *, num_steps: int, order: int = 2, initial: Any = "neel"
) -> QuantumCircuit:
    """A circuit that prepares ``initial`` and approximates exp(-i H time) on it.

    The error of the state falls as ``num_steps ** -order``. Every gate conserves the
    magnetisation, as H does.

    Args:
        chain: an ``XYChain`` or a ``HeisenbergChain``.
        time: in seconds.
        order: 1, 2 or 4.
        initial: a product state, as for ``simulation.evolve``; None adds no preparation.

    >>> from qmlcp.simulation import XYChain
    >>> dict(trotter_circuit(XYChain([420.0, 420.0]), 1e-3, num_steps=2).count_ops())
    {'xx_plus_yy': 5, 'x': 2}
    """
    if not isinstance(chain, Chain):
        raise InputError(f"chain must be an XYChain or a HeisenbergChain, got {chain!r}")
    if order not in (1, 2, 4):
        raise InputError(f"order must be 1, 2 or 4, got {order!r}")
    if real_array(time, "time").ndim:
        raise InputError("time must be one number, in seconds; make one circuit for each time")
    interval = float(time) / positive_integer(num_steps, "num_steps")
    step = [(layer, 1.0) for layer in _layers(chain)]
    if order > 1:
        step = [(layer, part / 2) for part in _SUBSTEPS[order] for layer, _ in step + step[::-1]]
    if num_steps * max(sum(len(layer) for layer, _ in step), 1) > MAX_GATES:
        raise InputError(f"the circuit would have over {MAX_GATES:,} gates; lower num_steps")

    circuit = QuantumCircuit(chain.num_qubits, name="quench")
    if initial is not None:
        _prepare(circuit, product_state(initial, chain.num_qubits))
    hopping, zz = chain.hopping, chain.zz
    for layer, repeats in groupby(step * num_steps if interval else [], key=lambda item: item[0]):
        angle = 2 * interval * sum(part for _, part in repeats)
        for qubits in layer:
            if len(qubits) == 1:
                circuit.rz(angle * chain.fields[qubits], qubits)
                continue
            circuit.append(XXPlusYYGate(angle * hopping[qubits]), qubits)
            if zz[qubits]:
                circuit.rzz(angle * zz[qubits], *qubits)
    return circuit


def _layers(chain: Chain) -> list[_Layer]:
    """The fields, then the pairs by distance: at each, every other pair in one layer."""
    layers: dict[tuple[int, int], list[tuple[int, ...]]] = {}
    for qubit in np.flatnonzero(chain.fields).tolist():
        layers.setdefault((0, 0), []).append((qubit,))
    for i, j in np.argwhere(np.triu(chain.couplings)).tolist():
        layers.setdefault((j - i, i // (j - i) % 2), []).append((i, j))
    return [tuple(layers[key]) for key in sorted(layers)]


def _prepare(circuit: QuantumCircuit, amplitudes: np.ndarray) -> None:
    for qubit, (up, down) in enumerate(amplitudes):
        if not up:
            circuit.x(qubit)
        elif down:
            circuit.u(2 * np.arctan2(abs(down), abs(up)), np.angle(down / up), 0, qubit)
