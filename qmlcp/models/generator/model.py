"""Generator: a trained network with its recipe, in memory and on disk."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cache

import numpy as np
import torch
from numpy.typing import ArrayLike

from qmlcp import files
from qmlcp.design.weights import as_masks, shadow_norms
from qmlcp.errors import InputError, positive_integer
from qmlcp.models import storage
from qmlcp.models.generator.network import GateRNN
from qmlcp.models.generator.recipe import GeneratorRecipe
from qmlcp.models.networks import seeded
from qmlcp.models.prediction import SHIPPED
from qmlcp.records import Seed
from qmlcp.records.arrays import numeric_array

FORMAT = "qmlcp.generator"
_VERSION = 1
_CHUNK = 1024
_HOTTEST = 4
"""Samples are drawn at temperatures from 1 to this: a trained policy is too sure of itself."""


@dataclass(frozen=True, eq=False)
class Generator:
    """A network that writes a locally scrambled brick wall for a support.

    Attributes:
        history: a row for each checkpoint of its training: the step, then the greedy circuits'
            mean alpha at sizes 2, ..., N.
    """

    recipe: GeneratorRecipe
    network: GateRNN
    history: np.ndarray = field(repr=False)

    @classmethod
    def untrained(cls, recipe: GeneratorRecipe) -> Generator:
        """A generator of the recipe's shape that gives all gates the same odds."""
        with seeded(recipe.seed):
            network = GateRNN(recipe.num_qubits, recipe.depth, recipe.width)
        return cls(recipe, network, np.empty((0, recipe.num_qubits)))

    def write(self, supports: ArrayLike, best_of: int = 1, seed: Seed = 0) -> np.ndarray:
        """Circuits (supports, layers, bonds) for masks (supports, qubits) of the trained width.

        Each is the best, by exact weight, of the greedy circuit and ``best_of - 1`` samples.
        """
        supports = as_masks(numeric_array(supports, "supports"))
        if supports.shape[1:] != (self.recipe.num_qubits,):
            raise InputError(
                f"supports must be masks of shape (supports, {self.recipe.num_qubits}), "
                f"got {supports.shape}"
            )
        total = len(supports) * positive_integer(best_of, "best_of")
        files.check_size(total * (8 + self.network.bricks.numel()), "the sampled circuits")
        rng = np.random.default_rng(seed)
        heat = torch.cat([torch.zeros(1), torch.linspace(1, _HOTTEST, best_of - 1)])
        gates, norms = np.empty((total, *self.network.bricks.shape), np.uint8), np.empty(total)
        for start in range(0, total, _CHUNK):
            rows = np.arange(start, min(start + _CHUNK, total))
            masks = supports[rows // best_of]
            noise = heat[rows % best_of, None, None, None] * self.network.gumbel_noise(
                len(rows), rng
            )
            with torch.inference_mode():
                gates[rows] = self.network(torch.from_numpy(masks), noise=noise).gates.numpy()
            norms[rows] = shadow_norms(gates[rows], masks) if best_of > 1 else 0
        return gates[np.arange(0, total, best_of) + norms.reshape(-1, best_of).argmin(1)]

    def circuit(self, support: np.ndarray, depth: int) -> np.ndarray:
        """The greedy circuit for a mask on a line of any length, if it spans few enough qubits."""
        width, (first, last) = self.recipe.num_qubits, np.flatnonzero(support)[[0, -1]]
        if last - first >= width or depth < self.recipe.depth:
            raise InputError(
                f"this generator writes {self.recipe.depth} layers on {width} neighbouring qubits, "
                f"but the support spans {last - first + 1} and the depth is {depth}; "
                "use method='search' or 'pinned', or train a generator of that size"
            )
        gates = np.zeros((self.recipe.depth, len(support) - 1), np.uint8)
        # No circuit shrinks an operator on one qubit, so no generator is trained on those.
        if first < last:
            start = min(first, max(len(support) - width, 0))
            window = support[start : start + width]
            written = self.write(np.pad(window, (0, width - len(window)))[None])[0]
            gates[:, start : start + width - 1] = written[:, : len(window) - 1]
        return gates

    def save(self, path: files.PathLike) -> None:
        """Write the weights as safetensors, with the recipe in the header."""
        tensors = {**self.network.state_dict(), "history": torch.from_numpy(self.history)}
        storage.write_weights(path, FORMAT, _VERSION, {"recipe": self.recipe.model_dump()}, tensors)


def load_generator(name_or_path: files.PathLike) -> Generator:
    """The generator in a file, or the shipped one of that name."""
    path = files.locate(name_or_path, SHIPPED, ".safetensors", "model")
    with files.naming(name_or_path):
        header, tensors = storage.read_weights(path, FORMAT, _VERSION)
        blank = Generator.untrained(GeneratorRecipe.checked(header.get("recipe")))
        history = tensors.pop("history", torch.from_numpy(blank.history)).double().numpy()
        if history.shape[1:] != blank.history.shape[1:]:
            raise InputError("the training history does not fit the recipe in the file's header")
        storage.fill(blank.network, tensors)
    return Generator(blank.recipe, blank.network, history)


@cache
def default_generator() -> Generator:
    """The shipped generator that learned every support of nine qubits."""
    return load_generator(SHIPPED / "rnn9.safetensors")
