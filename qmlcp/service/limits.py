"""What the service will take on, and how it says no."""

from pydantic import Field, PositiveFloat, PositiveInt

from qmlcp.files import MAX_BYTES
from qmlcp.schema import Table

MIB = 2**20


class Limits(Table):
    """The service's limits. ``GET /status`` and the upload page state them."""

    upload_mib: PositiveFloat = Field(default=32, description="MiB in one request")
    upload_seconds: PositiveFloat = Field(default=60, description="seconds to send it")
    inflated_mib: PositiveFloat = Field(
        default=256,
        le=MAX_BYTES / MIB,
        description="MiB in a file once inflated, or in a record's shots once expanded",
    )
    measured_bits: PositiveInt = Field(
        default=10**8, description="measured bits in a record, counted as shots times qubits"
    )
    work_seconds: PositiveFloat = Field(default=30, description="seconds of work on a request")
    memory_mib: PositiveFloat = Field(default=2048, description="MiB of memory for that work")
    requests: PositiveInt = Field(default=16, description="requests in progress at once")
    workers: PositiveInt = Field(default=2, description="of them worked on at once")


class Refusal(Exception):
    """A request that gets an HTTP error status and a one-line reason.

    Attributes:
        fields: what the upload page says beside each field that needs a change.
    """

    def __init__(self, status: int, reason: str, fields: dict[str, str] | None = None) -> None:
        super().__init__(status, reason, fields)
        self.status, self.reason, self.fields = status, " ".join(reason.split()), fields or {}


def too_large(what: str) -> Refusal:
    """The refusal of a request past one of the limits."""
    return Refusal(413, f"{what}; send less, or run `qmlcp certify` on your own machine")
