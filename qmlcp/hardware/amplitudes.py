"""Gates for ``initialize`` and ``prepare_state`` that are known to make the amplitudes given."""

import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit import CircuitInstruction, Gate, Instruction, Qubit
from qiskit.circuit.library import Initialize, StatePreparation

from qmlcp.errors import InputError
from qmlcp.states.from_qiskit import circuit_state, schmidt_gates, synthesised

_TOLERANCE = 1e-8


def with_checked_amplitudes(
    circuit: QuantumCircuit, *, exact: bool, used: set[Qubit] | None = None
) -> QuantumCircuit:
    """``circuit`` with gates in place of each state that it gives by its amplitudes.

    Args:
        exact: whether the device runs any unitary, so that nothing need be synthesised.
        used: the qubits that have left |0>. On those a preparation names no state.
    """
    if not any(map(_may_prepare, circuit.data)):
        return circuit
    checked, used = circuit.copy_empty_like(), set(used or ())
    for item in circuit.data:
        operation = item.operation
        if item.is_control_flow():
            blocks = [
                with_checked_amplitudes(block, exact=exact, used=set(block.qubits))
                for block in operation.blocks
            ]
            checked.append(item.replace(operation=operation.replace_blocks(blocks)))
        elif (gates := _replacement(item, exact, used)) is not None:
            checked.compose(gates, item.qubits, item.clbits or None, inplace=True)
        else:
            checked.append(item)
        if item.name not in ("barrier", "delay"):
            (used.difference_update if item.name == "reset" else used.update)(item.qubits)
    return checked


def _may_prepare(item: CircuitInstruction) -> bool:
    if item.is_standard_gate():
        return False
    operation = item.operation
    composite = type(operation) in (Gate, Instruction) and operation.definition is not None
    return (
        composite or item.is_control_flow() or isinstance(operation, Initialize | StatePreparation)
    )


def _replacement(item: CircuitInstruction, exact: bool, used: set[Qubit]) -> QuantumCircuit | None:
    operation = item.operation
    if isinstance(operation, StatePreparation):
        by_amplitudes = item.name == "state_preparation" and len(item.params) == 2 ** len(
            item.qubits
        )
        return _gates(operation, exact) if by_amplitudes and used.isdisjoint(item.qubits) else None
    if not _may_prepare(item):
        return None
    inner = operation.definition
    inside = {own for own, outer in zip(inner.qubits, item.qubits, strict=True) if outer in used}
    checked = with_checked_amplitudes(inner, exact=exact, used=inside)
    return None if checked is inner or checked == inner else checked


def _gates(preparation: StatePreparation, exact: bool) -> QuantumCircuit:
    """Qiskit's synthesis where it is right. It fails on some vectors with tiny entries."""
    vector, wires = np.array(preparation.params, complex), range(preparation.num_qubits)

    def fidelity(gates: QuantumCircuit) -> float:
        return float(abs(np.vdot(vector, circuit_state(gates).reduced(wires))) ** 2)

    if not exact and fidelity(gates := synthesised(preparation)) > 1 - _TOLERANCE:
        return gates
    gates = QuantumCircuit(len(wires))
    for gate, on in schmidt_gates(vector, wires):
        gates.append(gate, on)
    if not exact and (found := fidelity(gates := synthesised(gates.to_gate()))) <= 1 - _TOLERANCE:
        raise InputError(
            f"the gates found for a state given by its amplitudes reach a fidelity of only "
            f"{found:.8f}; round its tiny amplitudes to 0, or give the gates yourself"
        )
    return gates
