import numpy as np
import pytest
from qiskit.quantum_info import partial_trace

import qmlcp
from qmlcp.simulation import Noise, evolve
from tests.simulation.support import neighbours
from tests.states.twins import assert_follows, effects_of, probabilities

SHRINK = Noise(measurement_shrink=[0.9, 1, 0.8, 0.95, 0.7, 1])
NOISY = Noise(flip_rate=0.02, decay_rate=0.1, measurement_shrink=0.9)
KINDS = [("exact", None), ("exact", SHRINK), ("exact", NOISY), ("mps", None), ("mps", SHRINK)]


def state_of(engine, noise, seed=0):
    options = {"noise": noise, "engine": engine, "initial": "01r0+1", "tolerance": 1e-3}
    return evolve(neighbours(6, seed), [1.5], **options)[0]


@pytest.fixture(scope="module", params=KINDS, ids=str)
def state(request):
    return state_of(*request.param)


def test_outcomes_follow_the_exact_probabilities(state):
    record = state.measure(num_settings=3, num_shots=30_000, seed=1)
    for bits, unitaries in zip(record.bits, record.unitaries, strict=True):
        expected = probabilities(state.to_qiskit().data, effects_of(unitaries))
        assert_follows(bits @ 2 ** np.arange(6), expected)


def test_shots_are_independent(state):
    # Sorted or correlated shots would bias the estimator, which pairs them.
    record = state.measure(num_settings=20_000, num_shots=2, seed=2)
    estimate = qmlcp.purity(record, [2, 3])
    assert abs(estimate.value - state.purity([2, 3])) < 4 * estimate.stderr


@pytest.mark.parametrize("subsystem", [[0], [5, 1], [2, 3, 4], [3, 4, 5], [0, 2, 3, 5], range(6)])
def test_purities_are_those_of_partial_traces(state, subsystem):
    reduced = partial_trace(state.to_qiskit(), sorted(set(range(6)) - set(subsystem)))
    assert state.purity(subsystem) == pytest.approx(reduced.purity().real, abs=1e-5)


@pytest.mark.parametrize("kind", KINDS[::2] + KINDS[3:4], ids=str)
def test_overlaps_between_any_two_kinds_of_state(state, kind):
    other = state_of(*kind, seed=1)
    expected = [
        np.vdot(
            *(partial_trace(s.to_qiskit(), list(range(k, 6))).data for s in (state, other))
        ).real
        for k in range(1, 7)
    ]
    assert state.prefix_overlaps(other) == pytest.approx(expected, abs=1e-5)


def test_one_seed_shares_settings_but_not_shots():
    early, late = evolve(neighbours(6), [1, 1 + 1e-9])
    a, again, b = (s.measure(num_settings=20, num_shots=50, seed=3) for s in (early, early, late))
    assert np.array_equal(a.bits, again.bits)
    assert np.array_equal(a.unitaries, b.unitaries)
    assert (a.bits == b.bits).all(axis=2).mean() < 0.2
    reused = early.measure(ensemble=a, num_shots=50, seed=3)
    assert np.array_equal(reused.unitaries, a.unitaries)
    assert (a.bits == reused.bits).all(axis=2).mean() < 0.2
