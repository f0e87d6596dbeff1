"""Expectation values from the record of a schedule for observables.

Each setting gives the mean outcome of each term that it measures, and a term's coefficient is
split between these means. Any split that sums to the coefficient is unbiased. It starts as the
schedule's, and is then fitted to the shots: each fold of them gets the split that suits the other
folds (cross-fitting, Chernozhukov et al., arXiv:1608.00060), which keeps it unbiased. A pilot's
shots keep the weights that ``pilots`` gave them, and the later shots carry the rest of each term.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from qmlcp.design.circuit_settings import circuit_readings
from qmlcp.design.observables.settings import ScheduledSettings
from qmlcp.design.observables.splitting import Information, Precision
from qmlcp.design.observables.table import distinct_rows
from qmlcp.errors import InputError
from qmlcp.estimators.observables import kernels
from qmlcp.estimators.observables.damping import z_strings
from qmlcp.estimators.observables.strings import RAW_SPINS
from qmlcp.estimators.uncertainty.resampling import Moments
from qmlcp.records import Record
from qmlcp.records.pauli_strings import Strings
from qmlcp.records.settings import Readings

_FOLDS = 4

# A setting's split is fitted from this many shots on, to at most so many, for up to so many terms.
_LEAST_FITTED, _MOST_FITTED, _FITTED_TERMS = 16, 2**15, 400

# The starting split counts as much as this many shots of uncorrelated terms.
_PRIOR_SHOTS = 60


class ScheduledMean(NamedTuple):
    """The observables' moments, and three facts of each string.

    Attributes:
        unseen: whether nothing is known of it.
        uncalibrated: whether that is only for want of its damping.
        steps: how far one shot that went the other way would have moved its observable. The terms
            that never varied may all turn in one rare shot, so for them it is that shot's move.
    """

    moments: Moments
    unseen: np.ndarray
    uncalibrated: np.ndarray
    steps: np.ndarray


def scheduled_mean(record: Record, strings: Strings, calibration: Record | None) -> ScheduledMean:
    """With a ``calibration``, each outcome is divided by the damping of its string and circuit."""
    pool = _Pool.of(record, strings)
    measured = np.bincount(pool.found.strings, minlength=len(strings.owners)) > 0
    dampings = None if calibration is None else _Dampings.of(calibration, pool, strings)
    if dampings is not None:
        pool = pool.reading(dampings.known)
    terms, count = pool.found.strings, len(strings.owners)
    gains, doubts = (
        (np.ones(len(terms)), np.zeros(len(terms))) if dampings is None else dampings.gains
    )
    splits = _completed(_starting_splits(pool, strings), pool, strings)
    folded, entries, splits = _cross_fitted(pool, strings, splits, gains, doubts)

    weights, shots, means = splits * gains[entries], folded.entry_shots, folded.means
    owners, observables = strings.owners[terms[entries]], len(strings.constants)
    value = strings.constants + np.bincount(owners, weights * means, observables)
    moments = folded.moments(value, weights, means, owners)
    if dampings is not None:
        slopes = np.bincount(entries, -weights * means * gains[entries], len(terms))
        variance, third = dampings.moments(slopes, strings)
        moments = replace(
            moments, variance=moments.variance + variance, third=moments.third + third
        )
    steps, seen = np.zeros(count), np.bincount(terms, minlength=count) > 0
    moves = np.maximum(2 * abs(weights), folded.junk_moves(weights, owners)) / shots
    np.maximum.at(steps, terms[entries], moves)
    return ScheduledMean(moments, ~seen, measured & ~seen, steps)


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
    pool = _Pool.of(record.replace(unitaries=alike), table.strings)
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


@dataclass(frozen=True)
class _Pool:
    """Shots with their twirls undone, in rows of one setting, and the strings that each measures.

    Each of the readings ``found`` is called an entry.
    """

    settings: ScheduledSettings
    words: np.ndarray
    offsets: np.ndarray
    found: Readings

    @classmethod
    def of(cls, record: Record, strings: Strings) -> _Pool:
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

    def reading(self, entries: np.ndarray) -> _Pool:
        """The same shots, with only some entries."""
        found = Readings(*(part[entries] for part in self.found))
        return _Pool(self.settings, self.words, self.offsets, found)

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


@dataclass(frozen=True)
class _Dampings:
    """What the noise leaves of each entry of a run, from the probes that fix the same string.

    Attributes:
        probes: the calibration, with the entries that serve the run.
        kinds, probe_kinds: for the entries of each, which circuit, term and outcome mask they have.
        value, shots: for each kind.
    """

    probes: _Pool
    kinds: np.ndarray
    probe_kinds: np.ndarray
    value: np.ndarray
    shots: np.ndarray

    @classmethod
    def of(cls, calibration: Record, pool: _Pool, strings: Strings) -> _Dampings:
        if calibration.settings is None or not pool.settings.drawn_like(calibration.settings):
            raise InputError(
                "calibration must be the one that `measure` took with the same schedule, got "
                f"{calibration!r}"
            )
        probes = _Pool.of(calibration, z_strings(strings))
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


def _starting_splits(pool: _Pool, strings: Strings) -> np.ndarray:
    """The schedule's split for each entry, scaled to the shots that it really took."""
    rows, terms, shots = pool.table_rows, pool.found.strings, pool.entry_shots
    if not len(terms):
        return np.zeros(0)
    planned, unplanned = _planned_splits(pool, strings)
    taken = shots / pool.offsets[-1] / pool.settings.schedule.setting_table.shares[rows]
    # A pilot's splits must not depend on the later shots, whose numbers it has chosen.
    piloted, sizes = pool.pilot_parts > 0, np.diff(pool.offsets) * (pool.settings.pilot_weights > 0)
    of_setting = np.bincount(pool.settings.table_rows + 1, sizes)[rows + 1]
    of_term = np.maximum(np.bincount(terms, shots * piloted), 1)[terms]
    fixed = pool.pilot_parts * (planned + unplanned[terms] * of_setting / of_term)
    return np.where(piloted, fixed, planned * taken)


