"""Simulated training data: recipes, their shards on disk, and a reader that streams them."""

from qmlcp.models.datasets.generation import generate
from qmlcp.models.datasets.recipe import DataRecipe
from qmlcp.models.datasets.shards import Dataset, Shard

__all__ = ["DataRecipe", "Dataset", "Shard", "generate"]
