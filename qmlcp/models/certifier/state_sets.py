"""Stored states with their labels, held in memory as far as a budget allows."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from qmlcp.errors import InputError
from qmlcp.models.certifier.recipe import CertifierRecipe
from qmlcp.models.certifier.scope import LearnedQuestion
from qmlcp.models.certifier.sources import Split, simulated
from qmlcp.models.datasets import Dataset, Shard
from qmlcp.progress import StagedProgress

MEMORY_BYTES = 3 * 2**29
"""The most shards held at once. Larger data are streamed, a random part after each checkpoint."""


@dataclass(frozen=True, eq=False)
class StateSet:
    """The states of one data set; fields are as in ``Shard``.

    Attributes:
        weight: its share of the records.
        rows: the states that belong to the split.
        answers: (states, questions), 1 for yes, 0 for no and NaN for neither.
    """

    weight: float
    rows: np.ndarray
    outcomes: np.ndarray
    axes: np.ndarray
    partner: np.ndarray
    time: np.ndarray
    answers: np.ndarray
    purities: np.ndarray
    max_fidelity: np.ndarray
    subset_purities: np.ndarray | None
    subset_overlaps: np.ndarray | None


class SplitData:
    """The data sets of one split. Those that ``root`` lacks are simulated into it."""

    def __init__(
        self, recipe: CertifierRecipe, split: Split, root: Path, progress: StagedProgress
    ) -> None:
        self.recipe, self.split = recipe, split
        self.datasets = [
            simulated(
                recipe.holdout.recipe_for(source.recipe, split),
                root,
                lambda done, total: progress(done, total, f"Simulating the {split} data"),
            )
            for source in recipe.data
        ]
        size = sum(path.stat().st_size for dataset in self.datasets for path in dataset.paths)
        self._fraction = min(1.0, MEMORY_BYTES / size)
        self._whole: list[StateSet] | None = None

    def sets(self, seed: int = 0) -> list[StateSet]:
        """One set for each data set: all of it, or as many random shards as fit in memory."""
        if self._whole is not None:
            return self._whole
        rng = np.random.default_rng(seed if self._fraction < 1 else 0)
        sets = [
            self._set(dataset, source.weight, rng)
            for dataset, source in zip(self.datasets, self.recipe.data, strict=True)
        ]
        self._whole = sets if self._fraction == 1 else None
        return sets

    def _set(self, dataset: Dataset, weight: float, rng: np.random.Generator) -> StateSet:
        shards: list[Shard] = []
        for index in rng.permutation(len(dataset)).tolist():
            if len(shards) >= self._fraction * len(dataset):
                break
            shard = dataset[index]
            if self.recipe.holdout.selects(shard.time, self.split).any():
                shards.append(shard)
        if not shards:
            raise InputError(f"the holdout's times leave no state for {self.split}")

        def joined(name: str) -> np.ndarray:
            return np.concatenate([getattr(shard, name) for shard in shards])

        sizes = [len(shard) for shard in shards]
        names = [group.name for group in dataset.recipe.classes]
        subsets = dataset.recipe.all_subsets
        return StateSet(
            weight,
            np.flatnonzero(self.recipe.holdout.selects(joined("time"), self.split)),
            joined("outcomes"),
            joined("axes"),
            joined("partner") + np.repeat(np.cumsum(sizes) - sizes, sizes),
            joined("time"),
            _answers(names, self.recipe.questions)[joined("group")],
            joined("purities"),
            joined("max_fidelity"),
            joined("subset_purities") if subsets else None,
            joined("subset_overlaps") if subsets else None,
        )


def _answers(names: Sequence[str], questions: Sequence[LearnedQuestion]) -> np.ndarray:
    table = np.full((len(names), len(questions)), np.nan)
    for column, question in enumerate(questions):
        table[np.isin(names, question.yes_classes), column] = 1
        table[np.isin(names, question.no_classes), column] = 0
    return table
