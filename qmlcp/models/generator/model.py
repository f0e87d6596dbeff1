"""Generator: a trained network with its recipe, in memory and on disk."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache

import numpy as np
import torch

from qmlcp import files
from qmlcp.design.gates import PURITIES
from qmlcp.design.weights import pauli_weights
from qmlcp.errors import InputError
from qmlcp.models import storage
from qmlcp.models.generator.network import GateRNN
from qmlcp.models.generator.recipe import GeneratorRecipe
from qmlcp.records import Seed

FORMAT = "qmlcp.generator"
_VERSION = 1
_CHUNK = 4096


@dataclass(frozen=True)
class Generator:
    """A network that writes a locally scrambled brick wall for a support."""

    recipe: GeneratorRecipe
    network: GateRNN

    @classmethod
    def untrained(cls, recipe: GeneratorRecipe) -> Generator:
        """A generator of the recipe's shape."""
        with torch.random.fork_rng(devices=[]):
            return cls(recipe, GateRNN(recipe.num_qubits, recipe.depth, recipe.width))

    def write(self, supports: np.ndarray, num_samples: int = 0, seed: Seed = 0) -> np.ndarray:
        """Circuits (supports, layers, bonds) for masks (supports, qubits) of the trained width.

        Each is the greedy circuit, or the best by exact weight of that and ``num_samples`` more.
        """
        rng = np.random.default_rng(seed)
        tries = num_samples + 1
        circuits = []
        for chunk in np.array_split(supports, -(-len(supports) // max(_CHUNK // tries, 1))):
            noise = self.network.gumbel_noise(len(chunk) * tries, rng)
            noise[::tries] = 0
            with torch.inference_mode():
                gates = self.network(torch.from_numpy(chunk.repeat(tries, 0)), noise=noise).gates
            written = gates.unflatten(0, (-1, tries)).numpy().astype(np.uint8)
            best = pauli_weights(PURITIES[written], chunk[:, None]).argmax(1) if num_samples else 0
            circuits.append(written[np.arange(len(chunk)), best])
        return np.concatenate(circuits)

    def circuit(self, support: np.ndarray, depth: int) -> np.ndarray:
        """The greedy circuit for a mask on a line of any length, if it spans few enough qubits."""
        width, (first, last) = self.recipe.num_qubits, np.flatnonzero(support)[[0, -1]]
        if last - first >= width or depth < self.recipe.depth:
            raise InputError(
                f"this generator writes {self.recipe.depth} layers on {width} neighbouring qubits, "
                f"but the support spans {last - first + 1} and the depth is {depth}; "
                "use method='search' or 'pinned', or train a generator of that size"
            )
        start = min(first, max(len(support) - width, 0))
        window = support[start : start + width]
        written = self.write(np.pad(window, (0, width - len(window)))[None])[0]
        gates = np.zeros((len(written), len(support) - 1), np.uint8)
        gates[:, start : start + width - 1] = written[:, : len(window) - 1]
        return gates

    def save(self, path: files.PathLike) -> None:
        """Write the weights as safetensors, with the recipe in the header."""
        header = {"recipe": self.recipe.model_dump()}
        storage.write_weights(path, FORMAT, _VERSION, header, self.network.state_dict())


def load_generator(name_or_path: files.PathLike) -> Generator:
    """The generator in a file, or the shipped one of that name."""
    path = files.locate(name_or_path, storage.SHIPPED, ".safetensors", "generator")
    with files.naming(name_or_path):
        header, tensors = storage.read_weights(path, FORMAT, _VERSION)
        generator = Generator.untrained(GeneratorRecipe.checked(header.get("recipe")))
        storage.fill(generator.network, tensors)
    return generator


@cache
def default_generator() -> Generator:
    """The shipped generator that learned every support of nine qubits."""
    return load_generator(storage.SHIPPED / "rnn9.safetensors")
