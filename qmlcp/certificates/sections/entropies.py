"""The purity and entropy along the chain, and the mutual information of each pair."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from qmlcp import estimators
from qmlcp.certificates.sections.section import Section, Subject
from qmlcp.certificates.variants import distinct, variant_entries
from qmlcp.records import Estimate
from qmlcp.report import notation
from qmlcp.report.document import Document, estimate_entries, measured
from qmlcp.report.layout import (
    BRACKETS,
    Block,
    bars_note,
    measured_table,
    method_note,
    unresolved_note,
    without_long_runs,
)
from qmlcp.report.notation import qubit_ranges
from qmlcp.states.limits import NotExact

# The map of mutual information covers the first so many qubits.
_MAPPED_QUBITS = 32

# Past this width, reducing the target to each pair would cost more than the whole certificate.
_MAPPED_WITH_THEORY = 16

_ALWAYS_CORRECTED = 10


@dataclass(frozen=True)
class Entropies(Section):
    """The purities of every prefix, then of the chosen subsystem unless it is one.

    Attributes:
        purities: by variant: "raw", "with_theory" if there is a target, and "corrected" if there
            is a calibration.
    """

    subsystems: list[list[int]]
    purities: Mapping[str, Estimate[np.ndarray]]
    mutual_information: Estimate[np.ndarray] | None

    @classmethod
    def of(cls, subject: Subject) -> Entropies:
        record, theory = subject.record, subject.theory
        subsystems = [list(range(k + 1)) for k in range(record.num_qubits)]
        if subject.qubits not in subsystems:
            subsystems.append(subject.qubits)
        purities = distinct(
            {
                "raw": estimators.purities(record, subsystems),
                "with_theory": theory and estimators.purities(record, subsystems, theory=theory),
            }
        )
        if subject.corrects:
            purities["corrected"] = _corrected(subject, subsystems, [*purities.values()][-1])
        pairs = None
        if record.num_qubits > 1:
            pairs = estimators.mutual_information_matrix(
                record,
                range(min(record.num_qubits, _MAPPED_QUBITS)),
                theory=theory if record.num_qubits <= _MAPPED_WITH_THEORY else None,
                calibration=subject.calibration,
            )
        return cls(subsystems, purities, pairs)

    def entries(self, subject: Subject) -> Document:
        question = subject.question
        entropies = {name: estimators.entropy_of(each) for name, each in self.purities.items()}
        columns = {"qubits": self.subsystems} | variant_entries("purity", self.purities, question)
        columns |= variant_entries("entropy", entropies, question)
        for name in ("purity", "entropy"):
            if (learned := getattr(subject.prediction, name, None)) is not None:
                columns[f"{name}_learned"] = estimate_entries(learned, question.confidence)
        if subject.target is not None:
            exact = columns["purity_target"] = []
            # The wider parts of a wide, deep circuit are out of reach, and are left blank.
            with suppress(NotExact):
                for subsystem in self.subsystems:
                    exact.append(subject.target.purity(subsystem))
            columns["entropy_target"] = (0.0 - np.log2(exact)).tolist()
        rows = [
            {key: column[i] for key, column in columns.items() if i < len(column)}
            for i in range(len(self.subsystems))
        ]
        return {"subsystems": rows, "mutual_information": [*self._pairs(question.confidence)]}

    def _pairs(self, confidence: float) -> Iterator[Document]:
        if self.mutual_information is not None:
            first, second = np.triu_indices(len(self.mutual_information.value), 1)
            entries = estimate_entries(self.mutual_information[first, second], confidence)
            for i, j, entry in zip(first.tolist(), second.tolist(), entries, strict=True):
                yield {"qubits": [i, j]} | entry

    @staticmethod
    def block(document: Document) -> Block:
        rows, pairs = document["subsystems"], document["mutual_information"]
        names = [["Qubits"], *([qubit_ranges(row["qubits"])] for row in rows)]
        titles = {"entropy": "S2", "entropy_target": "S2 of the target", "purity": "Purity"}
        notes = [f"S2 is the Renyi-2 entropy in bits. {BRACKETS}"]
        notes.append(method_note(measured(row, "entropy") for row in rows))
        notes += unresolved_note(
            (f"S2 of {notation.named_qubits(row['qubits'])}", measured(row, "entropy"))
            for row in rows
        )
        plots = {"entropy_profile": f"The entropy of the first k qubits. {bars_note(document)}"}
        if pairs:
            plots["mutual_information"] = _map_caption(pairs, document["record"]["num_qubits"])
        table = without_long_runs(measured_table(names, rows, titles))
        return Block("Entropy and purity", [table], notes, plots)


def _corrected(
    subject: Subject, subsystems: list[list[int]], before: Estimate[np.ndarray]
) -> Estimate[np.ndarray]:
    """A correction only adds noise, and costs the most where it helps the least.

    So a wide subsystem that is unresolved without it stays unresolved, and has no corrected value.
    """
    kept = before.resolved | np.less_equal([*map(len, subsystems)], _ALWAYS_CORRECTED)
    chosen = [qubits for qubits, keep in zip(subsystems, kept, strict=True) if keep]
    after = estimators.purities(subject.record, chosen, theory=subject.theory, calibration=True)
    skipped = Estimate(np.full(len(kept), np.inf), np.inf, after.methods[-1], before.reasons)
    index = np.where(kept, len(kept) + kept.cumsum() - 1, np.arange(len(kept)))
    return Estimate.joined([skipped, after])[index]


def _map_caption(pairs: list[Document], num_qubits: int) -> str:
    mapped = 1 + pairs[-1]["qubits"][1]
    errors = [pair["stderr"] for pair in pairs if pair["resolved"]]
    among = f" among the first {mapped} qubits" if mapped < num_qubits else ""
    caption = f"Renyi-2 mutual information of each pair{among} ({pairs[0]['method']})."
    if errors:
        caption += f" Standard errors are at most {max(errors):.2g}."
    return caption if len(errors) == len(pairs) else f"{caption} Unresolved pairs are grey."
