"""Qiskit's circuits and states as States."""

from collections.abc import Hashable, Iterator, Sequence

import numpy as np
import stim
from qiskit import QuantumCircuit, quantum_info, transpile
from qiskit.circuit import CircuitInstruction, Gate, Operation
from qiskit.circuit.library import CXGate, UnitaryGate
from qiskit.exceptions import QiskitError

from qmlcp.errors import InputError
from qmlcp.states.circuits import CircuitState
from qmlcp.states.limits import MAX_CHANNEL_QUBITS, MAX_MATRIX_QUBITS, check_qubits
from qmlcp.states.stabilizer import StabilizerState
from qmlcp.states.state import State
from qmlcp.states.steps import Process, Step

# Their matrices are exact, where their definitions are syntheses or product formulas.
_BY_MATRIX = ("unitary", "PauliEvolution", "hamiltonian")

_Placed = tuple[Operation, Sequence[int]]


def from_qiskit(state: object) -> State | np.ndarray:
    """The State of a circuit or of a stabilizer state, or the array of a dense state."""
    if isinstance(state, QuantumCircuit):
        try:
            return _circuit_state(state)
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
            f"QuantumCircuit, array or simulated state, got {type(state).__name__}"
        )
    return state.data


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
        return Process(quantum_info.Operator(operation).data)
    check_qubits(operation.num_qubits, MAX_CHANNEL_QUBITS, "a channel")
    return Process(None, quantum_info.PTM(operation).data.real)


def _circuit_state(circuit: QuantumCircuit) -> CircuitState:
    if circuit.parameters:
        raise InputError(
            f"the target circuit has the unbound parameter {circuit.parameters[0].name}; "
            "call assign_parameters first"
        )
    layout, circuit = circuit.layout, circuit.remove_final_measurements(inplace=False)
    if any(instruction.clbits for instruction in circuit.data):
        raise InputError(
            "the target circuit measures before its end, so it prepares no single state; pass "
            "the state as a Statevector or DensityMatrix"
        )
    own = range(circuit.num_qubits) if layout is None else layout.final_index_layout()
    wires = np.argsort([*own, *sorted(set(range(circuit.num_qubits)) - set(own))]).tolist()
    placed = list(_flattened(circuit, wires, set()))
    if not all(isinstance(operation, Gate) for operation, _ in placed):
        placed = [part for item in placed for part in _narrow(*item)]
    known: dict[Hashable, Process] = {}
    steps = [Step(process_of(CircuitInstruction(op), known), tuple(on)) for op, on in placed]
    return CircuitState(steps, range(len(own)))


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
            yield from _preparation(np.array(operation.params, complex), on)
        elif instruction.is_standard_gate() or name in (*_BY_MATRIX, "reset", "kraus"):
            yield operation, on
        else:
            inner = getattr(operation, "definition", None)
            yield from _flattened(_synthesised(operation) if inner is None else inner, on, used)
            continue
        (used.difference_update if name == "reset" else used.update)(on)


def _preparation(vector: np.ndarray, wires: Sequence[int]) -> Iterator[_Placed]:
    """Gates that make ``vector`` by its Schmidt form, since Qiskit's synthesis can miss it."""
    if len(wires) == 1:
        a, b = vector / np.linalg.norm(vector)
        yield UnitaryGate([[a, -b.conj()], [b, a.conj()]], check_input=False), wires
        return
    low, high = wires[: len(wires) // 2], wires[len(wires) // 2 :]
    of_high, weights, of_low = np.linalg.svd(vector.reshape(-1, 2 ** len(low)))
    yield from _preparation(weights, low)
    yield from ((CXGate(), pair) for pair in zip(low, high, strict=False))
    yield UnitaryGate(of_low.T, check_input=False), low
    yield UnitaryGate(of_high, check_input=False), high


def _narrow(operation: Operation, wires: Sequence[int]) -> Iterator[_Placed]:
    """A gate in parts that are narrow enough to act on a mixed state."""
    if len(wires) <= MAX_CHANNEL_QUBITS or not isinstance(operation, Gate):
        yield operation, wires
    else:
        exact = UnitaryGate(_new_process(operation).unitary)
        yield from _flattened(_synthesised(exact), wires, set())


def _synthesised(operation: Operation) -> QuantumCircuit:
    alone = QuantumCircuit(operation.num_qubits)
    alone.append(operation, alone.qubits)
    options = {"optimization_level": 0, "qubits_initially_zero": False}
    return transpile(alone, basis_gates=["u", "cx"], **options)
