"""Readouts: the parameterised circuits that turn settings into measurements of Z."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from qmlcp.design.circuit_settings import CircuitSettings
from qmlcp.design.circuits import Layers
from qmlcp.design.cliffords import UNITARIES
from qmlcp.design.emission import template
from qmlcp.hardware.compilation import Placed, place
from qmlcp.hardware.devices import Device
from qmlcp.records.settings import LocalSettings, Settings

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class ReadoutCircuit:
    """One parameterised device circuit, and the settings that it measures.

    Attributes:
        rows: the indices of those settings, ascending.
        values: (rows, parameters), in the order of ``placed.circuit.parameters``.
        calibrates: whether it measures |0...0>, with no preparation before it.
    """

    placed: Placed
    rows: np.ndarray
    values: np.ndarray
    calibrates: bool = False


def compile_readouts(
    settings: Settings, calibration: Settings | None, qubits: Sequence[int], device: Device
) -> list[ReadoutCircuit]:
    """The readouts on physical ``qubits``: one template for each circuit that the settings use.

    The calibration's rows follow those of the settings. It runs the very same device circuits, so
    it sees any routing and its noise.
    """
    rotations = Layers(np.zeros((0, len(qubits) - 1), np.uint8))
    circuits = settings.circuits if isinstance(settings, CircuitSettings) else [rotations]
    measuring = by_circuit(settings)
    calibrating = {} if calibration is None else by_circuit(calibration)
    readouts = []
    for index in sorted(measuring | calibrating):
        placed = place(template(circuits[index]), range(len(qubits)), device, qubits)
        if index in measuring:
            readouts.append(bound_readout(placed, *measuring[index]))
        if index in calibrating:
            rows, unitaries = calibrating[index]
            readouts.append(bound_readout(placed, len(settings) + rows, unitaries, calibrates=True))
    if any(readout.placed.qubits != tuple(qubits) for readout in readouts):
        logger.warning(
            "The measured qubits do not end along a line of %s, so the readout needs SWAPs that "
            "its predicted cost leaves out. Give an untranspiled circuit and no layout.",
            device.name,
        )
    return readouts


def by_circuit(settings: Settings) -> dict[int, tuple[np.ndarray, np.ndarray]]:
    """For the index of each circuit in use, its settings and the unitaries in their slots."""
    if isinstance(settings, LocalSettings):
        return {0: (np.arange(len(settings)), settings.unitaries)}
    assert isinstance(settings, CircuitSettings)
    used = {int(i): np.flatnonzero(settings.choices == i) for i in np.unique(settings.choices)}
    return {index: (rows, UNITARIES[settings.cliffords[rows]]) for index, rows in used.items()}


def euler_angles(unitaries: np.ndarray) -> np.ndarray:
    """Angles (..., 3) with U = Rz(c) Ry(b) Rz(a) up to a phase: a, b, c in the order applied.

    A Clifford gets multiples of pi / 2.
    """
    (u00, u01), (u10, u11) = np.moveaxis(unitaries, (-2, -1), (0, 1))
    phase = np.angle(u00 * u11 - u01 * u10) / 2
    top, bottom = np.angle(u00) - phase, np.angle(u10) - phase
    # Where an entry vanishes, only one combination of a and c matters; put it all in a.
    top, bottom = np.where(abs(u00) < 1e-9, bottom, top), np.where(abs(u10) < 1e-9, top, bottom)
    return np.stack([-top - bottom, 2 * np.arctan2(abs(u10), abs(u00)), bottom - top], axis=-1)


def bound_readout(
    placed: Placed, rows: np.ndarray, unitaries: np.ndarray, *, calibrates: bool = False
) -> ReadoutCircuit:
    """The readout whose n-th Rz, Ry, Rz make ``unitaries[:, n]``."""
    # The transpiler may drop parameters, so the columns come from the circuit that it returns.
    columns = [parameter.index for parameter in placed.circuit.parameters]
    values = euler_angles(unitaries).reshape(len(rows), -1)[:, columns]
    return ReadoutCircuit(placed, rows, values, calibrates)
