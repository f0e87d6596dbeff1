"""ShadowDesign: a mixture of measurement circuits, in memory and on disk."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field, NonNegativeFloat, NonNegativeInt

from qmlcp import files, wording
from qmlcp.design import display
from qmlcp.design.circuit_settings import CircuitSettings
from qmlcp.design.circuits import Circuit, Pinned, Scrambled
from qmlcp.design.cliffords import NUM_CLIFFORDS
from qmlcp.design.gates import parsed, written
from qmlcp.design.saved import SavedAsJson
from qmlcp.design.supports import (
    MAX_LINE_QUBITS,
    MAX_SUPPORT_QUBITS,
    Support,
    checked_error_rates,
    checked_support,
    checked_supports,
    checked_width,
    masks_of,
)
from qmlcp.errors import InputError, positive_integer
from qmlcp.records import Record, Seed, Settings, arrays
from qmlcp.records.pauli_strings import Strings
from qmlcp.records.seeds import split_seed
from qmlcp.records.settings import chosen_rows
from qmlcp.schema import Table

if TYPE_CHECKING:
    from qiskit import QuantumCircuit

DESIGN_FORMAT, DESIGN_VERSION = "qmlcp.design", 2

# The calibration takes this many shots for each of the run's, by default.
_CALIBRATION = 0.25

# So many settings show which qubits are read for a string.
_TRIAL_SETTINGS = 2000


@dataclass(frozen=True, eq=False, repr=False)
class ShadowDesign(SavedAsJson):
    """An ensemble of measurement circuits on a line of qubits, made by ``design_shadow``.

    A setting picks one of ``circuits`` with its probability, and draws its random Cliffords.

    Attributes:
        supports: those that it was designed for. It may see others too.
        method: "pinned", "search", "rnn" or "pauli"; or "mixed", if circuits of two kinds won.
        error_rates: the two-qubit error rate of each bond that it was designed for, or None.
        line: the physical qubits of the device that it was designed for, or None.
        readout_errors: the chance of a wrong bit on each qubit of that device, or None.
        direct_bases: how many product bases hold the strings that it was designed for, if those
            were given. It is only printed, and files do not keep it.
    """

    num_qubits: int
    supports: tuple[Support, ...]
    circuits: tuple[Circuit, ...]
    probabilities: tuple[float, ...]
    method: str
    error_rates: tuple[float, ...] | None = None
    line: tuple[int, ...] | None = None
    readout_errors: tuple[float, ...] | None = None
    direct_bases: int | None = None

    @property
    def depth(self) -> int:
        """The layers of two-qubit gates in the deepest circuit."""
        return max(len(circuit.gates) for circuit in self.circuits)

    def weights(self, masks: np.ndarray, error_rates: np.ndarray | None = None) -> np.ndarray:
        """``Circuit.weights``, averaged over the mixture."""
        return np.dot(self.probabilities, [c.weights(masks, error_rates) for c in self.circuits])

    def shadow_norm(self, support: Iterable[int]) -> float:
        """1/w, where w is the chance that a setting measures a given Pauli string on ``support``.

        One shot estimates a string of value v with variance 1/w - v^2. The norm is infinite if
        the design cannot see the support.
        """
        return float(self.norms([checked_support(support, self.num_qubits)])[0])

    def noisy_norm(self, support: Iterable[int], error_rates: ArrayLike | None = None) -> float:
        """The shadow norm once the gates' damping d of the signal is divided out: 1 / (w d^2).

        Args:
            error_rates: the average infidelity of a native two-qubit gate, taken as depolarising:
                one number or one for each bond. By default, those of the design.
        """
        given = self.error_rates if error_rates is None else error_rates
        return float(self.norms([checked_support(support, self.num_qubits)], given)[0])

    def norms(
        self, supports: Sequence[Support], error_rates: ArrayLike | None = None
    ) -> np.ndarray:
        """The norms of many checked supports, noisy if ``error_rates`` are given."""
        masks = masks_of(supports, self.num_qubits)
        weights = signals = self.weights(masks)
        if error_rates is not None:
            signals = self.weights(masks, checked_error_rates(error_rates, self.num_qubits))
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            return np.where(signals > 0, weights / signals / signals, np.inf)

    def costs(self, supports: Sequence[Support], value: float = 0.0) -> dict[str, np.ndarray]:
        """The shots per unit variance of a string of this value: by the design, and in other ways.

        With noise they include the calibration's shots, and its error.
        """
        sizes = np.array([len(support) for support in supports])
        bases = self.direct_bases or 1
        direct = f"direct, {bases} bases" if bases > 1 else "direct, 1 basis"
        norms, kept = self.norms(supports), 1 - 2 * np.array(self.readout_errors or 0.0)
        kept = np.broadcast_to(kept, self.num_qubits).clip(0)
        local = np.array([kept[list(support)].prod() ** 2 for support in supports])
        squares = norms / self.norms(supports, self.error_rates) * self._read(supports, kept) ** 2
        # For each way: the variance of a shot, and the relative one of a shot of its calibration.
        # That of Pauli shadows fits each qubit's bias from the two shots in three that are not Z.
        fitted = 1.5 * sizes if self.readout_errors else 0
        with np.errstate(divide="ignore"):
            ways = {
                "design": (norms / squares - value**2, norms * (1 / squares - 1)),
                "Pauli": (3.0**sizes * (1 / local - value**2), 3 * (1 / local - 1) + fitted),
                "random Clifford": (2.0**sizes + 1 - value**2, 0),
                direct: (bases * (1 / local - value**2), 1 / local - 1),
            }
        if self.error_rates is None:
            return {name: variance for name, (variance, _) in ways.items()}
        del ways["random Clifford"]
        return {
            name: (1 + _CALIBRATION) * (variance + (value and value**2 * relative / _CALIBRATION))
            for name, (variance, relative) in ways.items()
        }

    def _read(self, supports: Sequence[Support], kept: np.ndarray) -> np.ndarray:
        """What the readout leaves of a string on each support, if it leaves ``kept`` of a qubit."""
        qubits, count = np.concatenate(supports), len(supports)
        starts = np.cumsum([0, *map(len, supports)])
        zs = Strings(np.zeros(count), np.arange(count), np.ones(count), starts, 3 * qubits + 2)
        # The support itself counts as one reading, for a string that the trial never measures.
        sums, hits = np.array([kept[list(support)].prod() for support in supports]), np.ones(count)
        for found in self.draw(_TRIAL_SETTINGS, 0).readings(zs) if self.readout_errors else ():
            read = arrays.unpack(found.masks, self.num_qubits)
            sums += np.bincount(found.strings, (kept**read).prod(axis=1), count)
            hits += np.bincount(found.strings, minlength=count)
        return sums / hits

    def table(self, stderr: float | None = None) -> str:
        """The circuits, and the ``costs`` of the dearest supports or their shots for ``stderr``."""
        return display.text(self._sheet, stderr)

    @cached_property
    def _summary(self) -> str:
        worst = self.norms(self.supports, self.error_rates).max()
        sizes = self.num_qubits, len(self.supports), len(self.circuits)
        noisy = "" if self.error_rates is None else "noisy "
        counts = ", ".join(map(wording.count, sizes, ("qubit", "support", "circuit")))
        return f"{self.method}, {counts}, depth {self.depth}, worst {noisy}norm {worst:.4g}"

    @cached_property
    def _sheet(self) -> display.Sheet:
        dearest = np.argsort(-self.norms(self.supports, self.error_rates), kind="stable")
        shown = [self.supports[i] for i in np.sort(dearest[: display.MAX_ROWS])]
        note = (
            "The costs are for a string of value 0, and leave out noise and its calibration."
            if self.error_rates is None
            else "The costs are with noise, the routing along the line, and the calibration."
        )
        note += " Direct is for strings that are known before the run, each in its own basis"
        note += "; `schedule` plans that." if self.direct_bases else ", here for one string."
        drawn = self._summary, self.circuits, self.probabilities, self.line
        values = (0,) if self.error_rates is None else (0, 1)
        costs = {value: self.costs(shown, value) for value in values}
        return display.Sheet(*drawn, shown, len(self.supports), costs, note)

    def draw(self, num_settings: int, seed: Seed = None) -> DesignedSettings:
        """Independent settings, which ``measure`` and ``Record`` take in place of unitaries."""
        shape = positive_integer(num_settings, "num_settings"), self._num_slots
        files.check_size(shape[0] * (shape[1] + 8), "the settings")
        rng = split_seed(seed)[0]
        cliffords = rng.integers(NUM_CLIFFORDS, size=shape, dtype=np.uint8)
        choices = rng.choice(len(self.circuits), shape[0], p=self.probabilities).astype(np.uint16)
        return DesignedSettings(self, choices, cliffords)

    def circuit(self, seed: Seed = None) -> QuantumCircuit:
        """One draw, as a Clifford circuit of H, S^dagger, X, Y, Z, SWAP and iSWAP.

        It has no measurements: measure every qubit in Z after it.
        """
        return self.drawn_circuits(self.draw(1, seed))[0]

    def drawn_circuits(self, settings: DesignedSettings) -> list[QuantumCircuit]:
        """Such a circuit for each of the settings, from ``draw`` or of a record."""
        from qmlcp.design.emission import drawn_circuit

        if ShadowDesign.of(settings) != self:
            raise InputError("the settings were drawn from another design")
        drawn = zip(settings.choices, settings.cliffords, strict=True)
        return [drawn_circuit(self.circuits[index], cliffords) for index, cliffords in drawn]

    @staticmethod
    def of(source: Record | DesignedSettings) -> ShadowDesign:
        """The design with which a record was measured."""
        settings = source.settings if isinstance(source, Record) else source
        if not isinstance(settings, DesignedSettings):
            raise InputError(f"{source!r:.80} was not measured with a shadow design")
        return settings.design

    @classmethod
    @lru_cache(maxsize=4)
    def from_json(cls, text: str | bytes) -> Self:
        stored = _Design.checked(files.parse_header(text, DESIGN_FORMAT, DESIGN_VERSION))
        width = checked_width(stored.num_qubits)
        probabilities = tuple(circuit.probability for circuit in stored.circuits)
        if abs(sum(probabilities) - 1) > 1e-9:
            raise InputError(f"the circuits' probabilities sum to {sum(probabilities):.10g}, not 1")
        if stored.line is not None and not len(stored.line) == len(set(stored.line)) == width:
            raise InputError(f"line must name {width} different physical qubits")
        if stored.error_rates is not None:
            checked_error_rates(stored.error_rates, width)
        circuits = tuple(circuit.build(width) for circuit in stored.circuits)
        supports = checked_supports(stored.supports, width)
        if stored.readout_errors is not None and len(stored.readout_errors) != width:
            raise InputError(f"readout_errors must hold one number for each of {width} qubits")
        device = stored.error_rates, stored.line, stored.readout_errors
        return cls(width, supports, circuits, probabilities, stored.method, *device)

    def _written(self) -> str:
        circuits = [
            {"probability": probability, **_described(circuit)}
            for circuit, probability in zip(self.circuits, self.probabilities, strict=True)
        ]
        fields = {"format": DESIGN_FORMAT, "version": 1, "circuits": circuits}
        names = ["num_qubits", "method", "supports", "error_rates", "line"]
        # Records name their design by this text, so one that version 1 can hold keeps its text.
        if self.readout_errors is not None:
            fields["version"], names = DESIGN_VERSION, [*names, "readout_errors"]
        return json.dumps(fields | {name: getattr(self, name) for name in names}) + "\n"

    @cached_property
    def _num_slots(self) -> int:
        return max(circuit.num_slots for circuit in self.circuits)

    def __repr__(self) -> str:
        return f"<ShadowDesign: {self._summary}>"

    def __str__(self) -> str:
        return self.table()

    def _repr_html_(self) -> str:
        return display.fragment(self._sheet)


@dataclass(frozen=True, eq=False, repr=False)
class DesignedSettings(CircuitSettings):
    """For each setting, a circuit of a design and its random Cliffords, from ``design.draw``."""

    design: ShadowDesign
    choices: np.ndarray
    cliffords: np.ndarray

    drawn = True

    @classmethod
    def restored(cls, stored: Mapping[str, np.ndarray]) -> DesignedSettings:
        design = ShadowDesign.from_json(stored["design"].tobytes())
        choices, cliffords = stored["choices"], stored["cliffords"]
        shaped = choices.size and cliffords.shape == (*choices.shape, design._num_slots)
        if not shaped or choices.dtype != np.uint16 or choices.max() >= len(design.circuits):
            raise InputError("the record is damaged: its drawn circuits do not fit its design")
        expected = f"the record is damaged: a Clifford must be 0 to {NUM_CLIFFORDS - 1}"
        return cls(design, choices, arrays.small_integers(cliffords, NUM_CLIFFORDS - 1, expected))

    @property
    def stored(self) -> dict[str, np.ndarray]:
        design = np.frombuffer(self.design.to_json().encode(), np.uint8)
        return {"design": design, "choices": self.choices, "cliffords": self.cliffords}

    @property
    def circuits(self) -> tuple[Circuit, ...]:
        return self.design.circuits

    @property
    def line(self) -> tuple[int, ...] | None:
        return self.design.line

    @property
    def source(self) -> str:
        return self.design.to_json()

    @property
    def ensemble(self) -> str:
        return "designed"

    def drawn_like(self, other: Settings) -> bool:
        return isinstance(other, DesignedSettings) and other.design == self.design

    def chances(self, strings: Strings) -> np.ndarray:
        masks, supports = np.unique(strings.supports(self.shape[1]), axis=0, return_inverse=True)
        chances = self.design.weights(masks)[supports]
        if (blind := chances < 3.0**-MAX_SUPPORT_QUBITS / 2).any():
            qubits = (strings.factors_of(int(blind.argmax())) // 3).tolist()
            raise InputError(
                f"the design cannot see observable {strings.owners[blind.argmax()]}: no setting "
                f"can measure its term on qubits {qubits}; design it again with that support "
                "among its own, and measure anew"
            )
        return chances

    def calibration(self, num_settings: int, seed: Seed) -> DesignedSettings:
        return self.design.draw(num_settings, seed)

    def __getitem__(self, index: int | slice | np.ndarray) -> DesignedSettings:
        rows = chosen_rows(self, index)[0]
        return DesignedSettings(self.design, self.choices[rows], self.cliffords[rows])


class _Circuit(Table):
    probability: float = Field(gt=0)
    blocks: list[list[int]] | None = None
    layers: list[str] | None = Field(None, max_length=MAX_LINE_QUBITS)

    def build(self, num_qubits: int) -> Circuit:
        if self.blocks is not None and self.layers is None:
            blocks = [checked_support(block, num_qubits) for block in self.blocks]
            if len(set().union(*blocks)) < sum(map(len, blocks)):
                raise InputError("two blocks of a pinned circuit share a qubit")
            return Pinned(blocks, num_qubits)
        if self.layers is None or self.blocks is not None:
            raise InputError("a circuit needs either blocks or layers")
        return Scrambled(parsed(self.layers, num_qubits))


class _Design(Table):
    format: str
    version: int
    num_qubits: int
    method: Literal["pinned", "search", "rnn", "pauli", "mixed"]
    supports: list[list[int]]
    circuits: list[_Circuit] = Field(min_length=1, max_length=2**16)
    error_rates: tuple[float, ...] | None = None
    line: tuple[NonNegativeInt, ...] | None = None
    readout_errors: tuple[NonNegativeFloat, ...] | None = None


def _described(circuit: Circuit) -> dict[str, object]:
    if isinstance(circuit, Pinned):
        return {"blocks": circuit.blocks}
    return {"layers": written(circuit.gates)}
