"""Which two-qubit gates a shadow circuit needs: Adam over each gate's Choi purities."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import torch

from qmlcp.design.gates import PURITIES, brick_wall
from qmlcp.design.weights import MAX_WIRES, pauli_weights_and_gradients
from qmlcp.errors import InputError, positive_integer
from qmlcp.files import check_size
from qmlcp.records import Seed

VERTICES = dict(zip(("I", "SWAP", "iSWAP", "CZ"), [*PURITIES, PURITIES[-1, ::-1]], strict=True))
"""The corners of the region that the purities of a two-qubit gate can fill."""

_NEAR = 0.01


@dataclass(frozen=True, eq=False)
class DictionaryStudy:
    """Brick walls optimised for an operator on ``size`` neighbouring qubits.

    Attributes:
        alphas: (steps + 1, starts), the scaling (1/w)^(1/size) before and after each step.
        purities: (starts, gates, 2), each gate's final Tr rho_AC^2 and Tr rho_AD^2.
        boundary: (gates,), true for the gates of the first and the last layer.
    """

    size: int
    alphas: np.ndarray
    purities: np.ndarray
    boundary: np.ndarray

    def places(self) -> dict[str, Counter[str]]:
        """How many bulk and boundary gates ended within 0.01 of a vertex or the iSWAP-CZ edge."""
        names = np.where(self.purities.sum(-1) < 3 / 4 + _NEAR, "iSWAP-CZ edge", "elsewhere")
        for name, vertex in VERTICES.items():
            names[np.abs(self.purities - vertex).max(-1) < _NEAR] = name
        parts = {"bulk": ~self.boundary, "boundary": self.boundary}
        return {part: Counter(names[:, mask].ravel().tolist()) for part, mask in parts.items()}


def gate_purities(angles: torch.Tensor) -> torch.Tensor:
    """The Choi purities (..., 2) of exp(i (a XX + b YY + c ZZ)), for angles (..., 3).

    Every two-qubit gate is one of these between one-qubit gates.
    """
    squares = torch.stack([torch.cos(2 * angles), torch.sin(2 * angles)], dim=-2) ** 2
    return (1 + (squares * squares.roll(1, -1)).sum(-1)) / 4


def dictionary_study(
    size: int, depth: int, *, starts: int = 10, steps: int = 600, seed: Seed = 0
) -> DictionaryStudy:
    """Minimise the shadow norm over all gates of a brick wall, from random starts.

    Adam moves the three angles of each gate, which keeps its purities in the allowed region.
    """
    if not 2 <= positive_integer(size, "size") <= MAX_WIRES:
        raise InputError(f"size must be between 2 and {MAX_WIRES}, got {size}")
    shape = positive_integer(starts, "starts"), positive_integer(depth, "depth"), size - 1, 3
    check_size(8 * starts * (positive_integer(steps, "steps") + 30 * depth * size), "the study")
    angles = torch.tensor(np.random.default_rng(seed).uniform(0, np.pi / 4, shape))
    optimizer = torch.optim.Adam([angles.requires_grad_()], 0.02, betas=(0.9, 0.9), eps=1e-10)
    alphas = np.empty((steps + 1, starts))
    for step in range(steps + 1):
        purities = gate_purities(angles)
        weights, slopes = pauli_weights_and_gradients(purities.detach().numpy(), np.ones(size))
        alphas[step] = weights ** (-1 / size)
        optimizer.zero_grad()
        purities.backward(torch.from_numpy(-slopes / weights[:, None, None, None]))
        optimizer.step()
    bricks = brick_wall(depth, size)
    layers = np.nonzero(bricks)[0]
    boundary = (layers == 0) | (layers == layers[-1])
    return DictionaryStudy(size, alphas, purities.detach().numpy()[:, bricks], boundary)
