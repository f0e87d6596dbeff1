"""Product formulas for the quench of a spin chain."""

from itertools import groupby

import numpy as np
from numpy.typing import ArrayLike
from qiskit import QuantumCircuit
from qiskit.circuit import Gate, library
from qiskit.circuit.library import PauliEvolutionGate
from qiskit.quantum_info import Pauli, SparsePauliOp

from qmlcp.errors import InputError, positive_integer
from qmlcp.simulation.chains import real_array
from qmlcp.simulation.hamiltonians import Exchange, Hamiltonian, Term, as_hamiltonian
from qmlcp.simulation.quench import product_state

MAX_GATES = 10**6

# Suzuki's fourth-order formula is five second-order steps of these lengths.
_OUTER = 1 / (4 - 4 ** (1 / 3))
_SUBSTEPS = {2: [1.0], 4: [_OUTER, _OUTER, 1 - 4 * _OUTER, _OUTER, _OUTER]}

_HOP = "(XX + YY) / 2"
_GATES = {
    _HOP: library.XXPlusYYGate,
    "X": library.RXGate,
    "Y": library.RYGate,
    "Z": library.RZGate,
    "XX": library.RXXGate,
    "YY": library.RYYGate,
    "ZZ": library.RZZGate,
}


def trotter_circuit(
    chain: Hamiltonian | SparsePauliOp,
    time: float,
    *,
    num_steps: int,
    order: int = 2,
    initial: ArrayLike | None = "neel",
) -> QuantumCircuit:
    """A circuit that prepares ``initial`` and approximates exp(-i H time) on it.

    The error of the state falls as ``num_steps ** -order``. If H holds only XX + YY, ZZ and Z,
    every gate conserves the magnetisation, as H does.

    Args:
        chain: a chain by name, or any Hamiltonian as a SparsePauliOp, in rad/s.
        time: in seconds.
        order: 1, 2 or 4.
        initial: a product state, as for ``simulation.evolve``; None adds no preparation.

    >>> from qmlcp.simulation import XYChain
    >>> dict(trotter_circuit(XYChain([420.0, 420.0]), 1e-3, num_steps=2).count_ops())
    {'xx_plus_yy': 5, 'x': 2}
    """
    chain = as_hamiltonian(chain)
    if order not in (1, 2, 4):
        raise InputError(f"order must be 1, 2 or 4, got {order!r}")
    if real_array(time, "time").ndim:
        raise InputError("time must be one number, in seconds; make one circuit for each time")
    interval = float(time) / positive_integer(num_steps, "num_steps")
    # The terms within a layer commute.
    layers = _exchange_layers(chain.exchange) if chain.exchange else _pauli_layers(chain.terms)
    step = [(index, 1.0) for index in range(len(layers))]
    if order > 1:
        step = [(index, part / 2) for part in _SUBSTEPS[order] for index, _ in step + step[::-1]]
    if num_steps * max(sum(len(layers[index]) for index, _ in step), 1) > MAX_GATES:
        raise InputError(f"the circuit would have over {MAX_GATES:,} gates; lower num_steps")

    circuit = QuantumCircuit(chain.num_qubits, name="quench")
    if initial is not None:
        _prepare(circuit, product_state(initial, chain.num_qubits))
    for index, repeats in groupby(step * num_steps if interval else [], key=lambda item: item[0]):
        angle = 2 * interval * sum(part for _, part in repeats)
        for paulis, qubits, coefficient in layers[index]:
            circuit.append(_rotation(paulis, angle * coefficient), qubits)
    return circuit


def _exchange_layers(exchange: Exchange) -> list[list[Term]]:
    """The fields, then the pairs by distance: at each, every other pair in one layer."""
    hopping, zz, fields = exchange
    layers = {(0, 0): [Term("Z", (qubit,), field) for qubit, field in enumerate(fields)]}
    for i, j in np.argwhere(np.triu(abs(hopping) + abs(zz))).tolist():
        layer = layers.setdefault((j - i, i // (j - i) % 2), [])
        layer += [Term(_HOP, (i, j), hopping[i, j]), Term("ZZ", (i, j), zz[i, j])]
    kept = ([term for term in layers[key] if term.coefficient] for key in sorted(layers))
    return [layer for layer in kept if layer]


def _pauli_layers(terms: list[Term]) -> list[list[Term]]:
    """Each term joins the first layer that has no other letter on any of its qubits."""
    layers: list[tuple[dict[int, str], list[Term]]] = []
    for term in terms:
        factors = dict(zip(term.qubits, term.paulis, strict=True))
        for letters, layer in layers:
            if all(letters.get(qubit, letter) == letter for qubit, letter in factors.items()):
                letters.update(factors)
                layer.append(term)
                break
        else:
            layers.append((factors, [term]))
    return [layer for _, layer in layers]


def _rotation(paulis: str, angle: float) -> Gate:
    """exp(-i angle P / 2)."""
    if paulis in _GATES:
        return _GATES[paulis](angle)
    return PauliEvolutionGate(Pauli(paulis[::-1]), angle / 2).definition.to_gate()


def _prepare(circuit: QuantumCircuit, amplitudes: np.ndarray) -> None:
    for qubit, (up, down) in enumerate(amplitudes):
        if not up:
            circuit.x(qubit)
        elif down:
            circuit.u(2 * np.arctan2(abs(down), abs(up)), np.angle(down / up), 0, qubit)
