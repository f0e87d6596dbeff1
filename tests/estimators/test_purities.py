import numpy as np
import pytest

import qmlcp
from qmlcp import InputError, Record
from qmlcp.estimators import subsystem_list
from tests.estimators import twins
from tests.estimators.twins import assert_within, ghz, measured, sem
from tests.states.twins import random_state

MIXED = random_state(4, 2, seed=1)


def test_the_twins_give_closed_forms():
    # Two of the three pairs differ in one bit: 2 (1 - 1/2 - 1/2) / 3 and 2 (1 + 1 + 1) / 3.
    record = Record([[[0], [0], [1]], [[1], [1], [1]]])
    assert twins.hamming_rows(record, None, [0]).tolist() == [0, 2]
    plus_i = Record.from_paulis([[0]], [[1]])
    assert np.allclose(twins.shadows(plus_i, [0]), [[0.5, -1.5j], [1.5j, 0.5]])


@pytest.mark.parametrize("subsystems", ["all", "prefixes", [[3, 0], [2]]])
@pytest.mark.parametrize("num_shots", [5, 40])
def test_purities_match_the_twin_with_unequal_shots(subsystems, num_shots):
    record = twins.ragged(measured(MIXED, 30, num_shots), 3)
    rows = np.transpose(
        [twins.hamming_rows(record, None, list(qubits)) for qubits in subsystem_list(subsystems, 4)]
    )
    for known in (record, record.replace(unitaries=None)):
        result = qmlcp.purities(known, subsystems)
        assert result.value == pytest.approx(rows.mean(axis=0))
        assert result.stderr == pytest.approx(sem(rows))


def test_subsystems_across_the_words_of_a_wide_record():
    rng = np.random.default_rng(0)
    bits = rng.integers(2, size=(20, 1, 130)) ^ (rng.random((20, 30, 130)) < 0.05)
    record = Record(bits)
    subsystems = [[129], [62, 63, 64, 65], list(range(50, 70)), list(range(2, 130, 2))]
    expected = [twins.hamming_rows(record, None, qubits).mean() for qubits in subsystems]
    assert qmlcp.purities(record, subsystems).value == pytest.approx(expected)


def test_every_prefix_of_a_wide_record_is_a_number_or_unresolved():
    record = Record(np.random.default_rng(0).integers(2, size=(100, 100, 120)))
    result = qmlcp.renyi_entropies(record, "prefixes")
    assert_within(result[:3], [1, 2, 3], error_below=0.2)
    assert result.resolved[:3].all() and not result.resolved[12:].any()
    low, high = result.interval(1 - 1e-5)
    assert not np.isnan([result.value, result.stderr, low, high]).any()
    assert (low[12:] < np.arange(13, 121)).all() and (high[12:] >= np.arange(13, 121)).all()


def test_hours_are_not_spent_on_pairs_of_shots():
    words = np.random.default_rng(0).integers(2**60, size=(3_000_000, 1), dtype=np.uint64)
    record = Record.from_words(words, [1_000_000] * 3, 60)
    hopeless = qmlcp.purity(record)
    assert hopeless.value == np.inf and "too few" in hopeless.reason
    with pytest.raises(InputError, match="over the limit"):
        qmlcp.purities(record, "prefixes")


def test_many_settings_are_worked_through_in_blocks():
    record = measured(random_state(10, 1, seed=0), 4500, 4)
    chosen = [0, 500, 1022]
    whole = qmlcp.purities(record, "all")[chosen]
    parts = qmlcp.purities(record, [subsystem_list("all", 10)[i] for i in chosen])
    assert whole.value == pytest.approx(parts.value)
    assert whole.stderr == pytest.approx(parts.stderr)


def test_settings_with_one_shot_are_left_out():
    record = measured(MIXED, 30, 6)
    lone = Record([record.bits[0, :1], *record.bits[1:]])
    assert qmlcp.purity(lone, [0]).value == pytest.approx(qmlcp.purity(record[1:], [0]).value)


