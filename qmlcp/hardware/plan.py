"""RunPlan: a compiled run, and the way from its shots back to a Record."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from typing import NamedTuple

import numpy as np
from qiskit import QuantumCircuit

from qmlcp.hardware.compilation import Placed, joined
from qmlcp.hardware.readout import ReadoutCircuit
from qmlcp.records import Record, Settings


class Outcomes(NamedTuple):
    """The outcomes of some of a plan's rows: ``shots[i]`` packed words for each ``rows[i]``."""

    rows: np.ndarray
    shots: np.ndarray
    words: np.ndarray

    @classmethod
    def joined(cls, parts: Iterable["Outcomes"]) -> "Outcomes":
        """All of ``parts``, one after the other."""
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


@dataclass(frozen=True)
class RunPlan:
    """Everything that decides the shots of a run. Its rows are the settings, then the calibration.

    Attributes:
        seed: from which simulators draw the shots.
        provenance: what every record of the run says about itself.
    """

    preparation: Placed
    readouts: list[ReadoutCircuit]
    settings: Settings
    calibration: Settings | None
    num_shots: int
    seed: int
    provenance: Mapping[str, object]

    @property
    def num_calibration_settings(self) -> int:
        """The number of settings spent on calibration."""
        return 0 if self.calibration is None else len(self.calibration)

    @property
    def circuits(self) -> list[QuantumCircuit]:
        """The preparation, then each readout."""
        return [self.preparation.circuit, *(readout.placed.circuit for readout in self.readouts)]

    @cached_property
    def submitted(self) -> list[QuantumCircuit]:
        """For each readout, the whole circuit that a job runs."""
        return [
            joined(None if readout.calibrates else self.preparation.circuit, readout.placed)
            for readout in self.readouts
        ]

    def record(self, outcomes: Outcomes, **provenance: object) -> Record:
        """The record of ``outcomes``, which may be in any order and may lack some rows."""
        everything = Record.from_words(outcomes.words, outcomes.shots, self.settings.shape[1])
        order = np.argsort(outcomes.rows)
        data, rest = np.split(order, [np.count_nonzero(outcomes.rows < len(self.settings))])
        calibration = None
        if self.calibration is not None and len(rest):
            settings = self.calibration[outcomes.rows[rest] - len(self.settings)]
            calibration = everything[rest].replace(unitaries=settings)
        return everything[data].replace(
            unitaries=self.settings[outcomes.rows[data]],
            provenance={**self.provenance, "date": f"{datetime.now(UTC):%Y-%m-%d}", **provenance},
            calibration=calibration,
        )
