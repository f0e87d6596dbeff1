"""Experiment: screened records with their corrections, and what their shots can resolve."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from qmlcp.errors import InputError
from qmlcp.estimators.checks.pulse_errors import GAINS, SECOND_ORDER
from qmlcp.estimators.checks.screening import NUM_BATCHES, Screened, screen
from qmlcp.estimators.pairs import hamming, shadows
from qmlcp.estimators.readout import (
    RAW,
    Calibration,
    Correction,
    Spins,
    fit_readout,
    readout_errors,
)
from qmlcp.estimators.uncertainty import resolution
from qmlcp.estimators.uncertainty.intervals import Tails, estimate
from qmlcp.estimators.uncertainty.resampling import Moments, Sample, allowance, controlled
from qmlcp.files import check_size
from qmlcp.records import Estimate, Record
from qmlcp.records.subsystems import hosts, qubits_of, widths_of
from qmlcp.states.state import State
from qmlcp.states.targets import theory_for

if TYPE_CHECKING:
    from qmlcp.states.targets import TheoryLike

PAIRS_METHOD, SHADOWS_METHOD, POOLED_METHOD = (
    "Hamming distances",
    "classical shadows",
    "pooled bases",
)

OWN_PAIR = [(0, 0)]
"""The first record paired with itself, which gives its purity."""

_MAX_SHADOW_SUBSYSTEMS = 2**13

# Past this width, chosen bases that leave strings out bound a purity too loosely to be of use.
_MAX_BOUNDED_QUBITS = 8

# So many pairs of shots take a few seconds.
_QUICK_PAIRS = 1e10


@dataclass(frozen=True)
class Experiment:
    """Records that are ready for estimates on the subsystems ``masks``.

    Attributes:
        across: whether shots are paired across batches, and not within each setting.
    """

    screened: tuple[Screened, ...]
    corrections: tuple[Correction, ...]
    masks: Sequence[int]
    theory: State | None
    across: bool = False

    @classmethod
    def of(
        cls,
        records: Sequence[Record],
        masks: Sequence[int],
        theory: TheoryLike | None,
        calibration: Calibration | Sequence[Calibration],
        purpose: str | None = None,
    ) -> Experiment:
        """Check the records and the options. ``calibration`` is for all records, or one each."""
        qubits, exact = qubits_of(*masks), None
        if theory is not None:
            exact, purpose = theory_for(theory, records[0]), purpose or "theory="
        screened = tuple(screen(record, qubits, purpose) for record in records)
        sources = calibration if isinstance(calibration, Sequence) else [calibration] * len(records)
        if len(sources) != len(records):
            raise InputError(f"got {len(sources)} calibrations for {len(records)} records")
        # Records that share a calibration share its error.
        fits: dict[int, Correction] = {}
        corrections = []
        for record, source in zip(records, sources, strict=True):
            key = id(record.calibration if source is True and record.calibration else source)
            if key not in fits:
                fits[key] = fit_readout(source, record, qubits)
            corrections.append(fits[key])
        return cls(screened, tuple(corrections), masks, exact)

    def paired(self, least: int = 2, *, same_settings: bool = True) -> Experiment:
        """Choose how to pair shots. Settings with fewer than ``least`` shots hold no pair."""
        records = [each.record for each in self.screened]
        known = all(record.settings is not None for record in records)
        if same_settings and not self.pooled:
            shots = np.min([record.shots for record in records], axis=0)
            if not known or np.median(shots) >= 2 or len(shots) < 4:
                if shots.max() < least:
                    raise InputError(_UNPAIRED)
                return replace(
                    self, screened=tuple(s.select(shots >= least) for s in self.screened)
                )
        run = replace(self, across=True, theory=None)
        if run.num_batches < 4:
            raise InputError(_UNPAIRED)
        if len(self.masks) > _MAX_SHADOW_SUBSYSTEMS:
            raise InputError(
                f"snapshots and pooled bases are limited to {_MAX_SHADOW_SUBSYSTEMS:,} subsystems "
                f"at a time, got {len(self.masks):,}; ask for fewer"
            )
        return run

    @property
    def record(self) -> Record:
        """The first record."""
        return self.screened[0].record

    @property
    def pooled(self) -> bool:
        """Whether any record's bases are pooled."""
        return any(each.pooled for each in self.screened)

    @property
    def has_wrong_pulses(self) -> bool:
        """Whether the pulses of any of these qubits are clearly off, in any record."""
        return any(each.pulse_errors[list(each.qubits)].any() for each in self.screened)

    @cached_property
    def widths(self) -> np.ndarray:
        """The number of qubits in each subsystem."""
        return widths_of(self.masks)

    @cached_property
    def widest(self) -> int:
        """The widest subsystem that is worked out. Wider ones have an infinite value."""
        if not self.across:
            pairs = max(np.sum(each.record.shots**2.0) for each in self.screened) / 2
            if pairs * np.count_nonzero(self.widths > hamming.MAX_HISTOGRAM_QUBITS) < _QUICK_PAIRS:
                return hamming.MAX_PAIR_QUBITS
            # Spend no minutes where shot noise makes the error over 4 whatever the state.
            return int(np.log(32 * pairs) / np.log(2.5))
        if self.pooled:
            useful = max(int(np.log(len(self.record) + 0.5) / np.log(3)), _MAX_BOUNDED_QUBITS)
        else:
            # Shadows cost up to 4^k a setting: stop where the error is over 4 whatever the state.
            useful = max(int(2 * np.log(3 * self.record.total_shots) / np.log(7)), 6)
        return min(shadows.MAX_SHADOW_QUBITS, useful)

    @cached_property
    def num_batches(self) -> int:
        """How many batches are paired, within 128 MB for each record."""
        most = min(s.record.total_shots if s.pooled else len(s.record) for s in self.screened)
        return int(min(NUM_BATCHES, most, 4 ** (12 - min(self.widths.max(), self.widest))))

    @cached_property
    def batches(self) -> list[shadows.Batches]:
        """The batches of each record."""
        return [shadows.Batches(each, self.num_batches) for each in self.screened]

    def method(self, name: str, *, with_theory: bool = False) -> str:
        """The label of an estimate, which says whether it is raw or corrected."""
        labels = [name, "common randomized measurements"] if with_theory else [name]
        corrected = [each is not RAW for each in self.corrections]
        if any(corrected):
            return ", ".join(
                [*labels, "readout-corrected" if all(corrected) else "partly corrected"]
            )
        return ", ".join([*labels, "raw"])

    def pair_methods(self) -> np.ndarray:
        """The label of each subsystem's purity or overlap."""
        name = PAIRS_METHOD
        if self.across:
            name = POOLED_METHOD if all(s.pooled for s in self.screened) else SHADOWS_METHOD
        reach = 0 if self.theory is None else hamming.theory_reach(self.theory)
        labels = np.array([self.method(name), self.method(name, with_theory=True)], object)
        return labels[(self.widths <= reach).astype(int)]

    def sample(self, pairs: Sequence[tuple[int, int]], spins: Sequence[Spins]) -> Sample:
        """The overlap of each pair of records on each subsystem, pair by pair."""
        if not self.across:
            return Sample.of_mean(self.rows(pairs, spins))
        grams = np.zeros((self.num_batches, self.num_batches, len(pairs), len(self.masks)))
        for qubits, positions, served in hosts(self.masks, self.widest, join=self._joins):
            tensors = [b.tensors(qubits, s) for b, s in zip(self.batches, spins, strict=True)]
            for column, (i, j) in enumerate(pairs):
                first = tensors[i]
                if i == j and (counts := self.batches[i].shots_per_string(qubits)) is not None:
                    first = first * (counts > 1)
                grams[:, :, column, positions] = shadows.shadow_grams(first, tensors[j], served)
        sample = Sample.of_pairs(grams.reshape(self.num_batches, self.num_batches, -1))
        return sample.inflated(max(each.error_scale for each in self.screened))

    def corrected(self, pairs: Sequence[tuple[int, int]]) -> Sample:
        """``sample`` with each record's correction, and with the errors of its measurement."""
        spins = [each.spins for each in self.corrections]
        return self.sample(pairs, spins).with_errors(self.overlap_errors(pairs))

    def overlap_errors(self, pairs: Sequence[tuple[int, int]]) -> list[np.ndarray]:
        """The ``measurement_errors`` of ``sample``."""
        return self.measurement_errors(lambda *spins: self.thinned.sample(pairs, spins).value)

    def measurement_errors(
        self, value: Callable[..., np.ndarray], slopes: Callable[[], np.ndarray] | None = None
    ) -> list[np.ndarray]:
        """The deviations that calibrations and wrong pulses cause in ``value(spins, ...)``.

        Without ``slopes``, its derivatives by each qubit's pulses, those count at their worst.
        """
        parts = readout_errors(value, *self.corrections)
        spins = [each.spins for each in self.corrections]
        for i, (own, each) in enumerate(zip(spins, self.screened, strict=True)):
            if (errors := each.pulse_errors)[list(each.qubits)].any():
                gains = 1 + SECOND_ORDER * errors**2 + (0 if slopes else GAINS.max() * errors)
                scaled = gains[:, None] * ([1, -1] if own is None else own)
                ends = [value(*spins), value(*spins[:i], scaled, *spins[i + 1 :])]
                bias = np.subtract(*np.nan_to_num(ends, posinf=0))
                if slopes:
                    bias = abs(bias) + abs(slopes()) @ errors[list(each.qubits)]
                parts.append(allowance(bias))
        return parts

    def check_rows(self) -> None:
        """Refuse a ``sample`` whose table of all settings and subsystems would be too large."""
        if not self.across:
            check_size(64 * len(self.record) * len(self.masks), "the purities of every setting")

    @property
    def _joins(self) -> bool:
        """Pooling costs a pass over the shots, so one pass serves all subsystems where it can."""
        return self.pooled and len(self.screened[0].qubits) <= 6

    def rows(
        self, pairs: Sequence[tuple[int, int]], spins: Sequence[Spins], block: slice | None = None
    ) -> np.ndarray:
        """(settings, pairs * masks): the estimate from each setting, or each in ``block``."""
        whole = block is None or block == slice(0, len(self.record))
        shots = [
            hamming.SpinShots(each.record if whole else each.record[block or 0], values)
            for each, values in zip(self.screened, spins, strict=True)
        ]
        tables = [
            hamming.setting_overlaps(
                shots[i], None if i == j else shots[j], self.masks, self.widest
            )
            for i, j in pairs
        ]
        if self.theory is not None:
            settings = self.screened[0].settings
            settings = settings if whole else settings[block or 0]
            control = hamming.theory_overlaps(self.theory, settings, self.masks)
            tables = [controlled(table, control) for table in tables]
        return tables[0] if len(tables) == 1 else np.hstack(tables)

    @cached_property
    def thinned(self) -> Experiment:
        """Enough of the experiment to show how the values respond to a calibration's error."""
        if self.across or self.pooled or self.has_wrong_pulses:
            return self
        kept = np.arange(len(self.record)) % np.clip(len(self.record) // 48, 1, 10) == 0
        return replace(self, screened=tuple(s.select(kept) for s in self.screened), theory=None)

    def setting_tails(self) -> Tails:
        """The tails that come from drawing the settings. Pooled bases have none."""
        drawn = [each for each in self.screened if not (each.pooled and self.across)]
        if not drawn:
            return Tails()
        fewest = min(len(each.record) for each in drawn)
        return Tails.of_settings(self.widths, fewest, any(each.pauli for each in drawn))

    def tails(self, first: int = 0, second: int = 0) -> Tails:
        """The tails of the overlap of two of the records, or of a purity if they are the same.

        Their floor is the second-order term of Hoeffding's variance for uniform outcomes.
        """
        a, b = (self.screened[i].record.shots.astype(float) for i in (first, second))
        same, widths = first == second, np.minimum(self.widths, 300)
        tails = self.setting_tails()
        if not self.across:
            pairs = a * (a - 1) / 2 if same else a * b
            noise = (2.5**widths - 1.5**widths) * np.mean(1 / pairs) / len(a)
            # Every string adds to a purity, so the settings that were not drawn hide no deficit.
            below = 0.0 if same and self.theory is None else np.inf
            return replace(tails, below=below, floor=np.sqrt(noise))
        # A string's square v, from n shots, has the variance 4 v / n; n is about N / 3^k.
        step = 4 * 1.5**widths / min(a.sum(), b.sum())
        if all(self.screened[i].pooled for i in (first, second)):
            # An overlap is linear in each record's values, and can lie on either side.
            return Tails(step, below=0.0, floor=step) if same else Tails(step / 2, floor=step)
        # Each setting enters both factors of a product of shadows, so a part hides twice as well.
        tails = replace(tails, step=2 * tails.step, rarity=2 * tails.rarity)
        floor = np.sqrt((1 + same) * (7.0**widths - 1) / a.sum() / b.sum())
        if same and (step > tails.step).all():
            tails = Tails(step)
        return replace(tails, below=0.0 if same else np.inf, floor=floor)

    def overlap_estimate(
        self, moments: Moments, first: int = 0, second: int = 0
    ) -> Estimate[np.ndarray]:
        """The overlaps of two of the records, or the purities if they are the same."""
        moments = replace(moments, value=np.where(self.widths > self.widest, np.inf, moments.value))
        tails, same = self.tails(first, second), first == second
        stderr = tails.stderr(moments)
        found = estimate(
            moments, tails, self.pair_methods(), self.reasons(moments.value, stderr, tails, same)
        )
        both = self.screened[first], self.screened[second]
        if self.across and any(each.has_bases and not each.random for each in both):
            found = self._with_missing_strings(found, first, second)
        if (moments.value > 1.05 + 8 * stderr).any():
            found = found.discredited(f"a purity or overlap lies {resolution.ABOVE_ONE}")
        return self.vetted(found)

    def vetted(self, found: Estimate) -> Estimate:
        """Discredit the estimates of subsystems that a fault in the shots spoils."""
        for each in self.screened:
            if each.faults:
                causes = each.causes(self.masks)
                found = found.discredited(causes if len(causes) > 1 else causes[0])
        return found

    def _with_missing_strings(self, found: Estimate, first: int, second: int) -> Estimate:
        """Add the worst case of the strings that chosen bases leave out: 2^-k for each."""
        slack, reasons = np.zeros(len(self.masks)), found.reasons.copy()
        reasons[self.widths > self.widest] = (
            "the bases are not random, and such bases give a purity or overlap on at most "
            f"{self.widest} qubits"
        )
        for qubits, positions, served in hosts(self.masks, self.widest, join=self._joins):
            counts = [self.batches[i].shots_per_string(qubits) for i in (first, second)]
            unseen = np.min([c for c in counts if c is not None], axis=0) <= (first == second)
            for position, mask in zip(positions, served, strict=True):
                absent = shadows.within(unseen, mask)
                slack[position] = absent.sum() / 2 ** mask.bit_count()
                if slack[position] > 2 * found.stderr[position]:
                    reasons[position] = resolution.missing_from_tensor(
                        absent, qubits_of(self.masks[position]), self.record.num_qubits
                    )
        value = np.where(np.isfinite(found.value), found.value, 0)
        below = 0.0 if first == second else np.minimum(slack, np.maximum(value, 0))
        return found.replace(reason=reasons, slack=(below, np.clip(1 - value, 0, slack)))

    def reasons(
        self, value: np.ndarray, stderr: np.ndarray, tails: Tails, faint: bool = False
    ) -> np.ndarray:
        """Why each value is unresolved, or "". With ``faint``, they must also differ from 0."""
        value, stderr, widths, floor, blind, step = np.broadcast_arrays(
            value, stderr, self.widths, tails.floor, tails.blind_spot(), tails.step
        )
        noisy = (stderr > resolution.MAX_STDERR) | (faint & (value <= 2 * stderr))
        reasons = np.full(value.shape, "", object)
        chosen = np.flatnonzero(noisy | (blind > resolution.MAX_BLIND_SPOT))
        if not len(chosen):
            return reasons
        known, floor = np.isfinite(stderr[chosen]), floor[chosen]
        error = np.where(known, np.maximum(stderr[chosen], floor), floor)
        size = np.where(known, np.maximum(value[chosen], error), 1)
        goal = resolution.rounded_up(np.clip(size / 4, 1e-9, 0.1))
        # Shot noise falls as 1 / shots, and the scatter of the settings as 1 / sqrt(settings).
        pooled = self.screened[0].pooled
        by_shots = noisy[chosen] & (2 * floor >= error) & (error > goal)
        factor = np.where(
            by_shots, error / goal, np.maximum((error / goal) ** 2, 16 * step[chosen])
        )
        shots = (by_shots & (not self.across)) | pooled
        needed = np.where(shots, self.record.shots.mean(), len(self.record)) * np.maximum(factor, 2)
        needed = resolution.rounded_up(needed)
        facts = zip(widths[chosen].tolist(), shots.tolist(), needed, goal, strict=True)
        texts: dict[tuple[int, bool, float, float], str] = {}
        reasons[chosen] = [
            texts.get(fact) or texts.setdefault(fact, resolution.too_few(*fact)) for fact in facts
        ]
        if self.has_wrong_pulses:
            reasons[chosen] += f", but {resolution.WRONG_PULSES}"
        return reasons


_UNPAIRED = (
    "one shot per setting gives a purity only from 4 or more settings with known unitaries; take "
    "more settings or at least 2 shots in each, and load the record with its settings"
)
