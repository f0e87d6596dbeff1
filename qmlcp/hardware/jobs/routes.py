"""Choosing the Service through which a device's jobs go."""

from collections import Counter

from qiskit.primitives import BackendSamplerV2
from qiskit.providers import BackendV2
from qiskit_aer import AerSimulator
from qiskit_aer.noise import NoiseModel
from qiskit_aer.primitives import SamplerV2
from qiskit_ibm_runtime import IBMBackend, Sampler, Session

from qmlcp.errors import InputError
from qmlcp.hardware.circuits import used_qubits
from qmlcp.hardware.devices import Device
from qmlcp.hardware.jobs.limits import Limits
from qmlcp.hardware.jobs.providers import BackendService
from qmlcp.hardware.jobs.runtime import (
    IBMService,
    LocalModeService,
    SamplerOptionsLike,
    ServerSideSampler,
)
from qmlcp.hardware.jobs.samplers import SamplerService
from qmlcp.hardware.plan import RunPlan
from qmlcp.hardware.service import Service
from qmlcp.states.limits import MAX_TENSOR_QUBITS, MAX_VECTOR_QUBITS

# Gates across any one cut of the qubits. Each CZ at most doubles the bond there.
_SHALLOW_CROSSINGS = 6


def open_service(
    plan: RunPlan,
    device: Device,
    noise: NoiseModel | None,
    mode: str | None,
    options: SamplerOptionsLike,
    limits: Limits,
) -> Service:
    """The service for ``device``. Nothing is sent anywhere until its first job."""
    route = device.route
    in_runtime = isinstance(route, Sampler | ServerSideSampler | Session)
    wants_runtime = mode is not None or options is not None
    if isinstance(device.backend, IBMBackend):
        if route is not None and not in_runtime:
            raise InputError(f"pass {device.name} itself, or Runtime's Sampler, Batch or Session")
        return IBMService(device, mode, options, limits.jobs_per_minute)
    if device.local and (in_runtime or (wants_runtime and route is None)):
        return LocalModeService(device, _aer(device, noise), mode, options)
    if wants_runtime:
        raise InputError(
            "mode and sampler_options belong to Runtime's Sampler; they need an IBM device, "
            "a fake device or Aer as the backend"
        )
    # A subclass that runs in a way of its own is trusted to read its provider.
    if (
        isinstance(route, BackendSamplerV2)
        and not device.local
        and type(route).run is BackendSamplerV2.run
    ):
        return BackendService(device, plan, route.options.run_options or {})
    if route is not None:
        return route if isinstance(route, Service) else SamplerService(device, route)
    if not device.local:
        return BackendService(device, plan, {})
    backend = _aer(device, noise)
    overrides = {}
    if backend.options.method == "automatic" and _suits_mps(plan):
        overrides["method"] = "matrix_product_state"
    sampler = SamplerV2.from_backend(backend, options={"run_options": overrides})
    return SamplerService(device, sampler)


def _aer(device: Device, noise: NoiseModel | None) -> BackendV2:
    if device.backend is None:
        return AerSimulator()
    if isinstance(device.backend, AerSimulator):
        return device.backend
    return AerSimulator(target=device.target, noise_model=noise)


def _suits_mps(plan: RunPlan) -> bool:
    """Whether the circuit is too wide for a state vector, or wide and so shallow that MPS wins.

    Aer takes a state vector for as long as one fits in memory, however slow that is.
    """
    groups = set().union(*map(used_qubits, plan.circuits))
    width = len({qubit for group in groups for qubit in group})
    crossings: Counter[int] = Counter()
    for circuit in plan.circuits[:2]:
        for item in circuit.data:
            if len(item.qubits) > 1 and item.name != "barrier":
                qubits = [circuit.find_bit(qubit).index for qubit in item.qubits]
                crossings.update(range(min(qubits), max(qubits)))
    shallow = max(crossings.values(), default=0) <= _SHALLOW_CROSSINGS
    return width > (MAX_TENSOR_QUBITS if shallow else MAX_VECTOR_QUBITS)
