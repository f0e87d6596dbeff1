"""numba's compiler, for an installation that may have nowhere to keep its results."""

from collections.abc import Callable
from typing import Any

import numba


def njit(**options: Any) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """``numba.njit``, which gives up ``cache=True`` where no folder can be written.

    numba tries NUMBA_CACHE_DIR, the package and the user's cache. Without any of them, each process
    compiles again.
    """
    uncached: dict[str, Any] = {**options, "cache": False}

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        try:
            return numba.njit(**options)(function)  # noqa: TID251
        except RuntimeError:
            return numba.njit(**uncached)(function)  # noqa: TID251

    return decorate
