"""A design as text, and for a notebook: its circuits drawn, and its cost beside the baselines."""

from __future__ import annotations

import html
import math
import textwrap
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from qmlcp import wording
from qmlcp.design.circuits import Circuit, Pinned
from qmlcp.design.cliffords import RANDOM
from qmlcp.design.gates import SWAP
from qmlcp.design.supports import Support

MAX_ROWS = 20

_MAX_CIRCUITS = 4
_KEY = "R: a random Clifford; C: a fixed one; x: SWAP; i: iSWAP. Every qubit is then measured."


class Sheet(NamedTuple):
    """What is shown of a design.

    Attributes:
        supports: the dearest ``MAX_ROWS`` of ``num_supports``.
        costs: their shots per unit variance, by the string's value and the way to measure it.
    """

    summary: str
    circuits: Sequence[Circuit]
    probabilities: Sequence[float]
    line: tuple[int, ...] | None
    supports: Sequence[Support]
    num_supports: int
    costs: Mapping[int, Mapping[str, np.ndarray]]
    note: str


def text(design: Sheet, stderr: float | None = None) -> str:
    """The drawings and the table: of shots per unit variance, or of those that reach ``stderr``."""
    caption, rows = _table(design, stderr)
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = [
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in rows
    ]
    title, note = f"Shadow design: {design.summary}", textwrap.fill(design.note, 100)
    return "\n\n".join([title, _drawings(design), note, "\n".join([caption, *lines])])


def fragment(design: Sheet) -> str:
    """The same as HTML."""
    caption, rows = _table(design, None)
    tags = ["th"] + ["td"] * (len(rows) - 1)
    body = "".join(
        "<tr>" + "".join(f"<{tag}>{html.escape(cell)}</{tag}>" for cell in row) + "</tr>"
        for tag, row in zip(tags, rows, strict=True)
    )
    return (
        f"<p><b>Shadow design</b>: {html.escape(design.summary)}</p>"
        f'<pre style="line-height: 1.15">{html.escape(_drawings(design))}</pre>'
        f"<p>{html.escape(caption)}</p><table>{body}</table><p>{html.escape(design.note)}</p>"
    )


def drawing(circuit: Circuit) -> str:
    """The circuit with one column for each layer, without the qubits that no gate meets."""
    rows = np.full((2 * circuit.num_qubits - 1, 2 * len(circuit.gates) + 1), " ")
    rows[::2] = "─"
    turns = circuit.cliffords.T
    rows[::2, ::2] = np.select([turns == RANDOM, turns > 0], ["R", "C"], "─")
    for layer, bond in np.argwhere(circuit.gates):
        mark = "x" if circuit.gates[layer, bond] == SWAP else "i"
        rows[2 * bond : 2 * bond + 3, 2 * layer + 1] = mark, "│", mark
    margin = len(f"q{circuit.num_qubits - 1}")
    lines = []
    for index, row in enumerate(rows):
        if index % 2 and "│" in row:
            lines.append(f"{'':{margin}}  {' '.join(row)}".rstrip())
        elif not index % 2 and not {"x", "i"}.isdisjoint(row):
            lines.append(f"{f'q{index // 2}':>{margin}} ─{'─'.join(row)}─")
    if not circuit.gates.any():
        return "every qubit ─R─"
    idle = sum("─" in line for line in lines) < circuit.num_qubits
    return "\n".join([*lines, "the others ─R─"] if idle else lines)


def _drawings(design: Sheet) -> str:
    parts = []
    for index, circuit in enumerate(design.circuits[:_MAX_CIRCUITS]):
        title = f"Circuit {index}, in {100 * design.probabilities[index]:.3g}% of settings: "
        title += wording.count(circuit.native_gates, "native two-qubit gate")
        if isinstance(circuit, Pinned) and 0 < len(circuit.blocks) <= 6:
            title += ", GHZ bases on " + " and ".join(map(_listed, circuit.blocks))
        parts.append(f"{title}\n{drawing(circuit)}")
    if len(design.circuits) > _MAX_CIRCUITS:
        parts.append(f"and {wording.count(len(design.circuits) - _MAX_CIRCUITS, 'more circuit')}")
    line = "" if design.line is None else f"\nPhysical qubits: {_listed(design.line)}"
    return "\n\n".join([*parts, _KEY + line])


def _table(design: Sheet, stderr: float | None) -> tuple[str, list[list[str]]]:
    caption = "Shots per unit variance"
    if stderr is not None:
        caption = f"Shots, one to a setting, for a standard error of {stderr:g} on a Pauli string"
    if len(design.supports) < design.num_supports:
        caption += f" (the {len(design.supports)} dearest of {design.num_supports:,} supports)"
    several = len(design.costs) > 1
    rows = [["support", *design.costs[0]]]
    for i, support in enumerate(design.supports):
        for value, ways in design.costs.items():
            name = f"{_listed(support)}, value {value}" if several else _listed(support)
            rows.append([name, *(_cost(costs[i], stderr) for costs in ways.values())])
    return caption, rows


def _cost(norm: float, stderr: float | None) -> str:
    cost = float(norm) if stderr is None else float(norm) / stderr / stderr
    if cost >= 1e12 or (stderr is None and cost < 1e3):
        return f"{cost:.4g}"
    return f"{math.ceil(cost * (1 - 1e-9)):,}"


def _listed(qubits: tuple[int, ...]) -> str:
    return wording.qubit_ranges(qubits, shortest=3)
