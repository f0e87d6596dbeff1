"""A design as text, and for a notebook: its circuits drawn, and its cost beside the baselines."""

from __future__ import annotations

import html
import math
from typing import TYPE_CHECKING

import numpy as np

from qmlcp.design.circuits import Circuit, Pinned
from qmlcp.design.cliffords import RANDOM
from qmlcp.design.gates import SWAP

if TYPE_CHECKING:
    from qmlcp.design.shadow import ShadowDesign

_MAX_CIRCUITS, _MAX_ROWS = 4, 20
_KEY = "R: a random Clifford; C: a fixed one; x: SWAP; i: iSWAP. Every qubit is then measured."


def summary(design: ShadowDesign) -> str:
    """The design in one line."""
    worst = design.norms(design.supports, design.error_rates).max()
    sizes = design.num_qubits, len(design.supports), len(design.circuits)
    noisy = "" if design.error_rates is None else "noisy "
    counts = ", ".join(map(counted, sizes, ("qubit", "support", "circuit")))
    return f"{design.method}, {counts}, depth {design.depth}, worst {noisy}norm {worst:.4g}"


def text(design: ShadowDesign, stderr: float | None = None) -> str:
    """The drawings and the table: of norms, or of the shots that reach ``stderr``."""
    caption, rows = _table(design, stderr)
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = [
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in rows
    ]
    title = f"Shadow design: {summary(design)}"
    return "\n\n".join([title, _drawings(design), "\n".join([caption, *lines])])


def fragment(design: ShadowDesign) -> str:
    """The same as HTML."""
    caption, rows = _table(design, None)
    tags = ["th"] + ["td"] * (len(rows) - 1)
    body = "".join(
        "<tr>" + "".join(f"<{tag}>{html.escape(cell)}</{tag}>" for cell in row) + "</tr>"
        for tag, row in zip(tags, rows, strict=True)
    )
    return (
        f"<p><b>Shadow design</b>: {html.escape(summary(design))}</p>"
        f'<pre style="line-height: 1.15">{html.escape(_drawings(design))}</pre>'
        f"<p>{html.escape(caption)}</p><table>{body}</table>"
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
    return "\n".join(lines + ["the others ─R─"] * idle)


def _drawings(design: ShadowDesign) -> str:
    parts = []
    for index, circuit in enumerate(design.circuits[:_MAX_CIRCUITS]):
        title = f"Circuit {index}, in {100 * design.probabilities[index]:.3g}% of settings: "
        title += counted(circuit.native_gates, "native two-qubit gate")
        if isinstance(circuit, Pinned) and 0 < len(circuit.blocks) <= 6:
            title += ", GHZ bases on " + " and ".join(map(_listed, circuit.blocks))
        parts.append(f"{title}\n{drawing(circuit)}")
    if len(design.circuits) > _MAX_CIRCUITS:
        parts.append(f"and {counted(len(design.circuits) - _MAX_CIRCUITS, 'more circuit')}")
    line = "" if design.line is None else f"\nPhysical qubits: {_listed(design.line)}"
    return "\n\n".join([*parts, _KEY + line])


def _table(design: ShadowDesign, stderr: float | None) -> tuple[str, list[list[str]]]:
    sizes = np.array([len(support) for support in design.supports])
    columns = {"design": design.norms(design.supports)}
    if design.error_rates is not None:
        columns["with noise"] = design.norms(design.supports, design.error_rates)
    shown = np.sort(np.argsort(-[*columns.values()][-1], kind="stable")[:_MAX_ROWS])
    columns |= {"Pauli": 3.0**sizes, "random Clifford": 2.0**sizes + 1}
    caption = "Shadow norms, or shots per unit variance"
    if stderr is not None:
        caption = f"Shots, one to a setting, for a standard error of {stderr:g} on any Pauli string"
    if len(shown) < len(sizes):
        caption += f" (the {len(shown)} dearest of {len(sizes):,} supports)"
    rows = [["support", *columns]]
    for i in shown:
        cells = (_cost(norms[i], stderr) for norms in columns.values())
        rows.append([_listed(design.supports[i]), *cells])
    return caption, rows


def _cost(norm: float, stderr: float | None) -> str:
    cost = float(norm) if stderr is None else float(norm) / stderr / stderr
    if cost >= 1e12 or (stderr is None and cost < 1e3):
        return f"{cost:.4g}"
    return f"{math.ceil(cost * (1 - 1e-9)):,}"


def counted(count: int, noun: str) -> str:
    """Such as "1 qubit" or "2 qubits"."""
    return f"{count:,} {noun}{'s' * (count != 1)}"


def _listed(qubits: tuple[int, ...]) -> str:
    """Such as 0-3,7."""
    runs = np.split(np.array(qubits), np.flatnonzero(np.diff(qubits) != 1) + 1)
    return ",".join(f"{r[0]}-{r[-1]}" if len(r) > 2 else ",".join(map(str, r)) for r in runs)
