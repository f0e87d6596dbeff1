"""Claims that a fidelity reaches a minimum, and the rules by which one is granted.

A default verdict assumes nothing that the shots cannot check. A calibration is such an assumption,
and so are a steady device and exact pulses.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial

import numpy as np

from qmlcp import estimators
from qmlcp.certificates.variants import usable_calibration
from qmlcp.certificates.verdict import MORE, Question, Verdict, judge
from qmlcp.errors import InputError
from qmlcp.estimators.assumptions import MEANINGS
from qmlcp.estimators.checks.faults import sampled_spins
from qmlcp.estimators.checks.screening import screen
from qmlcp.estimators.drift import Drift, drift, halves
from qmlcp.estimators.fidelities.pulse_bias import pair_bias, target_bias
from qmlcp.estimators.uncertainty.resolution import ABOVE_ONE
from qmlcp.records import Estimate, LocalSettings, Record, arrays
from qmlcp.report import notation
from qmlcp.report.document import estimate_entries
from qmlcp.states.state import State
from qmlcp.states.targets import PURE
from qmlcp.states.views import ChosenQubits

_NOT_THE_WHOLE = "This is no verdict on the whole state: it leaves open"
_ASSUME = (
    f"If you trust that {MEANINGS['calibration']}, assume 'calibration' to be judged by the "
    "corrected value. To count readout errors as the state's own, use the raw option."
)
_CALIBRATE = (
    "Measure a new run with more settings and a larger calibration, and assume 'calibration' if "
    "you trust it. To count readout errors as the state's own, use the raw option."
)
_FLIP = (
    "Measure again in settings that also ask for the other reading, such as the default ones or "
    "those of --ensemble target, or give the record a calibration."
)
_TUNE = "Calibrate the pulses before the readout, which are off, and measure a new run."

# Past this mean spin, under one shot in 20 should read the other way: too few to test a readout.
_ONE_SIDED = 0.9


@dataclass(frozen=True)
class Claim:
    """A quantity to judge, and how to estimate it from the records or from parts of them.

    Attributes:
        estimator: takes the records, and whether to correct each from its calibration.
        corrects: whether each record has a calibration to use.
        noise: works out what coin flips would score.
        like: whether correcting treats the records alike.
        ratio: whether it is F_max, which readout errors can raise as well as lower.
        leaves_open: what a pass does not show.
        untested: works out the qubits on which a stuck readout would go unseen.
        pulse_bias: works out how much of the uncorrected value is due to the measuring pulses.
        cannot_fail: why no fail is given, if so.
        source: the claim whose test for drift it shares, if it was made by ``against``.
    """

    name: str
    records: Sequence[Record]
    question: Question
    estimator: Callable[[Sequence[Record], Sequence[bool]], Estimate[float]]
    corrects: Sequence[bool]
    noise: Callable[[], float]
    like: bool = True
    ratio: bool = False
    leaves_open: str = ""
    untested: Callable[[], list[int]] = list
    pulse_bias: Callable[[Estimate[float]], Estimate[float] | None] = lambda found: None
    cannot_fail: str = ""
    source: Claim | None = None

    @cached_property
    def measured(self) -> Estimate[float]:
        """The estimate without any correction."""
        return self._uncorrected(self.records)

    @cached_property
    def corrected(self) -> Estimate[float] | None:
        """The estimate with each calibration that there is, or None if there is none."""
        return self.estimator(self.records, self.corrects) if any(self.corrects) else None

    @property
    def judged(self) -> Estimate[float]:
        """The estimate that the verdict goes by."""
        trusted = self.question.trusts_calibration and self.like
        return self.corrected if trusted and self.corrected is not None else self.measured

    @cached_property
    def drift(self) -> Drift | None:
        """The test for drift, of local quantities and of this one."""
        if self.source is not None:
            return self.source.drift
        name = self.name.replace("The ", "the ", 1)
        return drift(*self.records, judged=self._uncorrected, name=name)

    @cached_property
    def verdict(self) -> Verdict | None:
        """The answer to the question, or None if it names no minimum."""
        if (least := self.question.min_fidelity) is None:
            return None
        verdict = self._weighed()
        if verdict.outcome != "unresolved" and least > 0:
            verdict = self._unless_overrotated(verdict)
        if verdict.outcome == "unresolved" and any(map(_needs_tuning, self.records)):
            verdict = verdict.advising(_TUNE)
        if verdict.outcome == "fail" and self.cannot_fail:
            verdict = verdict.doubted(self.cannot_fail, "Load each record with its settings.")
        if verdict and least > 0 and (qubits := self.untested()):
            remark = (
                f"But the run hardly tests both readings of {notation.named_qubits(qubits)}, so a "
                "readout that is stuck would pass too."
            )
            verdict = verdict.doubted(remark, _FLIP)
        if verdict and (noise := self.noise()) >= least > 0:
            remark = f"But coin flips would score {noise:.3f} there and pass too."
            verdict = verdict.doubted(remark, "Judge more qubits, or raise the minimum.")
        if verdict and self.drift is not None:
            verdict = self._in_both_halves(verdict, self.drift.found)
        if verdict and self.leaves_open:
            verdict = verdict.noting(self.leaves_open)
        if self.reversal:
            advice = "Check the bit order of the files, and the qubit order of the target."
            verdict = verdict.noting(self.reversal).advising(advice)
        return verdict

    @cached_property
    def reversal(self) -> str:
        """A remark, if a value that is too low would pass with the qubits in the other order."""
        least, size = self.question.min_fidelity, self.records[0].num_qubits
        if least is None or size < 2 or not self.measured.value < least:
            return ""
        if judge("", self.judged, self.question):
            return ""
        # A misfit widens the errors, so it can turn such a fail into no verdict.
        misfit = any(screen(record, ()).misfits for record in self.records)
        if not misfit and self.measured.interval(self.question.confidence)[1] >= least:
            return ""
        for what, record in _reversals(self.records[-1], against_target=len(self.records) == 1):
            other = replace(self, records=[*self.records[:-1], record])
            with suppress(InputError):
                if judge("", other.judged, self.question):
                    return f"With {what} it would be {self._concise(other.judged)} and pass."
        return ""

    def against(self, minimum: float) -> Claim:
        """The same claim with another minimum. It shares the estimates, and tries no reversal."""
        claim = replace(self, question=replace(self.question, min_fidelity=minimum), source=self)
        vars(claim).update(measured=self.measured, corrected=self.corrected, reversal="")
        return claim

    def _uncorrected(self, records: Sequence[Record]) -> Estimate[float]:
        return self.estimator(records, [False] * len(records))

    def _unless_overrotated(self, verdict: Verdict) -> Verdict:
        """A verdict must hold with the fitted error of the pulses taken out, however small."""
        found, level = self.measured, self.question.confidence
        # An upper bound rests on a single qubit, whose noise hides what its pulses can add.
        applies = self.judged is found and (verdict or not found.slack)
        if not applies or (bias := self.pulse_bias(found)) is None:
            return verdict
        side = 0 if verdict else 1
        centre = found.limits[side]
        reach = np.hypot(found.interval(level)[side] - centre, np.ptp(bias.interval(level)) / 2)
        end = centre - bias.value + (-reach if verdict else reach)
        if (end >= verdict.min_fidelity) == bool(verdict):
            return verdict
        remark = (
            "But with the error of the pulses before the readout fitted to the shots, the interval "
            f"reaches {end:.3f}."
        )
        return verdict.doubted(remark, MORE)

    def _weighed(self) -> Verdict:
        """The verdict of the uncorrected and the corrected value together."""
        verdict, corrected = judge(self.name, self.judged, self.question), self.corrected
        if corrected is None:
            return verdict
        if self.judged is corrected:
            return self._unless_overcorrected(verdict, corrected)
        other, value = judge(self.name, corrected, self.question), self._concise(corrected)
        if verdict.outcome == "fail" and other.outcome == "fail":
            return verdict.noting(f"Corrected for readout errors it is {value}, and too low still.")
        if verdict:
            if other or not self.like or not (self.ratio or self._is_lowered(corrected)):
                return verdict
            remark = f"But readout errors may have raised it: corrected for them it is {value}."
            return verdict.doubted(remark, _ASSUME if other.outcome == "fail" else _CALIBRATE)
        if verdict.outcome == "unresolved" and not (other and self.like):
            return verdict
        advice = _ASSUME if other else _CALIBRATE
        if not self.like:
            remark = "Only one record has a calibration, and readout errors may explain the gap."
            advice = "Calibrate both records, or compare them raw."
        elif corrected.resolved or corrected.slack:
            remark = f"Readout errors may have lowered it: corrected for them it is {value}."
        else:
            remark = f"Readout errors may explain the gap, but once corrected {corrected.reason}."
        return self._unless_overcorrected(verdict.doubted(remark, advice), corrected)

    def _unless_overcorrected(self, verdict: Verdict, corrected: Estimate[float]) -> Verdict:
        low = corrected.interval(self.question.confidence)[0]
        if not self.like or (low <= 1 and ABOVE_ONE not in str(corrected.reason)):
            return verdict
        remark = "But no state lies above 1, so the calibration overcorrects."
        return verdict.doubted(remark, "Calibrate again, or ignore it with the raw option.")

    def _is_lowered(self, corrected: Estimate[float]) -> bool:
        """Hausman's test: the two share their shots, so only the added variance parts them."""
        added = max(corrected.stderr**2 - self.measured.stderr**2, 0)
        return self.measured.value - corrected.value > 2 * added**0.5

    def _in_both_halves(self, verdict: Verdict, orders: Sequence[str]) -> Verdict:
        for order in orders:
            for which, records in zip(
                ("first", "second"), halves(self.records, order), strict=True
            ):
                half = replace(self, records=records)
                try:
                    passed, value = half._weighed(), self._concise(half.judged)
                except InputError:
                    passed, value = None, notation.UNRESOLVED
                if not passed:
                    remark = (
                        f"But the device drifted, and in the {which} half of the {order} it is "
                        f"{value}, which does not pass."
                    )
                    return verdict.doubted(remark, "Measure again once the device is steady.")
        return verdict.noting("The device drifted, and both halves pass.") if orders else verdict

    def _concise(self, estimate: Estimate[float]) -> str:
        """The value, or the interval where only that is known."""
        entry = estimate_entries(estimate, self.question.confidence)
        if estimate.resolved or None in entry["interval"]:
            return notation.concise(entry)
        return f"in the range {notation.interval(entry)}"


