"""Device profiles: TOML descriptions of a device's gates and errors, run on Aer."""

import tomllib
from collections.abc import Sequence
from itertools import pairwise, permutations
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
from pydantic import Field
from qiskit.circuit import Delay, Gate, Measure, Parameter, Reset
from qiskit.circuit.library import get_standard_gate_name_mapping
from qiskit.providers import QubitProperties
from qiskit.transpiler import InstructionProperties, Target
from qiskit_aer import AerSimulator
from qiskit_aer.noise import NoiseModel, RelaxationNoisePass
from qiskit_aer.noise.device import basic_device_gate_errors

from qmlcp import files
from qmlcp.errors import InputError
from qmlcp.hardware.aer_tables import add_noise_pass
from qmlcp.hardware.gate_sets import add_control_flow
from qmlcp.schema import Table

# A link to the repository's hardware/profiles folder; a wheel holds copies of its files.
_BUILTIN = Path(__file__).with_name("builtin")

_Error = Annotated[float, Field(ge=0, le=0.5)]
_Seconds = Annotated[float, Field(ge=0)]


class _Gate(Table):
    error: _Error = 0
    duration: _Seconds = 0


class _Readout(Table):
    zero_error: _Error = 0
    one_error: _Error = 0
    duration: _Seconds = 0


class _Profile(Table):
    format: Literal["qmlcp.profile"] = "qmlcp.profile"
    version: Literal[1] = 1
    num_qubits: int = Field(ge=2, le=256)
    connectivity: Literal["all", "chain"]
    t1: float | None = Field(None, gt=0)
    t2: float | None = Field(None, gt=0)
    gates: dict[str, _Gate]
    readout: _Readout = _Readout()


def profile_backend(name_or_path: files.PathLike) -> AerSimulator:
    """Aer with the gates and noise of a profile file, or of the built-in profile of that name."""
    path = files.locate(name_or_path, _BUILTIN, ".toml", "device profile")
    with files.naming(name_or_path):
        try:
            table = tomllib.loads(path.read_text("utf-8-sig"))
        except ValueError as error:
            raise InputError(f"not a TOML device profile: {error}") from error
        profile = _Profile.checked(table)
        target = _target(profile, profile.num_qubits)
        backend = AerSimulator(target=target, noise_model=_noise(profile, target))
    backend.name = path.stem
    return backend


def _target(profile: _Profile, num_qubits: int) -> Target:
    qubits = range(num_qubits)
    pairs = [*pairwise(qubits), *pairwise(reversed(qubits))]
    places: dict[int, Sequence[tuple[int, ...]]] = {
        1: [(qubit,) for qubit in qubits],
        2: pairs if profile.connectivity == "chain" else list(permutations(qubits, 2)),
    }
    target = Target(qubit_properties=[QubitProperties(profile.t1, profile.t2)] * num_qubits)
    standard = get_standard_gate_name_mapping()
    for name, entry in profile.gates.items():
        gate = standard.get(name.lower())
        if not isinstance(gate, Gate) or gate.num_qubits not in places or gate.name in target:
            raise InputError(
                f"gates.{name}: name each gate once, by Qiskit's name for a gate on one or two "
                "qubits, such as sx, rz, cz or rxx"
            )
        properties = InstructionProperties(entry.duration, entry.error)
        target.add_instruction(gate, dict.fromkeys(places[gate.num_qubits], properties))
    readout = profile.readout
    measure = InstructionProperties(readout.duration, (readout.zero_error + readout.one_error) / 2)
    target.add_instruction(Measure(), dict.fromkeys(places[1], measure))
    target.add_instruction(Reset(), dict.fromkeys(places[1]))
    target.add_instruction(Delay(Parameter("duration")), dict.fromkeys(places[1]))
    add_control_flow(target)
    return target


def _noise(profile: _Profile, target: Target) -> NoiseModel:
    t1 = profile.t1 or np.inf
    t2 = profile.t2 or 2 * t1
    if t2 > 2 * t1:
        raise InputError(f"t2 cannot exceed twice t1, got t1 = {t1:g} s and t2 = {t2:g} s")
    model = NoiseModel(basis_gates=[name.lower() for name in profile.gates])
    # All qubits are alike, so the errors of the first two serve for every one.
    for name, qubits, error in basic_device_gate_errors(target=_target(profile, 2)):
        if qubits[0] == 0:
            model.add_all_qubit_quantum_error(error, name)
    zero, one = profile.readout.zero_error, profile.readout.one_error
    model.add_all_qubit_readout_error([[1 - zero, zero], [one, 1 - one]])
    if np.isfinite(t2):
        times = [t1] * profile.num_qubits, [t2] * profile.num_qubits
        # Aer has no public way to make a delay decay; its own device models do this.
        add_noise_pass(model, RelaxationNoisePass(*times, op_types=Delay, target=target))
    return model
