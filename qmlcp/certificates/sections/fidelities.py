"""The record against the target."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

from qmlcp import estimators
from qmlcp.certificates.sections.section import Section, Subject
from qmlcp.certificates.variants import distinct, variant_entries
from qmlcp.records import Estimate
from qmlcp.report import notation
from qmlcp.report.document import Document, judged_fidelity, measured
from qmlcp.report.layout import Block, Facts, Rows, method_note, unresolved_note
from qmlcp.report.notation import concise


@dataclass(frozen=True)
class Fidelities(Section):
    """Tr(rho sigma) and F_max on the chosen qubits, in the variants of the purities.

    Attributes:
        pure: whether the target is pure on those qubits, so that the two are the same.
    """

    ABSENT: ClassVar[Document] = {"target": None}

    pure: bool
    fidelities: Mapping[str, Estimate[float]]
    max_fidelities: Mapping[str, Estimate[float]]

    @classmethod
    def of(cls, subject: Subject) -> Fidelities | None:
        if (claim := subject.claim) is None:
            return None
        arguments = subject.record, subject.target, subject.qubits
        raw = estimators.max_fidelity(*arguments)
        judged = distinct({"raw": raw, "with_theory": claim.measured, "corrected": claim.corrected})
        if not claim.ratio:
            return cls(True, judged, judged)
        overlap = partial(estimators.fidelity, *arguments)
        overlaps = {"raw": overlap(), "with_theory": overlap(theory=subject.target)}
        if subject.corrects:
            overlaps["corrected"] = overlap(theory=subject.target, calibration=True)
        return cls(False, distinct(overlaps), judged)

    def entries(self, subject: Subject) -> Document:
        target = variant_entries("fidelity", self.fidelities, subject.question)
        target |= variant_entries("max_fidelity", self.max_fidelities, subject.question)
        assert subject.target is not None
        names = {"name": subject.target.name, "sha256": subject.target.digest, "pure": self.pure}
        return {"target": names | target}

    @staticmethod
    def block(document: Document) -> Block | None:
        target = document["target"]
        if not target:
            return None
        titles = {"fidelity": "Fidelity"}
        if not target["pure"]:
            titles = {"max_fidelity": "F_max", "fidelity": "Tr(rho sigma)"}
        entries = {title: measured(target, key) for key, title in titles.items()}
        if (judged := judged_fidelity(document)) == target.get("max_fidelity_corrected"):
            entries = {f"{next(iter(entries))}, calibrated": judged} | entries
        notes = [method_note(entries.values()), *unresolved_note(entries.items())]
        if not target["pure"]:
            notes.append("The target is mixed, so only F_max is 1 for a perfect copy.")
        title = f"Against the target, on {notation.named_qubits(document['qubits'])}"
        return Block(title, [fidelity_table(document, entries, "Value")], notes)


def fidelity_table(document: Document, entries: Mapping[str, Document], heading: str) -> Rows:
    """Named estimates with their intervals. The one that the verdict judges is marked."""
    judged = document["verdict"] and judged_fidelity(document)
    return [["", heading, f"{notation.percent(document['confidence'])} interval"]] + [
        [
            f"{name} (judged)" if entry == judged else name,
            concise(entry, beside_interval=True),
            notation.interval(entry),
        ]
        for name, entry in entries.items()
    ]


def target_facts(certificates: Iterable[Document]) -> Facts:
    """Each target's name and hash, and whether it is the circuit that was measured."""
    facts = []
    for certificate in certificates:
        if "sha256" in (target := certificate["target"] or {}):
            fact = f"{notation.printable(target['name'])}, SHA-256 {target['sha256'][:12]}"
            if circuit := certificate["record"]["provenance"].get("circuit_sha256"):
                same = circuit == target["sha256"]
                fact += f"; {'it is' if same else 'it is not'} the circuit that was measured"
            facts.append(("Target", fact))
    return list(dict.fromkeys(facts))
