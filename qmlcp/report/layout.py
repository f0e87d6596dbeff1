"""What a report says and in which order, whether it goes to a terminal or a page."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from qmlcp.report import notation
from qmlcp.report.document import Document
from qmlcp.report.notation import concise, printable

Rows = list[list[str]]
"""A header and its rows."""

VARIANTS = {
    "": "raw",
    "_with_theory": "with theory",
    "_corrected": "corrected",
    "_learned": "learned",
    "_target": "target",
}

BRACKETS = "In brackets is the standard error of the last digits."


@dataclass(frozen=True)
class Block:
    """A heading with plots, tables and notes.

    ``plots`` gives the captions of functions in ``report.plots``. A terminal leaves them out.
    """

    title: str
    tables: list[Rows] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    plots: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Layout:
    """A whole report. ``outcome`` is the verdict's, or None if no question was asked."""

    title: str
    subtitle: str
    outcome: str | None
    summary: str
    warnings: list[str]
    blocks: list[Block]
    provenance: list[tuple[str, str]]


def arranged(
    document: Document,
    title: str,
    subtitle: str,
    summary: str,
    blocks: Iterable[Block | None],
    records: list[tuple[str, Document]],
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
        [printable(warning) for warning in document["warnings"]],
        [block for block in blocks if block],
        [*provenance, ("certified by", f"qmlcp {document['qmlcp_version']}")],
    )


def variant_table(
    heading: list[str], names: list[list[str]], rows: list[Document], key: str, title: str
) -> Rows:
    """A column for each variant of ``key`` that any row has."""
    table = [heading, *names]
    for suffix, name in VARIANTS.items():
        cells = [concise(row[key + suffix]) if key + suffix in row else None for row in rows]
        table = with_column(table, name if suffix else f"{title}, {name}", cells)
    return table


def with_column(table: Rows, title: str, cells: Sequence[str | None]) -> Rows:
    """The table with one more column, unless every cell of that is missing."""
    if not any(cells):
        return table
    return [[*row, cell or ""] for row, cell in zip(table, [title, *cells], strict=True)]


def bars_note(document: Document) -> str:
    """What the bars of a plot are."""
    level = notation.percent(document["confidence"])
    return f"Bars and bands are {level} intervals; unresolved values are left out."


def method_notes(rows: list[Document], key: str) -> list[str]:
    """The method of each variant of ``key``."""
    notes = [
        f"{name.capitalize()}: {printable(row[key + suffix]['method']).removesuffix(f', {name}')}."
        for suffix, name in VARIANTS.items()
        for row in rows
        if isinstance(row.get(key + suffix), dict)
    ]
    return list(dict.fromkeys(notes))


def unresolved_note(entries: Iterable[tuple[str, Document]]) -> list[str]:
    """Why the first unresolved entry is so."""
    notes = [f"{name} is unresolved: {e['reason']}." for name, e in entries if not e["resolved"]]
    return notes[:1]


def _provenance(record: Document) -> Iterator[tuple[str, str]]:
    for name, value in record["provenance"].items():
        if value is not None:
            yield printable(name).replace("_", " "), printable(value)
    if record["calibration_settings"]:
        yield "calibration", notation.count(record["calibration_settings"], "setting")
    yield "SHA-256 of the record", record["sha256"]
