"""The shots that a fit sees, and the independent units in which they are resampled."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from qmlcp.records import Record
from qmlcp.records.settings import LocalSettings

MIN_UNITS, MAX_UNITS = 12, 100
# The most probabilities in one table.
_MAX_TABLE = 2**22


@dataclass(frozen=True)
class ShotBatch:
    """The distinct outcomes of some settings of one record, on some qubits.

    Attributes:
        index: its place among the batches of these qubits, which are in order of time.
        axes: (settings, qubits, 3).
        outcomes, settings, counts: for each distinct outcome, its bits, setting and frequency.
        units: each unit with its slice of those.
    """

    index: int
    time: float
    axes: np.ndarray
    outcomes: np.ndarray
    settings: np.ndarray
    counts: np.ndarray
    units: list[tuple[int, slice]]

    def pick(self, table: np.ndarray, flips: int = 0) -> np.ndarray:
        """The entries of a table (outcomes, settings) that were seen, with some bits flipped."""
        return table[self.outcomes ^ flips, self.settings]


class Shots:
    """Records with their times, each setting dealt to one of at most ``MAX_UNITS`` units.

    A setting that several records share stays in one unit, since a fault in its rotations affects
    them all. With fewer than ``MIN_UNITS`` settings in all, single shots are dealt instead.

    Attributes:
        times: the distinct times, rising.
        by_setting: whether the units are made of whole settings.
    """

    def __init__(self, records: Sequence[Record], times: Sequence[float]) -> None:
        self.records = sorted(zip(times, records, strict=True), key=lambda pair: pair[0])
        self.times = np.unique(times)
        self.total = sum(record.total_shots for record in records)
        axes = [_settings(record).axes for _, record in self.records]
        keys = np.concatenate(axes).reshape(-1, axes[0][0].size).round(6) + 0.0
        labels = np.unique(keys, axis=0, return_inverse=True)[1].ravel()
        self.by_setting = labels.max() + 1 >= MIN_UNITS
        self.num_units = min(labels.max() + 1 if self.by_setting else self.total, MAX_UNITS)
        shots = np.concatenate([record.shots for _, record in self.records])
        deal = np.random.default_rng(0).permutation
        units = (
            deal(labels.max() + 1)[labels].repeat(shots) if self.by_setting else deal(self.total)
        )
        ends = np.cumsum([record.total_shots for _, record in self.records])
        self._units = np.split(units % self.num_units, ends[:-1])

    def batches(self, qubits: range) -> list[ShotBatch]:
        """The shots on neighbouring ``qubits``."""
        batches: list[ShotBatch] = []
        size, count = 1 << len(qubits), _MAX_TABLE >> len(qubits)
        for (time, record), units in zip(self.records, self._units, strict=True):
            outcomes = np.zeros(record.total_shots, np.int64)
            for bit, qubit in enumerate(qubits):
                outcomes |= (record.words[:, qubit // 64] >> qubit % 64 & 1).astype(int) << bit
            settings = np.arange(len(record)).repeat(record.shots)
            for first in range(0, len(record), count):
                rows = slice(record.offsets[first], record.offsets[min(first + count, len(record))])
                codes = (units[rows] * count + settings[rows] - first) * size + outcomes[rows]
                codes, counts = np.unique(codes, return_counts=True)
                owners, starts = np.unique(codes // (size * count), return_index=True)
                spans = list(zip(owners, map(slice, starts, [*starts[1:], None]), strict=True))
                axes = _settings(record).axes[first : first + count, qubits]
                seen = codes % size, codes // size % count, counts.astype(float)
                batches.append(ShotBatch(len(batches), time, axes, *seen, spans))
        return batches


def _settings(record: Record) -> LocalSettings:
    assert isinstance(record.settings, LocalSettings)
    return record.settings
