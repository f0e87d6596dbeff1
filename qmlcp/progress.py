"""How long work reports its progress, and the line in which a terminal shows it.

Work that may be long is a ``task``. Once tasks have run for a second, one line on standard error
names the innermost and counts the outermost. It leaves no trace, and only a terminal gets it.
"""

import multiprocessing
import sys
import threading
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import TypeVar

Progress = Callable[[float, float], object]
"""Called with the work done and the work in all."""

StagedProgress = Callable[[float, float, str], object]
"""The same, with the name of the stage."""

PartDone = Callable[[float], object]
"""Called with the fraction of the work that is done."""

_Item = TypeVar("_Item")

_DELAY_SECONDS, _FRAME_SECONDS = 1.0, 0.1


def silent(*reported: object) -> None:
    """Any of them, for a caller who does not ask."""


@contextmanager
def task(
    description: str, own: Callable[..., object] | None = None
) -> Iterator[Callable[..., object]]:
    """Mark a block, or as a decorator a function, and yield ``report(done, total, stage=None)``.

    A user's ``own`` callback is yielded in its place, and then no line is drawn.
    """
    if own is None:
        with _line.holding(_line.tasks, work := _Task(description)):
            yield work.report
    elif _line.tasks:
        yield own
    else:
        with hidden():
            yield own


@contextmanager
def hidden() -> Iterator[None]:
    """Keep the line off the terminal within this block."""
    with _line.holding(_line.objections, object()):
        yield


def counted(items: Collection[_Item]) -> Iterator[_Item]:
    """The ``items``, each of which is an equal part of the task in hand."""
    owners = _line.tasks[-1:]
    for done, item in enumerate(items):
        for work in owners:
            work.report(done, len(items))
        yield item
    for work in owners:
        work.report(0, None)


@dataclass(eq=False)
class _Task:
    description: str
    done: float = 0
    total: float | None = None

    def report(self, done: float, total: float | None, stage: str | None = None) -> None:
        self.done, self.total, self.description = done, total, stage or self.description


class _Line:
    """Drawn by a thread of its own, so that it also moves during imports and long calls."""

    def __init__(self) -> None:
        self.tasks: list[_Task] = []
        self.objections: list[object] = []
        self._lock, self._stop = threading.RLock(), threading.Event()
        self._thread: threading.Thread | None = None
        self._began = 0.0

    @contextmanager
    def holding(self, held: list[_Item], item: _Item) -> Iterator[None]:
        if not self.tasks:
            self._began = time.monotonic()
        held.append(item)
        try:
            self._start_or_stop()
            yield
        finally:
            held.remove(item)
            self._start_or_stop()

    def _start_or_stop(self) -> None:
        # A worker process shares its parent's terminal, which it must leave alone.
        if multiprocessing.parent_process() is not None:
            return
        with self._lock:
            wanted = self.tasks and not self.objections
            if self._thread is None and wanted and _on_terminal():
                self._stop.clear()
                self._thread = threading.Thread(target=self._draw, daemon=True)
                self._thread.start()
            elif self._thread is not None and not wanted:
                thread, self._thread = self._thread, None
                self._stop.set()
                thread.join()

    def _draw(self) -> None:
        if self._stop.wait(_DELAY_SECONDS):
            return
        from rich import console, progress

        bar = progress.Progress(
            progress.SpinnerColumn(),
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(20),
            progress.TaskProgressColumn(),
            progress.TimeRemainingColumn(),
            console=console.Console(stderr=True),
            auto_refresh=False,
            transient=True,
            redirect_stdout=False,
        )
        row, shown = bar.add_task("", visible=False), None
        with bar:
            while not self._stop.wait(_FRAME_SECONDS) and (tasks := self.tasks[:]):
                work = next((work for work in tasks if work.total), tasks[0])
                elapsed = timedelta(seconds=int(time.monotonic() - self._began))
                text = f"{elapsed} {tasks[-1].description}"
                # The time that is left follows from the pace, which starts anew with each count.
                if (count := (work, work.description, work.total)) != shown:
                    bar.remove_task(row)
                    row, shown = bar.add_task(text, True, work.total, int(work.done)), count
                bar.update(row, description=text, completed=work.done, refresh=True)


def _on_terminal() -> bool:
    try:
        return sys.stderr.isatty()
    except (AttributeError, ValueError):
        return False


_line = _Line()
