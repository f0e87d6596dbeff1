"""Climb to the nearest peak of the likelihood."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from qmlcp.fitting.likelihood import Likelihood, Point, Tangent
from qmlcp.fitting.parameters import PROBABILITIES, Freedom
from qmlcp.fitting.quadratic import Quadratic

# In natural units: the longest step, and how far slopes serve the answer and a further step.
_LONGEST, FRESH, _STALE = 0.5, 0.1, 0.3
# A climb ends when a step promises less than this, which is a seventh of a standard error.
_GAIN = 0.01
_MAX_ITERATIONS = 60
# Curvature is measured this many standard errors out. Where the Fisher information overstates it
# by over a tenth, kept slopes mislead, and serve only a twentieth as far.
_REACH, _SOFT, _STRICT = 3.0, 1.1, FRESH / 20


@dataclass(frozen=True)
class Summit:
    """Where a climb ended, with the expansion of the likelihood along the ``tangent``'s basis."""

    freedom: Freedom
    shifts: np.ndarray
    point: Point
    tangent: Tangent
    quadratic: Quadratic
    converged: bool = False

    def in_basis(self, changes: np.ndarray) -> np.ndarray:
        """Changes of the entries (entries, ...) as steps along the basis."""
        units = self.freedom.model.units
        return np.linalg.lstsq((self.tangent.basis.T / units).T, (changes.T / units).T, 1e-9)[0]

    def around(self, freedom: Freedom, shifts: np.ndarray) -> Quadratic:
        """The expansion in the shifts of any ``freedom``."""
        start = self.in_basis(freedom.values(shifts) - self.point.values)
        return self.quadratic.along(self.in_basis(freedom.slopes(shifts)), start)

    @property
    def drift(self) -> float:
        """How far the point lies from where the slopes were taken, in natural units.

        Noise on any qubit flattens every slope, so its changes add up.
        """
        model = self.freedom.model
        changes = (self.point.values - self.tangent.point.values) / model.units
        # A flipped bit costs twice what a jump does on average.
        weights = model.is_noise + 1.0 * np.isin(model.groups, PROBABILITIES)
        return max(abs(changes).max(), abs(changes @ weights))


def climb(
    likelihood: Likelihood,
    freedom: Freedom,
    values: np.ndarray,
    stage: str,
    tangent: Tangent | None = None,
    fresh: float = FRESH,
) -> Summit:
    """Fisher scoring within the bounds, from near ``values``.

    Slopes cost an evolution each, so they are kept until the point has drifted from them. A given
    ``tangent`` is never renewed.
    """
    renew, bounds = tangent is None, freedom.bounds()

    def settled(shifts: np.ndarray, tangent: Tangent | None, point: Point | None = None) -> Summit:
        values = freedom.values(shifts)
        if tangent is None:
            tangent = likelihood.tangent(values, freedom.basis(shifts), stage)
            point = tangent.point
        point = point or likelihood.point(values, tangent.steps)
        return Summit(freedom, shifts, point, tangent, likelihood.quadratic(tangent, point))

    here = settled(freedom.nearest(values), tangent)
    for _ in range(_MAX_ITERATIONS):
        quadratic = here.around(freedom, here.shifts)
        step = quadratic.step(bounds - here.shifts)
        gain = quadratic.gain(step)
        moved = _line_search(likelihood, here, step, gain) if gain > _GAIN else None
        if moved:
            here = settled(moved[0], here.tangent, moved[1])
        if renew and here.drift > (_STALE if moved else fresh if gain < 1 else 0):
            here = settled(here.shifts, None)
        elif not moved:
            # Where the model is wrong, kept slopes can promise a little that is not there.
            return replace(here, converged=gain < 1 + len(freedom) / 10)
    return here


def polished(likelihood: Likelihood, summit: Summit) -> tuple[Summit, np.ndarray]:
    """The summit of a wrong model, and the factors by which its errors exceed the jackknife's.

    The jackknife takes the Fisher information for the curvature of the likelihood, which it is
    only if the model is right.
    """
    softness = _softness(likelihood, summit)
    if softness.max(initial=1) > _SOFT:
        summit = climb(likelihood, summit.freedom, summit.point.values, "Refining", fresh=_STRICT)
        softness = _softness(likelihood, summit)
    return summit, softness


def _softness(likelihood: Likelihood, summit: Summit) -> np.ndarray:
    """The information over the true curvature, along the profile of each parameter.

    The entries of a whole group share one measurement, along a random mixture of their profiles.
    """
    freedom, own = summit.freedom, summit.around(summit.freedom, summit.shifts)
    seen, room = own.spaces[0], abs(freedom.bounds() - summit.shifts).min(axis=0)
    kinds = np.array([p.group if p.group in freedom.whole else p.name for p in freedom.parameters])
    softness, signs = np.ones(len(freedom)), np.random.default_rng(0).choice([-1, 1], len(freedom))
    for kind in dict.fromkeys(kinds):
        mixture = (signs * (kinds == kind) / (np.linalg.norm(seen, axis=1) + 1e-12)) @ seen
        step = _REACH * seen @ mixture / (np.linalg.norm(mixture) + 1e-12)
        step[abs(step) > room] = 0
        expected = step @ own.total @ step
        if expected > 1 and abs(step).max() < _LONGEST:
            ends = (freedom.values(summit.shifts + sign * step) for sign in (1, -1))
            heights = [likelihood.point(end, summit.tangent.steps).log_likelihood for end in ends]
            curvature = 2 * summit.point.log_likelihood - sum(heights)
            softness[kinds == kind] = expected / np.clip(curvature, expected / 100, expected)
    return softness


def _line_search(
    likelihood: Likelihood, here: Summit, step: np.ndarray, gain: float
) -> tuple[np.ndarray, Point] | None:
    """The first of ever shorter steps that raises the likelihood."""
    step = step * min(1, _LONGEST / abs(step).max())
    for fraction in (1, 0.3, 0.1, 0.03) if gain > 1 else (1,):
        shifts = here.shifts + fraction * step
        point = likelihood.point(here.freedom.values(shifts), here.tangent.steps)
        if point.log_likelihood > here.point.log_likelihood:
            return shifts, point
    return None
