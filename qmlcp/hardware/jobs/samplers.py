"""Jobs on any SamplerV2 other than Runtime's."""

import copy
import dataclasses
from collections.abc import Sequence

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
from qmlcp.hardware.jobs.service import JobFailed, Pub, Service


class SamplerService(Service):
    """Runs one job at a time. A sampler cannot look a job up, so a pending one dies with us."""

    poll_seconds = listing_seconds = 0.0

    def __init__(self, device: Device, sampler: BaseSamplerV2) -> None:
        self.name, self.target = device.name, device.target
        self.repetition_delay = getattr(device.backend, "default_rep_delay", None)
        self._sampler, self._local = sampler, device.local
        self._pending: dict[str, list[BasePrimitiveJob]] = {}

    def submit(self, pubs: Sequence[Pub], num_shots: int, tag: str, seed: int) -> str:
        jobs = self._start(pubs, num_shots, seed)
        self._pending[job_id := str(jobs[0].job_id())] = jobs
        return job_id

    def find(self, tag: str) -> str | None:
        return None

    def result(self, job_id: str) -> Sequence[SamplerPubResult]:
        if job_id not in self._pending:
            # The provider may have run and charged it, so only the user may ask for another.
            raise JobFailed("it was lost with the process that submitted it", retry=self._local)
        try:
            return [result for job in self._pending.pop(job_id) for result in job.result() or ()]
        except Exception as error:  # Every provider has its own errors.
            raise JobFailed(str(error), retry=False) from error

    def _start(self, pubs: Sequence[Pub], num_shots: int, seed: int) -> list[BasePrimitiveJob]:
        sampler = _reseeded(self._sampler, seed) if self._local else self._sampler
        return [sampler.run(pubs, shots=num_shots)]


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
