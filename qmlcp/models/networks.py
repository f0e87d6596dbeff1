"""What the training of every network shares: its first weights, its device and its step."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Networks built inside get the same first weights, and the caller's random stream is kept."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        yield


def training_device() -> str:
    """A GPU if torch sees one. An empty CUDA_VISIBLE_DEVICES hides it."""
    return "cuda" if torch.cuda.is_available() else "cpu"


def descend(
    optimizer: torch.optim.Optimizer, loss: torch.Tensor, rate: float, max_norm: float = 1.0
) -> None:
    """One step at this learning rate, with the gradient clipped to ``max_norm``."""
    (group,) = optimizer.param_groups
    group["lr"] = rate
    optimizer.zero_grad()
    loss.backward()
    torch.nn.utils.clip_grad_norm_(group["params"], max_norm, foreach=True)
    optimizer.step()
