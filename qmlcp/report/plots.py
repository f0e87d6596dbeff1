"""The plots of a report. Each draws on ``ax``, or on a new figure, and returns the axes."""

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, NullLocator, ScalarFormatter

from qmlcp.report import notation
from qmlcp.report.document import (
    Document,
    Documented,
    best,
    chosen_row,
    judged_fidelity,
    measured,
    plotted_row,
)
from qmlcp.report.drawing import (
    BLUE,
    GREEN,
    GREY,
    ORANGE,
    PURPLE,
    axes_or_new,
    bars,
    document_of,
    ends_of,
    finish,
    part_of,
    qubit_matrix,
    value_of,
)

_SHADES = colormaps["Blues"].with_extremes(bad="#d8d8d8")

# Beyond this many rows, numbers no longer fit in the cells of a matrix.
_MAX_LABELLED = 8


def entropy_profile(certificate: Documented, ax: Axes | None = None) -> Axes:
    """S2 of the first k qubits against k, beside the target and the learned band.

    Bars and band are confidence intervals. Unresolved values are left out.
    """
    rows = _prefixes(document_of(certificate, "certificate"))
    ax = _entropies(axes_or_new(ax), np.arange(1, len(rows) + 1), rows)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.set(xlabel="first k qubits")
    return ax


def entropy_series(series: Documented, ax: Axes | None = None) -> Axes:
    """S2 against time, of the chosen subsystem or else of the first half of the qubits."""
    ax, x, certificates = _timeline(series, ax)
    rows = [plotted_row(certificate) for certificate in certificates]
    _entropies(ax, x, rows)
    ax.set(ylabel=f"S2 of {notation.named_qubits(rows[0]['qubits'])} (bits)")
    return ax


def entropy_profiles(series: Documented, ax: Axes | None = None) -> Axes:
    """S2 of the first k qubits against k, darker for each later record."""
    order, times, ax = _order(series), series.document["times"], axes_or_new(ax)
    colours = colormaps["viridis_r"](np.linspace(0.15, 1, len(order)))
    for index, colour in zip(order, colours, strict=True):
        rows = _prefixes(series.document["certificates"][index])
        named = len(order) <= _MAX_LABELLED or index in (order[0], order[-1])
        label = f"{times[index]:g} s" if times else f"record {index + 1}"
        entries = [best(row, "entropy") for row in rows]
        x = np.arange(1, len(rows) + 1)
        bars(ax, x, entries, color=colour, linestyle="-", label=label if named else None)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.set(xlabel="first k qubits", ylabel="S2 (bits)")
    return finish(ax)


def purity_series(series: Documented, ax: Axes | None = None) -> Axes:
    """The purity of the chosen qubits against time."""
    ax, x, certificates = _timeline(series, ax)
    bars(ax, x, [best(chosen_row(certificate), "purity") for certificate in certificates])
    ax.set(ylabel="purity")
    return finish(ax)


def fidelity_series(series: Documented, ax: Axes | None = None) -> Axes:
    """The fidelity to each record's target against time, beside the minimum asked for."""
    ax, x, certificates = _timeline(series, ax)
    bars(ax, x, [judged_fidelity(certificate) for certificate in certificates])
    if verdict := series.document["verdict"]:
        ax.axhline(verdict["min_fidelity"], linestyle="--", color=GREY, label="minimum")
    ax.set(ylabel="fidelity to the target")
    return finish(ax)


def mutual_information(certificate: Documented, ax: Axes | None = None) -> Axes:
    """The Renyi-2 mutual information of each pair of qubits. Unresolved pairs are grey."""
    pairs = part_of(certificate, "mutual_information")
    size = 1 + pairs[-1]["qubits"][1]
    matrix = np.full((size, size), np.nan)
    for pair in pairs:
        first, second = pair["qubits"]
        matrix[first, second] = matrix[second, first] = value_of(pair)
    top, label = np.nanmax(matrix, initial=0.1), "mutual information (bits)"
    return qubit_matrix(axes_or_new(ax), matrix, label, 4, cmap=_SHADES, vmin=0, vmax=top)


def convergence(certificate: Documented, ax: Axes | None = None) -> Axes:
    """The raw purity of a subsystem, and of half of it, from the first so many settings."""
    curves: dict[str, list[Document]] = {}
    for step in part_of(certificate, "convergence"):
        curves.setdefault(notation.named_qubits(step["qubits"]), []).append(step)
    ax = axes_or_new(ax)
    for (name, steps), colour, shift in zip(curves.items(), (BLUE, GREEN), (1, 1.05), strict=False):
        counts = np.array([step["num_settings"] for step in steps])
        bars(ax, counts * shift, [step["purity"] for step in steps], label=name, color=colour)
    ax.set(xscale="log", xticks=counts, xlabel="settings", ylabel="raw purity")
    ax.xaxis.set(major_formatter=ScalarFormatter(), minor_locator=NullLocator())
    return finish(ax)


