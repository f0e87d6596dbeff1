"""JobSplit: a plan split into jobs, with the calibration spread through them."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from fractions import Fraction

import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit import Qubit
from qiskit.exceptions import QiskitError
from qiskit.primitives import BitArray, SamplerPubResult

from qmlcp.errors import InputError
from qmlcp.hardware.compilation import REGISTER
from qmlcp.hardware.jobs.limits import Cost, Limits
from qmlcp.hardware.plan import Outcomes, RunPlan
from qmlcp.hardware.service import JobFailed, Pub, Service
from qmlcp.records.counts import bit_array_shots

# Rough figures, chosen on the high side. The service's own accounting is not available offline.
_SECONDS_PER_JOB = 2.0
_CONTROL_PER_INSTRUCTION = 5
_CONTROL_OF = {"barrier": 0, "rz": 1, "delay": 1, "sx": 2, "x": 2, "measure": 10, "reset": 17}
_CONTROL_PER_CIRCUIT = 100
_BYTES_PER_VALUE = 11
# A job that overruns the service's time limit is charged and lost, and its time is only estimated.
_TIME_MARGIN = 0.8


class EmptyResult(JobFailed):
    """A job has completed, and so is charged, but its result holds no shots."""

    def __init__(self) -> None:
        super().__init__("it completed, but its result is empty", retry=False)


@dataclass(frozen=True)
class JobSplit:
    """Each job takes a run of consecutive settings, with its share of the calibration midway.

    Attributes:
        delivered_shots: the shots that a setting is expected to take.
        shot_seconds: the QPU time of one shot, for each of the plan's readouts, or None.
        pilot_jobs: how many of the first jobs hold the plan's pilot, and no other settings.
    """

    plan: RunPlan
    num_jobs: int
    delivered_shots: int
    shot_seconds: Sequence[float] | None
    pilot_jobs: int = 0

    @classmethod
    def fitting(cls, plan: RunPlan, service: Service, limits: Limits) -> "JobSplit":
        """The fewest jobs of even size that keep within ``limits``."""
        shots = service.delivered_shots(plan.num_shots)
        circuits = plan.submitted
        if (gates := max(c.num_nonlocal_gates() for c in circuits)) > limits.two_qubit_gates:
            raise InputError(
                f"the circuit has {gates:,} two-qubit gates, over the limit of "
                f"{limits.two_qubit_gates:,}; use a shallower one"
            )
        pubs = zip(circuits, (readout.values[:1] for readout in plan.readouts), strict=True)
        sent = [service.as_sent(pub, plan.num_shots) for pub in pubs]
        seconds = _shot_seconds([circuit for circuit, _ in sent], service)
        demands: dict[str, Sequence[float]] = {
            "shots_per_job": [shots] * len(circuits),
            "seconds_per_job": [shots * time for time in seconds or [0] * len(circuits)],
            "instructions_per_job": [copies * _control_instructions(c) for c, copies in sent],
            "bytes_per_job": [_BYTES_PER_VALUE * circuit.num_parameters for circuit in circuits],
        }
        allowed = asdict(limits)
        if service.seconds_per_job is not None:
            demands["max_execution_time"] = demands["seconds_per_job"]
            usable = _TIME_MARGIN * service.seconds_per_job - _SECONDS_PER_JOB
            allowed["max_execution_time"] = max(usable, 0)
        calibrates = np.array([readout.calibrates for readout in plan.readouts])
        counts = np.arange(1, len(plan.settings) + 1)
        settings = -(-len(plan.settings) // counts)
        calibration = -(-plan.num_calibration_settings // counts)
        fits = settings <= limits.settings_per_job
        for name, demand in demands.items():
            needed = settings * np.max(demand, where=~calibrates, initial=0)
            needed = needed + calibration * np.max(demand, where=calibrates, initial=0)
            fits &= needed <= allowed[name]
            if not fits.any():
                raise InputError(
                    f"even a job of one setting needs {needed[-1]:,.1f}, and {name} allows "
                    f"{allowed[name]:,.1f}; take fewer shots, or raise that limit"
                )
        if service.circuits_per_job:
            # The service divides a job that is still too large.
            sizes = settings + calibration
            fits &= sizes <= max(service.circuits_per_job, sizes[-1])
        count, total = int(counts[fits.argmax()]), len(plan.settings)
        first, later = (-(-count * size // total) for size in (plan.pilot, total - plan.pilot))
        return cls(plan, first + later, shots, seconds, first)

    def pubs(self, job: int) -> list[Pub]:
        """The PUBs of one job, in the order in which they run."""
        circuits, readouts = self.plan.submitted, self.plan.readouts
        return [(circuits[i], readouts[i].values[part]) for i, part in self._parts(job)]

    def seed(self, job: int) -> int:
        """The seed of one job's shots on a simulator, far from that of any other job."""
        return int(np.random.default_rng([self.plan.seed, job]).integers(2**62))

    def shots(self, job: int, results: Sequence[SamplerPubResult]) -> Outcomes:
        """The outcomes in a job's results, with as many shots as were really delivered."""
        rows = np.concatenate([self.plan.readouts[i].rows[part] for i, part in self._parts(job)])
        found = [getattr(result.data, REGISTER, None) for result in results]
        bits = [item for item in found if isinstance(item, BitArray)]
        if not found or any(not item.num_shots for item in bits):
            raise EmptyResult
        widths, sizes = {item.num_bits for item in bits}, [item.size for item in bits]
        by_pub = [part.stop - part.start for _, part in self._parts(job)]
        if widths != {self.plan.settings.shape[1]} or sizes not in (by_pub, [1] * len(rows)):
            raise JobFailed("its result does not have the shape of its PUBs", retry=False)
        words, shots, _ = zip(*map(bit_array_shots, bits), strict=True)
        return Outcomes(rows, np.concatenate(shots), np.concatenate(words))

    def cost(self, service: Service, jobs: Iterable[int] | None = None) -> Cost:
        """The cost of the chosen jobs, by default of all."""
        chosen = list(range(self.num_jobs) if jobs is None else jobs)
        rows = np.zeros(len(self.plan.readouts), int)
        for job in chosen:
            for i, part in self._parts(job):
                rows[i] += part.stop - part.start
        total = int(rows.sum())
        calibration = int(rows @ [readout.calibrates for readout in self.plan.readouts])
        seconds = None
        if self.shot_seconds is not None:
            seconds = float(self.delivered_shots * (rows @ self.shot_seconds))
            seconds += _SECONDS_PER_JOB * len(chosen)
        name, shots = str(self.plan.provenance["backend"]), total * self.delivered_shots
        left = service.remaining_seconds()
        return Cost(name, len(chosen), total - calibration, calibration, shots, seconds, left)

    def _parts(self, job: int) -> list[tuple[int, slice]]:
        """For each PUB of a job, the index of its readout and a slice of that readout's rows."""
        total, extra = len(self.plan.settings), self.plan.num_calibration_settings
        start, stop = (int(total * self._share_before(k)) for k in (job, job + 1))
        first, last = (total + int(extra * self._share_before(k)) for k in (job, job + 1))
        middle = (start + stop + 1) // 2 if last > first else stop
        parts = []
        for span in (start, middle), (first, last), (middle, stop):
            for i, readout in enumerate(self.plan.readouts):
                low, high = readout.rows.searchsorted(span).tolist()
                if high > low:
                    parts.append((i, slice(low, high)))
        return parts

    def _share_before(self, job: int) -> Fraction:
        pilot = Fraction(self.plan.pilot, len(self.plan.settings))
        if job < self.pilot_jobs:
            return pilot * job / self.pilot_jobs
        return pilot + (1 - pilot) * (job - self.pilot_jobs) / (self.num_jobs - self.pilot_jobs)


def _shot_seconds(circuits: list[QuantumCircuit], service: Service) -> list[float] | None:
    if service.repetition_delay is None:
        return None
    seconds = []
    for circuit in circuits:
        try:
            seconds.append(service.repetition_delay + circuit.estimate_duration(service.target))
        except QiskitError:
            # Branches have no fixed duration. The delay between shots is the larger part.
            seconds.append(service.repetition_delay)
    return seconds


def _control_instructions(circuit: QuantumCircuit) -> int:
    busy: Counter[Qubit] = Counter()
    for item in circuit.data:
        for qubit in item.qubits:
            busy[qubit] += _CONTROL_OF.get(item.name, _CONTROL_PER_INSTRUCTION)
    return _CONTROL_PER_CIRCUIT + max(busy.values())
