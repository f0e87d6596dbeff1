"""The two-layer RNN that writes a brick wall, one layer of gates at a time."""

from typing import NamedTuple

import numpy as np
import torch
from torch import nn

from qmlcp.design.gates import PURITIES, brick_wall


class Rollouts(NamedTuple):
    """Circuits, and the policy that wrote them.

    Attributes:
        gates: (batch, layers, bonds).
        log_odds: (batch, bricks, 3), each brick's log probabilities given the layers before it.
        log_probability: (batch,), of the whole circuit.
    """

    gates: torch.Tensor
    log_odds: torch.Tensor
    log_probability: torch.Tensor


class GateRNN(nn.Module):
    """Reads the support and the previous layer's gates; gives the odds of the next layer's."""

    def __init__(self, num_qubits: int, depth: int, width: int) -> None:
        super().__init__()
        self.bricks = torch.from_numpy(brick_wall(depth, num_qubits))
        tokens = (num_qubits - 1) * len(PURITIES)
        self.first = nn.RNNCell(num_qubits + tokens, width, nonlinearity="relu")
        self.second = nn.RNNCell(width, width, nonlinearity="relu")
        self.head = nn.Linear(width, tokens)
        # These starting weights keep the state's scale, under a uniform policy.
        for parameter in self.parameters():
            nn.init.zeros_(parameter)
        nn.init.normal_(self.first.weight_ih, std=0.3)
        for weight in (self.first.weight_hh, self.second.weight_ih, self.second.weight_hh):
            nn.init.orthogonal_(weight)

    def forward(
        self,
        supports: torch.Tensor,
        gates: torch.Tensor | None = None,
        noise: torch.Tensor | None = None,
    ) -> Rollouts:
        """Write a circuit for each of ``supports`` (batch, qubits), or score the given ``gates``.

        Each gate is the likeliest once ``noise`` (batch, layers, bonds, 3) is added to the log
        odds: without noise that is greedy decoding, and with Gumbel noise it is sampling.
        Inputs and results are on the CPU, which computes the rewards, wherever the weights are.
        """
        device = self.head.weight.device
        signs, wall = 2 * supports.to(device).float() - 1, self.bricks.to(device)
        gates, noise = (None if part is None else part.to(device) for part in (gates, noise))
        tokens = signs.new_zeros(len(signs), self.head.out_features)
        first = second = None
        layers, odds = [], []
        for layer, bricks in enumerate(wall):
            first = self.first(torch.cat([signs, tokens], dim=1), first)
            second = self.second(first, second)
            odds.append(self.head(second).unflatten(1, (-1, len(PURITIES))))
            if gates is None:
                scores = odds[-1].detach()
                layers.append((scores if noise is None else scores + noise[:, layer]).argmax(-1))
            else:
                layers.append(gates[:, layer].long())
            tokens = nn.functional.one_hot(layers[-1], len(PURITIES)) * bricks[:, None]
            tokens = tokens.flatten(1).float()
        chosen = torch.stack(layers, dim=1).cpu() * self.bricks
        # A softmax over a short last axis is slow, hence the transposes.
        logs = torch.stack(odds, dim=1).cpu()[:, self.bricks].mT.log_softmax(dim=1).mT
        return Rollouts(chosen, logs, logs.gather(2, chosen[:, self.bricks, None]).sum(dim=(1, 2)))

    def gumbel_noise(self, count: int, rng: np.random.Generator) -> torch.Tensor:
        """The ``noise`` that makes ``count`` circuits samples of the policy."""
        shape = (count, *self.bricks.shape, len(PURITIES))
        return torch.from_numpy(-np.log(rng.standard_exponential(shape, np.float32) + 1e-30))
