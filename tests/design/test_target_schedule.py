import json
import re

import numpy as np
import pytest
from qiskit import QuantumCircuit, qasm2, transpile
from qiskit.quantum_info import DensityMatrix, random_statevector
from qiskit.transpiler import CouplingMap

import qmlcp
from benchmarks.stim_device import Preparation, ghz_shots, parity_scan
from benchmarks.targets import w_state
from qmlcp import InputError, Record, Schedule
from qmlcp.hardware import RunStopped, resume
from qmlcp.records import Settings
from tests.estimators.chosen.test_direct import agrees, on_state
from tests.hardware.stand_in import StandIn
from tests.states.test_forms import CIRCUITS, doped, w_vector

GHZ = Preparation.ghz(24).circuit


def kicked(size):
    circuit = QuantumCircuit(size)
    circuit.ry(np.pi / 4, range(size))
    circuit.rzz(-np.pi / 2, range(size - 1), range(1, size))
    return circuit


def test_the_cost_is_told_before_any_shot():
    chosen = qmlcp.schedule(Preparation.heavy_hex().circuit)
    assert chosen.shots(0.01) == 10_000
    assert "156-qubit stabilizer state" in str(chosen) and "10,000" in str(chosen)
    settings, num_shots = chosen.draw(10_000, seed=0)
    assert (len(settings), num_shots) == (500, 20)
    assert abs(np.mean(settings.codes > 2) - 0.5) < 0.01


def test_a_wide_w_state_costs_the_square_of_its_width():
    size = 30
    # The strings with X X or Y Y on a pair have the value 2 / N, and N - 1 of 2 N of the weight.
    assert qmlcp.schedule(w_state(size)).form.norm == pytest.approx((size - 1) / 2, rel=0.03)


@pytest.mark.parametrize(
    "goal, words",
    [
        (kicked(96), r"would need \de\+1\d shots"),
        (random_statevector(2**13, seed=0), "cannot be chosen"),
        (DensityMatrix(np.eye(4) / 4), "only for a pure target"),
    ],
)
def test_a_target_out_of_reach_is_refused(goal, words):
    with pytest.raises(InputError, match=words):
        qmlcp.schedule(goal)


@pytest.mark.parametrize("goal", [GHZ, CIRCUITS["wide gates"], w_vector(4)])
def test_a_saved_schedule_draws_the_same_settings(goal, tmp_path):
    chosen = qmlcp.schedule(goal)
    chosen.save(tmp_path / "s.json")
    loaded = Schedule.load(tmp_path / "s.json")
    assert loaded == chosen
    assert loaded.draw(1000, 1).settings.matches(chosen.draw(1000, 1).settings)


@pytest.mark.parametrize(
    "change",
    [{"clifford": [["X"], ["X"]]}, {"core": [[[[[1, 0]], [[1, 0]]]]]}, {"frame": [[1]]}, {"x": 1}],
)
def test_a_damaged_schedule_is_refused(change):
    fields = json.loads(qmlcp.schedule(GHZ).to_json())
    with pytest.raises(InputError, match="damaged"):
        Schedule.from_json(json.dumps(fields | change))


def test_the_columns_may_be_any_order_of_a_pure_part():
    circuit = QuantumCircuit(9).compose(doped(7, [("t", 2)], 1, framed=True), range(7))
    qubits = [6, 0, 3, 2, 1, 5, 4]
    record = qmlcp.measure(circuit, ensemble="target", total_shots=2000, qubits=qubits, seed=1)
    assert agrees(qmlcp.fidelity(record, circuit), 1)
    with pytest.raises(InputError, match="pure target"):
        qmlcp.measure(circuit, ensemble="target", total_shots=2000, qubits=[0, 1])


def test_a_transpiled_circuit_is_its_own_target():
    circuit = doped(6, [], 3)
    routed = transpile(circuit, coupling_map=CouplingMap.from_line(6), seed_transpiler=0)
    record = qmlcp.measure(routed, ensemble="target", num_settings=60, num_shots=5, seed=1)
    assert (len(record), qmlcp.fidelity(record, circuit).value) == (60, pytest.approx(1))


@pytest.mark.parametrize("last", ["h", "t"])
def test_a_circuit_may_be_routed_through_other_qubits(last):
    circuit = doped(6, [], 3)
    getattr(circuit, last)(range(6))
    line, layout = CouplingMap.from_line(9), [0, 1, 2, 6, 7, 8]
    routed = transpile(circuit, coupling_map=line, initial_layout=layout, seed_transpiler=0)
    assert agrees(qmlcp.fidelity(on_state(circuit, routed, 2000), routed), 1)
    assert last == "t" or qmlcp.schedule(routed).cost == 1


def test_a_stopped_run_resumes_with_its_settings(tmp_path):
    circuit, journal = Preparation.ghz(4).circuit, tmp_path / "run.journal"
    options = {"ensemble": "target", "total_shots": 400, "seed": 1, "journal": journal}
    limits = qmlcp.hardware.Limits(settings_per_job=40)
    with pytest.raises(RunStopped):
        qmlcp.measure(circuit, StandIn(tmp_path, {1: "cancelled"}), limits=limits, **options)
    record = resume(journal, StandIn(tmp_path))
    assert record.settings.matches(qmlcp.schedule(circuit).draw(400, 1).settings)
    assert qmlcp.fidelity(record, circuit).resolved


