"""Schedule: settings chosen for a goal, and how a budget of shots is spent on them."""

from __future__ import annotations

import html
import json
import math
import pkgutil
from abc import abstractmethod
from collections.abc import Mapping
from functools import lru_cache
from numbers import Real
from typing import ClassVar, NamedTuple, Self

import numpy as np

from qmlcp import files
from qmlcp.design.saved import SavedAsJson
from qmlcp.errors import InputError, positive_integer
from qmlcp.records import Seed, Settings
from qmlcp.records.seeds import split_seed

SCHEDULE_FORMAT, SCHEDULE_VERSION = "qmlcp.schedule", 1

# The ``kind`` that a file names, and the class that restores it.
_KINDS: dict[str, str] = {
    "observables": "qmlcp.design.observables.schedule:ObservableSchedule",
    "target": "qmlcp.design.target_schedule:TargetSchedule",
}


class Draw(NamedTuple):
    """The settings of one run, and the shots that each of them takes.

    A device gives all the circuits of a job equal shots, so a setting that needs more is repeated.
    """

    settings: Settings
    num_shots: int


class Schedule(SavedAsJson):
    """Settings chosen for a goal by ``schedule``, which ``measure`` takes as its ``ensemble``."""

    kind: ClassVar[str]
    num_qubits: int

    @property
    @abstractmethod
    def summary(self) -> str:
        """What it measures and how, in one line."""

    @property
    @abstractmethod
    def costs(self) -> dict[str, float]:
        """The predicted shots per unit variance: of this schedule first, then of other ways."""

    @property
    def own_cost(self) -> float:
        """The first of the ``costs``."""
        return next(iter(self.costs.values()))

    @property
    def least_shots(self) -> int:
        """The smallest budget that ``draw`` takes."""
        return 1

    @abstractmethod
    def _draw(self, total_shots: int, rng: np.random.Generator) -> Draw:
        """``draw``, for a budget that has been checked."""

    @abstractmethod
    def _fields(self) -> dict[str, object]:
        """What a file keeps, as JSON values."""

    @classmethod
    @abstractmethod
    def _restored(cls, fields: Mapping[str, object]) -> Self:
        """The inverse of ``_fields``, for values that may be damaged."""

    def draw(self, total_shots: int, seed: Seed = None) -> Draw:
        """The settings that spend at most ``total_shots``, and the shots of each."""
        total_shots = positive_integer(total_shots, "total_shots")
        if total_shots < self.least_shots:
            raise InputError(
                f"total_shots is {total_shots:,}, but this schedule needs at least "
                f"{self.least_shots:,} to measure all that it is for"
            )
        return self._draw(total_shots, split_seed(seed)[0])

    def with_pilot(
        self, settings: Settings, rng: np.random.Generator, wanted: bool | None = None
    ) -> tuple[Settings, int]:
        """As many settings as were drawn, and how many of the first are a pilot for the rest.

        By default a pilot is ``wanted`` where there is no guess.
        """
        return settings, 0

    def shots(self, stderr: float) -> int:
        """The shots that are predicted to reach a standard error, with any calibration."""
        return max(_shots(self.own_cost, stderr), self.least_shots)

    def table(self, stderr: float = 0.01) -> str:
        """The summary, and the predicted shots for ``stderr`` beside those of other ways."""
        counts = {name: _shots(cost, stderr) for name, cost in self.costs.items()}
        counts[next(iter(counts))] = self.shots(stderr)
        width = max(map(len, counts))
        rows = [f"  {name:{width}}  {count:>15,}" for name, count in counts.items()]
        caption = f"Predicted shots for a standard error of {stderr:g}"
        return "\n".join([f"Schedule: {self.summary}", "", caption, *rows])

    @classmethod
    @lru_cache(maxsize=4)
    def from_json(cls, text: str | bytes) -> Self:
        fields = files.parse_header(text, SCHEDULE_FORMAT, SCHEDULE_VERSION)
        del fields["format"], fields["version"]
        if (kind := str(fields.pop("kind", None))) not in _KINDS:
            raise InputError(f"a schedule of kind {kind!r:.40} is unknown to this release")
        return pkgutil.resolve_name(_KINDS[kind])._restored(fields)

    def _written(self) -> str:
        header = {"format": SCHEDULE_FORMAT, "version": SCHEDULE_VERSION, "kind": self.kind}
        return json.dumps(header | self._fields(), allow_nan=False) + "\n"

    def __repr__(self) -> str:
        return f"<Schedule: {self.summary}>"

    def __str__(self) -> str:
        return self.table()

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(self.table())}</pre>"


def equal_shots(total_shots: int, num_settings: int) -> int:
    """The shots of each of ``num_settings`` or more settings; if possible, none is left over.

    >>> equal_shots(10_000, 300), equal_shots(10_007, 300), equal_shots(100, 300)
    (25, 33, 1)
    """
    most = max(total_shots // num_settings, 1)
    return next((n for n in range(most, most // 2, -1) if total_shots % n == 0), most)


def _shots(cost: float, stderr: float) -> int:
    if not isinstance(stderr, Real) or not 1e-100 < stderr < math.inf:
        raise InputError(f"stderr must be a number above 0, such as 0.01, got {stderr!r}")
    return math.ceil(min(cost / stderr / stderr, 1e300) * (1 - 1e-9))
