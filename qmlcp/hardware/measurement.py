"""``measure``: from a circuit to the record of its randomized measurement."""

from __future__ import annotations

import hashlib
import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from numbers import Integral
from typing import TYPE_CHECKING, TypedDict, Unpack

import numpy as np
import qiskit
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter
from qiskit.quantum_info import DensityMatrix, Statevector

import qmlcp
from qmlcp import files
from qmlcp.design.circuit_settings import CircuitSettings
from qmlcp.design.ensembles import Ensemble, run_settings
from qmlcp.design.schedule import Schedule
from qmlcp.design.target_schedule import TargetSchedule
from qmlcp.errors import InputError, positive_integer
from qmlcp.hardware import simulator
from qmlcp.hardware.circuits import chosen_qubits, logical_qubits, state_preparation
from qmlcp.hardware.compilation import Placed, compile_preparation
from qmlcp.hardware.devices import BackendLike, Device, resolve
from qmlcp.hardware.jobs import runner
from qmlcp.hardware.jobs.journal import Journal, new_journal_path
from qmlcp.hardware.jobs.limits import MAX_ATTEMPTS, Cost, Limits
from qmlcp.hardware.jobs.splitting import JobSplit
from qmlcp.hardware.line_layout import line_preparation
from qmlcp.hardware.lines import couplers
from qmlcp.hardware.plan import RunPlan
from qmlcp.hardware.readout import compile_readouts
from qmlcp.hardware.service import Service
from qmlcp.progress import Progress, task
from qmlcp.records import Record, Seed, Settings, Subsystem, arrays, subsystem_qubits
from qmlcp.records.seeds import rounded_bytes, split_seed
from qmlcp.states.from_qiskit import circuit_digest
from qmlcp.states.state import State
from qmlcp.states.targets import as_target
from qmlcp.states.views import chosen

if TYPE_CHECKING:
    from qmlcp.hardware.jobs.runtime import SamplerOptionsLike

logger = logging.getLogger(__name__)


_ON_AER = Limits(settings_per_job=25, seconds_per_job=2**62, shots_per_job=2**62)


class RunOptions(TypedDict, total=False):
    """The further arguments of ``prepare_run``."""

    parameters: Mapping[str | Parameter, float] | None
    qubits: Subsystem
    layout: Sequence[int] | None
    optimization_level: int | None
    calibration_settings: int | None
    pilot: bool | None
    engine: str
    mode: str | None
    sampler_options: SamplerOptionsLike
    limits: Limits | None


def measure(
    circuit: QuantumCircuit,
    backend: BackendLike = None,
    *,
    num_settings: int | None = None,
    num_shots: int | None = None,
    total_shots: int | None = None,
    ensemble: Ensemble = "cue",
    seed: Seed = None,
    progress: Progress | None = None,
    journal: files.PathLike | None = None,
    timeout: float | None = None,
    max_attempts: int = MAX_ATTEMPTS,
    **options: Unpack[RunOptions],
) -> Record:
    """Measure the state that ``circuit`` prepares, in random settings or by a schedule.

    This is ``prepare_run(circuit, backend, ...).execute(...)``; those two describe the arguments.

    >>> bell = QuantumCircuit(2)
    >>> _ = bell.h(0), bell.cx(0, 1)
    >>> measure(bell, num_settings=100, num_shots=50, seed=1)
    <Record: 2 qubits, 100 settings x 50 shots, cue>
    """
    run = prepare_run(
        circuit,
        backend,
        num_settings=num_settings,
        num_shots=num_shots,
        total_shots=total_shots,
        ensemble=ensemble,
        seed=seed,
        **options,
    )
    return run.execute(
        progress=progress, journal=journal, timeout=timeout, max_attempts=max_attempts
    )


