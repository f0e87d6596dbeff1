"""CircuitSettings: settings that run Clifford circuits on a line before the readout."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterator, Sequence

import numpy as np

from qmlcp.design.circuits import Layers
from qmlcp.design.cliffords import UNITARIES
from qmlcp.errors import InputError
from qmlcp.records import Settings, arrays
from qmlcp.records.pauli_strings import Strings
from qmlcp.records.settings import Readings


class CircuitSettings(Settings):
    """For each setting, one of a few circuits, and the Cliffords in that circuit's slots.

    Attributes:
        choices: (settings,), which of ``circuits`` each setting runs.
        cliffords: (settings, slots), as indices into ``WORDS``.
    """

    choices: np.ndarray
    cliffords: np.ndarray

    @property
    @abstractmethod
    def circuits(self) -> Sequence[Layers]:
        """The circuits to choose from."""

    @property
    @abstractmethod
    def line(self) -> tuple[int, ...] | None:
        """The physical qubits that the circuits were chosen for, if any."""

    @property
    @abstractmethod
    def source(self) -> str:
        """The JSON text of the design or schedule from which they were drawn."""

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.choices), self.circuits[0].num_qubits

    @property
    def entangles(self) -> bool:
        """Whether any of the circuits has a layer of two-qubit gates."""
        return any(len(circuit.gates) for circuit in self.circuits)

    @property
    def axes(self) -> np.ndarray:
        """As for one-qubit settings, which those of depth 0 are."""
        if self.entangles:
            raise InputError("these settings have two-qubit gates; choose them with depth=0")
        return Settings.from_unitaries(UNITARIES[self.cliffords]).axes

    def readings(self, strings: Strings) -> Iterator[Readings]:
        return circuit_readings(self.circuits, self.choices, self.cliffords, strings)


def circuit_readings(
    circuits: Sequence[Layers], choices: np.ndarray, cliffords: np.ndarray, strings: Strings
) -> Iterator[Readings]:
    """Where settings laid out as in ``CircuitSettings`` measure the strings."""
    from qmlcp.design.propagation import images

    width = circuits[0].num_qubits
    layout = strings.starts, strings.factors, arrays.num_words(width)
    for index in np.unique(choices):
        chosen, steps = np.flatnonzero(choices == index), circuits[index].steps
        for block in arrays.slices(len(chosen), len(strings.starts) + width, 2**20):
            signs, masks = images(steps, np.ascontiguousarray(cliffords[chosen[block]].T), *layout)
            rows, found = np.nonzero(signs)
            yield Readings(chosen[block][rows], found, masks[rows, found], signs[rows, found] * 1.0)
