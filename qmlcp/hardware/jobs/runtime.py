"""Jobs through Qiskit Runtime's Sampler: on an IBM device, or in its local mode.

This file alone uses parts of Runtime that are not public; ``test_runtime_contract`` pins them.
"""

import copy
import time
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from http import HTTPStatus
from typing import TypeAlias

import numpy as np
from pydantic import JsonValue, ValidationError
from qiskit import QuantumCircuit
from qiskit.exceptions import QiskitError
from qiskit.primitives import BasePrimitiveJob, SamplerPubResult
from qiskit.providers import BackendV2, JobError
from qiskit_ibm_runtime import Batch, RuntimeJobV2, Sampler, SamplerOptions, Session
from qiskit_ibm_runtime import exceptions as ibm
from qiskit_ibm_runtime.api.exceptions import RequestsApiError
from qiskit_ibm_runtime.base_primitive import BasePrimitiveV2 as ServerSideSampler
from qiskit_ibm_runtime.executor.calculate_twirling_shots import calculate_twirling_shots
from qiskit_ibm_runtime.executor_sampler.prepare import prepare
from qiskit_ibm_runtime.utils.default_session import get_cm_session

from qmlcp.errors import InputError
from qmlcp.hardware.devices import Device
from qmlcp.hardware.jobs.samplers import SamplerService
from qmlcp.hardware.service import JobFailed, LoginExpired, Pub, Service, ServiceError
from qmlcp.schema import describe_faults

SamplerOptionsLike: TypeAlias = SamplerOptions | Mapping[str, object] | None

_CONTAINERS = {"batch": Batch, "session": Session, "job": None}
_TRY_LATER = (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS)