@task("Transpiling")
def prepare_run(
    circuit: QuantumCircuit,
    backend: BackendLike = None,
    *,
    num_settings: int | None = None,
    num_shots: int | None = None,
    total_shots: int | None = None,
    ensemble: Ensemble = "cue",
    seed: Seed = None,
    parameters: Mapping[str | Parameter, float] | None = None,
    qubits: Subsystem = None,
    layout: Sequence[int] | None = None,
    optimization_level: int | None = None,
    calibration_settings: int | None = None,
    pilot: bool | None = None,
    engine: str = "auto",
    mode: str | None = None,
    sampler_options: SamplerOptionsLike = None,
    limits: Limits | None = None,
) -> Run:
    """Check and compile a randomized measurement, without submitting anything.

    Args:
        circuit: the state preparation. Its final measurements are replaced.
        backend: a Qiskit backend, a SamplerV2, an open Batch or Session, a name for
            ``get_backend``, or a ``Service``. None is an ideal simulator.
        total_shots: for a Schedule, in place of ``num_settings`` and ``num_shots``. The
            calibration's shots come on top.
        ensemble: "cue", "pauli", "target" for ``schedule(circuit)``, a Schedule, a ShadowDesign, or
            a Record or Settings whose settings are used again, with ``num_settings`` left out.
        seed: fixes the settings, and a simulator's shots. Equal seeds give equal settings, but
            independent shots unless the circuit and the backend are equal too.
        parameters: the value of each of the circuit's parameters, by name.
        qubits: the qubits to measure, by default all. Column k of the record is ``qubits[k]``.
        layout: the physical qubit on which each of the circuit's qubits starts.
        optimization_level: Qiskit's, for the preparation. By default no gate on two qubits is
            removed; levels 1 to 3 cancel some, and their noise with them.
        calibration_settings: how many settings also measure |0...0>. By default a quarter as many
            as the run has, or none on an ideal simulator.
        pilot: whether a schedule for observables runs in two stages, as one with no guess does by
            default. The first tenth of the shots then sets the shares of the rest, and counts too.
        engine: "auto" simulates the preparation once where that is exact; "sampler" never does.
        mode: "batch", "session" or "job", through Runtime. An IBM device defaults to "batch".
        sampler_options: for Runtime's Sampler, such as twirling and dynamical decoupling.
        limits: how much one job may hold.
    """
    if engine not in ("auto", "sampler"):
        raise InputError(f"engine must be 'auto' or 'sampler', got {engine!r}")
    if not isinstance(limits, Limits | None):
        raise InputError(f"limits must be a qmlcp.hardware.Limits, got {limits!r}")
    if pilot not in (None, False, True) or (pilot and not isinstance(ensemble, Schedule)):
        raise InputError(f"pilot must be False or None, or True with a schedule, got {pilot!r}")
    bound = state_preparation(circuit, parameters)
    qubits = chosen_qubits(bound, qubits)
    device = resolve(backend)
    with files.naming("qubits"):
        width = len(subsystem_qubits(qubits, len(logical_qubits(bound))))
    if isinstance(ensemble, str) and ensemble == "target":
        ensemble = _for_target(bound, qubits, num_settings, num_shots, total_shots, seed)
    settings, num_shots, rng = run_settings(
        ensemble, num_settings, num_shots, total_shots, width, seed
    )
    first = 0
    if isinstance(ensemble, Schedule):
        settings, first = ensemble.with_pilot(settings, rng, pilot)
    if isinstance(settings, CircuitSettings):
        preparation = line_preparation(settings, bound, device, qubits, layout, optimization_level)
    else:
        preparation = compile_preparation(bound, device, qubits, layout, optimization_level)
    if calibration_settings is None:
        calibration_settings = 0 if device.ideal else settings.num_calibration_settings
    calibration: Settings | None = None
    if calibration_settings != 0:
        count = positive_integer(calibration_settings, "calibration_settings")
        calibration = settings.calibration(count, rng)
    arrays.check_shots((len(settings) + calibration_settings) * num_shots, width)

    readouts = compile_readouts(settings, calibration, preparation.qubits, device)
    circuits = [preparation.circuit, *(item.placed.circuit for item in readouts)]
    gates = simulator.NoisyGates.of(device, circuits)
    provenance = {
        # Qiskit names a circuit after a counter, which would differ between equal runs.
        "circuit": None if circuit.name.startswith("circuit-") else circuit.name,
        "circuit_sha256": circuit_digest(bound),
        "backend": device.name,
        "simulated": device.local,
        "physical_qubits": preparation.qubits,
        **_choice(bound, qubits),
        "two_qubit_gates": preparation.circuit.num_nonlocal_gates(),
        "requested_shots": num_shots,
        "seed": int(seed) if isinstance(seed, Integral) else None,
        "versions": {"qmlcp": qmlcp.__version__, "qiskit": qiskit.__version__},
    }
    if pairs := couplers(device.target):
        provenance["coupling_map"] = pairs
    if device.snapshot or device.noise is not None:
        provenance["noise_digest"] = gates.channels.digest
    source = repr((device.name, len(settings), num_shots)), gates.channels.digest
    shots_seed = int(split_seed(rng, *source, _digest(preparation))[1].integers(2**62))
    plan = RunPlan(
        preparation, readouts, settings, calibration, num_shots, shots_seed, provenance, first
    )
    asks_for_jobs = any(item is not None for item in (device.route, mode, sampler_options, limits))
    direct = device.local and engine == "auto" and not asks_for_jobs
    return Run(plan, device, gates, direct, mode, sampler_options, limits or Limits())


