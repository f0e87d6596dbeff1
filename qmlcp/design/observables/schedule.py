"""ObservableSchedule: the settings for some observables, in memory and on disk."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from string import ascii_lowercase
from typing import TYPE_CHECKING, Annotated, Self

import numpy as np
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat
from scipy import sparse

from qmlcp import wording
from qmlcp.design import gates
from qmlcp.design.circuits import Layers
from qmlcp.design.observables.settings import PROBE_SHOTS, ScheduledSettings
from qmlcp.design.observables.shares import apportioned
from qmlcp.design.observables.table import SettingTable
from qmlcp.design.schedule import Draw, Schedule, equal_shots
from qmlcp.design.supports import checked_width
from qmlcp.errors import InputError
from qmlcp.records import Settings, arrays
from qmlcp.records.pauli_strings import Strings
from qmlcp.schema import Table

if TYPE_CHECKING:
    from qiskit import QuantumCircuit

OWN = "this schedule"
"""The name of a schedule's own cost."""

PILOT_PART = 0.1
"""The part of a run that its pilot takes."""

# A run has at least this many settings, so that its twirls average out.
_LEAST_SETTINGS = 100

# Settings are split until whole numbers of them raise the variance by no more than this factor.
_ROUNDING = 1.03

# A pilot has at least so many pairs of settings, and is left out if it has fewer shots than this.
_LEAST_PILOT_PAIRS, _LEAST_PILOT_SHOTS = 8, 100


