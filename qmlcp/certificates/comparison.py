"""``compare``: F_max between records, as from different devices."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations

import numpy as np

from qmlcp import estimators
from qmlcp.certificates.certificate import default_label, subsystem_option
from qmlcp.certificates.claims import Claim, pair_claim
from qmlcp.certificates.sections.calibrated import calibrated_block
from qmlcp.certificates.sections.checks import drift_entry, drift_warnings, record_warnings
from qmlcp.certificates.sections.learned import (
    ModelChoice,
    choose_model,
    learned_block,
    model_entry,
    model_notes,
)
from qmlcp.certificates.variants import distinct, usable_calibration, variant_entries
from qmlcp.certificates.verdict import Question, Verdict, worst
from qmlcp.errors import InputError
from qmlcp.estimators.assumptions import Assumptions
from qmlcp.estimators.entropies import symmetric_matrix
from qmlcp.models.prediction import Prediction
from qmlcp.progress import task
from qmlcp.records import Estimate, Record, Subsystem, subsystem_qubits
from qmlcp.records.record import require_record
from qmlcp.report import notation
from qmlcp.report.document import Document, best, estimate_entries, header, measured, record_entry
from qmlcp.report.layout import (
    BRACKETS,
    Block,
    Layout,
    Rows,
    arranged,
    measured_table,
    method_note,
    unresolved_note,
    with_column,
)
from qmlcp.report.notation import concise, printable
from qmlcp.report.result import Reportable
from qmlcp.wording import qubit_ranges

Pair = tuple[int, int]


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Reportable):
    """What ``compare`` found. Print it, or save it with ``to_json`` or ``to_html``.

    Attributes:
        verdict: whether every pair reaches ``min_fidelity``, or None if none was given.
        qubits: the qubits compared.
        claims: the estimates and the verdict of each pair (i, j) with i < j.
        purities: of ``qubits`` in each record, corrected if its calibration is assumed.
        predictions: the learned model's answer for each pair; empty if there was no model.
    """

    records: Sequence[Record]
    labels: list[str]
    question: Question
    verdict: Verdict | None
    qubits: list[int]
    claims: Mapping[Pair, Claim]
    purities: list[Estimate[float]]
    predictions: Mapping[Pair, Prediction]

    @property
    def max_fidelity(self) -> Estimate[np.ndarray]:
        """(records, records): what each pair's verdict judges."""
        judged = Estimate.joined([claim.judged for claim in self.claims.values()])
        return symmetric_matrix(judged, len(self.records), 1.0)

    @cached_property
    def warnings(self) -> list[str]:
        """What a reader must know before trusting the figures."""
        warnings = [
            f"{label}: {text}"
            for label, record in zip(self.labels, self.records, strict=True)
            for text in (
                *record_warnings(record),
                *usable_calibration(record, self.question.raw)[1],
            )
        ]
        for (i, j), claim in self.claims.items():
            texts = drift_warnings(claim.drift)
            if any(claim.corrects) and not claim.like:
                texts.append("Only one has a calibration, so both are compared uncorrected.")
            if claim.cannot_fail:
                texts.append("It cannot be checked that they share their settings.")
            warnings += [f"{self.labels[i]} and {self.labels[j]}: {text}" for text in texts if text]
        return warnings

    def _build_document(self) -> Document:
        confidence = self.question.confidence
        return header("comparison", confidence) | {
            "verdict": None if self.verdict is None else self.verdict.entry,
            "warnings": self.warnings,
            "options": self.question.options | subsystem_option(self.qubits, self.records[0]),
            "qubits": self.qubits,
            "pairs": [self._pair(pair, claim) for pair, claim in self.claims.items()],
            "records": [
                {"label": label, "purity": estimate_entries(purity, confidence)}
                | record_entry(record)
                for label, purity, record in zip(
                    self.labels, self.purities, self.records, strict=True
                )
            ],
        }

    def _pair(self, pair: Pair, claim: Claim) -> Document:
        values = {"raw": claim.measured, "corrected": claim.corrected if claim.like else None}
        answer = self.predictions.get(pair)
        if answer is not None and answer.max_fidelity is not None:
            values["learned"] = answer.max_fidelity[len(self.qubits) - 1]
        return {
            "records": list(pair),
            "outcome": None if claim.verdict is None else claim.verdict.outcome,
            **variant_entries("max_fidelity", distinct(values), self.question),
            "drift": drift_entry(claim.drift, self.question.confidence),
            "model": answer and model_entry(answer),
        }

    @staticmethod
    def arrange(document: Document) -> Layout:
        records, pairs = document["records"], document["pairs"]
        labels = [printable(record["label"]) for record in records]
        names = [" and ".join(labels[i] for i in pair["records"]) for pair in pairs]
        judged = [best(pair, "max_fidelity") for pair in pairs]
        column = [["Records"], *([name] for name in names)]
        entries = [measured(pair, "max_fidelity") for pair in pairs]
        corrected = [pair.get("max_fidelity_corrected") for pair in pairs]
        notes = [f"F_max is 1 for equal states and 0 for orthogonal ones. {BRACKETS}"]
        notes += [method_note(entries), *unresolved_note(zip(names, entries, strict=True))]

        def table(shown: Sequence[Document | None]) -> Rows:
            """With the verdicts beside the values that they judge."""
            values = [concise(e, beside_interval=True) if e else "" for e in shown]
            level = f"{notation.percent(document['confidence'])} interval"
            rows = with_column(column, "F_max", values)
            rows = with_column(rows, level, [notation.interval(e) if e else "" for e in shown])
            outcomes = [
                pair["outcome"] if entry is chosen else None
                for pair, entry, chosen in zip(pairs, shown, judged, strict=True)
            ]
            return with_column(rows, "Verdict", outcomes)

        learned = measured_table(column, pairs, {"max_fidelity_learned": "F_max"})
        purities = [["Record", "Purity", "Size"]] + [
            [label, concise(record["purity"]), notation.size(record)]
            for label, record in zip(labels, records, strict=True)
        ]
        methods = [record["purity"]["method"] for record in records]
        said = [f"Purity: {methods[0]}."]
        if len(set(methods)) > 1:
            said = [f"Purity of {label}: {m}." for label, m in zip(labels, methods, strict=True)]
        plots = {"fidelity_matrix": "The judged F_max of each pair. Unresolved pairs are grey."}
        known = [i for i, entry in enumerate(judged) if entry["resolved"]]
        lowest = min(known, key=lambda i: judged[i]["value"], default=0)
        summary = f"F_max between {names[lowest]} is {concise(judged[lowest])}"
        summary += f" ({judged[lowest]['method']})."
        return arranged(
            document,
            f"Comparison: {names[0]}"
            if len(pairs) == 1
            else f"Comparison of {len(labels)} records",
            notation.named_qubits(document["qubits"]),
            f"{summary} That is the lowest resolved." if len(known) > 1 else summary,
            [
                Block("Cross-platform fidelity", [table(entries)], notes, plots),
                Block("Records", [purities], said),
                calibrated_block([table(corrected)], corrected),
                learned_block(learned, model_notes(zip(names, pairs, strict=True))),
            ],
            [(record["label"], record) for record in records],
        )


