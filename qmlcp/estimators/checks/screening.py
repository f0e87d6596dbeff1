"""The one way from a record to the estimators: its checks, and how its errors are resampled."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from qmlcp.errors import InputError
from qmlcp.estimators import kernels
from qmlcp.estimators.checks import consistency, randomness, replays
from qmlcp.estimators.checks.faults import Fault, find_faults
from qmlcp.estimators.checks.pulse_errors import MIN_SETTINGS, clear_errors, overrotation
from qmlcp.records import Estimate, LocalSettings, Record, arrays
from qmlcp.records.record import require_record

NUM_BATCHES = 64

# Among fewer settings, no test could tell chosen bases from random ones.
_TESTABLE = 32

_ONLY_FIDELITY = Fault(
    -1,
    "the settings are not random and not Pauli bases, and give only the fidelity to the state that "
    "they were chosen for",
)


@dataclass(frozen=True)
class Screened:
    """A record that is fit for estimates on ``qubits``, with any repeated settings merged.

    Attributes:
        source: the record as it was given.
        faults: what makes some of its estimates worthless.
    """

    record: Record
    source: Record
    qubits: tuple[int, ...]
    faults: Sequence[Fault]

    @property
    def settings(self) -> LocalSettings:
        """The settings, for an estimate that was screened with a purpose that needs them."""
        assert isinstance(self.record.settings, LocalSettings)
        return self.record.settings

    @property
    def has_bases(self) -> bool:
        """Whether the settings are recorded, and every axis is X, Y or Z up to its sign."""
        return self.record.settings is not None and self.settings.codes is not None

    @property
    def pauli(self) -> bool:
        """``has_bases``, or what the provenance says of settings that are not recorded."""
        if self.record.settings is None:
            return self.record.provenance.get("ensemble") == "pauli"
        return self.has_bases

    @property
    def protocol(self) -> str:
        """How the settings are known to be no random draw: "target", "parity", "chosen" or ""."""
        return self.source.derived(_protocol)

    def as_chosen(self) -> Screened:
        """With only the shots' faults, for an estimate that needs no random settings."""
        return replace(self, faults=self.source.derived(_surveyed)[0])

    @cached_property
    def random(self) -> bool:
        """Whether the settings can be taken for a random draw."""
        if self.protocol:
            return False
        if self.record.settings is None or self.settings.drawn:
            return True
        if not self.has_bases:
            return set(self.qubits).isdisjoint(self.record.derived(_planar))
        testable = len(self.record) >= _TESTABLE
        return testable and not randomness.bias(self.settings, self.qubits, randomness.DOUBT)

    @cached_property
    def pooled(self) -> bool:
        """Whether each Pauli string is the mean of the shots that measure it.

        That is unbiased however the bases were chosen, and leaves only shot noise. Random bases
        are pooled once each has a few shots. Otherwise the settings are the unit to resample.
        """
        if not self.has_bases:
            return False
        # Drawn bases need no pooling, so all their subsystems get one method, however asked for.
        qubits = range(self.record.num_qubits) if self.settings.drawn else self.qubits
        return self.settings.rarest_basis(qubits, self.record.shots) >= 4 or not self.random

    @property
    def misfits(self) -> list[consistency.Disagreement]:
        """Where the settings disagree. Copies of a setting are compared too, if they can be."""
        apart = np.median(self.source.shots) >= consistency.MIN_SHOTS
        return (self.source if apart else self.record).derived(consistency.misfits)

    @property
    def error_scale(self) -> float:
        """The factor on pooled errors. The scatter between settings holds a misfit already."""
        return consistency.error_scale(self.misfits, self.qubits) if self.pooled else 1.0

    @property
    def overrotation(self) -> Estimate[np.ndarray] | None:
        """(all qubits,): how far their pulses are off, or None unless Haar settings can show it."""
        haar = self.record.settings is not None and not self.has_bases and self.random
        enough = len(self.record) >= MIN_SETTINGS
        return self.record.derived(overrotation) if haar and enough else None

    @cached_property
    def pulse_errors(self) -> np.ndarray:
        """(all qubits,): the size of that, or 0 unless they are clearly off."""
        found = self.overrotation
        return np.zeros(self.record.num_qubits) if found is None else clear_errors(found)

    def causes(self, masks: Sequence[int]) -> np.ndarray:
        """For each subsystem, the fault that spoils it, or ""."""
        causes = np.full(len(masks), "", object)
        for fault in self.faults:
            causes[[bool(mask & fault.mask) for mask in masks]] = fault.cause
        return causes

    def select(self, index: np.ndarray) -> Screened:
        """Only the settings where ``index`` is true, which must not depend on their axes."""
        if index.all():
            return self
        chosen = replace(self, record=self.record[index])
        vars(chosen).update(random=self.random, pooled=self.pooled, pulse_errors=self.pulse_errors)
        return chosen

    def batches(self, most: int = NUM_BATCHES) -> list[Record]:
        """Independent parts of the record: of its shots if it is pooled, else of its settings."""
        record = self.record
        if self.pooled:
            return split_shots(record, min(most, record.total_shots))
        return [record[part] for part in arrays.split(len(record), min(most, len(record)))]


