"""``qmlcp evaluate``: score trained models on held-out data."""

from pathlib import Path
from typing import Annotated

import typer

from qmlcp.cli.options import DataFolder, output_option
from qmlcp.cli.terminal import say


def command(
    models: Annotated[list[str], typer.Argument(help="Weights files, or names of shipped models.")],
    output: Annotated[Path | None, output_option("FOLDER", "By default runs/FIRST_MODEL.")] = None,
    data: DataFolder = Path("data"),
) -> None:
    """Score models beside their baselines, and write the scores and figures to a folder."""
    from qmlcp import files
    from qmlcp.errors import InputError
    from qmlcp.models.prediction import SHIPPED
    from qmlcp.models.runs import evaluate
    from qmlcp.report import learning

    paths = [files.locate(model, SHIPPED, ".safetensors", "model") for model in models]
    if len({path.stem for path in paths}) < len(paths):
        raise InputError("two models share a file name, so their scores would too; rename one")
    folder = output or Path("runs", paths[0].stem)
    scores = {path.stem: evaluate(path, folder, data=data) for path in paths}
    certifiers = {name: table for name, table in scores.items() if "cases" in table}
    for name, table in scores.items():
        summary = learning.summary if name in certifiers else learning.generator_summary
        say(summary(name, table))
    learning.save_figures(certifiers, folder)
    say(f"Scores and figures are in {folder}")
