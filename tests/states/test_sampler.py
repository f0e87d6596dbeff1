import numpy as np
import pytest

from qmlcp import InputError, Record
from qmlcp.records import Settings
from qmlcp.records.seeds import settings_and_shots, split_seed
from qmlcp.states.sampler import sample
from tests.states import twins


@pytest.mark.parametrize("rank", [1, 3])
@pytest.mark.parametrize(("num_qubits", "ensemble"), [(1, "cue"), (3, "pauli"), (6, "cue")])
def test_outcomes_follow_the_exact_distribution(num_qubits, ensemble, rank):
    state = twins.random_state(num_qubits, rank, seed=1)
    settings = Settings.draw(ensemble, 131, num_qubits, seed=2)
    words = sample(state, settings.axes, 8000, np.random.default_rng(3)).reshape(131, -1)
    for index in (0, 1, 130):
        expected = twins.probabilities(state, twins.effects_of(settings.unitaries[index]))
        twins.assert_follows(words[index], expected)
        # The order of the shots carries no information, so any part is a fair sample.
        twins.assert_follows(words[index, :2000], expected)


@pytest.mark.parametrize("rank", [1, 2])
def test_asymmetric_readout_noise_folds_in(rank):
    state = twins.random_state(4, rank, seed=4)
    ideal = twins.effects_of(Settings.draw("cue", 3, 4, seed=5).unitaries)
    keep, gain = np.array([[0.9, 1, 0.6, 0.3], [0.2, 0, 0.0, 0.8]])[..., None, None]
    effects = keep * ideal + gain * (np.eye(2) - ideal)
    words = sample(state, effects, 50_000, np.random.default_rng(6)).reshape(3, -1)
    for outcomes, setting in zip(words, effects, strict=True):
        twins.assert_follows(outcomes, twins.probabilities(state, setting))


@pytest.mark.parametrize("form", [np.asarray, twins.as_matrix])
def test_certain_outcomes_have_the_right_bits(form):
    state = twins.kron([[0, 1], np.array([1, 1j]) / 2**0.5, np.array([1, -1]) / 2**0.5, [1, 0]])
    axes = Settings.from_bases([[2, 1, 0, 2]]).axes
    assert (sample(form(state), axes, 5000, np.random.default_rng(0)) == 0b0101).all()


def test_too_many_shots_are_refused():
    with pytest.raises(InputError, match="GiB"):
        sample(np.array([1, 0]), np.ones((1, 1, 3)), 10**12, np.random.default_rng(0))


def test_one_seed_shares_settings_but_not_shots():
    first, again, other = (
        [rng.random() for rng in split_seed(7, *source)]
        for source in (("a", "b"), ("a", "b"), ("ab",))
    )
    assert first == again
    assert first[0] == other[0]
    assert len({first[0], first[1], other[1]}) == 3


def test_a_lent_record_changes_the_shots_and_is_checked():
    settings, rng = settings_and_shots("cue", 2, 3, 7, "state")
    record = Record(np.zeros((2, 4, 3)), settings)
    lent, other = settings_and_shots(record, None, 3, 7, "state")
    assert lent.matches(settings)
    assert rng.random() != other.random()
    for ensemble, count, width in (
        (record, 5, 3),
        (record, 2, 4),
        (record.replace(unitaries=None), 2, 3),
    ):
        with pytest.raises(InputError, match="given as ensemble"):
            settings_and_shots(ensemble, count, width, 7)
