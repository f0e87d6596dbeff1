"""RunPlan: a compiled run, and the way from its shots back to a Record."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import cached_property
from typing import NamedTuple

import numpy as np
from qiskit import QuantumCircuit

from qmlcp.hardware.compilation import Placed, joined
from qmlcp.hardware.readout import ReadoutCircuit, bound_readout, by_circuit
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
        pilot: how many of the first settings are a pilot. Until its shots have chosen them, the
            later settings only stand in for as many others.
    """

    preparation: Placed
    readouts: list[ReadoutCircuit]
    settings: Settings
    calibration: Settings | None
    num_shots: int
    seed: int
    provenance: Mapping[str, object]
    pilot: int = 0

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

    def after_pilot(self, outcomes: Outcomes) -> "RunPlan":
        """The plan with the later settings that the pilot's ``outcomes`` call for."""
        from qmlcp.estimators.observables.pilots import continued

        rng = np.random.default_rng([self.seed, self.pilot, len(self.settings)])
        return self.with_settings(continued(self.record(outcomes), len(self.settings), rng))

    def with_settings(self, settings: Settings) -> "RunPlan":
        """The plan with as many other settings, which run the same circuits."""
        # The readouts that measure come in the order of their circuits.
        chosen = iter(by_circuit(settings).values())
        readouts = [
            readout if readout.calibrates else bound_readout(readout.placed, *next(chosen))
            for readout in self.readouts
        ]
        return replace(self, settings=settings, readouts=readouts)

    def stage(self, *, pilot: bool) -> list[ReadoutCircuit]:
        """The readouts with only the pilot's rows, or with only the others."""
        parts = [(readout, (readout.rows < self.pilot) == pilot) for readout in self.readouts]
        return [replace(r, rows=r.rows[k], values=r.values[k]) for r, k in parts if k.any()]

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
