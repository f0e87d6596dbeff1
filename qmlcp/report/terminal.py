"""A report as plain text."""

import textwrap
from collections.abc import Iterator
from functools import partial

from qmlcp.report.layout import Layout, Rows

_fill = partial(textwrap.fill, width=80, break_on_hyphens=False, break_long_words=False)


def text(layout: Layout) -> str:
    """The tables and notes of a result."""
    verdict = f"{layout.outcome.upper()}: " if layout.outcome else ""
    blocks = [f"{layout.title}\n{layout.subtitle}", _fill(verdict + layout.summary)]
    facts = [_fill(f"{name:9}{fact}", subsequent_indent=" " * 9) for name, fact in layout.facts]
    blocks.append("\n".join(facts))
    blocks += [_fill(f"Warning: {warning}") for warning in layout.warnings]
    for section in layout.blocks:
        notes = [_fill(note, subsequent_indent="  ") for note in section.notes]
        body = [*("\n".join(_aligned(table)) for table in section.tables), "\n".join(notes)]
        heading = f"{section.title}\n{'-' * len(section.title)}\n"
        blocks.append(heading + "\n\n".join(filter(None, body)))
    return "\n\n".join(blocks)


def _aligned(table: Rows) -> Iterator[str]:
    """The rows of a table, with its columns lined up."""
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    for row in table:
        yield "  ".join(map(str.ljust, row, widths)).rstrip()
