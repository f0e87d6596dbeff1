"""How much the noise of an entangling readout damps each string, from a record of |0...0>.

A design's first, random layer makes the damping depend on a string's support alone, so it is the
mean outcome of the string of Zs on that support.
"""

from dataclasses import dataclass, replace

import numpy as np

from qmlcp.errors import InputError
from qmlcp.estimators.checks.screening import NUM_BATCHES
from qmlcp.estimators.observables.strings import string_sums
from qmlcp.estimators.readout import Calibration, calibration_record
from qmlcp.estimators.uncertainty.resampling import jackknife
from qmlcp.estimators.uncertainty.resolution import in_figures
from qmlcp.records import Record
from qmlcp.records.arrays import split
from qmlcp.records.pauli_strings import Strings


@dataclass(frozen=True)
class Damping:
    """For each string: its damping, or 1 where it is not ``known``.

    Attributes:
        deviations: (batches, strings), whose squares sum to the variance.
        num_settings: of the calibration, or 0 without one.
    """

    value: np.ndarray
    deviations: np.ndarray
    known: np.ndarray
    num_settings: int = 0

    @property
    def label(self) -> str:
        """The end of an estimate's method."""
        return "gate- and readout-corrected" if self.num_settings else "raw"

    def errors(self, strings: Strings, slopes: np.ndarray) -> list[np.ndarray]:
        """The observables' deviations, from each term's derivative by its damping."""
        rows = [strings.total(slopes * row) for row in self.deviations]
        return [np.array(rows)] if rows else []

    def reason(self, needed: float) -> str:
        """Why a damping is not known, if ``needed`` settings would measure its string often."""
        if self.num_settings >= needed:
            return "the calibration finds almost no signal left on one of its supports"
        return (
            f"the calibration's {self.num_settings:,} settings are too few for one of its strings: "
            f"take about {in_figures(needed)}, or pass calibration=False for the damped value"
        )


def z_strings(strings: Strings) -> Strings:
    """The strings of Zs on the same supports, which |0...0> fixes."""
    return replace(strings, factors=strings.factors // 3 * 3 + 2)


def own_calibration(calibration: Calibration, record: Record) -> Record | None:
    """The record of |0...0> that the option stands for, which by default is the record's own."""
    return record.calibration if calibration is None else calibration_record(calibration, record)


def fit_damping(record: Record, strings: Strings, calibration: Calibration) -> Damping:
    """The mean over the shots that measure each support. The record's own is the default."""
    count = len(strings.owners)
    source = own_calibration(calibration, record)
    if source is None:
        return Damping(np.ones(count), np.zeros((0, count)), np.ones(count, bool))
    assert record.settings is not None
    if source.settings is None or not record.settings.drawn_like(source.settings):
        raise InputError(
            f"calibration must be a Record of |0...0> measured with the same design, got {source!r}"
        )
    zs = z_strings(strings)
    parts = split(len(source), min(NUM_BATCHES, len(source)))
    batches = np.stack([string_sums(source[part], zs, None) for part in parts], axis=1)
    shots, sums = batches.sum(axis=1)
    value = sums / np.maximum(shots, 1)
    rest = shots - batches[0]
    deviations = jackknife(np.where(rest > 0, (sums - batches[1]) / np.maximum(rest, 1), value))
    # A few settings may agree by chance, so the error is at least that of counting their shots.
    least = np.sqrt((1 - (value * shots / (shots + 1)) ** 2) / np.maximum(shots, 1))
    error = np.linalg.norm(deviations, axis=0)
    lacking = np.sqrt(np.maximum(least**2 - error**2, 0) / len(parts))
    deviations = np.r_[deviations, np.resize([1, -1], len(parts))[:, None] * lacking]
    known = value > 3 * np.maximum(error, least)
    return Damping(np.where(known, value, 1), deviations * known, known, len(source))
