"""Readouts: the parameterised circuits that turn settings into measurements of Z."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from qmlcp.design.circuits import Layers
from qmlcp.design.emission import template
from qmlcp.hardware.compilation import Placed, place
from qmlcp.hardware.devices import Device
from qmlcp.records.settings import LocalSettings, Settings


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
    """The readouts on physical ``qubits``. The calibration's rows follow those of the settings."""
    assert isinstance(settings, LocalSettings) and isinstance(calibration, LocalSettings | None)
    layer = template(Layers(np.zeros((0, len(qubits) - 1), np.uint8)))
    placed = place(layer, range(len(qubits)), device, qubits)
    readouts = [bound_readout(placed, np.arange(len(settings)), settings.unitaries)]
    if calibration is not None:
        rows = len(settings) + np.arange(len(calibration))
        readouts.append(bound_readout(placed, rows, calibration.unitaries, calibrates=True))
    return readouts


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