@task("Comparing")
def compare(
    *records: Record | Sequence[Record],
    min_fidelity: float | None = None,
    confidence: float = 0.95,
    subsystem: Subsystem = None,
    assume: Assumptions = (),
    raw: bool = False,
    model: ModelChoice = "auto",
    labels: Sequence[str] | None = None,
) -> Comparison:
    """Estimate F_max = Tr(rho sigma) / max(Tr rho^2, Tr sigma^2) for every pair of records.

    The records are given one by one or in a list. Shared settings give the smallest errors. With
    ``min_fidelity``, the verdict passes if every pair does. ``labels`` name the records, and the
    other options are those of ``certify``. A pair is corrected only if both records can be.

    >>> from qmlcp.simulation import XYChain, evolve
    >>> early, late = evolve(XYChain([400.0, 400.0]), [0, 2e-3])
    >>> a = early.measure(num_settings=200, num_shots=100, seed=1)
    >>> compare(a, late.measure(ensemble=a, num_shots=100), min_fidelity=0.8).verdict.outcome
    'fail'
    """
    groups: list = [each if isinstance(each, list | tuple) else [each] for each in records]
    listed = [require_record(record) for group in groups for record in group]
    if len(listed) < 2:
        raise InputError(f"a comparison needs at least 2 records, got {len(listed)}")
    names = distinct_labels(listed, labels)
    for record in listed:
        record.local_settings("a comparison")
    qubits = sorted(subsystem_qubits(subsystem, listed[0].num_qubits))
    pairs = list(combinations(range(len(listed)), 2))
    question = replace(Question.checked(min_fidelity, confidence, assume, raw), among=len(pairs))
    claims = {(i, j): pair_claim(listed[i], listed[j], qubits, question) for i, j in pairs}
    for claim in claims.values():
        # Records that cannot be compared are refused here, and not when the result is first shown.
        _ = claim.measured
    verdicts = {
        printable(f"{names[i]} and {names[j]}"): claim.verdict
        for (i, j), claim in claims.items()
        if claim.verdict is not None
    }
    corrects = [question.trusts_calibration and usable_calibration(r, raw)[0] for r in listed]
    return Comparison(
        records=listed,
        labels=names,
        question=question,
        verdict=worst(verdicts, "pairs") if verdicts else None,
        qubits=qubits,
        claims=claims,
        purities=[
            estimators.purity(record, qubits, calibration=corrected)
            for record, corrected in zip(listed, corrects, strict=True)
        ],
        predictions=_predictions(model, listed, pairs, qubits, assume),
    )


def distinct_labels(records: Sequence[Record], labels: Sequence[str] | None) -> list[str]:
    """A name for each record, numbered if two would be the same."""
    defaults = [default_label(require_record(record)) or "record" for record in records]
    names = defaults if labels is None else [str(label) for label in labels]
    if isinstance(labels, str) or len(names) != len(records):
        raise InputError(f"labels must be a list of {len(records)} names, got {labels!r}")
    if len(set(names)) == len(names):
        return names
    return [f"{name} {number}" for number, name in enumerate(names, 1)]


def _predictions(
    model: ModelChoice,
    records: Sequence[Record],
    pairs: list[Pair],
    qubits: list[int],
    assume: Assumptions,
) -> dict[Pair, Prediction]:
    network = choose_model(model, records[0].num_qubits)
    if network is None:
        return {}
    if qubits[-1] >= len(qubits):
        reason = f"it predicts only for qubits 0 to k, not for {qubit_ranges(qubits)}"
        return dict.fromkeys(pairs, Prediction(network.name, reason=reason))
    return {(i, j): network.predict_pair(records[i], records[j], assume=assume) for i, j in pairs}
