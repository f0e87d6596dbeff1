"""The reward of a circuit, and two estimates of the policy gradient that climbs it."""

from typing import NamedTuple

import numpy as np
import torch

from qmlcp.design.gates import PURITIES, SWAP, brick_wall
from qmlcp.design.weights import pauli_weights_and_gradients
from qmlcp.models.generator.network import Rollouts
from qmlcp.models.generator.recipe import GeneratorRecipe

_LEAST_SPREAD = 1e-3
"""Good circuits differ in reward by about this much; smaller spreads are not magnified."""


class Rewards(NamedTuple):
    """r = log w - swap_penalty * SWAPs / span.

    Attributes:
        earned: (supports, rollouts), of each circuit.
        changed: (supports, rollouts, bricks, 3), had one brick held each gate of the dictionary.
    """

    earned: np.ndarray
    changed: np.ndarray


def rewards(gates: np.ndarray, supports: np.ndarray, swap_penalty: float) -> Rewards:
    """Score circuits (supports, rollouts, layers, bonds) on masks (supports, qubits).

    The weight is linear in each gate's purities, so its gradient gives every changed weight.
    """
    bricks = brick_wall(gates.shape[-2], supports.shape[-1])
    span = supports.shape[-1] - supports.argmax(-1) - supports[:, ::-1].argmax(-1)
    price = (swap_penalty / span)[:, None]
    weights, slopes = pauli_weights_and_gradients(PURITIES[gates], supports[:, None])
    held = gates[..., bricks, None]
    shares = slopes[..., bricks, :] @ PURITIES.T
    changed = weights[..., None, None] + shares - np.take_along_axis(shares, held, -1)
    swaps = (gates == SWAP).sum((-2, -1))
    changed_swaps = swaps[..., None, None] - (held == SWAP) + (np.arange(len(PURITIES)) == SWAP)
    return Rewards(
        np.log(weights) - price * swaps, np.log(changed) - price[..., None, None] * changed_swaps
    )


def surrogate(
    rollouts: Rollouts, scores: Rewards, temperature: float, recipe: GeneratorRecipe
) -> torch.Tensor:
    """A value for each rollout, whose gradient climbs reward + temperature * entropy.

    REINFORCE credits all of a circuit's gates with its reward, less its support's mean. The local
    estimate averages over the three gates at each brick with the other bricks held, which has far
    less variance, but leaves out that a gate sways the policy's later choices.
    """
    odds = rollouts.log_odds.exp()
    bonus = -(odds * rollouts.log_odds).sum((1, 2))
    if recipe.gradient == "local":
        chances = odds.detach().numpy().reshape(scores.changed.shape)
        advantage = scores.changed - (chances * scores.changed).sum(-1, keepdims=True)
        variance = (chances * advantage**2).sum((-2, -1)).mean(1)
        credit = torch.from_numpy(advantage).flatten(0, 1).float()
        gain = (odds * credit).sum((1, 2))
        # A gate that is never drawn has no gradient, even where it would have helped.
        bonus = bonus + recipe.optimism * (rollouts.log_odds * credit.relu()).sum((1, 2))
    else:
        advantage = scores.earned - scores.earned.mean(1, keepdims=True)
        variance = scores.earned.var(1)
        gain = rollouts.log_probability * torch.from_numpy(advantage).flatten().float()
    # Each support has its own scale: late gains are a thousandth of early ones.
    scale = (np.sqrt(variance) + _LEAST_SPREAD + 3 * temperature).repeat(recipe.rollouts)
    return (gain + temperature * bonus) / torch.from_numpy(scale).float()
