from functools import cache
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from qiskit import QuantumCircuit, transpile
from qiskit.primitives import StatevectorSampler
from qiskit.quantum_info import Clifford, Pauli, SparsePauliOp, Statevector

import qmlcp
from benchmarks.design import shots_ratio
from qmlcp import InputError, Record, ShadowDesign, design_shadow, expectation, measure
from qmlcp.hardware import Limits, get_backend, partial_record, prepare_run, prepared_state
from qmlcp.simulation import XYChain, evolve
from tests.design import twins
from tests.estimators.twins import assert_covers

STATE = twins.lopsided_state(4)
SUPPORTS = [[0, 1, 3], [1, 2], [0, 1]]


def value(string):
    return Statevector(STATE).expectation_value(string).real


def largest_strings(support):
    strings = [twins.string_on(support, 4, x)[1] for x in product("XYZ", repeat=len(support))]
    return sorted(strings, key=lambda string: -abs(value(string)))[:3]


STRINGS = [string for support in SUPPORTS[:2] for string in largest_strings(support)]
TRUTH = np.array([value(string) for string in STRINGS])


@cache
def small_record():
    return measure(
        STATE, ensemble=design_shadow(SUPPORTS, 4), num_settings=300, num_shots=4, seed=1
    )


@pytest.mark.parametrize("method", ["pinned", "search", "rnn", "pauli"])
def test_aer_gives_unbiased_estimates_with_the_predicted_variance(method):
    design, count = design_shadow(SUPPORTS, 4, method=method), 2500
    options = {"num_settings": count, "num_shots": 1, "seed": 3, "engine": "sampler"}
    record = measure(STATE, "aer", ensemble=design, **options)
    found = expectation(record, STRINGS)
    norms = np.repeat([design.shadow_norm(support) for support in SUPPORTS[:2]], 3)
    assert record.provenance["engine"] == "sampler"
    assert (abs(TRUTH) > 5 * found.stderr).sum() >= 2
    assert (abs(found.value - TRUTH) < 4 * found.stderr).all()
    relative = count * found.stderr**2 / (norms - TRUTH**2)
    assert (abs(relative - 1) < 4 * np.sqrt(norms / count)).all()


@pytest.mark.parametrize("method", ["pinned", "search"])
def test_the_estimate_is_the_mean_of_qiskits_snapshots(method):
    design = design_shadow(SUPPORTS, 4, method=method)
    settings, rng = design.draw(150, seed=4), np.random.default_rng(0)
    bits = [rng.integers(2, size=(rng.integers(1, 5), 4)) for _ in range(150)]
    cliffords = [Clifford(circuit) for circuit in design.drawn_circuits(settings)]
    expected = []
    for string, support in zip(STRINGS, np.repeat([0, 1], 3), strict=True):
        images = [Pauli(string.paulis[0]).evolve(clifford, frame="s") for clifford in cliffords]
        means = [
            (not image.x.any()) * (1 - image.phase) * np.mean((-1) ** (shots @ image.z))
            for image, shots in zip(images, bits, strict=True)
        ]
        expected.append(np.mean(means) * design.shadow_norm(SUPPORTS[support]))
    total = 0.5 * STRINGS[0] - 2 * STRINGS[4] + 3 * SparsePauliOp("IIII")
    expected += [0.5 * expected[0] - 2 * expected[4] + 3, 1]
    found = expectation(Record(bits, settings), [*STRINGS, total, "IIII"])
    np.testing.assert_allclose(found.value, expected, atol=1e-12)
    assert expectation(Record(bits, settings), "IIII").value == 1


def test_a_line_of_a_hundred_qubits_is_measured_across_the_words_of_a_shot():
    circuit, support = QuantumCircuit(100), [61, 63, 64, 67]
    circuit.h(61), circuit.cx(61, [63, 64, 67]), circuit.s(61), circuit.x(99)
    design = design_shadow([support], 100)
    record = measure(circuit, ensemble=design, num_settings=900, num_shots=2, seed=1)
    terms = [("YXXX", support, 1), ("YYYX", support, 1), ("Z", [99], 1), ("XXXX", support, 1)]
    found = expectation(record, [SparsePauliOp.from_sparse_list([t], 100) for t in terms])
    assert (abs(found.value - [1, -1, -1, 0]) < 4 * found.stderr).all()
    assert (found.stderr < 0.12).all()


