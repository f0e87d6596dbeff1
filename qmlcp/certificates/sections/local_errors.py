"""Where the errors are: each qubit's local error, on the device's coupling map."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from qmlcp.certificates.sections.section import Section, Subject
from qmlcp.estimators.wide.error_maps import ErrorMap, error_map
from qmlcp.records import Record
from qmlcp.report import notation
from qmlcp.report.document import Document, estimate_entries
from qmlcp.report.layout import Block, bars_note, method_note, unresolved_note
from qmlcp.report.notation import concise

_NUM_NAMED = 5

_MEANING = (
    "A qubit's local error is the chance that it would read 1 if the circuit were undone perfectly."
    " A faulty gate or readout raises it on the qubits around."
)


@dataclass(frozen=True)
class LocalErrors(Section):
    """The local errors of a circuit that is shallow enough for most of them to be resolved."""

    ABSENT: ClassVar[Document] = {"local_errors": None}

    found: ErrorMap

    @classmethod
    def of(cls, subject: Subject) -> LocalErrors | None:
        if subject.theory is None or subject.record.num_qubits < 2:
            return None
        found = error_map(subject.record, subject.theory, subject.calibration)
        return cls(found) if found and np.mean(found.errors.resolved) >= 0.5 else None

    def entries(self, subject: Subject) -> Document:
        level, found = subject.question.confidence, self.found
        physical = _physical_qubits(subject.record)
        places = physical or list(range(subject.record.num_qubits))
        gates = {qubits for term in found.terms for qubits in term.exposure if len(qubits) == 2}
        couplers = (physical and _coupling_map(subject.record)) or [
            [places[a], places[b]] for a, b in sorted(gates)
        ]
        rows = [
            {"qubit": qubit, "physical_qubit": physical and physical[qubit]} | entry
            for qubit, entry in enumerate(estimate_entries(found.errors, level))
        ]
        suspect = found.suspect(level)
        return {
            "local_errors": {
                "qubits": rows,
                "sum": estimate_entries(found.total, level),
                "fidelity_bounds": estimate_entries(found.bounds, level),
                "suspect": suspect and list(suspect),
                "couplers": couplers,
            }
        }

    @staticmethod
    def block(document: Document) -> Block | None:
        if not (part := document.get("local_errors")):
            return None
        rows, level = part["qubits"], notation.percent(document["confidence"])
        known = sorted((row for row in rows if row["resolved"]), key=lambda row: -row["value"])
        median = np.median([row["value"] for row in known])
        table = [["Worst places", "Local error", f"{level} interval"]] + [
            [_named([row]), concise(row, beside_interval=True), notation.interval(row)]
            for row in known[:_NUM_NAMED]
        ]
        notes = [f"{_MEANING} The median is {median:z.3f}, and the sum is {concise(part['sum'])}."]
        if part["suspect"]:
            named = _named([rows[qubit] for qubit in part["suspect"]])
            where = (
                "the gates on" if part["suspect"][1:] else "the one-qubit gates or the readout of"
            )
            notes.append(f"A fault in {where} {named} best explains the excess over that median.")
        notes.append(
            "The fidelity is at least 1 less their sum, and at most 1 less the largest. With "
            f"{level} confidence that gives {notation.interval(part['fidelity_bounds'])}."
        )
        notes += [method_note(rows), *unresolved_note((f"That of {_named([r])}", r) for r in rows)]
        numbers = "the circuit's" if rows[0]["physical_qubit"] is None else "physical"
        grey = "" if len(known) == len(rows) else " Unresolved qubits are grey."
        plots = {
            "qmlcp.report.chip_plots:error_map": (
                f"The local errors on the coupling map, by {numbers} qubit. The largest is "
                f"{concise(known[0])}, on {_named(known[:1])}, and the median is {median:z.3f}."
                + grey
            ),
            "qmlcp.report.chip_plots:error_profile": (
                f"The same errors in the circuit's order. {bars_note(document)}"
            ),
        }
        return Block("Where the errors are", [table], notes, plots)


def _named(rows: list[Document]) -> str:
    """Qubits in words, by their physical numbers where those are known."""
    own, physical = (
        " and ".join(str(row[key]) for row in rows) for key in ("qubit", "physical_qubit")
    )
    noun = "qubits" if rows[1:] else "qubit"
    if rows[0]["physical_qubit"] is None:
        return f"{noun} {own}"
    return f"physical {noun} {physical}" + ("" if own == physical else f" (the circuit's {own})")


def _physical_qubits(record: Record) -> list[int] | None:
    qubits = record.provenance.get("physical_qubits")
    return qubits if _are_qubits(qubits, record.num_qubits) else None


def _coupling_map(record: Record) -> list[list[int]] | None:
    pairs = record.provenance.get("coupling_map")
    return pairs if isinstance(pairs, list) and all(_are_qubits(p, 2) for p in pairs) else None


def _are_qubits(value: object, count: int) -> bool:
    """A file's provenance may hold anything."""
    numbers = isinstance(value, list) and [q for q in value if type(q) is int and q >= 0]
    return bool(numbers and numbers == value and len(set(numbers)) == len(numbers) == count)
