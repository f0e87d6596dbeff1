import json
from pathlib import Path

import numpy as np
import pytest
from qiskit import QuantumCircuit, qasm3, transpile
from qiskit.primitives import StatevectorSampler
from qiskit.quantum_info import SparsePauliOp, Statevector

import qmlcp
from benchmarks.schedules import IdealDevice, heisenberg
from qmlcp import InputError, Record, expectation, hardware, measure
from qmlcp.records.operators import read_operator
from tests.design import twins
from tests.design.observables import samples

OPERATOR, CIRCUIT = samples.operator(), samples.circuit()
STATE = Statevector(CIRCUIT)
EXACT = STATE.expectation_value(OPERATOR).real


def assert_near(found, exact):
    assert np.all(found.resolved)
    assert (abs(found.value - np.array(exact)) <= 4.5 * found.stderr).all()


@pytest.mark.parametrize(("depth", "shots"), [(0, 2000), (None, 150)])
def test_a_wrong_guess_moves_neither_the_mean_nor_the_errors(depth, shots):
    device, rng = IdealDevice(samples.schedule(depth), STATE), np.random.default_rng(1)
    found = [expectation(device.record(shots, rng), OPERATOR) for _ in range(120)]
    errors = np.array([each.value for each in found]) - EXACT
    assert abs(errors.mean()) < 4 * errors.std() / np.sqrt(120)
    assert 0.74 < errors.std() / np.sqrt(np.mean([each.stderr**2 for each in found])) < 1.26
    assert sum(each.interval()[0] < EXACT < each.interval()[1] for each in found) >= 104


def test_intervals_cover_a_term_that_is_nearly_fixed():
    operator, state = SparsePauliOp(["IZ", "XI", "ZZ"], [10, 0.1, 0.1]), QuantumCircuit(2)
    state.ry(0.08, 0)
    exact = Statevector(state).expectation_value(operator).real
    device = IdealDevice(qmlcp.schedule(operator, guess="00"), Statevector(state))
    rng = np.random.default_rng(2)
    ends = [expectation(device.record(1000, rng), operator).interval() for _ in range(200)]
    assert sum(low < exact < high for low, high in ends) >= 177


def test_the_shots_teach_the_covariances_even_as_sorted_counts():
    """XI and IZ fluctuate together, which only a setting that has both can use."""
    operator = SparsePauliOp(["XI", "IZ", "ZI", "IX", "XX", "XZ", "ZZ"], [1, 1, 1, 1, 1, 0.5, 0.5])
    state = Statevector(samples.circuit(2, seed=3))
    schedule = qmlcp.schedule(operator)
    record = IdealDevice(schedule, state).record(200_000, np.random.default_rng(0))
    bits = [shots[np.lexsort(shots.T)] for shots in record.bits]
    found = expectation(Record(bits, record.settings), operator)
    assert_near(found, state.expectation_value(operator).real)
    parts = [SparsePauliOp(schedule.terms, row) for row in schedule.splits.toarray()]
    squares = [state.expectation_value(p @ p) - state.expectation_value(p) ** 2 for p in parts]
    assert 200_000 * found.stderr**2 < 0.9 * (np.real(squares) / schedule.shares).sum()


@pytest.mark.parametrize(("depth", "engine"), [(0, "auto"), (1, "sampler"), (None, "auto")])
def test_a_run_gives_the_value_with_the_predicted_error(depth, engine):
    schedule = qmlcp.schedule(OPERATOR, guess=CIRCUIT, depth=depth)
    record = measure(CIRCUIT, ensemble=schedule, total_shots=40_000, seed=1, engine=engine)
    found = expectation(record, OPERATOR)
    assert_near(found, EXACT)
    assert record.total_shots == 40_000
    assert 40_000 * found.stderr**2 == pytest.approx(schedule.own_cost, rel=0.15)


