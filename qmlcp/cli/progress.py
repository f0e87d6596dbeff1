"""A progress bar on standard error, which leaves standard output to the result."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager


@contextmanager
def progress_bar(description: str) -> Iterator[Callable[..., None]]:
    """Yield ``report(done, total, description=None)``, which moves the bar.

    The bar appears at the first report, so input that is refused before it gets one line alone.
    """
    from rich.console import Console
    from rich.progress import Progress, TimeElapsedColumn

    columns: tuple = (*Progress.get_default_columns(), "left, after", TimeElapsedColumn())
    bar = Progress(*columns, console=Console(stderr=True), redirect_stdout=False)
    task = bar.add_task(description, total=None)
    with ExitStack() as stack:

        def report(done: float, total: float, description: str | None = None) -> None:
            if not bar.live.is_started:
                stack.enter_context(bar)
            bar.update(task, completed=done, total=total, description=description)

        yield report
