"""How long work reports its progress."""

from collections.abc import Callable

Progress = Callable[[float, float], object]
"""Called with the work done and the work in all."""

StagedProgress = Callable[[float, float, str], object]
"""The same, with the name of the stage."""

PartDone = Callable[[float], object]
"""Called with the fraction of the work that is done."""


def silent(*reported: object) -> None:
    """Any of them, for a caller who does not ask."""
