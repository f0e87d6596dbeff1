"""Training a generator: policy gradient with supervised replay, or imitation of the search."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from qmlcp.design.search import search_circuit
from qmlcp.design.weights import shadow_norms
from qmlcp.models import storage
from qmlcp.models.generator.model import Generator
from qmlcp.models.generator.recipe import GeneratorRecipe, scored_supports, supports_of_sizes
from qmlcp.models.generator.rewards import rewards, surrogate
from qmlcp.models.networks import descend, training_device
from qmlcp.progress import StagedProgress

_CHECKPOINT_EVERY = 100
_REPLAY_AFTER = 0.4
"""The share of the steps without replay, which would fix the first routes that are found."""
_EMPTY = -1e30
"""The reward of an empty place in the replay buffer."""


def train(table: dict[str, object], name: str, folder: Path, progress: StagedProgress) -> Path:
    """Train from a recipe's table, and return the path of the weights, ``name`` in ``folder``.

    Called again with the same folder, training goes on from its last checkpoint there and reaches
    the same weights. ``progress(done, total, description)`` hears of each step.
    """
    plan = GeneratorRecipe.checked(table)
    folder.mkdir(parents=True, exist_ok=True)
    checkpoint = folder / f"{name}.checkpoint.safetensors"
    trainer = _Trainer(plan)
    history: list[list[float]] = storage.restore_checkpoint(
        checkpoint, plan, trainer, trainer.optimizer
    )
    if not history and plan.teacher == "search":
        trainer.learn_from_search(progress)
    history = history or [[0, *trainer.mean_alphas()]]
    with _flushing_denormals():
        for step in range(int(history[-1][0]) + 1, plan.steps + 1):
            trainer.step(step)
            if step % _CHECKPOINT_EVERY == 0 or step == plan.steps:
                history.append([step, *trainer.mean_alphas()])
                storage.save_checkpoint(checkpoint, plan, history, trainer, trainer.optimizer)
            progress(step, plan.steps, "Training")
    path = folder / f"{name}.safetensors"
    replace(trainer.generator, history=np.array(history)).save(path)
    return path


class _Trainer(torch.nn.Module):
    """A module, so that a checkpoint holds the replay buffer beside the network."""

    best_gates: torch.Tensor
    best_rewards: torch.Tensor

    def __init__(self, plan: GeneratorRecipe) -> None:
        super().__init__()
        self.plan = plan
        self.generator = Generator.untrained(plan)
        self.network = self.generator.network.to(training_device())
        self.optimizer = torch.optim.AdamW(
            self.network.parameters(), betas=(0.9, 0.99), weight_decay=plan.weight_decay, fused=True
        )
        self.supports = supports_of_sizes(plan.num_qubits, plan.sizes)
        self.scored = scored_supports(plan.num_qubits)
        places = (len(self.supports), plan.replay_best)
        gates = torch.zeros(*places, *self.network.bricks.shape, dtype=torch.uint8)
        self.register_buffer("best_gates", gates)
        self.register_buffer("best_rewards", torch.full(places, _EMPTY, dtype=torch.float64))

    def learn_from_search(self, progress: StagedProgress) -> None:
        for row, support in enumerate(self.supports):
            gates = search_circuit(support, self.plan.depth)
            self._remember(np.array([row]), gates[None, None], np.zeros((1, 1)))
            progress(row + 1, len(self.supports), "Searching")

    def mean_alphas(self) -> list[float]:
        """The greedy circuits' mean alpha at each size, trained or not."""
        sizes = self.scored.sum(1)
        alphas = shadow_norms(self.generator.write(self.scored), self.scored) ** (1 / sizes)
        return (np.bincount(sizes, alphas)[2:] / np.bincount(sizes)[2:]).tolist()

    def step(self, step: int) -> None:
        plan = self.plan
        rng = np.random.default_rng([plan.seed, step])
        done = step / plan.steps
        rate = plan.learning_rate * min(2.52 - 2.5 * done, 1)
        if plan.teacher == "search":
            descend(self.optimizer, self._replay_loss(rng), rate)
            return
        stages = np.linspace(0, 1, len(plan.temperatures))
        temperature = np.exp(np.interp(done, stages, np.log(plan.temperatures)))
        descend(self.optimizer, self._explore(temperature, rng), rate)
        if step % plan.replay_every == 0 and _REPLAY_AFTER < done < 1:
            for _ in range(plan.replay_steps):
                descend(self.optimizer, self._replay_loss(rng), rate)

    def _explore(self, temperature: float, rng: np.random.Generator) -> torch.Tensor:
        """Sample circuits, remember the best, and return the loss of the policy gradient."""
        plan, sizes = self.plan, self.supports.sum(1)
        # Every size gets the same attention, however few its supports.
        shares = 1 / (np.bincount(sizes)[sizes] * len(plan.sizes))
        chosen = rng.choice(len(sizes), min(plan.batch, len(sizes)), replace=False, p=shares)
        inputs = torch.from_numpy(self.supports[chosen].repeat(plan.rollouts, axis=0))
        rollouts = self.network(inputs, noise=self.network.gumbel_noise(len(inputs), rng))
        gates = rollouts.gates.unflatten(0, (len(chosen), -1)).numpy()
        scores = rewards(gates, self.supports[chosen], plan.swap_penalty)
        self._remember(chosen, gates, scores.earned)
        return -surrogate(rollouts, scores, temperature, plan).mean()

    def _remember(self, chosen: np.ndarray, gates: np.ndarray, earned: np.ndarray) -> None:
        """Keep each support's best circuits. Of those with equal rewards, one is kept."""
        best_gates, best_rewards = self.best_gates.numpy(), self.best_rewards.numpy()
        rows = np.arange(len(chosen))[:, None]
        earned = np.concatenate([best_rewards[chosen], earned], axis=1)
        gates = np.concatenate([best_gates[chosen], gates], axis=1)
        order = np.argsort(-earned, axis=1, kind="stable")
        earned = earned[rows, order]
        earned[:, 1:][np.diff(earned, axis=1) > -1e-12] = _EMPTY
        kept = np.argsort(-earned, axis=1, kind="stable")[:, : self.plan.replay_best]
        best_rewards[chosen] = earned[rows, kept]
        best_gates[chosen] = gates[rows, order[rows, kept]]

    def _replay_loss(self, rng: np.random.Generator) -> torch.Tensor:
        filled = np.argwhere(self.best_rewards.numpy() > _EMPTY)
        rows, places = rng.permutation(filled)[: self.plan.batch * self.plan.rollouts].T
        inputs = torch.from_numpy(self.supports[rows])
        return -self.network(inputs, self.best_gates[rows, places]).log_probability.mean()


@contextmanager
def _flushing_denormals() -> Iterator[None]:
    """A sure policy has tiny gradients, and arithmetic on denormal numbers is slow."""
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)
