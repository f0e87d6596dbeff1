"""The service's own pages and error replies."""

import json

import jinja2
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response

from qmlcp.service.limits import Refusal

HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'; img-src data:; "
    "script-src 'self'; connect-src 'self'; form-action 'self'; "
    "frame-ancestors 'none'; base-uri 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "private, no-cache",
}
"""On every reply: a page runs only the service's own script, and no shared cache keeps it."""

_ADVICE = {401: {"WWW-Authenticate": 'Basic realm="qmlcp"'}, 429: {"Retry-After": "1"}}

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("qmlcp.service"),
    autoescape=True,
    trim_blocks=True,
    undefined=jinja2.StrictUndefined,
)


def page(template: str, **values: object) -> bytes:
    """A page in which every value is text."""
    return _TEMPLATES.get_template(template).render(values).encode(errors="replace")


def refusal_reply(request: Request, refusal: Refusal) -> Response:
    """A page for a browser, and ``{"detail": reason}`` for anyone else."""
    headers = _ADVICE.get(refusal.status)
    if "text/html" in request.headers.get("accept", ""):
        reasons = [*dict.fromkeys(refusal.fields.values())] or [refusal.reason]
        return HTMLResponse(page("refusal.html", reasons=reasons), refusal.status, headers)
    body = json.dumps({"detail": refusal.reason, "fields": refusal.fields})
    return Response(body, refusal.status, headers, "application/json")
