"""What ``measure`` does differently for a shadow design."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from qiskit import QuantumCircuit

from qmlcp.design.cliffords import UNITARIES
from qmlcp.design.emission import template
from qmlcp.design.shadow import DesignedSettings, ShadowDesign
from qmlcp.errors import InputError
from qmlcp.hardware.compilation import logical_qubits, place
from qmlcp.hardware.devices import Device
from qmlcp.hardware.lines import find_line
from qmlcp.hardware.readout import Readout, bound_readout
from qmlcp.records import Record, Subsystem, subsystem_qubits


def design_of(ensemble: Any) -> ShadowDesign | None:
    """The design behind ``measure``'s ensemble, if it is a design or was drawn from one."""
    settings = ensemble.settings if isinstance(ensemble, Record) else ensemble
    if isinstance(settings, DesignedSettings):
        return ShadowDesign.of(settings)
    return ensemble if isinstance(ensemble, ShadowDesign) else None


def check_width(design: ShadowDesign, num_measured: int) -> None:
    """Refuse a design for another number of qubits."""
    if design.num_qubits != num_measured:
        raise InputError(
            f"the design is for {design.num_qubits} qubits, but {num_measured} are measured; "
            f"design it with num_qubits={num_measured}"
        )


def design_layout(
    design: ShadowDesign,
    circuit: QuantumCircuit,
    device: Device,
    qubits: Subsystem,
    layout: Sequence[int] | None,
) -> Sequence[int] | None:
    """The user's ``layout``, or else one with the measured qubits along a line of the device."""
    transpiled = circuit.layout is not None
    width = len(logical_qubits(circuit))
    measured = subsystem_qubits(qubits, width)
    check_width(design, len(measured))
    too_wide = width > (device.target.num_qubits or width)
    if layout is not None or transpiled or too_wide or not design.depth:
        return layout
    line = find_line(device.target, len(measured), device.name, design.line)
    if line is None:
        return None
    graph = device.target.build_coupling_map().graph
    nearest = list(line)
    for qubit in nearest:
        nearest += sorted(set(graph.neighbors_undirected(qubit)).difference(nearest))
    spare = list(dict.fromkeys([*nearest, *range(device.target.num_qubits)]))[len(line) :]
    placed = dict(zip(measured, line, strict=True))
    return [placed[qubit] if qubit in placed else spare.pop(0) for qubit in range(width)]


def designed_readouts(
    design: ShadowDesign,
    settings: Any,
    calibration: Any,
    qubits: Sequence[int],
    device: Device,
) -> list[Readout]:
    """``compile_readouts`` for designed settings: one template for each circuit that they use.

    The calibration runs the very same device circuits, so it sees any routing and its noise.
    """
    readouts = []
    for index, circuit in enumerate(design.circuits):
        placed = None
        for drawn, first in (settings, 0), (calibration, len(settings)):
            if drawn is not None and len(rows := np.flatnonzero(drawn.choices == index)):
                placed = placed or place(template(circuit), range(len(qubits)), device, qubits)
                readout = bound_readout(placed, first + rows, UNITARIES[drawn.cliffords[rows]])
                readouts.append(replace(readout, calibrates=drawn is calibration))
    return readouts
