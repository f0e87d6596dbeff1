"""The choice of a learned model, and its part in a document."""

from __future__ import annotations

import os
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, Union

from qmlcp import wording
from qmlcp.certificates.sections.section import Section, Subject
from qmlcp.errors import InputError
from qmlcp.models.prediction import Prediction, default_model
from qmlcp.report import notation
from qmlcp.report.document import Document
from qmlcp.report.layout import Block, Rows, measured_table
from qmlcp.report.notation import printable

if TYPE_CHECKING:
    from qmlcp.models.certifier.model import Model

ModelChoice = Union["Model", str, os.PathLike[str], None]
"""The word auto for the shipped model of the record's width, a name, a path, a Model, or None."""

_NO_VERDICT = "A learned number never decides a verdict, and is not corrected for readout errors."


@dataclass(frozen=True)
class Learned(Section):
    """What the model makes of the record."""

    ABSENT: ClassVar[Document] = {"model": None}

    prediction: Prediction

    @classmethod
    def of(cls, subject: Subject) -> Learned | None:
        return None if subject.prediction is None else cls(subject.prediction)

    def entries(self, subject: Subject) -> Document:
        return {"model": model_entry(self.prediction)}

    @staticmethod
    def block(document: Document) -> Block | None:
        model = document["model"]
        if not model:
            return None
        if not model["in_domain"]:
            return Block("Learned model", notes=[_withheld(model)], aside=True)
        chances = ", ".join(
            f"{printable(name)} {notation.chance(p)}" for name, p in model["probabilities"].items()
        )
        note = f"{printable(model['name'])} gives these probabilities for the chain: {chances}."
        rows = document["subsystems"]
        names = [["Qubits"], *([wording.qubit_ranges(row["qubits"])] for row in rows)]
        table = measured_table(names, rows, {"entropy_learned": "S2", "purity_learned": "Purity"})
        notes = model_notes([("", document)])
        return learned_block(table, [note, *notes] if chances else notes)


def learned_block(table: Rows, notes: list[str]) -> Block | None:
    """Learned figures, set apart. A table without any is left out, and so is a block of nothing."""
    tables = [table] if any("(" in cell for row in table[1:] for cell in row[1:]) else []
    return Block("Learned model", tables, notes, aside=True) if notes else None


def choose_model(choice: ModelChoice, num_qubits: int) -> Model | None:
    """The model asked for. Torch is imported only if there is one."""
    if choice == "auto":
        choice = default_model(num_qubits)
    if choice is None or choice == "none":
        return None
    from qmlcp.models.certifier.model import Model, load_model

    if isinstance(choice, str | os.PathLike):
        return load_model(choice)
    if not isinstance(choice, Model):
        raise InputError(f"model must be 'auto', a name, a path, a Model or None, got {choice!r}")
    return choice


def model_entry(answer: Prediction) -> Document:
    """The model's name, and its probabilities and condition, or why it withholds everything."""
    entry = {"name": answer.model, "in_domain": answer.in_domain}
    if answer.in_domain:
        return entry | {"probabilities": dict(answer.probabilities), "condition": answer.condition}
    return entry | {"reason": answer.reason}


def model_notes(parts: Iterable[tuple[str, Document]]) -> list[str]:
    """For which named parts of a document the model withholds, and what the rest rests on."""
    models = [(name, part["model"]) for name, part in parts if part["model"]]
    notes = [_withheld(model, f" for {name}") for name, model in models if not model["in_domain"]]
    conditions = _conditions(model for _, model in models)
    return [*notes, *conditions, _NO_VERDICT] if len(notes) < len(models) else notes


def band_note(certificates: Iterable[Document]) -> str:
    """The end of the caption of a plot that may show learned entropies."""
    conditions = _conditions(each["model"] for each in certificates if each["model"])
    return "".join(f" The band is the learned model's. {text}" for text in conditions)


def _conditions(models: Iterable[Document]) -> list[str]:
    return list(dict.fromkeys(printable(m["condition"]) for m in models if m.get("condition")))


def _withheld(model: Document, subject: str = "") -> str:
    return printable(f"{model['name']} withholds its predictions{subject}: {model['reason']}.")