def test_other_observables_are_pooled_or_bounded():
    record = measure(CIRCUIT, ensemble=samples.schedule(), total_shots=20_000, seed=1)
    asked = [-3 * OPERATOR[::-1] + SparsePauliOp("IIII"), OPERATOR[:5], OPERATOR[7]]
    found = expectation(record, asked)
    assert_near(found, [STATE.expectation_value(each).real for each in asked])
    assert found.stderr[0] == pytest.approx(3 * expectation(record, OPERATOR).stderr, rel=1e-3)
    options = {"total_shots": 100, "calibration_settings": 20}
    record = measure(CIRCUIT, ensemble=qmlcp.schedule(["ZZZZ", "IIII"]), **options)
    assert expectation(record, "IIII").value == 1
    assert "do not measure IIIX" in expectation(record, "IIIX").reason
    with pytest.raises(InputError, match="schedule for observables"):
        qmlcp.certify(record)


def test_a_list_of_observables_shares_the_settings():
    observables = [OPERATOR, 2 * OPERATOR[:9], SparsePauliOp("YYXZ")]
    schedule = qmlcp.schedule(observables, guess=CIRCUIT, depth=1)
    found = expectation(
        measure(CIRCUIT, ensemble=schedule, total_shots=30_000, seed=1), observables
    )
    assert_near(found, [STATE.expectation_value(each).real for each in observables])
    assert 30_000 * found.stderr.max() ** 2 == pytest.approx(schedule.own_cost, rel=0.15)


@pytest.mark.parametrize("depth", [0, None])
def test_the_calibration_removes_gate_and_readout_errors(depth):
    backend, circuit = twins.noisy_aer(0.005, readout_error=0.03), QuantumCircuit(4)
    circuit.ry(1.0, range(4)), circuit.cz(1, 2), circuit.rz(0.3, 1)
    operator = heisenberg(4) + SparsePauliOp(["IIZI", "YYXX"], [0.5, 0.7])
    exact = hardware.prepared_state(circuit, backend).expectation_value(operator).real
    schedule = qmlcp.schedule(operator, guess=circuit, depth=depth, noise=backend)
    record = measure(circuit, backend, ensemble=schedule, total_shots=100_000, seed=1)
    found, raw = expectation(record, operator), expectation(record, operator, calibration=False)
    assert (schedule.depth > 0) == (depth is None)
    assert_near(found, exact)
    assert abs(raw.value - exact) > 8 * found.stderr
    shots = record.total_shots + record.calibration.total_shots
    assert shots * found.stderr**2 == pytest.approx(schedule.own_cost, rel=0.25)
    starved = expectation(
        record,
        operator,
        calibration=record.calibration[:1].keep_shots(np.arange(record.calibration.shots[0]) < 2),
    )
    assert "calibration shows too little" in starved.reason


def test_a_record_survives_its_journal_and_its_file(tmp_path):
    options = {"ensemble": samples.schedule(1), "total_shots": 6400, "calibration_settings": 70}
    limits = hardware.Limits(settings_per_job=40)
    record = measure(CIRCUIT, journal=tmp_path / "run", limits=limits, seed=1, **options)
    hardware.resume(tmp_path / "run").save(path := tmp_path / "run.npz")
    assert qmlcp.load(path).digest == record.digest
    assert_near(expectation(qmlcp.load(path), OPERATOR), EXACT)
    members = dict(np.load(path))
    for name, array in {
        "turns": members["turns"] + 24,
        "twirls": members["twirls"][:, :2],
        "choices": members["choices"] + 99,
    }.items():
        np.savez(path, **members | {name: array})
        with pytest.raises(InputError, match="damaged"):
            qmlcp.load(path)


def test_a_version_1_record_keeps_its_meaning():
    """The two pairs are singlets, so the chain's energy is -6."""
    record = qmlcp.load(Path(__file__).with_name("scheduled_v1.npz"))
    found = expectation(record, [heisenberg(4), "IIYY"])
    assert_near(found, [-6, -1])
    assert (found.stderr < 0.2).all()


