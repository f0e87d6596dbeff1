"""The one place that reads the private tables of Aer's NoiseModel, which has no public view."""

from __future__ import annotations

import hashlib
from typing import TYPE_CHECKING

from qiskit import QuantumCircuit
from qiskit.transpiler import TransformationPass

if TYPE_CHECKING:
    from qiskit_aer.noise import NoiseModel, QuantumError, ReadoutError

EVERYWHERE: tuple[int, ...] = ()
"""The qubits under which an error is listed if it acts wherever no other is listed."""


def gate_errors(noise: NoiseModel | None) -> dict[str, dict[tuple[int, ...], QuantumError]]:
    """The errors of each gate name or label, by the qubits that the gate acts on."""
    if noise is None:
        return {}
    errors = {name: dict(placed) for name, placed in noise._local_quantum_errors.items()}
    for name, error in noise._default_quantum_errors.items():
        errors.setdefault(name, {})[EVERYWHERE] = error
    return errors


def readout_errors(noise: NoiseModel | None) -> dict[tuple[int, ...], ReadoutError]:
    """The readout errors, by the qubits that they act on."""
    if noise is None:
        return {}
    errors = {EVERYWHERE: noise._default_readout_error, **noise._local_readout_errors}
    return {qubits: error for qubits, error in errors.items() if error}


def add_noise_pass(noise: NoiseModel, noise_pass: TransformationPass) -> None:
    """Have Aer run a pass that inserts noise, such as the relaxation during a delay."""
    noise._custom_noise_passes.append(noise_pass)


def after_noise_passes(noise: NoiseModel | None, circuit: QuantumCircuit) -> QuantumCircuit:
    """``circuit`` with the channels that the model's passes insert."""
    passes = noise and noise._pass_manager()
    return passes.run(circuit) if passes else circuit


def noise_digest(noise: NoiseModel | None) -> str:
    """A hash that differs between noise models, and is the same for equal ones."""
    if noise is None:
        return ""
    digest, tables = hashlib.sha256(), {"": readout_errors(noise), **gate_errors(noise)}
    for name in sorted(tables):
        for qubits in sorted(tables[name]):
            content = {k: v for k, v in tables[name][qubits].to_dict().items() if k != "id"}
            digest.update(repr(((name, qubits), content)).encode())
    return digest.hexdigest()
