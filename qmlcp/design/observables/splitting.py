"""The best split of each term between the settings that measure it, by generalised least squares.

Let setting s take the share p_s of the shots, and let C_s be the covariance of its terms. The
variance of the sum with coefficients w is least if the setting weights its terms by p_s C_s^-1 y,
where the duals y solve (sum_s p_s C_s^-1) y = w. That variance is w . y, and is convex in p.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from qmlcp.jit import njit


class Precision(NamedTuple):
    """The entries of C_s^-1 that are not 0, with the terms to which they belong."""

    rows: np.ndarray
    columns: np.ndarray
    values: np.ndarray

    @classmethod
    def of(cls, inverse: np.ndarray, members: np.ndarray) -> Precision:
        """From the inverse covariance of the terms ``members``."""
        rows, columns = np.nonzero(inverse)
        terms = members.astype(np.int32)
        return cls(terms[rows], terms[columns], inverse[rows, columns].astype(np.float32))

    def times(self, duals: np.ndarray, members: np.ndarray) -> np.ndarray:
        """C_s^-1 y, for the terms ``members``."""
        places = members.searchsorted(self.rows)
        return np.bincount(places, self.values * duals[self.columns], len(members))


class Information:
    """The precisions of many settings, to be summed with any shares."""

    def __init__(self, parts: Sequence[Precision], num_terms: int) -> None:
        self._starts = np.cumsum([0, *(len(part.rows) for part in parts)])
        self._all = Precision(*map(np.concatenate, zip(*parts, strict=True)))
        own = np.flatnonzero(self._all.rows == self._all.columns)
        self._diagonal = self._starts.searchsorted(own, "right") - 1, own
        self._num_terms = num_terms

    def duals(
        self, shares: np.ndarray, weights: np.ndarray, start: np.ndarray | None, iterations: int
    ) -> np.ndarray:
        """y, after some steps of conjugate gradients. A term that no setting measures gets 0."""
        settings, own = self._diagonal
        values = shares[settings] * self._all.values[own]
        diagonal = np.bincount(self._all.rows[own], values, self._num_terms)
        scale = np.divide(1, diagonal, out=np.zeros_like(diagonal), where=diagonal > 0)
        duals = weights * scale if start is None else start.copy()
        _conjugate_gradients(self._starts, self._all, shares, weights, scale, duals, iterations)
        return duals

    def worths(self, duals: np.ndarray) -> np.ndarray:
        """y C_s^-1 y for each setting: how fast its shots lower the variance."""
        return _worths(self._starts, self._all, duals)


@njit(cache=True, fastmath=True)
def _worths(starts: np.ndarray, entries: Precision, duals: np.ndarray) -> np.ndarray:
    worths = np.zeros(len(starts) - 1)
    for s in range(len(worths)):
        total = 0.0
        for k in range(np.uint64(starts[s]), np.uint64(starts[s + 1])):
            row, column = np.uint32(entries.rows[k]), np.uint32(entries.columns[k])
            total += entries.values[k] * duals[row] * duals[column]
        worths[s] = total
    return worths


@njit(cache=True, fastmath=True)
def _times(
    starts: np.ndarray, entries: Precision, shares: np.ndarray, vector: np.ndarray
) -> np.ndarray:
    product = np.zeros(len(vector))
    for s in range(len(shares)):
        for k in range(np.uint64(starts[s]), np.uint64(starts[s + 1])):
            row, column = np.uint32(entries.rows[k]), np.uint32(entries.columns[k])
            product[column] += shares[s] * entries.values[k] * vector[row]
    return product


@njit(cache=True)
def _conjugate_gradients(
    starts: np.ndarray,
    entries: Precision,
    shares: np.ndarray,
    weights: np.ndarray,
    scale: np.ndarray,
    duals: np.ndarray,
    iterations: int,
) -> None:
    residual = weights - _times(starts, entries, shares, duals)
    direction = scale * residual
    size, enough = (residual * direction).sum(), 1e-12 * (weights * scale * weights).sum()
    for _ in range(iterations):
        if size <= enough:
            return
        moved = _times(starts, entries, shares, direction)
        length = size / (direction * moved).sum()
        duals += length * direction
        residual -= length * moved
        previous, size = size, (residual * scale * residual).sum()
        direction = scale * residual + size / previous * direction