class _Runtime(Service):
    """Makes a Sampler for each job, in the caller's Batch or Session or else in one of its own."""

    def __init__(
        self, device: Device, backend: BackendV2, mode: str | None, options: SamplerOptionsLike
    ) -> None:
        self.name, self.target, self._backend = device.name, device.target, backend
        self._given = device.route if isinstance(device.route, Sampler) else None
        self._theirs = device.route if self._given is None else self._given.mode
        if isinstance(device.route, ServerSideSampler):
            raise InputError(
                "Runtime's server-side sampler is deprecated; pass qiskit_ibm_runtime.Sampler, "
                "or the backend itself"
            )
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
        chosen = self._options
        self.seconds_per_job = chosen.max_execution_time or chosen.environment.max_execution_time

    def end_submission(self) -> None:
        ours, self._ours = self._ours, None
        if ours is not None:
            # One that cannot be closed expires by itself, and the queued jobs matter more.
            with suppress(ibm.IBMError, OSError):
                ours.close()

    def as_sent(self, pub: Pub, num_shots: int) -> tuple[QuantumCircuit, int]:
        twirling = self._options.twirling
        twirls = twirling.enable_gates or twirling.enable_measure
        if not (twirls or self._options.dynamical_decoupling.enable):
            return pub[0], 1
        try:
            (item,) = prepare([pub], self._options, num_shots, backend=self._backend)[0].items
        except Exception as error:  # Runtime, Samplomatic and Qiskit each have their own errors.
            what = "twirling" if twirls else "dynamical decoupling"
            raise InputError(
                f"sampler_options: {what} does not work on this circuit ({_message(error):.200}); "
                "turn it off, or do without branches and fractional gates"
            ) from error
        return item.circuit, int(np.prod(item.shape))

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
        self._last_session: Session | None = None

    def submit(self, pubs: Sequence[Pub], num_shots: int, tag: str, seed: int) -> str:
        if len(self._submitted) == self._submitted.maxlen:
            time.sleep(max(0, self._submitted[0] + 60 - time.monotonic()))
        try:
            with _requests():
                sampler = self._new_sampler()
        except LoginExpired:
            raise
        except ServiceError as error:
            raise JobFailed(f"no {self._mode} could be opened ({error})", retry=False) from error
        sampler.options.environment.job_tags = [*sampler.options.environment.job_tags, tag]
        with _requests():
            try:
                job = sampler.run(pubs, shots=num_shots)
            except (ibm.IBMRuntimeError, ibm.IBMInputValueError) as error:
                if not _is_refusal(error):
                    raise
                # A batch that has taken jobs may have expired since. A new one costs nothing.
                stale = self._ours is not None and self._ours is self._last_session
                raise JobFailed(f"it was refused: {_message(error)}", retry=stale) from error
        self._last_session = self._ours
        self._submitted.append(time.monotonic())
        self._jobs[job.job_id()] = job
        return str(job.job_id())

    def find(self, tag: str) -> str | None:
        return next(iter(self.find_all(tag)), None)

    def find_all(self, tag: str) -> list[str]:
        # Runtime sends a submission again after a server error, though the first may have arrived.
        with _requests():
            jobs = self._account.jobs(job_tags=[tag], instance=self._instance, descending=False)
            if len(jobs) > 1:
                jobs = [job for job in jobs if job.status() not in ("CANCELLED", "ERROR")] or jobs
        return [str(job.job_id()) for job in jobs]

    def cancel(self, job_id: str) -> None:
        # It may have finished already, and nothing that goes wrong here should stop the run.
        with suppress(Exception):
            self._account.job(job_id).cancel()

    def remaining_seconds(self) -> float | None:
        account = copy.copy(self._account)
        account._active_api_client = self._backend._api_client
        with suppress(ibm.IBMError, OSError):
            return account.usage().get("usage_remaining_seconds")
        return None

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
                raise JobFailed("it ran past its maximum execution time", retry=False) from error
            except ibm.RuntimeInvalidStateError as error:
                raise JobFailed("it was cancelled", retry=False) from error
            except JobError as error:
                # It is charged for what it used, and would most likely end the same way again.
                raise JobFailed(_message(error), retry=False) from error

    @property
    def details(self) -> Mapping[str, JsonValue]:
        return {
            **super().details,
            "instance": self._instance,
            "jobs_per_minute": self._submitted.maxlen,
            "calibration_id": self._backend.calibration_id,
            "use_fractional_gates": self._backend.options.use_fractional_gates,
        }


def _ambient_session(backend_name: str) -> Session | None:
    """The Batch or Session whose ``with`` block we are in."""
    session = get_cm_session()
    if session is not None and session.backend() != backend_name:
        raise InputError(f"the open session is on {session.backend()}, not on {backend_name}")
    return session


def _checked_options(given: SamplerOptionsLike) -> SamplerOptions:
    try:
        options = SamplerOptions.model_validate(given or {})
    except ValidationError as error:
        faults = describe_faults(error.errors())
        raise InputError(f"sampler_options are not valid: {faults}") from error
    if options.execution.meas_type != "classified":
        raise InputError("sampler_options: execution.meas_type must be 'classified', to give bits")
    if not options.execution.init_qubits:
        raise InputError(
            "sampler_options: with execution.init_qubits=False a shot would not start from "
            "|0...0>, so the circuit would prepare another state; leave it on"
        )
    return options


@contextmanager
def _requests() -> Iterator[None]:
    try:
        yield
    except ibm.IBMNotAuthorizedError as error:
        raise LoginExpired(_message(error)) from error
    except (ibm.IBMError, OSError) as error:
        raise ServiceError(_message(error)) from error


def _is_refusal(error: Exception) -> bool:
    """Whether a submission was turned down for certain, by the client or by an HTTP 4xx."""
    reply = error.__context__
    if not isinstance(reply, RequestsApiError):
        return True
    return 400 <= reply.status_code < 500 and reply.status_code not in _TRY_LATER


def _message(error: Exception) -> str:
    return str(error.message if isinstance(error, QiskitError) else error)
