"""``qmlcp serve``: the certification service."""

from typing import Annotated

import typer

from qmlcp import progress
from qmlcp.cli import runs
from qmlcp.cli.options import PAIR, limit_changes, option
from qmlcp.cli.terminal import say


def command(
    host: Annotated[str, option("ADDRESS", "Any but loopback needs a token.")] = "127.0.0.1",
    port: Annotated[int, option("N", "0 takes a free one.", min=0, max=65535)] = 8000,
    token: Annotated[
        str | None,
        typer.Option(
            metavar="SECRET",
            envvar="QMLCP_TOKEN",
            help="What every request must carry. Other users can see an option, so prefer the "
            "variable.",
        ),
    ] = None,
    model: Annotated[
        list[str] | None,
        option("NAME", "Each learned model to offer: auto (the default), none, a name or a file."),
    ] = None,
    limit: Annotated[
        list[str] | None, option(PAIR, "Change a limit, such as upload_mib=8.")
    ] = None,
) -> None:
    """Serve certificates for uploaded records, over HTTP."""
    from qmlcp.service.limits import Limits
    from qmlcp.service.server import serve

    changes = limit_changes(limit, Limits.model_fields)
    serve(
        host,
        port,
        token=token,
        models=model or ["auto"],
        limits=Limits.checked(changes),
        ready=_announce,
    )


def _announce(url: str) -> None:
    runs.reservations.enter_context(progress.hidden())
    say(f"Serving on {url}")
