"""Values with their sampling error, as cumulants (Moments) or as resampled deviations (Sample)."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from qmlcp.estimators.kernels import power_sums

Numbers = float | np.ndarray
"""One number for all values, or one for each."""


@dataclass(frozen=True)
class Moments:
    """Estimates with the variance, third cumulant and degrees of freedom of their errors.

    If the truth lies d above a ratio, its variance is ``variance + lean * d + curve * d^2``.
    """

    value: np.ndarray
    variance: np.ndarray
    third: np.ndarray
    dof: Numbers
    lean: Numbers = 0.0
    curve: Numbers = 0.0

    @classmethod
    def from_sums(cls, count: int, sums: np.ndarray, origin: Numbers = 0.0) -> Moments:
        """The mean of ``count`` draws, from the sums of their first three powers about origin."""
        mean, square, cube = sums / count
        second = square - mean**2
        varies = second > 1e-12 * square
        third = np.where(varies, cube - 3 * mean * square + 2 * mean**3, 0) / count**2
        if count < 2:
            return cls(origin + mean, np.full_like(mean, np.inf), third, 1)
        return cls(origin + mean, np.where(varies, second, 0) / (count - 1), third, count - 1)

    @classmethod
    def of_mean(cls, blocks: Iterable[np.ndarray]) -> Moments:
        """The mean of independent rows that arrive in blocks shaped (rows, values)."""
        count, origin = 0, np.zeros(0)
        sums: Numbers = 0.0
        for block in blocks:
            origin = origin if count else block.mean(axis=0)
            count += len(block)
            sums = sums + power_sums(np.ascontiguousarray(block.T), origin)
        return cls.from_sums(count, np.asarray(sums), origin)

    def inflated(self, factor: float) -> Moments:
        """With errors ``factor`` times as large."""
        return replace(self, variance=factor**2 * self.variance, third=factor**3 * self.third)

    def with_errors(self, parts: Iterable[np.ndarray]) -> Moments:
        """Add independent errors, each given as the deviations of a ``Sample``."""
        moments = self
        for part in parts:
            variance, third = _powers(part)
            total = moments.variance + variance
            usable = np.isfinite(total) & (total > 0)
            share = np.divide(variance, total, out=np.zeros_like(total), where=usable)
            dof = 1 / (share**2 / max(len(part) - 1, 1) + (1 - share) ** 2 / moments.dof)
            moments = replace(moments, variance=total, third=moments.third + third, dof=dof)
        return moments


@dataclass(frozen=True)
class Sample:
    """Estimates that keep their correlations, so that they can be combined.

    Attributes:
        value: (values,).
        parts: for each independent source of error, deviations (draws, values) whose squares sum
            to the variance.
        pairs: for an average over pairs of draws, the deviations that belong to no single draw.
            The jackknife counts their variance twice.
    """

    value: np.ndarray
    parts: tuple[np.ndarray, ...]
    pairs: np.ndarray

    @classmethod
    def of_mean(cls, rows: np.ndarray, value: np.ndarray | None = None) -> Sample:
        """The mean of independent rows, or a better ``value`` with the error of that mean."""
        return cls(rows.mean(axis=0) if value is None else value, (deviations(rows),), rows[:0])

    @classmethod
    def of_pairs(cls, gram: np.ndarray) -> Sample:
        """The mean over g != h of ``gram`` (draws, draws, values), a U-statistic of 4 or more."""
        count = len(gram)
        first, second = np.triu_indices(count, 1)
        pairs = (gram[first, second] + gram[second, first]) / 2
        value = pairs.mean(axis=0)
        totals = (gram.sum(axis=0) + gram.sum(axis=1)) / 2 - np.einsum("ggk->gk", gram)
        effects = (totals - (count - 1) * value) / (count - 2)
        pairs -= value + effects[first] + effects[second]
        pairs *= 2 / count / np.sqrt((count - 1) * (count - 3))
        return cls(value, (deviations(2 * effects),), pairs)

    @classmethod
    def joined(cls, *samples: Sample) -> Sample:
        """The values of several samples side by side; all must come from the same draws."""
        height = max(len(s.pairs) for s in samples)
        return cls(
            np.concatenate([s.value for s in samples]),
            tuple(map(np.hstack, zip(*(s.parts for s in samples), strict=True))),
            np.hstack([np.pad(s.pairs, ((0, height - len(s.pairs)), (0, 0))) for s in samples]),
        )

    def inflated(self, factor: float) -> Sample:
        """With errors ``factor`` times as large."""
        return Sample(self.value, tuple(factor * p for p in self.parts), factor * self.pairs)

    def with_errors(self, parts: Iterable[np.ndarray]) -> Sample:
        """Add independent errors, each given as deviations."""
        return replace(self, parts=(*self.parts, *parts))

    def __getitem__(self, index: slice | list[int]) -> Sample:
        parts = tuple(part[:, index] for part in self.parts)
        return Sample(self.value[index], parts, self.pairs[:, index])

    def __matmul__(self, weights: np.ndarray) -> Sample:
        """Weighted sums of the values, one for each column of ``weights``."""
        parts = tuple(part @ weights for part in self.parts)
        return Sample(self.value @ weights, parts, self.pairs @ weights)

    def combined(self, other: Sample, value: np.ndarray, own: Numbers, others: Numbers) -> Sample:
        """A function of both samples, from its ``value`` and its derivative by each."""
        parts = tuple(own * a + others * b for a, b in zip(self.parts, other.parts, strict=True))
        return Sample(value, parts, own * self.pairs + others * other.pairs)

    def covariance(self, other: Sample) -> np.ndarray:
        """The jackknife's covariance of each value with the matching one of ``other``."""
        pairs = zip(self.parts, other.parts, strict=True)
        return np.sum([np.einsum("ik,ik->k", a, b) for a, b in pairs], axis=0)

    def moments(self) -> Moments:
        """The cumulants of each value."""
        variance, third = _powers(self.parts[0])
        twice = _powers(self.pairs)[0]
        dof = len(self.parts[0]) - 1
        variance = np.maximum(variance - twice, twice) + (0 if dof else np.inf)
        return Moments(self.value, variance, third, max(dof, 1)).with_errors(self.parts[1:])

    def over(self, other: Sample) -> Moments:
        """The ratio to a positive ``other``, with the terms of Fieller's interval."""
        ratio = self.value / other.value
        sample = self.combined(other, ratio, 1 / other.value, -ratio / other.value)
        lean = -2 * sample.covariance(other) / other.value
        return replace(sample.moments(), lean=lean, curve=other.moments().variance / other.value**2)


