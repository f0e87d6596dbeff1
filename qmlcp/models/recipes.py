"""Recipes: TOML files that describe a data set or a model, and the ones that ship with qmlcp."""

import tomllib
from collections.abc import Iterable
from pathlib import Path

from qmlcp import files
from qmlcp.errors import InputError

# A link to the repository's models/ folder; a wheel holds copies of its recipes.
_BUILTIN = Path(__file__).with_name("builtin")


def read_recipe(name_or_path: files.PathLike, changes: Iterable[str] = ()) -> dict[str, object]:
    """The table in a recipe file, or in the built-in recipe of that name.

    A table with ``extends = "NAME"`` starts from that recipe: tables merge, and other values are
    replaced. ``changes`` are lines of TOML, such as ``training.steps = 100``, merged last.
    The JSON of a fit stands for the keys of its fitted quench.
    """
    table = _read(name_or_path, ())
    for change in changes:
        table = _merged(
            table, _parse(change.encode(), f"{change!r} is not a TOML line, key = value")
        )
    return table


def _read(name_or_path: files.PathLike, children: tuple[Path, ...]) -> dict[str, object]:
    path = files.locate(name_or_path, _BUILTIN, ".toml", "recipe").resolve()
    if path in children:
        raise InputError(f"{name_or_path} extends itself")

    def resolved(value: object) -> object:
        if isinstance(value, list):
            return [resolved(item) for item in value]
        return extended(value) if isinstance(value, dict) else value

    def extended(value: dict[str, object]) -> dict[str, object]:
        table = {key: resolved(item) for key, item in value.items() if key != "extends"}
        if "extends" not in value:
            return table
        beside = path.parent / str(value["extends"])
        parent = beside if beside.is_file() else str(value["extends"])
        return _merged(_read(parent, (*children, path)), table)

    with files.naming(name_or_path):
        if path.suffix.lower() == ".json":
            return _fitted_quench(path.read_bytes())
        return extended(_parse(path.read_bytes(), "not a TOML recipe"))


def _fitted_quench(content: bytes) -> dict[str, object]:
    centre = files.parse_header(content, "qmlcp.fit", 1).get("centre")
    if not isinstance(centre, dict):
        raise InputError("the fit is damaged: it has no centre")
    return centre


def _parse(content: bytes, complaint: str) -> dict[str, object]:
    try:
        return tomllib.loads(content.decode("utf-8-sig"))
    except ValueError as error:
        raise InputError(f"{complaint}: {error}") from error


def _merged(base: dict[str, object], changes: dict[str, object]) -> dict[str, object]:
    return base | {
        key: _merged(old, new)
        if isinstance(old := base.get(key), dict) and isinstance(new, dict)
        else new
        for key, new in changes.items()
    }
