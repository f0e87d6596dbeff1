"""What a request must pass before its body is read: who sends it, how large it is, and when."""

import asyncio
import base64
import ipaddress
import secrets

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from qmlcp.service.limits import MIB, Limits, Refusal, too_large
from qmlcp.service.replies import refusal_reply


def is_loopback(host: str) -> bool:
    """Whether ``host`` is this machine's own name or address. No name is looked up."""
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


class Admission:
    """ASGI middleware that checks the token, and enforces the limits on uploads."""

    def __init__(self, app: ASGIApp, *, token: str | None, limits: Limits) -> None:
        self._app, self._token, self._limits = app, token, limits
        self._num_requests = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope)
        try:
            self._check_sender(request)
            if request.method == "POST":
                self._check_upload(request)
        except Refusal as refusal:
            return await refusal_reply(request, refusal)(scope, receive, send)
        self._num_requests += 1
        try:
            await self._app(scope, self._limited(receive), send)
        finally:
            self._num_requests -= 1

    def _check_sender(self, request: Request) -> None:
        if self._token is not None:
            if not secrets.compare_digest(_offered_token(request), self._token.encode()):
                raise Refusal(401, "send the service's token, as `Authorization: Bearer TOKEN`")
        # A web page can have its own name resolve to this machine, and then read the replies.
        elif not is_loopback(_host(request)):
            raise Refusal(403, "without a token, this service answers only as localhost")

    def _check_upload(self, request: Request) -> None:
        if request.headers.get("sec-fetch-site", "none") not in ("none", "same-origin"):
            raise Refusal(403, "another site's page may not upload here")
        if int(request.headers.get("content-length", 0)) > self._limits.upload_mib * MIB:
            raise self._oversized()
        if self._num_requests >= self._limits.requests:
            raise Refusal(429, f"{self._limits.requests} requests are in progress; try again soon")

    def _oversized(self) -> Refusal:
        return too_large(f"the upload is over the limit of {self._limits.upload_mib:g} MiB")

    def _limited(self, receive: Receive) -> Receive:
        """A body may come in chunks of no stated total, or too slowly to ever give up its place."""
        limits, size = self._limits, 0
        deadline = asyncio.get_running_loop().time() + limits.upload_seconds

        async def limited() -> Message:
            nonlocal size
            # FastAPI turns any exception but its own into a 400 while it reads a body.
            try:
                async with asyncio.timeout_at(deadline):
                    message = await receive()
            except TimeoutError:
                reason = f"the upload took over the limit of {limits.upload_seconds:g} s"
                raise HTTPException(408, reason) from None
            size += len(message.get("body", b""))
            if size > limits.upload_mib * MIB:
                raise HTTPException(413, self._oversized().reason)
            return message

        return limited


def _host(request: Request) -> str:
    host = request.headers.get("host", "").lower()
    return host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]


def _offered_token(request: Request) -> bytes:
    """A bearer token, or the password that a browser asks for."""
    scheme, _, value = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() != "basic":
        return value.encode("latin-1") if scheme.lower() == "bearer" else b""
    try:
        return base64.b64decode(value).partition(b":")[2]
    except ValueError:
        return b""
