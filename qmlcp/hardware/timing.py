"""Delays that a device can run, and the time that its qubits spend waiting for each other."""

import math
from collections import defaultdict
from collections.abc import Collection

from qiskit import QuantumCircuit
from qiskit.circuit import Bit, CircuitInstruction, Delay
from qiskit.transpiler import Target
from qiskit.utils import apply_prefix

from qmlcp.hardware.circuits import rewritten


def with_aligned_delays(circuit: QuantumCircuit, target: Target) -> QuantumCircuit:
    """``circuit`` with each delay rounded to the nearest length that the device's clock allows."""
    if not target.dt or not ("delay" in circuit.count_ops() or circuit.has_control_flow_op()):
        return circuit
    step = math.lcm(target.pulse_alignment or 1, target.acquire_alignment or 1)

    def aligned(item: CircuitInstruction) -> CircuitInstruction:
        if item.name != "delay" or item.operation.unit == "expr":
            return item
        ticks = step * round(_delay_ticks(item.operation, target.dt) / step)
        return item.replace(operation=Delay(ticks))

    return rewritten(circuit, aligned)


def with_idle_time(
    circuit: QuantumCircuit, target: Target, measured: Collection[int], *, fresh: bool
) -> QuantumCircuit:
    """A device circuit with a delay wherever a qubit waits, since Aer lets it decay only there.

    Each instruction runs as late as possible, as on IBM's devices. A branch counts as instant.

    Args:
        measured: the qubits that matter after their last gate.
        fresh: whether the qubits begin in |0>, in which they wait at no cost.
    """
    index = {qubit: i for i, qubit in enumerate(circuit.qubits)}
    needed = {circuit.qubits[qubit] for qubit in measured}
    # Going backwards: how long before the end each wire's next instruction starts.
    starts: dict[Bit, int] = defaultdict(int)
    backwards: list[CircuitInstruction] = []

    def wait(qubits: Collection[Bit], since: int) -> None:
        for qubit in qubits:
            if qubit in needed and since > starts[qubit]:
                backwards.append(CircuitInstruction(Delay(since - starts[qubit]), [qubit]))

    for item in reversed(circuit.data):
        wires = item.qubits + item.clbits
        end = max((starts[wire] for wire in wires), default=0)
        wait(item.qubits, end)
        backwards.append(item)
        start = end + _ticks(item, tuple(index[qubit] for qubit in item.qubits), target)
        starts.update(dict.fromkeys(wires, start))
        if item.name != "barrier":
            needed.update(item.qubits)
    wait(circuit.qubits, max(starts.values(), default=0))

    timed, begun = circuit.copy_empty_like(), set() if fresh else needed
    for item in reversed(backwards):
        if item.name not in ("barrier", "delay"):
            begun.update(item.qubits)
        if item.name != "delay" or item.qubits[0] in begun:
            timed.append(item, copy=False)
    return timed


def _ticks(item: CircuitInstruction, qubits: tuple[int, ...], target: Target) -> int:
    if item.name == "delay" and item.operation.unit != "expr":
        return round(_delay_ticks(item.operation, target.dt))
    properties = target.get(item.name, {}).get(qubits)
    return round((getattr(properties, "duration", None) or 0) / target.dt)


def _delay_ticks(delay: Delay, dt: float) -> float:
    return delay.duration if delay.unit == "dt" else apply_prefix(delay.duration, delay.unit) / dt
