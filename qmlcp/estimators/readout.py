"""Correcting measurement errors from a record of |0...0> (robust shadows)."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from qmlcp.errors import InputError
from qmlcp.estimators.checks.screening import screen, split_shots
from qmlcp.estimators.uncertainty.resampling import jackknife
from qmlcp.records import LocalSettings, Record, arrays

Calibration = Record | bool | None
"""A randomized measurement of |0...0>, or True for the one stored in the record."""

Spins = np.ndarray | None
"""(qubits, 2): the spin that each bit stands for. None is the raw +1 and -1."""

_NUM_BATCHES = 20


@dataclass(frozen=True, eq=False)
class Correction:
    """The corrected spins, and those found without each batch of the calibration."""

    spins: Spins = None
    replicas: Sequence[np.ndarray] = ()


RAW = Correction()


def calibration_record(calibration: Calibration, record: Record) -> Record | None:
    """The record of |0...0> that the option stands for, if any."""
    if calibration is None or calibration is False:
        return None
    source = record.calibration if calibration is True else calibration
    if source is None:
        raise InputError("the record holds no calibration; pass one as calibration=")
    if not isinstance(source, Record) or source.num_qubits != record.num_qubits:
        raise InputError(
            f"calibration must be a Record of |0...0> on the same {record.num_qubits} qubits, "
            f"got {source!r}"
        )
    return source


def fit_readout(calibration: Calibration, record: Record, qubits: Sequence[int]) -> Correction:
    """Fit E[spin] = offset + gain * (n . r) to each of ``qubits``, and invert it."""
    if (source := calibration_record(calibration, record)) is None:
        return RAW
    sums = source.derived(_regression_sums)[..., list(qubits)]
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
    return Correction(spins[0], list(spins[1:]))


def readout_errors(value: Callable[..., np.ndarray], *corrections: Correction) -> list[np.ndarray]:
    """The deviations that each calibration causes in ``value(spins, ...)``."""
    parts = []
    for varied in dict.fromkeys(each for each in corrections if each is not RAW):
        left_out = [
            value(*(spins if each is varied else each.spins for each in corrections))
            for spins in varied.replicas
        ]
        parts.append(jackknife(np.nan_to_num(left_out, posinf=0)))
    return parts


def spin_matrices(spins: Spins, qubits: Sequence[int]) -> np.ndarray:
    """(qubits, 2, 2): the maps from the frequencies of 0 and 1 to the total and the mean spin."""
    matrices = np.ones((len(qubits), 2, 2))
    matrices[:, 1] = [1, -1] if spins is None else spins.take(qubits, axis=0)
    return matrices


def _regression_sums(calibration: Record) -> np.ndarray:
    """(batches, 5, qubits): the sums of 1, z, z^2, spin and z * spin over each batch's shots."""
    screened = screen(calibration, (), "a calibration")
    record, qubits = screened.record, range(calibration.num_qubits)
    if len(record) < _NUM_BATCHES and screened.has_bases:
        parts = split_shots(record, min(_NUM_BATCHES, record.total_shots))
    else:
        parts = [record[part] for part in arrays.split(len(record), min(_NUM_BATCHES, len(record)))]

    def sums(part: Record) -> np.ndarray:
        assert isinstance(part.settings, LocalSettings)
        z = part.settings.axes_on(qubits)[..., 2]
        ones = np.add.reduceat(arrays.unpack(part.words, len(qubits)), part.offsets[:-1], dtype=int)
        spin = 1 - 2 * ones / part.shots[:, None]
        return part.shots @ np.array([np.ones_like(z), z, z * z, spin, z * spin])

    return np.array([sums(part) for part in parts])
