"""The ``noise`` of ``schedule`` and ``design_shadow``, as error rates along a line."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from numbers import Number
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

import numpy as np

from qmlcp.design.supports import checked_error_rates

if TYPE_CHECKING:
    from qiskit import QuantumCircuit
    from qiskit.transpiler import Target
    from qiskit_aer.noise import NoiseModel

    from qmlcp.hardware.devices import BackendLike, Device

    NoiseLike: TypeAlias = float | Iterable[float] | BackendLike | Target | NoiseModel


class LineErrors(NamedTuple):
    """The errors of a line of qubits.

    Attributes:
        gates: (bonds,), the average infidelity of a native two-qubit gate.
        readout: (qubits,), the chance of a wrong bit, with the error of the rotation before it.
        line: the physical qubits, if the noise is that of a device with a coupling map.
    """

    gates: np.ndarray
    readout: np.ndarray
    line: tuple[int, ...] | None


def line_errors(noise: NoiseLike, num_qubits: int) -> LineErrors:
    """Those of a number, of one for each bond, or of the best line of a device."""
    if _is_numeric(noise):
        return LineErrors(checked_error_rates(noise, num_qubits), np.zeros(num_qubits), None)
    from qmlcp.hardware.lines import line_and_error_rates, noisy_device

    device = noisy_device(noise)
    line, gates = line_and_error_rates(device, num_qubits)
    readout = [_readout_error(device, qubit) for qubit in line or range(num_qubits)]
    return LineErrors(gates, np.array(readout), line)


def unlined_errors(noise: NoiseLike, num_qubits: int, circuit: QuantumCircuit | None) -> LineErrors:
    """The readout errors where ``measure`` leaves a circuit, or else typical ones."""
    if _is_numeric(noise):
        return line_errors(noise, num_qubits)
    from qmlcp.hardware.circuits import state_preparation
    from qmlcp.hardware.compilation import compile_preparation
    from qmlcp.hardware.lines import noisy_device

    device = noisy_device(noise)
    if circuit is not None:
        qubits = compile_preparation(state_preparation(circuit), device).qubits
    elif not (width := device.target.num_qubits):
        qubits = tuple(range(num_qubits))
    else:
        # The transpiler prefers the better qubits.
        ranked = sorted(range(width), key=lambda qubit: _readout_error(device, qubit))
        qubits = (ranked[min(max(width // 4, num_qubits // 2), width - 1)],) * num_qubits
    readout = [_readout_error(device, qubit) for qubit in qubits]
    return LineErrors(np.zeros(num_qubits - 1), np.array(readout), None)


def _is_numeric(noise: NoiseLike) -> bool:
    # A Target is a mapping.
    return isinstance(noise, Number | Iterable) and not isinstance(noise, str | Mapping)


def _readout_error(device: Device, qubit: int) -> float:
    from qmlcp.hardware.aer_tables import EVERYWHERE, readout_errors
    from qmlcp.hardware.gate_sets import qubit_error

    modelled = readout_errors(device.noise)
    error = modelled.get((qubit,), modelled.get(EVERYWHERE))
    listed = qubit_error(device.target, "measure", qubit)
    wrong = listed if error is None else 1 - np.trace(error.probabilities) / 2
    return wrong + 2 * qubit_error(device.target, "sx", qubit)
