"""ScheduledSettings: the settings of one run of a schedule for observables."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol, Self

import numpy as np

from qmlcp.design.circuit_settings import CircuitSettings
from qmlcp.design.circuits import ONE_QUBIT, Layers
from qmlcp.design.cliffords import (
    FOLLOWED_BY,
    NUM_CLIFFORDS,
    ONE_QUBIT_IMAGES,
    TWO_QUBIT_IMAGES,
)
from qmlcp.design.observables.shares import apportioned
from qmlcp.design.observables.table import SettingTable, distinct_rows
from qmlcp.design.schedule import Schedule
from qmlcp.errors import InputError
from qmlcp.records import Seed, Settings, arrays
from qmlcp.records.pauli_strings import Strings
from qmlcp.records.settings import chosen_rows

PROBE_SHOTS = 16
"""The fewest shots from which a damping is taken."""

_PER_SETTING = "choices", "turns", "twirls", "pilot_weights"

_ONE_QUBIT_SOURCES = np.argsort(ONE_QUBIT_IMAGES >> 1).astype(np.uint8)
_TWO_QUBIT_SOURCES = np.argsort(TWO_QUBIT_IMAGES >> 1).astype(np.uint8)


class TabledSchedule(Protocol):
    """What settings need of the schedule that drew them."""

    @property
    def setting_table(self) -> SettingTable: ...
    @property
    def line(self) -> tuple[int, ...] | None: ...
    @property
    def calibration_ratio(self) -> float: ...
    def to_json(self) -> str: ...


@dataclass(frozen=True, eq=False, repr=False)
class ScheduledSettings(CircuitSettings):
    """Settings of a schedule's table, or of its calibration, each with a random Pauli string.

    That twirl makes any noise of the readout a mere damping of each measured string.

    Attributes:
        turns: (settings, qubits), the Cliffords before the circuit.
        twirls: (settings, qubits), 0 to 3 for I, X, Y, Z. They are applied with the turns, so as to
            act like this string just before the readout.
        pilot_weights: (settings,), 0 but in a pilot that has set the later settings' shares. There
            it is the weight of all its shots, however many, in the mean of its row of the table.
        num_shots: what each setting was planned to take.
    """

    schedule: TabledSchedule
    choices: np.ndarray
    turns: np.ndarray
    twirls: np.ndarray
    pilot_weights: np.ndarray
    num_shots: int

    @classmethod
    def repeating(
        cls,
        schedule: TabledSchedule,
        choices: np.ndarray,
        turns: np.ndarray,
        counts: np.ndarray,
        num_shots: int,
        rng: np.random.Generator,
    ) -> Self:
        """Each setting ``counts`` times, in a random order, so that drift reaches all alike."""
        rows = np.arange(len(counts)).repeat(counts)
        twirls = rng.integers(4, size=(len(rows), turns.shape[1]), dtype=np.uint8)
        # Two copies with opposite flips cancel the bias of each qubit's readout exactly.
        second = np.flatnonzero((np.arange(len(rows)) - rows.searchsorted(rows)) % 2)
        twirls[second] = twirls[second - 1] ^ 1
        order = rng.permutation(len(rows))
        drawn = choices[rows[order]], turns[rows[order]], twirls[order]
        return cls(schedule, *drawn, np.zeros(len(rows)), num_shots)

    def redrawn(self, counts: np.ndarray, rng: np.random.Generator) -> Self:
        """Other settings of the same table, each ``counts`` times."""
        table = self.schedule.setting_table
        rows = table.choices, table.turns, counts
        return self.repeating(self.schedule, *rows, self.num_shots, rng)

    def followed_by(self, later: ScheduledSettings) -> Self:
        """These settings and then ``later``, which come from the same table."""
        both = {n: np.concatenate([getattr(self, n), getattr(later, n)]) for n in _PER_SETTING}
        return replace(self, **both)  # type: ignore[arg-type]  # Each of these is an array.

    @classmethod
    def restored(cls, stored: Mapping[str, np.ndarray]) -> Self:
        schedule = Schedule.from_json(stored["observables"].tobytes())
        choices, turns, twirls = stored["choices"], stored["turns"], stored["twirls"]
        damaged = "the record is damaged: its settings do not fit its schedule"
        if not isinstance(table := getattr(schedule, "setting_table", None), SettingTable):
            raise InputError(damaged)
        shaped = turns.shape == twirls.shape == (choices.size, schedule.num_qubits)
        known = choices.ndim == 1 and np.isin(choices, range(len(table.circuits))).all()
        planned = stored["planned_shots"]
        if not (choices.size and shaped and known and planned.shape == (1,) and planned[0] >= 1):
            raise InputError(damaged)
        turns = arrays.small_integers(turns, NUM_CLIFFORDS - 1, damaged)
        twirls = arrays.small_integers(twirls, 3, damaged)
        weights = stored.get("pilot_weights", np.zeros(len(choices)))
        if weights.shape != choices.shape or weights.dtype != float or not (abs(weights) < 1).all():
            raise InputError(damaged)
        return cls(schedule, choices.astype(np.int64), turns, twirls, weights, int(planned[0]))  # type: ignore[arg-type]

    @property
    def stored(self) -> dict[str, np.ndarray]:
        return {
            "observables": np.frombuffer(self.schedule.to_json().encode(), np.uint8),
            "choices": self.choices,
            "turns": self.turns,
            "twirls": self.twirls,
            "planned_shots": np.array([self.num_shots], np.int64),
        } | ({"pilot_weights": self.pilot_weights} if self.pilot_weights.any() else {})

    @property
    def circuits(self) -> Sequence[Layers]:
        return self.schedule.setting_table.circuits

    @property
    def line(self) -> tuple[int, ...] | None:
        return self.schedule.line

    @property
    def ensemble(self) -> str:
        return "scheduled"

    @property
    def origin(self) -> str:
        return "scheduled"

    @cached_property
    def cliffords(self) -> np.ndarray:  # type: ignore[override]
        """The turns, followed by the twirls carried back to the start of their circuits."""
        paulis = self.twirls.copy()
        for index in np.unique(self.choices):
            rows = self.choices == index
            part = paulis[rows].T
            for gate, q, clifford in self.circuits[index].fixed_steps[::-1].tolist():
                if gate == ONE_QUBIT:
                    part[q] = _ONE_QUBIT_SOURCES[clifford][part[q]]
                else:
                    part[q + 1], part[q] = divmod(
                        _TWO_QUBIT_SOURCES[gate][part[q] + 4 * part[q + 1]], 4
                    )
            paulis[rows] = part.T
        return FOLLOWED_BY[self.turns, paulis]

    @property
    def source(self) -> str:
        return self.schedule.to_json()

    @property
    def flips(self) -> np.ndarray:
        """The bits that each setting's twirl flips, packed like a shot."""
        return arrays.pack(self.twirls % 3 > 0)

    @cached_property
    def table_rows(self) -> np.ndarray:
        """The place of each setting in the schedule's table, or -1."""
        table = self.schedule.setting_table
        choices = np.concatenate([self.choices, table.choices])
        first, kinds = distinct_rows(choices, np.concatenate([self.turns, table.turns]))
        places = np.full(len(first), -1)
        places[kinds[len(self) :]] = np.arange(len(table.choices))
        return places[kinds[: len(self)]]

    def drawn_like(self, other: Settings) -> bool:
        table = self.schedule.setting_table
        return isinstance(other, ScheduledSettings) and table.matches(other.schedule.setting_table)

    def chances(self, strings: Strings) -> None:
        return None

    @property
    def num_calibration_settings(self) -> int:
        least = self._least_probes()
        return max(math.ceil(self.schedule.calibration_ratio * len(self)), int(least.sum()))

    def calibration(self, num_settings: int, seed: Seed) -> Self:
        probes, least = self.schedule.setting_table.probes, self._least_probes()
        # A short calibration serves the most important probes.
        order = np.argsort(-probes.shares, kind="stable")
        least[order[least[order].cumsum() > num_settings]] = 0
        shares = probes.shares * np.isin(probes.choices, self.choices)
        counts, rng = apportioned(shares, num_settings, least), np.random.default_rng(seed)
        return self.repeating(self.schedule, *probes[:2], counts, self.num_shots, rng)

    def _least_probes(self) -> np.ndarray:
        used = np.isin(self.schedule.setting_table.probes.choices, self.choices)
        return used * -(-PROBE_SHOTS // self.num_shots)

    def __getitem__(self, index: int | slice | np.ndarray) -> Self:
        rows = chosen_rows(self, index)[0]
        return replace(self, **{name: getattr(self, name)[rows] for name in _PER_SETTING})