@pytest.mark.parametrize("method", ["pinned", "search"])
def test_the_calibration_removes_the_damping_and_intervals_cover(method):
    backend, state = twins.noisy_aer(0.03, readout_error=0.01), QuantumCircuit(4)
    state.ry(0.4, [0, 1]), state.rx(-1.2, 3)
    string = SparsePauliOp("YIZZ")
    truth = prepared_state(state, backend).expectation_value(string).real
    design = design_shadow(SUPPORTS[:1], 4, depth=3, method=method)
    record = measure(state, backend, ensemble=design, num_settings=24_000, num_shots=4, seed=5)
    raw, corrected = expectation(record, string, calibration=False), expectation(record, string)
    assert ("raw" in raw.method, "corrected" in corrected.method) == (True, True)
    assert truth - raw.value > 8 * raw.stderr
    assert abs(corrected.value - truth) < 4 * corrected.stderr
    parts = [
        expectation(record[i::60], string, calibration=record.calibration[i::60]) for i in range(60)
    ]
    assert sum(p.interval()[0] < truth < p.interval()[1] for p in parts) >= 50
    resolved = [part for part in parts if part.resolved]
    scatter = np.std([part.value for part in resolved])
    assert 0.5 < scatter / np.mean([part.stderr for part in resolved]) < 1.4


def test_a_noisy_weight_six_string_takes_ten_times_fewer_shots_than_paulis():
    comparison = shots_ratio(repeats=30, pauli_settings=5000, fewer=10, engine="auto")
    assert 0.45 < comparison.truth < 0.55
    # Pauli shadows have the norm 729. Their RMSE over so few runs is too uncertain to compare with.
    assert comparison.designed_rmse < np.sqrt(729 / 5000) < 2.5 * comparison.pauli_rmse


def test_too_little_data_is_unresolved():
    design, string = design_shadow([range(8)], 8), "Z" * 8
    options = {"ensemble": design, "num_shots": 5, "seed": 1}
    few = expectation(measure(QuantumCircuit(8), num_settings=3, **options), string)
    assert "about 814 settings" in few.reason
    assert few.interval()[1] >= 1
    record = measure(QuantumCircuit(8), num_settings=900, calibration_settings=2, **options)
    assert "calibration's 2 settings are too few" in expectation(record, string).reason
    assert expectation(record, string, calibration=False).resolved
    flipped = QuantumCircuit(8)
    flipped.x(0)
    wrong = measure(flipped, num_settings=900, **options)
    assert "no signal" in expectation(record, string, calibration=wrong).reason


def test_an_observable_that_the_design_cannot_see_is_refused():
    record = measure(STATE, ensemble=design_shadow([[0, 1, 3]], 4), num_settings=50, num_shots=2)
    assert expectation(record, ["IIXY", "IZII"]).value.shape == (2,)
    with pytest.raises(InputError, match=r"cannot see observable 1.*qubits \[0, 2\]"):
        expectation(record, ["XIXX", SparsePauliOp(["XIXX", "IZIZ"])])


def test_everything_else_refuses_a_designed_record(tmp_path):
    record = small_record()
    local = measure(STATE, num_settings=300, num_shots=4, seed=1)
    bare, state = Record(local.bits), evolve(XYChain.power_law(4, 1, 1), [0])[0]
    for call in (
        lambda: qmlcp.purity(record),
        lambda: qmlcp.purities(record, "all"),
        lambda: qmlcp.renyi_entropy(record, [0]),
        lambda: qmlcp.fidelity(record, STATE),
        lambda: qmlcp.overlap(record, record),
        lambda: qmlcp.overlap(bare, record),
        lambda: qmlcp.max_fidelity(local, record),
        lambda: qmlcp.max_fidelity(record, STATE),
        lambda: qmlcp.purity(local, calibration=record),
        lambda: qmlcp.estimators.density_matrix(record, [0]),
        lambda: qmlcp.estimators.mutual_information(record, [0], [1]),
        lambda: qmlcp.estimators.plan(record, 0.1),
        lambda: qmlcp.certify(record),
        lambda: expectation(record, STRINGS, theory=STATE),
        lambda: expectation(record, STRINGS, median_of_means=4),
        lambda: state.measure(ensemble=record, num_shots=2),
        lambda: record.save(tmp_path / "out.npz", format="randommeas"),
    ):
        with pytest.raises(InputError, match="measured with a shadow design"):
            call()
    for calibration in True, local, "yes":
        with pytest.raises(InputError, match="calibration"):
            expectation(record, STRINGS, calibration=calibration)


def test_a_record_remembers_its_circuits(tmp_path):
    record = small_record().replace(calibration=small_record()[:7])
    record.save(tmp_path / "run.npz")
    loaded = qmlcp.load(tmp_path / "run.npz")
    assert repr(loaded) == "<Record: 4 qubits, 300 settings x 4 shots, designed>"
    assert (loaded.settings.ensemble, loaded.unitaries, loaded.bases) == ("designed", None, None)
    assert ShadowDesign.of(loaded) == design_shadow(SUPPORTS, 4)
    assert loaded.settings.matches(record.settings)
    assert loaded.calibration.settings.matches(record[:7].settings)
    assert not loaded[:7].settings.matches(record[7:14].settings)
    again = measure(STATE, ensemble=loaded, num_shots=4, seed=1)
    assert again.settings.matches(record.settings)
    assert again.digest != record.digest


