"""Parity oscillations and the stabilizer witness, from settings of unknown origin."""

import numpy as np
import pytest
from qiskit.quantum_info import DensityMatrix, random_density_matrix

import qmlcp
from benchmarks.stim_device import Preparation, ghz_shots, on_all, parity_scan, with_pauli_errors
from qmlcp import Record
from qmlcp.estimators import as_target
from qmlcp.records import PAULIS, Settings
from tests.estimators.chosen.test_direct import agrees

SIZE = 30
GHZ, CLUSTER = Preparation.ghz(SIZE), Preparation.cluster(SIZE)
EVEN = np.pi * np.arange(SIZE + 1) / (SIZE + 1)


def scanned(phases, count=200, seed=0, **noise):
    settings = Settings.from_unitaries(parity_scan(SIZE, phases, 10))
    return Record(ghz_shots(settings, count, np.random.default_rng(seed), **noise), settings)


def measured(state, unitaries, count):
    settings = Settings.from_unitaries(unitaries)
    words = as_target(state).sample(settings.axes, count, np.random.default_rng(0))
    return Record.from_words(words, np.full(len(settings), count), settings.shape[1], settings)


def misread(record, rate, rng):
    zeros = Settings.draw("clifford", 300, SIZE, rng)
    coins = rng.random((300, 50, SIZE)) < 0.5
    bits = np.where(zeros.codes[:, None] % 3 == 2, zeros.codes[:, None] > 2, coins)
    calibration = Record(bits ^ (rng.random(bits.shape) < rate), zeros)
    bits = record.bits ^ (rng.random(record.bits.shape) < rate)
    return Record(bits, record.settings, calibration=calibration)


@pytest.mark.parametrize(
    "phases",
    [np.pi * np.arange(SIZE) / SIZE, EVEN, np.linspace(0, 2 * np.pi, 101), np.round(EVEN + 1, 4)],
    ids=["N extremes", "N + 1", "a full turn", "rounded"],
)
def test_parity_oscillations_give_the_fidelity(phases):
    found = qmlcp.fidelity(scanned(phases, coherence=0.7 * np.exp(0.5j), flip=0.005), GHZ.circuit)
    assert agrees(found, 0.995**SIZE * (1 + 0.7 * np.cos(0.5)) / 2)
    assert found.stderr < 0.01 and found.slack < 1e-3
    assert found.method == "populations and parity oscillations, raw"


def test_any_state_is_judged_rightly_against_a_cat_with_a_pattern_and_a_phase():
    target = np.zeros(16, complex)
    target[[0b0010, 0b1101]] = 0.6, 0.8 * np.exp(1j)
    rho = 0.5 * DensityMatrix(target).data + 0.5 * random_density_matrix(16, 2, seed=1).data
    unitaries = parity_scan(4, np.pi * np.arange(5) / 5, 1)
    # Qubit 1 turns the other way, qubit 2 has its own phase, and qubit 3 is read inverted in turn.
    unitaries[:, 1] = unitaries[:, 1] @ PAULIS[1]
    unitaries[:, 2] = unitaries[:, 2] @ np.diag([1, np.exp(0.3j)])
    unitaries[::2, 3] = PAULIS[1] @ unitaries[::2, 3]
    found = qmlcp.fidelity(measured(rho, unitaries, 20_000), target)
    assert agrees(found, np.vdot(target, rho @ target).real) and found.stderr < 0.004


def test_a_product_state_that_mimics_the_oscillation_is_not_taken_for_ghz():
    plus, ghz = np.full(64, 1 / 8), Preparation.ghz(6).circuit
    found = qmlcp.fidelity(measured(plus, parity_scan(6, np.linspace(0, 0.3, 8), 1), 500), ghz)
    low, high = found.interval(0.9999)
    assert low <= 1 / 32 <= high < 0.2


def test_one_period_of_the_oscillation_gives_bounds():
    found = qmlcp.fidelity(
        scanned(np.arange(0.5, 12) * np.pi / 6 / SIZE, coherence=0.5, flip=0.005), GHZ.circuit
    )
    low, high = found.interval(0.9999)
    assert 0.45 < low <= 0.75 * 0.995**SIZE <= high < 0.85
    assert not found.resolved


def test_a_wandering_phase_widens_the_error():
    phases = np.linspace(0, 2 * np.pi, 100, endpoint=False)
    jitter = np.random.default_rng(1).normal(0, 0.7 / SIZE, 100)
    steady = scanned(phases, 1000)
    wandering = scanned(phases + jitter, 1000).replace(unitaries=steady.settings)
    found = qmlcp.fidelity(wandering, GHZ.circuit)
    assert agrees(found, (1 + np.exp(-(0.7**2) / 2)) / 2)
    assert found.stderr > 5 * qmlcp.fidelity(steady, GHZ.circuit).stderr


def test_a_scan_is_corrected_from_a_calibration():
    record = misread(scanned(EVEN, coherence=0.6), 0.01, np.random.default_rng(2))
    assert qmlcp.fidelity(record, GHZ.circuit).value < 0.6
    assert agrees(qmlcp.fidelity(record, GHZ.circuit, assume="calibration"), 0.8)


def test_a_scan_is_never_taken_for_random_settings():
    bell = np.array([1, 0, 0, 1]) / 2**0.5
    record = measured(bell, parity_scan(2, np.array([0.1, 1.1, 2.1]), 1), 300)
    assert agrees(qmlcp.fidelity(record, bell), 1)
    assert "not random" in qmlcp.purity(record).reason
    assert not qmlcp.fidelity(record, [0.5, 0.5, 0.5, 0.5j]).resolved


def two_settings(device, labels, noise, count=3000):
    rng = np.random.default_rng(0)
    settings = Settings.from_bases([list(label * (SIZE // len(label))) for label in labels])
    bits = device.shots(settings, count, rng)
    return Record(with_pauli_errors(bits, settings, device.ideal + noise, rng), settings)


def test_two_settings_bound_a_cluster_state_closely():
    found = qmlcp.fidelity(
        two_settings(CLUSTER, ["XZ", "ZX"], on_all("Z_ERROR(0.01)", SIZE)), CLUSTER.circuit
    )
    each = 0.99 ** (SIZE // 2)
    assert found.limits == pytest.approx((2 * each - 1, each), abs=4 * found.stderr)
    assert found.stderr < 0.01 and found.method.startswith("stabilizer witness, raw")


def test_the_bounds_of_a_dephased_ghz_state_meet():
    record = two_settings(GHZ, "ZX", on_all("Z_ERROR(0.01)", SIZE))
    assert agrees(qmlcp.fidelity(record, GHZ.circuit), (1 + 0.98**SIZE) / 2)


def test_one_setting_gives_only_an_upper_bound():
    found = qmlcp.fidelity(
        two_settings(CLUSTER, ["XZ"], on_all("Z_ERROR(0.05)", SIZE)), CLUSTER.circuit
    )
    assert found.limits == pytest.approx((0, 0.95**15), abs=4 * found.stderr)
    assert "only 15 of the target's 30" in found.reason


def test_the_witness_is_corrected_from_a_calibration():
    record = two_settings(CLUSTER, ["XZ", "ZX"], on_all("Z_ERROR(0.005)", SIZE))
    record = misread(record, 0.01, np.random.default_rng(3))
    assert qmlcp.fidelity(record, CLUSTER.circuit).interval()[1] < 0.75
    found, each = qmlcp.fidelity(record, CLUSTER.circuit, assume="calibration"), 0.995**15
    assert found.limits == pytest.approx((2 * each - 1, each), abs=4 * found.stderr)
    assert found.stderr < 0.03