def target_claim(record: Record, target: State, qubits: list[int], question: Question) -> Claim:
    """The fidelity to a pure target, or F_max to one that is mixed on ``qubits``."""
    purity = target.purities([qubits])[0]
    # Whether to correct is the claim's own choice.
    others = [name for name in question.assume if name != "calibration"]
    pure = partial(estimators.fidelity, assume=others)
    function = pure if purity > PURE else estimators.max_fidelity
    claim = Claim(
        "The fidelity to the target" if purity > PURE else "F_max to the target",
        [record],
        question,
        lambda records, corrects: function(
            records[0], target, qubits, theory=target, calibration=corrects[0]
        ),
        [usable_calibration(record, question.raw)[0]],
        noise=lambda: 0.5 ** len(qubits) / purity,
        ratio=purity <= PURE,
        untested=cache(partial(_one_sided, record, target, qubits)),
        pulse_bias=cache(partial(target_bias, record, target, qubits)),
    )
    if claim.ratio and isinstance(target, ChosenQubits) and target.whole.num_qubits > len(qubits):
        rest = "the target's qubits that were not measured, and any entanglement with them"
        claim = replace(claim, leaves_open=f"{_NOT_THE_WHOLE} {rest}.")
    return _on_subsystem(claim, qubits, "target" if claim.ratio else None)


