"""The gates to compile to on a simulator, chosen so that its noise meets them.

Aer attaches noise to a gate by its label or name, and runs any other gate ideally.
"""

from __future__ import annotations

import logging
from collections.abc import Iterable
from typing import TYPE_CHECKING

from qiskit import QuantumCircuit
from qiskit.circuit import CONTROL_FLOW_OP_NAMES, Instruction, get_control_flow_name_mapping
from qiskit.circuit.library import get_standard_gate_name_mapping
from qiskit.transpiler import CouplingMap, Target

from qmlcp.errors import InputError

if TYPE_CHECKING:
    from qiskit_aer.noise import NoiseModel

logger = logging.getLogger(__name__)

# There is no Ry here, so that Pauli settings stay within Aer's stabilizer method.
_ONE_QUBIT = {"id", "x", "y", "z", "h", "s", "sdg", "t", "tdg", "sx", "sxdg", "rz"}
_TWO_QUBIT = {"cx", "cz", "ecr", "swap", "cp", "rxx", "ryy", "rzz"}
_Z_ROTATIONS = {"rz", "p", "u1"}
# With Z rotations, any one of these makes every gate on as many qubits.
_ONE_QUBIT_GENERATORS = {"sx", "sxdg", "h", "rx", "ry", "r", "u", "u2", "u3"}
_TWO_QUBIT_GENERATORS = {"cx", "cz", "ecr", "iswap", "cp", "crz", "rxx", "ryy", "rzz", "rzx"}
_CHANNELS = ("quantum_channel", "kraus", "superop")


def portable_target() -> Target:
    """Standard gates on any qubits, for a sampler that does not tell what it runs."""
    return _target(_ONE_QUBIT | _TWO_QUBIT, None)


def simulator_target(noise: NoiseModel | None, coupling_map: CouplingMap | None = None) -> Target:
    """The gates that carry noise in the model, and ideal ones only where those cannot do."""
    widths = noisy_gates(noise)
    names = set(widths) & set(get_standard_gate_name_mapping())
    if not names & _ONE_QUBIT_GENERATORS:
        names |= {"id", "sx", "x"} if names & (_ONE_QUBIT | _Z_ROTATIONS) else _ONE_QUBIT
    if not names & _Z_ROTATIONS:
        names.add("rz")
    if not names & _TWO_QUBIT_GENERATORS:
        names |= _TWO_QUBIT if widths else _TWO_QUBIT | {"xx_plus_yy"}
    target = _target(names, coupling_map)
    for name in _CHANNELS:
        target.add_instruction(Instruction, name=name)
    if "unitary" in widths or not (widths or coupling_map):
        target.add_instruction(Instruction, name="unitary")
    return target


def check_noise_reaches(target: Target, noise: NoiseModel | None) -> None:
    """Refuse a noise model whose gates a backend with a gate set of its own never runs."""
    standard = get_standard_gate_name_mapping()
    widths = noisy_gates(noise)
    for width in (1, 2):
        names = sorted(name for name in widths if widths[name] == width and name in standard)
        if names and not any(name in target for name in names):
            native = sorted(set(target) - CONTROL_FLOW_OP_NAMES - {"measure", "reset", "delay"})
            raise InputError(
                f"the noise on {', '.join(names)} would never act, because the backend's gates "
                f"are {', '.join(native)}; attach the noise to those"
            )


def warn_of_ideal_pairs(circuits: Iterable[QuantumCircuit], noise: NoiseModel | None) -> None:
    """A device's noise model on a bare simulator leaves the pairs that it lacks ideal."""
    if noise is None:
        return
    partial = noise._local_quantum_errors.keys() - noise._default_quantum_errors.keys()
    for circuit in circuits:
        for item in circuit.data if partial else ():
            if len(item.qubits) > 1 and (name := item.label or item.name) in partial:
                qubits = [circuit.find_bit(qubit).index for qubit in item.qubits]
                if tuple(qubits) not in noise._local_quantum_errors[name]:
                    logger.warning(
                        "%s on qubits %s runs without noise, because the model has noise for it "
                        "only on other qubits, or in the other direction. To keep to a device's "
                        "pairs, pass the device itself or give the simulator its coupling_map.",
                        name,
                        qubits,
                    )
                    return


def noisy_gates(noise: NoiseModel | None) -> dict[str, int]:
    """The number of qubits of each gate name or label that carries noise."""
    if noise is None:
        return {}
    widths = {name: error.num_qubits for name, error in noise._default_quantum_errors.items()}
    widths |= {name: len(next(iter(on))) for name, on in noise._local_quantum_errors.items()}
    return {name: widths[name] for name in widths.keys() - {"measure", "reset", "delay"}}


def has_only_ry(target: Target) -> bool:
    """Whether Ry is the one gate of ``target`` that tilts a qubit by any angle."""
    return _ONE_QUBIT_GENERATORS.intersection(target) == {"ry"}


def add_control_flow(target: Target) -> None:
    """Let ``target`` run branches and loops."""
    for name, kind in get_control_flow_name_mapping().items():
        target.add_instruction(kind, name=name)


def _target(gates: Iterable[str], coupling_map: CouplingMap | None) -> Target:
    names = sorted({*gates, "measure", "reset", "delay"})
    target = Target.from_configuration(names, coupling_map=coupling_map)
    add_control_flow(target)
    return target
