"""Faults that users of other tools have met."""

from itertools import product

import numpy as np
import pytest
from qiskit.quantum_info import Pauli, Statevector

import qmlcp
from qmlcp import Record
from qmlcp.estimators.kernels import likeness
from qmlcp.records import Settings
from tests.estimators import twins
from tests.estimators.twins import assert_within, ghz, measured
from tests.states.twins import kron, random_state


@pytest.mark.parametrize("ensemble", ["cue", "pauli"])
def test_the_shots_of_one_setting_are_not_taken_as_independent(ensemble):
    rho = 0.8 * np.outer(ghz(2), ghz(2)) + 0.05 * np.eye(4)
    records = (measured(rho, 50, 100, seed, ensemble=ensemble) for seed in range(400))
    low, high = np.transpose([qmlcp.expectation(record, "ZZ").interval() for record in records])
    assert 0.906 <= np.mean((low <= 0.8) & (high >= 0.8)) <= 0.997


def test_a_shot_is_not_paired_with_itself():
    assert_within(
        qmlcp.purity(measured(random_state(10, 1, seed=0), 500, 150)), 1, error_below=0.06
    )


def test_a_mixed_state_is_neither_plugged_in_nor_clamped():
    records = [measured(np.eye(32) / 32, 1000, 1, seed, ensemble="pauli") for seed in range(60)]
    values = [qmlcp.purity(record).value for record in records]
    assert abs(np.mean(values) - 1 / 32) < 4 * twins.sem(values) < 0.14
    assert min(values) < 0
    entropies = [qmlcp.renyi_entropy(record) for record in records]
    assert np.mean([not entropy.resolved for entropy in entropies]) > 0.85
    assert np.mean([entropy.interval()[1] >= 5 for entropy in entropies]) > 0.85


def test_too_few_shots_are_unresolved_with_the_shots_that_would_do():
    record = Record(np.random.default_rng(0).integers(2, size=(200, 500, 20)))
    for result in (qmlcp.purity(record), qmlcp.renyi_entropy(record)):
        assert "too few shots for 20 qubits" in result.reason
    assert qmlcp.purity(record).stderr > 1


def test_the_shots_that_are_advised_do_resolve_the_purity():
    state = random_state(12, 1, seed=0)
    reason = qmlcp.purity(measured(state, 200, 20)).reason
    shots = int(reason.split("about ")[1].split(" shots per setting")[0].replace(",", ""))
    result = qmlcp.purity(measured(state, 200, shots))
    assert result.resolved and shots < 1000
    assert_within(result, 1, error_below=0.125)


def test_an_observable_of_any_weight_is_corrected():
    zero = np.eye(8)[0]
    record, calibration = (measured(zero, 4000, 20, seed, flips=(0.1, 0.1)) for seed in (0, 1))
    assert_within(qmlcp.expectation(record, "ZZZ", calibration=calibration), 1, error_below=0.07)


def test_every_setting_and_outcome_give_all_63_paulis_exactly():
    state = Statevector(np.array([1, 1j, 0, 0, 0, 0, -1j, -1]) / 2)
    settings = twins.all_bases(3)
    shares = [abs(kron(unitaries) @ state.data) ** 2 for unitaries in settings.unitaries]
    counts = [{f"{i:03b}": round(64 * p) for i, p in enumerate(row) if p > 1e-9} for row in shares]
    record = Record.from_counts(counts, bases=settings.bases)
    labels = ["".join(letters) for letters in product("IXYZ", repeat=3)][1:]
    exact = [state.expectation_value(Pauli(label)).real for label in labels]
    assert qmlcp.expectation(record, labels).value == pytest.approx(exact)
    snapshots = Record.from_paulis(record.bits.reshape(-1, 3), settings.bases.repeat(64, axis=0))
    assert qmlcp.expectation(snapshots, labels).value == pytest.approx(exact)


def test_the_shots_that_were_delivered_are_the_ones_used():
    a = twins.ragged(measured(ghz(3), 200, 8002), 7999)
    assert set(a.shots) == {7999, 8000, 8001, 8002}
    assert_within(qmlcp.purity(a, [0]), 0.5, error_below=1e-4)
    few, many = (measured(ghz(3), a.settings, shots, seed=shots) for shots in (150, 400))
    assert_within(qmlcp.max_fidelity(few, many), 1, error_below=0.015)


