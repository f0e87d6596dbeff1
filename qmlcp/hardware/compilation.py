"""From logical circuits to a device's own instructions on its physical qubits."""

import copy
from collections.abc import Collection, Sequence, Set
from contextlib import suppress
from functools import cache, partial
from typing import NamedTuple

import numpy as np
from qiskit import ClassicalRegister, QuantumCircuit
from qiskit.circuit import (
    Barrier,
    CircuitInstruction,
    EquivalenceLibrary,
    Gate,
    Instruction,
    Parameter,
    SessionEquivalenceLibrary,
)
from qiskit.circuit.library import RXGate, UnitaryGate
from qiskit.exceptions import QiskitError
from qiskit.primitives import DataBin, StatevectorSampler
from qiskit.quantum_info import Operator
from qiskit.transpiler import (
    PassManager,
    StagedPassManager,
    Target,
    generate_preset_pass_manager,
    passes,
)

from qmlcp import files
from qmlcp.errors import InputError
from qmlcp.hardware.amplitudes import with_checked_amplitudes
from qmlcp.hardware.circuits import FileLayout, logical_qubits, rewritten, used_qubits
from qmlcp.hardware.devices import Device
from qmlcp.hardware.gate_sets import entanglers, has_only_ry, noisy_gates, restricted
from qmlcp.hardware.lines import chain_order, find_line
from qmlcp.hardware.timing import with_aligned_delays, with_idle_time
from qmlcp.records import Subsystem, subsystem_qubits

REGISTER = "qmlcp"
"""The classical register that receives the randomized measurement."""

_LABELLED = "labelled:"
_UNKNOWN_TO_AER = {"iswap", "xx_plus_yy", "xx_minus_yy", "dcx", "ch", "cs", "csdg"}


class Placed(NamedTuple):
    """A device circuit without final measurements, and the physical qubits to measure after it."""

    circuit: QuantumCircuit
    qubits: tuple[int, ...]


def compile_preparation(
    circuit: QuantumCircuit,
    device: Device,
    qubits: Subsystem = None,
    layout: Sequence[int] | None = None,
    optimization_level: int | None = None,
) -> Placed:
    """Transpile a state preparation, unless the user has already done so for this device."""
    if optimization_level not in (None, 0, 1, 2, 3):
        raise InputError(f"optimization_level must be 0, 1, 2 or 3, got {optimization_level!r}")
    _check_registers(circuit)
    logical = logical_qubits(circuit)
    with files.naming("qubits"):
        measured = [logical[qubit] for qubit in subsystem_qubits(qubits, len(logical))]
    if circuit.layout is not None:
        if layout is not None and not isinstance(circuit.layout, FileLayout):
            raise InputError("the circuit is already transpiled and has a layout; pass no other")
        if layout is None and unsupported(circuit, device.target) is None:
            return _finished(_narrowed(circuit), measured, device, fresh=True)
        # A layout places either all the wires of a file, or those that are in use.
        if device.target.num_qubits if layout is None else len(layout) != circuit.num_qubits:
            used = sorted(set(measured).union(*used_qubits(circuit)))
            circuit, measured = _narrowed(circuit, used), [used.index(q) for q in measured]
        else:
            circuit = _narrowed(circuit)
    width = device.target.num_qubits
    if width and circuit.num_qubits > width:
        raise InputError(f"the circuit has {circuit.num_qubits} qubits, {device.name} only {width}")
    if layout is not None:
        with files.naming("layout"):
            layout = subsystem_qubits(layout, width or 2**12)
        if len(layout) != circuit.num_qubits:
            raise InputError(
                f"layout must name one physical qubit for each of the circuit's "
                f"{circuit.num_qubits}, got {len(layout)}"
            )
    circuit = with_checked_amplitudes(circuit, exact=device.ideal and "unitary" in device.target)
    return place(circuit, measured, device, layout, optimization_level, fresh=True)


