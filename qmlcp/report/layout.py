"""What a report says and in which order, whether it goes to a terminal or a page."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from qmlcp.report import notation
from qmlcp.report.document import Document
from qmlcp.report.notation import concise, printable

_PURITY = {
    "purity": "Purity",
    "purity_with_theory": "with theory",
    "purity_corrected": "corrected",
    "purity_theory": "Target",
}
_ENTROPY = {
    "entropy": "S2 (bits)",
    "entropy_with_theory": "with theory",
    "entropy_corrected": "corrected",
    "entropy_learned": "LTL",
    "entropy_theory": "Target",
}
_FIDELITY = {
    "fidelity": "Fidelity",
    "fidelity_with_theory": "Fidelity, with theory",
    "fidelity_corrected": "Fidelity, corrected",
    "max_fidelity": "F_max",
}

# More columns than this do not fit a terminal of 80 characters.
_MAX_COLUMNS = 5


@dataclass(frozen=True)
class Section:
    """A heading with plots, tables (each a header and its rows) and notes.

    ``plots`` are names of functions in ``report.plots``. A terminal leaves them out.
    """

    title: str
    tables: list[list[list[str]]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    plots: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Layout:
    """A whole report. ``outcome`` is the verdict's, or None if no question was asked."""

    title: str
    subtitle: str
    outcome: str | None
    summary: str
    sections: list[Section]
    provenance: list[tuple[str, str]]


def arrange(document: Document) -> Layout:
    """The layout of a certificate or a comparison."""
    return _certificate(document) if "subsystems" in document else _comparison(document)


def _certificate(document: Document) -> Layout:
    record, verdict = document["record"], document["verdict"]
    whole = document["subsystems"][record["num_qubits"] - 1]
    headline = {"Purity": whole["purity"], "Renyi-2 entropy in bits": whole["entropy"]}
    if document["target"]:
        headline["fidelity to the target"] = document["target"]["fidelity"]
    summary = ", ".join(f"{name} {concise(entry)}" for name, entry in headline.items())
    sections = [_fidelity(document), _subsystems(document), _model(document), _checks(document)]
    return Layout(
        f"Certificate{'' if document['label'] is None else ': ' + printable(document['label'])}",
        notation.size(record),
        verdict and verdict["outcome"],
        verdict["summary"] if verdict else f"{summary}.",
        [section for section in sections if section],
        [*_provenance(record), ("qmlcp", document["qmlcp_version"])],
    )


def _fidelity(document: Document) -> Section | None:
    if not document["target"]:
        return None
    entries = {name: document["target"].get(key) for key, name in _FIDELITY.items()}
    entries = {name: entry for name, entry in entries.items() if entry}
    table = [["", "Estimate", f"{notation.percent(document['confidence'])} interval"]]
    table += [[name, concise(entry), notation.interval(entry)] for name, entry in entries.items()]
    notes = [f"{name}: {entry['method']}." for name, entry in entries.items()]
    return Section("Against the target", [table], [*notes, *_unresolved(entries.items())])


def _subsystems(document: Document) -> Section:
    rows = document["subsystems"]
    purity, entropy = (
        {key: name for key, name in columns.items() if key in rows[0]}
        for columns in (_PURITY, _ENTROPY)
    )
    groups = [purity | entropy] if len(purity | entropy) <= _MAX_COLUMNS else [purity, entropy]
    methods = {
        name: rows[0][key]["method"]
        for key, name in (entropy | purity).items()
        if isinstance(rows[0][key], dict)
    }
    notes = [f"{name}: {method}." for name, method in methods.items()]
    notes += _unresolved(
        (f"S2 of qubits {notation.qubit_ranges(row['qubits'])}", row["entropy"]) for row in rows
    )
    notes.append("In brackets is the standard error of the last digits.")
    plots = ["entropy_profile", *["mutual_information"] * bool(document["mutual_information"])]
    return Section("Purity and entropy", [_table(rows, group) for group in groups], notes, plots)


