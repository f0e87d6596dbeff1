"""Ordinary lab data that look like something else: Bell tests, sorted scans, reordered draws."""

import numpy as np
import pytest
from qiskit import QuantumCircuit

import qmlcp
from benchmarks.verdicts import dephased, ghz, shots, zeros
from qmlcp import Record
from qmlcp.records import Settings
from tests.certificates.test_trust import bases, judged, record_of
from tests.estimators.twins import assert_within


def tilted(angle):
    """The unitary that measures along Z, turned by ``angle`` towards X."""
    cos, sin = np.cos(angle / 2), np.sin(angle / 2)
    return np.array([[cos, sin], [-sin, cos]])


def on_equator(phi):
    return np.array([[1, np.exp(-1j * phi)], [1, -np.exp(-1j * phi)]]) / np.sqrt(2)


def turned_ghz(size, angle):
    circuit = QuantumCircuit(size)
    circuit.h(0)
    circuit.cx(range(size - 1), range(1, size))
    circuit.ry(angle, range(size))
    return circuit


def misread(record, chance):
    flips = np.random.default_rng(0).random(record.bits.shape) < chance
    return Record(record.bits ^ flips, record.settings, provenance=record.provenance)


@pytest.mark.parametrize("angles", [[np.pi / 4, -np.pi / 4], np.arange(9) * np.pi / 9])
def test_a_separable_state_does_not_pass_in_the_settings_of_a_bell_test(angles):
    settings = Settings.from_unitaries(
        [[tilted(a), tilted(b)] for a in (0, np.pi / 2) for b in angles]
    )
    vectors = [tilted(k * np.pi / 2)[0] + 0j for k in range(4)]
    record = record_of([(0.25, np.kron(v, v)) for v in vectors], settings, 2000)
    certificate = judged(record, turned_ghz(2, 0), 0.55)
    assert not certificate.verdict
    assert certificate.document["entanglement"] is None
    assert "one plane" in certificate.purity[-1].reason


def test_a_qubit_that_is_never_turned_spoils_only_its_own_subsystems():
    unitaries = Settings.draw("cue", 300, 3, 0).unitaries.copy()
    unitaries[:, 2] = np.eye(2)
    found = qmlcp.purities(record_of([(1, ghz(3))], Settings.from_unitaries(unitaries)), "prefixes")
    assert_within(found[1], 0.5)
    assert "qubit 2" in found[2].reason


def test_two_settings_that_undo_the_last_gates_are_a_witness():
    circuit = turned_ghz(14, 0.7)
    settings = Settings.from_unitaries([[tilted(0.7 + turn)] * 14 for turn in (0, np.pi / 2)])
    record = qmlcp.measure(circuit, ensemble=settings, num_shots=500, seed=1)
    assert judged(record, circuit).verdict
    assert judged(misread(record, 0.05), circuit).verdict.outcome == "fail"


def test_a_poor_device_fails_in_settings_chosen_behind_one_qubit_gates():
    circuit = turned_ghz(8, 0.7)
    record = qmlcp.measure(circuit, ensemble="target", total_shots=2000, seed=1)
    assert judged(misread(record, 0.05), circuit).verdict.outcome == "fail"


def test_a_graph_states_settings_look_random_but_stay_chosen_in_any_order(tmp_path):
    ring = QuantumCircuit(7)
    ring.h(range(7))
    ring.cz(range(7), [*range(1, 7), 0])
    record = misread(qmlcp.measure(ring, ensemble="target", total_shots=8000, seed=1), 0.07)
    record[::-1].save(tmp_path / "reordered.npz")
    found = qmlcp.purity(qmlcp.load(tmp_path / "reordered.npz"))
    assert "only bounds" in found.reason
    assert found.interval()[0] < 0.25


@pytest.mark.parametrize("kind", ["scan", "signed bases"])
def test_a_lopsided_readout_in_sorted_settings_is_no_drift(kind):
    turns = [np.eye(2), *map(on_equator, np.pi * np.arange(100) / 100)]
    settings = Settings.from_unitaries([[turn] * 3 for turn in turns])
    if kind == "signed bases":
        settings = Settings.draw("clifford", 300, 3, 0)
        settings = settings[np.lexsort(settings.codes.T)]
    rng = np.random.default_rng(0)
    runs = (shots(dephased(3, 0.98), settings, 1000, rng) for _ in range(3))
    records = (Record(bits & (rng.random(bits.shape) > 0.1), settings) for bits in runs)
    assert sum(judged(each, ghz(3), 0.5).drift.p_value <= 0.005 for each in records) <= 1


