"""The few parameters that best explain how a device differs from its nominal model."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from qmlcp.fitting.climbing import Summit
from qmlcp.fitting.parameters import Freedom

_MOST = 6
_FALSE_ALARM = 0.01
# Information for each shot that keeps a parameter with no effect from winning on rounding errors.
_ROUNDING = 1e-4


@dataclass(frozen=True)
class Departure:
    """A parameter that is not at its nominal value.

    Attributes:
        value: in the model that frees only the listed departures.
        significance: in standard errors, once the departures before it are allowed for.
    """

    name: str
    nominal: float
    value: float
    significance: float


def departures(summit: Summit) -> list[Departure]:
    """Forward selection by score tests, among the parameters whose slopes are known.

    Of those that pass Bonferroni's threshold, the next is the one that raises the likelihood most.
    A test's variance is the larger of the model's and of that between settings.
    """
    model, quadratic = summit.freedom.model, summit.quadratic
    known = abs(summit.in_basis(np.diag(model.units))).max(axis=0, initial=0) > 1 - 1e-6
    options = [model.single(index) for index in np.flatnonzero(known).tolist()]
    options += [
        p
        for name, p in model.collective.items()
        if name in summit.freedom.names or known[p.vector != 0].all()
    ]
    if not options:
        return []
    changes = np.array([p.vector * (summit.point.values if p.relative else 1) for p in options]).T
    directions = summit.in_basis(changes / (abs(changes.T / model.units).max(axis=1) + 1e-300))
    threshold = -ndtri(_FALSE_ALARM / 2 / len(options))
    found: dict[str, float] = {}
    while True:
        freedom = Freedom(model, found)
        shifts = freedom.nearest(summit.point.values)
        for _ in range(2):
            shifts += summit.around(freedom, shifts).step(freedom.bounds() - shifts)
        values = freedom.values(shifts)
        gap = summit.in_basis(values - summit.point.values)
        taken = summit.in_basis(freedom.slopes(shifts)) @ summit.around(freedom, shifts).spaces[0]
        new = directions - taken @ (taken.T @ quadratic.total @ directions)
        information = np.sum(new * (quadratic.total @ new), axis=0)
        between = np.sum(((quadratic.scores - quadratic.scores.mean(axis=0)) @ new) ** 2, axis=0)
        scores = (quadratic.scores.sum(axis=0) - quadratic.total @ gap) @ new
        scores[(scores < 0) & (changes.T @ (values <= model.lowest) > 0)] = 0
        scores[[parameter.name in found for parameter in options]] = 0
        information += _ROUNDING * quadratic.num_shots
        sizes = abs(scores) / np.sqrt(np.maximum(information, between))
        if len(found) == _MOST or sizes.max() < threshold:
            break
        best = np.argmax(scores**2 / information * (sizes >= threshold))
        found[options[best].name] = float(sizes[best])

    def departure(name: str) -> Departure:
        if (place := model.place(name)) is not None:
            return Departure(name, float(model.nominal[place]), float(values[place]), found[name])
        index = [parameter.name for parameter in freedom.parameters].index(name)
        parameter = freedom.parameters[index]
        value = parameter.reading(shifts[index] * freedom.units[index])[0]
        return Departure(name, float(parameter.origin), float(value), found[name])

    return [departure(name) for name in found if name in {p.name for p in freedom.parameters}]
