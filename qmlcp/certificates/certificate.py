"""``certify``: everything that one record says of the state behind it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from qmlcp import estimators, wording
from qmlcp.certificates.claims import target_claim
from qmlcp.certificates.remedies import phase_warnings, remedy
from qmlcp.certificates.sections import SECTIONS, Checks, Entropies, Fidelities
from qmlcp.certificates.sections.fidelities import target_facts
from qmlcp.certificates.sections.learned import ModelChoice, choose_model
from qmlcp.certificates.sections.section import Section, Subject
from qmlcp.certificates.variants import trusted, usable_calibration
from qmlcp.certificates.verdict import Question, Verdict
from qmlcp.errors import InputError
from qmlcp.estimators.assumptions import Assumptions
from qmlcp.estimators.drift import Drift
from qmlcp.models.prediction import Prediction
from qmlcp.progress import counted, task
from qmlcp.records import Estimate, Record, Subsystem, subsystem_qubits
from qmlcp.records.record import require_record
from qmlcp.report import notation
from qmlcp.report.document import Document, best, chosen_row, header, judged_fidelity, record_entry
from qmlcp.report.layout import Layout, arranged
from qmlcp.report.notation import concise, printable
from qmlcp.report.result import Reportable
from qmlcp.states.state import State
from qmlcp.states.targets import circuit_qubits, target_for
from qmlcp.states.views import ChosenQubits

if TYPE_CHECKING:
    from qmlcp.states.targets import StateLike

_NO_UNITARIES = "a fidelity needs the unitaries or Pauli bases, and the record has none"

_Section = TypeVar("_Section", bound=Section)


@dataclass(frozen=True, eq=False, repr=False)
class Certificate(Reportable):
    """What ``certify`` found. Print it, or save it with ``to_json`` or ``to_html``.

    Attributes:
        verdict: the answer to ``min_fidelity``, or None if none was given.
        sections: those that apply to the record.
    """

    subject: Subject
    label: str | None
    verdict: Verdict | None
    sections: list[Section]

    def section(self, kind: type[_Section]) -> _Section | None:
        """The section of that kind, if it applies."""
        return next((each for each in self.sections if isinstance(each, kind)), None)

    @property
    def purities(self) -> Mapping[str, Estimate[np.ndarray]]:
        """The purity of each prefix, then of any other subsystem that was chosen, by variant.

        The variants are "raw", "with_theory" if there is a target, and "corrected" if there is a
        calibration.
        """
        return found.purities if (found := self.section(Entropies)) else {}

    @property
    def purity(self) -> Estimate[np.ndarray]:
        """The best of ``purities``, which is corrected only if the calibration is assumed."""
        return trusted(self.purities, self.subject.question)

    @property
    def entropy(self) -> Estimate[np.ndarray]:
        """The Renyi-2 entropies of ``purity``, in bits."""
        return estimators.entropy_of(self.purity)

    @property
    def fidelities(self) -> Mapping[str, Estimate[float]]:
        """Tr(rho sigma) on the chosen qubits, by variant; empty without a target."""
        return found.fidelities if (found := self.section(Fidelities)) else {}

    @property
    def fidelity(self) -> Estimate[float] | None:
        """What a verdict judges: the fidelity to a pure target, or F_max to a mixed one."""
        return None if self.subject.claim is None else self.subject.claim.judged

    @property
    def drift(self) -> Drift | None:
        """The test for drift, or None if the run is too short for one."""
        return found.drift if (found := self.section(Checks)) else None

    @property
    def prediction(self) -> Prediction | None:
        """The learned model's answer, or None if there was no model."""
        return self.subject.prediction

    @cached_property
    def warnings(self) -> list[str]:
        """What a reader must know before trusting the figures."""
        found = [text for section in self.sections for text in section.warnings(self.subject)]
        return [*found, *_option_warnings(self.subject)]

    def _build_document(self) -> Document:
        subject = self.subject
        document = header("certificate", subject.question.confidence) | {
            "label": self.label,
            "verdict": None if self.verdict is None else self.verdict.entry,
            "warnings": self.warnings,
            "options": subject.question.options | subsystem_option(subject.qubits, subject.record),
            "record": record_entry(subject.record),
            "qubits": subject.qubits,
        }
        for kind in SECTIONS:
            section = self.section(kind)
            document |= kind.ABSENT if section is None else section.entries(subject)
        return document

    @staticmethod
    def arrange(document: Document) -> Layout:
        row, label = chosen_row(document), document["label"]
        purity = best(row, "purity")
        summary = (
            f"The purity of {notation.named_qubits(row['qubits'])} is {concise(purity)}, and the "
            f"Renyi-2 entropy in bits is {concise(best(row, 'entropy'))} ({purity['method']})."
        )
        known = [each for each in document["subsystems"] if best(each, "entropy")["resolved"]]
        if known and not purity["resolved"]:
            widest = max(known, key=lambda each: len(each["qubits"]))
            summary += (
                f" The widest resolved is {notation.named_qubits(widest['qubits'])}, with an "
                f"entropy of {concise(best(widest, 'entropy'))}."
            )
        if document["target"]:
            name = "The fidelity" if document["target"]["pure"] else "F_max"
            summary += f" {name} to the target is {concise(judged_fidelity(document))}."
        title = "Certificate" if label is None else f"Certificate: {printable(label)}"
        blocks, record = [kind.block(document) for kind in SECTIONS], document["record"]
        size, gates = notation.size(record), record["provenance"].get("two_qubit_gates")
        if isinstance(gates, int):
            size += f", prepared by {wording.count(gates, 'two-qubit gate')}"
        facts = target_facts([document])
        return arranged(document, title, size, summary, blocks, [(label, record)], facts)


