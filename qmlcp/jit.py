"""numba's compiler, for an installation that may have nowhere to keep its results.

The first user of a kernel waits while it compiles, which plain loops do in a third of a second.
Assigning an array to a slice adds three seconds, as do ``np.diff`` and ``np.sort``, and each new
dtype or layout of an argument compiles the kernel again. Leave such things to the caller.
"""

from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import numba
from numba.core import event

from qmlcp.progress import task


def njit(**options: Any) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """``numba.njit``, which gives up ``cache=True`` where no folder can be written.

    numba tries NUMBA_CACHE_DIR, the package and the user's cache. Without any of them, each process
    compiles again.
    """
    # No kernel is called from C, and none needs the interpreter, which draws the progress.
    options = {"no_cfunc_wrapper": True, "nogil": True, **options}
    uncached: dict[str, Any] = {**options, "cache": False}

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        try:
            return numba.njit(**options)(function)  # noqa: TID251
        except RuntimeError:
            return numba.njit(**uncached)(function)  # noqa: TID251

    return decorate


class _Compiling(event.Listener):
    """Says in the line of progress why the first use of a kernel is slow."""

    def __init__(self) -> None:
        self._open: list[ExitStack] = []

    def on_start(self, started: event.Event) -> None:
        self._open.append(stack := ExitStack())
        if str(started.data["dispatcher"].py_func.__module__).startswith("qmlcp."):
            stack.enter_context(task("Compiling, on first use only"))

    def on_end(self, ended: event.Event) -> None:
        if self._open:
            self._open.pop().close()


event.register("numba:compile", _Compiling())
