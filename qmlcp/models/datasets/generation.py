"""Generate a data set, or finish one that was interrupted."""

from contextlib import nullcontext
from functools import partial
from pathlib import Path

from qmlcp import files
from qmlcp.errors import InputError, positive_integer
from qmlcp.locks import reserved_folder
from qmlcp.models.datasets import shards, tasks, workers
from qmlcp.models.datasets.instances import blank_parameters
from qmlcp.models.datasets.recipe import DataRecipe
from qmlcp.models.datasets.shards import Dataset
from qmlcp.progress import Progress, task


def generate(
    recipe: DataRecipe,
    folder: files.PathLike,
    *,
    num_workers: int | None = None,
    scheduler: str | None = None,
    progress: Progress | None = None,
    wait: bool = False,
) -> Dataset:
    """Write the shards of ``recipe`` that ``folder`` still lacks.

    Args:
        num_workers: local processes, by default one for each core. The data do not depend on it.
        scheduler: the address of a Dask scheduler, whose workers are used instead. They need
            qmlcp but no shared disk.
        progress: called with the number of finished states and the total.
        wait: for another run that is writing to the folder. By default this one is then refused.
    """
    if num_workers is not None and scheduler is not None:
        raise InputError("give either a number of local workers or a scheduler, not both")
    count = workers.available_cores() if num_workers is None else num_workers
    positive_integer(count, "the number of workers")
    blank_parameters(recipe)  # refuses a bad circuit before the folder is touched
    folder, plan = Path(folder), tasks.plan(recipe)
    finished = all(shards.shard_path(folder, index).exists() for index in range(len(plan)))
    with (
        task("Simulating", progress) as report,
        nullcontext() if finished else reserved_folder(folder, wait=wait),
    ):
        _claim(folder, recipe, len(plan))
        jobs = {
            index: partial(tasks.compute, recipe, parts)
            for index, parts in enumerate(plan)
            if not shards.shard_path(folder, index).exists()
        }
        sizes = [tasks.num_states(recipe, parts) for parts in plan]
        total = sum(sizes)
        done = total - sum(sizes[index] for index in jobs)
        report(done, total)
        if scheduler is None:
            results = workers.run_locally(jobs, count)
        else:
            results = workers.run_on_cluster(jobs, scheduler)
        for index, arrays in results:
            shards.write_shard(folder, index, arrays)
            done += sizes[index]
            report(done, total)
    return Dataset(folder)


def _claim(folder: Path, recipe: DataRecipe, num_shards: int) -> None:
    """Make the folder this recipe's, unless it has shards of another."""
    if not any(folder.glob(shards.SHARDS)):
        if (folder / shards.MANIFEST).exists():
            Dataset(folder, partial=True)  # refuses another program's file of that name
        shards.write_manifest(folder, recipe, num_shards)
    elif Dataset(folder, partial=True).recipe != recipe:
        raise InputError(
            f"{folder} holds the shards of another recipe, which is in its {shards.MANIFEST}; "
            "choose another folder, or delete that one"
        )
    for draft in folder.glob(f".{shards.SHARDS}.*.part"):
        draft.unlink()
