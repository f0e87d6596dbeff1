"""``qmlcp serve``: the certification service."""

from typing import Annotated

import typer

from qmlcp.errors import InputError


def command(
    host: Annotated[
        str, typer.Option(metavar="ADDRESS", help="Any but loopback needs a token.")
    ] = "127.0.0.1",
    port: Annotated[
        int, typer.Option(metavar="N", min=0, max=65535, help="0 takes a free one.")
    ] = 8000,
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
        typer.Option(
            metavar="NAME",
            help="A learned model to offer: auto (the default), none, a name or a file. It may be "
            "repeated.",
        ),
    ] = None,
    limit: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=VALUE", help="Change a limit, such as upload_mib=8."),
    ] = None,
) -> None:
    """Serve certificates for uploaded records, over HTTP."""
    from qmlcp.service.limits import Limits
    from qmlcp.service.server import serve

    changes = dict(item.partition("=")[::2] for item in limit or [])
    if unknown := changes.keys() - Limits.model_fields.keys():
        known = ", ".join(Limits.model_fields)
        raise InputError(f"there is no limit {min(unknown)!r}; the limits are {known}")
    serve(
        host,
        port,
        token=token,
        models=model or ["auto"],
        limits=Limits.checked(changes),
        ready=lambda url: typer.echo(f"Serving on {url}"),
    )