def pair_claim(a: Record, b: Record, qubits: list[int], question: Question) -> Claim:
    """F_max between two records. An ideal simulator needs no calibration to count as corrected."""
    corrects = [usable_calibration(record, question.raw)[0] for record in (a, b)]

    @cache
    def least() -> Estimate[float]:
        return min((estimators.purity(record, qubits) for record in (a, b)), key=lambda p: p.value)

    claim = Claim(
        "F_max",
        [a, b],
        question,
        lambda pair, corrects: estimators.max_fidelity(
            pair[0], pair[1], qubits, calibration=corrects
        ),
        corrects,
        noise=lambda: 1 / max(least().value * 2.0 ** len(qubits), 1),
        like=all(done or _is_ideal(r) for r, done in zip((a, b), corrects, strict=True)),
        ratio=True,
        pulse_bias=cache(partial(pair_bias, a, b, qubits)),
    )
    if a.settings is None or b.settings is None:
        remark = "But different settings would give the same, and a record does not hold its own."
        claim = replace(claim, cannot_fail=remark)
    if len(qubits) == a.num_qubits:
        return claim
    mixed = least().interval(question.confidence)[1] < 1
    return _on_subsystem(claim, qubits, "state" if mixed else None)


def _one_sided(record: Record, target: State, qubits: list[int]) -> list[int]:
    """The qubits that read the same in nearly all shots, or should, unless they are calibrated."""
    assert isinstance(record.settings, LocalSettings)
    axes = np.tensordot(record.shots / record.total_shots, record.settings.axes_on(qubits), 1)
    # A readout that gives only zeros satisfies every stabilizer of a graph state or a GHZ state.
    spins = abs(sampled_spins(record)[1].mean(axis=0))
    for qubit, axis in zip(qubits, axes, strict=True):
        if axis @ axis > _ONE_SIDED**2:
            spins[qubit] = max(spins[qubit], abs(axis @ target.pauli_tensor([qubit])[1:]))
    found = [qubit for qubit in qubits if spins[qubit] > _ONE_SIDED]
    return [] if found and usable_calibration(record, raw=False)[0] else found


