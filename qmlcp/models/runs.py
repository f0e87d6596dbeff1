"""Train or score either kind of model: a certifier, or a generator of shadow circuits."""

import json
from collections.abc import Iterable
from pathlib import Path

from qmlcp import files
from qmlcp.errors import InputError
from qmlcp.locks import reserved_folder
from qmlcp.models.prediction import SHIPPED
from qmlcp.models.recipes import read_recipe
from qmlcp.progress import StagedProgress, task


def train(
    recipe: files.PathLike,
    folder: files.PathLike | None = None,
    *,
    changes: Iterable[str] = (),
    data: files.PathLike = "data",
    progress: StagedProgress | None = None,
) -> Path:
    """Train the model of a recipe, or resume its training, and return the path of its weights.

    Args:
        recipe: a TOML file, or the name of a built-in recipe such as "xy10".
        folder: where the checkpoint and the weights go; by default runs/NAME.
        changes: lines of TOML that change the recipe, such as "training.steps = 500".
        data: where simulated data sets are kept. Recipes with the same data share them.
        progress: called with the work done, its total and a description.
    """
    table, name = read_recipe(recipe, changes), Path(recipe).stem
    folder = Path("runs", name) if folder is None else Path(folder)
    kind = str(table.get("kind")).lower()
    with task("Training", progress) as report:
        if kind == "generator":
            from qmlcp.models.generator.training import train as train_generator

            with reserved_folder(folder), files.naming(recipe):
                return train_generator(table, name, folder, report)
        if kind != "certifier":
            raise InputError(
                f"{recipe}: a recipe to train has kind = 'certifier' or 'generator', not "
                f"{table.get('kind')!r}; a data recipe is for `qmlcp dataset`"
            )
        from qmlcp.models.certifier.recipe import CertifierRecipe
        from qmlcp.models.certifier.training import train as train_certifier
        from qmlcp.models.datasets.recipe import with_paths

        with files.naming(recipe):
            checked = CertifierRecipe.checked(with_paths(table, Path(recipe).parent))
        with reserved_folder(folder):
            return train_certifier(checked, name, folder, Path(data), report)


def evaluate(
    model: files.PathLike,
    folder: files.PathLike | None = None,
    *,
    data: files.PathLike = "data",
    progress: StagedProgress | None = None,
) -> dict[str, object]:
    """Score a model on its test data. The scores also go to ``folder/NAME.json``.

    Args:
        model: a weights file, or the name of a shipped model. The rest is as for ``train``.
    """
    from qmlcp.models.generator.model import FORMAT
    from qmlcp.models.storage import stored_format

    path = files.locate(model, SHIPPED, ".safetensors", "model")
    folder = Path("runs", path.stem) if folder is None else Path(folder)
    with task("Evaluating", progress) as report:
        if stored_format(path) == FORMAT:
            from qmlcp.models.generator.evaluation import evaluate as evaluate_generator

            scores = evaluate_generator(path, folder, report)
        else:
            from qmlcp.models.certifier.evaluation import evaluate as evaluate_certifier
            from qmlcp.models.certifier.model import load_model

            certifier = load_model(path)
            folder.mkdir(parents=True, exist_ok=True)
            scores = evaluate_certifier(certifier, Path(data), report)
    # Five decimals lie below the sampling error of every score.
    scores = json.loads(json.dumps(scores), parse_float=lambda text: round(float(text), 5))
    text = json.dumps(scores, allow_nan=False, indent=1)
    files.write_text(folder / f"{path.stem}.json", text + "\n")
    return scores
