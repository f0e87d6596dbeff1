"""Train a certifier from a recipe, with checkpoints, and calibrate it."""

import copy
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from qmlcp.models import storage
from qmlcp.models.certifier import sampling, scoring
from qmlcp.models.certifier.features import Batch
from qmlcp.models.certifier.foreign import Foreigners
from qmlcp.models.certifier.holdout_fit import calibrate, held_out
from qmlcp.models.certifier.losses import answer_loss, gaussian_loss
from qmlcp.models.certifier.model import Header, Model, build_network, load_model
from qmlcp.models.certifier.neighbour_training import with_neighbours
from qmlcp.models.certifier.network import LTL, Output
from qmlcp.models.certifier.optimizer import Soap
from qmlcp.models.certifier.recipe import CertifierRecipe
from qmlcp.models.certifier.sampling import Labels
from qmlcp.models.certifier.state_sets import SplitData, StateSet
from qmlcp.models.networks import descend, training_device
from qmlcp.progress import StagedProgress

_WARM_UP_STEPS = 60

# F_max spans a range several times smaller than that of S2.
_FIDELITY_WEIGHT = 1.5
_FOREIGN_WEIGHT = 0.5


def train(
    whole: CertifierRecipe, name: str, folder: Path, data: Path, progress: StagedProgress
) -> Path:
    """Write ``folder/name.safetensors``, going on from the checkpoint there if there is one.

    The weights that are kept are those of the best validation. ``data`` holds the data sets.
    """
    # The network does not depend on the neighbours, so they may change after its checkpoint.
    recipe = whole.model_copy(update={"neighbours": None})
    plan, table = recipe.training, recipe.model_dump(mode="json")
    network = build_network(recipe.scope, plan.seed)
    if plan.start_from is not None:
        _copy_fitting(load_model(plan.start_from).network, network)
    # Copied before the move, which packs each LSTM's weights as cuDNN needs them.
    best = copy.deepcopy(network)
    both = torch.nn.ModuleDict({"latest": network, "best": best}).to(training_device())
    optimizer = Soap(network.parameters(), plan.learning_rate, plan.weight_decay)
    checkpoint = folder / f"{name}.checkpoint"
    history: list[dict[str, float]] = storage.restore_checkpoint(
        checkpoint, recipe, both, optimizer
    )
    folder.mkdir(parents=True, exist_ok=True)

    size = recipe.sampling.max_settings, recipe.sampling.shots[1]
    num_states = min(300, plan.steps)
    foreigners = Foreigners(recipe.sampling.foreign, recipe.num_qubits, size, num_states, plan.seed)
    store, spare = (
        SplitData(recipe, split, data, progress) for split in ("training", "validation")
    )
    validation = spare.sets()
    total = plan.pretraining_steps + plan.steps
    for start in range(int(history[-1]["step"]) if history else 0, total, plan.check_every):
        sets, losses = store.sets(start), []
        network.train()
        for step in range(start, min(start + plan.check_every, total)):
            progress(step, total, "Training")
            losses.append(_step(recipe, network, optimizer, sets, foreigners, step))
        scores = {"step": step + 1, "training loss": float(np.mean(losses))}
        history.append(scores | _validate(recipe, network, validation))
        if history[-1]["validation loss"] <= min(row["validation loss"] for row in history):
            best.load_state_dict(network.state_dict())
        storage.save_checkpoint(checkpoint, recipe, history, both, optimizer)

    rows = calibrate(recipe, best.eval(), validation, progress)
    path = folder / f"{name}.safetensors"
    steps = tuple(history)
    header = Header(name=name, scope=recipe.scope, calibration=rows, recipe=table, history=steps)
    with_neighbours(Model(header, best), whole, data, progress).save(path)
    return path


