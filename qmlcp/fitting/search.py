"""Where to start climbing, and which groups to free."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from qmlcp.fitting.climbing import FRESH, Summit, climb
from qmlcp.fitting.likelihood import Likelihood
from qmlcp.fitting.parameters import MIXING, Freedom, QuenchModel
from qmlcp.fitting.shots import Shots

_MAX_SURVEYS, _MAX_CHOICES = 3, 3
# A group must raise the held-out log-likelihood by this, as one parameter two errors off does.
_MARGIN = 1.0
# Free noise starts here, in natural units, since Newton's method is slow to leave zero.
_FIRST_NOISE = 0.005
_FIRST_SETTINGS = 48
# The log-likelihood by which a peak must beat the one nearest to the nominal chain.
_DECISIVE = 5.0


def candidates(model: QuenchModel, mixes: bool) -> list[str]:
    """The collective parameters and the groups among which a fit chooses by default."""
    groups = [group for group in model.group_names if mixes or group not in MIXING]
    together = [name for name, p in model.collective.items() if p.group in groups]
    # Flips differ little from decay and dephasing together, so one rate serves all qubits.
    spared = ("flips", "uniform fields") if model.blind else ("flips",)
    return [name for name in together + groups if name not in spared]


def fitted(likelihood: Likelihood, freedom: Freedom) -> Summit:
    """The summit for a given freedom."""
    values = _first_guess(likelihood, list(freedom.names), choosing=False)[1]
    if any(map(likelihood.model.is_noisy, freedom.whole)) and likelihood.mixes:
        values = _uniform_noise(likelihood, values, [f"uniform {name}" for name in freedom.whole])
    return climb(likelihood, freedom, _with_noise(freedom, values), "Fitting")


def chosen(likelihood: Likelihood, names: list[str]) -> Summit:
    """The summit for those of ``names`` that raise the likelihood of held-out settings."""
    model = likelihood.model
    favoured, values = _first_guess(likelihood, names, choosing=True)
    together = Freedom(model, [name for name in names if name in model.collective])
    if {*favoured} <= {*together.names}:
        values = climb(likelihood, together, _with_noise(together, values), "Fitting").point.values
    else:
        values = _uniform_noise(likelihood, values, together.names)
    return _surveyed(likelihood, names, Freedom(model, [*together.names, *favoured]), values)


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
        if here.converged and here.drift <= FRESH:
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
    later times are added as they double. A whole group is also guessed from its collective
    parameters, which early times determine better. Each of these can mislead, so it has to beat a
    climb from the nominal chain. Windows need no guess, since their times are short.
    """
    model, shots = likelihood.model, likelihood.shots
    names = [name for name in names if not model.is_noisy(name)]
    first = [name for name in names if name in model.collective or not choosing]
    if not names or not shots.times[-1] or len(likelihood.windows) > 1:
        return first, model.nominal
    together = [name for name, p in model.collective.items() if p.group in names]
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
        starts = [values]
        if end == ends[-1] and together and not choosing:
            starts.append(
                np.where(model.is_noise, values, _first_guess(likelihood, together, False)[1])
            )
        here = climb(quick, freedom, nominal, "Guessing")
        for start in starts:
            if not np.allclose(start, nominal):
                rival = climb(quick, freedom, start, "Guessing")
                if rival.point.log_likelihood > here.point.log_likelihood + _DECISIVE:
                    here = rival
        if choosing and likelihood.mixes and end in (ends[0], ends[-1]):
            here = _surveyed(quick, [*names, "uniform readout"], freedom, here.point.values)
        freedom, values = here.freedom, here.point.values
    favoured = [name for name in freedom.names if not model.is_noisy(name)]
    return favoured, np.where(model.is_noise, model.nominal, values)


def _uniform_noise(
    likelihood: Likelihood, values: np.ndarray, names: Collection[str]
) -> np.ndarray:
    """Fit only the noise among ``names``, so that the many slopes which follow are taken once."""
    model = likelihood.model
    freedom = Freedom(model.about(values), filter(model.is_noisy, names))
    return climb(likelihood, freedom, _with_noise(freedom, values), "Fitting").point.values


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


def _scanned(likelihood: Likelihood, values: np.ndarray, time: float) -> np.ndarray:
    """The likeliest of couplings from half to twice as strong, about half a radian apart."""
    model = likelihood.model
    couplings = model.groups == "couplings"
    angle = model.quench(values * couplings, range(model.num_qubits)).chain.speed * time
    factors = np.geomspace(0.5, 2, 3 + 2 * min(int(2 * angle), 50))
    points = [likelihood.point(np.where(couplings, f * values, values), None) for f in factors]
    return max(points, key=lambda point: point.log_likelihood).values