def _planned_splits(pool: _Pool, strings: Strings) -> tuple[np.ndarray, np.ndarray]:
    """The schedule's split for each entry, and what its splits leave of each coefficient.

    An observable takes the splits of the scheduled one that it resembles, or else none.
    """
    table, width = pool.settings.schedule.setting_table, pool.settings.shape[1]
    letters = np.concatenate([strings.letters(width), table.strings.letters(width)])
    first, labels = distinct_rows(np.zeros(len(letters), int), letters)
    labels, their_labels = np.split(labels, [len(strings.owners)])

    def matrix(of: Strings, values: np.ndarray, columns: np.ndarray) -> sparse.csr_array:
        return sparse.csr_array((values, (of.owners, columns)), (len(of.constants), len(first)))

    asked = matrix(strings, strings.coefficients, labels)
    planned = matrix(table.strings, table.strings.coefficients, their_labels)
    norms = np.sqrt(table.strings.total(table.strings.coefficients**2)).clip(1e-300)
    overlaps = asked @ (planned.T / norms).tocsr()
    nearest = abs(overlaps).argmax(axis=1)
    lengths = overlaps[np.arange(len(nearest)), nearest]
    scales = lengths / norms[nearest] * (lengths**2 > 0.9 * strings.total(strings.coefficients**2))
    numbers = matrix(table.strings, 1 + np.arange(len(their_labels)), their_labels)
    terms = numbers[nearest[strings.owners], labels] - 1
    scales = scales[strings.owners] * (terms >= 0)
    rows, own = pool.table_rows, pool.found.strings
    splits = table.splits[rows, terms[own]] * (rows >= 0) * scales[own]
    return splits, strings.coefficients - scales * table.strings.coefficients[terms]


def _completed(splits: np.ndarray, pool: _Pool, strings: Strings) -> np.ndarray:
    """Give what each term's splits lack of its coefficient to its shots in equal parts.

    A pilot takes none of it, unless the run stopped before any later shot measured the term.
    """
    terms, count, later = pool.found.strings, len(strings.owners), pool.pilot_parts == 0
    lacking = strings.coefficients - np.bincount(terms, splits, count)
    shots = pool.entry_shots * (later | (np.bincount(terms, later, count) == 0)[terms])
    return splits + lacking[terms] * shots / np.bincount(terms, shots, count)[terms]


