"""The whole state's fidelity, purity and half-chain entropy, as products over windows."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from qmlcp import estimators
from qmlcp.certificates.sections.fidelities import fidelity_table
from qmlcp.certificates.sections.section import Section, Subject
from qmlcp.estimators.assumptions import MEANINGS, SHORT_RANGE
from qmlcp.estimators.checks.screening import screen
from qmlcp.estimators.wide import short_range
from qmlcp.records import Estimate
from qmlcp.records.subsystems import qubits_of, subsystem_masks
from qmlcp.report import notation
from qmlcp.report.document import Document, estimate_entries
from qmlcp.report.layout import Block, method_note
from qmlcp.states.parents import gates_of

# Up to this width the estimates that assume nothing can be afforded.
_NARROW = 12


@dataclass(frozen=True)
class ShortRange(Section):
    """Values that hold if the state is short-range. They decide only if that is assumed.

    Attributes:
        fidelity: None without a pure target.
        purities: of the chosen qubits, and of ``half``, the first half of them along the chain.
    """

    ABSENT: ClassVar[Document] = {"short_range": None}

    fidelity: Estimate[float] | None
    purities: Estimate[np.ndarray]
    half: tuple[int, ...]

    @classmethod
    def of(cls, subject: Subject) -> ShortRange | None:
        record, theory, qubits = subject.record, subject.theory, subject.qubits
        if SHORT_RANGE in subject.question.assume:
            if not short_range.applies(len(qubits)):
                return None
        elif len(qubits) <= _NARROW or not screen(record, qubits).random:
            return None
        elif theory is not None and gates_of(theory) is None and theory.has_reduced(len(qubits)):
            # A state vector is compared directly, and its windows would cost more than that.
            return None
        (whole,) = subsystem_masks([qubits], record.num_qubits)
        half = short_range.chain_of(whole, theory)[: len(qubits) // 2]
        masks = subsystem_masks([qubits, half], record.num_qubits)
        purities = short_range.factorised_purities(record, masks, theory, subject.calibration)
        fidelity = None
        if theory is not None and subject.claim is not None and not subject.claim.ratio:
            fidelity = short_range.factorised_fidelity(record, theory, whole, subject.calibration)
        return cls(fidelity, purities, qubits_of(masks[1]))

    def entries(self, subject: Subject) -> Document:
        assumed, level = SHORT_RANGE in subject.question.assume, subject.question.confidence
        values = {
            "fidelity": self.fidelity,
            "purity": self.purities[0],
            "half_chain_entropy": estimators.entropy_of(self.purities[1]),
        }
        entries = {
            name: value and estimate_entries(value, level, conditional=not assumed)
            for name, value in values.items()
        }
        return {"short_range": {"assumed": assumed, "half": list(self.half)} | entries}

    @staticmethod
    def block(document: Document) -> Block | None:
        if not (part := document.get("short_range")):
            return None
        names = {"fidelity": "Fidelity", "purity": "Purity"}
        names["half_chain_entropy"] = "S2 of half the chain"
        entries = {name: part[key] for key, name in names.items() if part[key]}
        shown = {name: entry for name, entry in entries.items() if entry["resolved"]}
        reasons = dict.fromkeys(e["reason"] for e in entries.values() if not e["resolved"])
        notes = [f"Not shown: {reason}." for reason in reasons]
        if shown:
            condition = f"These hold only if {MEANINGS[SHORT_RANGE]}."
            if not part["assumed"]:
                condition += f" They decide nothing; assume {SHORT_RANGE!r} to be judged by them."
            half = f"Half the chain is {notation.named_qubits(part['half'])}."
            notes = [condition, half, method_note(shown.values()), *notes]
        tables = [fidelity_table(document, entries, "Factorised")] if shown else []
        return Block("If the state is short-range", tables, notes, aside=not part["assumed"])
