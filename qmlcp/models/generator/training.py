"""Training a generator: policy gradient with supervised replay, or imitation of the search."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch

from qmlcp.design.gates import PURITIES, SWAP
from qmlcp.design.search import search_circuit
from qmlcp.design.weights import pauli_weights
from qmlcp.models import storage
from qmlcp.models.generator.model import Generator
from qmlcp.models.generator.recipe import GeneratorRecipe, supports_of_sizes

_CHECKPOINT_EVERY = 200
_EMPTY = -1e30
"""The reward of an empty place in the replay buffer."""


def train(table: dict[str, Any], name: str, folder: Path, progress: Callable[..., None]) -> Path:
    """Train from a recipe's table, and return the path of the weights, ``name`` in ``folder``.

    Called again with the same folder, training goes on from its last checkpoint there and reaches
    the same weights. ``progress(done, total, description)`` hears of each step.
    """
    plan = GeneratorRecipe.checked(table)
    folder.mkdir(parents=True, exist_ok=True)
    checkpoint = folder / "checkpoint.safetensors"
    trainer = _Trainer(plan)
    state = storage.restore_checkpoint(checkpoint, plan.model_dump(), trainer, trainer.optimizer)
    if state is None and plan.teacher == "search":
        trainer.learn_from_search()
    with _fast_products():
        for step in range(state["step"] + 1 if state else 1, plan.steps + 1):
            trainer.step(step)
            if step % _CHECKPOINT_EVERY == 0 or step == plan.steps:
                storage.save_checkpoint(
                    checkpoint, plan.model_dump(), {"step": step}, trainer, trainer.optimizer
                )
            progress(step, plan.steps, "Training")
    path = folder / f"{name}.safetensors"
    trainer.generator.save(path)
    return path


def rewards(gates: np.ndarray, supports: np.ndarray, swap_penalty: float) -> np.ndarray:
    """-alpha - swap_penalty * SWAPs / span, with alpha = (1/w)^(1/k). The batch axes broadcast."""
    span = supports.shape[-1] - supports.argmax(-1) - supports[..., ::-1].argmax(-1)
    alpha = pauli_weights(PURITIES[gates], supports) ** (-1 / supports.sum(-1))
    return -alpha - swap_penalty * (gates == SWAP).sum((-2, -1)) / span


class _Trainer(torch.nn.Module):
    """A module, so that a checkpoint holds the replay buffer beside the network."""

    best_gates: torch.Tensor
    best_rewards: torch.Tensor

    def __init__(self, plan: GeneratorRecipe) -> None:
        super().__init__()
        self.plan = plan
        self.generator = Generator.untrained(plan)
        self.network = self.generator.network
        self.network.initialize(plan.seed)
        self.optimizer = torch.optim.Adam(self.network.parameters(), fused=True)
        self.supports = supports_of_sizes(plan.num_qubits, plan.sizes)
        places = (len(self.supports), plan.replay_best)
        gates = torch.zeros(*places, *self.network.bricks.shape, dtype=torch.uint8)
        self.register_buffer("best_gates", gates)
        self.register_buffer("best_rewards", torch.full(places, _EMPTY, dtype=torch.float64))

    def learn_from_search(self) -> None:
        gates = np.array([search_circuit(support, self.plan.depth) for support in self.supports])
        earned = rewards(gates, self.supports, self.plan.swap_penalty)
        self._remember(np.arange(len(gates)), gates[:, None], earned[:, None])

    def step(self, step: int) -> None:
        plan = self.plan
        rng = np.random.default_rng([plan.seed, step])
        left = 1 - step / plan.steps
        self.optimizer.param_groups[0]["lr"] = plan.learning_rate * min(max(left / 0.4, 0.02), 1)
        if plan.teacher == "search":
            self._replay(rng)
            return
        self._explore(plan.entropy_bonus * max(left, 0.1), rng)
        if step % plan.replay_every == 0 and step < plan.steps:
            for _ in range(plan.replay_steps):
                self._replay(rng)

    def _explore(self, entropy_bonus: float, rng: np.random.Generator) -> None:
        chosen = rng.permutation(len(self.supports))[: self.plan.batch]
        supports = self.supports[chosen]
        inputs = torch.from_numpy(supports.repeat(self.plan.rollouts, axis=0))
        rollouts = self.network(inputs, noise=self.network.gumbel_noise(len(inputs), rng))
        gates = rollouts.gates.unflatten(0, (len(chosen), -1)).numpy()
        earned = rewards(gates, supports[:, None], self.plan.swap_penalty)
        # Each support is its own baseline and scale: late gains are a thousandth of early ones.
        advantage = (earned - earned.mean(1, keepdims=True)) / (earned.std(1, keepdims=True) + 1e-3)
        gain = torch.from_numpy(advantage.ravel()).float() * rollouts.log_probability
        self._ascend(gain + entropy_bonus * rollouts.entropy)
        self._remember(chosen, gates, earned)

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

    def _replay(self, rng: np.random.Generator) -> None:
        filled = np.argwhere(self.best_rewards.numpy() > _EMPTY)
        rows, places = rng.permutation(filled)[: self.plan.batch * self.plan.rollouts].T
        inputs = torch.from_numpy(self.supports[rows])
        self._ascend(self.network(inputs, self.best_gates[rows, places]).log_probability)

    def _ascend(self, gain: torch.Tensor) -> None:
        self.optimizer.zero_grad()
        (-gain.mean()).backward()
        torch.nn.utils.clip_grad_norm_(self.network.parameters(), 1.0, foreach=True)
        self.optimizer.step()


@contextmanager
def _fast_products() -> Iterator[None]:
    """Multiply in bfloat16 where the processor has it, and skip slow denormal arithmetic."""
    precision = torch.get_float32_matmul_precision()
    torch.set_float32_matmul_precision("medium")
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_float32_matmul_precision(precision)
        torch.set_flush_denormal(False)