def deviations(rows: np.ndarray) -> np.ndarray:
    """Each row's share in the error of the mean."""
    return (rows - rows.mean(axis=0)) / np.sqrt(max(len(rows) * (len(rows) - 1), 1))


def jackknife(left_out: np.ndarray) -> np.ndarray:
    """Deviations, from the values (draws, values) that remain when each draw is left out."""
    return deviations((1 - len(left_out)) * left_out)


def allowance(bias: np.ndarray) -> np.ndarray:
    """Deviations that count a bias of either sign as a standard error, of type B.

    Its size is known to about a fifth, which makes 13 degrees of freedom (JCGM 100, G.4.2).
    """
    return np.outer([1, -1] * 7, bias) / 14**0.5


def controlled(rows: np.ndarray, control: np.ndarray) -> np.ndarray:
    """Subtract a multiple of ``control``, whose true mean is 0, from each of the rows.

    Each row's multiple is fitted to the other rows. That keeps the mean unbiased, and a poor
    control gets a multiple near 0.
    """
    others = max(len(rows) - 1, 1)

    def scatter(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return (a * b).sum(axis=0) - a * b - (a.sum(axis=0) - a) * (b.sum(axis=0) - b) / others

    variance = scatter(control, control)
    varies = variance > 1e-9 * (1 + (control**2).sum(axis=0))
    slope = np.divide(scatter(rows, control), variance, out=np.zeros_like(rows), where=varies)
    return rows - slope.clip(0, 1) * control


def _powers(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return np.einsum("ik,ik->k", rows, rows), np.einsum("ik,ik,ik->k", rows, rows, rows)
