"""SOAP (Vyas et al., arXiv:2409.11321): Adam in the eigenbasis of each matrix's gradients."""

from collections.abc import Iterable

import torch
from torch import Tensor

_MOMENTUM, _MEMORY = 0.92, 0.99

# The bases move slowly, so their statistics and they themselves are updated only this often.
_COLLECT_EVERY, _REFRESH_EVERY = 2, 30


class Soap(torch.optim.Optimizer):
    """Its state holds only tensors, so that a checkpoint needs no pickle."""

    def __init__(self, parameters: Iterable[Tensor], lr: float, weight_decay: float) -> None:
        super().__init__(parameters, {"lr": lr, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for parameter in group["params"]:
                if parameter.grad is not None:
                    update = _update(parameter.grad, self.state[parameter])
                    if parameter.ndim == 2:
                        parameter.mul_(1 - group["lr"] * group["weight_decay"])
                    parameter.sub_(update, alpha=group["lr"])


def _update(gradient: Tensor, state: dict[str, Tensor]) -> Tensor:
    if not state:
        state |= {"step": torch.zeros(()), "mean": 0 * gradient, "square": 0 * gradient}
    step = int(state["step"].add_(1))
    if gradient.ndim == 2:
        _follow_bases(gradient, state, step)
        gradient = state["left"].T @ gradient @ state["right"]
    state["mean"].lerp_(gradient, 1 - _MOMENTUM)
    state["square"].lerp_(gradient * gradient, 1 - _MEMORY)
    unbiased = (1 - _MEMORY**step) ** 0.5 / (1 - _MOMENTUM**step)
    update = unbiased * state["mean"] / state["square"].sqrt().add_(1e-9)
    return state["left"] @ update @ state["right"].T if gradient.ndim == 2 else update


def _follow_bases(gradient: Tensor, state: dict[str, Tensor], step: int) -> None:
    """Track the eigenvectors of G G^T and G^T G, and carry Adam's moments along with them."""
    for side, view in (("left", gradient), ("right", gradient.T)):
        if step == 1:
            state[side] = torch.eye(len(view), device=view.device)
            state[f"{side}_gram"] = 0 * state[side]
        gram = state[f"{side}_gram"]
        if step % _COLLECT_EVERY == 0:
            gram.addmm_(view, view.T, beta=0.97, alpha=0.03)
        if step % _REFRESH_EVERY == 10:
            scaled = gram / (gram.trace() + 1e-30) + 1e-7 * torch.eye(len(gram), device=gram.device)
            basis = torch.linalg.eigh(scaled).eigenvectors.contiguous()
            turn, state[side] = basis.T @ state[side], basis
            for name, matrix in (("mean", turn), ("square", turn * turn)):
                state[name] = matrix @ state[name] if side == "left" else state[name] @ matrix.T
