"""The plots of a wide certificate. Each draws on ``ax``, or on a new figure, and returns it."""

from __future__ import annotations

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.ticker import MaxNLocator

from qmlcp.report.coupling_layout import positions
from qmlcp.report.document import Documented
from qmlcp.report.drawing import GREY, axes_or_new, bars, finish, part_of, value_of

_HEAT = colormaps["YlOrRd"].with_extremes(bad="#bbbbbb")

# A perfect device's noise should not fill the scale of colours.
_LEAST_RANGE = 0.02


def error_map(certificate: Documented, ax: Axes | None = None) -> Axes:
    """Each qubit's local error on the coupling map. Unused qubits are faint dots."""
    part, ax = part_of(certificate, "local_errors"), axes_or_new(ax)
    rows = part["qubits"]
    used = [row["qubit" if row["physical_qubit"] is None else "physical_qubit"] for row in rows]
    places = positions(used, part["couplers"])
    for inside, colour, width in ((False, "#e2e2e2", 0.8), (True, "#777777", 1.2)):
        pairs = [pair for pair in part["couplers"] if set(used).issuperset(pair) == inside]
        lines = [[places[a], places[b]] for a, b in pairs]
        ax.add_collection(LineCollection(lines, colors=colour, linewidths=width, zorder=1))
    points = np.array([*places.values()])
    # In points, for axes of about 230 by 200.
    size = min(26, *(0.94 * np.array([230, 200]) / (np.ptp(points, axis=0) + 1)))
    ax.scatter(points[:, 0], points[:, 1], s=(size / 3) ** 2, color="#d0d0d0", linewidths=0)
    values = np.array([value_of(row) for row in rows])
    top = np.nanmax(values, initial=_LEAST_RANGE)
    x, y = np.array([places[qubit] for qubit in used]).T
    dots = ax.scatter(x, y, size**2, values, cmap=_HEAT, vmin=0, vmax=top, plotnonfinite=True)
    dots.set(edgecolor="#555555", linewidth=0.4, clip_on=False)
    for qubit, value in zip(used, values, strict=True):
        label = ax.text(*places[qubit], str(qubit), ha="center", va="center_baseline")
        label.set(color="white" if value > 0.65 * top else "black", size=0.44 * size)
    low, high = points.min(axis=0) - 0.5, points.max(axis=0) + 0.5
    ax.set(xlim=(low[0], high[0]), ylim=(high[1], low[1]))
    ax.set_axis_off()
    ax.figure.colorbar(dots, ax=ax, label="local error", ticks=MaxNLocator(4), fraction=0.04)
    return ax


def error_profile(certificate: Documented, ax: Axes | None = None) -> Axes:
    """Each qubit's local error with its interval, in the order of the circuit's qubits."""
    rows, ax = part_of(certificate, "local_errors")["qubits"], axes_or_new(ax)
    bars(ax, np.arange(len(rows)), rows, markersize=2.5 if len(rows) > 30 else 4)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.set(xlabel="the circuit's qubit", ylabel="local error")
    return finish(ax)


def entropy_windows(certificate: Documented, ax: Axes | None = None) -> Axes:
    """S2 of a window of a few qubits as it slides along the chain, beside the target's."""
    rows, ax = part_of(certificate, "windows"), axes_or_new(ax)
    x, entries = np.arange(len(rows)), [row["entropy"] for row in rows]
    bars(ax, x, entries, markersize=2.5 if len(rows) > 30 else 4, label="measured")
    if None not in (target := [row["entropy_target"] for row in rows]):
        ax.plot(x, target, "--", color=GREY, linewidth=1.2, label="target")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    width = len(rows[0]["qubits"])
    ax.set(xlabel="start of the window along the chain", ylabel=f"S2 of {width} qubits (bits)")
    return finish(ax)
