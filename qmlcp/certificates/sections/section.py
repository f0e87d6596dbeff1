"""What every section of a certificate is given, and what it gives."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, Self

from qmlcp.certificates.claims import Claim
from qmlcp.certificates.verdict import Question
from qmlcp.models.prediction import Prediction
from qmlcp.records import Record
from qmlcp.report.document import Document
from qmlcp.report.layout import Block
from qmlcp.states.state import State


@dataclass(frozen=True)
class Subject:
    """What is being certified.

    Attributes:
        qubits: the chosen subsystem, by default all qubits.
        corrects: whether the record has a calibration to use.
        claim: the fidelity to judge, or None without a target or without the settings.
        prediction: the learned model's answer, or None if there is no model.
    """

    record: Record
    qubits: list[int]
    question: Question
    target: State | None
    corrects: bool
    claim: Claim | None
    prediction: Prediction | None

    @property
    def theory(self) -> State | None:
        """The target, where it can serve as a control variate."""
        return None if self.claim is None else self.target

    @property
    def calibration(self) -> bool:
        """Whether figures that are given only once are corrected: if the user assumes they may."""
        return self.corrects and self.question.trusts_calibration


class Section(ABC):
    """One part of a certificate.

    Attributes:
        ABSENT: its keys in the JSON of a certificate to which it does not apply.
    """

    ABSENT: ClassVar[Document] = {}

    @classmethod
    @abstractmethod
    def of(cls, subject: Subject) -> Self | None:
        """Work the section out, or return None where it does not apply."""

    @abstractmethod
    def entries(self, subject: Subject) -> Document:
        """Its keys in the certificate's JSON."""

    @staticmethod
    @abstractmethod
    def block(document: Document) -> Block | None:
        """Its tables, notes and plots, from the certificate's JSON alone."""

    def warnings(self, subject: Subject) -> list[str]:
        """What a reader must know before trusting the figures."""
        return []
