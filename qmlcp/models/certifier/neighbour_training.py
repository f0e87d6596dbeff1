"""Teach a trained certifier about the neighbours of its family. Its network stays as it is."""

import copy
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from qmlcp.models.certifier import sampling
from qmlcp.models.certifier.holdout_fit import fitted_widths
from qmlcp.models.certifier.losses import answer_loss, surprise
from qmlcp.models.certifier.model import Model, NeighbourFit, build_head
from qmlcp.models.certifier.neighbours import NeighbourHead, evidence
from qmlcp.models.certifier.recipe import CertifierRecipe
from qmlcp.models.certifier.scope import Scope
from qmlcp.models.certifier.scoring import Guesses, noise_bands
from qmlcp.models.certifier.sources import Split
from qmlcp.models.certifier.state_sets import SplitData
from qmlcp.models.networks import descend
from qmlcp.progress import StagedProgress

_RECORDS_PER_SIZE = 24
_BATCH_SIZE = 128
_CHECK_EVERY = 100


class Examples(NamedTuple):
    """The head's inputs for many records, with their S2 and their answers."""

    inputs: Tensor
    entropy: np.ndarray
    answers: np.ndarray


def with_neighbours(
    model: Model, recipe: CertifierRecipe, data: Path, progress: StagedProgress
) -> Model:
    """The model with a head trained and calibrated on the ``neighbours`` of its recipe."""
    plan, around = recipe.neighbours, recipe.for_neighbours
    if plan is None or around is None:
        return model
    training = examples(model, around, "training", plan.records, data, progress)
    validation = examples(model, around, "validation", plan.records // 5, data, progress)
    head = trained_head(model.header.scope, training, validation, plan.steps, progress)
    with torch.inference_mode():
        mean, spread = (part.double().numpy() for part in head(validation.inputs)[0])
    widths = fitted_widths(
        Guesses(mean, spread, validation.entropy), noise_bands(validation.entropy)
    )
    fit = NeighbourFit(entropy=widths, max_settings=around.sampling.max_settings)
    changes = {"neighbours": fit, "recipe": recipe.model_dump(mode="json")}
    return replace(model, header=model.header.model_copy(update=changes), neighbour_head=head)


def examples(
    model: Model,
    recipe: CertifierRecipe,
    split: Split,
    count: int,
    data: Path,
    progress: StagedProgress,
) -> Examples:
    """Run the network once over ``count`` records of all the recipe's sizes."""
    rng, parts = np.random.default_rng(recipe.training.seed), []
    sets = SplitData(recipe, split, data, progress).sets()
    for done in range(0, count, _RECORDS_PER_SIZE):
        progress(done, count, f"Reading the neighbours for {split}")
        size = sampling.training_size(recipe.sampling, rng)
        batch, labels = sampling.draw(recipe, sets, _RECORDS_PER_SIZE, *size, rng)
        batch.axes[rng.random(_RECORDS_PER_SIZE) >= recipe.sampling.unitaries] = 0
        with torch.no_grad():
            inputs = evidence(model.network(batch), recipe.sampling.max_settings)
        parts.append((inputs, labels.entropy, labels.answers))
    inputs_, entropy, answers = zip(*parts, strict=True)
    return Examples(torch.cat(inputs_), np.concatenate(entropy), np.concatenate(answers))


def trained_head(
    scope: Scope, training: Examples, validation: Examples, steps: int, progress: StagedProgress
) -> NeighbourHead:
    """The head at the check where its loss on ``validation`` was least."""
    rng, head = np.random.default_rng(0), build_head(scope)
    head.standardise(training.inputs)
    optimizer = torch.optim.AdamW(head.parameters(), weight_decay=0.1, fused=True)
    best, least = head, np.inf
    for step in range(1, steps + 1):
        progress(step, steps, "Learning the neighbours")
        rows = rng.integers(len(training.inputs), size=_BATCH_SIZE)
        rate = 4e-3 * min(step / 50, 1, 2 * (1.01 - step / steps))
        descend(optimizer, _loss(head, training, rows), rate)
        if step % _CHECK_EVERY == 0 or step == steps:
            with torch.no_grad():
                loss = _loss(head, validation, slice(None)).item()
            if loss < least:
                best, least = copy.deepcopy(head), loss
    best.even_the_odds(training.answers)
    return best.eval()


def _loss(head: NeighbourHead, data: Examples, rows: np.ndarray | slice) -> Tensor:
    entropy, log_odds = head(data.inputs[rows])
    return surprise(entropy, data.entropy[rows]).mean() + answer_loss(log_odds, data.answers[rows])
