"""Recipes: TOML files that describe a data set or a model, and the ones that ship with qmlcp."""

import tomllib
from pathlib import Path
from typing import Any

from qmlcp import files
from qmlcp.errors import InputError

# A link to the repository's models/ folder; a wheel holds copies of its recipes.
_BUILTIN = Path(__file__).with_name("builtin")


def read_recipe(name_or_path: files.PathLike) -> dict[str, Any]:
    """The table in a recipe file, or in the built-in recipe of that name."""
    path = files.locate(name_or_path, _BUILTIN, ".toml", "recipe")
    with files.naming(name_or_path):
        try:
            return tomllib.loads(path.read_text("utf-8-sig"))
        except ValueError as error:
            raise InputError(f"not a TOML recipe: {error}") from error