@dataclass(frozen=True, repr=False)
class Run:
    """A compiled randomized measurement, made by ``prepare_run``. Nothing is submitted yet."""

    plan: RunPlan
    device: Device
    _gates: simulator.NoisyGates
    _direct: bool
    _mode: str | None
    _sampler_options: SamplerOptionsLike
    _limits: Limits

    @property
    def paid(self) -> bool:
        """Whether the backend is anything but a simulator on this machine."""
        return not self.device.local

    @cached_property
    def cost(self) -> Cost:
        """The jobs, shots and estimated QPU time of the run."""
        return self._split.cost(self._service)

    @cached_property
    def exact_state(self) -> State:
        """The state of ``prepared_state``, in a form that also holds wide, shallow circuits."""
        _check_simulator(self.device)
        return self._gates.state(self.plan.preparation)

    @cached_property
    def _service(self) -> Service:
        from qmlcp.hardware.jobs.routes import open_service

        noise, options = self.device.noise_on(self.plan.circuits), self._sampler_options
        return open_service(self.plan, self.device, noise, self._mode, options, self._limits)

    @cached_property
    def _split(self) -> JobSplit:
        return JobSplit.fitting(self.plan, self._service, self._limits)

    def execute(
        self,
        *,
        progress: Progress | None = None,
        journal: files.PathLike | None = None,
        timeout: float | None = None,
        max_attempts: int = MAX_ATTEMPTS,
    ) -> Record:
        """Take the shots.

        Args:
            progress: called as ``progress(done, total)`` along the way.
            journal: a new folder in which to keep the run for ``resume``. A paid run always has
                one, by default under ``qmlcp-runs`` in the working directory.
            timeout: stop waiting after this many seconds. The jobs go on, and can be resumed.
            max_attempts: how often one job may be submitted, if it keeps failing free of charge.

        Raises:
            RunStopped: if a journaled run ends without all its shots.
        """
        runner.check_patience(timeout, max_attempts)
        with task("Measuring", progress) as report:
            return self._execute(report, journal, timeout, max_attempts)

    def _execute(
        self,
        report: Progress,
        journal: files.PathLike | None,
        timeout: float | None,
        max_attempts: int,
    ) -> Record:
        if self._direct and journal is None:
            try:
                return simulator.draw(self.plan, self._gates, report)
            except simulator.NotExact as reason:
                logger.warning("Simulating each setting in turn, because %s.", reason)
            # Small jobs let Aer report its progress, and bound its memory.
            small = JobSplit.fitting(self.plan, self._service, _ON_AER)
            return runner.run_in_memory(small, self._service, report)
        if journal is None and not self.paid:
            return runner.run_in_memory(self._split, self._service, report)
        path = new_journal_path() if journal is None else journal
        with Journal.create(path, self._split, self._service.details, self.paid) as opened:
            if self.paid:
                message = "Submitting %s. If this stops, finish it with: %s"
                logger.warning(message, self.cost, opened.resume_command)
            return runner.finish(opened, self._service, report, timeout, max_attempts)

    def __repr__(self) -> str:
        return f"<Run: {self.cost}>"


@task("Simulating")
def prepared_state(
    circuit: QuantumCircuit,
    backend: BackendLike = None,
    *,
    parameters: Mapping[str | Parameter, float] | None = None,
    qubits: Subsystem = None,
    layout: Sequence[int] | None = None,
    optimization_level: int | None = None,
) -> Statevector | DensityMatrix:
    """The state that a simulator holds just before ``measure`` rotates and reads it.

    It has the noise of the preparation and none of the measurement, so it is what calibrated
    estimates should agree with. The arguments are those of ``prepare_run``.

    >>> bell = QuantumCircuit(2)
    >>> _ = bell.h(0), bell.cx(0, 1)
    >>> round(float(prepared_state(bell, qubits=[0]).purity().real), 6)
    0.5
    """
    _check_simulator(device := resolve(backend))
    bound = state_preparation(circuit, parameters)
    qubits = chosen_qubits(bound, qubits)
    preparation = compile_preparation(bound, device, qubits, layout, optimization_level)
    try:
        return simulator.NoisyGates.of(device, [preparation.circuit]).state(preparation).to_qiskit()
    except simulator.NotExact as reason:
        raise InputError(f"the state cannot be computed, because {reason}") from reason


def _for_target(
    circuit: QuantumCircuit,
    qubits: Subsystem,
    num_settings: int | None,
    num_shots: int | None,
    total_shots: int | None,
    seed: Seed,
) -> Schedule | Settings:
    """The circuit's own schedule, or its settings if their number is given."""
    whole = as_target(circuit)
    schedule = TargetSchedule.of(chosen(whole, subsystem_qubits(qubits, whole.num_qubits)))
    if total_shots is not None or num_settings is None:
        return schedule
    count = positive_integer(num_settings, "num_settings")
    return schedule.settings(count, positive_integer(num_shots, "num_shots"), split_seed(seed)[0])


def _check_simulator(device: Device) -> None:
    if not device.local:
        raise InputError(f"only a simulator can show its state, and {device.name} is not one")


def _choice(circuit: QuantumCircuit, qubits: Subsystem) -> dict[str, object]:
    """What lets the whole circuit serve as the target, when the record has other columns."""
    width = len(logical_qubits(circuit))
    chosen = list(subsystem_qubits(qubits, width))
    return {} if chosen == [*range(width)] else {"circuit_qubits": chosen, "circuit_width": width}


def _digest(preparation: Placed) -> str:
    circuit = preparation.circuit
    index = {qubit: i for i, qubit in enumerate(circuit.qubits)}
    digest, rounded = hashlib.sha256(repr(preparation.qubits).encode()), cache(rounded_bytes)
    for item in circuit.data:
        digest.update(repr((item.name, [index[qubit] for qubit in item.qubits])).encode())
        for value in item.params:
            if isinstance(value, float):
                digest.update(rounded(value))
            elif isinstance(value, np.ndarray):
                digest.update(rounded_bytes(value))
    return digest.hexdigest()
