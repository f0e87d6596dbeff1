"""Pass, fail or unresolved, from the two-sided interval of a model-free estimate."""

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Literal

from qmlcp.errors import InputError
from qmlcp.records import Estimate
from qmlcp.report import notation
from qmlcp.report.document import estimate_entries

Outcome = Literal["pass", "fail", "unresolved"]

_WORST_FIRST = ("fail", "unresolved", "pass")


@dataclass(frozen=True)
class Verdict:
    """The answer to "is the fidelity at least ``min_fidelity``?".

    Attributes:
        outcome: "pass" if the whole interval reaches the minimum, "fail" if all of it lies below,
            and otherwise "unresolved".
        summary: the evidence, in words.
    """

    outcome: Outcome
    min_fidelity: float
    summary: str

    def __bool__(self) -> bool:
        """Only a pass is true."""
        return self.outcome == "pass"


def check_question(min_fidelity: float | None, confidence: float) -> None:
    """Refuse a threshold or a confidence level that is no fraction."""
    if min_fidelity is not None and not (isinstance(min_fidelity, Real) and 0 <= min_fidelity <= 1):
        raise InputError(
            f"the minimum fidelity must lie between 0 and 1, such as 0.9, got {min_fidelity!r}"
        )
    if not (isinstance(confidence, Real) and 0.5 <= confidence < 1):
        raise InputError(
            f"confidence must be at least 0.5 and below 1, such as 0.95, got {confidence!r}"
        )


def judge(name: str, estimate: Estimate, min_fidelity: float, confidence: float) -> Verdict:
    """The verdict on one estimate, which the summary calls ``name``.

    An unresolved estimate never passes. It fails if even its wide interval lies too low.

    >>> judge("Fidelity", Estimate(0.9, 0.01, "raw"), 0.8, 0.95).outcome
    'pass'
    """
    low, high = estimate.interval(confidence)
    entry = estimate_entries(estimate, confidence)
    interval = f"Its {notation.percent(confidence)} interval, {notation.interval(entry)},"
    facts = f"{name} is {notation.concise(entry)} ({estimate.method})."
    minimum = f"the minimum of {min_fidelity:g}"
    outcome: Outcome = "unresolved"
    if high < min_fidelity:
        outcome, summary = "fail", f"{facts} {interval} lies below {minimum}."
    elif not estimate.resolved:
        summary = f"{name} cannot be held against {minimum}: {estimate.reason}."
    elif low >= min_fidelity:
        outcome, summary = "pass", f"{facts} {interval} lies above {minimum}."
    else:
        summary = f"{facts} {interval} contains {minimum}; more settings would narrow it."
    return Verdict(outcome, float(min_fidelity), summary)


def worst(verdicts: Mapping[str, Verdict], noun: str) -> Verdict:
    """One verdict for several named ones: it passes if all do, and fails if any does."""
    name, verdict = min(verdicts.items(), key=lambda item: _WORST_FIRST.index(item[1].outcome))
    if len(verdicts) == 1:
        return verdict
    if verdict:
        summary = f"All {len(verdicts)} {noun} lie above the minimum of {verdict.min_fidelity:g}."
    else:
        passed = sum(map(bool, verdicts.values()))
        summary = f"{passed} of {len(verdicts)} {noun} passed. {name}: {verdict.summary}"
    return Verdict(verdict.outcome, verdict.min_fidelity, summary)
