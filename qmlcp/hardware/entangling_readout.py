"""The layout and the readouts of settings that run Clifford circuits along a line."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from qiskit import QuantumCircuit

from qmlcp.design.circuit_settings import CircuitSettings
from qmlcp.design.cliffords import UNITARIES
from qmlcp.design.emission import template
from qmlcp.errors import InputError
from qmlcp.hardware.compilation import logical_qubits, place
from qmlcp.hardware.devices import Device
from qmlcp.hardware.lines import find_line
from qmlcp.hardware.readout import ReadoutCircuit, bound_readout
from qmlcp.records import Settings, Subsystem, subsystem_qubits


def check_width(num_qubits: int, num_measured: int, what: str = "design") -> None:
    """Refuse a design or a schedule for another number of qubits."""
    if num_qubits != num_measured:
        raise InputError(
            f"the {what} is for {num_qubits} qubits, but {num_measured} are measured; "
            f"make it for {num_measured}, or choose the measured ones with qubits="
        )


def line_layout(
    settings: CircuitSettings,
    circuit: QuantumCircuit,
    device: Device,
    qubits: Subsystem,
    layout: Sequence[int] | None,
) -> Sequence[int] | None:
    """The user's ``layout``, or else one with the measured qubits along a line of the device."""
    transpiled = circuit.layout is not None
    width = len(logical_qubits(circuit))
    measured = subsystem_qubits(qubits, width)
    entangles = any(each.native_gates for each in settings.circuits)
    too_wide = width > (device.target.num_qubits or width)
    if layout is not None or transpiled or too_wide or not (entangles or settings.line):
        return layout
    line = find_line(device.target, len(measured), device.name, settings.line)
    if line is None:
        return None
    graph = device.target.build_coupling_map().graph
    nearest = list(line)
    for qubit in nearest:
        nearest += sorted(set(graph.neighbors_undirected(qubit)).difference(nearest))
    spare = list(dict.fromkeys([*nearest, *range(device.target.num_qubits)]))[len(line) :]
    placed = dict(zip(measured, line, strict=True))
    return [placed[qubit] if qubit in placed else spare.pop(0) for qubit in range(width)]


def entangling_readouts(
    settings: CircuitSettings,
    calibration: Settings | None,
    qubits: Sequence[int],
    device: Device,
) -> list[ReadoutCircuit]:
    """``compile_readouts`` for such settings: one template for each circuit that they use.

    The calibration runs the very same device circuits, so it sees any routing and its noise.
    """
    assert isinstance(calibration, CircuitSettings | None)
    readouts = []
    for index, circuit in enumerate(settings.circuits):
        placed = None
        for drawn, first in (settings, 0), (calibration, len(settings)):
            if drawn is not None and len(rows := np.flatnonzero(drawn.choices == index)):
                placed = placed or place(template(circuit), range(len(qubits)), device, qubits)
                readout = bound_readout(placed, first + rows, UNITARIES[drawn.cliffords[rows]])
                readouts.append(replace(readout, calibrates=drawn is calibration))
    return readouts
