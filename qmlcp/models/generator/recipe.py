"""What a generator is trained on, and how."""

from itertools import combinations
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, model_validator

from qmlcp.design.search import MAX_SUPPORT
from qmlcp.schema import Table


class GeneratorRecipe(Table):
    """The keys of a recipe with ``kind = "generator"``; docs/design.md explains each."""

    kind: Literal["generator"]
    num_qubits: Annotated[int, Field(ge=2, le=MAX_SUPPORT)] = 9
    depth: Annotated[int, Field(ge=1, le=32)] = 8
    width: Annotated[int, Field(ge=1, le=2048)] = 320
    sizes: Annotated[tuple[int, ...], Field(min_length=1)]
    teacher: Literal["reward", "search"] = "reward"
    steps: Annotated[int, Field(ge=1)] = 14_000
    batch: Annotated[int, Field(ge=1, le=1024)] = 16
    rollouts: Annotated[int, Field(ge=2, le=64)] = 10
    learning_rate: PositiveFloat = 1e-3
    swap_penalty: NonNegativeFloat = 5e-4
    entropy_bonus: NonNegativeFloat = 0.2
    replay_every: Annotated[int, Field(ge=1)] = 200
    replay_best: Annotated[int, Field(ge=1, le=64)] = 5
    replay_steps: NonNegativeInt = 20
    seed: NonNegativeInt = 0

    @model_validator(mode="after")
    def _sizes_fit(self) -> Self:
        if len(set(self.sizes) & set(range(2, self.num_qubits + 1))) < len(self.sizes):
            raise ValueError(f"sizes must be distinct and between 2 and {self.num_qubits}")
        return self


def supports_of_sizes(num_qubits: int, sizes: tuple[int, ...]) -> np.ndarray:
    """Every support of those sizes, as masks (supports, qubits)."""
    chosen = (qubits for size in sizes for qubits in combinations(range(num_qubits), size))
    return np.array([[q in qubits for q in range(num_qubits)] for qubits in chosen])
