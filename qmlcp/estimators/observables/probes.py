"""How much noise damps each reading of a schedule, from the probes of its calibration."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from qmlcp.design.observables.table import distinct_rows
from qmlcp.errors import InputError
from qmlcp.estimators.observables.damping import z_strings
from qmlcp.estimators.observables.scheduled_shots import ScheduledShots
from qmlcp.records import Record
from qmlcp.records.pauli_strings import Strings


@dataclass(frozen=True)
class ProbedDampings:
    """What the noise leaves of each entry of a run, from the probes that fix the same string.

    Attributes:
        probes: the calibration, with the entries that serve the run.
        kinds, probe_kinds: for the entries of each, which circuit, term and outcome mask they have.
        value, shots: for each kind.
    """

    probes: ScheduledShots
    kinds: np.ndarray
    probe_kinds: np.ndarray
    value: np.ndarray
    shots: np.ndarray

    @classmethod
    def of(cls, calibration: Record, pool: ScheduledShots, strings: Strings) -> ProbedDampings:
        if calibration.settings is None or not pool.settings.drawn_like(calibration.settings):
            raise InputError(
                "calibration must be the one that `measure` took with the same schedule, got "
                f"{calibration!r}"
            )
        probes = ScheduledShots.of(calibration, z_strings(strings))
        numbers = [
            each.settings.choices[each.found.settings] * len(strings.owners) + each.found.strings
            for each in (pool, probes)
        ]
        masks = np.concatenate([pool.found.masks, probes.found.masks])
        first, labels = distinct_rows(np.concatenate(numbers), masks)
        kinds, theirs = np.split(labels, [len(numbers[0])])
        probes, theirs = probes.reading(used := np.isin(theirs, kinds)), theirs[used]
        shots = np.bincount(theirs, probes.entry_shots, len(first))
        sums = np.bincount(theirs, probes.entry_shots * probes.means, len(first))
        return cls(probes, kinds, theirs, sums / np.maximum(shots, 1), shots)

    @cached_property
    def known(self) -> np.ndarray:
        """For each entry of the run, whether its damping is clearly above 0."""
        return (self.value * np.sqrt(self.shots) >= 2)[self.kinds]

    @property
    def gains(self) -> tuple[np.ndarray, np.ndarray]:
        """For each known entry, Beale's estimate of 1 / damping, and its relative variance."""
        value, shots = self.value[self.kinds[self.known]], self.shots[self.kinds[self.known]]
        doubts = (1 / value**2 - 1) / (shots - 1)
        return 1 / value / (1 + doubts), doubts

    def moments(self, slopes: np.ndarray, strings: Strings) -> tuple[np.ndarray, np.ndarray]:
        """The variance and third cumulant from the dampings' errors, given each one's slope."""
        shots = self.shots[self.probe_kinds]
        totals = np.bincount(self.kinds[self.known], slopes, len(self.value))[self.probe_kinds]
        weights = totals / np.sqrt(np.maximum(shots * (shots - 1), 1))
        owners, count = strings.owners[self.probes.found.strings], len(strings.constants)
        variance, third = self.probes.powers(weights, self.value[self.probe_kinds], owners, count)
        return variance, third
