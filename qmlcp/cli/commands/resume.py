"""``qmlcp resume``."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from qmlcp.cli import runs
from qmlcp.cli.options import option, output_option
from qmlcp.hardware.jobs.limits import MAX_ATTEMPTS

if TYPE_CHECKING:
    from qmlcp.records import Record


def command(
    journal: Annotated[Path, typer.Argument(help="The journal folder of the run.")],
    output: Annotated[
        Path | None, output_option("FILE", "The record; by default named after the journal.")
    ] = None,
    partial: Annotated[
        bool, typer.Option("--partial", help="Only save the shots so far, contacting no service.")
    ] = False,
    backend: Annotated[
        str | None, option("NAME", "The run's device profile, if it is a file of yours.")
    ] = None,
    account: runs.Account = None,
    timeout: runs.Timeout = None,
    max_attempts: runs.MaxAttempts = MAX_ATTEMPTS,
    yes: runs.Yes = False,
    overwrite: runs.Overwrite = False,
) -> None:
    """Finish an interrupted run, submitting nothing twice."""
    from qmlcp import hardware

    if output is None:
        stem = journal.resolve().name.removesuffix(".journal")
        folder = journal.parent if journal.name else journal.resolve().parent
        output = folder / (stem + (".partial.npz" if partial else ".npz"))
        # The journal holds all that an earlier look at it did.
        overwrite |= partial
    runs.check_output(output, overwrite)

    def take() -> "Record":
        if partial:
            return hardware.partial_record(journal)
        return hardware.resume(
            journal,
            backend and hardware.get_backend(backend, account=account),
            account=account,
            timeout=timeout,
            max_attempts=max_attempts,
            confirm=lambda cost: runs.ask([cost], yes),
        )

    if not runs.save_record(take, output):
        raise typer.Exit(1)
