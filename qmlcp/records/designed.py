"""Settings that are entangling circuits, drawn from a shadow design."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NoReturn

import numpy as np

from qmlcp import files
from qmlcp.errors import InputError, positive_integer
from qmlcp.records.arrays import read_only, small_integers
from qmlcp.records.settings import Settings

DESIGN_FORMAT, DESIGN_VERSION = "qmlcp.design", 1

NUM_CLIFFORDS = 24


class DesignedSettings(Settings):
    """For each setting, a circuit of a design and its random Cliffords, from ``design.draw``.

    Attributes:
        design: the design, as JSON.
        choices: (settings,), which of the design's circuits each setting ran.
        cliffords: (settings, slots), the Clifford in each of that circuit's random slots.
    """

    def __init__(
        self, design: str, num_qubits: int, choices: np.ndarray, cliffords: np.ndarray
    ) -> None:
        super().__init__(None, None)
        self.design, self._num_qubits = design, num_qubits
        self.choices, self.cliffords = read_only(choices), read_only(cliffords)

    @property
    def stored(self) -> dict[str, np.ndarray]:
        """The arrays from which ``settings_from_stored`` rebuilds these settings."""
        design = np.frombuffer(self.design.encode(), np.uint8)
        return {"design": design, "choices": self.choices, "cliffords": self.cliffords}

    @property
    def shape(self) -> tuple[int, int]:
        """(settings, qubits)."""
        return len(self.choices), self._num_qubits

    @property
    def ensemble(self) -> str:
        """The name of the ensemble: "designed"."""
        return "designed"

    @property
    def unitaries(self) -> np.ndarray:
        """Refused, and ``axes`` with it: an entangling circuit has no unitary for each qubit."""
        refuse_designed("this")

    def matches(self, other: Settings) -> bool:
        """Whether both ran the same circuits, in the same order."""
        theirs = other.stored
        return all(np.array_equal(a, theirs.get(name, ())) for name, a in self.stored.items())

    def __getitem__(self, index: Any) -> DesignedSettings:
        """Select settings with a slice or an index array."""
        if isinstance(index, tuple):
            refuse_designed("selecting qubits")
        if isinstance(index, int | np.integer):
            index = [index]
        chosen = self.choices[index], self.cliffords[index]
        return DesignedSettings(self.design, self._num_qubits, *chosen)


def refuse_designed(purpose: str) -> NoReturn:
    """Say that ``purpose``, such as "a purity", cannot be served by a designed record."""
    raise InputError(
        f"{purpose} needs one-qubit settings, but the record was measured with a shadow design, "
        "which gives only expectation values; use expectation(record, observables) or "
        "`qmlcp expectation`, or measure again with ensemble='cue' or 'pauli'"
    )


def settings_from_stored(members: Mapping[str, np.ndarray], prefix: str = "") -> Settings | None:
    """The settings whose ``stored`` arrays are among ``members``, named with ``prefix``."""
    if prefix + "bases" in members:
        return Settings.from_bases(members[prefix + "bases"])
    if prefix + "unitaries" in members:
        return Settings.from_unitaries(members[prefix + "unitaries"])
    if prefix + "design" not in members:
        return None
    text = members[prefix + "design"].tobytes().decode(errors="replace")
    header = files.parse_header(text, DESIGN_FORMAT, DESIGN_VERSION)
    choices, cliffords = members[prefix + "choices"], members[prefix + "cliffords"]
    shaped = cliffords.ndim == 2 and cliffords.size and choices.shape == cliffords.shape[:1]
    if not shaped or choices.dtype != np.uint16:
        raise InputError("the record is damaged: its drawn circuits have the wrong shape or type")
    expected = f"the record is damaged: a Clifford must be 0 to {NUM_CLIFFORDS - 1}"
    cliffords = small_integers(cliffords, NUM_CLIFFORDS - 1, expected)
    num_qubits = positive_integer(header.get("num_qubits"), "the design's num_qubits")
    return DesignedSettings(text, num_qubits, choices, cliffords)
