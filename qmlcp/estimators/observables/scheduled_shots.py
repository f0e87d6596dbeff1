"""The shots of a schedule for observables, pooled by setting, and how they scatter."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from qmlcp.design.circuit_settings import circuit_readings
from qmlcp.design.observables.settings import ScheduledSettings
from qmlcp.design.observables.table import distinct_rows
from qmlcp.estimators.observables import kernels
from qmlcp.estimators.observables.strings import RAW_SPINS
from qmlcp.estimators.uncertainty.resampling import Moments
from qmlcp.records import Record
from qmlcp.records.pauli_strings import Strings
from qmlcp.records.settings import Readings


@dataclass(frozen=True)
class ScheduledShots:
    """Shots with their twirls undone, in rows of one setting, and the strings that each measures.

    Each of the readings ``found`` is called an entry.
    """

    settings: ScheduledSettings
    words: np.ndarray
    offsets: np.ndarray
    found: Readings

    @classmethod
    def of(cls, record: Record, strings: Strings) -> ScheduledShots:
        """With one row for each distinct setting and pilot weight, whose shots are shuffled."""
        settings = record.settings
        assert isinstance(settings, ScheduledSettings)
        weights = settings.pilot_weights[:, None].view(np.uint8)
        first, labels = distinct_rows(settings.choices, np.hstack([settings.turns, weights]))
        # Counts keep no order, so the folds cannot rely on that of the shots.
        order = np.random.default_rng(0).permutation(record.total_shots)
        order = order[np.argsort(labels.repeat(record.shots)[order], kind="stable")]
        words = (record.words ^ settings.flips.repeat(record.shots, axis=0))[order]
        offsets = np.cumsum([0, *np.bincount(labels, record.shots).astype(int)])
        distinct = replace(
            settings[first], pilot_weights=np.bincount(labels, settings.pilot_weights)
        )
        blocks = circuit_readings(distinct.circuits, distinct.choices, distinct.turns, strings)
        return cls(
            distinct, words, offsets, Readings(*map(np.concatenate, zip(*blocks, strict=True)))
        )

    def reading(self, entries: np.ndarray) -> ScheduledShots:
        """The same shots, with only some entries."""
        found = Readings(*(part[entries] for part in self.found))
        return ScheduledShots(self.settings, self.words, self.offsets, found)

    @cached_property
    def entry_shots(self) -> np.ndarray:
        """The shots of each entry's row."""
        return np.diff(self.offsets)[self.found.settings]

    @property
    def table_rows(self) -> np.ndarray:
        """The place of each entry's setting in the schedule's table, or -1."""
        return self.settings.table_rows[self.found.settings]

    @cached_property
    def pilot_parts(self) -> np.ndarray:
        """For each entry of a pilot, its fixed part of its setting's weight; for others, 0."""
        return self.settings.pilot_weights[self.found.settings]

    @cached_property
    def means(self) -> np.ndarray:
        """The mean outcome of each entry."""
        sums = np.zeros((2, len(self.found.strings)))
        kernels.reading_sums(self.words, self.offsets, self._entries, RAW_SPINS, sums)
        return sums[1] / sums[0]

    @property
    def _entries(self) -> Readings:
        return self.found._replace(strings=np.arange(len(self.found.strings)))

    def powers(
        self, weights: np.ndarray, centres: np.ndarray, owners: np.ndarray, count: int
    ) -> np.ndarray:
        """(2, observables): the sums of the squares and cubes of the shots' weighted entries."""
        sums, layout = np.zeros((3, count)), (self.words, self.offsets, self._entries, RAW_SPINS)
        kernels.reading_powers(*layout, owners, weights, centres, True, sums)
        return sums[1:]

    def junk_moves(self, weights: np.ndarray, owners: np.ndarray) -> np.ndarray:
        """For each entry: the RMS move that random bits give the fixed terms of its row."""
        cells = np.unique(owners * len(self.offsets) + self.found.settings, return_inverse=True)[1]
        fixed = weights * self.means * (abs(self.means) == 1)
        return np.sqrt(np.bincount(cells, fixed) ** 2 + np.bincount(cells, fixed**2))[cells]

    def moments(
        self, value: np.ndarray, weights: np.ndarray, means: np.ndarray, owners: np.ndarray
    ) -> Moments:
        """The error of a weighted sum of the entries' means."""
        shots, count = self.entry_shots, len(value)
        scaled = weights / np.sqrt(np.maximum(shots * (shots - 1), 1))
        variance, third = self.powers(scaled, means, owners, count)
        # Welch and Satterthwaite's degrees of freedom, for uncorrelated terms.
        shape = len(self.offsets) - 1, count
        parts = sparse.csr_array((weights**2 / shots, (self.found.settings, owners)), shape)
        sizes = np.diff(self.offsets)
        spread = 1 / np.maximum(sizes - 1, 1) @ parts**2
        dof = np.divide(parts.sum(axis=0) ** 2, spread, out=np.ones(count), where=spread > 0)
        # A lone shot shows no scatter, so its terms get their full variance.
        return Moments(value, variance + (sizes == 1) @ parts, third, dof)


class Scatter(NamedTuple):
    """How the shots of each setting in a schedule's table scatter, when weighted by its splits.

    Attributes:
        variances: (settings, observables), of one shot.
        jumps: the same shape, how far a shot would move if all the terms that never varied flipped.
        freedom: (settings,), the variances' degrees of freedom.
    """

    variances: sparse.csr_array
    jumps: sparse.csr_array
    freedom: np.ndarray


def setting_scatter(record: Record) -> Scatter:
    """That of a record, with any pilot's shots counted like the others."""
    assert isinstance(record.settings, ScheduledSettings)
    table = record.settings.schedule.setting_table
    alike = replace(record.settings, pilot_weights=np.zeros(len(record)))
    pool = ScheduledShots.of(record.replace(unitaries=alike), table.strings)
    pool = pool.reading(pool.table_rows >= 0)
    rows, terms, count = pool.table_rows, pool.found.strings, len(table.strings.constants)
    cells, labels = np.unique(rows * count + table.strings.owners[terms], return_inverse=True)
    splits = table.splits[rows, terms]
    weights = splits / np.sqrt(np.maximum(pool.entry_shots - 1, 1))
    variances = pool.powers(weights, pool.means, labels, len(cells))[0]
    jumps = np.bincount(labels, 2 * abs(splits) * (abs(pool.means) == 1), len(cells))
    freedom = np.zeros(len(table.shares))
    freedom[rows] = pool.entry_shots - 1
    places, shape = divmod(cells, count), (len(freedom), count)
    return Scatter(
        sparse.csr_array((variances, places), shape),
        sparse.csr_array((jumps, places), shape),
        freedom,
    )