def test_a_version_1_record_keeps_its_meaning():
    """Qubits 0, 2, 4 are in (|000> + i|111>) / sqrt 2, and 1, 3 in (|01> + |10>) / sqrt 2."""
    record = qmlcp.load(Path(__file__).with_name("designed_v1.npz"))
    found = expectation(record, ["XIXIY", "YIYIY", "IZIZI", "IXIXI"])
    assert (abs(found.value - [1, -1, -1, 1]) < 3 * found.stderr).all()
    assert (found.stderr < 0.15).all()


def test_a_damaged_record_is_refused(tmp_path):
    small_record().save(path := tmp_path / "run.npz")
    members = dict(np.load(path))
    for name, array in [
        ("cliffords", members["cliffords"] + 24),
        ("cliffords", members["cliffords"][:, :2]),
        ("choices", members["choices"] + 9),
        ("choices", members["choices"][:5]),
        ("design", members["design"][:-9]),
    ]:
        np.savez(path, **members | {name: array})
        with pytest.raises(InputError, match=r"damaged|not a qmlcp\.design"):
            expectation(qmlcp.load(path), STRINGS)


def test_a_run_is_a_few_parameterised_pubs_and_survives_its_journal(tmp_path):
    design = design_shadow(SUPPORTS, 4)
    options = {"num_settings": 600, "num_shots": 4, "calibration_settings": 200, "seed": 2}
    limits = Limits(settings_per_job=300)
    run = prepare_run(STATE, StatevectorSampler(), ensemble=design, limits=limits, **options)
    assert len(run.plan.readouts) == 2 * len(design.circuits) > 2
    record = run.execute(journal=tmp_path / "journal")
    assert partial_record(tmp_path / "journal").settings.matches(design.draw(600, seed=2))
    assert_covers(expectation(record, STRINGS), TRUTH, error_below=0.2)


@pytest.mark.parametrize("way", ["line", "scattered", "subset", "transpiled"])
def test_a_device_measures_the_right_qubits(way):
    backend, design = get_backend("fake_jakarta"), design_shadow([[0, 1, 2]], 3)
    circuit = QuantumCircuit(4 if way == "subset" else 3)
    circuit.x(0), circuit.cx(0, 2), circuit.x(0), circuit.sx(1), circuit.measure_all()
    options = {"scattered": {"layout": [0, 6, 2]}, "subset": {"qubits": [3, 1, 2]}}.get(way, {})
    if way == "transpiled":
        circuit = transpile(circuit, backend, initial_layout=[2, 0, 3], seed_transpiler=1)
    record = measure(
        circuit, backend, ensemble=design, num_settings=3000, num_shots=8, seed=1, **options
    )
    found = expectation(record, ["ZYZ", "ZYI", "IYZ", "XYZ"])
    assert (abs(found.value - [1, 1, -1, 0]) < 0.1 + 4 * found.stderr).all()
    assert (found.stderr < 0.1).all()


def test_the_design_runs_on_its_own_line_without_routing():
    backend = get_backend("fake_jakarta")
    design = design_shadow([range(5)], 5, noise=backend)
    plan = prepare_run(
        QuantumCircuit(5), backend, ensemble=design, num_settings=9, num_shots=1
    ).plan
    assert plan.preparation.qubits == design.line
    assert plan.readouts[0].placed.circuit.count_ops()["cx"] == design.circuits[0].native_gates


def test_the_printed_cost_holds_the_readout_and_the_calibration(tmp_path):
    backend, circuit = twins.noisy_aer(0.005, readout_error=0.02), QuantumCircuit(4)
    circuit.h(0), circuit.cx(0, [1, 2, 3])
    strings = [SparsePauliOp("XXXX"), SparsePauliOp("ZZZZ")]
    design = design_shadow(strings, 4, noise=backend)
    record = measure(circuit, backend, ensemble=design, num_settings=16_000, num_shots=1, seed=1)
    found = expectation(record, strings)
    costs = design.costs(design.supports, found.value.mean())
    # The calibration's own noise scatters this ratio by 0.11.
    assert 0.65 < 20_000 * (found.stderr**2).mean() / costs["design"][0] < 1.55
    assert costs["design"][0] > 1.8 * design.noisy_norm(range(4)) > costs["direct, 2 bases"][0]
    design.save(tmp_path / "design.json")
    assert ShadowDesign.load(tmp_path / "design.json").readout_errors == design.readout_errors


def test_measure_refuses_a_design_that_does_not_fit():
    options = {"ensemble": design_shadow([range(5)], 5), "num_settings": 10, "num_shots": 1}
    with pytest.raises(InputError, match="design is for 5 qubits, but 4 are measured"):
        measure(STATE, **options)
    with pytest.raises(InputError, match=r"line of 5 connected qubits.*fake_lima has 4"):
        measure(QuantumCircuit(5), "fake_lima", **options)
