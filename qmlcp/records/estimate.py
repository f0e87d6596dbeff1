"""Estimate: a number or an array of them, with its uncertainty and its method."""

from __future__ import annotations

import html
from collections.abc import Callable, Sequence
from functools import partial
from itertools import islice
from statistics import NormalDist
from typing import Generic, TypeVar, overload

import numpy as np
from numpy.typing import ArrayLike

from qmlcp.errors import InputError

Bounds = Callable[[float], tuple[ArrayLike, ArrayLike]]
"""Maps a confidence level to the (low, high) ends of an interval."""

Values = TypeVar("Values", float, np.ndarray)

_Index = int | slice | list[int] | np.ndarray | tuple

_SHOWN_ROWS = 40


class Estimate(Generic[Values]):
    """A value with its standard error. Both are floats, or arrays of one shape.

    Nothing is clamped and nothing is NaN. Where the data cannot resolve a value, ``resolved`` is
    False and ``reason`` says why; a value or error that does not exist at all is infinite.

    Args:
        method: how it was made, in a few words; one text, or one for each value.
        reason: why it is unresolved, or "" if it is resolved; one text, or one for each value.
        bounds: the method's own confidence interval. Without one, the error is taken as normal.
        slack: (below, above), the most that unmeasured parts can take from the value or add to
            it. Every interval includes it.

    >>> Estimate(0.5, 0.01, "example")
    <Estimate 0.5 +/- 0.01 (example)>
    """

    def __init__(
        self,
        value: Values,
        stderr: ArrayLike,
        method: str | np.ndarray,
        reason: str | np.ndarray = "",
        *,
        bounds: Bounds | None = None,
        slack: tuple[ArrayLike, ArrayLike] = (0.0, 0.0),
    ) -> None:
        def shaped(part: ArrayLike, kind: type) -> np.ndarray:
            return np.broadcast_to(np.asarray(part, kind), np.shape(value)).copy()

        self._value, self._stderr = shaped(value, float), shaped(stderr, float)
        self._methods, self._reasons = shaped(method, object), shaped(reason, object)
        self._slack = shaped(slack[0], float), shaped(slack[1], float)
        self._bounds = bounds or partial(_normal_bounds, self._value, self._stderr)

    @property
    def value(self) -> Values:
        """The estimate."""
        return _plain(self._value)

    @property
    def stderr(self) -> Values:
        """Its standard error."""
        return _plain(self._stderr)

    @property
    def method(self) -> str:
        """How it was made. If the entries of an array differ in that, all their methods."""
        return "; ".join(dict.fromkeys(self._methods.flat))

    @property
    def methods(self) -> np.ndarray:
        """The method of each value."""
        return self._methods

    @property
    def reasons(self) -> np.ndarray:
        """``reason``, always as an array."""
        return self._reasons

    @property
    def reason(self) -> str | np.ndarray:
        """Why the value is unresolved, or "" if it is resolved; one text for each value."""
        return self._reasons[()]

    @property
    def resolved(self) -> bool | np.ndarray:
        """Whether the data resolve the value: a bool, or an array of them."""
        return self.reason == ""

    @property
    def slack(self) -> Values:
        """How much of each interval's width is the worst case of parts that were not measured."""
        return _plain(self._slack[0] + self._slack[1])

    @property
    def limits(self) -> tuple[Values, Values]:
        """The value less and plus its slack: the ends of an interval without any noise."""
        return _plain(self._value - self._slack[0]), _plain(self._value + self._slack[1])

    def interval(self, level: float = 0.95) -> tuple[Values, Values]:
        """The (low, high) ends of a two-sided confidence interval.

        Prefer it to a multiple of ``stderr``: it allows for skewed and heavy-tailed data.
        """
        if not 0 < level < 1:
            raise InputError(f"level must lie between 0 and 1, such as 0.95, got {level!r}")
        low, high = self._bounds(level)
        return _plain(low - self._slack[0]), _plain(high + self._slack[1])

    @overload
    def __getitem__(self, index: int | tuple[int, ...]) -> Estimate[float]: ...
    @overload
    def __getitem__(
        self, index: slice | list[int] | np.ndarray | tuple
    ) -> Estimate[np.ndarray]: ...
    def __getitem__(self, index: _Index) -> Estimate:
        """The chosen entries of an array of estimates."""
        return Estimate(
            *(part[index] for part in (self._value, self._stderr, self._methods, self._reasons)),
            bounds=partial(_chosen_bounds, self._bounds, index),
            slack=(self._slack[0][index], self._slack[1][index]),
        )

    @staticmethod
    def joined(estimates: Sequence[Estimate]) -> Estimate[np.ndarray]:
        """One flat array of all the values."""
        parts = zip(*(each._arrays() for each in estimates), strict=True)
        arrays = [np.concatenate(part, axis=None) for part in parts]
        bounds = partial(_joined_bounds, estimates)
        return Estimate(*arrays[:4], bounds=bounds, slack=(arrays[4], arrays[5]))

    def _arrays(self) -> tuple[np.ndarray, ...]:
        return self._value, self._stderr, self._methods, self._reasons, *self._slack

    def updated(self, where: np.ndarray, values: Estimate[np.ndarray]) -> Estimate[np.ndarray]:
        """A flat array with ``values``, in their order, in the places ``where`` is true."""
        index = np.where(where, len(where) + where.cumsum() - 1, np.arange(len(where)))
        return Estimate.joined([self, values])[index]

    def replace(
        self,
        *,
        method: str | np.ndarray | None = None,
        reason: str | np.ndarray | None = None,
        slack: tuple[ArrayLike, ArrayLike] | None = None,
    ) -> Estimate[Values]:
        """The same numbers with another method, reason or slack."""
        return Estimate(
            self.value,
            self._stderr,
            self._methods if method is None else method,
            self._reasons if reason is None else reason,
            bounds=self._bounds,
            slack=self._slack if slack is None else slack,
        )

    def discredited(self, reason: str | np.ndarray) -> Estimate[Values]:
        """Wherever there is a ``reason``, unresolved for it and with an unbounded interval."""
        given = np.asarray(reason, object) != ""
        if not given.any():
            return self
        bounds = partial(_unbounded, self._bounds, given)
        reasons = np.where(given, reason, self._reasons)
        return Estimate(self.value, self._stderr, self._methods, reasons, bounds=bounds)

    def log2(self, sign: int = 1) -> Estimate[Values]:
        """``sign * log2`` of the values, which is infinite where a value is not positive."""
        positive = np.isfinite(self._value) & (self._value > 0)
        safe = np.where(positive, self._value, 1)
        return Estimate(
            _plain(np.where(positive, sign * np.log2(safe) + 0.0, np.inf)),
            np.where(positive, self._stderr / safe / np.log(2), np.inf),
            self._methods,
            self._reasons,
            bounds=partial(_log_bounds, self, sign),
        )

    def __repr__(self) -> str:
        if self._value.ndim == 0:
            if not self.resolved:
                return f"<Estimate unresolved: {self.reason} ({self.method})>"
            return f"<Estimate {self.value:.4g} +/- {self.stderr:.2g} ({self.method})>"
        value, stderr = (
            np.array2string(a, precision=4, threshold=20) for a in (self._value, self._stderr)
        )
        unresolved = np.count_nonzero(self._reasons != "")
        note = f", {unresolved} unresolved" if unresolved else ""
        return f"<Estimate {value} +/- {stderr}{note} ({self.method})>"

    def _repr_html_(self) -> str:
        parts = np.atleast_1d(self._value, self._stderr, *self.interval(), self._reasons)
        rows = ["<th></th><th>value</th><th>standard error</th><th>95% interval</th>"]
        for index in islice(np.ndindex(parts[0].shape), _SHOWN_ROWS):
            value, stderr, low, high, reason = (part[index] for part in parts)
            cells = f"<td>{value:.4g}</td><td>{stderr:.2g}</td><td>{low:.4g} to {high:.4g}</td>"
            if reason:
                cells = f'<td colspan="3">unresolved: {html.escape(str(reason))}</td>'
            rows.append(f"<th>{', '.join(map(str, index[: self._value.ndim]))}</th>{cells}")
        caption = html.escape(self.method)
        if self._value.size > _SHOWN_ROWS:
            caption += f"; the first {_SHOWN_ROWS} of {self._value.size:,}"
        body = "".join(f"<tr>{row}</tr>" for row in rows)
        return f"<table><caption>{caption}</caption>{body}</table>"


