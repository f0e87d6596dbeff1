"""What the commands ``design`` and ``schedule`` share to plan for a device."""

from typing import Annotated

from qmlcp.cli.options import option
from qmlcp.errors import InputError

ErrorRate = Annotated[
    float | None, option("RATE", "The infidelity of a two-qubit gate, such as 0.003.")
]
Backend = Annotated[
    str | None, option("NAME", "Take the line and error rates from it.", "--backend", "-b")
]
Stderr = Annotated[float, option("ERROR", "Count the shots for this standard error.")]


def noise(error_rate: float | None, backend: str | None) -> float | str | None:
    """Whichever of the two was given."""
    if error_rate is not None and backend is not None:
        raise InputError("give either --error-rate or --backend, not both")
    return error_rate if backend is None else backend