def place(
    circuit: QuantumCircuit,
    measured: Sequence[int],
    device: Device,
    layout: Sequence[int] | None,
    optimization_level: int | None = None,
    *,
    fresh: bool = False,
) -> Placed:
    """Transpile ``circuit``, and follow the qubits in ``measured`` to where they end up.

    ``fresh`` says that nothing runs before it.
    """
    circuit, target = _protect_labels(circuit, device)
    if not target.num_qubits and layout is not None:
        # Without a coupling map the transpiler has no physical qubits to choose from.
        circuit = QuantumCircuit(max(layout) + 1).compose(circuit, layout)
        measured, layout = [layout[qubit] for qubit in measured], None
    # The measurements steer the layout to good readout and show where routing leaves each qubit.
    # The barrier keeps the transpiler from deleting the phases before them.
    probe = with_aligned_delays(circuit, target).copy()
    probe.add_register(register := ClassicalRegister(len(measured), REGISTER))
    probe.barrier(measured)
    probe.measure(measured, register)
    compiled = _transpiled(probe, device, target, layout, optimization_level)
    if layout is None and _was_routed(compiled) and (order := chain_order(circuit)):
        # The transpiler gives up its search for a long line, and routes with SWAPs instead.
        with suppress(InputError):
            if line := find_line(target, len(order), device.name):
                layout = [line[position] for position in np.argsort(order)]
                compiled = _transpiled(probe, device, target, layout, optimization_level)
    if fault := unsupported(compiled, target):
        raise InputError(f"{device.name} does not support {fault}, which the transpiler left in")
    bits = {bit: index for index, bit in enumerate(register)}
    ends = [0] * len(measured)
    for position, instruction in reversed(list(enumerate(compiled.data))):
        if instruction.name == "measure" and instruction.clbits[0] in bits:
            ends[bits[instruction.clbits[0]]] = compiled.find_bit(instruction.qubits[0]).index
            del compiled.data[position]
    return _finished(compiled, ends, device, fresh=fresh)


def joined(preparation: QuantumCircuit | None, readout: Placed) -> QuantumCircuit:
    """The circuit to submit: the preparation if any, the readout, and the measurements."""
    width = max(readout.circuit.num_qubits, preparation.num_qubits if preparation else 0)
    circuit = QuantumCircuit(width)
    circuit.add_register(register := ClassicalRegister(len(readout.qubits), REGISTER))
    if preparation is not None:
        circuit.add_bits([bit for bit in preparation.clbits if bit not in register])
        for other in preparation.cregs:
            if other != register:
                circuit.add_register(other)
        for variable in preparation.iter_declared_vars():
            circuit.add_uninitialized_var(variable)
        for stretch in preparation.iter_declared_stretches():
            circuit.add_stretch(stretch)
        # Qiskit's compose panics on a circuit from which classical bits were once removed.
        wires = dict(zip(preparation.qubits, circuit.qubits, strict=False))
        for item in preparation.data:
            circuit.append(item.replace(qubits=[wires[qubit] for qubit in item.qubits]), copy=False)
    circuit.compose(readout.circuit, range(readout.circuit.num_qubits), register, inplace=True)
    circuit.measure(readout.qubits, register)
    return circuit


def unsupported(
    circuit: QuantumCircuit, target: Target, physical: Sequence[int] | None = None
) -> str | None:
    """The first instruction that ``target`` cannot run, in words, or None if it runs them all."""
    if physical is None:
        if target.num_qubits and circuit.num_qubits > target.num_qubits:
            return f"{circuit.num_qubits} qubits"
        physical = range(circuit.num_qubits)
    index = dict(zip(circuit.qubits, physical, strict=True))
    supported = cache(target.instruction_supported)
    for instruction in circuit.data:
        name, qubits = instruction.name, tuple(index[qubit] for qubit in instruction.qubits)
        if name == "barrier":
            continue
        if not supported(name, qubits):
            return f"{name} on qubits {list(qubits)}"
        if target.gate_has_angle_bounds(name) and not (
            instruction.is_parameterized() or target.supported_angle_bound(name, instruction.params)
        ):
            return f"{name} with the angles {instruction.params}"
        for block in instruction.operation.blocks if instruction.is_control_flow() else ():
            if fault := unsupported(block, target, qubits):
                return fault
    return None


def _transpiled(
    circuit: QuantumCircuit,
    device: Device,
    target: Target,
    layout: Sequence[int] | None,
    level: int | None,
) -> QuantumCircuit:
    avoided = device.dead_pairs
    if layout is not None:
        # A gate that the user put on such a pair stays there, to be refused if it is the dead one.
        avoided -= {frozenset(on) for _, on in entanglers(circuit, layout)}
    built = device.transpilers if target is device.target else {}
    try:
        if (key := (layout and tuple(layout), level, avoided)) not in built:
            built[key] = _transpiler(target, layout, level, avoided)
        return built[key].run(circuit)
    except QiskitError as error:
        cause = error.message.split(". ")[0]
        where = f"{device.name}, without its dead couplers" if avoided else device.name
        raise InputError(f"cannot transpile the circuit for {where}: {cause:.300}") from error


def _transpiler(
    target: Target, layout: Sequence[int] | None, level: int | None, avoided: Set[frozenset[int]]
) -> StagedPassManager:
    """Qiskit's preset of that level. The default merges gates on one qubit, and no others."""
    preset = partial(
        generate_preset_pass_manager, initial_layout=layout and list(layout), seed_transpiler=0
    )
    manager = preset(level or 0, target=target)
    if has_only_ry(target):
        manager.pre_translation = _translation_to_ry(target)
    if not target.num_qubits:
        return manager
    if level is None:
        manager.optimization = PassManager(passes.Optimize1qGatesDecomposition(target=target))
    if level is None or avoided:
        # Levels 0 and 1 take the device's first qubits if the circuit fits, however poor they are.
        errors = {getattr(item, "error", None) for item in target.get("measure", {}).values()}
        choosy = layout is None and (len(errors) > 1 or avoided)
        working = restricted(target, lambda on: frozenset(on) not in avoided) if avoided else target
        placer = preset(max(level or 0, 2 if choosy else 1), target=working)
        manager.layout, manager.routing = placer.layout, placer.routing
    return manager