def _plain(values: ArrayLike):  # type: ignore[no-untyped-def]  # A float or an array, as given.
    array = np.asarray(values)
    return array.item() if array.ndim == 0 else array


_Ends = tuple[np.ndarray, np.ndarray]


def _normal_bounds(value: np.ndarray, stderr: np.ndarray, level: float) -> _Ends:
    exists = np.isfinite(value)
    width = np.where(exists, NormalDist().inv_cdf(0.5 + level / 2) * stderr, np.inf)
    return np.where(exists, value, 0.0) - width, np.where(exists, value, 0.0) + width


def _chosen_bounds(bounds: Bounds, index: _Index, level: float) -> _Ends:
    low, high = bounds(level)
    return np.asarray(low)[index], np.asarray(high)[index]


def _joined_bounds(estimates: Sequence[Estimate], level: float) -> _Ends:
    low, high = zip(*(estimate._bounds(level) for estimate in estimates), strict=True)
    return np.concatenate(low, axis=None), np.concatenate(high, axis=None)


def _unbounded(bounds: Bounds, where: np.ndarray, level: float) -> _Ends:
    low, high = bounds(level)
    return np.where(where, -np.inf, low), np.where(where, np.inf, high)


def _log_bounds(values: Estimate, sign: int, level: float) -> _Ends:
    low, high = values.interval(level)
    with np.errstate(divide="ignore"):
        ends = sign * np.log2([np.maximum(low, 0), np.where(high > 0, high, np.inf)])
    return ends.min(axis=0), ends.max(axis=0)
