"""Shots as corrected spins, and weighted sums of their means.

The last axis of a table holds the variants of a correction: itself, then each of its replicas.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from qmlcp.estimators.readout import Correction
from qmlcp.estimators.uncertainty.intervals import Tails, estimate
from qmlcp.estimators.uncertainty.resampling import Moments, jackknife
from qmlcp.records import Estimate, Record, arrays


def shot_blocks(record: Record, settings: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The shots of some settings in blocks: the setting of each, and its bits (shots, qubits)."""
    rows, owners = record.shot_rows(settings), np.repeat(settings, record.shots[settings])
    for block in arrays.slices(len(rows), record.num_qubits, 2**19):
        yield owners[block], arrays.unpack(record.words[rows[block]], record.num_qubits).view(bool)


def spin_values(correction: Correction, num_qubits: int) -> np.ndarray:
    """(qubits, 2, variants): the spin that each bit stands for."""
    if correction.spins is None:
        return np.tile([[1.0], [-1.0]], (num_qubits, 1, 1))
    return np.stack([correction.spins, *correction.replicas], axis=-1)


def parities(bits: np.ndarray, supports: np.ndarray, correction: Correction) -> np.ndarray:
    """(shots, variants): the product of each shot's spins on its support."""
    ones = bits & supports
    signs = np.where(np.logical_xor.reduce(ones, axis=1, keepdims=True), -1.0, 1.0)
    if correction.spins is None:
        return signs
    logs = np.log(np.maximum(abs(spin_values(correction, bits.shape[1])), 1e-100))
    return signs * np.exp(supports @ logs[:, 0] + ones @ (logs[:, 1] - logs[:, 0]))


def calibration_errors(values: np.ndarray) -> list[np.ndarray]:
    """The deviations that the calibration causes, from a value's variants."""
    return [jackknife(values[1:, None])] if len(values) > 1 else []


def sum_of_means(
    values: np.ndarray,
    groups: np.ndarray,
    method: str,
    *,
    constant: float,
    step: float,
    scale: float,
) -> Estimate[float]:
    """``constant`` plus each group's mean of ``values`` (shots, variants), with shot noise.

    ``step`` is the most that one shot with another outcome could have moved it, and ``scale`` is
    the factor on the noise where the settings disagree.
    """
    groups = np.unique(groups, return_inverse=True)[1]
    counts = np.bincount(groups)[groups]
    totals = constant + (1 / counts) @ values
    # A lone shot shows no scatter, so it is held against 0, which can only overstate its variance.
    centres = np.bincount(groups, values[:, 0] / counts)[groups] * (counts > 1)
    shares = (values[:, 0] - centres) / np.sqrt(np.maximum(counts * (counts - 1), 1))
    dof = max(len(groups) - groups.max() - 1, groups.max(), 1)
    moments = Moments(totals[:1], np.r_[shares @ shares], np.r_[np.sum(shares**3)], dof)
    moments = moments.inflated(scale).with_errors(calibration_errors(totals))
    return estimate(moments, Tails(floor=2 * step), method)[0]
