"""Fidelities of which only a lower and an upper bound are known."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial

from qmlcp.estimators.uncertainty.resolution import MAX_STDERR
from qmlcp.records import Estimate

# Bounds that are this close to their middle, and within its standard error, resolve it.
_CLOSE = 0.01


def between(
    lower: Estimate[float] | None, upper: Estimate[float] | None, method: str, reason: str
) -> Estimate[float]:
    """The middle of two estimated bounds, with the way to each as its slack.

    A missing bound is 0 or 1. The estimate is unresolved for ``reason`` unless the bounds meet.

    >>> found = between(Estimate(0.6, 0.01, ""), None, "a witness", "it is only bounded")
    >>> [round(end, 2) for end in found.interval()], found.resolved
    ([0.58, 1.0], False)
    """
    return within([lower] if lower else [], [upper] if upper else [], method, reason)


def intersection(found: Sequence[Estimate[float]]) -> Estimate[float]:
    """What several bounds on one fidelity say together, with the first one's reason."""
    if len(found) == 1:
        return found[0]
    reason = str(next((each.reason for each in found if each.reason), "it is only bounded"))
    return within(found, found, "; ".join(dict.fromkeys(each.method for each in found)), reason)


def within(
    lowers: Sequence[Estimate[float]], uppers: Sequence[Estimate[float]], method: str, reason: str
) -> Estimate[float]:
    """``between`` the best of several bounds on each side, which share the risk of an interval."""
    lowers, uppers = _contenders(lowers, -1), _contenders(uppers, 1)
    low = lowers[0].limits[0] if lowers else 0.0
    high = uppers[0].limits[1] if uppers else max(low, 1)
    half = max((high - low) / 2, 1e-12)
    stderr = max((each.stderr for each in lowers[:1] + uppers[:1]), default=0.0)
    return Estimate(
        (low + high) / 2,
        stderr,
        method,
        "" if half <= min(stderr, _CLOSE) and stderr <= MAX_STDERR else reason,
        bounds=partial(_ends, lowers, uppers, half),
        slack=(half, half),
    )


def _contenders(found: Sequence[Estimate[float]], side: int) -> list[Estimate[float]]:
    """The distinct bounds that may end an interval on a side, the likeliest first."""
    trivial = max(side, 0)
    known = [each for each in found if math.isfinite(each.value)]
    ends = {round(side * each.limits[side > 0], 7): each for each in known}
    best = min([trivial, *(end + 2 * each.stderr for end, each in ends.items())])
    kept = [end for end in ends if end <= best and end < trivial]
    return [ends[end] for end in sorted(kept, key=lambda end: end + 2 * ends[end].stderr)]


def _ends(
    lowers: Sequence[Estimate[float]], uppers: Sequence[Estimate[float]], half: float, level: float
) -> tuple[float, float]:
    """By Bonferroni's rule, and without the slack."""
    low = max([0, *(each.interval(1 - (1 - level) / len(lowers))[0] for each in lowers)])
    high = min([max(low, 1), *(e.interval(1 - (1 - level) / len(uppers))[1] for e in uppers)])
    return min(low, high) + half, max(low, high) - half
