"""What the evaluation of any model gives: a table of scores, and figures."""

from collections.abc import Mapping
from pathlib import Path

from matplotlib.figure import Figure

from qmlcp import files

Scores = dict[str, object]
"""A table of scores, nested as in their JSON file."""


def write_figures(figures: Mapping[str, Figure], folder: Path) -> None:
    """Write each figure as ``folder/NAME.png``."""
    for name, figure in figures.items():
        with files.atomic_write(folder / f"{name}.png") as file:
            figure.savefig(file, format="png", dpi=110)
