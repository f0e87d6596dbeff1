"""The layout for settings that run Clifford circuits along a line of the device."""

from collections.abc import Sequence

from qiskit import QuantumCircuit
from qiskit.transpiler import CouplingMap
from qiskit.transpiler.passes import SabreSwap, Unroll3qOrMore

from qmlcp.design.circuit_settings import CircuitSettings
from qmlcp.hardware.amplitudes import with_checked_amplitudes
from qmlcp.hardware.circuits import logical_qubits
from qmlcp.hardware.compilation import Placed, compile_preparation
from qmlcp.hardware.devices import Device
from qmlcp.hardware.lines import couplers, find_line
from qmlcp.records import Subsystem, subsystem_qubits


def line_preparation(
    settings: CircuitSettings,
    circuit: QuantumCircuit,
    device: Device,
    qubits: Subsystem,
    layout: Sequence[int] | None,
    optimization_level: int | None,
) -> Placed:
    """``compile_preparation``. Without a ``layout``, the measured qubits end along a line."""
    ends = None if layout is not None else _line_layout(settings, circuit, device, qubits)
    placed = compile_preparation(circuit, device, qubits, ends or layout, optimization_level)
    if ends is None or placed.qubits == tuple(ends[q] for q in subsystem_qubits(qubits, len(ends))):
        return placed
    return compile_preparation(
        ending_on(circuit, ends, device), device, qubits, ends, optimization_level
    )


def ending_on(circuit: QuantumCircuit, ends: Sequence[int], device: Device) -> QuantumCircuit:
    """``circuit`` with the SWAPs that leave its qubit k on the physical qubit ``ends[k]``.

    It is routed backwards from there. Where its qubits then start does not matter, as all are 0.
    """
    place_of = {qubit: k for k, qubit in enumerate(ends)}
    pairs = [pair for pair in couplers(device.target) if frozenset(pair) not in device.dead_pairs]
    coupling = CouplingMap(
        [[place_of[q] for q in pair] for pair in pairs if place_of.keys() >= {*pair}]
    )
    coupling.make_symmetric()
    if circuit.num_clbits or coupling.size() < len(ends) or not coupling.is_connected():
        return circuit
    backwards = QuantumCircuit(len(ends))
    backwards.compose(Unroll3qOrMore()(with_checked_amplitudes(circuit, exact=False)), inplace=True)
    backwards.data = backwards.data[::-1]
    routed = SabreSwap(coupling, "decay", seed=0, trials=8)(backwards)
    result = QuantumCircuit(len(ends))
    result.data = routed.data[::-1]
    return result


def _line_layout(
    settings: CircuitSettings, circuit: QuantumCircuit, device: Device, qubits: Subsystem
) -> list[int] | None:
    """A layout with the measured qubits along a line of the device, if one is called for."""
    transpiled = circuit.layout is not None
    width = len(logical_qubits(circuit))
    measured = subsystem_qubits(qubits, width)
    entangles = any(each.native_gates for each in settings.circuits)
    too_wide = width > (device.target.num_qubits or width)
    if transpiled or too_wide or not entangles:
        return None
    line = find_line(device.target, len(measured), device.name, settings.line)
    if line is None:
        return None
    graph = device.target.build_coupling_map().graph
    nearest = list(line)
    for qubit in nearest:
        nearest += sorted(set(graph.neighbors_undirected(qubit)).difference(nearest))
    spare = list(dict.fromkeys([*nearest, *range(device.target.num_qubits)]))[len(line) :]
    placed = dict(zip(measured, line, strict=True))
    return [placed[qubit] if qubit in placed else spare.pop(0) for qubit in range(width)]
