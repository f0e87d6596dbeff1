"""``serve``: start the workers, and listen."""

import re
import socket
from collections.abc import Callable, Sequence
from contextlib import closing
from importlib.util import find_spec

from qmlcp import files
from qmlcp.errors import InputError
from qmlcp.service.limits import Limits

_EXTRA = ("fastapi", "uvicorn", "python_multipart", "psutil")


def serve(
    host: str = "127.0.0.1",
    port: int = 8000,
    *,
    token: str | None = None,
    models: Sequence[files.PathLike] = ("auto",),
    limits: Limits | None = None,
    ready: Callable[[str], object] = lambda url: None,
) -> None:
    """Run the service until it is interrupted.

    The workers are spawned, so a script must call this under ``if __name__ == "__main__":``.

    Args:
        host: the address to listen on. Any but loopback needs a token.
        port: 0 takes a free one.
        token: the secret that every request must then carry.
        models: names or files, "auto" for the shipped defaults, or "none". No other is ever loaded.
        ready: called with the service's URL once the workers are warm.
    """
    if missing := [name for name in _EXTRA if find_spec(name) is None]:
        raise InputError(
            f"the service needs {missing[0]}: in qmlcp's folder, run pip install '.[service]'"
        )
    import uvicorn

    from qmlcp.service.admission import is_loopback
    from qmlcp.service.app import create_app
    from qmlcp.service.replies import HEADERS
    from qmlcp.service.workers import Workers

    if token is None and not is_loopback(host):
        raise InputError(
            f"{host!r} is not a loopback address, so other machines could upload; set a token in "
            "QMLCP_TOKEN, or leave out --host"
        )
    if token is not None and not re.fullmatch("[!-~]{16,}", token):
        raise InputError("the token must be at least 16 ASCII characters, without spaces")
    limits = limits or Limits()
    family, shown = (socket.AF_INET6, f"[{host}]") if ":" in host else (socket.AF_INET, host)
    with (
        socket.create_server((host, port), family=family) as listener,
        closing(Workers(models, limits)) as workers,
    ):
        # Otherwise a reply's body waits 40 ms for its headers to be acknowledged.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        app = create_app(workers, limits, token)
        config = uvicorn.Config(
            app, headers=list(HEADERS.items()), lifespan="off", ws="none", log_level="warning"
        )
        ready(f"http://{shown}:{listener.getsockname()[1]}")
        uvicorn.Server(config).run([listener])
