"""Jobs through Qiskit Runtime's Sampler: on an IBM device, or in its local mode.

This file alone uses parts of Runtime that are not public; ``test_runtime_contract`` pins them.
"""

import copy
import time
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress

import numpy as np
from pydantic import JsonValue
from qiskit.exceptions import QiskitError
from qiskit.primitives import BasePrimitiveJob, SamplerPubResult
from qiskit.providers import BackendV2, JobError
from qiskit_ibm_runtime import Batch, RuntimeJobV2, Sampler, SamplerOptions, Session
from qiskit_ibm_runtime import exceptions as ibm
from qiskit_ibm_runtime.api.exceptions import ApiError
from qiskit_ibm_runtime.executor.calculate_twirling_shots import calculate_twirling_shots
from qiskit_ibm_runtime.utils.default_session import get_cm_session

from qmlcp.errors import InputError
from qmlcp.hardware.devices import Device
from qmlcp.hardware.jobs.samplers import SamplerService
from qmlcp.hardware.jobs.service import JobFailed, Pub, Service, ServiceError

SamplerOptionsLike = SamplerOptions | Mapping[str, object] | None

_CONTAINERS = {"batch": Batch, "session": Session, "job": None}


class _Runtime(Service):
    """Makes a Sampler for each job, in the caller's Batch or Session or else in one of its own."""

    def __init__(
        self, device: Device, backend: BackendV2, mode: str | None, options: SamplerOptionsLike
    ) -> None:
        self.name, self.target, self._backend = device.name, device.target, backend
        self._given = device.route if isinstance(device.route, Sampler) else None
        self._theirs = device.route if self._given is None else self._given.mode
        if device.route is not None and mode is not None:
            raise InputError("a Sampler, Batch or Session already has its mode; pass no other")
        if self._given is not None and options is not None:
            raise InputError("a Sampler already has its options; set sampler_options on it")
        if mode not in (None, *_CONTAINERS):
            raise InputError(f"mode must be batch, session or job, got {mode!r}")
        if device.route is None and mode is None and not device.local:
            self._theirs = _ambient_session(device.name)
        # A resumed run cannot count on the caller's session, and falls back on a batch.
        self._mode = mode or ("job" if self._given and not self._theirs else "batch")
        self._ours: Session | None = None
        self._options = _checked_options(self._given.options if self._given else options)
        default_delay = getattr(device.backend, "default_rep_delay", None)
        self.repetition_delay = self._options.execution.rep_delay or default_delay

    def end_submission(self) -> None:
        ours, self._ours = self._ours, None
        if ours is not None:
            # One that cannot be closed expires by itself, and the queued jobs matter more.
            with suppress(ibm.IBMError, OSError):
                ours.close()

    def delivered_shots(self, num_shots: int) -> int:
        twirling = self._options.twirling
        if not (twirling.enable_gates or twirling.enable_measure):
            return num_shots
        draws, shots = twirling.num_randomizations, twirling.shots_per_randomization
        return int(np.prod(calculate_twirling_shots(num_shots, draws, shots)))

    @property
    def details(self) -> Mapping[str, JsonValue]:
        options = self._options.model_dump(mode="json", exclude_defaults=True)
        return {"mode": self._mode, "sampler_options": options}

    def _new_sampler(self) -> Sampler:
        options = copy.deepcopy(self._options)
        if self._given is not None:
            sampler = copy.copy(self._given)
            sampler.options = options
            return sampler
        container = _CONTAINERS[self._mode]
        if self._theirs is None and self._ours is None and container is not None:
            self._ours = container(self._backend)
        return Sampler(self._theirs or self._ours or self._backend, options)


class LocalModeService(_Runtime, SamplerService):
    """Runtime's local mode, on a simulator."""

    def __init__(
        self, device: Device, backend: BackendV2, mode: str | None, options: SamplerOptionsLike
    ) -> None:
        SamplerService.__init__(self, device, None)
        _Runtime.__init__(self, device, backend, mode, options)

    def _start(self, pubs: Sequence[Pub], num_shots: int, seed: int) -> list[BasePrimitiveJob]:
        # Local mode restarts its seed for every PUB of a job, so each PUB goes alone.
        jobs, rng = [], np.random.default_rng(seed)
        for pub in pubs:
            sampler = self._new_sampler()
            sampler.options.simulator.seed_simulator = int(rng.integers(2**62))
            with _refusals():
                jobs.append(sampler.run([pub], shots=num_shots))
            jobs[-1].wait_for_final_state()
        return jobs


