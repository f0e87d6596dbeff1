"""The routes of the service."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any

from fastapi import FastAPI, File, Request, Response, UploadFile
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, HTMLResponse
from pydantic import BaseModel, Field, model_validator
from starlette.exceptions import HTTPException

import qmlcp
from qmlcp.estimators.assumptions import MEANINGS
from qmlcp.service.admission import Admission
from qmlcp.service.form import FileOptions, FormFields, Job, Stored
from qmlcp.service.limits import Limits, Refusal
from qmlcp.service.prompts import invalid_form, label
from qmlcp.service.replies import page, refusal_reply
from qmlcp.service.workers import Workers


class Upload(FormFields):
    """One record to certify, or two to compare."""

    record: list[UploadFile] = Field(
        min_length=1,
        max_length=2,
        description="Measurements: .npz, .npy, .mat, .json, .csv or .txt. Two are compared",
    )
    target: UploadFile | None = Field(
        None, description="The intended state: OpenQASM, or an .npy vector or density matrix"
    )
    settings_file: UploadFile | None = Field(
        None, description="A separate file with the unitaries or Pauli bases"
    )

    @model_validator(mode="before")
    @classmethod
    def _without_blanks(cls, fields: dict[str, Any]) -> dict[str, Any]:
        """A browser also sends the fields and file pickers that were left empty."""

        def filled(value: object) -> bool:
            return getattr(value, "filename", value) != "" or bool(getattr(value, "size", 0))

        kept = {name: value for name, value in fields.items() if filled(value)}
        return kept | {"record": list(filter(filled, fields.get("record", [])))}


class Status(BaseModel):
    """What this service runs."""

    version: str
    models: dict[str, int] = Field(description="The number of qubits of each model, by name")
    limits: Limits


class Problem(BaseModel):
    """Why a request was refused."""

    detail: str
    fields: dict[str, str] = Field(description="What the upload page says beside each field")


_REFUSALS = {
    400: "The body is no valid form",
    401: "The token is missing or wrong",
    403: "The request names another host, or comes from another site's page",
    408: "The upload was too slow",
    413: "The request passes a limit on size or work",
    422: "A file or an option cannot be used",
    429: "Too many requests are in progress",
}
_REPLIES: dict[int | str, dict[str, Any]] = {
    200: {
        "description": "What `qmlcp certify` or `qmlcp compare` writes, whatever the verdict",
        "content": {"text/html": {"schema": {"type": "string"}}},
    },
    **{status: {"description": text, "model": Problem} for status, text in _REFUSALS.items()},
}


def create_app(workers: Workers, limits: Limits, token: str | None) -> FastAPI:
    """The application, which hands every upload to ``workers``."""
    app = FastAPI(
        title="qmlcp",
        summary="Certify quantum devices from randomized measurements",
        version=qmlcp.__version__,
        # Both viewers of the schema load their scripts from the internet.
        docs_url=None,
        redoc_url=None,
        form_limits={"max_files": 8, "max_fields": 64},
        exception_handlers=dict.fromkeys((Refusal, HTTPException, RequestValidationError), _refuse),
    )
    app.add_middleware(Admission, token=token, limits=limits)
    upload_page = page(
        "upload.html",
        fields=Upload.model_fields,
        label=label,
        file_options=FileOptions.model_fields,
        assumptions=MEANINGS,
        models=workers.models,
        limits=[(value, Limits.model_fields[name].description) for name, value in limits],
    )

    @app.get("/", response_class=HTMLResponse)
    async def index() -> bytes:
        """A page with a file picker."""
        return upload_page

    @app.get("/upload.js", include_in_schema=False)
    async def script() -> FileResponse:
        return FileResponse(Path(__file__).parent / "templates" / "upload.js")

    @app.get("/status")
    async def status() -> Status:
        """The version, the models and the limits."""
        return Status(version=qmlcp.__version__, models=workers.models, limits=limits)

    @app.post("/certify", responses=_REPLIES)
    def certify(upload: Annotated[Upload, File()]) -> Response:
        """Certify one record, or compare two. Nothing is kept."""
        options = FormFields(**upload.model_dump(include=set(FormFields.model_fields)))
        with TemporaryDirectory(prefix="qmlcp-") as folder:
            target, settings_file = (
                Stored.of(file, Path(folder)) if file else None
                for file in (upload.target, upload.settings_file)
            )
            records = [Stored.of(file, Path(folder)) for file in upload.record]
            body = workers.run(Job(records, target, settings_file, options))
        kind = "text/html" if options.format == "html" else "application/json"
        return Response(body, media_type=kind)

    if token is not None:
        schema = app.openapi()
        schema["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
        schema["security"] = [{"token": []}]
    return app


async def _refuse(
    request: Request, error: Refusal | HTTPException | RequestValidationError
) -> Response:
    if isinstance(error, RequestValidationError):
        error = invalid_form([{**fault, "loc": fault["loc"][1:]} for fault in error.errors()])
    elif isinstance(error, HTTPException):
        error = Refusal(error.status_code, error.detail)
    return refusal_reply(request, error)