def _cross_fitted(
    pool: _Pool, strings: Strings, splits: np.ndarray, gains: np.ndarray, doubts: np.ndarray
) -> tuple[_Pool, np.ndarray, np.ndarray]:
    """The pool with its fitted settings cut into folds, the entry behind each new one, and splits.

    A fold's splits minimise the variance of the other folds' shots, plus a ridge on their change.
    """
    found, shots, count = pool.found, np.diff(pool.offsets), len(strings.owners)
    # Only a term that two fitted settings share can move, and only with its observable's others.
    sizes = np.bincount(strings.owners)[strings.owners]
    free = (pool.entry_shots >= _LEAST_FITTED) & (sizes[found.strings] > 1)
    free &= pool.pilot_parts == 0
    free &= np.bincount(found.settings, free)[found.settings] <= _FITTED_TERMS
    free &= np.bincount(found.strings, free)[found.strings] > 1
    if not free.any():
        return pool, np.arange(len(splits)), splits

    fitted, starts = (
        np.unique(found.settings[free]),
        found.settings.searchsorted(range(len(shots) + 1)),
    )
    inverses, pulls = [], []
    for s in fitted:
        own = slice(starts[s], starts[s + 1])
        inverse, pull = _normal_equations(pool, s, own, strings, splits, gains, doubts, free[own])
        inverses.append(inverse)
        pulls.append(pull)
    members = np.split(found.strings[free], found.settings[free].searchsorted(fitted[1:]))
    moved = np.tile(splits, (_FOLDS, 1))
    for fold, row in enumerate(moved):
        parts = [Precision.of(g[fold], terms) for g, terms in zip(inverses, members, strict=True)]
        pull = np.concatenate([each[fold] for each in pulls])
        target = np.bincount(found.strings[free], pull, count)
        duals = Information(parts, count).duals(1.0 * shots[fitted], target, None, 30)
        push = [g[fold] @ duals[terms] for g, terms in zip(inverses, members, strict=True)]
        row[free] += pool.entry_shots[free] * np.concatenate(push) - pull
        row[:] = _completed(row, pool, strings)
    return _folded(pool, fitted, moved)


def _normal_equations(
    pool: _Pool,
    setting: int,
    own: slice,
    strings: Strings,
    splits: np.ndarray,
    gains: np.ndarray,
    doubts: np.ndarray,
    free: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """For each fold of a setting: the inverse G of the free terms' ridged covariance, and G C a."""
    ends = _fold_ends(pool, setting)
    size = min(np.diff(ends).min(), _MOST_FITTED // _FOLDS, 2**21 // len(free) + 1)
    words = pool.words[ends[:-1, None] + np.arange(size)]
    odd = np.bitwise_count(np.bitwise_xor.reduce(words[:, :, None] & pool.found.masks[own], axis=3))
    outcomes = (1 - 2 * (odd & 1).astype(np.float32)) * (pool.found.signs[own] * gains[own])
    trained = (_FOLDS - 1) * size
    sums, products = outcomes.sum(axis=1), outcomes[..., free].swapaxes(1, 2) @ outcomes
    means = (sums.sum(axis=0) - sums) / trained
    covariance = (products.sum(axis=0) - products) / trained - means[:, free, None] * means[:, None]
    owners, diagonal = strings.owners[pool.found.strings[own]], np.arange(free.sum())
    covariance *= owners[free, None] == owners
    calibration = (ends[-1] - ends[0]) * doubts[own][free] * means[:, free] ** 2
    covariance[:, diagonal, np.flatnonzero(free)] += calibration
    inverse = np.linalg.inv(covariance[..., free] + _PRIOR_SHOTS / trained * np.eye(len(diagonal)))
    return inverse, (inverse @ (covariance @ splits[own])[..., None])[..., 0]


def _fold_ends(pool: _Pool, setting: int) -> np.ndarray:
    start, stop = pool.offsets[setting : setting + 2]
    return start + (stop - start) * np.arange(_FOLDS + 1) // _FOLDS


def _folded(
    pool: _Pool, fitted: np.ndarray, splits: np.ndarray
) -> tuple[_Pool, np.ndarray, np.ndarray]:
    """``_cross_fitted``'s result, from the ``splits`` (folds, entries)."""
    found, cut = pool.found, np.isin(np.arange(len(pool.offsets) - 1), fitted)
    offsets = np.union1d(pool.offsets, [_fold_ends(pool, s) for s in fitted])
    folds, entries = np.nonzero(cut[found.settings] | (np.arange(_FOLDS) == 0)[:, None])
    rows = offsets.searchsorted(pool.offsets[:-1])[found.settings[entries]] + folds
    order = np.argsort(rows, kind="stable")
    rows, folds, entries = rows[order], folds[order], entries[order]
    weights = np.where(cut[found.settings], splits / _FOLDS, splits.mean(axis=0))[folds, entries]
    readings = Readings(rows, *(part[entries] for part in found[1:]))
    return _Pool(pool.settings, pool.words, offsets, readings), entries, weights