def test_the_command_line_goes_from_a_circuit_to_a_verdict(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    qasm2.dump(GHZ, "ghz.qasm")
    judge = "certify", "ghz.npz", "--target", "ghz.qasm", "--min-fidelity", 0.9, "--json", "-"
    assert cli("measure", "ghz.qasm", "--num-settings", 40, "--num-shots", 10).status == 0
    outcome = cli(*judge)
    assert outcome.status == 4
    advice = json.loads(outcome.out)["verdict"]["advice"]
    command = advice[advice.index("qmlcp ") :].replace("CIRCUIT", "ghz.qasm").split()[1:]
    assert cli(*command, "--overwrite").status == 0
    outcome = cli(*judge)
    assert outcome.status == 0
    assert json.loads(outcome.out)["entanglement"]["schmidt_weight"] == 0.5
    assert (
        "--num-settings 500 --num-shots 20"
        in cli("plan", "--state", "ghz.qasm", "--quantity", "fidelity", "--stderr", 0.01).err
    )


def test_exported_settings_come_back_as_a_draw_for_the_target(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    qasm2.dump(GHZ, "ghz.qasm")
    assert cli("schedule", "ghz.qasm", "-o", "s.json").status == 0
    assert (
        cli("settings", "run.npz", "--ensemble", "s.json", "--total-shots", 400, "--seed", 1).status
        == 0
    )
    settings, num_shots = qmlcp.schedule(GHZ).draw(400, 1)
    Record(Preparation.ghz(24).shots(settings, num_shots, np.random.default_rng(0))).save(
        "shots.npz"
    )
    assert cli("convert", "shots.npz", "lab.npz", "--settings-file", "run.npz").status == 0
    assert agrees(qmlcp.fidelity(qmlcp.load("lab.npz"), GHZ), 1)


def scan(size, num_shots, **noise):
    settings = Settings.from_unitaries(parity_scan(size, np.pi * np.arange(size) / size, size // 2))
    return Record(ghz_shots(settings, num_shots, np.random.default_rng(0), **noise), settings)


def test_a_labs_scan_gets_a_verdict_and_a_statement_of_entanglement():
    certificate = qmlcp.certify(scan(24, 200, coherence=0.3), target=GHZ, min_fidelity=0.6)
    assert certificate.verdict and not certificate.warnings
    assert "genuine multipartite entanglement of all 24 qubits" in " ".join(
        str(certificate).split()
    )
    mixture = qmlcp.certify(
        scan(24, 200, coherence=0), target=GHZ, min_fidelity=0.6, confidence=0.9999
    )
    assert mixture.verdict.outcome == "fail"
    assert json.loads(mixture.to_json())["entanglement"] is None


def test_a_scan_that_is_out_of_step_names_the_phase():
    settings = Settings.from_unitaries(parity_scan(24, np.pi * np.arange(25) / 25, 12))
    bits = ghz_shots(settings, 200, np.random.default_rng(0), coherence=0.8 * np.exp(-2j))
    (warning,) = qmlcp.certify(Record(bits, settings), target=GHZ).warnings
    turned = GHZ.copy()
    turned.p(float(re.search(r"p\((.*?)\)", warning)[1]), 0)
    assert agrees(qmlcp.fidelity(Record(bits, settings), turned), 0.9)


def test_a_high_fidelity_to_two_separate_states_shows_no_entanglement_of_all():
    halves = Preparation.graph(8, [(q, q + 2) for q in range(6)]).circuit
    certificate = qmlcp.certify(on_state(halves, halves, 2000), target=halves, min_fidelity=0.9)
    assert certificate.verdict and json.loads(certificate.to_json())["entanglement"] is None


def test_a_w_state_needs_more_than_one_half():
    rho = DensityMatrix(w_vector(3)).data
    for share, entangled in (0.52, False), (0.8, True):
        record = on_state(share * rho + (1 - share) * np.eye(8) / 8, w_vector(3), 20_000)
        found = json.loads(qmlcp.certify(record, target=w_vector(3)).to_json())["entanglement"]
        assert (found and found["schmidt_weight"]) == (pytest.approx(2 / 3) if entangled else None)


def test_a_plan_for_parity_oscillations_holds():
    planned = qmlcp.plan(GHZ, 0.01, ensemble="parity")
    assert (planned.num_settings, planned.total_shots) == (36, 5652)
    pilot = scan(24, planned.num_shots, coherence=0, flip=0.03)
    assert qmlcp.fidelity(pilot, GHZ).stderr == pytest.approx(0.01, rel=0.05)
    assert qmlcp.plan(pilot, 0.005, target=GHZ).total_shots == pytest.approx(22_600, rel=0.1)


def test_a_plan_for_a_factorised_fidelity_holds():
    circuit = kicked(24)
    with pytest.raises(InputError, match="however many shots"):
        qmlcp.plan(circuit, 0.01, quantity="fidelity", assume="short-range")
    planned = qmlcp.plan(circuit, 0.016, quantity="fidelity", assume="short-range")
    size = {"num_settings": planned.num_settings, "num_shots": planned.num_shots}
    record = qmlcp.measure(circuit, seed=1, **size)
    found = qmlcp.fidelity(record, circuit, assume="short-range")
    assert planned.ensemble == "cue" and found.stderr == pytest.approx(0.016, rel=0.2)


def test_a_pilot_shows_the_scatter_that_one_likely_error_causes():
    cluster = Preparation.cluster(8).circuit
    wrong = cluster.copy()
    wrong.rz(np.pi / 2, 3)
    planned = qmlcp.plan(on_state(wrong, cluster, 4000), 0.01, target=cluster)
    # Half of the stabilizers have the value 1, and the others 0.
    exact = (0.25 + 0.5 / planned.num_shots) / planned.num_settings
    assert planned.ensemble == "target" and exact**0.5 == pytest.approx(0.01, rel=0.15)
