"""Device: what qmlcp needs to know about whatever was passed as a backend."""

from __future__ import annotations

import os
import warnings
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, TypeAlias

from qiskit import QuantumCircuit
from qiskit.primitives import BaseSamplerV2, StatevectorSampler
from qiskit.providers import BackendV2
from qiskit.providers.basic_provider import BasicSimulator
from qiskit.providers.fake_provider import GenericBackendV2
from qiskit.transpiler import CouplingMap, PassManager, Target
from qiskit_aer import AerSimulator, QasmSimulator
from qiskit_aer.noise import NoiseModel
from qiskit_aer.primitives import SamplerV2

from qmlcp.errors import InputError
from qmlcp.hardware import aer_tables, gate_sets
from qmlcp.hardware.backends import IDEAL, get_backend
from qmlcp.hardware.circuits import used_qubits
from qmlcp.hardware.service import Service

# Runtime takes longer to import than a small run takes on Aer, so it waits until it is needed.
if TYPE_CHECKING:
    from qiskit_ibm_runtime import Session

Route: TypeAlias = "BaseSamplerV2 | Session | Service"
BackendLike: TypeAlias = "BackendV2 | Route | str | os.PathLike[str] | None"
"""Whatever can be passed as a backend. A Batch is a Session."""


@dataclass(frozen=True)
class Device:
    """Where circuits run.

    Attributes:
        local: whether it is known to be a simulator on this machine. Anything else may be paid.
        noise: the noise model that the user gave to Aer.
        snapshot: whether the noise follows from the error rates in ``target``.
        route: the user's own sampler, Batch, Session or Service, through which jobs must go.
        transpilers: those built for ``target`` so far, by layout and level. Building one can take
            longer than running it, and a data set runs one for each of its circuits.
    """

    name: str
    target: Target
    backend: BackendV2 | None = None
    local: bool = False
    noise: NoiseModel | None = None
    snapshot: bool = False
    route: Route | None = None
    transpilers: dict[Hashable, PassManager] = field(
        default_factory=dict, init=False, compare=False, repr=False
    )

    @property
    def ideal(self) -> bool:
        """Whether it is a simulator without noise."""
        return self.local and not self.snapshot and (self.noise is None or self.noise.is_ideal())

    @property
    def idles(self) -> bool:
        """Whether it simulates a device that has a clock, on which waiting qubits decay."""
        return self.local and not self.ideal and bool(self.target.dt) and "delay" in self.target

    @cached_property
    def dead_gates(self) -> set[tuple[str, tuple[int, ...]]]:
        """The names and qubits of its two-qubit gates that are out of order: their error is 1."""
        errors = gate_sets.pair_errors(self.target)
        return {gate for gate, error in errors.items() if (error or 0) >= 1}

    @cached_property
    def dead_pairs(self) -> frozenset[frozenset[int]]:
        """The couplers with such a gate."""
        return frozenset(frozenset(pair) for _, pair in self.dead_gates)

    def noise_on(self, circuits: Iterable[QuantumCircuit]) -> NoiseModel | None:
        """Aer's noise model, built only for the qubits that ``circuits`` use."""
        if not self.snapshot:
            gate_sets.check_pairs(circuits, self.noise, self.target)
            return self.noise
        groups = set().union(*map(used_qubits, circuits))
        qubits = {qubit for group in groups for qubit in group}
        # A wider group is a branch or a loop, which may use any pair inside it.
        pairs = {(a, b) for group in groups for a in group for b in group}
        part = gate_sets.restricted(
            self.target, lambda on: on[0] in qubits if len(on) == 1 else on in pairs
        )
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*has no QubitProperties")
            return NoiseModel.from_backend(AerSimulator(target=part))


def resolve(backend: BackendLike) -> Device:
    """The Device behind None, a name, a backend, a sampler, a Batch, a Session or a Service."""
    if backend is None:
        return Device(IDEAL, gate_sets.simulator_target(None), local=True)
    if isinstance(backend, str | os.PathLike):
        return resolve(get_backend(backend))
    if isinstance(backend, BackendV2):
        return _from_backend(backend)
    if isinstance(backend, Service):
        return Device(backend.name, backend.target, route=backend)
    if isinstance(backend, BaseSamplerV2):
        return replace(_from_sampler(backend), route=backend)
    from qiskit_ibm_runtime import Sampler, Session

    if isinstance(backend, Session):
        return replace(_from_sampler(Sampler(backend)), route=backend)
    if isinstance(backend, NoiseModel):
        raise InputError("a noise model is no backend; pass AerSimulator(noise_model=model)")
    raise InputError(
        "backend must be a Qiskit backend, a SamplerV2, a Batch, a Session, a name or None, "
        f"got {backend!r:.60}"
    )


def _from_sampler(sampler: BaseSamplerV2) -> Device:
    if isinstance(sampler, SamplerV2):
        return _from_aer(sampler._backend, sampler.options.run_options.get("noise_model"))
    backend = getattr(sampler, "backend", None)
    backend = backend() if callable(backend) else backend
    if isinstance(backend, BackendV2):
        return _from_backend(backend)
    local = isinstance(sampler, StatevectorSampler)
    return Device(type(sampler).__name__, gate_sets.portable_target(), local=local)


def _from_backend(backend: BackendV2) -> Device:
    if isinstance(backend, AerSimulator | QasmSimulator):
        return _from_aer(backend)
    if isinstance(backend, BasicSimulator):
        return Device(backend.name, gate_sets.portable_target(), backend, local=True)
    from qiskit_ibm_runtime.fake_provider.fake_backend import FakeBackendV2

    fake = isinstance(backend, FakeBackendV2 | GenericBackendV2)
    return Device(backend.name, backend.target, backend, local=fake, snapshot=fake)


def _from_aer(backend: BackendV2, noise: NoiseModel | None = None) -> Device:
    noise = noise or backend.options.noise_model
    if any(len(qubits) > 1 for qubits in aer_tables.readout_errors(noise)):
        raise InputError(
            "Aer would ignore the model's readout error on several qubits at once; "
            "give each qubit a readout error of its own"
        )
    if backend._from_backend:
        target = backend.target
        gate_sets.check_noise_reaches(target, noise)
    else:
        edges = backend.configuration().coupling_map
        target = gate_sets.simulator_target(noise, CouplingMap(edges) if edges else None)
    return Device(backend.name, target, backend, local=True, noise=noise)
