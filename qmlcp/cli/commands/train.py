"""``qmlcp train``: train a certifier or a shadow-circuit generator from a recipe."""

from pathlib import Path
from typing import Annotated

import typer

from qmlcp.cli.progress import progress_bar

DataOption = Annotated[
    Path, typer.Option(metavar="FOLDER", help="Where simulated data sets are kept and shared.")
]


def command(
    recipe: Annotated[str, typer.Argument(help="A TOML file, or the name of a built-in recipe.")],
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FOLDER", help="By default runs/RECIPE."),
    ] = None,
    changes: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="Change the recipe: training.steps=500."),
    ] = None,
    data: DataOption = Path("data"),
) -> None:
    """Train a model, simulating its data first. Run it again to resume from the checkpoint."""
    from qmlcp.models.runs import train

    with progress_bar("Preparing") as progress:
        path = train(recipe, output, changes=changes or (), data=data, progress=progress)
    typer.echo(path)
