"""Pass, fail or unresolved, from the two-sided interval of a model-free estimate."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from numbers import Real
from typing import Literal

import numpy as np

from qmlcp.errors import InputError
from qmlcp.estimators.assumptions import MEANINGS, Assumptions, assumed
from qmlcp.estimators.uncertainty.resolution import MAX_STDERR
from qmlcp.records import Estimate
from qmlcp.report import notation
from qmlcp.report.document import Document, estimate_entries

Outcome = Literal["pass", "fail", "unresolved"]

_WORST_FIRST = ("fail", "unresolved", "pass")

_KEEP = "Keep the record with this certificate; the same files give the same verdict."
MORE = (
    "Measure a new run with more settings or shots. Four times as many halve the error, and qmlcp "
    "plan sizes a run of random settings."
)
_FIND_THE_CAUSE = (
    "Check that the right states are compared. Then look for the cause in the figures below, or "
    "judge a few qubits at a time with the subsystem option."
)


@dataclass(frozen=True)
class Question:
    """What the user asked: "is the fidelity at least ``min_fidelity``?".

    Attributes:
        raw: whether a record's calibration is ignored.
        among: how many verdicts are reached together. Any one fails the whole, so each needs
            stronger evidence for a fail, by Bonferroni's rule.
    """

    min_fidelity: float | None
    confidence: float
    assume: tuple[str, ...] = ()
    raw: bool = False
    among: int = 1

    @classmethod
    def checked(
        cls, min_fidelity: float | None, confidence: float, assume: Assumptions, raw: bool
    ) -> Question:
        """Refuse a threshold or a confidence level that is no fraction, and unknown names."""
        if min_fidelity is not None and not (
            isinstance(min_fidelity, Real) and 0 <= min_fidelity <= 1
        ):
            raise InputError(
                f"the minimum fidelity must lie between 0 and 1, such as 0.9, got {min_fidelity!r}"
            )
        if not (isinstance(confidence, Real) and 0.5 <= confidence < 1):
            raise InputError(
                f"confidence must be at least 0.5 and below 1, such as 0.95, got {confidence!r}"
            )
        names = assumed(assume)
        if raw and "calibration" in names:
            raise InputError("raw ignores the calibration, so it cannot be assumed; leave one out")
        minimum = None if min_fidelity is None else float(min_fidelity)
        return cls(minimum, float(confidence), names, bool(raw))

    @property
    def options(self) -> Document:
        """Those that differ from the defaults, for a JSON document."""
        given: Document = {"assume": ", ".join(self.assume), "raw": self.raw}
        given["confidence"] = self.confidence != 0.95 and self.confidence
        return {name: value for name, value in given.items() if value}

    @property
    def trusts_calibration(self) -> bool:
        """Whether corrected values may decide on their own."""
        return "calibration" in self.assume


@dataclass(frozen=True)
class Verdict:
    """The answer to "is the fidelity at least ``min_fidelity``?".

    Attributes:
        outcome: "pass" if the whole interval reaches the minimum, "fail" if all of it lies below,
            and otherwise "unresolved".
        summary: the evidence, in words.
        assumed: the names of the user's assumptions.
        judged: the quantity that was held against the minimum, in words.
        advice: what to do next.
    """

    outcome: Outcome
    min_fidelity: float
    summary: str
    assumed: tuple[str, ...] = ()
    judged: str = ""
    advice: str = ""

    def __bool__(self) -> bool:
        """Only a pass is true."""
        return self.outcome == "pass"

    def noting(self, remark: str) -> Verdict:
        """With one more sentence."""
        return replace(self, summary=f"{self.summary} {remark}")

    def advising(self, advice: str) -> Verdict:
        """With other advice."""
        return replace(self, advice=advice)

    def doubted(self, remark: str, advice: str) -> Verdict:
        """Unresolved after all, for the reason that ``remark`` gives."""
        return replace(self.noting(remark), outcome="unresolved", advice=advice)

    @property
    def assumptions(self) -> str:
        """What was assumed, in words."""
        meanings = "; and that ".join(MEANINGS[name] for name in self.assumed)
        return f"That {meanings}." if meanings else "Nothing that the shots cannot check."

    @property
    def entry(self) -> Document:
        """The verdict in a JSON document."""
        return vars(self) | {"assumed": list(self.assumed), "assumptions": self.assumptions}


def judge(name: str, estimate: Estimate[float], question: Question) -> Verdict:
    """The verdict on one estimate, which the summary calls ``name``.

    An estimate that the data are too few to resolve never passes, but one that missing strings
    leave between bounds can. Either fails if even its wide interval lies too low.

    >>> judge("Fidelity", Estimate(0.9, 0.01, "raw"), Question(0.8, 0.95)).outcome
    'pass'
    """
    assert question.min_fidelity is not None
    least, confidence = question.min_fidelity, question.confidence
    low, high = estimate.interval(confidence)
    entry = estimate_entries(estimate, confidence)
    bounded = estimate.slack > 0 and estimate.stderr <= MAX_STDERR
    facts = f"{name} is {notation.concise(entry, beside_interval=True)}."
    if not estimate.resolved:
        facts = f"{name} is {'bounded' if bounded else 'unresolved'}: {estimate.reason}."
    facts += f" Its {notation.percent(confidence)} interval, {notation.interval(entry)},"
    minimum = f"the minimum of {least:g}"
    judged = f"{name} ({estimate.method})."
    verdict = partial(Verdict, min_fidelity=least, assumed=question.assume, judged=judged)
    more = MORE
    if high < least:
        if estimate.interval(1 - (1 - confidence) / question.among)[1] < least:
            return verdict("fail", summary=f"{facts} lies below {minimum}.", advice=_FIND_THE_CAUSE)
        summary = f"{facts} lies below {minimum}, but one of {question.among} may do so by chance."
    elif not (estimate.resolved or bounded):
        summary = f"{name} cannot be held against {minimum}: {estimate.reason}."
        if not np.isfinite([low, high]).any():
            more = "Remove that cause, and certify again."
    elif low >= least:
        return verdict("pass", summary=f"{facts} lies above {minimum}.", advice=_KEEP)
    else:
        summary = f"{facts} contains {minimum}."
        if estimate.slack and not estimate.resolved:
            more = "More shots alone do not close bounds. Measure in more settings, and in any "
            more += "bases that are missing."
    return verdict("unresolved", summary=summary, advice=more)


def worst(verdicts: Mapping[str, Verdict], noun: str) -> Verdict:
    """One verdict for several named ones: it passes if all do, and fails if any does."""
    name, verdict = min(verdicts.items(), key=lambda item: _WORST_FIRST.index(item[1].outcome))
    if len(verdicts) == 1:
        return verdict
    if verdict:
        summary = f"All {len(verdicts)} {noun} lie above the minimum of {verdict.min_fidelity:g}."
    else:
        passed = sum(map(bool, verdicts.values()))
        summary = f"{passed} of {len(verdicts)} {noun} passed."
    return replace(verdict, summary=f"{summary} {name}: {verdict.summary}")
