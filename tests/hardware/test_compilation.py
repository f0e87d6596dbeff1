from itertools import pairwise

import numpy as np
import pytest
from qiskit import QuantumCircuit, transpile
from qiskit.circuit.random import random_circuit
from qiskit.providers.fake_provider import GenericBackendV2
from qiskit.quantum_info import Pauli, state_fidelity
from qiskit.transpiler import CouplingMap, InstructionProperties

import qmlcp
from qmlcp.hardware import measure, prepared_state
from qmlcp.hardware.compilation import compile_preparation
from qmlcp.hardware.devices import resolve
from qmlcp.hardware.gate_sets import entanglers
from qmlcp.hardware.lines import find_line
from tests.hardware.support import bases, fake, ghz, spins


def test_a_devices_earlier_circuits_do_not_change_how_the_next_is_compiled():
    used = resolve("fake_jakarta")
    for seed, layout in enumerate([None, [0, 2, 4, 6], None, [0, 2, 4, 6], [3, 1, 0, 5], None]):
        circuit = random_circuit(4, 4, max_operands=2, seed=seed)
        fresh = compile_preparation(circuit, resolve(used.backend), layout=layout)
        assert compile_preparation(circuit, used, layout=layout) == fresh
    assert len(used.transpilers) == 3


def pairs_used(placed):
    return [on for _, on in entanglers(placed.circuit, range(placed.circuit.num_qubits))]


@pytest.mark.parametrize("backend", [None, "fake_manila", "superconducting_chain", "ion_trap"])
@pytest.mark.parametrize("gate", ["cx", "cz", "swap"])
@pytest.mark.parametrize("layout", [None, [1, 2]])
def test_no_two_qubit_gate_is_cancelled_by_default(backend, gate, layout):
    device, once = resolve(backend and fake(backend)), QuantumCircuit(2)
    getattr(once, gate)(0, 1)
    counts = [
        len(pairs_used(compile_preparation(circuit, device, layout=layout)))
        for circuit in (once, once.repeat(10).decompose(gates_to_decompose=["circuit*"]))
    ]
    assert counts[1] == 10 * counts[0] > 0


def test_a_mirror_circuit_meets_its_noise_and_the_certificate_counts_its_gates():
    half = QuantumCircuit(2)
    for layer in range(30):
        half.ry(0.3 * layer, [0, 1])
        half.cz(0, 1)
    mirror = half.compose(half.inverse())
    record = measure(mirror, fake("fake_manila"), num_settings=100, num_shots=50, seed=1)
    certificate = qmlcp.certify(record, target=mirror, min_fidelity=0.9)
    assert certificate.verdict.outcome == "fail" and "60 two-qubit gates" in repr(certificate)


@pytest.fixture(scope="module")
def broken_ring():
    """Six qubits in a ring, with the coupler between 0 and 1 out of order."""
    backend = GenericBackendV2(6, coupling_map=CouplingMap.from_ring(6), seed=1)
    for pair in (0, 1), (1, 0):
        backend.target.update_instruction_properties("cx", pair, InstructionProperties(1e-7, 1.0))
    return backend


def star(num_qubits):
    circuit = QuantumCircuit(num_qubits)
    circuit.h(0)
    circuit.cx(0, range(1, num_qubits))
    return circuit


@pytest.mark.parametrize("level", [None, 0, 1, 2, 3])
@pytest.mark.parametrize("circuit", [ghz(6), star(6)])
def test_the_default_layout_avoids_a_dead_coupler(broken_ring, circuit, level):
    placed = compile_preparation(circuit, resolve(broken_ring), optimization_level=level)
    assert {0, 1} not in map(set, pairs_used(placed))


def test_a_given_layout_is_routed_around_a_dead_coupler(broken_ring):
    placed = compile_preparation(ghz(2), resolve(broken_ring), layout=[0, 2])
    assert {0, 1} not in map(set, pairs_used(placed))
    assert {0, 1} not in map(set, pairwise(find_line(broken_ring.target, 6, "", range(6))))


def test_a_layout_that_needs_a_dead_coupler_is_refused(broken_ring):
    transpiled = transpile(ghz(2), broken_ring, initial_layout=[0, 1])
    for circuit, layout in (ghz(2), [1, 0]), (transpiled, None):
        with pytest.raises(qmlcp.InputError, match="out of order"):
            compile_preparation(circuit, resolve(broken_ring), layout=layout)


def test_a_long_chain_gets_a_working_line_and_no_swaps():
    device = resolve(fake("fake_fez"))
    shuffled = QuantumCircuit(100).compose(ghz(100), np.random.default_rng(0).permutation(100))
    used = pairs_used(compile_preparation(shuffled, device))
    assert len(used) == 99 and max(device.target["cz"][pair].error for pair in used) < 1


def coherence(circuit, qubit, backend, layout):
    state = prepared_state(circuit, backend, qubits=[qubit], layout=layout)
    return state.expectation_value(Pauli("X")).real


@pytest.mark.parametrize(("length", "unit"), [(10, "us"), (1e-5, "s"), (45_001, "dt")])
def test_a_delay_of_any_length_runs_and_decays(length, unit):
    backend, circuit = fake("fake_manila"), QuantumCircuit(1)
    circuit.h(0)
    circuit.delay(length, 0, unit)
    expected = np.exp(-1e-5 / backend.target.qubit_properties[2].t2)
    assert coherence(circuit, 0, backend, [2]) == pytest.approx(expected, abs=2e-3)


def test_a_delay_inside_nested_branches_runs():
    circuit = QuantumCircuit(2, 1)
    circuit.x(0)
    circuit.measure(0, 0)
    with circuit.if_test((0, 1)), circuit.if_test((0, 1)):
        circuit.x(1)
        circuit.delay(1, 1, "us")
    options = {"ensemble": bases("ZZ"), "num_shots": 300, "calibration_settings": 0, "seed": 1}
    assert spins(measure(circuit, fake("fake_manila"), **options)).max() < -0.4


def waiting(num_gates):
    circuit = QuantumCircuit(3)
    circuit.h(2)
    circuit.barrier()
    for _ in range(num_gates):
        circuit.cx(0, 1)
    return circuit


def test_a_waiting_qubit_decays_on_every_route():
    backend, circuit, layout = fake("fake_manila"), waiting(50), [0, 1, 2]
    seconds = 50 * backend.target["cx"][0, 1].duration
    expected = np.exp(-seconds / backend.target.qubit_properties[2].t2)
    assert expected < 0.7
    assert coherence(circuit, 2, backend, layout) == pytest.approx(expected, abs=2e-3)
    for method in None, "alap":
        timed = transpile(circuit, backend, optimization_level=0, scheduling_method=method)
        assert coherence(timed, 2, backend, None) == pytest.approx(expected, abs=2e-3)
    readout = 1 - 2 * backend.target["measure"][2,].error
    options = {"ensemble": bases("ZZX"), "num_shots": 2000, "calibration_settings": 0, "seed": 1}
    for route in {}, {"engine": "sampler"}, {"mode": "job"}:
        record = measure(circuit, backend, layout=layout, **options, **route)
        assert spins(record)[0, 2] == pytest.approx(expected * readout, abs=0.15)


def test_a_gate_runs_as_late_as_it_can():
    circuit = waiting(50)
    del circuit.data[1]
    state = prepared_state(circuit, fake("fake_manila"), qubits=[2], layout=[0, 1, 2])
    assert state_fidelity(state, np.sqrt([0.5, 0.5])) > 0.999
