"""Estimate: a number or an array of them, with its uncertainty and its method."""

from __future__ import annotations

import html
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from statistics import NormalDist
from typing import Any

import numpy as np

from qmlcp.errors import InputError

Bounds = Callable[[float], tuple[Any, Any]]
"""Maps a confidence level to the (low, high) ends of an interval."""

_MAX_ROWS = 40


@dataclass(frozen=True, eq=False, repr=False)
class Estimate:
    """A value with its standard error. Both are floats, or arrays of one shape.

    Nothing is clamped and nothing is NaN. Where the data cannot resolve a value, ``resolved`` is
    False and ``reason`` says why; a value or error that does not exist at all is infinite.

    Attributes:
        value: the estimate.
        stderr: its standard error.
        method: how it was made, in a few words.
        reason: why it is unresolved, or "" if it is resolved; one string for each value.
        bounds: the method's own confidence interval. Without one, the error is taken as normal.

    >>> Estimate(0.5, 0.01, "example")
    <Estimate 0.5 +/- 0.01 (example)>
    """

    value: Any
    stderr: Any
    method: str
    reason: Any = ""
    bounds: Bounds | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        for name, kind in (("value", float), ("stderr", float), ("reason", object)):
            array = np.broadcast_to(np.asarray(getattr(self, name), kind), np.shape(self.value))
            object.__setattr__(self, name, _plain(array.copy()))

    @property
    def resolved(self) -> Any:
        """Whether the data resolve the value: a bool, or an array of them."""
        return self.reason == ""

    def interval(self, level: float = 0.95) -> tuple[Any, Any]:
        """The (low, high) ends of a two-sided confidence interval.

        Prefer it to a multiple of ``stderr``: it allows for skewed and heavy-tailed data.
        """
        if not 0 < level < 1:
            raise InputError(f"level must lie between 0 and 1, such as 0.95, got {level!r}")
        if self.bounds is not None:
            low, high = self.bounds(level)
        else:
            width = NormalDist().inv_cdf(0.5 + level / 2) * self.stderr
            exists = np.isfinite(self.value)
            centre, width = np.where(exists, self.value, 0.0), np.where(exists, width, np.inf)
            low, high = centre - width, centre + width
        return _plain(low), _plain(high)

    def __getitem__(self, index: Any) -> Estimate:
        """The chosen entries of an array of estimates."""
        bounds = None if self.bounds is None else partial(_select, self.bounds, index)
        return Estimate(
            self.value[index], self.stderr[index], self.method, self.reason[index], bounds=bounds
        )

    def __repr__(self) -> str:
        if np.ndim(self.value) == 0:
            if not self.resolved:
                return f"<Estimate unresolved: {self.reason} ({self.method})>"
            return f"<Estimate {self.value:.4g} +/- {self.stderr:.2g} ({self.method})>"
        value, stderr = (
            np.array2string(a, precision=4, threshold=20) for a in (self.value, self.stderr)
        )
        unresolved = np.count_nonzero(~self.resolved)
        note = f", {unresolved} unresolved" if unresolved else ""
        return f"<Estimate {value} +/- {stderr}{note} ({self.method})>"

    def _repr_html_(self) -> str:
        parts = np.atleast_1d(self.value, self.stderr, *self.interval(), self.reason)
        rows = ["<th></th><th>value</th><th>standard error</th><th>95% interval</th>"]
        for index in islice(np.ndindex(parts[0].shape), _MAX_ROWS):
            value, stderr, low, high, reason = (part[index] for part in parts)
            cells = f"<td>{value:.4g}</td><td>{stderr:.2g}</td><td>{low:.4g} to {high:.4g}</td>"
            if reason:
                cells = f'<td colspan="3">unresolved: {html.escape(str(reason))}</td>'
            rows.append(f"<th>{', '.join(map(str, index[: np.ndim(self.value)]))}</th>{cells}")
        shown = f"; the first {_MAX_ROWS} of {parts[0].size:,}" * (parts[0].size > _MAX_ROWS)
        body = "".join(f"<tr>{row}</tr>" for row in rows)
        return f"<table><caption>{html.escape(self.method)}{shown}</caption>{body}</table>"


def _plain(values: Any) -> Any:
    array = np.asarray(values)
    return array.item() if array.ndim == 0 else array


def _select(bounds: Bounds, index: Any, level: float) -> tuple[Any, Any]:
    low, high = bounds(level)
    return low[index], high[index]