def test_a_schedule_goes_through_the_users_own_transpiler():
    schedule, backend = samples.schedule(1), hardware.get_backend("fake_manila")
    marked = hardware.request_design(CIRCUIT, schedule)
    compiled = transpile(marked, backend, init_method="qmlcp", layout_method="qmlcp")
    settings, shots = schedule.draw(6400, seed=1)
    sampler = StatevectorSampler(seed=np.random.default_rng(1))
    results = sampler.run(hardware.measurement_pubs(compiled, settings), shots=shots).result()
    assert_near(expectation(hardware.collect_record(results, settings), OPERATOR), EXACT)


def test_a_preparation_that_needs_routing_ends_on_the_line():
    circuit, operator = QuantumCircuit(4), heisenberg(4) + SparsePauliOp("ZIII")
    circuit.x([0, 3]), circuit.h(1), circuit.cx(1, 3), circuit.cx(0, 2), circuit.ccx(0, 3, 2)
    backend = hardware.get_backend("fake_manila")
    schedule = qmlcp.schedule(operator, depth=1)
    run = hardware.prepare_run(circuit, backend, ensemble=schedule, total_shots=640)
    assert (abs(np.diff(run.plan.preparation.qubits)) == 1).all()
    wires = list(run.plan.preparation.qubits)
    routed = Statevector(run.plan.preparation.circuit).expectation_value(operator, wires)
    assert routed == pytest.approx(Statevector(circuit).expectation_value(operator))


def test_the_commands_go_from_an_operators_file_to_its_value(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("h.txt").write_text("".join(f"{c.real} {label}\n" for label, c in OPERATOR.to_list()))
    Path("c.qasm").write_text(qasm3.dumps(CIRCUIT))
    result = cli("schedule", "h.txt", "--guess", "c.qasm", "--depth", "any", "-o", "s.json")
    assert "qubit-wise groups" in result.out
    options = "--ensemble", "s.json", "--total-shots", 80_000, "--seed", 1
    assert cli("measure", "c.qasm", *options).status == 0
    found = json.loads(cli("expectation", "c.npz", "h.txt", "--json").out)["h.txt"]
    assert abs(found["value"] - EXACT) < 4 * found["stderr"] < 0.2
    cli("schedule", "h.txt", "--depth", "deep").assert_refused("--depth")
    cli("schedule", "h.txt", "c.qasm").assert_refused("either one target")
    cli("expectation", "c.npz", "absent.txt").assert_refused("not a file")


@pytest.mark.parametrize(
    "text",
    [
        '[["XZ", 0.5], ["IY", -1], ["IY", -1.0]]',
        '{"name": "a", "terms": {"XZ": 0.5, "IY": "(-2+0j)"}}',
        "# energy\n0.5 * XZ\n\n- 2e0 * IY  # field\n",
        '\ufeffMy Hamiltonian, in Ha\r\nlabel,coefficient\r\n"xz",0.5\r\n,\r\nIY,-2\r\n',
        "XZ;0,5\nIY;-2",
    ],
)
def test_an_operator_is_read_as_people_write_it(text, tmp_path):
    (path := tmp_path / "h").write_bytes(text.encode())
    assert read_operator(path).equiv(SparsePauliOp(["XZ", "IY"], [0.5, -2]))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("XQ 0.5\nXX 1", "line 1"),
        ("XX 1\nZZ", "line 2"),
        ("X X 0.5\nXX 1", "line 1"),
        ("XX (0.5)", "brackets"),
        ("XX nan", "line 1"),
        ("XX 1\nZ 1", "pad with I"),
        ("XX;1,234", "ambiguous"),
        ('[["XX", true]]', "term 1"),
        ("[1,", "not valid JSON"),
        ("", "no terms"),
    ],
)
def test_a_faulty_operator_is_refused(text, message, tmp_path):
    (path := tmp_path / "h").write_text(text)
    with pytest.raises(InputError, match=message):
        read_operator(path)
