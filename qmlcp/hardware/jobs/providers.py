"""Jobs on any provider's BackendV2, read from what the provider really returns.

Qiskit's ``BackendSamplerV2`` takes every shot for hexadecimal, and makes up shots of all zeros
where a provider returns only counts.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

import numpy as np
from qiskit.exceptions import QiskitError
from qiskit.primitives import BitArray, DataBin, SamplerPubResult
from qiskit.providers import JobV1
from qiskit.result import Result

from qmlcp.hardware.compilation import REGISTER, joined
from qmlcp.hardware.devices import Device
from qmlcp.hardware.jobs.samplers import SamplerService
from qmlcp.hardware.plan import RunPlan
from qmlcp.hardware.service import JobFailed, Pub


class BackendService(SamplerService):
    """Sends a bound circuit for each setting to ``backend.run``."""

    def __init__(self, device: Device, plan: RunPlan, run_options: Mapping[str, object]) -> None:
        super().__init__(device, None)
        assert device.backend is not None
        self._backend, self._run_options = device.backend, dict(run_options)
        if hasattr(self._backend.options, "memory"):
            self._run_options.setdefault("memory", True)
        self.circuits_per_job = self._backend.max_circuits
        self._num_qubits = plan.settings.shape[1]
        self._num_clbits = joined(plan.preparation.circuit, plan.readouts[0].placed).num_clbits

    def _start(self, pubs: Sequence[Pub], num_shots: int, seed: int) -> list[JobV1]:
        circuits = [circuit.assign_parameters(row) for circuit, values in pubs for row in values]
        size = self.circuits_per_job or len(circuits)
        return [
            self._backend.run(circuits[start : start + size], shots=num_shots, **self._run_options)
            for start in range(0, len(circuits), size)
        ]

    def _recovered(self, job_id: str) -> list[JobV1]:
        if not hasattr(self._backend, "retrieve_job"):
            return super()._recovered(job_id)
        return [self._backend.retrieve_job(part) for part in job_id.split(",")]

    def _read(self, job: JobV1) -> Iterator[SamplerPubResult]:
        result = job.result()
        for index in range(len(result.results) if result else 0):
            shots = _shots(result, index)
            if max(shots, default=0) >> self._num_clbits:
                raise JobFailed("its result has more bits than its circuits", retry=False)
            # Our register is the first, and so has the lowest bits.
            ours = [shot % 2**self._num_qubits for shot in shots]
            if ours:
                bits = BitArray.from_samples(ours, self._num_qubits)
            else:
                bits = BitArray.from_bool_array(np.empty((0, self._num_qubits), bool))
            yield SamplerPubResult(DataBin(**{REGISTER: bits}))


def _shots(result: Result, index: int) -> list[int]:
    """One circuit's outcomes: in the order of time if its memory agrees with its counts."""
    data = result.data(index)
    memory: list[int] = []
    if data.get("memory") is not None:
        with suppress(QiskitError, ValueError, TypeError, AttributeError):
            memory = [_outcome(shot) for shot in result.get_memory(index)]
    if not data.get("counts"):
        return memory
    counts: Counter[int] = Counter()
    for key, count in result.get_counts(index).items():
        if count != int(count) or count < 0:
            raise JobFailed(f"its counts are not numbers of shots, but {count}", retry=False)
        counts[_outcome(key)] += int(count)
    return memory if Counter(memory) == counts else sorted(counts.elements())


def _outcome(bits: str) -> int:
    return int(bits.replace(" ", ""), 2)