def _step(
    recipe: CertifierRecipe,
    network: LTL,
    optimizer: Soap,
    sets: Sequence[StateSet],
    foreigners: Foreigners,
    step: int,
) -> float:
    plan = recipe.training
    # A stream for each step makes a resumed run the same as an unbroken one.
    rng = np.random.default_rng([plan.seed, step])
    batch, labels, foreign = _examples(recipe, sets, foreigners, rng)
    pretraining = step < plan.pretraining_steps
    output = network(batch, pairs=recipe.paired and not pretraining)
    loss = plan.answer_weight * answer_loss(output.answers, labels.answers, ~foreign)
    if not pretraining:
        loss = loss + _other_losses(output, labels, foreign)
    # After a short warm-up the rate holds, and then falls to 0 over the last 60% of all steps.
    left = 1 - step / (plan.pretraining_steps + plan.steps)
    rate = plan.learning_rate * min((step + 1) / _WARM_UP_STEPS, 1, left / 0.6)
    descend(optimizer, loss, rate, max_norm=2.0)
    return loss.item()


def _examples(
    recipe: CertifierRecipe,
    sets: Sequence[StateSet],
    foreigners: Foreigners,
    rng: np.random.Generator,
) -> tuple[Batch, Labels, np.ndarray]:
    """A training batch, and which of its records are foreign, so that their labels are void."""
    count, plan = recipe.training.batch_size, recipe.sampling
    batch, labels = sampling.draw(recipe, sets, count, *sampling.training_size(plan, rng), rng)
    hidden = np.tile(rng.random(count // 2) >= plan.unitaries, 2)
    kinds = np.where(rng.random(count) < plan.foreign_share, rng.random(count), -1)
    kinds = np.floor(kinds * len(plan.foreign)) if plan.foreign else np.full(count, -1)
    for index, kind in enumerate(plan.foreign):
        if kind == "wrong unitaries":
            kinds[hidden & (kinds == index)] = -1
        if (rows := np.flatnonzero(kinds == index)).size:
            made = foreigners.like(Batch(*(array[rows] for array in batch)), kind, rng)
            batch.outcomes[rows], batch.axes[rows] = made.outcomes, made.axes
    batch.axes[hidden] = 0
    return batch, labels, kinds >= 0


def _other_losses(output: Output, labels: Labels, foreign: np.ndarray) -> Tensor:
    truth = output.foreign.new_tensor(foreign)
    loss = _FOREIGN_WEIGHT * binary_cross_entropy_with_logits(output.foreign, truth)
    loss = loss + gaussian_loss(output.entropy, labels.entropy, ~foreign)
    if output.max_fidelity is not None:
        rows = ~np.logical_or(*np.split(foreign, 2))
        pairs = gaussian_loss(output.max_fidelity, labels.max_fidelity[: len(rows)], rows)
        loss = loss + _FIDELITY_WEIGHT * pairs
    return loss


def _validate(recipe: CertifierRecipe, network: LTL, sets: Sequence[StateSet]) -> dict[str, float]:
    results = held_out(recipe, network.eval(), sets, recipe.cases[0], 4000)
    scores = {"S2 RMSE": scoring.rms(results.entropy.errors)}
    loss = scores["S2 RMSE"]
    if results.max_fidelity is not None:
        scores["F_max RMSE"] = scoring.rms(results.max_fidelity.errors)
        loss += _FIDELITY_WEIGHT * scores["F_max RMSE"]
    for index, question in enumerate(recipe.questions):
        if (accuracy := results.accuracy(index)) is not None:
            scores[f"accuracy: {question.yes}"] = accuracy
    answers = answer_loss(torch.from_numpy(results.log_odds), results.labels.answers)
    return scores | {"validation loss": loss + recipe.training.answer_weight * answers.item()}


def _copy_fitting(source: LTL, target: LTL) -> None:
    wanted = target.state_dict()
    fitting = {
        name: tensor
        for name, tensor in source.state_dict().items()
        if name in wanted and wanted[name].shape == tensor.shape
    }
    target.load_state_dict(fitting, strict=False)
