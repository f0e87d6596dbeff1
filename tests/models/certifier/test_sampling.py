import numpy as np
import pytest

from qmlcp.models.certifier import baselines, sampling, state_sets
from qmlcp.models.certifier.recipe import CertifierRecipe
from qmlcp.models.certifier.sources import Holdout
from qmlcp.models.recipes import read_recipe
from tests.models.certifier.conftest import SMALL
from tests.models.certifier.twins import random_batch, upright_spins


def store(table, split, data):
    recipe = CertifierRecipe.checked(table)
    return recipe, state_sets.SplitData(recipe, split, data, lambda *_: None)


def test_labels_follow_the_added_readout_errors_and_the_mirror(data):
    table = read_recipe(SMALL, ["sampling.readout_error = 0.02", "holdout.num_settings = 6000"])
    recipe, held_out = store(table | {"holdout": table["holdout"] | {"share": 0.01}}, "test", data)
    rng = np.random.default_rng(0)
    batch, labels = sampling.draw(recipe, held_out.sets(), 24, 6000, 40, rng)
    entropy, max_fidelity = baselines.textbook(batch, 4, pairs=True)
    # Without the added errors all four qubits would have 0.12 bit.
    assert labels.entropy[:, -1].min() > 0.2
    np.testing.assert_allclose(entropy, labels.entropy, atol=0.08)
    np.testing.assert_allclose(max_fidelity, labels.max_fidelity, atol=0.04)
    # The mirror keeps the Neel state, so early on qubit 0 still points down.
    z = (upright_spins(batch).mean(2) * abs(batch.axes[..., 2])).mean(1)
    assert (z[labels.time < 0.0012, 0] < 0).all()


def test_a_mirrored_pure_state_needs_no_labels_of_all_subsets(data):
    table = read_recipe(SMALL, ["sampling.readout_error = 0", "training.pretraining_steps = 0"])
    group = {"name": "one", "coupling": 400, "coupling_jitter": 1, "times": [0.002]}
    group["num_instances"] = 12
    source = {"num_qubits": 4, "num_settings": 6000, "num_shots": 40, "classes": [group]}
    recipe, training = store(table | {"data": [source], "questions": []}, "training", data)
    batch, labels = sampling.draw(recipe, training.sets(), 16, 6000, 40, np.random.default_rng(0))
    # A mirror swaps these two, so labels that ignored it would be wrong.
    assert abs(labels.entropy[:, 0] - labels.entropy[:, 2]).max() > 0.2
    np.testing.assert_allclose(baselines.textbook(batch, 4, False)[0], labels.entropy, atol=0.1)


def test_bits_are_misread_at_their_own_rates():
    outcomes = np.tile(np.uint64([0b00, 0b11]), (1, 1, 50_000))
    chances = np.array([[[0.01, 0.2], [0.5, 0]]])
    before = outcomes.copy()
    sampling.misread(outcomes, chances, np.random.default_rng(0))
    flipped = (outcomes ^ before).reshape(-1, 2)
    rates = [(flipped >> np.uint64(qubit) & np.uint64(1)).mean(0) for qubit in (0, 1)]
    assert (abs(rates - chances[0]) <= 4 * np.sqrt(chances[0] / 50_000)).all()


def test_the_three_splits_share_no_instance(data):
    times = [store(read_recipe(SMALL), split, data)[1].sets()[0].time for split in SPLITS]
    assert len(set(np.concatenate(times))) == sum(len(set(part)) for part in times)


SPLITS = ("training", "validation", "test")


def test_stretches_of_time_split_one_trajectory():
    holdout = Holdout(validation_times=[(1, 2)], test_times=[(4, 4), (6, 9)])
    chosen = [np.flatnonzero(holdout.selects(np.arange(8), split)).tolist() for split in SPLITS]
    assert chosen == [[0, 3, 5], [1, 2], [4, 6, 7]]
    with pytest.raises(ValueError, match="overlap"):
        Holdout(validation_times=[(1, 4)], test_times=[(4, 5)])


def test_data_larger_than_memory_are_streamed_in_parts(data, monkeypatch):
    monkeypatch.setattr(state_sets, "MEMORY_BYTES", 1)
    _, training = store(read_recipe(SMALL), "training", data)
    parts = [training.sets(seed)[0] for seed in range(12)]
    assert max(len(part.rows) for part in parts) <= 64
    assert len({time for part in parts for time in part.time}) > 64


def test_scrambling_keeps_each_qubits_mean_and_removes_correlations():
    batch = random_batch(1, 20, 200, 3)
    batch.axes[:] = 0
    before, after = (
        upright_spins(b).reshape(-1, 3)
        for b in (batch, baselines.scrambled(batch, np.random.default_rng(0)))
    )
    assert (before.sum(0) == after.sum(0)).all()
    assert abs(np.corrcoef(after.T)[0, 1]) < 0.07 < 0.3 < np.corrcoef(before.T)[0, 1]


def test_labels_follow_the_junk_shots(data):
    table = read_recipe(SMALL, ["sampling.junk_shots = 0.3", "holdout.num_settings = 6000"])
    recipe, held_out = store(table | {"holdout": table["holdout"] | {"share": 0.01}}, "test", data)
    batch, labels = sampling.draw(recipe, held_out.sets(), 6, 6000, 40, np.random.default_rng(0))
    entropy, max_fidelity = baselines.textbook(batch, 4, pairs=True)
    assert labels.entropy[:, -1].min() > 0.6
    np.testing.assert_allclose(entropy, labels.entropy, atol=0.05, rtol=0.15)
    np.testing.assert_allclose(max_fidelity, labels.max_fidelity, atol=0.05)
