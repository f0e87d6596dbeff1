"""Experiment: checked records with their corrections, and what their shots can resolve."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from qmlcp.errors import InputError
from qmlcp.estimators import products
from qmlcp.estimators.calibration import RAW, Readout, Spins, fit_readout
from qmlcp.estimators.draws import NUM_BATCHES, Draws, checked
from qmlcp.estimators.intervals import Tails, in_figures, setting_tails
from qmlcp.estimators.products import Shots
from qmlcp.estimators.spread import Sample, Spread, controlled
from qmlcp.records import Record
from qmlcp.records.subsystems import hosts, qubits_of, widths_of
from qmlcp.states.columns import target_for
from qmlcp.states.targets import Target

PAIRS_METHOD, SHADOWS_METHOD = "Hamming distances", "classical shadows"

# An overlap lies between 0 and 1, so a larger standard error or blind spot says nothing.
MAX_STDERR, MAX_BLIND_SPOT = 0.25, 0.5

_MAX_SHADOW_SUBSYSTEMS = 2**13

# So many pairs of shots take a few seconds.
_QUICK_PAIRS = 1e10

_IMPOSSIBLE = (
    "a purity or overlap lies far above 1, which no state gives: the settings are not random, "
    "shots are repeated, or the calibration overcorrects"
)


@dataclass(frozen=True)
class Experiment:
    """Records of the same settings, ready for purities and overlaps of the subsystems ``masks``.

    Attributes:
        across: whether shots are paired across batches of shadows, and not within each setting.
    """

    draws: tuple[Draws, ...]
    readouts: tuple[Readout, ...]
    masks: Sequence[int]
    theory: Target | None
    across: bool = False

    @classmethod
    def of(
        cls,
        records: Sequence[Record],
        masks: Sequence[int],
        theory: Any,
        calibration: Any,
        purpose: str | None = None,
    ) -> Experiment:
        """Check the records and the options. ``calibration`` is for all records, or one each."""
        qubits = qubits_of(*masks)
        if theory is not None:
            theory, purpose = target_for(theory, records[0]), purpose or "theory="
        draws = tuple(checked(record, qubits, purpose) for record in records)
        if not isinstance(calibration, list | tuple):
            calibration = [calibration] * len(records)
        if len(calibration) != len(records):
            raise InputError(f"got {len(calibration)} calibrations for {len(records)} records")
        # Records that share a calibration share its error.
        fits: dict[int, Readout] = {}
        readouts = []
        for record, source in zip(records, calibration, strict=True):
            key = id(record.calibration if source is True and record.calibration else source)
            if key not in fits:
                fits[key] = fit_readout(source, record, qubits)
            readouts.append(fits[key])
        return cls(draws, tuple(readouts), masks, None if draws[0].by_shots else theory)

    def paired(self, least: int = 2) -> Experiment:
        """Choose how to pair shots. Settings with fewer than ``least`` shots hold no pair."""
        first = self.draws[0]
        shots = np.min([draws.record.shots for draws in self.draws], axis=0)
        snapshots = first.record.settings is not None and np.median(shots) < 2
        if snapshots and first.complete:
            raise InputError("a complete set of Pauli bases needs at least 2 shots in each basis")
        if all(draws.by_shots for draws in self.draws) or (snapshots and len(shots) >= 4):
            if len(self.masks) > _MAX_SHADOW_SUBSYSTEMS:
                raise InputError(
                    f"snapshots and complete Pauli sets are limited to {_MAX_SHADOW_SUBSYSTEMS:,} "
                    f"subsystems at a time, got {len(self.masks):,}; ask for fewer"
                )
            return replace(self, across=True, theory=None)
        if shots.max() < least:
            raise InputError(
                "one shot per setting gives a purity only from 4 or more settings with known "
                "unitaries; load the settings too, or take at least 2 shots per setting"
            )
        draws = tuple(replace(d.select(shots >= least), complete=False) for d in self.draws)
        return replace(self, draws=draws)

    @property
    def record(self) -> Record:
        """The first record."""
        return self.draws[0].record

    @cached_property
    def widths(self) -> np.ndarray:
        """The number of qubits in each subsystem."""
        return widths_of(self.masks)

    @cached_property
    def widest(self) -> int:
        """The widest subsystem that is worked out. Wider ones have an infinite value."""
        if not self.across:
            pairs = max(np.sum(draws.record.shots**2.0) for draws in self.draws) / 2
            if pairs * np.count_nonzero(self.widths > products.MAX_HISTOGRAM_QUBITS) < _QUICK_PAIRS:
                return products.MAX_PAIR_QUBITS
            # Spend no minutes where shot noise makes the error over 4 whatever the state.
            return int(np.log(32 * pairs) / np.log(2.5))
        # Shadows cost up to 4^k a setting: stop where the error is over 4 whatever the state.
        useful = int(2 * np.log(3 * self.record.total_shots) / np.log(7))
        return min(products.MAX_SHADOW_QUBITS, max(useful, 6))

    @cached_property
    def num_batches(self) -> int:
        """How many batches of shadows are paired, within 128 MB for each record."""
        first = self.draws[0]
        most = min(d.record.shots.min() for d in self.draws) if first.by_shots else len(self.record)
        return int(min(NUM_BATCHES, most, 4 ** (12 - min(self.widths.max(), self.widest))))

    @cached_property
    def _batches(self) -> list[list[Record]]:
        return [draws.batches(self.num_batches) for draws in self.draws]

    def method(self, name: str) -> str:
        """The label of an estimate, which says whether it is raw or corrected."""
        labels = [SHADOWS_METHOD if self.across else name]
        labels += ["complete Pauli set"] * self.draws[0].by_shots
        labels += ["common randomized measurements"] * (self.theory is not None)
        corrected = [readout is not RAW for readout in self.readouts]
        labels += ["readout-corrected" if all(corrected) else "partly corrected"] * any(corrected)
        return ", ".join(labels + ["raw"] * (not any(corrected)))

    def sample(self, pairs: Sequence[tuple[int, int]], spins: Sequence[Spins]) -> Sample:
        """The overlap of each pair of records on each subsystem, pair by pair."""
        if not self.across:
            return Sample.of_mean(self.rows(pairs, spins))
        grams = np.zeros((self.num_batches, self.num_batches, len(pairs), len(self.masks)))
        for qubits, positions, served in hosts(self.masks, self.widest, join=False):
            shadows = [
                products.batch_shadows(batches, values, qubits)
                for batches, values in zip(self._batches, spins, strict=True)
            ]
            for column, (i, j) in enumerate(pairs):
                gram = products.shadow_grams(shadows[i], shadows[j], served)
                grams[:, :, column, positions] = gram
        return Sample.of_pairs(grams.reshape(self.num_batches, self.num_batches, -1))

    def rows(
        self, pairs: Sequence[tuple[int, int]], spins: Sequence[Spins], block: slice | None = None
    ) -> np.ndarray:
        """(settings, pairs * masks): the estimate from each setting, or each in ``block``."""
        whole = block is None or block == slice(0, len(self.record))
        shots = [
            Shots(draws.record if whole else draws.record[block or 0], values)
            for draws, values in zip(self.draws, spins, strict=True)
        ]
        tables = [
            products.setting_overlaps(
                shots[i], None if i == j else shots[j], self.masks, self.widest
            )
            for i, j in pairs
        ]
        if self.theory is not None:
            control = products.theory_overlaps(self.theory, shots[0].record, self.masks)
            tables = [controlled(table, control) for table in tables]
        return tables[0] if len(tables) == 1 else np.hstack(tables)

    @cached_property
    def thinned(self) -> Experiment:
        """Enough of the experiment to show how the values respond to a calibration's error."""
        count = len(self.record)
        stride = 1 if self.across or self.draws[0].by_shots else np.clip(count // 48, 1, 10)
        draws = tuple(d.select(np.arange(count) % stride == 0) for d in self.draws)
        return replace(self, draws=draws, theory=None)

    def tails(self, first: int = 0, second: int = 0) -> Tails:
        """The tails of the overlap of two of the records, or of a purity if they are the same."""
        a, b = (self.draws[i].record.shots.astype(float) for i in (first, second))
        same, widths = first == second, np.minimum(self.widths, 300)
        if self.across:
            noise = (1 + same) * (7.0**widths - 1) / a.sum() / b.sum()
        else:
            pairs = a * (a - 1) / 2 if same else a * b
            noise = (2.5**widths - 1.5**widths) * np.mean(1 / pairs) / len(a)
        positive = same and self.theory is None
        return Tails(
            **self.rare_settings(),
            below=0.0 if positive else np.inf,
            # Where shot noise rules, a skewed sample is only one lucky pair of shots.
            narrowing=positive * (noise < MAX_STDERR**2),
            floor=np.sqrt(noise) / 2,
            # The square of a mean shadow gets noisier as it grows, which its batches hide.
            growth=(same and self.across) * 1.5 * 1.5**widths / a.sum(),
        )

    def rare_settings(self) -> dict[str, Any]:
        """The part of the ``Tails`` that comes from drawing the settings."""
        if self.draws[0].by_shots:
            return {}
        return setting_tails(self.widths, len(self.record), self.draws[0].pauli)

    def overlap_reasons(self, spread: Spread, tails: Tails, faint: bool = False) -> np.ndarray:
        """``reasons`` for purities or overlaps, where one far above 1 discredits them all."""
        stderr = tails.stderr(spread)
        if (spread.value > 1.05 + 8 * stderr).any():
            return np.full(len(stderr), _IMPOSSIBLE, object)
        return self.reasons(spread.value, stderr, tails, faint)

    def reasons(self, value: Any, stderr: Any, tails: Tails, faint: Any = False) -> np.ndarray:
        """Why each value is unresolved, or "". ``faint`` marks those that must differ from 0."""
        value, stderr, widths, floor, blind, faint = np.broadcast_arrays(
            value, stderr, self.widths, tails.floor, tails.blind_spot(), faint
        )
        noisy = (stderr > MAX_STDERR) | (faint & (value <= 2 * stderr))
        reasons = np.full(value.shape, "", object)
        chosen = np.flatnonzero(noisy | (blind > MAX_BLIND_SPOT))
        if not len(chosen):
            return reasons
        known = np.isfinite(stderr[chosen])
        error = np.where(known, np.maximum(stderr[chosen], 2 * floor[chosen]), 2 * floor[chosen])
        goal = _rounded(
            np.clip(np.where(known, np.maximum(value[chosen], error), 1) / 4, 1e-9, 0.1)
        )
        step = np.broadcast_to(tails.step, value.shape)[chosen]
        # Shot noise falls as 1 / shots, and the scatter of the settings as 1 / sqrt(settings).
        by_shots = noisy[chosen] & (4 * floor[chosen] >= error) & (error > goal)
        by_shots |= self.draws[0].by_shots
        factor = np.where(by_shots, error / goal, np.maximum((error / goal) ** 2, 16 * step))
        shots = by_shots & (not self.across or self.draws[0].by_shots)
        needed = np.where(shots, self.record.shots.mean(), len(self.record)) * np.maximum(factor, 2)
        facts = zip(widths[chosen].tolist(), shots.tolist(), _rounded(needed), goal, strict=True)
        texts: dict[tuple[Any, ...], str] = {}
        reasons[chosen] = [texts.get(f) or texts.setdefault(f, _advice(*f)) for f in facts]
        return reasons


def _advice(width: int, shots: bool, needed: float, goal: float) -> str:
    what, unit = ("shots", "shots per setting") if shots else ("settings", "settings")
    amount = in_figures(needed)
    return (
        f"too few {what} for {width} qubit{'s' * (width > 1)}: about {amount} {unit} would bring "
        f"the error to {goal:.1g}"
    )


def _rounded(values: np.ndarray) -> np.ndarray:
    """Rounded up to one significant digit."""
    unit = 10.0 ** np.floor(np.log10(values))
    return np.ceil(values / unit - 1e-9) * unit
