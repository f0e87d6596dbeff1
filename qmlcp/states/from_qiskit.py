"""Qiskit's circuits and states as States."""

import hashlib
from collections.abc import Hashable, Iterator, Sequence
from contextlib import suppress
from functools import cache

import numpy as np
import stim
from qiskit import QuantumCircuit, quantum_info, transpile
from qiskit.circuit import CircuitInstruction, Gate, Operation
from qiskit.circuit.library import CXGate, UnitaryGate
from qiskit.exceptions import QiskitError

from qmlcp.errors import InputError
from qmlcp.records.seeds import rounded_bytes
from qmlcp.states.circuits import CircuitState
from qmlcp.states.limits import MAX_CHANNEL_QUBITS, MAX_MATRIX_QUBITS, NotExact, check_qubits
from qmlcp.states.stabilizer import StabilizerState
from qmlcp.states.state import State
from qmlcp.states.steps import Process, Step

# Their matrices are exact, where their definitions are syntheses or product formulas.
_BY_MATRIX = ("unitary", "PauliEvolution", "hamiltonian")

# Their parameters say all about them.
_BY_PARAMETERS = ("unitary", "hamiltonian", "initialize", "state_preparation", "kraus")

_Placed = tuple[Operation, Sequence[int]]


def from_qiskit(state: object) -> State | np.ndarray:
    """The State of a circuit or of a stabilizer state, or the array of a dense state."""
    if isinstance(state, QuantumCircuit):
        try:
            return circuit_state(state)
        except QiskitError as error:
            raise InputError(f"the target circuit cannot be simulated: {error.message}") from error
    if isinstance(state, quantum_info.StabilizerState):
        c = state.clifford
        blocks = {"x2x": c.destab_x, "x2z": c.destab_z, "z2x": c.stab_x, "z2z": c.stab_z}
        return StabilizerState(
            stim.Tableau.from_numpy(**blocks, x_signs=c.destab_phase, z_signs=c.stab_phase)
        )
    if not isinstance(state, quantum_info.Statevector | quantum_info.DensityMatrix):
        raise InputError(
            "the target state must be a Statevector, DensityMatrix, StabilizerState, "
            f"QuantumCircuit, array or simulated state, got {type(state).__name__}; "
            "qmlcp.hardware.read_circuit reads a circuit's file"
        )
    return state.data


def circuit_digest(circuit: QuantumCircuit) -> str:
    """A SHA-256 of the gates that prepare the circuit's state, wire by wire.

    It ignores measurements, barriers, delays, names, and the order of gates on different wires.
    """
    own, wires = _wires(circuit)
    hashes = [str(wire).encode() for wire in range(len(wires))]

    rounded = cache(rounded_bytes)

    def mark(name: str, values: bytes, on: Sequence[int]) -> None:
        gate = hashlib.sha256(b" ".join([name.encode(), values, *(hashes[wire] for wire in on)]))
        for k, wire in enumerate(on):
            hashes[wire] = b"%b%d" % (gate.digest(), k)

    def add(part: QuantumCircuit, outer: Sequence[int]) -> None:
        places = dict(zip(part.qubits, outer, strict=True))
        for item in part.data:
            name, on = item.name, [places[qubit] for qubit in item.qubits]
            if item.is_standard_gate():
                mark(name, rounded(tuple(item.params)), on)
            elif name in _BY_PARAMETERS:
                labels = any(isinstance(value, str) for value in item.params[:1])
                mark(name, repr(item.params).encode() if labels else rounded_bytes(item.params), on)
            elif name in ("clifford", "annotated", "permutation"):
                add(synthesised(item.operation), on)
            elif (inner := getattr(item.operation, "definition", None)) is not None:
                add(inner, on)
            elif name not in ("measure", "barrier", "delay"):
                mark(name, b"", on)

    add(circuit, wires)
    return hashlib.sha256(b" ".join(hashes[:own])).hexdigest()


def process_of(instruction: CircuitInstruction, known: dict[Hashable, Process]) -> Process:
    """The process of an instruction. Equal ones share the entry in ``known``, and its matrices."""
    key: Hashable = (instruction.name, *instruction.params)
    if instruction.name == "kraus":
        key = tuple(matrix.tobytes() for matrix in instruction.params)
    elif not (instruction.is_standard_gate() or instruction.name in ("pauli", "reset")):
        return _new_process(instruction.operation)
    if key not in known:
        known[key] = _new_process(instruction.operation)
    return known[key]


def _new_process(operation: Operation) -> Process:
    if isinstance(operation, Gate):
        check_qubits(operation.num_qubits, MAX_MATRIX_QUBITS, f"one {operation.name} gate")
        return Process(operation.to_matrix())
    check_qubits(operation.num_qubits, MAX_CHANNEL_QUBITS, "a channel")
    return Process(None, quantum_info.PTM(operation).data.real)


