"""A command's words to the user, for which the line of progress makes way."""

import typer

from qmlcp import progress


@progress.hidden()
def say(text: object, *, err: bool = False, nl: bool = True) -> None:
    """Write to standard output, or with ``err`` to standard error."""
    typer.echo(text, err=err, nl=nl)  # noqa: TID251


@progress.hidden()
def confirm(question: str) -> None:
    """End the command, unless the user answers yes."""
    typer.confirm(question, abort=True, err=True)  # noqa: TID251
