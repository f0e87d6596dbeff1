"""What all plots share: their colours, their error bars, and the way into a result's JSON."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from qmlcp.errors import InputError
from qmlcp.files import Json
from qmlcp.report.document import Document, Documented

BLUE, GREEN, PURPLE, ORANGE, GREY = "#1f5fa8", "#14866d", "#8250a8", "#e08214", "#444444"


def bars(ax: Axes, x: np.ndarray, entries: list[Document], **style: Any) -> None:
    """Estimates as points with their intervals. Unresolved ones are left out."""
    style = {"color": BLUE, "marker": "o", "markersize": 4, "linestyle": "none", **style}
    values = np.array([value_of(entry) for entry in entries])
    low, high = ends_of(entries)
    # One broken line draws much faster than a collection of segments.
    ends = np.c_[np.fmin(low, values), np.fmax(high, values), np.nan * x]
    ax.plot(x.repeat(3), ends.ravel(), color=style["color"], linewidth=1)
    # An interval without an end is marked by an arrowhead on that side.
    for end, marker in ((low, "v"), (high, "^")):
        if (endless := np.isnan(end) & np.isfinite(values)).any():
            ax.plot(x[endless], values[endless], marker, color=style["color"], fillstyle="none")
    ax.plot(x, values, linewidth=1, **style)


def qubit_matrix(ax: Axes, matrix: np.ndarray, label: str, num_ticks: int, **scale: Any) -> Axes:
    """A colour for each pair of qubits. ``scale`` goes to ``imshow``."""
    image = ax.imshow(matrix, interpolation="none", **scale)
    ax.figure.colorbar(image, ax=ax, label=label, ticks=MaxNLocator(num_ticks))
    ax.locator_params(integer=True, nbins=5)
    ax.set(xlabel="qubit", ylabel="qubit")
    return ax


def finish(ax: Axes) -> Axes:
    """Tidy the frame, and put any legend above it."""
    # Values that differ only by rounding would otherwise be shown as offsets from their mean.
    low, high = ax.get_ylim()
    if high - low < 1e-6:
        ax.set_ylim(low - 0.5, high + 0.5)
    ax.locator_params(axis="y", nbins=5)
    ax.spines[["top", "right"]].set_visible(False)
    if handles := ax.get_legend_handles_labels()[0]:
        ax.legend(
            loc="lower left",
            bbox_to_anchor=(0, 1),
            ncols=-(-len(handles) // 2) if len(handles) > 4 else len(handles),
            frameon=False,
            fontsize="small",
            borderaxespad=0,
            columnspacing=1,
            handlelength=1.5,
            handletextpad=0.4,
        )
    return ax


def value_of(entry: Document | None) -> float:
    """An estimate's value, or NaN, which is not drawn, if it is unresolved."""
    return entry["value"] if entry and entry["resolved"] else np.nan


def ends_of(entries: list[Document]) -> np.ndarray:
    """(2, entries): the ends of the intervals, or NaN."""
    ends = [e["interval"] if e and e["resolved"] else [None, None] for e in entries]
    return np.array(ends, float).T


def document_of(result: Documented, kind: str) -> Document:
    """The JSON of a result, which must be of that kind."""
    if not isinstance(result, Documented) or result.document["format"] != f"qmlcp.{kind}":
        raise InputError(f"this plot needs a {kind}, got {type(result).__name__}")
    return result.document


def part_of(certificate: Documented, name: str) -> Json:
    """A part of a certificate's JSON, which must not be empty."""
    if not document_of(certificate, "certificate").get(name):
        raise InputError(f"this certificate has no {name} part to draw")
    return certificate.document[name]


def axes_or_new(ax: Axes | None) -> Axes:
    """``ax``, or the axes of a new figure."""
    if ax is None:
        from matplotlib import pyplot

        _, ax = pyplot.subplots(layout="constrained")
    return ax