def _was_routed(circuit: QuantumCircuit) -> bool:
    moved = circuit.layout and circuit.layout.routing_permutation()
    return bool(moved) and moved != sorted(moved)


def _finished(
    circuit: QuantumCircuit, measured: Sequence[int], device: Device, *, fresh: bool
) -> Placed:
    """A device circuit that avoids dead couplers, as it is to be run or simulated."""
    for gate in entanglers(circuit, range(circuit.num_qubits)) if device.dead_gates else ():
        if gate in device.dead_gates:
            raise InputError(
                f"the layout needs {gate[0]} on qubits {list(gate[1])}, a coupler of {device.name} "
                "that is out of order (its error is 1); choose other qubits, or leave the layout "
                "to qmlcp"
            )
    if device.idles:
        circuit = with_idle_time(circuit, device.target, measured, fresh=fresh)
    return Placed(_as_aer_runs(circuit, device), tuple(measured))


def _translation_to_ry(target: Target) -> PassManager:
    """Qiskit has no rule that makes the other one-qubit gates from Ry and Rz."""
    rule = QuantumCircuit(1)
    rule.rz(np.pi / 2, 0)
    rule.ry(angle := Parameter("angle"), 0)
    rule.rz(-np.pi / 2, 0)
    library = EquivalenceLibrary(base=SessionEquivalenceLibrary)
    library.add_equivalence(RXGate(angle), rule)
    gates = list(target.operation_names)
    unroll = passes.HighLevelSynthesis(basis_gates=gates, equivalence_library=library)
    translate = passes.BasisTranslator(library, gates)
    return PassManager([passes.UnitarySynthesis(gates), unroll, translate])


def _check_registers(circuit: QuantumCircuit) -> None:
    for register in circuit.cregs:
        # A sampler finds this out only after it has run the job.
        if register.name == REGISTER or hasattr(DataBin, register.name):
            raise InputError(f"the register name {register.name!r} is reserved; rename it")


def _narrowed(circuit: QuantumCircuit, keep: Collection[int] | None = None) -> QuantumCircuit:
    """``circuit`` without its layout, on the qubits in ``keep``, and with barriers on used ones."""
    used = {circuit.qubits[qubit] for group in used_qubits(circuit) for qubit in group}
    qubits = circuit.qubits if keep is None else [circuit.qubits[qubit] for qubit in keep]
    result = QuantumCircuit(list(qubits), circuit.clbits, *circuit.cregs)
    for instruction in circuit.data:
        if instruction.name != "barrier":
            result.append(instruction)
        elif spanned := [qubit for qubit in instruction.qubits if qubit in used]:
            result.append(Barrier(len(spanned)), spanned)
    return result


def _protect_labels(circuit: QuantumCircuit, device: Device) -> tuple[QuantumCircuit, Target]:
    """Make each gate whose label carries noise a native gate, which the transpiler leaves whole."""
    noisy = noisy_gates(device.noise)
    labelled = [i for i, item in enumerate(circuit.data) if item.label in noisy]
    if not labelled:
        return circuit, device.target
    circuit, target = circuit.copy(), copy.deepcopy(device.target)
    for position in labelled:
        instruction = circuit.data[position]
        gate = Gate(_LABELLED + instruction.label, len(instruction.qubits), [])
        gate.definition = QuantumCircuit(gate.num_qubits).compose(instruction.operation)
        circuit.data[position] = instruction.replace(operation=gate)
        if gate.name not in target:
            target.add_instruction(Instruction, name=gate.name)
    return circuit, target


def _as_aer_runs(circuit: QuantumCircuit, device: Device) -> QuantumCircuit:
    """Label each gate with the name that its noise has; any other label would hide that noise."""
    if not device.local or isinstance(device.route, StatevectorSampler):
        return circuit
    noisy = noisy_gates(device.noise)

    def labelled(item: CircuitInstruction) -> CircuitInstruction:
        if item.name in _UNKNOWN_TO_AER or item.name.startswith(_LABELLED):
            matrix, label = Operator(item.operation).data, item.name.removeprefix(_LABELLED)
            return item.replace(operation=UnitaryGate(matrix, label, check_input=False))
        if item.label not in (None, *noisy) and isinstance(item.operation, Gate):
            operation = item.operation.to_mutable()
            operation.label = None
            return item.replace(operation=operation)
        return item

    return rewritten(circuit, labelled)
