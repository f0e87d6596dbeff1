"""Intervals and guard limits, set on held-out instances for each number of settings."""

from statistics import NormalDist
from typing import Annotated

import numpy as np
from pydantic import Field

from qmlcp.models.certifier.network import Output
from qmlcp.schema import Table

_LEVELS = (0.5, 0.68, 0.8, 0.9, 0.95, 0.99)

# The share of held-out records that each of the guard's tests lets through.
_PASS_RATE = 0.995

# The asymmetry is a chi-square, so a device a little worse than any simulated one raises it.
_ASYMMETRY_MARGIN = 1.25


class Calibration(Table):
    """How the network did on held-out records of one number of settings.

    Attributes:
        num_settings: that number.
        scale: the root mean square of error / spread.
        widths: at each of six confidence levels, the quantile of |error| / spread over the normal's.
        foreign_limit: the largest log-odds of a foreign record that passes the guard.
        asymmetry_limit: the largest asymmetry that does.
    """

    num_settings: int = Field(ge=1)
    scale: float = Field(gt=0)
    widths: Annotated[tuple[float, ...], Field(min_length=len(_LEVELS), max_length=len(_LEVELS))]
    foreign_limit: float
    asymmetry_limit: float

    @classmethod
    def fit(cls, num_settings: int, output: Output, truth: np.ndarray) -> "Calibration":
        """Calibrate on records of the training family whose entropies are ``truth``."""
        scores = abs(output.entropy.numpy() - truth) / output.spread.numpy()
        return cls(
            num_settings=num_settings,
            scale=float(np.sqrt(np.mean(scores**2))),
            widths=(np.quantile(scores, _LEVELS) / [_normal(level) for level in _LEVELS]).tolist(),
            # Never withhold a record that the network itself finds likelier in the family than not.
            foreign_limit=max(float(np.quantile(output.foreign.numpy(), _PASS_RATE)), 0.0),
            asymmetry_limit=_ASYMMETRY_MARGIN
            * float(np.quantile(output.asymmetry.numpy(), _PASS_RATE)),
        )

    def half_width(self, level: float) -> float:
        """Half of the interval at ``level``, in units of the network's spread."""
        return _normal(level) * float(np.interp(level, _LEVELS, self.widths))


def interpolate(table: tuple[Calibration, ...], num_settings: int) -> Calibration:
    """The calibration at ``num_settings``, linear in its logarithm between rows of ``table``."""
    grid = np.log([row.num_settings for row in table])
    weights = [np.interp(np.log(num_settings), grid, row) for row in np.eye(len(table))]
    mixed = {
        name: np.dot(weights, [getattr(row, name) for row in table]).tolist()
        for name in Calibration.model_fields.keys() - {"num_settings"}
    }
    return Calibration(num_settings=num_settings, **mixed)


def _normal(level: float) -> float:
    return NormalDist().inv_cdf(0.5 + level / 2)
