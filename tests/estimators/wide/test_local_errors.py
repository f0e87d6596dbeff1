import numpy as np
import pytest
from qiskit import QuantumCircuit
from qiskit.circuit.random import random_circuit
from qiskit.quantum_info import DensityMatrix, Operator, Pauli, SparsePauliOp, random_unitary

import qmlcp
from benchmarks.shallow_chains import Noise, bonds, ghz_state, graph_state, kicked_ising, measured
from qmlcp import InputError, Record, local_errors
from qmlcp.estimators import as_target
from qmlcp.estimators.fidelities.pulse_bias import target_bias
from qmlcp.estimators.wide.error_maps import error_map
from qmlcp.records import Settings
from qmlcp.states.parents import gates_of, parent_terms

STAR = [(0, 3), (3, 1), (4, 3), (2, 4)]
NOISE = Noise(pauli=0.02, damping=0.03, over=0.1, bad={(2, 4): 0.3})


def undone(noisy, ideal):
    """The slow twin: each qubit's chance of 1 after the inverse circuit."""
    state = DensityMatrix(noisy).evolve(ideal.inverse())
    return np.array([state.probabilities([q])[1] for q in range(ideal.num_qubits)])


def run(circuit, ensemble="pauli", count=300, shots=50, seed=0):
    rng = np.random.default_rng(seed)
    if isinstance(ensemble, str):
        ensemble = Settings.draw(ensemble, count, circuit.num_qubits, rng)
    return measured(as_target(circuit), ensemble, shots, rng)


def assert_close(found, exact, error_below):
    assert np.all(found.resolved)
    assert np.max(found.stderr) < error_below
    assert np.all(abs(found.value - exact) < 4.5 * found.stderr)


def test_the_operators_are_the_conjugated_z_of_each_qubit():
    circuit = random_circuit(4, 4, max_operands=3, seed=2)
    unitary = Operator(circuit).data
    for qubit, term in enumerate(parent_terms(gates_of(as_target(circuit)), 4)):
        labels = ["".join("IXYZ"[p] for p in row[::-1]) for row in term.letters(range(4))]
        z = Pauli("I" * (3 - qubit) + "Z" + "I" * qubit).to_matrix()
        found = SparsePauliOp(labels, [*term.strings.values()]).to_matrix()
        assert found == pytest.approx(unitary @ z @ unitary.conj().T, abs=1e-8)


@pytest.mark.parametrize("ensemble", ["cue", "pauli", "clifford"])
def test_they_match_undoing_the_circuit_on_any_geometry(ensemble):
    ideal, noisy = kicked_ising(STAR, 1), kicked_ising(STAR, 1, NOISE)
    exact = undone(noisy, ideal)
    record = run(noisy, ensemble, 1500)
    assert np.ptp(exact) > 0.08
    assert_close(local_errors(record, ideal), exact, 0.015)
    assert_close(error_map(record, as_target(ideal), None).total, exact.sum(), 0.03)


def test_two_chosen_bases_give_every_error_of_a_cluster_and_bound_its_fidelity():
    pairs = bonds(range(30))
    ideal, noisy = graph_state(pairs), graph_state(pairs, Noise(0.005))
    record = run(noisy, Settings.from_bases([[0, 2] * 15, [2, 0] * 15]), shots=4000)
    errors, truth = local_errors(record, ideal), as_target(noisy).overlap(as_target(ideal))
    assert errors.resolved.all()
    low, high = error_map(record, as_target(ideal), None).bounds.interval(0.9999)
    assert 0.6 < low < 1 - errors.value.sum() < truth < high <= 1


def test_bases_behind_one_qubit_gates_are_pooled_too():
    pairs, turns = bonds(range(4)), [random_unitary(2, seed=q).data for q in range(4)]
    ideal, noisy = graph_state(pairs), graph_state(pairs, Noise(0.1))
    for circuit in (ideal, noisy):
        for qubit, turn in enumerate(turns):
            circuit.unitary(turn, qubit)
    bases = Settings.from_bases([[0, 2] * 2, [2, 0] * 2]).unitaries
    settings = Settings.from_unitaries(bases @ np.conj(turns).swapaxes(1, 2))
    assert_close(local_errors(run(noisy, settings, shots=3000), ideal), undone(noisy, ideal), 0.008)


def test_a_string_that_no_setting_measures_leaves_its_qubit_open():
    for ensemble in ("pauli", "cue"):
        record = run(ghz_state(12), ensemble, 100, 10)
        errors = local_errors(record, ghz_state(12))
        bounds = error_map(record, as_target(ghz_state(12)), None).bounds
        assert not bounds.resolved and bounds.interval(0.9999)[1] > 0.99
        assert errors.resolved.tolist() == [False] + [True] * 11
        assert errors[0].interval() == pytest.approx((0, 1), abs=0.01)


def test_a_deep_circuit_is_unresolved_and_gives_no_bound():
    circuit = random_circuit(9, 24, max_operands=2, seed=1)
    record = run(circuit, count=40, shots=5)
    assert "shallower" in local_errors(record, circuit).reason[0]
    assert error_map(record, as_target(circuit), None).bounds.interval() == pytest.approx((0, 1))


def test_the_planted_gate_is_named_and_an_even_device_has_none():
    pairs = bonds(range(24))
    for bad, expected in ({(7, 8): 0.2}, (7, 8)), ({(12, 13): 0.2}, (12, 13)), ({}, None):
        record = run(graph_state(pairs, Noise(0.005, bad=bad)), count=600)
        assert error_map(record, as_target(graph_state(pairs)), None).suspect(0.9999) == expected


def test_they_follow_the_columns_that_were_measured():
    wrong, ideal = QuantumCircuit(3), QuantumCircuit(3)
    ideal.x(1)
    wrong.x([1, 2])
    record = qmlcp.measure(
        wrong, qubits=[2, 0, 1], ensemble="pauli", num_settings=30, num_shots=10, seed=0
    )
    assert local_errors(record, ideal).value.tolist() == [1, 0, 0]


def test_a_calibration_takes_the_readout_errors_out():
    rng, ideal = np.random.default_rng(0), kicked_ising(STAR, 1)
    record, zeros = (
        Record(each.bits ^ (rng.random(each.bits.shape) < 0.03), each.settings)
        for each in (run(ideal, "cue", 1000), run(QuantumCircuit(5), "cue", 1000, seed=1))
    )
    assert local_errors(record, ideal).value.mean() > 0.04
    assert_close(
        local_errors(record.replace(calibration=zeros), ideal, assume="calibration"), 0, 0.03
    )


def test_a_state_without_a_circuit_or_a_record_without_settings_is_refused():
    record = run(ghz_state(2), count=20)
    with pytest.raises(InputError, match="need the circuit"):
        local_errors(record, [1, 0, 0, 0])
    with pytest.raises(InputError, match="needs the unitaries"):
        local_errors(record.replace(unitaries=None), ghz_state(2))


@pytest.mark.parametrize("make", [graph_state, lambda pairs: kicked_ising(pairs, 1)])
def test_what_long_pulses_add_to_the_lower_bound_is_found(make):
    """A cluster state shows them only in its stabilizers, and kicked Ising in single qubits."""
    target, rng = as_target(make(bonds(range(22)))), np.random.default_rng(0)
    record = measured(target, Settings.draw("cue", 1500, 22, rng), 100, rng, pulses=1.02)
    errors = error_map(record, target, None)
    bias = target_bias(record, target, range(22), errors.bounds)
    assert bias.stderr < 0.06 and abs(bias.value + errors.total.value) < 0.04 + 4 * bias.stderr
    assert errors.total.value < -0.08
