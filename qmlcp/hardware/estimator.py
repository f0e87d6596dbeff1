"""Estimator: Qiskit's EstimatorV2 interface, on schedules."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from numbers import Real
from typing import TYPE_CHECKING, Unpack

import numpy as np
from qiskit import QuantumCircuit
from qiskit.primitives import (
    BaseEstimatorV2,
    DataBin,
    EstimatorPubLike,
    PrimitiveJob,
    PrimitiveResult,
    PubResult,
)
from qiskit.primitives.containers.estimator_pub import EstimatorPub
from qiskit.quantum_info import PauliList, SparseObservable, SparsePauliOp

from qmlcp.design.observables.schedule import PILOT_PART, ObservableSchedule
from qmlcp.errors import InputError, positive_integer
from qmlcp.estimators import expectation
from qmlcp.estimators.observables.pilots import joined, rebalanced, weighted
from qmlcp.hardware.backends import get_backend
from qmlcp.hardware.circuits import logical_qubits
from qmlcp.hardware.devices import BackendLike, resolve
from qmlcp.hardware.measurement import RunOptions, measure
from qmlcp.hardware.scheduling import checked_depth, schedule_observables
from qmlcp.progress import task
from qmlcp.records import Estimate, Record, Seed
from qmlcp.records.seeds import split_seed

if TYPE_CHECKING:
    from qmlcp.states.targets import StateLike

# Each of the two runs takes at least so many shots.
_LEAST_SHOTS = 500

# A pilot knows the variance to about a tenth.
_MARGIN = 1.1

_MAX_PAID_SHOTS, _MAX_FREE_SHOTS = 10**6, 2 * 10**7

# The options of ``measure`` that can hold for every run.
_PASSED_ON = {*RunOptions.__annotations__, "progress", "timeout", "max_attempts"}
_PASSED_ON -= {"parameters", "qubits", "pilot"}

_Terms = tuple[tuple[str, float], ...]


@dataclass
class _Job:
    """Observables that are measured together, and the variance of one shot when they last were."""

    observables: list[SparsePauliOp]
    schedule: ObservableSchedule
    variance: float = 0.0


class Estimator(BaseEstimatorV2):
    """A Qiskit Estimator that takes only the shots which ``precision`` needs.

    Each set of observables is scheduled once. For each set of parameter values, a short pilot run
    finds the shots and their shares, and a second run takes the rest. Both count, without bias.
    ``stds`` are standard errors. On a noisy backend the readout is calibrated in each run.

    Args:
        backend: anything that ``measure`` takes.
        guess, depth: as for ``schedule``. A depth above 0 is planned for the backend's noise.
        default_precision: the standard error to reach, where a PUB and ``run`` name none.
        max_shots: a value that needs more is refused. By default it is a million on a device.
        options: for ``measure``, such as ``layout`` or ``sampler_options``.

    >>> circuit = QuantumCircuit(2)
    >>> _ = circuit.h(0), circuit.cx(0, 1)
    >>> job = Estimator(seed=1).run([(circuit, ["XX", "YY"])], precision=0.01)
    >>> job.result()[0].data.evs.tolist()
    [1.0, -1.0]
    """

    def __init__(
        self,
        backend: BackendLike = None,
        *,
        guess: StateLike | str | None = None,
        depth: int | None = 0,
        default_precision: float = 0.015625,
        max_shots: int | None = None,
        seed: Seed = None,
        **options: Unpack[RunOptions],
    ) -> None:
        if unknown := sorted(options.keys() - _PASSED_ON):
            raise InputError(
                f"Estimator takes no {unknown[0]}=; it takes guess, depth, default_precision, "
                f"max_shots, seed, {', '.join(sorted(_PASSED_ON))}"
            )
        self.backend = get_backend(backend) if isinstance(backend, str) else backend
        self.default_precision = _checked_precision(default_precision)
        device = resolve(self.backend)
        most = _MAX_FREE_SHOTS if device.local else _MAX_PAID_SHOTS
        self.max_shots = positive_integer(most if max_shots is None else max_shots, "max_shots")
        noise = self.backend if checked_depth(depth) and not device.ideal else None
        self._rng = split_seed(seed)[0]
        # The Estimator takes a pilot of its own, which also finds the total.
        self._options: RunOptions = {**options, "pilot": False}

        @lru_cache(maxsize=64)
        def job_of(terms: tuple[_Terms, ...]) -> _Job:
            observables = [SparsePauliOp.from_list(each) for each in terms]
            return _Job(observables, schedule_observables(observables, guess, depth, noise))

        self._job_of = job_of

    def run(
        self, pubs: Iterable[EstimatorPubLike], *, precision: float | None = None
    ) -> PrimitiveJob[PrimitiveResult[PubResult]]:
        """Estimate each PUB's observables. Its ``metadata["shots"]`` counts every shot taken."""
        wanted = self.default_precision if precision is None else precision
        coerced = [EstimatorPub.coerce(pub, wanted) for pub in pubs]
        for pub in coerced:
            _checked_precision(pub.precision)
        rng = self._rng.spawn(1)[0]
        job = PrimitiveJob(
            lambda: PrimitiveResult([self._result(pub, rng) for pub in coerced], {"version": 2})
        )
        job._submit()
        return job

    @task("Estimating")
    def _result(self, pub: EstimatorPub, rng: np.random.Generator) -> PubResult:
        wires, values = logical_qubits(pub.circuit), pub.parameter_values
        terms = [_on_wires(each, wires) for each in pub.observables.sparse_observables_array().flat]
        points, kinds = (
            np.broadcast_to(np.arange(part.size).reshape(part.shape), pub.shape)
            for part in (values, pub.observables)
        )
        evs, stds, shots = np.zeros(pub.shape), np.zeros(pub.shape), 0
        for point in np.unique(points):
            asked = [terms[kind] for kind in kinds[points == point]]
            distinct = {each: i for i, each in enumerate(dict.fromkeys(asked))}
            if all(set(label) == {"I"} for each in distinct for label, _ in each):
                evs[points == point] = [sum(value for _, value in each) for each in asked]
                continue
            circuit = values.bind(pub.circuit, np.unravel_index(point, values.shape))
            found, taken = self._estimate(
                circuit, self._job_of(tuple(distinct)), pub.precision, rng
            )
            found, shots = found[[distinct[each] for each in asked]], shots + taken
            # A term whose signal the device has lost counts with its largest value.
            evs[points == point], stds[points == point] = (
                found.value,
                found.stderr + found.slack / 2,
            )
        metadata = {"target_precision": pub.precision, "shots": shots}
        metadata["circuit_metadata"] = pub.circuit.metadata
        return PubResult(DataBin(evs=evs, stds=stds, shape=pub.shape), metadata)

    def _estimate(
        self, circuit: QuantumCircuit, job: _Job, precision: float, rng: np.random.Generator
    ) -> tuple[Estimate[np.ndarray], int]:
        least = max(2 * job.schedule.least_shots, _LEAST_SHOTS)

        def taken(schedule: ObservableSchedule, shots: float, before: int = 0) -> Record:
            if (total := before + math.ceil(shots)) > self.max_shots:
                raise InputError(
                    f"a precision of {precision:g} needs about {total:,} shots for one value, and "
                    f"max_shots is {self.max_shots:,}; ask for less precision, or raise max_shots"
                )
            return measure(
                circuit,
                self.backend,
                ensemble=schedule,
                total_shots=total - before,
                seed=rng,
                **self._options,
            )

        def needed(part: Record) -> float:
            cost = rebalanced(part).own_cost / job.schedule.overhead
            return np.clip(_MARGIN * cost / precision**2, pilot.total_shots + least, 2.0**62)

        expected = min(job.variance / precision**2, self.max_shots)
        pilot = taken(job.schedule, max(PILOT_PART * expected, least))
        settings, shots = weighted(pilot, needed)
        later = taken(job.schedule.with_shares(shots), shots.sum(), pilot.total_shots)
        record = joined(pilot.replace(unitaries=settings), later)
        found = expectation(record, job.observables)
        job.variance = record.total_shots * float(found.stderr.max()) ** 2
        return found, sum(r.total_shots for r in (record, record.calibration) if r is not None)


def _checked_precision(precision: float) -> float:
    if not isinstance(precision, Real) or not 1e-100 < precision < 1e100:
        raise InputError(f"precision must be a number above 0, such as 0.01, got {precision!r}")
    return precision


def _on_wires(observable: SparseObservable, wires: list[int]) -> _Terms:
    """The terms on the user's own qubits, which a transpiled circuit leaves on ``wires``."""
    operator = SparsePauliOp.from_sparse_observable(observable).simplify(atol=0, rtol=0)
    paulis = operator.paulis
    if np.delete(paulis.x | paulis.z, wires, axis=1).any():
        raise InputError(
            "an observable acts on a qubit that the circuit does not use; after transpiling, pass "
            "observable.apply_layout(circuit.layout)"
        )
    labels = PauliList.from_symplectic(paulis.z[:, wires], paulis.x[:, wires]).to_labels()
    return tuple(sorted(zip(labels, operator.coeffs.real.tolist(), strict=True)))