def circuit_state(circuit: QuantumCircuit) -> CircuitState:
    """The state that a circuit prepares, on the user's own qubits if it is transpiled."""
    if circuit.parameters:
        raise InputError(
            f"the target circuit has the unbound parameter {circuit.parameters[0].name}; "
            "call assign_parameters first"
        )
    own, wires = _wires(circuit)
    given, circuit = circuit, circuit.remove_final_measurements(inplace=False)
    if any(instruction.clbits for instruction in circuit.data):
        raise InputError(
            "the target circuit measures before its end, so it prepares no single state; pass "
            "the state as a Statevector or DensityMatrix"
        )
    placed = list(_flattened(circuit, wires, set()))
    if not (unitary := all(isinstance(operation, Gate) for operation, _ in placed)):
        placed = [part for item in placed for part in _narrow(*item)]
    known: dict[Hashable, Process] = {}
    steps = [Step(process_of(CircuitInstruction(op), known), tuple(on)) for op, on in placed]
    state = CircuitState(steps, range(own))
    routed = sorted({wire for _, on in placed for wire in on if wire >= own})
    if unitary and not state.pure and _end_in_zero(steps, own, routed):
        state = CircuitState(steps, range(own), ancillas=routed)
    state.digest = circuit_digest(given)
    # Qiskit names a circuit after a counter, unless the user does.
    if not given.name.startswith("circuit-"):
        state.name = given.name
    return state


def _end_in_zero(steps: Sequence[Step], own: int, ancillas: Sequence[int]) -> bool:
    """Whether the wires that a circuit borrows are given back, as those of routing are."""
    state = CircuitState(steps, [*range(own), *ancillas])
    with suppress(NotExact):
        return all(state.pauli_tensor([k])[3] > 1 - 1e-9 for k in range(own, state.num_qubits))
    return False


def _wires(circuit: QuantumCircuit) -> tuple[int, list[int]]:
    """How many qubits are the user's, and the wire of each: the user's first, as they end up."""
    everything = range(circuit.num_qubits)
    own = everything if circuit.layout is None else circuit.layout.final_index_layout()
    return len(own), np.argsort([*own, *sorted(set(everything) - set(own))]).tolist()


def _flattened(circuit: QuantumCircuit, wires: Sequence[int], used: set[int]) -> Iterator[_Placed]:
    """The gates and channels that act, inside composite ones too. ``used`` has left |0>."""
    places = dict(zip(circuit.qubits, wires, strict=True))
    for instruction in circuit.data:
        name, operation = instruction.name, instruction.operation
        on = [places[qubit] for qubit in instruction.qubits]
        fresh = used.isdisjoint(on)
        if name in ("barrier", "delay") or not on or (name == "reset" and fresh):
            continue
        if name == "state_preparation" and fresh and len(operation.params) == 2 ** len(on):
            yield from schmidt_gates(np.array(operation.params, complex), on)
        elif instruction.is_standard_gate() or name in (*_BY_MATRIX, "reset", "kraus"):
            yield operation, on
        else:
            inner = getattr(operation, "definition", None)
            yield from _flattened(synthesised(operation) if inner is None else inner, on, used)
            continue
        (used.difference_update if name == "reset" else used.update)(on)


def schmidt_gates(vector: np.ndarray, wires: Sequence[int]) -> Iterator[_Placed]:
    """Gates that make ``vector`` by its Schmidt form, since Qiskit's synthesis can miss it."""
    if len(wires) == 1:
        a, b = vector / np.linalg.norm(vector)
        yield UnitaryGate([[a, -b.conj()], [b, a.conj()]], check_input=False), wires
        return
    low, high = wires[: len(wires) // 2], wires[len(wires) // 2 :]
    of_high, weights, of_low = np.linalg.svd(vector.reshape(-1, 2 ** len(low)))
    yield from schmidt_gates(weights, low)
    yield from ((CXGate(), pair) for pair in zip(low, high, strict=False))
    yield UnitaryGate(of_low.T, check_input=False), low
    yield UnitaryGate(of_high, check_input=False), high


def _narrow(operation: Operation, wires: Sequence[int]) -> Iterator[_Placed]:
    """A gate in parts that are narrow enough to act on a mixed state."""
    if len(wires) <= MAX_CHANNEL_QUBITS or not isinstance(operation, Gate):
        yield operation, wires
    else:
        exact = UnitaryGate(_new_process(operation).unitary)
        yield from _flattened(synthesised(exact), wires, set())


def synthesised(operation: Operation) -> QuantumCircuit:
    """The operation in U and CX gates, as Qiskit makes it."""
    alone = QuantumCircuit(operation.num_qubits)
    alone.append(operation, alone.qubits)
    options = {"optimization_level": 0, "qubits_initially_zero": False}
    return transpile(alone, basis_gates=["u", "cx"], **options)
