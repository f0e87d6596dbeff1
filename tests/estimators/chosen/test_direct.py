import numpy as np
import pytest
from qiskit import QuantumCircuit
from qiskit.quantum_info import Statevector, random_unitary

import qmlcp
from benchmarks.stim_device import Preparation, on_all, with_pauli_errors
from qmlcp import InputError, Record
from qmlcp.estimators import as_target
from tests.states.test_forms import doped, w_vector
from tests.streams import fixed

SIZE = 70
CLUSTER, GHZ = Preparation.cluster(SIZE), Preparation.ghz(SIZE)


def on_stim(device, noise, total_shots=4000, seed=0):
    rng = np.random.default_rng(seed)
    settings, count = qmlcp.schedule(device.circuit).draw(total_shots, rng)
    bits = device.shots(settings, count, rng)
    return Record(with_pauli_errors(bits, settings, device.ideal + noise, rng), settings)


def on_state(state, goal, total_shots, seed=0):
    rng = np.random.default_rng(seed)
    settings, count = qmlcp.schedule(goal).draw(total_shots, rng)
    words = as_target(state).sample(settings.axes, count, rng)
    return Record.from_words(words, np.full(len(settings), count), settings.shape[1], settings)


def agrees(found, exact):
    return found.resolved and abs(found.value - exact) < 4 * found.stderr


@pytest.fixture(scope="module")
def dephased():
    return on_stim(CLUSTER, on_all("Z_ERROR(0.007)", SIZE))


def test_a_wide_stabilizer_state_costs_what_one_qubit_would(dephased):
    found = qmlcp.fidelity(dephased, CLUSTER.circuit)
    assert agrees(found, 0.993**SIZE)
    assert found.stderr == pytest.approx(((1 - 0.993 ** (2 * SIZE)) / 4000) ** 0.5, rel=0.25)
    assert found.method == "direct fidelity estimation, raw"


def test_the_two_kinds_of_stabilizer_of_a_dephased_ghz_state_add_no_scatter():
    found = qmlcp.fidelity(on_stim(GHZ, on_all("Z_ERROR(0.01)", SIZE)), GHZ.circuit)
    assert agrees(found, (1 + 0.98**SIZE) / 2)
    # The plain mean of the 320 settings would have an error of 0.024.
    assert found.stderr < 0.015


def test_a_perfect_copy_has_an_interval_of_some_width():
    low, high = qmlcp.fidelity(on_stim(GHZ, on_all("I", SIZE), 1000), GHZ.circuit).interval()
    assert 0.985 < low < 0.993 and high >= 1


@pytest.mark.parametrize(
    "goal",
    [doped(7, [], 1, framed=True), doped(7, [("t", 1), ("t", 3)], 2), w_vector(7), w_vector(11)],
    ids=["framed", "T gates", "W, listed", "W, sampled"],
)
def test_other_targets_are_estimated_without_bias(goal):
    error = random_unitary(2, seed=fixed(3)).power(0.3)
    vector, state = Statevector(goal), Statevector(goal).evolve(error, [2])
    record = on_state(state, goal, 40_000)
    found = qmlcp.fidelity(record, goal)
    assert agrees(found, abs(vector.inner(state)) ** 2)
    assert found.stderr < 1.5 * (qmlcp.schedule(goal).cost / 40_000) ** 0.5
    assert qmlcp.fidelity(record, vector).value == pytest.approx(found.value, abs=1e-5)


def test_a_target_with_other_signs_is_served_too(dephased):
    other = CLUSTER.circuit.copy()
    other.z(5)
    assert agrees(qmlcp.fidelity(dephased, other), 0.007 * 0.993 ** (SIZE - 1))


@pytest.mark.parametrize("gate, overlap", [("s", 0.5), ("t", np.cos(np.pi / 8) ** 2)])
def test_another_target_gets_only_bounds(gate, overlap):
    other = CLUSTER.circuit.copy()
    getattr(other, gate)(5)
    found = qmlcp.fidelity(on_stim(CLUSTER, on_all("Z_ERROR(0.0002)", SIZE)), other)
    low, high = found.interval(0.9999)
    assert low <= overlap * 0.9998 ** (SIZE - 1) <= high < overlap + 0.4
    assert found.slack > 0


