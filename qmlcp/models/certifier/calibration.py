"""Intervals and guard limits, set on held-out instances for each size of record."""

from collections.abc import Sequence
from functools import partial
from statistics import NormalDist
from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field, PositiveFloat

from qmlcp.models.certifier.recipe import Case
from qmlcp.models.certifier.scoring import Guesses, Results, rms
from qmlcp.records import Estimate
from qmlcp.schema import Table

_LEVELS = np.array([0.5, 0.68, 0.8, 0.9, 0.95, 0.99])

# An interval may miss this much more often in one band of noise than it does overall.
_BAND_SLACK = 1.4

# The share of held-out records that the network's own test of the domain lets through.
_PASS_RATE = 0.99


class Widths(Table):
    """How a head's errors compare with the spread that it states.

    Attributes:
        scale: the root mean square of error / spread.
        factors: at each of six confidence levels, the quantile of that ratio over the normal's.
    """

    scale: PositiveFloat
    factors: Annotated[
        tuple[PositiveFloat, ...], Field(min_length=len(_LEVELS), max_length=len(_LEVELS))
    ]

    @classmethod
    def fit(cls, guesses: Guesses, bands: Sequence[np.ndarray]) -> Self:
        """Widths that cover at each level overall, and nearly so in each band of records."""
        scores = abs(guesses.errors) / guesses.spread + 1e-9
        quantiles = [np.quantile(scores[band], 1 - _BAND_SLACK * (1 - _LEVELS)) for band in bands]
        widest = np.max([np.quantile(scores, _LEVELS), *quantiles], axis=0)
        return cls(scale=rms(scores), factors=(widest / list(map(_normal, _LEVELS))).tolist())

    def estimate(self, mean: np.ndarray, spread: np.ndarray, method: str) -> Estimate:
        """A head's output as an Estimate with calibrated intervals."""
        return Estimate(mean, self.scale * spread, method, bounds=partial(self._ends, mean, spread))

    def _ends(self, mean: np.ndarray, spread: np.ndarray, level: float) -> tuple[Any, Any]:
        width = _normal(level) * np.interp(level, _LEVELS, self.factors) * spread
        return mean - width, mean + width


class Calibration(Table):
    """How the network did on held-out records of one size.

    Attributes:
        foreign_limit: the largest log-odds of a foreign record that passes the guard.
    """

    case: Case
    entropy: Widths
    max_fidelity: Widths | None
    foreign_limit: float

    @classmethod
    def fit(cls, case: Case, results: Results) -> Self:
        """Calibrate on records of the training family."""
        bands = results.noise_bands
        return cls(
            case=case,
            entropy=Widths.fit(results.entropy, bands),
            max_fidelity=results.max_fidelity and Widths.fit(results.max_fidelity, bands),
            # Never withhold a record that the network itself finds likelier in the family than not.
            foreign_limit=max(float(np.quantile(results.foreign, _PASS_RATE)), 0.0),
        )


def interpolate(table: Sequence[Calibration], case: Case) -> Calibration:
    """The calibration of ``case``, linear in log settings and log shots on the grid ``table``."""
    rows = [row for row in table if row.case.unitaries == case.unitaries]
    weights = np.ones(len(rows))
    for name in ("settings", "shots"):
        grid, places = np.unique([getattr(row.case, name) for row in rows], return_inverse=True)
        at = np.log(getattr(case, name))
        weights *= np.array([np.interp(at, np.log(grid), hat) for hat in np.eye(len(grid))])[places]

    def mixed(widths: Sequence[Any]) -> Widths:
        scale, *factors = weights @ [(each.scale, *each.factors) for each in widths]
        return Widths(scale=scale, factors=tuple(factors))

    return Calibration(
        case=case,
        entropy=mixed([row.entropy for row in rows]),
        max_fidelity=rows[0].max_fidelity and mixed([row.max_fidelity for row in rows]),
        foreign_limit=weights @ [row.foreign_limit for row in rows],
    )


def _normal(level: float) -> float:
    return NormalDist().inv_cdf(0.5 + level / 2)
