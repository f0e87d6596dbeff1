"""``qmlcp train``: train a certifier or a shadow-circuit generator from a recipe."""

from pathlib import Path
from typing import Annotated

from qmlcp.cli.options import DataFolder, RecipeName, option, output_option
from qmlcp.cli.terminal import say


def command(
    recipe: RecipeName,
    output: Annotated[Path | None, output_option("FOLDER", "By default runs/RECIPE.")] = None,
    changes: Annotated[
        list[str] | None, option("KEY=VALUE", "Change the recipe: training.steps=500.", "--set")
    ] = None,
    data: DataFolder = Path("data"),
) -> None:
    """Train a model, simulating its data first. Run it again to resume from the checkpoint."""
    from qmlcp.models.runs import train

    path = train(recipe, output, changes=changes or (), data=data)
    say(path)