def _on_subsystem(claim: Claim, qubits: list[int], mixed: str | None) -> Claim:
    """``mixed`` names what is known to be mixed on the subsystem, if anything."""
    others = sorted(set(range(claim.records[0].num_qubits)) - set(qubits))
    if not others:
        return claim
    remark = f"{_NOT_THE_WHOLE} {notation.named_qubits(others)}"
    if mixed:
        remark += f", and any entanglement with the rest, for the {mixed} is mixed here"
    return replace(
        claim,
        name=f"{claim.name} on {notation.named_qubits(qubits)}",
        leaves_open=f"{remark}.",
    )


def with_bits_reversed(record: Record) -> Record:
    """The record as the other bit order would have read it."""
    words = arrays.mirror(record.words, record.num_qubits)
    return Record.from_words(
        words, record.shots, record.num_qubits, record.settings, calibration=record.calibration
    )


def _reversals(record: Record, against_target: bool) -> Iterator[tuple[str, Record]]:
    mirrored = with_bits_reversed(record)
    whose = "each shot" if against_target else "the second record"
    yield f"the bit order of {whose} reversed", mirrored
    if isinstance(record.settings, LocalSettings):
        settings = record.settings.mirrored()
        whose = "the target's" if against_target else "the second record's"
        yield f"{whose} qubits reversed", _recalibrated(mirrored.replace(unitaries=settings))
        yield "the qubit order of the settings reversed", record.replace(unitaries=settings)


def _recalibrated(record: Record) -> Record:
    """With the calibration's qubits reversed, to follow those of the record."""
    old = record.calibration
    if old is None or not isinstance(old.settings, LocalSettings):
        return record
    new = with_bits_reversed(old).replace(unitaries=old.settings.mirrored())
    return record.replace(calibration=new)


def _needs_tuning(record: Record) -> bool:
    screened = screen(record, ())
    return not screened.faults and bool(screened.pulse_errors.any())


def _is_ideal(record: Record) -> bool:
    """Whether ``measure`` took it on a simulator without noise."""
    return record.provenance.get("simulated") is True and "noise_digest" not in record.provenance
