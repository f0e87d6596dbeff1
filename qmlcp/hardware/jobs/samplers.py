"""Jobs on any SamplerV2 other than Runtime's."""

import copy
import dataclasses
from collections.abc import Iterable, Sequence

import numpy as np
from qiskit.primitives import (
    BackendSamplerV2,
    BasePrimitiveJob,
    BaseSamplerV2,
    SamplerPubResult,
    StatevectorSampler,
)
from qiskit_aer.primitives import SamplerV2

from qmlcp.hardware.devices import Device
from qmlcp.hardware.service import JobFailed, Pub, Service, ServiceError


class SamplerService(Service):
    """Runs one job at a time. A sampler cannot look a job up, so a pending one dies with us."""

    listing_seconds = 0.0

    def __init__(self, device: Device, sampler: BaseSamplerV2 | None) -> None:
        self.name, self.target = device.name, device.target
        self.repetition_delay = getattr(device.backend, "default_rep_delay", None)
        self._sampler, self._local = sampler, device.local
        self._pending: dict[str, list[BasePrimitiveJob]] = {}
        if device.local:
            self.poll_seconds = 0.0

    def submit(self, pubs: Sequence[Pub], num_shots: int, tag: str, seed: int) -> str:
        try:
            jobs = self._start(pubs, num_shots, seed)
        except Exception as error:  # Every provider has its own errors.
            raise JobFailed(f"its submission failed: {error}", retry=False) from error
        ids = (job.job_id() if hasattr(job, "job_id") else tag for job in jobs)
        self._pending[job_id := ",".join(map(str, ids))] = jobs
        return job_id

    def find(self, tag: str) -> str | None:
        return None

    def result(self, job_id: str) -> Sequence[SamplerPubResult]:
        try:
            jobs = self._pending.get(job_id) or self._recovered(job_id)
            results = [result for job in jobs for result in self._read(job)]
        except JobFailed:
            raise
        except Exception as error:
            if isinstance(error, OSError) and not self._local:
                raise ServiceError(str(error)) from error
            raise JobFailed(str(error), retry=False) from error
        if self._local:
            self._pending.pop(job_id)
        return results

    def _start(self, pubs: Sequence[Pub], num_shots: int, seed: int) -> list[BasePrimitiveJob]:
        assert self._sampler is not None
        sampler = _reseeded(self._sampler, seed) if self._local else self._sampler
        return [sampler.run(pubs, shots=num_shots)]

    def _read(self, job: BasePrimitiveJob) -> Iterable[SamplerPubResult]:
        return job.result() or ()

    def _recovered(self, job_id: str) -> list[BasePrimitiveJob]:
        # The provider may have run and charged it, so only the user may ask for another.
        raise JobFailed("it was lost with the process that submitted it", retry=self._local)


def _reseeded(sampler: BaseSamplerV2, seed: int) -> BaseSamplerV2:
    """A copy with a seed of its own. A seeded sampler would replay its shots in every job."""
    sampler = copy.copy(sampler)
    if isinstance(sampler, StatevectorSampler):
        # With an integer it would replay them in every setting.
        sampler._seed = np.random.default_rng(seed)
    elif isinstance(sampler, BackendSamplerV2):
        sampler._options = dataclasses.replace(sampler.options, seed_simulator=seed)
    elif isinstance(sampler, SamplerV2):
        sampler._seed = seed
    return sampler
