"""The plots of a fit, or of a series that includes one. Each draws on ``ax`` and returns it."""

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from qmlcp.errors import InputError
from qmlcp.report import notation
from qmlcp.report.document import Document, Documented
from qmlcp.report.drawing import (
    GREY,
    ORANGE,
    axes_or_new,
    bars,
    document_of,
    finish,
    qubit_matrix,
    value_of,
)


def coupling_matrix(fit: Documented, ax: Axes | None = None) -> Axes:
    """Fitted couplings above the diagonal, and nominal ones below. Unresolved ones are grey."""
    nominal, fitted = _couplings(fit)
    matrix = np.where(np.tri(len(nominal), dtype=bool), nominal, fitted)
    return _matrix(axes_or_new(ax), matrix, "coupling (rad/s)")


def coupling_changes(fit: Documented, ax: Axes | None = None) -> Axes:
    """Fitted less nominal couplings. Unresolved ones are grey."""
    nominal, fitted = _couplings(fit)
    return _matrix(axes_or_new(ax), fitted - nominal, "fitted less nominal (rad/s)")


def entropy_curves(fit: Documented, ax: Axes | None = None) -> Axes:
    """S2 against time: measured, and in the nominal and the fitted model."""
    return _curves(_document(fit), "entropy", "S2 of {} (bits)", axes_or_new(ax))


def fidelity_curves(fit: Documented, ax: Axes | None = None) -> Axes:
    """The same for the overlap with the nominal state without noise."""
    return _curves(_document(fit), "fidelity", "F of {}", axes_or_new(ax))


def _curves(document: Document, key: str, label: str, ax: Axes) -> Axes:
    curves = document["curves"]
    ax.plot(curves["times"], curves["nominal"][key], "--", color=GREY, label="nominal")
    ax.plot(curves["times"], curves["fitted"][key], color=ORANGE, label="fitted")
    entries = [entry and entry[key] for entry in curves["measured"]]
    bars(ax, np.array(document["times"]), entries, label="measured")
    ax.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    ax.set(xlabel="time (s)", ylabel=label.format(notation.named_qubits(curves["qubits"][key])))
    return finish(ax)


def _matrix(ax: Axes, matrix: np.ndarray, label: str) -> Axes:
    top, signed = np.nanmax(abs(matrix)) or 1.0, np.nanmin(matrix) < 0
    shades = colormaps["RdBu" if signed else "Blues"].with_extremes(bad="#b0b0b0")
    return qubit_matrix(ax, matrix, label, 5, cmap=shades, vmin=-top if signed else 0, vmax=top)


def _couplings(fit: Documented) -> tuple[np.ndarray, np.ndarray]:
    matrices = _document(fit)["parameters"]["couplings"]
    nominal = np.array(matrices["nominal"])
    if nominal.ndim != 2:
        raise InputError("a coupling matrix needs a chain by name; see parameters['terms'] instead")
    # A coupling that was held has no error, and its value is the nominal one.
    fitted = [
        [e["value"] if e["method"] == "held" else value_of(e) for e in row]
        for row in matrices["fitted"]
    ]
    return nominal, np.array(fitted)


def _document(result: Documented) -> Document:
    included = isinstance(result, Documented) and result.document.get("fit")
    return included or document_of(result, "fit")