def drift(certificate: Documented, ax: Axes | None = None) -> Axes:
    """The change of each quantity between the halves of the run, in standard errors."""
    check = part_of(certificate, "drift")
    ax = axes_or_new(ax)
    ax.axhspan(-check["limit"], check["limit"], color="#eeeeee", label="99% of steady runs")
    ax.plot(check["scores"], ".", color=BLUE)
    ax.set(xlabel="one- and two-qubit quantities", ylabel="change (standard errors)", xticks=[])
    ax.margins(y=0.25)
    return finish(ax)


def fidelity_matrix(comparison: Documented, ax: Axes | None = None) -> Axes:
    """F_max between each pair of records. Unresolved pairs are grey."""
    records = document_of(comparison, "comparison")["records"]
    labels = [_short(record["label"]) for record in records]
    values, texts = np.eye(len(labels)), np.full((len(labels),) * 2, "1", object)
    for pair in comparison.document["pairs"]:
        cells, entry = (pair["records"], pair["records"][::-1]), best(pair, "max_fidelity")
        values[cells], texts[cells] = value_of(entry), notation.concise(entry)
    ax = axes_or_new(ax)
    image = ax.imshow(values, cmap=_SHADES, vmin=0, vmax=1, interpolation="none")
    ax.figure.colorbar(image, ax=ax, label="F_max")
    ticks = range(len(labels))
    ax.set_xticks(ticks, labels, parse_math=False, rotation=30, ha="right")
    ax.set_yticks(ticks, labels, parse_math=False)
    if len(labels) <= _MAX_LABELLED:
        for (i, j), value in np.ndenumerate(values):
            colour = "white" if value > 0.6 else "black"
            size = min(10, 30 / len(labels))
            ax.text(j, i, str(texts[i, j]), ha="center", va="center", color=colour, size=size)
    return ax


def _entropies(ax: Axes, x: np.ndarray, rows: list[Document]) -> Axes:
    def column(key: str) -> list:
        return [row.get(key) for row in rows]

    if any(learned := column("entropy_learned")):
        low, high = ends_of(learned)
        ax.fill_between(x, low, high, color=ORANGE, alpha=0.3, linewidth=0, label="learned")
        ax.plot(x, [value_of(entry) for entry in learned], color=ORANGE, linewidth=1)
    if None not in (theory := column("entropy_target")):
        ax.plot(x, theory, ".--", color=GREY, linewidth=1.2, label="target")
    bars(ax, x, [measured(row, "entropy") for row in rows], label="measured")
    if any(corrected := column("entropy_corrected")):
        style = {"color": PURPLE, "marker": "D", "fillstyle": "none"}
        bars(ax, x + 0.02 * np.ptp(x), corrected, label="calibrated", **style)
    if not any(best(row, "entropy")["resolved"] for row in rows):
        ax.set_title("no measured value is resolved", size="small", color=GREY, y=0.9)
    ax.set(ylabel="S2 (bits)")
    return finish(ax)


def _prefixes(certificate: Document) -> list[Document]:
    """The rows of the prefixes, up to the last one of which anything is known."""
    rows = certificate["subsystems"][: certificate["record"]["num_qubits"]]
    known = [k for k, row in enumerate(rows, 1) if best(row, "entropy")["resolved"]]
    return rows if "entropy_learned" in rows[0] else rows[: max([*known, _MAX_LABELLED]) + 2]


def _order(series: Documented) -> np.ndarray:
    count = len(document_of(series, "series")["certificates"])
    return np.argsort(series.document["times"] or np.arange(count), kind="stable")


def _timeline(series: Documented, ax: Axes | None) -> tuple[Axes, np.ndarray, list[Document]]:
    """Axes with time along x, and the times and certificates in rising order."""
    order, times, ax = _order(series), series.document["times"], axes_or_new(ax)
    ax.set(xlabel="time (s)" if times else "record")
    ax.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10], integer=not times))
    x = np.array(times)[order] if times else order + 1
    return ax, x, [series.document["certificates"][index] for index in order]


def _short(label: str) -> str:
    text = notation.printable(label)
    return text if len(text) <= 20 else f"{text[:6]}...{text[-11:]}"
