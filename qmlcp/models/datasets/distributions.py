"""The numbers and times of a recipe, each either fixed or drawn anew for every instance."""

from typing import Annotated, Self

import numpy as np
from pydantic import AfterValidator, Field, model_validator

from qmlcp.schema import Table

MAX_TIMES = 10_000
MAX_INSTANCES = 10**6

Parameters = dict[str, np.ndarray | float]
"""The values that were drawn for one device, by name."""


class Distribution(Table):
    """A number, ``{uniform = [low, high]}`` or ``{log_uniform = [low, high]}``.

    With ``probability`` below 1, the other instances take the value ``otherwise``.
    """

    uniform: tuple[float, float] | None = None
    log_uniform: tuple[float, float] | None = None
    probability: float = Field(1.0, ge=0, le=1)
    otherwise: float = 0.0

    @model_validator(mode="before")
    @classmethod
    def _from_number(cls, value: object) -> object:
        if isinstance(value, int | float) and not isinstance(value, bool):
            return {"uniform": (value, value)}
        if not isinstance(value, dict | Distribution):
            raise ValueError(f"expected a number or {{uniform = [low, high]}}, got {value!r}")
        return value

    @model_validator(mode="after")
    def _one_range(self) -> Self:
        _check_range(self.uniform, self.log_uniform)
        return self

    @property
    def extremes(self) -> tuple[float, float]:
        """The least and the greatest value that can be drawn."""
        values = [*(self.uniform or self.log_uniform or ())]
        if self.probability < 1:
            values.append(self.otherwise)
        return min(values), max(values)

    def __call__(self, rng: np.random.Generator) -> float:
        value = _between(self.uniform, self.log_uniform, rng.random(()))
        return float(value) if rng.random() < self.probability else self.otherwise


def fixed(value: float) -> Distribution:
    """The draw that always gives ``value``."""
    return Distribution.model_validate(value)


def _within(low: float, high: float) -> AfterValidator:
    def check(draw: Distribution) -> Distribution:
        least, greatest = draw.extremes
        if least < low or greatest > high:
            raise ValueError(f"must stay between {low:g} and {high:g}")
        return draw

    return AfterValidator(check)


Fraction = Annotated[Distribution, _within(0, 1)]
NonNegative = Annotated[Distribution, _within(0, np.inf)]
NoiseScale = Annotated[Distribution, _within(0, 1000)]
Steps = Annotated[Distribution, _within(1, 1000)]
Probability = Annotated[float, Field(ge=0, le=1)]
_Time = Annotated[float, Field(ge=0)]


class Times(Table):
    """A list of seconds, or ``count`` times from a ``grid``, ``uniform`` or ``log_uniform`` range.

    A grid is evenly spaced and includes both of its ends.
    """

    values: tuple[_Time, ...] | None = Field(None, min_length=1, max_length=MAX_TIMES)
    grid: tuple[_Time, _Time] | None = None
    uniform: tuple[_Time, _Time] | None = None
    log_uniform: tuple[_Time, _Time] | None = None
    count: int | None = Field(None, ge=1, le=MAX_TIMES)

    @model_validator(mode="before")
    @classmethod
    def _from_list(cls, value: object) -> object:
        if isinstance(value, int | float):
            return {"values": [value]}
        return {"values": value} if isinstance(value, list | tuple) else value

    @model_validator(mode="after")
    def _one_form(self) -> Self:
        forms = (self.values, self.grid, self.uniform, self.log_uniform)
        if forms.count(None) != 3 or (self.values is None) == (self.count is None):
            raise ValueError("give a list, or count with one of grid, uniform and log_uniform")
        if self.values is None:
            _check_range(self.grid or self.uniform, self.log_uniform)
        return self

    def __len__(self) -> int:
        return self.count or len(self.values or ())

    def __call__(self, rng: np.random.Generator) -> np.ndarray:
        """The times of one instance, increasing."""
        if self.values is not None:
            return np.sort(self.values)
        if self.grid is not None:
            return np.linspace(*self.grid, len(self))
        return np.sort(_between(self.uniform, self.log_uniform, rng.random(len(self))))


_Range = tuple[float, float] | None


def _check_range(uniform: _Range, log_uniform: _Range) -> None:
    ends = uniform or log_uniform
    if ends is None or (uniform and log_uniform):
        raise ValueError("give either uniform = [low, high] or log_uniform = [low, high]")
    if ends[0] > ends[1] or (log_uniform and ends[0] <= 0):
        raise ValueError("a range is [low, high], and above 0 for log_uniform")


def _between(uniform: _Range, log_uniform: _Range, fraction: np.ndarray) -> np.ndarray:
    if log_uniform is not None:
        return log_uniform[0] * (log_uniform[1] / log_uniform[0]) ** fraction
    assert uniform is not None
    return uniform[0] + (uniform[1] - uniform[0]) * fraction
