"""The likelihood of the shots under a model, and its slopes."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from qmlcp.fitting import outcomes
from qmlcp.fitting.evolution import noise_steps, region_states, window_tensor
from qmlcp.fitting.parameters import RATES, QuenchModel
from qmlcp.fitting.quadratic import Quadratic
from qmlcp.fitting.shots import ShotBatch, Shots
from qmlcp.fitting.windows import Window
from qmlcp.progress import StagedProgress

# The share of white noise in every distribution: no shot is impossible, even after rounding.
_FLOOR = 1e-4
# The step of a finite difference in natural units, which balances curvature against rounding.
_STEP = 2e-3


@dataclass(frozen=True)
class Point:
    """The probability of each distinct outcome of each batch, at some ``values`` of the entries."""

    values: np.ndarray
    probabilities: list[np.ndarray]
    log_likelihood: float


@dataclass(frozen=True)
class Tangent:
    """The slopes of a ``point``'s probabilities along the columns of ``basis``.

    Attributes:
        slopes: for each batch, the columns that affect it and their slopes (columns, outcomes).
        steps: the time steps of the noise, which nearby points must share to be compared.
    """

    point: Point
    basis: np.ndarray
    slopes: list[tuple[np.ndarray, np.ndarray]]
    steps: list[np.ndarray] | None


@dataclass
class Likelihood:
    """The product over windows of the exact likelihood of their shots.

    Attributes:
        mixes: whether states are density matrices; otherwise the only noise is the readout's.
    """

    model: QuenchModel
    shots: Shots
    windows: Sequence[Window]
    mixes: bool
    pool: Executor
    progress: StagedProgress

    @cached_property
    def batches(self) -> list[list[ShotBatch]]:
        """The shots on each window."""
        return [self.shots.batches(window.qubits) for window in self.windows]

    def point(self, values: np.ndarray, steps: list[np.ndarray] | None) -> Point:
        """The likelihood at ``values``."""
        return self._point(values, self._picked(values, steps))

    def tangent(self, values: np.ndarray, basis: np.ndarray, stage: str) -> Tangent:
        """Slopes by forward differences, and in closed form for the readout.

        Each slope sums to zero over all outcomes, so its small error biases no estimate.
        """
        steps, readout = self.steps(values), self.model.groups == "readout"
        errors, rates = values[readout], np.isin(self.model.groups, RATES)
        rough = noise_steps(self.model, values, self.shots.times, rough=True) if steps else None

        def centre(window: int) -> list[tuple[np.ndarray, np.ndarray]]:
            qubits, parts = self.windows[window].qubits, []
            for batch, table in self.tables(values, window, steps):
                own = batch.pick(table)
                flipped = np.array([batch.pick(table, 1 << bit) for bit in range(len(qubits))])
                parts.append((own, (flipped - own) / (1 - 2 * errors[qubits, None])))
            return parts

        centres = list(self.pool.map(centre, range(len(self.windows))))
        origins = exact = [[own for own, _ in parts] for parts in centres]
        if rough and basis[~rates & ~readout].any():
            origins = [*self._picked(values, rough)]
        columns = [np.flatnonzero(basis[self._inside(w)].any(axis=0)) for w in self.windows]
        slopes = [
            [np.zeros((len(own), len(batch.counts)), np.float32) for batch in batches]
            for own, batches in zip(columns, self.batches, strict=True)
        ]

        def fill(window: int, row: int) -> None:
            direction = basis[:, columns[window][row]]
            if direction[readout].any():
                shares = direction[readout][self.windows[window].qubits]
                for slope, (_, flips) in zip(slopes[window], centres[window], strict=True):
                    slope[row] = shares @ flips
                return
            at_start = direction[self.model.groups == "preparation"].any()
            kicks, before = (steps, exact) if direction[rates].any() else (rough, origins)
            for batch, table in self.tables(values + _STEP * direction, window, kicks, at_start):
                own = before[window][batch.index]
                slopes[window][batch.index][row] = (batch.pick(table) - own) / _STEP

        tasks = [(window, row) for window, own in enumerate(columns) for row in range(len(own))]
        for done, _ in enumerate(self.pool.map(lambda task: fill(*task), tasks), 1):
            self.progress(done, len(tasks), stage)
        point = self._point(values, exact)
        flat = [(own, s) for own, parts in zip(columns, slopes, strict=True) for s in parts]
        return Tangent(point, basis, flat, steps)

    def quadratic(self, tangent: Tangent, point: Point) -> Quadratic:
        """The Gauss-Newton expansion at ``point``, with the slopes of a nearby ``tangent``."""
        size, num_units = tangent.basis.shape[1], self.shots.num_units
        scores, information = np.zeros((num_units, size)), np.zeros((num_units, size, size))
        batches = (batch for batches in self.batches for batch in batches)
        for batch, (columns, slopes), own in zip(
            batches, tangent.slopes, point.probabilities, strict=True
        ):
            roots = np.sqrt(batch.counts, dtype=np.float32)
            weighted, square = slopes * (roots / own).astype(np.float32), np.ix_(columns, columns)
            for unit, rows in batch.units:
                part = weighted[:, rows]
                scores[unit, columns] += part @ roots[rows]
                information[unit][square] += part @ part.T
        return Quadratic(np.zeros(num_units), scores, information, self.shots.total)

    def steps(self, values: np.ndarray) -> list[np.ndarray] | None:
        """The kicks of noise before each time, or None for pure states."""
        return noise_steps(self.model, values, self.shots.times) if self.mixes else None

    def tables(
        self,
        values: np.ndarray,
        index: int,
        steps: list[np.ndarray] | None,
        at_start: bool = True,
    ) -> Iterator[tuple[ShotBatch, np.ndarray]]:
        """Each batch of a window with its probabilities (outcomes, settings).

        Without ``at_start``, the batches at time 0 are left out.
        """
        window, times = self.windows[index], self.shots.times
        quench = self.model.quench(values, window.region)
        shrink, size = quench.shrink[window.places], 2 ** len(window.qubits)
        for time, state in zip(times, region_states(quench, times, steps), strict=True):
            if not (time or at_start):
                continue
            if window.qubits == window.region and (steps is None or quench.classical):
                measure = outcomes.of_vector if steps is None else outcomes.of_sectors
            else:
                measure, state = outcomes.of_tensor, window_tensor(state, window)
            for batch in (batch for batch in self.batches[index] if batch.time == time):
                table = measure(state, batch.axes, shrink)
                np.maximum(table, 0, out=table)
                table *= 1 - _FLOOR
                table += _FLOOR / size
                yield batch, table

    def _picked(
        self, values: np.ndarray, steps: list[np.ndarray] | None
    ) -> Iterator[list[np.ndarray]]:
        """For each window and batch, the probabilities of the outcomes that were seen."""

        def probabilities(window: int) -> list[np.ndarray]:
            return [batch.pick(table) for batch, table in self.tables(values, window, steps)]

        return self.pool.map(probabilities, range(len(self.windows)))

    def _inside(self, window: Window) -> np.ndarray:
        """Whether each entry can affect the window."""
        return np.array(
            [
                any(
                    q in (window.qubits if e.group == "readout" else window.region)
                    for q in e.qubits
                )
                for e in self.model.entries
            ]
        )

    def _point(self, values: np.ndarray, parts: Iterable[list[np.ndarray]]) -> Point:
        probabilities = [own for part in parts for own in part]
        counts = (batch.counts for batches in self.batches for batch in batches)
        total = sum(n @ np.log(p, dtype=float) for n, p in zip(counts, probabilities, strict=True))
        return Point(values, probabilities, float(total))