@dataclass(frozen=True, eq=False, repr=False)
class ObservableSchedule(Schedule):
    """Settings for observables, their shares of the shots, and each term's split between them.

    Attributes:
        predictions: the ``costs``, of the observable that needs the most shots.
        calibration_ratio: the shots of the calibration on a noisy device, over those of the run.
        noisy: whether it was made for noise. Its costs then include the calibration.
        line: the physical qubits that it was made for, or None.
    """

    kind = "observables"

    setting_table: SettingTable
    predictions: Mapping[str, float]
    guessed: bool
    noisy: bool = False
    calibration_ratio: float = 0.25
    line: tuple[int, ...] | None = None

    @property
    def num_qubits(self) -> int:  # type: ignore[override]
        """The width of the observables."""
        return self.setting_table.turns.shape[1]

    @property
    def depth(self) -> int:
        """The layers of two-qubit gates in the deepest setting."""
        return max(len(circuit.gates) for circuit in self.setting_table.circuits)

    @property
    def shares(self) -> np.ndarray:
        """(settings,), the part of the shots that each takes."""
        return self.setting_table.shares

    @property
    def terms(self) -> list[str]:
        """The labels of the observables' terms, one observable after another."""
        letters = self.setting_table.strings.letters(self.num_qubits)[:, ::-1]
        return _texts(letters, "IXYZ")

    @property
    def splits(self) -> sparse.csr_array:
        """(settings, terms), the weight that each setting gives each of ``terms``."""
        return self.setting_table.splits

    @property
    def overhead(self) -> float:
        """The shots that the ``costs`` count, over those of the run without its calibration."""
        return 1 + self.calibration_ratio if self.noisy else 1.0

    def with_shares(self, shares: np.ndarray) -> Self:
        """The same settings and splits, with shares in these proportions."""
        return replace(
            self, setting_table=replace(self.setting_table, shares=shares / shares.sum())
        )

    @cached_property
    def circuits(self) -> list[QuantumCircuit]:
        """Each setting as a Clifford circuit, after which every qubit is measured in Z."""
        return self._emitted(self.setting_table.choices, self.setting_table.turns)

    def drawn_circuits(self, settings: Settings) -> list[QuantumCircuit]:
        """Such a circuit, with its twirl, for each of the settings from ``draw`` or of a record."""
        table = self.setting_table
        if not (
            isinstance(settings, ScheduledSettings)
            and table.matches(settings.schedule.setting_table)
        ):
            raise InputError("the settings were drawn from another schedule")
        return self._emitted(settings.choices, settings.cliffords)

    def _emitted(self, choices: np.ndarray, cliffords: np.ndarray) -> list[QuantumCircuit]:
        from qmlcp.design.emission import drawn_circuit

        circuits = (self.setting_table.circuits[index] for index in choices)
        return list(map(drawn_circuit, circuits, cliffords))

    @property
    def summary(self) -> str:
        terms = wording.count(self.splits.shape[1], "term")
        if (count := len(self.setting_table.strings.constants)) > 1:
            terms += f" of {count:,} observables"
        settings = f"{wording.count(len(self.shares), 'setting')} of depth {self.depth}"
        guess = "with a guess" if self.guessed else "with no guess"
        summary = f"{wording.count(self.num_qubits, 'qubit')}, {terms}, {settings}, {guess}"
        return f"{summary}, for a noisy device" if self.noisy else summary

    @property
    def costs(self) -> dict[str, float]:
        return dict(self.predictions)

    def table(self, stderr: float = 0.01) -> str:
        state = (
            "the guess" if self.guessed else "uncorrelated terms of value 0, as there is no guess"
        )
        notes = [f"These hold for {state}. The least total_shots is {self.least_shots:,}."]
        if not self.guessed and len(self.shares) > 1:
            notes.append("`measure` fits the shares to its first shots, and often needs fewer.")
        if self.noisy:
            share = self.calibration_ratio / (1 + self.calibration_ratio)
            notes.append(
                f"They include the calibration, here {share:.0%} of them, which `measure` takes on "
                "top of total_shots."
            )
        else:
            notes.append("They leave out the device's noise and its calibration.")
        if self.line is not None:
            notes.append(f"Physical qubits: {','.join(map(str, self.line))}")
        return "\n".join([super().table(stderr), "", *notes])

    @property
    def least_shots(self) -> int:
        # A setting needs two shots to show its scatter.
        return 2 * int(self.setting_table.essential.sum())

    def _draw(self, total_shots: int, rng: np.random.Generator) -> Draw:
        arrays.check_shots(total_shots, self.num_qubits)
        table = self.setting_table
        wanted = max(_LEAST_SETTINGS, 2 * len(table.shares))
        if self.noisy:
            probes = int(len(table.probes.shares) / self.calibration_ratio)
            wanted = max(wanted, min(2 * probes, total_shots // PROBE_SHOTS))
        while True:
            num_shots = max(equal_shots(total_shots, wanted), 2)
            count = total_shots // num_shots
            # A small budget leaves out the settings that it can do without.
            least = table.essential | (count >= 2 * len(table.shares))
            counts = apportioned(table.shares, count, least)
            if num_shots == 2 or count * (table.shares**2 / counts).sum() <= _ROUNDING:
                break
            wanted = int(1.5 * wanted)
        rows = table.choices, table.turns, counts
        return Draw(ScheduledSettings.repeating(self, *rows, num_shots, rng), num_shots)

    def with_pilot(
        self, settings: Settings, rng: np.random.Generator, wanted: bool | None = None
    ) -> tuple[Settings, int]:
        assert isinstance(settings, ScheduledSettings)
        shares, total = self.shares, len(settings)
        pairs = max(int(PILOT_PART * total) // 2, _LEAST_PILOT_PAIRS)
        affordable = total >= max(2 * len(shares), _LEAST_SETTINGS)
        telling = 2 * pairs * settings.num_shots >= _LEAST_PILOT_SHOTS
        wanted = not self.guessed if wanted is None else wanted
        if not (wanted and affordable and telling and len(shares) > 1):
            return settings, 0
        # The shares are what is in doubt, so the pilot is spread more evenly than they are.
        first = 2 * apportioned(np.sqrt(shares), pairs, np.zeros(len(shares)))
        later = apportioned(shares, total, first + 1) - first
        return settings.redrawn(first, rng).followed_by(settings.redrawn(later, rng)), 2 * pairs

    def _fields(self) -> dict[str, object]:
        table, strings = self.setting_table, self.setting_table.strings
        columns = self.terms, strings.coefficients.tolist(), table.means.tolist()
        terms = list(zip(*columns, strict=True))
        ends = strings.owners.searchsorted(np.arange(len(strings.constants) + 1))
        members, splits = (
            np.split(array, table.splits.indptr[1:-1])
            for array in (table.splits.indices, table.splits.data)
        )
        turns = _texts(table.turns, ascii_lowercase)
        rows = table.shares.tolist(), table.choices.tolist(), turns, members, splits
        return {
            "num_qubits": self.num_qubits,
            **{name: getattr(self, name) for name in _PLAIN},
            "observables": [
                {"constant": constant, "terms": terms[ends[i] : ends[i + 1]]}
                for i, constant in enumerate(strings.constants.tolist())
            ],
            "circuits": [
                {
                    "layers": gates.written(c.gates),
                    "turns": _texts(c.cliffords[1:], ascii_lowercase),
                }
                for c in table.circuits
            ],
            "settings": [
                {"share": p, "circuit": c, "turns": t, "terms": m.tolist(), "splits": a.tolist()}
                for p, c, t, m, a in zip(*rows, strict=True)
            ],
        }

    @classmethod
    def _restored(cls, fields: Mapping[str, object]) -> Self:
        stored = _Stored.checked(fields)
        return cls(stored.build(), **{name: getattr(stored, name) for name in _PLAIN})


_PLAIN = ("predictions", "guessed", "noisy", "calibration_ratio", "line")

_Turns = Annotated[str, Field(pattern="^[a-x]+$")]


class _Observable(Table):
    constant: float
    terms: list[tuple[Annotated[str, Field(pattern="^I*[XYZ][IXYZ]*$")], float, float]]


class _Circuit(Table):
    layers: list[str]
    turns: list[_Turns]

    def build(self, width: int) -> Layers:
        if len(self.layers) != len(self.turns):
            raise InputError("the schedule is damaged: a circuit needs turns after each layer")
        circuit = Layers(gates.parsed(self.layers, width))
        circuit.cliffords[1:] = _codes(self.turns, ascii_lowercase, width)
        return circuit


class _Setting(Table):
    share: float = Field(gt=0, le=1 + 1e-9)
    circuit: NonNegativeInt
    turns: _Turns
    terms: list[NonNegativeInt] = Field(min_length=1)
    splits: list[float]


class _Stored(Table):
    num_qubits: int
    predictions: dict[str, NonNegativeFloat] = Field(min_length=1)
    guessed: bool
    noisy: bool
    calibration_ratio: PositiveFloat
    line: tuple[NonNegativeInt, ...] | None
    observables: list[_Observable]
    circuits: list[_Circuit]
    settings: list[_Setting] = Field(min_length=1)

    def build(self) -> SettingTable:
        width, settings = checked_width(self.num_qubits), self.settings
        terms = [term for observable in self.observables for term in observable.terms]
        members = [term for setting in settings for term in setting.terms]
        if (
            set(members) != set(range(len(terms)))
            or {setting.circuit for setting in settings} != set(range(len(self.circuits)))
            or any(len(setting.terms) != len(setting.splits) for setting in settings)
            or (self.line is not None and not len(self.line) == len(set(self.line)) == width)
        ):
            raise InputError("the schedule is damaged: its parts do not fit each other")
        labels, coefficients, means = zip(*terms, strict=True)
        letters = _codes(list(labels), "IXYZ", width)[:, ::-1]
        rows, qubits = np.nonzero(letters)
        strings = Strings(
            np.array([observable.constant for observable in self.observables]),
            np.arange(len(self.observables)).repeat([len(o.terms) for o in self.observables]),
            np.array(coefficients),
            rows.searchsorted(np.arange(len(terms) + 1)),
            3 * qubits + letters[rows, qubits] - 1,
        )
        splits = [split for setting in settings for split in setting.splits]
        starts = np.cumsum([0, *(len(setting.terms) for setting in settings)])
        return SettingTable(
            strings,
            np.array(means),
            [circuit.build(width) for circuit in self.circuits],
            np.array([setting.circuit for setting in settings]),
            _codes([setting.turns for setting in settings], ascii_lowercase, width),
            np.array([setting.share for setting in settings]),
            sparse.csr_array((splits, members, starts)),
        )


def _texts(codes: np.ndarray, alphabet: str) -> list[str]:
    return [row.tobytes().decode() for row in np.frombuffer(alphabet.encode(), np.uint8)[codes]]


def _codes(texts: list[str], alphabet: str, width: int) -> np.ndarray:
    if any(len(text) != width for text in texts):
        raise InputError(f"the schedule is damaged: a term or a row of turns is not {width} long")
    codes = np.frombuffer(alphabet.encode(), np.uint8).searchsorted(list("".join(texts).encode()))
    return codes.astype(np.uint8).reshape(-1, width)
