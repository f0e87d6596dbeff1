"""Expectation values from the record of a schedule for observables.

Each setting gives the mean outcome of each term that it measures, and a term's coefficient is
split between these means. Any split that sums to the coefficient is unbiased. It starts as the
schedule's, and is then fitted to the shots: each fold of them gets the split that suits the other
folds (cross-fitting, Chernozhukov et al., arXiv:1608.00060), which keeps it unbiased. A pilot's
shots keep the weights that ``pilots`` gave them, and the later shots carry the rest of each term.
"""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from qmlcp.design.observables.splitting import Information, Precision
from qmlcp.design.observables.table import distinct_rows
from qmlcp.estimators.observables.probes import ProbedDampings
from qmlcp.estimators.observables.scheduled_shots import ScheduledShots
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
    pool = ScheduledShots.of(record, strings)
    measured = np.bincount(pool.found.strings, minlength=len(strings.owners)) > 0
    dampings = None if calibration is None else ProbedDampings.of(calibration, pool, strings)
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


def _starting_splits(pool: ScheduledShots, strings: Strings) -> np.ndarray:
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


def _planned_splits(pool: ScheduledShots, strings: Strings) -> tuple[np.ndarray, np.ndarray]:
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


def _completed(splits: np.ndarray, pool: ScheduledShots, strings: Strings) -> np.ndarray:
    """Give what each term's splits lack of its coefficient to its shots in equal parts.

    A pilot takes none of it, unless the run stopped before any later shot measured the term.
    """
    terms, count, later = pool.found.strings, len(strings.owners), pool.pilot_parts == 0
    lacking = strings.coefficients - np.bincount(terms, splits, count)
    shots = pool.entry_shots * (later | (np.bincount(terms, later, count) == 0)[terms])
    return splits + lacking[terms] * shots / np.bincount(terms, shots, count)[terms]


def _cross_fitted(
    pool: ScheduledShots,
    strings: Strings,
    splits: np.ndarray,
    gains: np.ndarray,
    doubts: np.ndarray,
) -> tuple[ScheduledShots, np.ndarray, np.ndarray]:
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
    pool: ScheduledShots,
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


def _fold_ends(pool: ScheduledShots, setting: int) -> np.ndarray:
    start, stop = pool.offsets[setting : setting + 2]
    return start + (stop - start) * np.arange(_FOLDS + 1) // _FOLDS


def _folded(
    pool: ScheduledShots, fitted: np.ndarray, splits: np.ndarray
) -> tuple[ScheduledShots, np.ndarray, np.ndarray]:
    """``_cross_fitted``'s result, from the ``splits`` (folds, entries)."""
    found, cut = pool.found, np.isin(np.arange(len(pool.offsets) - 1), fitted)
    offsets = np.union1d(pool.offsets, [_fold_ends(pool, s) for s in fitted])
    folds, entries = np.nonzero(cut[found.settings] | (np.arange(_FOLDS) == 0)[:, None])
    rows = offsets.searchsorted(pool.offsets[:-1])[found.settings[entries]] + folds
    order = np.argsort(rows, kind="stable")
    rows, folds, entries = rows[order], folds[order], entries[order]
    weights = np.where(cut[found.settings], splits / _FOLDS, splits.mean(axis=0))[folds, entries]
    readings = Readings(rows, *(part[entries] for part in found[1:]))
    return ScheduledShots(pool.settings, pool.words, offsets, readings), entries, weights
