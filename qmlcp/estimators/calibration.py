"""Robust shadows: each qubit's measurement error, fitted to a record of |0...0>."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from qmlcp.errors import InputError
from qmlcp.estimators.draws import Draws, axes_of, checked
from qmlcp.estimators.spread import jackknife
from qmlcp.records import Record, arrays

Calibration = Record | bool | None
"""A randomized measurement of |0...0>, or True for the one stored in the record."""

Spins = np.ndarray | None
"""(qubits, 2): the spin that each bit stands for. None is the raw +1 and -1."""

_NUM_BATCHES = 20


@dataclass(frozen=True, eq=False)
class Readout:
    """The corrected spins, and those found without each batch of the calibration."""

    spins: Spins = None
    replicas: Sequence[np.ndarray] = ()


RAW = Readout()


def fit_readout(calibration: Calibration, record: Record, qubits: Sequence[int]) -> Readout:
    """Fit E[spin] = offset + gain * (n . r) to each of ``qubits``, and invert it."""
    if calibration is None or calibration is False:
        return RAW
    source = record.calibration if calibration is True else calibration
    if source is None:
        raise InputError("the record holds no calibration; pass one as calibration=")
    if not isinstance(source, Record) or source.num_qubits != record.num_qubits:
        raise InputError(
            f"calibration must be a Record of |0...0> on the same {record.num_qubits} qubits, "
            f"got {source!r}"
        )
    draws: Draws = checked(source, (), "a calibration")
    sums = np.array([_regression_sums(batch, qubits) for batch in draws.batches(_NUM_BATCHES)])
    count, z, zz, spin, z_spin = np.moveaxis(sums.sum(0) - np.r_[0 * sums[:1], sums], 1, 0)
    scatter = count * zz - z * z
    if len(sums) < 4 or (scatter <= 1e-3 * count**2).any():
        raise InputError(
            "the calibration has too few different settings to tell readout error from bias; "
            "measure |0...0> in at least 30 random settings"
        )
    gain = (count * z_spin - z * spin) / scatter
    offset = (spin - gain * z) / count
    error = np.linalg.norm(jackknife(gain[1:]), axis=0)
    weak = gain[0] < np.maximum(0.5, 5 * error)
    if weak.any():
        j = weak.argmax()
        raise InputError(
            f"the calibration finds Z = {gain[0, j]:.2f} +/- {error[j]:.2f} on qubit {qubits[j]}, "
            "too little to correct; it must be a measurement of |0...0>, with Z clearly above 0.5"
        )
    spins = np.tile([1.0, -1.0], (len(gain), record.num_qubits, 1))
    spins[:, qubits] = (spins[:, qubits] - offset[..., None]) / gain[..., None]
    return Readout(spins[0], list(spins[1:]))


def readout_errors(value: Callable[..., np.ndarray], *readouts: Readout) -> list[np.ndarray]:
    """The deviations that each calibration causes in ``value(spins, ...)``."""
    parts = []
    for varied in dict.fromkeys(readout for readout in readouts if readout is not RAW):
        left_out = [
            value(*(spins if readout is varied else readout.spins for readout in readouts))
            for spins in varied.replicas
        ]
        parts.append(jackknife(np.nan_to_num(left_out, posinf=0)))
    return parts


def spin_matrices(spins: Spins, qubits: Sequence[int]) -> np.ndarray:
    """(qubits, 2, 2): the maps from the frequencies of 0 and 1 to the total and the mean spin."""
    matrices = np.ones((len(qubits), 2, 2))
    matrices[:, 1] = [1, -1] if spins is None else spins.take(qubits, axis=0)
    return matrices


def shot_spins(words: np.ndarray, spins: Spins, qubits: Sequence[int]) -> np.ndarray:
    """(qubits, shots): the spin that each bit of the packed shots stands for."""
    bits = np.ascontiguousarray(arrays.unpack(words, max(qubits) + 1).T[list(qubits)])
    up, down = spin_matrices(spins, qubits)[:, 1].T[..., None]
    return up + (down - up) * bits


def _regression_sums(record: Record, qubits: Sequence[int]) -> np.ndarray:
    z = axes_of(record, qubits)[..., 2]
    spin = np.add.reduceat(shot_spins(record.words, None, qubits), record.offsets[:-1], axis=1).T
    shots = record.shots[:, None]
    return np.sum([shots + 0 * z, shots * z, shots * z * z, spin, z * spin], axis=1)