def _table(rows: list[Document], columns: dict[str, str]) -> list[list[str]]:
    cells = [
        [notation.qubit_ranges(row["qubits"])]
        + [concise(row[key]) if key in row else "" for key in columns]
        for row in rows
    ]
    table = [["Qubits", *columns.values()]]
    for before, row, after in zip([[], *cells], cells, [*cells[1:], []], strict=False):
        # A wide record ends in a long run of rows that say nothing; its first and last will do.
        if not before[1:] == row[1:] == after[1:] or notation.UNRESOLVED not in row:
            table.append(row)
        elif table[-1][0] != "...":
            table.append(["...", *[""] * len(columns)])
    return table


def _unresolved(entries: Iterable[tuple[str, Document]]) -> list[str]:
    """Why the first unresolved entry is so."""
    notes = [f"{name} is unresolved: {e['reason']}." for name, e in entries if not e["resolved"]]
    return notes[:1]


def _model(document: Document) -> Section | None:
    model = document["model"]
    if not model:
        return None
    name = printable(model["name"])
    if model["in_domain"]:
        disordered = model["probabilities"]["disordered"]
        chance = "below 1%" if disordered < 0.01 else f"{disordered:.0%}"
        chance = "above 99%" if disordered > 0.99 else chance
        note = f"{name} puts the probability that the chain is disordered at {chance}."
    else:
        note = f"The predictions of {name} are withheld: {printable(model['reason'])}."
    return Section("Learned model", notes=[note, "A learned number never decides a verdict."])


def _checks(document: Document) -> Section | None:
    drift = document["drift"]
    if not drift:
        return None
    largest = (
        f"{drift['quantity']}, from {concise(drift['first'])} to {concise(drift['second'])}"
        f" (p = {drift['p_value']:.2g} over {drift['num_compared']} quantities)"
    )
    note = (
        f"The device drifted between the halves of the run: {largest}. Every figure here "
        "averages over that drift."
        if drift["detected"]
        else f"No drift between the halves of the run. The largest change is in {largest}."
    )
    return Section("Checks on the run", notes=[note], plots=["convergence", "drift"])


def _comparison(document: Document) -> Layout:
    verdict, records = document["verdict"], document["records"]
    labels = [printable(label) for label in document["labels"]]
    entries = {
        f"{labels[i]} and {labels[j]}": row[j]
        for i, row in enumerate(document["max_fidelity"])
        for j in range(i + 1, len(row))
    }
    table = [["Records", "F_max", f"{notation.percent(document['confidence'])} interval"]]
    table += [[name, concise(entry), notation.interval(entry)] for name, entry in entries.items()]
    notes = [f"F_max: {document['max_fidelity'][0][1]['method']}.", *_unresolved(entries.items())]
    purities = [["Record", "Purity", "Size"]] + [
        [label, concise(purity), notation.size(record)]
        for label, purity, record in zip(labels, document["purity"], records, strict=True)
    ]
    provenance = [
        (f"{label}: {name}", value)
        for label, record in zip(labels, records, strict=True)
        for name, value in _provenance(record)
    ]
    return Layout(
        f"Comparison of {len(records)} records",
        f"qubits {notation.qubit_ranges(document['qubits'])}",
        verdict and verdict["outcome"],
        verdict["summary"] if verdict else "F_max is 1 for equal states and 0 for orthogonal ones.",
        [
            Section("Cross-platform fidelity", [table], notes, ["fidelity_matrix"]),
            Section("Records", [purities], [f"Purity: {document['purity'][0]['method']}."]),
        ],
        [*provenance, ("qmlcp", document["qmlcp_version"])],
    )


def _provenance(record: Document) -> Iterator[tuple[str, str]]:
    for name, value in record["provenance"].items():
        yield printable(name), printable(value)
    yield "SHA-256 of the shots", record["sha256"]
