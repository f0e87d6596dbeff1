"""The purity and entropy along the chain, and the mutual information of each pair."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import compress, zip_longest

import numpy as np

from qmlcp import estimators
from qmlcp.certificates.sections.learned import band_note
from qmlcp.certificates.sections.section import Section, Subject
from qmlcp.certificates.variants import distinct, variant_entries
from qmlcp.estimators.checks.screening import screen
from qmlcp.estimators.wide.short_range import chain_of
from qmlcp.estimators.wide.windows import Stretch, has_cheap_parts, sliding
from qmlcp.records import Estimate, Record
from qmlcp.report import notation
from qmlcp.report.document import Document, best, estimate_entries, measured
from qmlcp.report.layout import (
    BRACKETS,
    Block,
    bars_note,
    measured_table,
    method_note,
    unresolved_note,
    without_long_runs,
)
from qmlcp.states.limits import MAX_VECTOR_QUBITS, NotExact
from qmlcp.states.state import State
from qmlcp.wording import qubit_ranges

# The map of mutual information covers the first so many qubits.
_MAPPED_QUBITS = 32

# Past this width, reducing the target to each pair would cost more than the whole certificate.
_MAPPED_WITH_THEORY = 16

_THEORY_WHEN_WIDE = 8

_ALWAYS_CORRECTED = 10

# In a record of more qubits, correcting purities that are only bounded takes seconds.
_QUICKLY_POOLED = 6

_WINDOW = 4


@dataclass(frozen=True)
class Entropies(Section):
    """The purities of every prefix, then of the chosen subsystem unless it is one.

    Attributes:
        purities: by variant: "raw", "with_theory" if there is a target, and "corrected" if there
            is a calibration.
        windows: for a wide record, stretches of the chain, with their ``window_purities``.
    """

    subsystems: list[list[int]]
    purities: Mapping[str, Estimate[np.ndarray]]
    mutual_information: Estimate[np.ndarray] | None
    windows: list[Stretch]
    window_purities: Estimate[np.ndarray] | None

    @classmethod
    def of(cls, subject: Subject) -> Entropies:
        record, theory = subject.record, _helpful_theory(subject)
        subsystems = [list(range(k + 1)) for k in range(record.num_qubits)]
        if subject.qubits not in subsystems:
            subsystems.append(subject.qubits)
        raw = estimators.purities(record, subsystems)
        with_theory = None if theory is None else _with_theory(subject, subsystems, raw)
        purities = distinct({"raw": raw, "with_theory": with_theory})
        if subject.corrects:
            purities["corrected"] = _corrected(subject, subsystems, [*purities.values()][-1])
        pairs = _mutual_information(subject) if record.num_qubits > 1 else None
        if record.num_qubits <= 2 * _WINDOW:
            return cls(subsystems, purities, pairs, [], None)
        windows = sliding(chain_of(2**record.num_qubits - 1, subject.target), _WINDOW)
        # Each window of a large vector costs a pass over all of it.
        costly = _MAPPED_WITH_THEORY < record.num_qubits <= MAX_VECTOR_QUBITS
        along = estimators.purities(record, windows, theory=None if costly else theory)
        return cls(subsystems, purities, pairs, windows, along)

    def entries(self, subject: Subject) -> Document:
        question = subject.question
        entropies = {name: estimators.entropy_of(each) for name, each in self.purities.items()}
        columns = {"qubits": self.subsystems} | variant_entries("purity", self.purities, question)
        columns |= variant_entries("entropy", entropies, question)
        for name in ("purity", "entropy"):
            if (learned := getattr(subject.prediction, name, None)) is not None:
                columns[f"{name}_learned"] = estimate_entries(learned, question.confidence)
        if subject.target is not None:
            exact = _exact_purities(subject.target, self.subsystems)
            columns["purity_target"] = exact.tolist()
            columns["entropy_target"] = (0.0 - np.log2(exact)).tolist()
        rows = [
            {key: column[i] for key, column in columns.items() if i < len(column)}
            for i in range(len(self.subsystems))
        ]
        return {
            "subsystems": rows,
            "mutual_information": [*self._pairs(question.confidence)],
            "windows": [*self._windows(subject)],
        }

    def _windows(self, subject: Subject) -> Iterator[Document]:
        if self.window_purities is not None:
            entropies = estimators.entropy_of(self.window_purities)
            entries = estimate_entries(entropies, subject.question.confidence)
            exact = (0.0 - np.log2(_exact_purities(subject.target, self.windows))).tolist()
            for qubits, entry, target in zip_longest(self.windows, entries, exact):
                yield {"qubits": list(qubits), "entropy": entry, "entropy_target": target}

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
        legend = bars_note(document) + band_note([document])
        plots = {"entropy_profile": f"The entropy of the first k qubits. {legend}"}
        if not any(best(row, "entropy")["resolved"] or "entropy_learned" in row for row in rows):
            plots = {}
        if note := _windows_note(document.get("windows", [])):
            notes.append(note)
            caption = f"The entropy along the chain. {note}"
            plots = {"qmlcp.report.chip_plots:entropy_windows": caption} | plots
        if any(pair["resolved"] for pair in pairs):
            plots["mutual_information"] = _map_caption(pairs, document["record"]["num_qubits"])
        table = without_long_runs(measured_table(names, rows, titles))
        return Block("Entropy and purity", [table], notes, plots)


def _mutual_information(subject: Subject) -> Estimate[np.ndarray]:
    record = subject.record
    if _is_wide_and_chosen(record):
        return estimators.mutual_information_matrix(record, range(_MAPPED_WITH_THEORY))
    return estimators.mutual_information_matrix(
        record,
        range(min(record.num_qubits, _MAPPED_QUBITS)),
        theory=subject.theory if record.num_qubits <= _MAPPED_WITH_THEORY else None,
        calibration=subject.calibration,
    )


def _is_wide_and_chosen(record: Record) -> bool:
    """Such bases are pooled anew for each subsystem, which is slow and gains nothing by theory."""
    size = record.num_qubits
    return size > _MAPPED_WITH_THEORY and not screen(record, range(size)).random


def _helpful_theory(subject: Subject) -> State | None:
    """The target, unless its small parts are costly or, in a wide and deep circuit, unknown."""
    theory, size = subject.theory, subject.record.num_qubits
    if theory is None or size <= _MAPPED_WITH_THEORY:
        return theory
    if _is_wide_and_chosen(subject.record):
        return None
    if size <= MAX_VECTOR_QUBITS:
        return theory
    parts = [range(_THEORY_WHEN_WIDE), *sliding(tuple(theory.chain), _WINDOW)]
    return theory if len(_exact_purities(theory, parts)) == len(parts) else None


def _with_theory(
    subject: Subject, subsystems: list[list[int]], raw: Estimate[np.ndarray]
) -> Estimate[np.ndarray]:
    """A theory helps only on few qubits, and in a wide record it is not worth its cost on more."""
    reach = _THEORY_WHEN_WIDE if subject.record.num_qubits > _MAPPED_WITH_THEORY else np.inf
    kept = np.less_equal([*map(len, subsystems)], reach)
    chosen = [*compress(subsystems, kept)]
    return raw.updated(kept, estimators.purities(subject.record, chosen, theory=subject.theory))


def _corrected(
    subject: Subject, subsystems: list[list[int]], before: Estimate[np.ndarray]
) -> Estimate[np.ndarray]:
    """A correction only adds noise, and costs the most where it helps the least.

    So a wide subsystem that is unresolved without it stays unresolved, and has no corrected value.
    """
    widths = np.array([*map(len, subsystems)])
    narrow = (widths <= _ALWAYS_CORRECTED) & (
        (before.slack == 0) | (len(widths) <= _QUICKLY_POOLED)
    )
    kept = before.resolved | narrow | (widths == 1)
    chosen = [*compress(subsystems, kept)]
    theory = _helpful_theory(subject)
    after = estimators.purities(subject.record, chosen, theory=theory, calibration=True)
    skipped = Estimate(np.full(len(kept), np.inf), np.inf, after.methods[-1], before.reasons)
    return skipped.updated(kept, after)


def _exact_purities(state: State | None, subsystems: Sequence[Sequence[int]]) -> np.ndarray:
    """Up to the first that is out of reach, as the wider parts of a wide, deep circuit are."""
    found: list[float] = []
    if state is not None:
        with suppress(NotExact):
            found.extend(
                map(state.purity, subsystems if has_cheap_parts(state) else subsystems[:1])
            )
    return np.array(found)


def _windows_note(windows: list[Document]) -> str:
    """The range of the entropies, and where they exceed the target's the most."""
    if not (known := [row for row in windows if row["entropy"]["resolved"]]):
        return ""
    values = [row["entropy"]["value"] for row in known]
    worst = max(known, key=lambda row: row["entropy"]["value"] - (row["entropy_target"] or 0))
    exact, place = worst["entropy_target"], notation.named_qubits(sorted(worst["qubits"]))
    note = f"On windows of {_WINDOW} qubits, S2 runs from {min(values):z.2f} to {max(values):z.2f}."
    if exact is None:
        return f"{note} It is highest on {place}."
    value = notation.concise(worst["entropy"])
    return f"{note} It is highest against the target on {place}: {value} for {exact:z.3f}."


def _map_caption(pairs: list[Document], num_qubits: int) -> str:
    mapped = 1 + pairs[-1]["qubits"][1]
    errors = [pair["stderr"] for pair in pairs if pair["resolved"]]
    among = f" among the first {mapped} qubits" if mapped < num_qubits else ""
    caption = f"Renyi-2 mutual information of each pair{among} ({pairs[0]['method']})."
    if errors:
        caption += f" Standard errors are at most {max(errors):.2g}."
    return caption if len(errors) == len(pairs) else f"{caption} Unresolved pairs are grey."
