"""The figures that are corrected for readout errors, set apart from the measured ones."""

from __future__ import annotations

from dataclasses import dataclass

from qmlcp.certificates.sections.fidelities import fidelity_table
from qmlcp.certificates.sections.section import Section, Subject
from qmlcp.estimators.assumptions import MEANINGS
from qmlcp.report.document import Document
from qmlcp.report.layout import Block, Rows, measured_table, without_long_runs
from qmlcp.wording import qubit_ranges


@dataclass(frozen=True)
class Calibrated(Section):
    """It only shows figures. In the JSON they are the ``_corrected`` keys of the other sections."""

    @classmethod
    def of(cls, subject: Subject) -> Calibrated | None:
        return cls() if subject.corrects else None

    def entries(self, subject: Subject) -> Document:
        return {}

    @staticmethod
    def block(document: Document) -> Block | None:
        rows, target = document["subsystems"], document["target"] or {}
        names = [["Qubits"], *([qubit_ranges(row["qubits"])] for row in rows)]
        titles = {"entropy_corrected": "S2", "purity_corrected": "Purity"}
        tables = [without_long_runs(measured_table(names, rows, titles))]
        # An assumed one is the judged value, and stands at the top of the certificate.
        if (entry := target.get("max_fidelity_corrected")) and entry.get("conditional"):
            name = "Fidelity" if target["pure"] else "F_max"
            tables.insert(0, fidelity_table(document, {name: entry}, "Calibrated"))
        return calibrated_block(tables, [row.get("purity_corrected") for row in rows])


def calibrated_block(tables: list[Rows], entries: list[Document | None]) -> Block | None:
    """Tables of the corrected ``entries`` with what they rest on, or None if there are none."""
    if not any(entries):
        return None
    assumed = not any(entry and entry.get("conditional") for entry in entries)
    note = f"These hold only if {MEANINGS['calibration']}. "
    note += "That is assumed here." if assumed else "That is not assumed, so they earn no pass."
    return Block("Calibrated for readout errors", tables, [note], aside=True)
