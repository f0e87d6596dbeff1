"""The data sets that a certifier learns from, and the parts of them that it never sees."""

import hashlib
from pathlib import Path
from typing import Literal, Self

import numpy as np
from pydantic import Field, model_validator

from qmlcp.models.datasets import DataRecipe, Dataset, generate
from qmlcp.progress import Progress
from qmlcp.schema import Table

Split = Literal["training", "validation", "test"]
_Stretches = tuple[tuple[float, float], ...]

# Held-out instances take seeds this far from the training set's.
_SEED_OFFSETS = {"validation": 10**9, "test": 2 * 10**9}


class Source(Table):
    """A data recipe, written with one more key: ``weight``, its share of the training records."""

    weight: float = Field(1, gt=0)
    recipe: DataRecipe

    @model_validator(mode="before")
    @classmethod
    def _from_flat_table(cls, table: object) -> object:
        if not isinstance(table, dict) or "recipe" in table:
            return table
        recipe = dict(table)
        return {"weight": recipe.pop("weight", 1), "recipe": recipe}


class Holdout(Table):
    """What is kept from training: new instances, or else stretches of time.

    Attributes:
        share: validation and test each draw this many new instances per training instance.
        num_settings: the settings of those instances, if not the training set's.
        validation_times, test_times: [start, end] pairs in seconds, for a family of one instance.
    """

    share: float = Field(default=0.1, gt=0, le=1)
    num_settings: int | None = Field(default=None, ge=1, le=10**5)
    validation_times: _Stretches = ()
    test_times: _Stretches = ()

    @model_validator(mode="after")
    def _both_or_neither(self) -> Self:
        if bool(self.validation_times) != bool(self.test_times):
            raise ValueError("give both validation_times and test_times, or neither")
        for start, end in self.validation_times:
            if any(start <= high and low <= end for low, high in self.test_times):
                raise ValueError("validation_times and test_times must not overlap")
        return self

    def recipe_for(self, recipe: DataRecipe, split: Split) -> DataRecipe:
        """The data set that holds a split."""
        if split == "training" or self.test_times:
            return recipe
        classes = tuple(
            group.model_copy(
                update={"num_instances": max(1, round(self.share * group.num_instances))}
            )
            for group in recipe.classes
        )
        changes = {
            "seed": recipe.seed + _SEED_OFFSETS[split],
            "num_settings": self.num_settings or recipe.num_settings,
            "classes": classes,
        }
        return recipe.model_copy(update=changes)

    def selects(self, times: np.ndarray, split: Split) -> np.ndarray:
        """Which states of that data set belong to the split."""
        if not self.test_times:
            return np.ones(len(times), bool)
        validation, test = (
            np.any([(start <= times) & (times <= end) for start, end in stretches], axis=0)
            for stretches in (self.validation_times, self.test_times)
        )
        return {"training": ~(validation | test), "validation": validation, "test": test}[split]


def simulated(recipe: DataRecipe, root: Path, progress: Progress) -> Dataset:
    """The data set of a recipe, in a folder named after its content so that runs share it."""
    digest = hashlib.sha256(recipe.model_dump_json(exclude_defaults=True).encode()).hexdigest()
    return generate(recipe, root / digest[:12], progress=progress, wait=True)
