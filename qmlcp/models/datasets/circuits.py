"""Instances of a circuit class: compiled and simulated as ``qmlcp.measure`` would do it."""

import re
from functools import cache, lru_cache

import numpy as np
from qiskit import QuantumCircuit

from qmlcp import files
from qmlcp.errors import InputError
from qmlcp.hardware import devices
from qmlcp.hardware.circuits import load_circuit, state_preparation
from qmlcp.hardware.compilation import compile_preparation
from qmlcp.hardware.simulator import NotExact
from qmlcp.models.datasets.circuit_recipe import Attachment, CircuitClass
from qmlcp.models.datasets.device_noise import ScaledDevice
from qmlcp.models.datasets.distributions import Distribution, Parameters
from qmlcp.states.views import ShrunkState


class DeviceState(ShrunkState):
    """The state of a circuit on a device, whose shots have that device's own measurement noise."""

    time = truncation_error = 0.0

    def __init__(self, device: ScaledDevice) -> None:
        prepared = device.prepared()
        super().__init__(lambda: prepared, device.shrink(), pure=False)
        self._device = device

    def sample(self, axes: np.ndarray, num_shots: int, rng: np.random.Generator) -> np.ndarray:
        return self.prepared.sample(self._device.effects(axes), num_shots, rng)


def draw_circuits(
    group: CircuitClass, num_qubits: int, rng: np.random.Generator
) -> list[tuple[DeviceState, Parameters]]:
    """One state, or the two of a pair, each with the values that were drawn for it."""
    with files.naming(f"class {group.name!r}"):
        circuit = _circuit(group.circuit)
        if circuit.num_qubits != num_qubits:
            raise InputError(
                f"the circuit has {circuit.num_qubits} qubits, but num_qubits is {num_qubits}"
            )
        draws = _draws(group.parameters, [parameter.name for parameter in circuit.parameters])
        values = np.array([draw(rng) for draw in draws])
        runs = [(values, group.backend, group.layout)]
        if (pair := group.pair) is not None:
            if rng.random() < pair.independent_probability:
                values = np.array([draw(rng) for draw in draws])
            else:
                values = values + pair.parameter_error(rng) * rng.uniform(-1, 1, len(values))
            layout = pair.layout or (None if pair.backend else group.layout)
            runs.append((values, pair.backend or group.backend, layout))
        try:
            return [_run(circuit, *run, group.noise_scale(rng)) for run in runs]
        except NotExact as reason:
            raise InputError(f"the circuit has no exact labels, because {reason}") from reason


def _run(
    circuit: QuantumCircuit,
    values: np.ndarray,
    backend: str | Attachment | None,
    layout: tuple[int, ...] | None,
    scale: float,
) -> tuple[DeviceState, Parameters]:
    bound = state_preparation(circuit, dict(zip(circuit.parameters, values, strict=True)))
    # Each instance is transpiled with its values, which decide how many noisy gates are left.
    preparation = compile_preparation(bound, _device(backend), layout=layout)
    state = DeviceState(ScaledDevice(_device(backend), preparation, scale))
    return state, {
        "circuit_parameters": values,
        "noise_scale": scale,
        "measurement_shrink": state.shrink,
    }


def _draws(given: dict[str, Distribution], names: list[str]) -> list[Distribution]:
    fitting = {
        key: [name for name in names if re.fullmatch(re.escape(key).replace(r"\*", ".*"), name)]
        for key in given
    }
    if unused := [key for key in given if not fitting[key]]:
        known = ", ".join(names) or "none"
        raise InputError(f"the circuit has no parameter {unused[0]!r}; it has {known:.200}")
    draws = {name: given[key] for key in reversed(given) for name in fitting[key]}
    if free := [name for name in names if name not in draws]:
        raise InputError(f"parameters must give a value or a draw to {', '.join(free):.200}")
    return [draws[name] for name in names]


@lru_cache(maxsize=64)
def _circuit(attachment: Attachment) -> QuantumCircuit:
    with attachment.on_disk() as path:
        return load_circuit(path)


@cache
def _device(backend: str | Attachment | None) -> devices.Device:
    if not isinstance(backend, Attachment):
        return devices.resolve(backend)
    with backend.on_disk() as path:
        return devices.resolve(path)
