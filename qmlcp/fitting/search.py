"""Climb to the largest likelihood, and choose the groups to free."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np

from qmlcp.fitting.likelihood import Likelihood, Point, Tangent
from qmlcp.fitting.parameters import MIXING, Freedom, Model
from qmlcp.fitting.quadratic import Quadratic
from qmlcp.fitting.shots import Shots

# In natural units: the longest step, and how far slopes serve the answer and a further step.
_LONGEST, _FRESH, _STALE = 0.5, 0.1, 0.3
# A climb ends when a step promises less than this, which is a seventh of a standard error.
_GAIN = 0.01
_MAX_STEPS, _MAX_SURVEYS, _MAX_CHOICES = 60, 3, 3
# A group must raise the held-out log-likelihood by this, as one parameter two errors off does.
_MARGIN = 1.0
# Free noise starts here, in natural units, since Newton's method is slow to leave zero.
_FIRST_NOISE = 0.005
_FIRST_SETTINGS = 48
# The log-likelihood by which a peak must beat the one nearest to the nominal chain.
_DECISIVE = 5.0
# Curvature is measured this many standard errors out. Where the Fisher information overstates it
# by over a tenth, kept slopes mislead, and serve only a twentieth as far.
_REACH, _SOFT, _STRICT = 3.0, 1.1, _FRESH / 20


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
        """How far the point lies from where the slopes were taken, in natural units."""
        return abs((self.point.values - self.tangent.point.values) / self.freedom.model.units).max()


def climb(
    likelihood: Likelihood,
    freedom: Freedom,
    values: np.ndarray,
    stage: str,
    tangent: Tangent | None = None,
    fresh: float = _FRESH,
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
    for _ in range(_MAX_STEPS):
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


def candidates(model: Model, mixes: bool) -> list[str]:
    """The collective parameters and the groups among which a fit chooses by default."""
    groups = [group for group in model.group_names if mixes or group not in MIXING]
    together = [name for name, p in model.collective.items() if p.group in groups]
    # Flips differ little from decay and dephasing together, so one rate serves all qubits.
    spared = ("flips", "uniform fields") if model.blind else ("flips",)
    return [name for name in together + groups if name not in spared]


def fitted(likelihood: Likelihood, freedom: Freedom) -> Summit:
    """The summit for a given freedom."""
    values = _first_guess(likelihood, list(freedom.names), choosing=False)[1]
    return climb(likelihood, freedom, _with_noise(freedom, values), "Fitting")


def chosen(likelihood: Likelihood, names: list[str]) -> Summit:
    """The summit for those of ``names`` that raise the likelihood of held-out settings."""
    model = likelihood.model
    favoured, values = _first_guess(likelihood, names, choosing=True)
    together = Freedom(model, [name for name in names if name in model.collective])
    if {*favoured} <= {*together.names}:
        values = climb(likelihood, together, _with_noise(together, values), "Fitting").point.values
    else:
        # The survey that follows takes the slopes of these groups, and moves them.
        noise = Freedom(
            model.about(values), [name for name in together.names if model.is_noisy(name)]
        )
        values = climb(likelihood, noise, _with_noise(noise, values), "Fitting").point.values
    return _surveyed(likelihood, names, Freedom(model, [*together.names, *favoured]), values)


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


def _surveyed(
    likelihood: Likelihood, names: list[str], freedom: Freedom, values: np.ndarray
) -> Summit:
    """Take the slope of every entry, choose among ``names`` and climb, until the point stays."""
    every = Freedom(likelihood.model, names)
    for _ in range(_MAX_SURVEYS):
        tangent = likelihood.tangent(
            values, every.basis(every.nearest(values)), "Trying every group"
        )
        quadratic = likelihood.quadratic(tangent, tangent.point)
        here = Summit(freedom, freedom.nearest(values), tangent.point, tangent, quadratic)
        # An error in the Hamiltonian looks like noise, so the choice is made again after a climb.
        for attempt in range(_MAX_CHOICES):
            freedom = _favoured(here, names)
            if attempt and freedom.names == here.freedom.names:
                break
            here = climb(likelihood, freedom, here.point.values, "", tangent)
        if here.converged and here.drift <= _FRESH:
            return here
        if not here.converged:
            here = climb(likelihood, freedom, here.point.values, "Fitting")
        values = here.point.values
    return climb(likelihood, freedom, values, "Fitting")


def _first_guess(
    likelihood: Likelihood, names: list[str], choosing: bool
) -> tuple[list[str], np.ndarray]:
    """The Hamiltonian's free names, and entries near the summit, from pure states and few shots.

    The likelihood has side peaks at late times, so the scale is scanned at the earliest, and the
    later times are added as they double. Either can mislead, so it has to beat a climb from the
    nominal chain. Windows need no guess, since their times are short.
    """
    model, shots = likelihood.model, likelihood.shots
    names = [name for name in names if not model.is_noisy(name)]
    first = [name for name in names if name in model.collective or not choosing]
    if not names or not shots.times[-1] or len(likelihood.windows) > 1:
        return first, model.nominal
    ends = [shots.times[-1]]
    for time in shots.times[shots.times > 0][::-1]:
        if time <= ends[0] / 2:
            ends.insert(0, time)
    # Readout errors stand in for all the noise.
    freedom = Freedom(model, [*first, "uniform readout"])
    values = nominal = (model.nominal + 0.03 * (model.groups == "readout")).clip(max=model.highest)
    for end in ends:
        early = [(time, record[:_FIRST_SETTINGS]) for time, record in shots.records if time <= end]
        times, records = zip(*early, strict=True)
        quick = replace(likelihood, shots=Shots(records, times), mixes=False)
        if end == ends[0] and freedom.moves[model.groups == "couplings"].all():
            values = _scanned(quick, values, end)
        here = climb(quick, freedom, nominal, "Guessing")
        if not np.allclose(values, nominal):
            rival = climb(quick, freedom, values, "Guessing")
            if rival.point.log_likelihood > here.point.log_likelihood + _DECISIVE:
                here = rival
        if choosing and (likelihood.mixes and end in (ends[0], ends[-1])):
            here = _surveyed(quick, [*names, "uniform readout"], freedom, here.point.values)
        freedom, values = here.freedom, here.point.values
    favoured = [name for name in freedom.names if not model.is_noisy(name)]
    return favoured, np.where(model.is_noise, model.nominal, values)


def _with_noise(freedom: Freedom, values: np.ndarray) -> np.ndarray:
    least = np.where(
        freedom.moves & freedom.model.is_noise, _FIRST_NOISE * freedom.model.units, -np.inf
    )
    return np.maximum(values, least)


def _favoured(survey: Summit, names: list[str]) -> Freedom:
    """Add or drop one name at a time, while the held-out likelihood rises. The scale stays."""
    model = survey.freedom.model

    def merit(free: frozenset[str]) -> float:
        freedom = Freedom(model, sorted(free))
        shifts = freedom.nearest(survey.point.values)
        held_out = survey.around(freedom, shifts).held_out(freedom.bounds() - shifts)
        return held_out - _MARGIN * len(free - {"scale"})

    def tidied(free: Collection[str]) -> frozenset[str]:
        covered = {name for name, p in model.collective.items() if p.group in free}
        return frozenset(free) - (covered - {"scale"})

    def toggled(free: frozenset[str], name: str) -> frozenset[str]:
        """A group that is dropped leaves its collective parameters, which may be dropped next."""
        parts = {part for part, p in model.collective.items() if p.group == name and part in names}
        return tidied(free ^ {name} | parts)

    free = tidied(survey.freedom.names)
    merits = {free: merit(free)}
    while True:
        for option in (toggled(free, name) for name in names if name != "scale"):
            merits[option] = merits[option] if option in merits else merit(option)
        if (best := max(merits, key=merits.__getitem__)) == free:
            return Freedom(model, [name for name in names if name in free])
        free = best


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


def _scanned(likelihood: Likelihood, values: np.ndarray, time: float) -> np.ndarray:
    """The likeliest of couplings from half to twice as strong, about half a radian apart."""
    model = likelihood.model
    couplings = model.groups == "couplings"
    angle = model.quench(values * couplings, range(model.num_qubits)).chain.speed * time
    factors = np.geomspace(0.5, 2, 3 + 2 * min(int(2 * angle), 50))
    points = [likelihood.point(np.where(couplings, f * values, values), None) for f in factors]
    return max(points, key=lambda point: point.log_likelihood).values