@pytest.mark.parametrize("ensemble", ["cue", "pauli"])
def test_snapshots_pair_distinct_shadows(ensemble):
    record = measured(MIXED, 20, 1, ensemble=ensemble)
    subsystems = [[0, 2, 3], [2], [1, 2]]
    expected = [
        twins.over_distinct(lambda a, b: np.trace(a @ b).real, twins.shadows(record, qubits), 2)
        for qubits in subsystems
    ]
    assert qmlcp.purities(record, subsystems).value == pytest.approx(expected)


@pytest.mark.parametrize("ensemble", ["cue", "pauli"])
@pytest.mark.parametrize("size", [(3000, 20), (30_000, 1)])
def test_purities_reach_the_exact_ones(ensemble, size):
    exact = [twins.exact_overlap(MIXED, MIXED, qubits) for qubits in subsystem_list("all", 4)]
    result = qmlcp.purities(measured(MIXED, *size, ensemble=ensemble), "all")
    assert_within(result, exact, error_below=0.025)


def test_the_entropy_is_in_bits_with_the_error_of_its_purity():
    record = measured(ghz(3), 300, 50)
    purity, entropy = qmlcp.purity(record, [0, 1]), qmlcp.renyi_entropy(record, [0, 1])
    assert entropy.value == pytest.approx(-np.log2(purity.value))
    assert entropy.stderr == pytest.approx(purity.stderr / purity.value / np.log(2))
    assert entropy.interval() == pytest.approx(-np.log2(purity.interval())[::-1])
    assert_within(entropy, 1, error_below=0.1)


def test_mutual_information_keeps_the_correlations_of_its_three_purities():
    record = measured(MIXED, 300, 30)
    rows = np.transpose([twins.hamming_rows(record, None, q) for q in ([0], [2, 3], [0, 2, 3])])

    def information(rows):
        return np.log2(rows.mean(axis=0)) @ [-1, -1, 1]

    result = qmlcp.mutual_information(record, [0], [2, 3])
    assert result.value == pytest.approx(information(rows))
    assert result.stderr == pytest.approx(twins.jackknife(information, rows), rel=0.02)


def test_the_matrix_of_mutual_information_finds_a_bell_pair():
    state = np.zeros(8)
    state[[0b010, 0b111]] = 0.5**0.5
    result = qmlcp.mutual_information_matrix(measured(state, 400, 50))
    assert_within(result, [[0, 0, 2], [0, 0, 0], [2, 0, 0]], error_below=0.06)
    assert result.interval()[0][0, 2] > 1.7
    part = qmlcp.mutual_information_matrix(measured(state, 400, 50), [2, 0])
    assert part.value[0, 1] == pytest.approx(result.value[0, 2])


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda r: qmlcp.purities(r, "all"), "limited to 16"),
        (lambda r: qmlcp.purities(r, "every"), "'prefixes', 'all' or a list"),
        (lambda r: qmlcp.purities(r, []), "'prefixes', 'all' or a list"),
        (lambda r: qmlcp.purities(r, [0, 1]), "list of qubits"),
        (lambda r: qmlcp.purity(r, [40]), "out of range"),
        (lambda r: qmlcp.purity(r.bits), "expected a Record"),
        (lambda r: qmlcp.purity(Record(r.bits[:, :1]), [0]), "one shot per setting"),
        (lambda r: qmlcp.max_fidelity(measured(MIXED, 3, 1), MIXED), "4 or more settings"),
        (lambda r: qmlcp.mutual_information(r, [0, 1], [1]), "disjoint"),
        (lambda r: qmlcp.purity(r, [0]).interval(95), "between 0 and 1"),
    ],
)
def test_impossible_requests_are_refused(call, words):
    with pytest.raises(InputError, match=words):
        call(Record(np.random.default_rng(0).integers(2, size=(10, 5, 40))))
