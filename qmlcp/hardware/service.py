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

    ``retry`` says that the job was not charged and may well succeed next time. Only then is it
    submitted again without the user asking for that.
    """

    def __init__(self, reason: str, *, retry: bool = True) -> None:
        super().__init__(reason)
        self.retry = retry


class ServiceError(Exception):
    """A request got no clear answer, so it may or may not have taken effect."""


class LoginExpired(ServiceError):
    """The service no longer accepts the account's credentials, so asking again is of no use."""


class Service(ABC):
    """A queue of sampler jobs. Subclass it to journal runs on a provider of your own.

    Attributes:
        name: the device's name.
        target: its instructions.
        poll_seconds: the pause between two looks at the pending jobs.
        listing_seconds: the longest that an accepted job may stay invisible to ``find``.
        repetition_delay: the idle seconds between two shots, if known.
        seconds_per_job, circuits_per_job: the service's own limits on one job, if it has any.
    """

    name: str
    target: Target
    poll_seconds = 5.0
    listing_seconds = 30.0
    repetition_delay: float | None = None
    seconds_per_job: float | None = None
    circuits_per_job: int | None = None

    @abstractmethod
    def submit(self, pubs: Sequence[Pub], num_shots: int, tag: str, seed: int) -> str:
        """Queue one job under ``tag``, and return its id. Only a simulator uses ``seed``."""

    @abstractmethod
    def find(self, tag: str) -> str | None:
        """The id of the job with this tag, if there is one."""

    @abstractmethod
    def result(self, job_id: str) -> Sequence[SamplerPubResult] | None:
        """One result for each PUB, or None while the job is pending. Raises JobFailed.

        Where the settings of a PUB differ in their numbers of shots, each may have its own result.
        """

    def find_all(self, tag: str) -> list[str]:
        """The live jobs with this tag, oldest first, if one submission can make several."""
        return []

    def cancel(self, job_id: str) -> None:  # noqa: B027
        """Try to stop a job that is not needed."""

    def as_sent(self, pub: Pub, num_shots: int) -> tuple[QuantumCircuit, int]:
        """The circuit that really runs for a PUB, and how many of them each setting becomes."""
        return pub[0], 1

    def remaining_seconds(self) -> float | None:
        """The QPU time that the account has left, if it is limited and known."""
        return None

    def end_submission(self) -> None:  # noqa: B027
        """Called when no more jobs follow for now. Those already queued must go on."""

    def delivered_shots(self, num_shots: int) -> int:
        """How many shots a setting takes when ``num_shots`` are requested."""
        return num_shots

    @property
    def details(self) -> Mapping[str, JsonValue]:
        """What the journal keeps in order to open the service again: JSON, and never a secret."""
        return {}