def test_a_good_copy_of_one_target_fails_as_another():
    record = on_stim(CLUSTER, on_all("Z_ERROR(0.001)", SIZE))
    found = qmlcp.fidelity(record, GHZ.circuit)
    assert found.interval()[1] < 0.3 and "another target" in found.reason


def test_settings_picked_by_their_outcomes_are_not_taken_for_a_draw(dephased):
    assert dephased[100:200].settings.origin == "target"
    picked = dephased[np.arange(0, len(dephased), 2)]
    assert picked.settings.origin == "chosen"
    found = qmlcp.fidelity(picked, CLUSTER.circuit)
    assert "witness" in found.method and "direct" not in found.method


def test_a_lopsided_readout_is_corrected_from_the_calibration(dephased):
    rng = np.random.default_rng(1)

    def misread(bits):
        return bits ^ (rng.random(bits.shape) < np.where(bits, 0.01, 0.001))

    settings = dephased.settings.calibration(200, rng)
    zeros = np.repeat((settings.codes > 2)[:, None], 50, axis=1)
    calibration = Record(misread(zeros), settings)
    record = Record(misread(dephased.bits), dephased.settings, calibration=calibration)
    assert qmlcp.fidelity(record, CLUSTER.circuit).value < 0.45
    corrected = qmlcp.fidelity(record, CLUSTER.circuit, assume="calibration")
    assert agrees(corrected, 0.993**SIZE) and corrected.stderr < 0.04


def test_qubits_stuck_at_zero_do_not_look_like_the_zero_state():
    settings, count = qmlcp.schedule(QuantumCircuit(40)).draw(2000, 0)
    record = Record(np.zeros((len(settings), count, 40), np.uint8), settings)
    found = qmlcp.fidelity(record, QuantumCircuit(40))
    assert found.value < 0.3 and "stuck" in found.reason


def test_the_settings_survive_a_file(dephased, tmp_path):
    dephased.save(tmp_path / "run.npz")
    loaded = qmlcp.load(tmp_path / "run.npz")
    assert loaded.digest == dephased.digest
    values = [qmlcp.fidelity(each, CLUSTER.circuit).value for each in (loaded, dephased)]
    assert values[0] == values[1]


def test_damaged_settings_are_refused(dephased):
    stored = dephased.settings.stored
    for name, wrong in {"target_values": np.zeros(len(dephased)), "target_supports": [[1]]}.items():
        with pytest.raises(InputError, match="damaged"):
            type(dephased.settings).restored(stored | {name: wrong})


def test_settings_behind_one_qubit_gates_give_no_purity():
    goal = doped(6, [], 1, framed=True)
    record = on_state(goal, goal, 2000)
    assert "not random" in qmlcp.purity(record, [0, 1]).reason
    assert "not random" in qmlcp.purity(record.keep_shots(record.places < 0.1), [0, 1]).reason
    assert "not random" in qmlcp.expectation(record, "IIIIIZ").reason
    assert "not random" in qmlcp.fidelity(record, goal, [0, 1]).reason


def test_pauli_settings_give_local_values_too(dephased):
    found = qmlcp.expectation(dephased, "I" * (SIZE - 3) + "ZXZ")
    assert agrees(found, 0.986)


@pytest.mark.parametrize("turn", [0.0, 0.7])
def test_the_bare_unitaries_of_a_schedule_do_not_pass_for_random(turn):
    circuit = Preparation.cluster(6).circuit.copy()
    circuit.rx(turn, circuit.qubits)
    record = on_state(circuit, circuit, 10_000)
    bare = Record(record.bits[::-2], np.array(record.unitaries)[::-2])
    assert bare.settings.origin == "chosen"
    low, high = qmlcp.purity(bare, range(5)).interval(0.9999)
    assert low <= 0.5 <= high
    assert bare.unitaries == pytest.approx(record.unitaries[::-2])


def test_another_tools_stabilizer_bases_of_a_cluster_state_do_not_pass_for_random():
    cluster = Preparation.cluster(8).circuit
    codes = qmlcp.schedule(cluster).settings(800, 20, np.random.default_rng(0)).codes % 3
    settings = qmlcp.records.Settings.from_bases(codes)
    words = as_target(cluster).sample(settings.axes, 20, np.random.default_rng(1))
    found = qmlcp.purity(Record.from_words(words, np.full(800, 20), 8, settings), range(6))
    assert found.method.startswith("pooled bases")
    assert found.interval(0.9999)[0] <= 0.5 <= found.interval(0.9999)[1]
