"""Genuine multipartite entanglement, where the fidelity is high enough to witness it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

from qmlcp.certificates.sections.section import Section, Subject
from qmlcp.report import notation
from qmlcp.report.document import Document
from qmlcp.report.layout import Block
from qmlcp.states.forms import largest_schmidt_weight


@dataclass(frozen=True)
class Entanglement(Section):
    """The finding that all qubits are entangled together. Its absence does not show the opposite.

    Attributes:
        schmidt_weight: the highest fidelity to the target that any biseparable state has.
        least_fidelity: the lower end of the fidelity's interval, which lies above that.
    """

    ABSENT: ClassVar[Document] = {"entanglement": None}

    schmidt_weight: float
    least_fidelity: float

    @classmethod
    def of(cls, subject: Subject) -> Entanglement | None:
        claim, target = subject.claim, subject.target
        if claim is None or target is None or len(subject.qubits) < target.num_qubits:
            return None
        # One qubit alone has a Schmidt weight of at least 1/2.
        least = claim.judged.interval(subject.question.confidence)[0]
        if least <= 0.5 or (weight := largest_schmidt_weight(target)) is None:
            return None
        witnessed = weight < min(least, 1 - 1e-6) and claim.against(weight).verdict
        return cls(weight, least) if witnessed else None

    def entries(self, subject: Subject) -> Document:
        found = {"genuine_multipartite": True, "assumed": list(subject.question.assume)}
        return {"entanglement": found | vars(self)}

    @staticmethod
    def block(document: Document) -> Block | None:
        if not (found := document.get("entanglement")):
            return None
        size = len(document["qubits"])
        claim = f"The state has genuine multipartite entanglement of all {size} qubits."
        note = (
            f"{'The two qubits are entangled.' if size == 2 else claim} The fidelity's "
            f"{notation.percent(document['confidence'])} interval lies above "
            f"{found['schmidt_weight']:.3g}, the target's largest Schmidt weight, which no mixture "
            "of states that split into two unentangled groups can exceed."
        )
        if found["assumed"]:
            note += f" This assumes {' and '.join(map(repr, found['assumed']))}."
        return Block("Entanglement", notes=[note])
