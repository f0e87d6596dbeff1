"""``qmlcp dataset``: simulate labelled measurements."""

from pathlib import Path
from typing import Annotated

from qmlcp.cli.options import RecipeName, option, output_option
from qmlcp.cli.terminal import say


def command(
    recipe: RecipeName,
    output: Annotated[Path | None, output_option("FOLDER", "By default data/RECIPE.")] = None,
    workers: Annotated[int | None, option("N", "Local processes; by default one per core.")] = None,
    scheduler: Annotated[
        str | None, option("ADDRESS", "Compute on this Dask cluster instead.")
    ] = None,
) -> None:
    """Simulate a labelled data set. Run it again to finish an interrupted one."""
    from qmlcp.models.datasets import DataRecipe, generate

    checked = DataRecipe.read(recipe)
    folder = output or Path("data", Path(recipe).stem)
    dataset = generate(checked, folder, num_workers=workers, scheduler=scheduler)
    size = sum(path.stat().st_size for path in dataset.paths)
    say(f"{folder}: {len(dataset)} shards, {size / 1e6:,.1f} MB")