class IBMService(_Runtime):
    """An IBM device."""

    def __init__(
        self, device: Device, mode: str | None, options: SamplerOptionsLike, jobs_per_minute: int
    ) -> None:
        assert device.backend is not None
        super().__init__(device, device.backend, mode, options)
        self._account, self._instance = self._backend.service, self._backend._instance
        self._submitted: deque[float] = deque(maxlen=jobs_per_minute)
        self._jobs: dict[str, RuntimeJobV2] = {}

    def submit(self, pubs: Sequence[Pub], num_shots: int, tag: str, seed: int) -> str:
        if len(self._submitted) == self._submitted.maxlen:
            time.sleep(max(0, self._submitted[0] + 60 - time.monotonic()))
        try:
            sampler = self._new_sampler()
        except (ibm.IBMError, OSError) as error:
            reason = f"no {self._mode} could be opened ({_message(error)})"
            raise JobFailed(reason, retry=False) from error
        sampler.options.environment.job_tags = [*sampler.options.environment.job_tags, tag]
        with _refusals(), _requests():
            job = sampler.run(pubs, shots=num_shots)
        self._submitted.append(time.monotonic())
        self._jobs[job.job_id()] = job
        return str(job.job_id())

    def find(self, tag: str) -> str | None:
        with _requests():
            jobs = self._account.jobs(job_tags=[tag], instance=self._instance, limit=1)
        return str(jobs[0].job_id()) if jobs else None

    def result(self, job_id: str) -> Sequence[SamplerPubResult] | None:
        with _requests():
            try:
                if job_id not in self._jobs:
                    self._jobs[job_id] = self._account.job(job_id)
                job = self._jobs[job_id]
                return list(job.result() or ()) if job.in_final_state() else None
            except ibm.RuntimeJobNotFound as error:
                raise InputError(
                    f"this account cannot see job {job_id}; use the account that began the run"
                ) from error
            except ibm.RuntimeJobMaxTimeoutError as error:
                # It would use up the same time again, and end the same way.
                raise JobFailed("it ran past its maximum execution time", retry=False) from error
            except ibm.RuntimeInvalidStateError as error:
                raise JobFailed("it was cancelled", retry=False) from error
            except JobError as error:
                raise JobFailed(_message(error)) from error

    @property
    def details(self) -> Mapping[str, JsonValue]:
        pace = self._submitted.maxlen
        return {**super().details, "instance": self._instance, "jobs_per_minute": pace}


def _ambient_session(backend_name: str) -> Session | None:
    """The Batch or Session whose ``with`` block we are in."""
    session = get_cm_session()
    if session is not None and session.backend() != backend_name:
        raise InputError(f"the open session is on {session.backend()}, not on {backend_name}")
    return session


def _checked_options(options: SamplerOptionsLike) -> SamplerOptions:
    if not isinstance(options, SamplerOptions):
        try:
            options = SamplerOptions(**(options or {}))
        except (TypeError, ValueError) as error:
            faults = error.errors() if hasattr(error, "errors") else []
            named = "; ".join(f"{'.'.join(map(str, f['loc']))}: {f['msg']}" for f in faults[:3])
            raise InputError(f"sampler_options are not valid: {named or error}") from error
    if options.execution.meas_type != "classified":
        raise InputError("sampler_options: execution.meas_type must be 'classified', to give bits")
    return options


@contextmanager
def _requests() -> Iterator[None]:
    try:
        yield
    except (ibm.IBMRuntimeError, ApiError, OSError) as error:
        raise ServiceError(_message(error)) from error


@contextmanager
def _refusals() -> Iterator[None]:
    """Report what the Sampler rejects before it sends anything."""
    try:
        yield
    except ibm.IBMInputValueError as error:
        raise JobFailed(_message(error), retry=False) from error


def _message(error: Exception) -> str:
    return str(error.message if isinstance(error, QiskitError) else error)