def certify(
    record: Record,
    *,
    target: StateLike | None = None,
    min_fidelity: float | None = None,
    confidence: float = 0.95,
    subsystem: Subsystem = None,
    assume: Assumptions = (),
    raw: bool = False,
    model: ModelChoice = "auto",
    label: str | None = None,
) -> Certificate:
    """Estimate how mixed and how entangled a record's state is, and how close to a target.

    Args:
        target: the intended state of all the record's qubits: a circuit, a Qiskit state, an array
            or a simulated state. It also lowers the variance of the estimates, and adds no bias.
        min_fidelity: ask for a verdict: is the fidelity to the target at least this?
        confidence: the level of every two-sided interval, and so of the verdict.
        subsystem: the qubits that the fidelity and the verdict concern, by default all.
        assume: what the verdict may take for granted. With "calibration" it goes by the value
            that is corrected for readout errors. By default a pass needs the uncorrected value,
            and a fail needs both.
        raw: ignore the record's calibration altogether.
        model: "auto" for the shipped model of the record's width, if there is one; a model, its
            name or its path; or None. Its numbers never enter the verdict.
        label: the name in the title; by default the record's file or circuit.

    >>> from qmlcp.simulation import XYChain, evolve
    >>> (state,) = evolve(XYChain([400.0, 400.0]), [1e-3])
    >>> record = state.measure(num_settings=200, num_shots=100, seed=1)
    >>> certify(record, target=state, min_fidelity=0.8).verdict.outcome
    'pass'
    """
    question = Question.checked(min_fidelity, confidence, assume, raw)
    return answer(question, record, target, subsystem, model, label)


@task("Certifying")
def answer(
    question: Question,
    record: Record,
    target: StateLike | None,
    subsystem: Subsystem,
    model: ModelChoice,
    label: str | None,
) -> Certificate:
    """``certify``, for a question that is checked already."""
    settings = require_record(record).local_settings("a certificate")
    qubits = sorted(subsystem_qubits(subsystem, record.num_qubits))
    exact, claim = checked_target(target, record, question.min_fidelity), None
    if question.min_fidelity is not None and settings is None:
        raise InputError(f"there can be no verdict: {_NO_UNITARIES}; load it with its settings")
    if exact is not None and settings is not None:
        claim = target_claim(record, exact, qubits, question)
    network = choose_model(model, record.num_qubits)
    corrects = usable_calibration(record, question.raw)[0]
    prediction = None if network is None else network.predict(record, assume=question.assume)
    subject = Subject(record, qubits, question, exact, corrects, claim, prediction)
    sections = [section for kind in counted(SECTIONS) if (section := kind.of(subject)) is not None]
    name = default_label(record) if label is None else str(label)
    verdict = None if claim is None else claim.verdict
    if verdict is not None and (advice := remedy(subject)):
        verdict = verdict.advising(advice)
    return Certificate(subject, name, verdict, sections)


def checked_target(
    target: StateLike | None, record: Record, min_fidelity: float | None
) -> State | None:
    """The target in the order of the record's qubits. Only a verdict cannot do without one."""
    if target is None and min_fidelity is not None:
        raise InputError("a minimum fidelity needs a target state to compare with; give one")
    return None if target is None else target_for(target, record)


def default_label(record: Record) -> str | None:
    """The name that a record's provenance gives it, if any."""
    names = [record.provenance.get(key) for key in ("file", "circuit", "backend")]
    return str(names[0] or " on ".join(map(str, filter(None, names[1:])))) or None


def subsystem_option(qubits: list[int], record: Record) -> Document:
    """The subsystem among a document's options, unless it is all of the qubits."""
    return {"subsystem": wording.qubit_ranges(qubits)} if len(qubits) < record.num_qubits else {}


def _option_warnings(subject: Subject) -> Iterator[str]:
    record, target = subject.record, subject.target
    yield from usable_calibration(record, subject.question.raw)[1]
    if subject.question.trusts_calibration and record.calibration is None:
        yield "The calibration is assumed, but the record has none, so nothing is corrected."
    if target is not None and subject.claim is None:
        yield f"Only the target's entropies are shown: {_NO_UNITARIES}."
    yield from phase_warnings(subject)
    if subject.question.min_fidelity is None and (advice := remedy(subject)):
        yield f"These settings cannot resolve the fidelity. {advice}"
    columns = circuit_qubits(record) or []
    if target is not None and not isinstance(target, ChosenQubits) and columns != sorted(columns):
        yield (
            f"The record's qubits are the circuit's {columns}, and the target is taken to be in "
            "that order. Pass the circuit itself to have it reordered."
        )
