"""Common randomized measurements and robust shadows."""

import numpy as np
import pytest
from qiskit.quantum_info import SparsePauliOp

import qmlcp
from qmlcp import InputError, Record
from qmlcp.estimators.pairs.hamming import SpinShots, setting_overlaps
from tests.estimators import twins
from tests.estimators.twins import assert_within, measured
from tests.states.twins import as_matrix, random_state

PURE, OTHER, ZERO = random_state(3, 1, seed=3), random_state(3, 1, seed=8), np.eye(8)[0]
RHO = 0.9 * as_matrix(PURE) + 0.1 * as_matrix(OTHER)
OBSERVABLE = SparsePauliOp(["IZY", "XIX", "ZII"], [1, -0.7, 0.5])
OBSERVABLE += SparsePauliOp.from_operator(as_matrix(PURE))
PURITY = np.vdot(RHO, RHO).real
FLIPS = (0.03, 0.12)

ESTIMATORS = {
    "purity": (lambda a, b, **options: qmlcp.purity(a, **options), PURITY),
    "overlap": (qmlcp.overlap, PURITY),
    "fidelity": (
        lambda a, b, **options: qmlcp.fidelity(a, PURE, **options),
        (PURE.conj() @ RHO @ PURE).real,
    ),
    "expectation": (
        lambda a, b, **options: qmlcp.expectation(a, OBSERVABLE, **options),
        np.trace(RHO @ OBSERVABLE.to_matrix()).real,
    ),
}
EACH = pytest.mark.parametrize(("estimator", "truth"), ESTIMATORS.values(), ids=ESTIMATORS)


def pair(num_settings, num_shots, seed=0, **options):
    a = measured(RHO, num_settings, num_shots, [seed, 0], **options)
    return a, measured(RHO, a.settings, num_shots, [seed, 1], **options)


@EACH
def test_a_good_theory_cuts_the_error_and_a_wrong_one_does_no_harm(estimator, truth):
    records = pair(400, 500)
    raw, good, wrong = (estimator(*records, theory=state) for state in (None, PURE, OTHER))
    assert_within(good, truth, error_below=raw.stderr / 2)
    assert_within(wrong, truth, error_below=1.02 * raw.stderr)
    assert "common randomized" in good.method and "common" not in raw.method


@EACH
def test_pooled_bases_do_without_a_theory(estimator, truth):
    records = pair(400, 500, ensemble="pauli")
    raw, helped = estimator(*records), estimator(*records, theory=PURE)
    assert_within(raw, truth, error_below=0.01)
    assert (helped.value, helped.method) == (raw.value, "pooled bases, raw")


def test_theory_adds_no_bias_even_at_few_settings():
    values = [qmlcp.purity(measured(RHO, 6, 50, seed), theory=PURE).value for seed in range(600)]
    assert abs(np.mean(values) - PURITY) < 4 * twins.sem(values) < 0.035


@EACH
@pytest.mark.parametrize(("ensemble", "size"), [("cue", (2000, 30)), ("pauli", (20_000, 1))])
def test_a_calibration_removes_uneven_readout_error(estimator, truth, ensemble, size):
    records = pair(*size, ensemble=ensemble, flips=FLIPS)
    calibration = measured(ZERO, 200, 500, seed=9, ensemble=ensemble, flips=FLIPS)
    raw, corrected = estimator(*records), estimator(*records, calibration=calibration)
    assert_within(corrected, truth, error_below=0.06)
    assert abs(raw.value - truth) > 3 * raw.stderr
    assert raw.method.endswith("raw") and corrected.method.endswith("readout-corrected")


def test_the_other_estimators_take_a_calibration_too():
    calibration = measured(ZERO[:4], 200, 500, seed=9, flips=FLIPS)
    a = measured(twins.ghz(2), 2000, 50, flips=FLIPS).replace(calibration=calibration)
    ideal = measured(twins.ghz(2), a.settings, 50, seed=1)
    assert_within(qmlcp.mutual_information(a, [0], [1], calibration=True), 2, error_below=0.05)
    assert_within(qmlcp.ppt_violation(a, [0], [1], calibration=True), 0.75, error_below=0.1)
    assert_within(qmlcp.density_matrix(a, calibration=True).real[0, 3], 0.5, error_below=0.02)
    assert_within(qmlcp.max_fidelity(a, twins.ghz(2), calibration=True), 1, error_below=0.03)
    both = qmlcp.max_fidelity(a, ideal, calibration=[True, None])
    assert_within(both, 1, error_below=0.02)
    assert "partly corrected" in both.method


def test_the_error_of_the_calibration_is_carried_through():
    record = measured(RHO, 2000, 50, flips=FLIPS)
    exact = qmlcp.purity(record, [0, 1], calibration=measured(ZERO, 500, 2000, flips=FLIPS))
    results = [
        qmlcp.purity(record, [0, 1], calibration=measured(ZERO, 40, 20, seed, flips=FLIPS))
        for seed in range(40)
    ]
    added = np.mean([result.stderr**2 for result in results]) - exact.stderr**2
    assert np.std([result.value for result in results]) == pytest.approx(added**0.5, rel=0.6)
    assert added > 4 * exact.stderr**2


@pytest.mark.parametrize("width", [2, 12])
def test_corrected_pairs_match_the_twin(width):
    rng = np.random.default_rng(0)
    spins = [1, -1] + 0.2 * rng.random((width, 2))
    bits = rng.integers(2, size=(3, 8, width))
    values = spins[np.arange(width), bits]
    expected = [
        twins.over_distinct(lambda x, y: np.prod((1 + 3 * x * y) / 2), v, 2) for v in values
    ]
    rows = setting_overlaps(SpinShots(Record(bits), spins), None, [2**width - 1])
    assert rows[:, 0] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("calibration", "words"),
    [
        (lambda: True, "holds no calibration"),
        (lambda: measured(ZERO[:4], 50, 50), "same 3 qubits"),
        (lambda: Record(measured(ZERO, 50, 50).bits), "needs the unitaries"),
        (lambda: measured(ZERO, 3, 50), "too few different settings"),
        (lambda: measured(np.eye(8)[2], 50, 50), "on qubit 1"),
    ],
)
def test_a_useless_calibration_is_refused(calibration, words):
    with pytest.raises(InputError, match=words):
        qmlcp.purity(measured(RHO, 20, 5), calibration=calibration())
