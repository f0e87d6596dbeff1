"""Service: the few things that a run needs from whatever executes its jobs."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence

import numpy as np
from pydantic import JsonValue
from qiskit import QuantumCircuit
from qiskit.primitives import SamplerPubResult
from qiskit.transpiler import Target

Pub = tuple[QuantumCircuit, np.ndarray]
"""A parameterised circuit, and a row of values for each setting."""


class JobFailed(Exception):
    """A job has ended without shots for certain.

    ``retry`` says whether it may be submitted again without the user asking for that.
    """

    def __init__(self, reason: str, *, retry: bool = True) -> None:
        super().__init__(reason)
        self.retry = retry


class ServiceError(Exception):
    """A request got no clear answer, so it may or may not have taken effect."""


class Service(ABC):
    """A queue of sampler jobs. Subclass it to journal runs on a provider of your own.

    Attributes:
        name: the device's name.
        target: its instructions.
        poll_seconds: the pause between two looks at the pending jobs.
        listing_seconds: the longest that an accepted job may stay invisible to ``find``.
        repetition_delay: the idle seconds between two shots, if known.
    """

    name: str
    target: Target
    poll_seconds = 5.0
    listing_seconds = 30.0
    repetition_delay: float | None = None

    @abstractmethod
    def submit(self, pubs: Sequence[Pub], num_shots: int, tag: str, seed: int) -> str:
        """Queue one job under ``tag``, and return its id. Only a simulator uses ``seed``."""

    @abstractmethod
    def find(self, tag: str) -> str | None:
        """The id of the job with this tag, if there is one."""

    @abstractmethod
    def result(self, job_id: str) -> Sequence[SamplerPubResult] | None:
        """One result for each PUB, or None while the job is pending. Raises JobFailed."""

    def end_submission(self) -> None:  # noqa: B027
        """Called when no more jobs follow for now. Those already queued must go on."""

    def delivered_shots(self, num_shots: int) -> int:
        """How many shots a setting takes when ``num_shots`` are requested."""
        return num_shots

    @property
    def details(self) -> Mapping[str, JsonValue]:
        """What the journal keeps in order to open the service again: JSON, and never a secret."""
        return {}
