"""What a report says and in which order, whether it goes to a terminal or a page."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from qmlcp.report import notation
from qmlcp.report.document import Document, measured
from qmlcp.report.notation import concise, printable
from qmlcp.wording import count

Rows = list[list[str]]
"""A header and its rows."""

Facts = list[tuple[str, str]]
"""Names, each with a line of text."""

BRACKETS = "In brackets is the standard error of the last digits."


@dataclass(frozen=True)
class Block:
    """A heading with plots, tables and notes.

    Attributes:
        plots: the caption of each function in ``report.plots``, or of a "module:function". The
            caption is the plot's text alternative too. A terminal leaves plots out.
        aside: whether its figures rest on more than the shots, as calibrated and learned ones do.
    """

    title: str
    tables: list[Rows] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    plots: dict[str, str] = field(default_factory=dict)
    aside: bool = False


@dataclass(frozen=True)
class Layout:
    """A whole report.

    Attributes:
        outcome: the verdict's, or None if no question was asked.
        facts: what was judged and assumed, what to do next, and what is certified.
    """

    title: str
    subtitle: str
    outcome: str | None
    summary: str
    facts: Facts
    warnings: list[str]
    blocks: list[Block]
    provenance: Facts


def arranged(
    document: Document,
    title: str,
    subtitle: str,
    summary: str,
    blocks: Iterable[Block | None],
    records: list[tuple[str, Document]],
    facts: Iterable[tuple[str, str]] = (),
) -> Layout:
    """A document's layout. ``summary`` stands in for a verdict, and ``records`` have labels."""
    verdict = document["verdict"] or {"outcome": None, "summary": summary}
    provenance = [
        (f"{printable(label)}: {name}" if len(records) > 1 else name, value)
        for label, record in records
        for name, value in _provenance(record)
    ]
    return Layout(
        title,
        subtitle,
        verdict["outcome"],
        verdict["summary"],
        [*_verdict_facts(verdict), *facts, *_record_facts(records), *_options(document, records)],
        [printable(warning) for warning in document["warnings"]],
        sorted(filter(None, blocks), key=lambda block: block.aside),
        [*provenance, ("certified by", f"qmlcp {document['qmlcp_version']}")],
    )


def measured_table(names: Rows, rows: Sequence[Document], titles: Mapping[str, str]) -> Rows:
    """``names`` with a column for each key of ``titles``: its one value that assumes nothing."""
    for key, title in titles.items():
        entries = [measured(row, key) if key in row else None for row in rows]
        names = with_column(names, title, [None if e is None else concise(e) for e in entries])
    return names


def with_column(table: Rows, title: str, cells: Sequence[str | None]) -> Rows:
    """The table with one more column, unless every cell of that is missing."""
    if not any(cells):
        return table
    return [[*row, cell or ""] for row, cell in zip(table, [title, *cells], strict=True)]


def without_long_runs(table: Rows) -> Rows:
    """A wide record ends in a long run of unresolved rows; its first and last will do."""
    said = [[cell for cell in row[1:] if "(" in cell] for row in table[1:]]
    kept = table[:1]
    for index, row in enumerate(table[1:]):
        if index in (0, len(said) - 1) or any(said[index - 1 : index + 2]):
            kept.append(row)
        elif kept[-1][0] != "...":
            kept.append(["...", *[""] * (len(row) - 1)])
    return kept


def bars_note(document: Document) -> str:
    """What the bars of a plot are."""
    level = notation.percent(document["confidence"])
    return f"Bars and bands are {level} intervals; unresolved values are left out."


def method_note(entries: Iterable[Document | None]) -> str:
    """The methods of the estimates."""
    methods = dict.fromkeys(printable(entry["method"]) for entry in entries if entry)
    return f"Method: {'; '.join(methods)}."


def unresolved_note(entries: Iterable[tuple[str, Document]]) -> list[str]:
    """Why the first unresolved entry is so."""
    notes = [f"{name} is unresolved: {e['reason']}." for name, e in entries if not e["resolved"]]
    return notes[:1]


def _verdict_facts(verdict: Document) -> Iterator[tuple[str, str]]:
    if verdict.get("judged"):
        yield "Judged", verdict["judged"]
        yield "Assumed", verdict["assumptions"]
        yield "Next", verdict["advice"]


def _record_facts(records: list[tuple[str, Document]]) -> Iterator[tuple[str, str]]:
    """Each record's file, device and date."""
    for label, record in records:
        known = record["provenance"]
        parts = [record.get("file") or known.get("file") or (len(records) > 1 and label)]
        if known.get("circuit"):
            parts.append(f"the circuit {known['circuit']}")
        if known.get("backend"):
            parts.append(f"on {known['backend']}{' (simulated)' if known.get('simulated') else ''}")
        parts.append(f"measured {known['date']}" if known.get("date") else "date not recorded")
        parts.append(f"SHA-256 {record['sha256'][:12]}")
        yield "Record", printable(", ".join(map(str, filter(None, parts))))


def _options(document: Document, records: list[tuple[str, Document]]) -> Iterator[tuple[str, str]]:
    """The options that changed how the files were read or judged."""
    sources = [record["provenance"].get("read_with") for _, record in records]
    given = [
        f"{name} = {printable(value)}"
        for options in (*sources, document.get("options"))
        if isinstance(options, dict)
        for name, value in options.items()
    ]
    if given:
        yield "Options", printable("; ".join(dict.fromkeys(given)))


def _provenance(record: Document) -> Iterator[tuple[str, str]]:
    for name, value in record["provenance"].items():
        if value is not None and name != "coupling_map":
            text = printable(value)
            yield printable(name).replace("_", " "), text if len(text) < 300 else f"{text[:240]}..."
    if record["calibration_settings"]:
        yield "calibration", count(record["calibration_settings"], "setting")
    yield "SHA-256 of the record", record["sha256"]
