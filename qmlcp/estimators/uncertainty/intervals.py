"""Confidence intervals: Wilson's score construction, with Student's t.

An end of the interval lies at the distance d that solves d^2 = t^2 V(d), where V(d) is the
variance that the estimate would have if the truth lay there. V is the sample's variance, plus

- for a ratio, Fieller's terms;
- on the side to which the sample is skewed, d times the third cumulant over the variance. That is
  the rate at which exponential tilting raises the variance, and is Wilson's own term for a count;
- or, if it is larger, the variance of a part of size d that hides in rare settings: see ``Tails``.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from qmlcp.estimators.uncertainty.resampling import Moments, Numbers
from qmlcp.records import Estimate


@dataclass(frozen=True)
class Tails:
    """What is known of an estimator's variance before the data are seen.

    A part of the value may show only in rare settings: the coherence of a GHZ state, for one. A
    sample without them looks precise and is wrong, so the interval has to leave room for it.

    Attributes:
        step, power, rarity: a part of size d has a variance of at most ``step * d^(1 + power)``,
            and of at most ``rarity * d^2``.
        below, above: the most that such parts can take from the value, or add to it.
        floor: the error that the numbers of shots alone imply, even if the sample shows none.
    """

    step: Numbers = 0.0
    power: float = 0.0
    rarity: Numbers = np.inf
    below: Numbers = np.inf
    above: Numbers = np.inf
    floor: Numbers = 0.0

    @classmethod
    def of_settings(cls, widths: np.ndarray, num_settings: int, pauli: bool) -> Tails:
        """The tails of a mean over random settings of an overlap on ``widths`` qubits.

        On each qubit, a Pauli matrix has the relative second moment 3 under Pauli settings and 9/5
        under Haar ones, and a pure state has 3/2 and 6/5. The best hidden part of size d = 2^-j
        is one Pauli string on j qubits, times a product state on the rest.
        """
        widths = np.minimum(widths, 200)
        state, string = (3 / 2, 3.0) if pauli else (6 / 5, 9 / 5)
        power = 1 - np.log2(string / state)
        return cls(state**widths / num_settings, power, (string**widths - 1) / num_settings)

    def reach(self, moments: Moments, side: int, quantile: Numbers) -> np.ndarray:
        """The distance from the value to the end of the interval on ``side``, -1 or 1."""
        variance = np.maximum(moments.variance, np.square(self.floor))
        variance = np.where(np.isfinite(moments.value), variance, np.inf)
        usable = np.isfinite(variance) & (variance > 0)
        skew = np.divide(side * moments.third, variance, out=np.zeros_like(variance), where=usable)

        def solve(slope: Numbers, curve: Numbers = 0.0) -> np.ndarray:
            return _solve(quantile, variance, slope + side * moments.lean, curve + moments.curve)

        seen, hidden = solve(np.maximum(skew, 0)), solve(self.step)
        # Each round takes the slope of step * d^(1 + power) at the last d, and more than halves
        # the error of log d.
        for _ in range(8 if self.power else 0):
            hidden = solve(self.step * np.where(np.isfinite(hidden), hidden, 1) ** self.power)
        most = np.hypot(seen, self.above if side > 0 else self.below)
        return np.maximum(seen, np.minimum(np.minimum(hidden, solve(0.0, self.rarity)), most))

    def per(self, divisor: Numbers) -> Tails:
        """The tails of the value divided by ``divisor``."""
        return replace(
            self,
            step=self.step * divisor ** (self.power - 1),
            below=self.below / divisor,
            above=self.above / divisor,
            floor=self.floor / divisor,
        )

    def stderr(self, moments: Moments) -> np.ndarray:
        """The sample's standard error, but no less than half of what the shots imply."""
        stderr = np.maximum(np.sqrt(moments.variance), np.divide(self.floor, 2))
        return np.where(np.isfinite(moments.value), stderr, np.inf)

    def blind_spot(self) -> np.ndarray:
        """How far an interval of two standard errors reaches, for a sample with no scatter."""
        size = np.multiply(4, self.step) ** (1 / (1 - self.power))
        most = np.maximum(self.below, self.above)
        return np.where(np.multiply(4, self.rarity) >= 1, np.minimum(size, most), 0)


def estimate(
    moments: Moments, tails: Tails, method: str | np.ndarray, reason: str | np.ndarray = ""
) -> Estimate[np.ndarray]:
    """The array of estimates, whose intervals are worked out when they are asked for."""
    limits = partial(bounds, moments, tails)
    return Estimate(moments.value, tails.stderr(moments), method, reason, bounds=limits)


def bounds(moments: Moments, tails: Tails, level: float) -> tuple[np.ndarray, np.ndarray]:
    """The ends of the two-sided interval, infinite where the data set no limit."""
    from scipy.special import stdtrit

    quantile = stdtrit(moments.dof, 0.5 + level / 2)
    centre = np.where(np.isfinite(moments.value), moments.value, 0)
    return centre - tails.reach(moments, -1, quantile), centre + tails.reach(moments, 1, quantile)


def _solve(quantile: Numbers, variance: np.ndarray, slope: Numbers, curve: Numbers) -> np.ndarray:
    """The positive d with d^2 = quantile^2 (variance + slope d + curve d^2), or infinity."""
    lead = quantile**-2.0 - curve
    bounded = lead > 0
    lead = np.where(bounded, lead, 1)
    return np.where(bounded, (slope + np.sqrt(slope**2 + 4 * lead * variance)) / (2 * lead), np.inf)
