"""The gates to compile to on a simulator, chosen so that its noise meets them.

Aer attaches noise to a gate by its label or name, and runs any other gate ideally.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING

import qiskit
from qiskit import QuantumCircuit
from qiskit.circuit import CONTROL_FLOW_OP_NAMES, Instruction, get_control_flow_name_mapping
from qiskit.circuit.library import get_standard_gate_name_mapping
from qiskit.transpiler import CouplingMap, Target

from qmlcp.errors import InputError
from qmlcp.hardware.aer_tables import EVERYWHERE, gate_errors

if TYPE_CHECKING:
    from qiskit_aer.noise import NoiseModel

# There is no Ry here, so that Pauli settings stay within Aer's stabilizer method.
_ONE_QUBIT = {"id", "x", "y", "z", "h", "s", "sdg", "t", "tdg", "sx", "sxdg", "rz"}
_TWO_QUBIT = {"cx", "cz", "ecr", "swap", "cp", "rxx", "ryy", "rzz"}
_Z_ROTATIONS = {"rz", "p", "u1"}
# With Z rotations, any one of these makes every gate on as many qubits.
_ONE_QUBIT_GENERATORS = {"sx", "sxdg", "h", "rx", "ry", "r", "u", "u2", "u3"}
_TWO_QUBIT_GENERATORS = {"cx", "cz", "ecr", "iswap", "cp", "crz", "rxx", "ryy", "rzz", "rzx"}
_CHANNELS = ("quantum_channel", "kraus", "superop")
# Before 2.5 the transpiler panics on a target that has "unitary", so they are synthesised there.
_KEEPS_UNITARIES = tuple(map(int, qiskit.__version__.split(".")[:2])) >= (2, 5)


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
    if "unitary" in widths or (_KEEPS_UNITARIES and not (widths or coupling_map)):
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


def check_pairs(
    circuits: Iterable[QuantumCircuit], noise: NoiseModel | None, target: Target
) -> None:
    """Refuse a gate that slips past a model which lists its noise pair by pair.

    A model that names one pair singles it out, and leaves the others ideal on purpose. One that
    names several may be a device's, and only a coupling map tells which other pairs exist.
    """
    listed = {name: on for name, on in gate_errors(noise).items() if EVERYWHERE not in on}
    pairs = {frozenset(on) for errors in listed.values() for on in errors if len(on) > 1}
    for circuit in circuits if pairs else ():
        for name, qubits in entanglers(circuit, range(circuit.num_qubits)):
            if name not in listed or qubits in listed[name]:
                continue
            fault = f"{name} on qubits {list(qubits)} would run without noise"
            if frozenset(qubits) in pairs:
                raise InputError(
                    f"{fault}, though the model has noise there in the other direction or on "
                    "another gate; add its error to the model, or pass the device itself"
                )
            if len(pairs) > 1 and not target.num_qubits:
                raise InputError(
                    f"{fault}, because the model lacks that pair; pass the device itself, or give "
                    "AerSimulator a coupling_map: the device's, or one with the ideal pairs too"
                )


def noisy_gates(noise: NoiseModel | None) -> dict[str, int]:
    """The number of qubits of each gate name or label that carries noise."""
    widths = {name: next(iter(on.values())).num_qubits for name, on in gate_errors(noise).items()}
    return {name: widths[name] for name in widths.keys() - {"measure", "reset", "delay"}}


def has_only_ry(target: Target) -> bool:
    """Whether Ry is the one gate of ``target`` that tilts a qubit by any angle."""
    return _ONE_QUBIT_GENERATORS.intersection(target) == {"ry"}


def restricted(target: Target, keep: Callable[[tuple[int, ...]], bool]) -> Target:
    """The instructions of ``target`` on the groups of qubits that ``keep`` accepts."""
    part = Target(
        num_qubits=target.num_qubits, dt=target.dt, qubit_properties=target.qubit_properties
    )
    for name, places in target.items():
        if kept := {place: item for place, item in places.items() if place and keep(place)}:
            part.add_instruction(target.operation_from_name(name), kept, name=name)
    return part


def pair_errors(target: Target) -> dict[tuple[str, tuple[int, ...]], float | None]:
    """The error that a device lists for each two-qubit gate, by its name and qubits."""
    return {
        (name, place): properties and properties.error
        for name, places in target.items()
        for place, properties in places.items()
        if place and len(place) == 2
    }


def qubit_error(target: Target, name: str, qubit: int) -> float:
    """The error that a device lists for an instruction on one qubit, or 0."""
    return getattr(target.get(name, {}).get((qubit,)), "error", None) or 0.0


def add_control_flow(target: Target) -> None:
    """Let ``target`` run branches and loops."""
    for name, kind in get_control_flow_name_mapping().items():
        target.add_instruction(kind, name=name)


def entanglers(
    circuit: QuantumCircuit, physical: Iterable[int]
) -> Iterator[tuple[str, tuple[int, ...]]]:
    """The name that Aer looks up, and the qubits, of each gate on several, inside branches too."""
    index = dict(zip(circuit.qubits, physical, strict=True))
    for item in circuit.data:
        qubits = tuple(index[qubit] for qubit in item.qubits)
        if item.is_control_flow():
            for block in item.operation.blocks:
                yield from entanglers(block, qubits)
        elif len(qubits) > 1 and item.name != "barrier":
            yield item.label or item.name, qubits


def _target(gates: Iterable[str], coupling_map: CouplingMap | None) -> Target:
    names = sorted({*gates, "measure", "reset", "delay"})
    target = Target.from_configuration(names, coupling_map=coupling_map)
    add_control_flow(target)
    return target