@pytest.mark.parametrize("ensemble", ["cue", "pauli"])
def test_y_has_the_right_sign(ensemble):
    plus_i = measured(np.array([1, 1j]) / 2**0.5, 1000, 10, ensemble=ensemble)
    assert_within(qmlcp.expectation(plus_i, "Y"), 1, error_below=0.06)
    bell = measured(ghz(2), 2000, 10, ensemble=ensemble)
    assert_within(qmlcp.expectation(bell, "YY"), -1, error_below=0.08)


def test_qubit_1_of_9_is_the_one_that_was_flipped():
    labels = ["I" * (8 - q) + "Z" + "I" * q for q in range(9)]
    result = qmlcp.expectation(measured(np.eye(512)[2], 500, 4), labels)
    assert_within(result, [1, -1, 1, 1, 1, 1, 1, 1, 1], error_below=0.07)


@pytest.mark.parametrize("dtype", [np.uint8, bool, np.int64])
def test_the_type_of_the_bits_does_not_matter(dtype):
    record = measured(np.eye(4)[1], 300, 1, ensemble="pauli")
    typed = Record.from_paulis(record.bits[:, 0].astype(dtype), record.bases)
    assert qmlcp.expectation(typed, "IZ").value == pytest.approx(-1)


def test_the_polarity_survives_a_round_trip_through_randommeas(tmp_path):
    measured(np.eye(4)[1], 500, 10).save(tmp_path / "x.npz", format="randommeas")
    result = qmlcp.expectation(qmlcp.load(tmp_path / "x.npz"), ["IZ", "ZI"])
    assert_within(result, [-1, 1], error_below=0.06)


@pytest.mark.parametrize("estimator", ["purity", "fidelity", "expectation"])
def test_all_pauli_bases_are_not_taken_for_a_random_draw(estimator):
    rho = 0.8 * np.outer(ghz(3), ghz(3)) + 0.2 * np.eye(8) / 8
    arguments, truth = {
        "purity": ((), 0.685),
        "fidelity": ((ghz(3),), 0.825),
        "expectation": (("XXX",), 0.8),
    }[estimator]
    records = (measured(rho, twins.all_bases(3), 1000, seed) for seed in range(70))
    results = [getattr(qmlcp, estimator)(record, *arguments) for record in records]
    values, errors = np.transpose([(result.value, result.stderr) for result in results])
    assert abs(values.mean() - truth) < 4 * twins.sem(values)
    assert errors.mean() == pytest.approx(values.std(ddof=1), rel=0.35) and errors.mean() < 0.025
    assert "pooled bases" in results[0].method


def test_a_complete_set_is_recognised_in_a_list_of_single_shots():
    record = twins.ragged(measured(ghz(2), twins.all_bases(2), 300), 290)
    shots = Record.from_paulis(np.concatenate(record.bits), record.bases.repeat(record.shots, 0))
    assert qmlcp.purity(shots).stderr == qmlcp.purity(record).stderr < 0.02


def test_a_complete_set_is_recognised_in_any_order_and_with_repeats():
    bases = np.random.default_rng(0).permutation(np.tile(twins.all_bases(2).bases, (3, 1)))
    result = qmlcp.purity(measured(ghz(2), Settings.from_bases(bases), 300))
    assert "pooled bases" in result.method
    assert_within(result, 1, error_below=0.01)


def test_likeness_matches_the_sum_over_pairs_of_rows():
    table = np.random.default_rng(0).integers(8, size=(20, 5), dtype=np.uint64)
    bits = table[..., None] >> np.arange(3, dtype=np.uint64) & 1
    features = np.dstack([bits, bits[..., :2] ^ bits[..., 1:], bits[..., 2:]]).astype(int)
    gaps = features[:, 0:4:2] - features[:, 1:4:2]
    products = np.einsum("rpk,spk->prs", gaps, gaps)
    assert likeness(table)[:, 1].tolist() == np.triu(products, 1).sum(axis=(1, 2)).tolist()
