"""What a generator is trained on, and how."""

from itertools import combinations
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, model_validator

from qmlcp.design.search import MAX_SEARCHED_QUBITS
from qmlcp.schema import Table

_TESTED_PER_SIZE = 128


class GeneratorRecipe(Table):
    """The keys of a recipe with ``kind = "generator"``; docs/generator.md explains each."""

    kind: Literal["generator"]
    num_qubits: Annotated[int, Field(ge=2, le=MAX_SEARCHED_QUBITS)] = 9
    depth: Annotated[int, Field(ge=1, le=32)] = 8
    width: Annotated[int, Field(ge=1, le=2048)] = 128
    sizes: Annotated[tuple[int, ...], Field(min_length=1)]
    teacher: Literal["reward", "search"] = "reward"
    gradient: Literal["local", "reinforce"] = "local"
    steps: Annotated[int, Field(ge=1)] = 3000
    batch: Annotated[int, Field(ge=1, le=256)] = 32
    rollouts: Annotated[int, Field(ge=2, le=64)] = 4
    learning_rate: Annotated[float, Field(gt=0, le=0.1)] = 2e-3
    weight_decay: Annotated[float, Field(ge=0, le=10)] = 0.1
    swap_penalty: NonNegativeFloat = 5e-4
    temperatures: Annotated[tuple[PositiveFloat, ...], Field(min_length=1)] = (0.06, 0.02, 1e-3)
    optimism: Annotated[float, Field(ge=0, le=100)] = 6
    replay_every: Annotated[int, Field(ge=1)] = 100
    replay_best: Annotated[int, Field(ge=1, le=64)] = 1
    replay_steps: NonNegativeInt = 20
    seed: Annotated[int, Field(ge=0, lt=2**63)] = 0

    @model_validator(mode="after")
    def _sizes_fit(self) -> Self:
        if len(set(self.sizes) & set(range(2, self.num_qubits + 1))) < len(self.sizes):
            raise ValueError(f"sizes must be distinct and between 2 and {self.num_qubits}")
        return self


def supports_of_sizes(num_qubits: int, sizes: tuple[int, ...]) -> np.ndarray:
    """Every support of those sizes, as masks (supports, qubits)."""
    chosen = (qubits for size in sizes for qubits in combinations(range(num_qubits), size))
    return np.array([[q in qubits for q in range(num_qubits)] for qubits in chosen])


def scored_supports(num_qubits: int) -> np.ndarray:
    """The supports that a generator is scored on: of each size all, or a fixed draw of 128."""
    rng = np.random.default_rng(0)
    groups = [supports_of_sizes(num_qubits, (size,)) for size in range(2, num_qubits + 1)]
    return np.concatenate([rng.permutation(group)[:_TESTED_PER_SIZE] for group in groups])
