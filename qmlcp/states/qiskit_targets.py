"""Qiskit's states and circuits as targets. Clifford circuits may be of any width."""

from collections.abc import Iterator, Sequence
from functools import reduce
from typing import Any

import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit import Gate
from qiskit.exceptions import QiskitError
from qiskit.quantum_info import Clifford, DensityMatrix, Pauli, StabilizerState, Statevector

from qmlcp.errors import InputError
from qmlcp.states.targets import MAX_MATRIX_QUBITS, MAX_VECTOR_QUBITS, Target

_IDLE = ("barrier", "delay")


class StabilizerTarget(Target):
    """The state that a Clifford operation makes from |0...0>."""

    def __init__(self, clifford: Clifford) -> None:
        self.num_qubits = clifford.num_qubits
        self._clifford = clifford

    def reduced(self, qubits: Sequence[int]) -> np.ndarray:
        if len(qubits) == self.num_qubits:
            return Statevector(self._clifford.to_circuit()).data
        generators = [Pauli(label) for label in self._clifford.to_labels(mode="S")]
        state = np.eye(1 << len(qubits), dtype=complex) / 2 ** len(qubits)
        for factors in self._subgroup(qubits):
            product = reduce(Pauli.dot, [g for j, g in enumerate(generators) if factors >> j & 1])
            kept = Pauli((product.z[list(qubits)], product.x[list(qubits)], product.phase))
            state += kept.to_matrix(sparse=True) @ state
        return state

    def _purity(self, qubits: tuple[int, ...]) -> float:
        return 2.0 ** (len(self._subgroup(qubits)) - len(qubits))

    def _subgroup(self, qubits: Sequence[int]) -> list[int]:
        """A basis of the products of generators that act only on ``qubits``, as bit masks."""
        size = self.num_qubits
        outside = np.delete(self._clifford.stab, [*qubits, *(size + q for q in qubits), -1], axis=1)
        pivots: dict[int, int] = {}
        found = []
        for j, bits in enumerate(outside):
            row = int.from_bytes(np.packbits(bits).tobytes()) << size | 1 << j
            while row.bit_length() in pivots:
                row ^= pivots[row.bit_length()]
            if row >> size:
                pivots[row.bit_length()] = row
            else:
                found.append(row)
        return found


def from_qiskit(state: Any) -> Target | np.ndarray:
    """A stabilizer target, or the array of any other state."""
    if isinstance(state, QuantumCircuit):
        state = _prepared(state)
    if isinstance(state, StabilizerState):
        return StabilizerTarget(state.clifford)
    if not isinstance(state, Statevector | DensityMatrix):
        raise InputError(
            "the target state must be a Statevector, DensityMatrix, StabilizerState, "
            f"QuantumCircuit, array or simulated state, got {type(state).__name__}"
        )
    return state.data


def _prepared(circuit: QuantumCircuit) -> Statevector | DensityMatrix | StabilizerState:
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
    if layout is not None:
        circuit = _in_logical_order(circuit, layout.final_index_layout())
    mixes = _mixes(circuit)
    limit = MAX_MATRIX_QUBITS if mixes else MAX_VECTOR_QUBITS
    if not mixes and circuit.num_qubits > MAX_MATRIX_QUBITS:
        try:
            return StabilizerState(Clifford(circuit))
        except QiskitError:
            pass
    if circuit.num_qubits > limit:
        raise InputError(
            f"the target circuit has {circuit.num_qubits} qubits; past {limit} it may hold only "
            "Clifford gates"
        )
    try:
        return DensityMatrix(circuit) if mixes else Statevector(circuit)
    except QiskitError as error:
        raise InputError(f"the target circuit cannot be simulated: {error.message}") from error


def _in_logical_order(circuit: QuantumCircuit, logical: Sequence[int]) -> QuantumCircuit:
    """A transpiled circuit on the qubits that ``measure`` reads, in the record's order."""
    result = QuantumCircuit([circuit.qubits[qubit] for qubit in logical])
    kept = set(result.qubits)
    for instruction in circuit.data:
        if instruction.name in _IDLE:
            continue
        if not kept.issuperset(instruction.qubits):
            raise InputError(
                "the target circuit was routed through qubits that are not its own; give it as it "
                "was before transpiling"
            )
        result.append(instruction)
    return result


def _mixes(circuit: QuantumCircuit) -> bool:
    """Whether it has a channel, or a reset of which Statevector would follow one branch."""
    used: set[Any] = set()
    for name, qubits in _flattened(circuit, circuit.qubits):
        if name == "kraus" or (name == "reset" and used.intersection(qubits)):
            return True
        if name not in ("reset", *_IDLE):
            used.update(qubits)
    return False


def _flattened(circuit: QuantumCircuit, outer: Sequence[Any]) -> Iterator[tuple[str, list[Any]]]:
    """The name and the qubits of each instruction, looking inside all that are not gates."""
    places = dict(zip(circuit.qubits, outer, strict=True))
    for instruction in circuit.data:
        operation, qubits = instruction.operation, [places[qubit] for qubit in instruction.qubits]
        if isinstance(operation, Gate) or getattr(operation, "definition", None) is None:
            yield instruction.name, qubits
        else:
            yield from _flattened(operation.definition, qubits)
