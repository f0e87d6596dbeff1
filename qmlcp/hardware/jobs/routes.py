"""Choosing the Service through which a device's jobs go."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from qiskit.primitives import BackendSamplerV2
from qiskit.providers import BackendV2

from qmlcp.errors import InputError
from qmlcp.hardware.backends import IDEAL
from qmlcp.hardware.devices import Device, is_a
from qmlcp.hardware.jobs.limits import Limits
from qmlcp.hardware.jobs.samplers import SamplerService
from qmlcp.hardware.jobs.service import Service

if TYPE_CHECKING:
    from qiskit_aer.noise import NoiseModel


def open_service(
    device: Device, noise: NoiseModel | None, mode: str | None, options: Any, limits: Limits
) -> Service:
    """The service for ``device``. Nothing is sent anywhere until its first job."""
    route = device.route
    in_runtime = is_a(route, "qiskit_ibm_runtime", "Sampler", "Session")
    wants_runtime = mode is not None or options is not None
    if is_a(device.backend, "qiskit_ibm_runtime", "IBMBackend"):
        from qmlcp.hardware.jobs.runtime import IBMService

        if route is not None and not in_runtime:
            raise InputError(f"pass {device.name} itself, or Runtime's Sampler, Batch or Session")
        return IBMService(device, mode, options, limits.jobs_per_minute)
    if device.local and (in_runtime or (wants_runtime and route is None)):
        from qmlcp.hardware.jobs.runtime import LocalModeService

        return LocalModeService(device, _aer(device, noise), mode, options)
    if wants_runtime:
        raise InputError(
            "mode and sampler_options belong to Runtime's Sampler; they need an IBM device, "
            "a fake device or Aer as the backend"
        )
    if route is not None:
        return route if isinstance(route, Service) else SamplerService(device, route)
    if not device.local:
        return SamplerService(device, BackendSamplerV2(backend=device.backend))
    from qiskit_aer.primitives import SamplerV2

    return SamplerService(device, SamplerV2.from_backend(_aer(device, noise)))


def _aer(device: Device, noise: NoiseModel | None) -> BackendV2:
    from qiskit_aer import AerSimulator

    if device.name == IDEAL:
        # Ideal circuits come here when they are too wide for a state vector in every setting.
        return AerSimulator(method="matrix_product_state")
    if is_a(device.backend, "qiskit_aer", "AerSimulator"):
        return device.backend
    return AerSimulator(target=device.target, noise_model=noise)