@pytest.mark.parametrize("drawn", [True, False])
def test_a_phase_that_jumps_between_random_bases_widens_the_error(drawn):
    rng = np.random.default_rng(0)
    settings = Settings.draw("pauli", 500, 5, rng)
    plus, minus = (shots([(1, ghz(5, phase))], settings, 300, rng) for phase in (0, np.pi))
    bits = np.where(rng.random((500, 1, 1)) < 0.3, minus, plus)
    record = Record(bits, settings) if drawn else Record.from_paulis(bits, settings.bases)
    steady = Record.from_paulis(
        np.where(rng.random((500, 300, 1)) < 0.3, minus, plus), settings.bases
    )
    assert qmlcp.fidelity(record, ghz(5)).stderr > 3 * qmlcp.fidelity(steady, ghz(5)).stderr


def test_a_corrected_bound_is_quoted_as_a_range():
    rng = np.random.default_rng(0)
    record = misread(record_of([(1, ghz(3))], bases("XXX", "ZZZ"), 4000), 0.04)
    calibration = zeros(3, lambda bits, rng: bits ^ (rng.random(bits.shape) < 0.04), rng)
    verdict = judged(record.replace(calibration=calibration), ghz(3), 0.85).verdict
    assert verdict.outcome == "unresolved"
    assert "corrected for them it is unresolved" not in verdict.summary
    assert "assume 'calibration'" in verdict.advice


def test_readout_errors_are_not_blamed_for_a_value_that_is_merely_close():
    rng = np.random.default_rng(0)
    record = record_of(dephased(2, 0.9), bases("XX", "YY", "ZZ"), 200)
    record = record.replace(calibration=zeros(2, lambda bits, rng: bits, rng))
    verdict = judged(record, ghz(2), qmlcp.fidelity(record, ghz(2)).value).verdict
    assert "Readout" not in verdict.summary


def test_three_settings_that_favour_the_target_do_not_inflate_its_fidelity():
    settings = Settings.from_unitaries(bases("XX", "YY", "ZZ").unitaries @ tilted(0.4))
    target = np.kron(tilted(-0.4), tilted(-0.4)) @ ghz(2)
    werner = [(0.27, target), *((0.73 / 4, vector) for vector in np.eye(4, dtype=complex))]
    certificate = judged(record_of(werner, settings, 4000), target, 0.6)
    assert certificate.fidelity.interval(0.9999)[0] < 0.45
    assert not certificate.fidelity.resolved
    assert certificate.document["entanglement"] is None


@pytest.mark.parametrize("error", [0.07, 0.12])
def test_nobody_is_advised_to_assume_a_calibration_that_overcorrects(error):
    rng = np.random.default_rng(0)
    record = record_of(dephased(2, 0.88), bases("XX", "YY", "ZZ"), 20_000)
    calibration = zeros(2, lambda bits, rng: bits ^ (rng.random(bits.shape) < error), rng)
    verdict = judged(record.replace(calibration=calibration), ghz(2)).verdict
    assert verdict.outcome == "unresolved"
    assert "assume" not in verdict.advice


def test_one_qubit_in_two_bases_gives_bounds():
    target = np.array([1, np.exp(0.5j)]) / np.sqrt(2)
    found = qmlcp.fidelity(record_of([(1, target)], bases("X", "Z"), 4000), target)
    low, high = found.interval(0.9999)
    assert 0.6 < low < 1 <= high


def test_measuring_only_some_qubits_is_judged_like_a_subsystem():
    circuit = turned_ghz(4, 0)
    record = qmlcp.measure(circuit, qubits=[0, 1], num_settings=300, num_shots=100, seed=1)
    assert "not measured" in judged(record, circuit, 0.7).verdict.summary
    verdict = judged(misread(record, 0.5), circuit, 0.4).verdict
    assert verdict.outcome == "unresolved"
    assert "coin flips" in verdict.summary


def test_two_devices_that_give_only_noise_do_not_pass_as_equal():
    settings, rng = Settings.draw("cue", 300, 2, 0), np.random.default_rng(0)
    records = [Record(rng.integers(2, size=(300, 200, 2)), settings) for _ in range(2)]
    verdict = qmlcp.compare(records, min_fidelity=0.8, model=None).verdict
    assert verdict.outcome == "unresolved"
    assert "coin flips" in verdict.summary


@pytest.mark.parametrize("mirrored", [False, True])
def test_some_qubits_of_sorted_counts_have_no_order_in_time(mirrored):
    record = record_of([(1, ghz(6))], Settings.draw("cue", 200, 6, 0))
    order = np.argsort(record.bits @ 2 ** np.arange(6), axis=1)
    kept = [2, 1, 0] if mirrored else [0, 1, 2]
    bits = np.take_along_axis(record.bits, order[..., None], axis=1)[..., kept]
    assert qmlcp.certify(Record(bits, record.unitaries[:, kept])).drift.tested == ("settings",)
