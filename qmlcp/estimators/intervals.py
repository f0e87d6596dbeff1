"""Confidence intervals that allow for skew, and for settings too rare to have been drawn.

An end of the interval lies at the distance d that solves d^2 = t^2 V(d), where V(d) is the
variance that the estimate would have if the truth lay there. This is Wilson's construction.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from qmlcp.estimators.spread import Spread
from qmlcp.records import Estimate

# How much of the sample's skew enters V. Hall's expansion gives 3/4; a rare event needs about 1.
_LONG_SIDE, _SHORT_SIDE = 0.9, 0.75


@dataclass(frozen=True)
class Tails:
    """What is known of an estimator's tails before the data are seen.

    A part of the value may show only in rare settings: the coherence of a GHZ state, for one. A
    sample without them looks precise and is wrong, so the interval has to leave room for it.

    Attributes:
        step: how far one such setting moves the estimate, for a part of size ``unit``.
        power: a smaller part d takes steps of ``step * (d / unit)^power``.
        rarity: the relative variance with which the rarest part is estimated.
        below, above: the most that such parts can take from the value, or add to it.
        narrowing: from 0 to 1, how far a skewed sample is trusted to shorten the other side.
        floor: the least standard error that the numbers of shots allow.
        growth: the least rate at which the variance grows with the value.
    """

    step: Any = 0.0
    power: float = 0.0
    unit: Any = 1.0
    rarity: Any = 0.0
    below: Any = np.inf
    above: Any = np.inf
    narrowing: Any = 0.0
    floor: Any = 0.0
    growth: Any = 0.0

    def reach(self, spread: Spread, side: int, quantile: Any) -> np.ndarray:
        """The distance from the value to the end of the interval on ``side``, -1 or 1."""
        variance = self.stderr(spread) ** 2
        usable = np.isfinite(variance) & (variance > 0)
        skew = side * np.divide(spread.third, variance, out=np.zeros_like(variance), where=usable)
        skew *= np.where(skew > 0, _LONG_SIDE, _SHORT_SIDE * self.narrowing)
        skew = np.maximum(skew, np.where((side > 0) & (self.growth > 0), self.growth, -np.inf))
        lean = side * spread.lean
        seen = _solve(quantile, variance, skew + lean, spread.curve)
        # Once the rarest part has been drawn about eight times, the sample speaks for it.
        rarity = self.rarity * np.clip(2 - 0.25 / np.maximum(self.rarity, 1e-9), 0, 1)
        hidden: Any = np.inf
        for _ in range(8 if self.power else 1):
            step = self.step * np.minimum(hidden / self.unit, 1) ** self.power
            hidden = _solve(quantile, variance, step + lean, spread.curve)
        hidden = np.minimum(hidden, _solve(quantile, variance, lean, spread.curve + rarity))
        most = np.hypot(seen, self.above if side > 0 else self.below)
        hidden = np.where((rarity > 0) & (most > seen), np.minimum(hidden, most), 0)
        return np.maximum(seen, hidden)

    def per(self, divisor: Any) -> Tails:
        """The tails of the value divided by ``divisor``."""
        names = ("step", "unit", "below", "above", "floor", "growth")
        return replace(self, **{name: getattr(self, name) / divisor for name in names})

    def stderr(self, spread: Spread) -> np.ndarray:
        """The sample's standard error, unless the shots rule out one so small."""
        exists = np.isfinite(spread.value)
        return np.where(exists, np.maximum(np.sqrt(spread.variance), self.floor), np.inf)

    def blind_spot(self) -> np.ndarray:
        """About how much of the value a 95% interval must leave to settings not yet drawn."""
        size = self.unit * (4 * self.step / self.unit) ** (1 / (1 - self.power))
        most = np.maximum(self.below, self.above)
        return np.where(4 * self.rarity >= 1, np.minimum(size, most), 0)


def setting_tails(widths: Any, num_settings: int, pauli: bool) -> dict[str, Any]:
    """The ``Tails`` of a mean over random settings of an overlap on ``widths`` qubits.

    One Pauli string on k qubits holds up to 2^-k of an overlap, with a relative second moment of
    3^k under Pauli settings and 1.8^k under Haar ones. A product state holds all of it, with
    1.5^k and 1.2^k. A product state on some of the qubits and one string on the rest lies between.
    """
    widths = np.minimum(widths, 200)
    step, rarity, power = (1.5, 3.0, 0.0) if pauli else (1.2, 1.8, np.log2(4 / 3))
    return {
        "step": step**widths / num_settings,
        "rarity": (rarity**widths - 1) / num_settings,
        "power": power,
    }


def estimate(spread: Spread, tails: Tails, method: str, reason: Any = "") -> Estimate:
    """The array of estimates, whose intervals are worked out when they are asked for."""
    limits = partial(bounds, spread, tails)
    return Estimate(spread.value, tails.stderr(spread), method, reason, bounds=limits)


def bounds(spread: Spread, tails: Tails, level: float) -> tuple[np.ndarray, np.ndarray]:
    """The ends of the two-sided interval, infinite where the data set no limit."""
    from scipy.special import stdtrit

    quantile = stdtrit(spread.dof, 0.5 + level / 2)
    centre = np.where(np.isfinite(spread.value), spread.value, 0)
    return centre - tails.reach(spread, -1, quantile), centre + tails.reach(spread, 1, quantile)


def logarithm(values: Estimate, sign: int, reason: Any) -> Estimate:
    """``sign * log2(values)``, which is infinite where a value is not positive."""
    positive = np.isfinite(values.value) & (values.value > 0)
    safe = np.where(positive, values.value, 1)
    return Estimate(
        np.where(positive, sign * np.log2(safe) + 0.0, np.inf),
        np.where(positive, values.stderr / safe / np.log(2), np.inf),
        values.method,
        reason,
        bounds=partial(_log_bounds, values, sign),
    )


def in_figures(count: float) -> str:
    """A number of settings or shots, for the reason of an unresolved estimate."""
    return f"{count:,.0f}" if count < 1e9 else f"{count:.0e}"


def _log_bounds(values: Estimate, sign: int, level: float) -> tuple[np.ndarray, np.ndarray]:
    low, high = values.interval(level)
    with np.errstate(divide="ignore"):
        ends = sign * np.log2([np.maximum(low, 0), np.where(high > 0, high, np.inf)])
    return ends.min(axis=0), ends.max(axis=0)


def _solve(quantile: Any, variance: np.ndarray, slope: Any, curve: Any) -> np.ndarray:
    """The positive d with d^2 = quantile^2 (variance + slope d + curve d^2), or infinity."""
    lead = quantile**-2.0 - curve
    bounded = lead > 0
    lead = np.where(bounded, lead, 1)
    return np.where(bounded, (slope + np.sqrt(slope**2 + 4 * lead * variance)) / (2 * lead), np.inf)
