"""Intervals and guard limits, as they are stored for each size of record."""

from collections.abc import Sequence
from functools import partial
from statistics import NormalDist
from typing import Annotated

import numpy as np
from pydantic import Field, PositiveFloat

from qmlcp.models.certifier.scope import Case
from qmlcp.records import Estimate
from qmlcp.schema import Table

LEVELS = np.array([0.5, 0.68, 0.8, 0.9, 0.95, 0.99])


class Widths(Table):
    """How a head's errors compare with the spread that it states.

    Attributes:
        scale: the root mean square of error / spread.
        factors: at each of six confidence levels, the quantile of that ratio over the normal's.
    """

    scale: PositiveFloat
    factors: Annotated[
        tuple[PositiveFloat, ...], Field(min_length=len(LEVELS), max_length=len(LEVELS))
    ]

    def estimate(self, mean: np.ndarray, spread: np.ndarray, method: str) -> Estimate:
        """A head's output as an Estimate with calibrated intervals."""
        return Estimate(mean, self.scale * spread, method, bounds=partial(self._ends, mean, spread))

    def _ends(
        self, mean: np.ndarray, spread: np.ndarray, level: float
    ) -> tuple[np.ndarray, np.ndarray]:
        width = normal_quantile(level) * np.interp(level, LEVELS, self.factors) * spread
        return mean - width, mean + width


class CalibrationRow(Table):
    """How the network did on held-out records of one size.

    Attributes:
        foreign_limit: the largest log-odds of a foreign record that passes the guard.
    """

    case: Case
    entropy: Widths
    max_fidelity: Widths | None
    foreign_limit: float


def interpolate(table: Sequence[CalibrationRow], case: Case) -> CalibrationRow:
    """The calibration of ``case``, linear in log settings and log shots on the grid ``table``."""
    rows = [row for row in table if row.case.unitaries == case.unitaries]
    weights = np.ones(len(rows))
    for name in ("settings", "shots"):
        grid, places = np.unique([getattr(row.case, name) for row in rows], return_inverse=True)
        at = np.log(getattr(case, name))
        weights *= np.array([np.interp(at, np.log(grid), hat) for hat in np.eye(len(grid))])[places]

    def mixed(widths: Sequence[Widths]) -> Widths:
        scale, *factors = weights @ [(each.scale, *each.factors) for each in widths]
        return Widths(scale=scale, factors=tuple(factors))

    pairs = [row.max_fidelity for row in rows if row.max_fidelity]
    return CalibrationRow(
        case=case,
        entropy=mixed([row.entropy for row in rows]),
        max_fidelity=mixed(pairs) if pairs else None,
        foreign_limit=float(weights @ [row.foreign_limit for row in rows]),
    )


def normal_quantile(level: float) -> float:
    """Half of the standard normal's central interval at ``level``."""
    return NormalDist().inv_cdf(0.5 + level / 2)
