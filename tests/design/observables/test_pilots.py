from functools import cache

import numpy as np
import pytest
from qiskit import QuantumCircuit, qasm3
from qiskit.quantum_info import SparsePauliOp, Statevector

import qmlcp
from benchmarks.schedules import IdealDevice, group_deviations, schwinger
from qmlcp import InputError, expectation, hardware, measure
from qmlcp.estimators.observables.pilots import weighted
from tests.design.observables.test_estimates import assert_near
from tests.hardware.stand_in import StandIn

# Near the Neel state the large terms in Z hardly fluctuate, which no plan without a guess knows.
OPERATOR, CIRCUIT = schwinger(4) + SparsePauliOp("IIIZ", 6), QuantumCircuit(4)
CIRCUIT.x([0, 2]), CIRCUIT.ry(0.2, range(4))
STATE = Statevector(CIRCUIT)
EXACT = STATE.expectation_value(OPERATOR).real
LETTERS = np.array([max(label) for label in OPERATOR.paulis.to_labels()])
BEST = group_deviations([OPERATOR[letter == LETTERS] for letter in "XYZ"], STATE).sum() ** 2


@cache
def schedule(depth=0):
    return qmlcp.schedule(OPERATOR, depth=depth)


def cost(record):
    assert_near(found := expectation(record, OPERATOR), EXACT)
    return record.total_shots * found.stderr**2


@pytest.mark.parametrize("engine", ["auto", "sampler"])
def test_without_a_guess_a_run_matches_the_best_shares(engine):
    options = {"ensemble": schedule(), "total_shots": 100_000, "seed": 1, "engine": engine}
    record = measure(CIRCUIT, **options)
    assert record.total_shots == 100_000
    assert 0.85 < cost(record) / BEST < 1.07
    parts = [OPERATOR[:6], OPERATOR[6:], SparsePauliOp("ZZZZ")]
    assert_near(expectation(record, parts), [STATE.expectation_value(p).real for p in parts])
    assert len(schedule().drawn_circuits(record.settings)) == len(record)


def test_a_run_can_do_without_its_pilot():
    options = {"ensemble": schedule(), "total_shots": 20_000, "pilot": False}
    assert hardware.prepare_run(CIRCUIT, **options).cost.jobs == 1
    assert cost(measure(CIRCUIT, **options)) > 1.15 * BEST


def test_the_settings_of_a_run_with_a_pilot_serve_a_longer_run():
    """A pilot's weight must not grow with the shots that its settings take the next time."""
    short = measure(CIRCUIT, ensemble=schedule(), total_shots=2000, seed=1)
    assert short.settings.pilot_weights.any()
    assert cost(measure(CIRCUIT, ensemble=short, num_shots=1000, seed=2)) < 2 * BEST


def test_a_pilot_on_request_mends_a_wrong_guess():
    options = {"ensemble": qmlcp.schedule(OPERATOR, guess="++++"), "total_shots": 50_000}
    plain, piloted = (cost(measure(CIRCUIT, **options, pilot=pilot)) for pilot in (None, True))
    assert piloted < 0.8 * plain


def test_the_estimator_counts_its_pilot():
    result = hardware.Estimator(seed=1).run([(CIRCUIT, OPERATOR)], precision=0.01).result()[0]
    assert abs(result.data.evs - EXACT) < 4.5 * result.data.stds
    assert 0.8 < result.metadata["shots"] * result.data.stds**2 / BEST < 1.35


def test_no_shot_of_a_pilot_moves_its_own_weight():
    """That makes the mean exact, where pooling would favour pilots that miss a rare outcome."""
    rng, device = np.random.default_rng(1), IdealDevice(schedule(), STATE)
    settings, shots = schedule().draw(2000, rng)
    pilot = device.sample(settings, shots, rng)
    before, later = weighted(pilot, lambda _: 20_000)
    assert later.sum() == 18_000
    words = pilot.words.copy()
    words[: shots // 2] ^= np.uint64(0b0011)
    changed = qmlcp.Record.from_words(words, pilot.shots, 4, settings)
    after = weighted(changed, lambda _: 20_000)[0]
    assert after.pilot_weights[0] == before.pilot_weights[0]
    assert (after.pilot_weights != before.pilot_weights).any()


def test_terms_that_never_varied_keep_the_shots_to_show_a_rare_jump():
    """With a third of the shots in Z, the intervals missed a jump of 1 shot in 600 too often."""
    device = IdealDevice(qmlcp.schedule(schwinger(10)), Statevector.from_label("01" * 5))
    records = (device.record(shots, np.random.default_rng(1)) for shots in (2000, 100_000))
    few, many = (np.mean(record.settings.table_rows == 0) for record in records)
    assert few > 0.5 > 0.25 > many


def test_a_journal_resumes_between_the_stages(tmp_path):
    service, journal = StandIn(tmp_path / "service", {2: "cancelled"}), tmp_path / "run"
    options = {"ensemble": schedule(1), "total_shots": 2000, "calibration_settings": 0, "seed": 1}
    options["limits"] = hardware.Limits(settings_per_job=60)
    promised = hardware.prepare_run(CIRCUIT, service, **options).cost
    with pytest.raises(hardware.RunStopped, match="0 of 3 jobs"):
        measure(CIRCUIT, service, journal=journal, timeout=0, **options)
    assert len(service.jobs) == 1
    with pytest.raises(hardware.RunStopped, match="cancelled"):
        hardware.resume(journal, service)
    assert_near(expectation(hardware.partial_record(journal), OPERATOR), EXACT)
    hardware.resume(journal, service).save(path := tmp_path / "run.npz")
    record = qmlcp.load(path)
    assert (len(service.jobs), record.total_shots) == (promised.jobs + 1, promised.shots)
    assert record.digest == hardware.partial_record(journal).digest
    assert record.settings.pilot_weights.any()
    assert cost(record) < 2 * BEST
    (journal / "settings.npz").unlink()
    with pytest.raises(InputError, match=r"lost its settings\.npz"):
        hardware.partial_record(journal)


def test_the_command_takes_a_calibrated_pilot_on_each_backend(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "c.qasm").write_text(qasm3.dumps(CIRCUIT))
    schedule().save("s.json")
    words = "measure", "c.qasm", "--ensemble", "s.json", "--total-shots", 20_000
    assert cli(*words, "-b", "aer", "-b", "ion_trap").status == 0
    noisy = hardware.prepared_state(CIRCUIT, "ion_trap").expectation_value(OPERATOR).real
    assert_near(expectation(record := qmlcp.load("c-ion_trap.npz"), OPERATOR), noisy)
    assert record.settings.pilot_weights.any()
    assert cli(*words, "--no-pilot", "--dry-run").out.startswith("1 job ")


@pytest.mark.parametrize("pilot", ["no", True])
def test_a_pilot_that_cannot_be_taken_is_refused(pilot):
    with pytest.raises(InputError, match="pilot must be"):
        measure(QuantumCircuit(2), num_settings=4, num_shots=4, pilot=pilot)
