"""A progress bar on standard error, which leaves standard output to the result."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def progress_bar(description: str) -> Iterator[Callable[..., None]]:
    """Yield ``report(done, total, description=None)``, which moves the bar."""
    from rich.console import Console
    from rich.progress import Progress, TimeElapsedColumn

    columns = (*Progress.get_default_columns()[:-1], TimeElapsedColumn())
    with Progress(*columns, console=Console(stderr=True), redirect_stdout=False) as bar:
        task = bar.add_task(description, total=None)

        def report(done: float, total: float, description: str | None = None) -> None:
            bar.update(task, completed=done, total=total, description=description)

        yield report
