import numpy as np
import pytest

import qmlcp
from qmlcp import InputError, Record
from tests.estimators import twins
from tests.estimators.twins import assert_within, measured, sem
from tests.states.twins import random_state

RHO = random_state(3, 2, seed=1)
SIGMA = 0.7 * RHO + 0.3 * random_state(3, 4, seed=2)


def pair(num_settings, first_shots, second_shots, **options):
    a = measured(RHO, num_settings, first_shots, **options)
    return a, measured(SIGMA, a.settings, second_shots, seed=1)


def exact_max_fidelity(a, b, qubits):
    purities = [twins.exact_overlap(state, state, qubits) for state in (a, b)]
    return twins.exact_overlap(a, b, qubits) / max(purities)


@pytest.mark.parametrize("qubits", [[1], [0, 2], [0, 1, 2]])
@pytest.mark.parametrize("shots", [(3, 2), (30, 70)])
def test_the_overlap_matches_the_twin_with_unequal_shots(qubits, shots):
    a, b = (twins.ragged(record, 2) for record in pair(40, *shots))
    rows = twins.hamming_rows(a, b, qubits)
    for other in (b, b.replace(unitaries=None)):
        result = qmlcp.overlap(a, other, qubits)
        assert (result.value, result.stderr) == pytest.approx((rows.mean(), sem(rows)))


def test_the_overlap_of_wide_records_matches_the_twin():
    rng = np.random.default_rng(0)
    centres = rng.integers(2, size=(20, 1, 110))
    a, b = (Record(centres ^ (rng.random((20, shots, 110)) < 0.1)) for shots in (12, 9))
    qubits = list(range(55, 85))
    assert qmlcp.overlap(a, b, qubits).value == pytest.approx(
        twins.hamming_rows(a, b, qubits).mean()
    )


def test_max_fidelity_matches_the_twin():
    a, b = pair(300, 30, 40)
    pairs = ((a, b), (a, None), (b, None))
    rows = np.transpose([twins.hamming_rows(x, y, [0, 1, 2]) for x, y in pairs])

    def ratio(rows):
        overlap, *purities = rows.mean(axis=0)
        return overlap / max(purities)

    for result in (qmlcp.max_fidelity(a, b), qmlcp.max_fidelity(b, a)):
        assert result.value == pytest.approx(ratio(rows))
        assert result.stderr == pytest.approx(twins.jackknife(ratio, rows), rel=0.02)


@pytest.mark.parametrize("size", [(1000, 50, 20), (20_000, 1, 1), (10_000, 1, 10)])
@pytest.mark.parametrize("ensemble", ["cue", "pauli"])
def test_both_reach_the_exact_values(size, ensemble):
    a, b = pair(*size, ensemble=ensemble)
    for qubits in ([0, 1, 2], [0, 2]):
        exact = twins.exact_overlap(RHO, SIGMA, qubits)
        assert_within(qmlcp.overlap(a, b, qubits), exact, error_below=0.02)
        exact = exact_max_fidelity(RHO, SIGMA, qubits)
        assert_within(qmlcp.max_fidelity(a, b, qubits), exact, error_below=0.03)


def test_the_matrix_holds_every_pair():
    a, b = pair(200, 40, 40)
    records = [a, b, measured(np.eye(8)[0], a.settings, 40, seed=2)]
    matrix = qmlcp.max_fidelity_matrix(records)
    assert matrix.value.diagonal().tolist() == [1, 1, 1]
    for i, j in [(0, 1), (2, 0), (1, 2)]:
        single = qmlcp.max_fidelity(records[i], records[j])
        assert matrix.value[i, j] == pytest.approx(single.value)
        assert matrix[i, j].interval() == pytest.approx(single.interval())


def test_too_wide_a_comparison_is_unresolved():
    rng = np.random.default_rng(0)
    a, b = (Record(rng.integers(2, size=(50, 20, 100))) for _ in range(2))
    for qubits in (range(20), None):
        for result in (qmlcp.overlap(a, b, qubits), qmlcp.max_fidelity(a, b, qubits)):
            assert "too few" in result.reason
            assert not np.isnan([result.value, result.stderr, *result.interval()]).any()


@pytest.mark.parametrize("ensemble", ["cue", "pauli"])
@pytest.mark.parametrize("size", [(1000, 10), (10_000, 1)])
def test_independent_settings_are_compared_by_their_shadows(ensemble, size):
    a = measured(RHO, *size, ensemble=ensemble)
    b = measured(SIGMA, *size, seed=5, ensemble=ensemble)
    exact = twins.exact_overlap(RHO, SIGMA, range(3))
    assert_within(qmlcp.overlap(a, b), exact, error_below=0.03)
    exact = exact_max_fidelity(RHO, SIGMA, range(3))
    assert_within(qmlcp.max_fidelity(a, b), exact, error_below=0.06)


def test_shared_settings_are_found_in_any_order_and_any_part():
    a, b = pair(40, 10, 10)
    assert qmlcp.overlap(a, b[::-1]).value == pytest.approx(qmlcp.overlap(a, b).value)
    assert qmlcp.overlap(a, b[:30]).value == pytest.approx(qmlcp.overlap(a[:30], b[:30]).value)


@pytest.mark.parametrize("estimator", [qmlcp.overlap, qmlcp.max_fidelity])
def test_records_that_cannot_be_paired_are_refused(estimator):
    a, b = pair(40, 10, 10)
    for other, words in [(b.bits[:30], "different settings"), (b.bits[..., :2], "3 and 2 qubits")]:
        with pytest.raises(InputError, match=words):
            estimator(a, Record(other))
