"""The plots of a report. Each draws on ``ax``, or on a new figure, and returns the axes."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, NullLocator, ScalarFormatter

from qmlcp.errors import InputError
from qmlcp.records import Subsystem, subsystem_qubits
from qmlcp.report import notation
from qmlcp.report.document import Document, Reportable

_BLUE, _GREEN, _PURPLE, _ORANGE, _GREY = "#1f5fa8", "#14866d", "#8250a8", "#e08214", "#444444"
_MEASURED = {
    "entropy": ("measured", _BLUE, "o"),
    "entropy_with_theory": ("with theory", _GREEN, "s"),
    "entropy_corrected": ("corrected", _PURPLE, "D"),
}

# Beyond this many rows, numbers no longer fit in the cells of a matrix.
_MAX_LABELLED = 8


def entropy_profile(certificate: Reportable, ax: Axes | None = None) -> Axes:
    """S2 of the first k qubits against k, beside the target and the learned band.

    Bars and band are confidence intervals. Unresolved values are left out.
    """
    document = certificate.document
    rows = document["subsystems"][: document["record"]["num_qubits"]]
    ax = _entropies(_axes(ax), np.arange(1, len(rows) + 1), rows, document["confidence"])
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.set(xlabel="first k qubits")
    return ax


def entropy_series(
    certificates: Sequence[Reportable],
    times: Sequence[float],
    subsystem: Subsystem = None,
    ax: Axes | None = None,
) -> Axes:
    """S2 of one subsystem against time in seconds, from a certificate for each time."""
    if not certificates or len(certificates) != len(times):
        raise InputError(f"got {len(certificates)} certificates for {len(times)} times")
    qubits = sorted(subsystem_qubits(subsystem, certificates[0].document["record"]["num_qubits"]))
    rows = []
    for index in np.argsort(times):
        found = [r for r in certificates[index].document["subsystems"] if r["qubits"] == qubits]
        if not found:
            raise InputError(f"a certificate lacks qubits {qubits}; pass them in its subsystems")
        rows.append(found[0])
    ax = _entropies(_axes(ax), np.sort(times), rows, certificates[0].document["confidence"])
    ax.set(xlabel="time (s)", title=f"qubits {notation.qubit_ranges(qubits)}")
    return ax


def mutual_information(certificate: Reportable, ax: Axes | None = None) -> Axes:
    """The Renyi-2 mutual information of each pair of qubits. Unresolved pairs are blank."""
    size = certificate.document["record"]["num_qubits"]
    matrix = np.full((size, size), np.nan)
    for pair in _part(certificate, "mutual_information"):
        first, second = pair["qubits"]
        matrix[first, second] = matrix[second, first] = _value(pair)
    ax = _axes(ax)
    top = np.nanmax(matrix, initial=0.1)
    image = ax.imshow(matrix, cmap="Blues", vmin=0, vmax=top, interpolation="none")
    ax.figure.colorbar(image, ax=ax, label="mutual information (bits)", ticks=MaxNLocator(4))
    ax.locator_params(integer=True, nbins=5)
    ax.set(xlabel="qubit", ylabel="qubit")
    return ax


def convergence(certificate: Reportable, ax: Axes | None = None) -> Axes:
    """The purity of half the qubits, and of all, from the first so many settings."""
    steps = _part(certificate, "convergence")
    counts = np.array([step["num_settings"] for step in steps])
    ax = _axes(ax)
    for key, name, colour in (("half", "first half", _BLUE), ("whole", "all qubits", _GREEN)):
        _bars(ax, counts, [step[key] for step in steps], label=name, color=colour, marker="o")
    ax.set(xscale="log", xticks=counts, xlabel="settings", ylabel="purity")
    ax.xaxis.set(major_formatter=ScalarFormatter(), minor_locator=NullLocator())
    ax.locator_params(axis="y", nbins=5)
    ax.legend(frameon=False)
    return ax


def drift(certificate: Reportable, ax: Axes | None = None) -> Axes:
    """The change of each quantity between the halves of the run, in standard errors."""
    check = _part(certificate, "drift")
    ax = _axes(ax)
    ax.axhspan(-check["limit"], check["limit"], color="#eeeeee", label="no drift")
    ax.plot(check["scores"], ".", color=_BLUE)
    ax.set(xlabel="one- and two-qubit quantities", ylabel="change (standard errors)", xticks=[])
    ax.margins(y=0.25)
    ax.locator_params(axis="y", nbins=5)
    ax.legend(frameon=False, loc="upper right")
    return ax


def fidelity_matrix(comparison: Reportable, ax: Axes | None = None) -> Axes:
    """F_max between each pair of records. Unresolved pairs are blank."""
    entries = comparison.document["max_fidelity"]
    labels = [notation.printable(label) for label in comparison.document["labels"]]
    values = np.array([[_value(entry) for entry in row] for row in entries])
    ax = _axes(ax)
    image = ax.imshow(values, cmap="Blues", vmin=0, vmax=1, interpolation="none")
    ax.figure.colorbar(image, ax=ax, label="F_max")
    ticks = range(len(labels))
    ax.set_xticks(ticks, labels, parse_math=False, rotation=30, ha="right")
    ax.set_yticks(ticks, labels, parse_math=False)
    if len(labels) <= _MAX_LABELLED:
        for (i, j), value in np.ndenumerate(values):
            text = "1" if i == j else notation.concise(entries[i][j])
            colour = "white" if value > 0.6 else "black"
            size = min(10, 30 / len(labels))
            ax.text(j, i, text, ha="center", va="center", color=colour, size=size)
    return ax


def _entropies(ax: Axes, x: np.ndarray, rows: list[Document], confidence: float) -> Axes:
    def column(key: str) -> list:
        return [row.get(key) for row in rows]

    if any(learned := column("entropy_learned")):
        low, high = _ends(learned)
        ax.fill_between(x, low, high, color=_ORANGE, alpha=0.3, linewidth=0, label="LTL")
        ax.plot(x, [_value(entry) for entry in learned], color=_ORANGE, linewidth=1)
    if None not in (theory := column("entropy_theory")):
        ax.plot(x, theory, "--", color=_GREY, linewidth=1.2, label="target")
    shown = [key for key in _MEASURED if any(column(key))]
    for index, key in enumerate(shown):
        name, colour, marker = _MEASURED[key]
        shift = 0.015 * np.ptp(x) * (index - (len(shown) - 1) / 2)
        _bars(ax, x + shift, column(key), label=name, color=colour, marker=marker)
    ax.set(ylabel="Renyi-2 entropy (bits)")
    ax.locator_params(axis="y", nbins=5)
    ax.legend(frameon=False, title=f"{notation.percent(confidence)} intervals", title_fontsize="small")
    return ax


def _bars(ax: Axes, x: np.ndarray, entries: list[Document], *, color: str, **style: str) -> None:
    ax.vlines(x, *_ends(entries), color=color, linewidth=1)
    values = [_value(entry) for entry in entries]
    ax.plot(x, values, linestyle="none", markersize=4, color=color, **style)  # type: ignore[arg-type]


def _value(entry: Document | None) -> float:
    return entry["value"] if entry and entry["resolved"] else np.nan


def _ends(entries: list[Document]) -> np.ndarray:
    ends = [e["interval"] if e and e["resolved"] else [None, None] for e in entries]
    return np.array(ends, float).T


def _part(certificate: Reportable, name: str) -> Document:
    if not certificate.document[name]:
        raise InputError(f"this record is too small for its certificate to have a {name} part")
    return certificate.document[name]


def _axes(ax: Axes | None) -> Axes:
    if ax is None:
        from matplotlib import pyplot

        _, ax = pyplot.subplots(layout="constrained")
    return ax
