"""The part of a recipe that describes a class of a user's circuits on a simulated device."""

import base64
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Self

from pydantic import Field, field_validator, model_validator

from qmlcp.errors import InputError
from qmlcp.models.datasets.distributions import (
    MAX_INSTANCES,
    Distribution,
    NoiseScale,
    NonNegative,
    Probability,
    Times,
    fixed,
)
from qmlcp.schema import Table

MAX_ATTACHMENT_BYTES = 2**22


class Attachment(Table):
    """A file inside a recipe, so that neither workers nor a finished data set need the original.

    It is given as a path, and ``content`` is in base64.
    """

    name: str = Field(pattern=r"^[^/\\\x00]*[^./\\\x00]$")
    content: str

    @model_validator(mode="before")
    @classmethod
    def _from_path(cls, value: object) -> object:
        if not isinstance(value, str | Path):
            return value
        path = Path(value)
        if not path.is_file():
            raise InputError(f"{path}: no such file")
        if path.stat().st_size > MAX_ATTACHMENT_BYTES:
            raise InputError(
                f"{path}: a recipe's file is limited to {MAX_ATTACHMENT_BYTES >> 20} MiB"
            )
        return {"name": path.name, "content": base64.b64encode(path.read_bytes()).decode()}

    @contextmanager
    def on_disk(self) -> Iterator[Path]:
        """A temporary copy of the file."""
        with TemporaryDirectory() as folder:
            path = Path(folder, self.name)
            path.write_bytes(base64.b64decode(self.content))
            try:
                yield path
            except InputError as error:
                raise InputError(str(error).replace(str(path), self.name)) from error


class _OnBackend(Table):
    backend: str | Attachment | None = None
    layout: tuple[int, ...] | None = None

    @field_validator("backend", mode="before")
    @classmethod
    def _simulated(cls, value: object) -> object:
        if isinstance(value, str) and value.endswith(".toml"):
            return Attachment.model_validate(value)
        if isinstance(value, str) and value.strip().lower().startswith(("ibm_", "ibm-")):
            raise ValueError(f"data are simulated; name the snapshot fake_{value.strip()[4:]}")
        return value


class CircuitPair(_OnBackend):
    """A second run for each instance, with the same settings and a new draw of ``noise_scale``.

    Attributes:
        backend, layout: those of the second run, if it has a backend or a layout of its own.
        parameter_error: each parameter moves by a draw from +- this.
        independent_probability: how often the parameters are drawn anew instead.
    """

    parameter_error: NonNegative = fixed(0)
    independent_probability: Probability = 0.0


class CircuitClass(_OnBackend):
    """A circuit with random parameters. Each of its ``num_instances`` is one state, at time 0.

    Attributes:
        circuit: an OpenQASM or QPY file, or OpenQASM text.
        parameters: draws by name or by a pattern with ``*``; the first key that fits counts.
        backend: a fake device, a device profile or its TOML file; without one there is no noise.
        layout: the physical qubit on which each of the circuit's qubits starts.
        noise_scale: a factor on all of the backend's errors, those of the readout too.
    """

    name: str = Field(min_length=1)
    num_instances: int = Field(1, ge=1, le=MAX_INSTANCES)
    circuit: Attachment
    parameters: dict[str, Distribution] = Field(default_factory=dict)
    noise_scale: NoiseScale = fixed(1)
    pair: CircuitPair | None = None

    @field_validator("circuit", mode="before")
    @classmethod
    def _from_text(cls, value: object) -> object:
        if isinstance(value, str) and ";" in value:
            return {"name": "circuit", "content": base64.b64encode(value.encode()).decode()}
        return value

    @model_validator(mode="after")
    def _noise_to_scale(self) -> Self:
        if self.noise_scale != fixed(1) and not (self.backend or (self.pair and self.pair.backend)):
            raise ValueError("noise_scale needs a backend, such as 'fake_fez' or 'ion_trap'")
        return self

    @property
    def times(self) -> Times:
        """The one time of an instance."""
        return Times.model_validate(0.0)

    @property
    def num_devices(self) -> int:
        """2 for a pair, else 1."""
        return 1 if self.pair is None else 2