def screen(record: Record, qubits: Sequence[int], purpose: str | None = None) -> Screened:
    """Check a record for estimates on ``qubits``, and refuse one that can give none.

    ``purpose`` names a quantity that cannot be estimated without the unitaries.
    """
    settings = require_record(record).local_settings(purpose or "this estimate")
    if settings is None and purpose is not None:
        raise InputError(
            f"{purpose} needs the unitaries or Pauli bases of the settings, and this record "
            "has none; load it together with its settings"
        )
    faults, merged = record.derived(_surveyed)
    screened = Screened(record if merged is None else merged, record, tuple(qubits), faults)
    if settings is None or settings.drawn or screened.has_bases:
        return screened
    if screened.protocol:
        return replace(screened, faults=[*faults, _ONLY_FIDELITY]) if qubits else screened
    planar = set(qubits).intersection(screened.record.derived(_planar))
    others = [qubit for qubit in qubits if qubit not in planar]
    if fault := randomness.bias(screened.settings, others, randomness.SURPRISE):
        raise InputError(
            f"the settings are not random: {fault}; draw each qubit's unitary on its own from the "
            "Haar measure, or measure in Pauli bases, which may be chosen freely"
        )
    return replace(screened, faults=[*faults, *map(_in_one_plane, sorted(planar, reverse=True))])


def shot_batches(record: Record, number: int) -> np.ndarray:
    """(total shots,): which of ``number`` batches each shot is dealt to, at random."""
    return kernels.deal(record.offsets, number, np.random.default_rng(0).random(record.total_shots))


def split_shots(record: Record, number: int) -> list[Record]:
    """The records of ``shot_batches``."""
    batches = shot_batches(record, number)
    return [record.keep_shots(batches == batch) for batch in range(number)]


def _planar(record: Record) -> list[int]:
    assert isinstance(record.settings, LocalSettings)
    return randomness.planar_qubits(record.settings)


def _in_one_plane(qubit: int) -> Fault:
    cause = (
        f"the settings are not random: the axes of qubit {qubit} all lie in one plane; draw its "
        "unitaries from the Haar measure, or measure in Pauli bases, which may be chosen freely"
    )
    return Fault(1 << qubit, cause)


def _protocol(record: Record) -> str:
    origin = "" if record.settings is None else record.settings.origin
    return origin if origin in ("target", "parity", "chosen") else ""


def _surveyed(record: Record) -> tuple[list[Fault], Record | None]:
    """The record's faults, and the record with its repeats merged if it has any."""
    replays.check_fresh(record)
    faults, settings = find_faults(record), record.settings
    if not isinstance(settings, LocalSettings) or settings.drawn:
        return faults, None
    if (labels := randomness.repeats(settings)) is None:
        return faults, None
    replays.check_copies(record, labels)
    order = np.argsort(labels, kind="stable")
    starts = np.flatnonzero(np.diff(labels[order], prepend=-1))
    shots = np.add.reduceat(record.shots[order], starts)
    words = record.words[record.shot_rows(order)]
    return faults, Record.from_words(words, shots, record.num_qubits, settings[order[starts]])
