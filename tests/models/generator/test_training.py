import json

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from qmlcp import InputError
from qmlcp.design.gates import SWAP, brick_wall
from qmlcp.design.search import search_circuit
from qmlcp.design.weights import shadow_norms
from qmlcp.models.generator import training
from qmlcp.models.generator.model import Generator, load_generator
from qmlcp.models.generator.recipe import GeneratorRecipe, supports_of_sizes
from qmlcp.models.generator.rewards import rewards

SMALL = {"kind": "generator", "num_qubits": 4, "depth": 4, "width": 32, "sizes": [2, 3]}
SUPPORTS = supports_of_sizes(4, (2, 3))


def train(folder, progress=lambda *_: None, **changes):
    return training.train(SMALL | changes, "small", folder, progress)


def test_rewards_follow_the_formula_for_each_changed_gate():
    bricks = brick_wall(3, 5)
    gates = np.random.default_rng(0).integers(3, size=(3, 4)) * bricks
    support = np.array([0, 1, 0, 1, 1], bool)

    def reward(circuit):
        return -np.log(shadow_norms(circuit, support)) - 0.1 * (circuit == SWAP).sum() / 4

    scores = rewards(gates[None, None], support[None], 0.1)
    assert scores.earned[0, 0] == pytest.approx(reward(gates))
    for (brick, gate), value in np.ndenumerate(scores.changed[0, 0]):
        changed = gates.copy()
        changed[tuple(np.argwhere(bricks)[brick])] = gate
        assert value == pytest.approx(reward(changed))


def test_samples_follow_the_stated_probabilities():
    recipe = GeneratorRecipe.checked(SMALL | {"num_qubits": 3, "depth": 2})
    network = Generator.untrained(recipe).network.requires_grad_(False)
    torch.nn.init.normal_(network.head.weight, std=0.3, generator=torch.Generator().manual_seed(0))
    supports = torch.ones(20_000, 3)
    drawn = network(supports, noise=network.gumbel_noise(20_000, np.random.default_rng(0))).gates
    circuits, counts = drawn.unique(dim=0, return_counts=True)
    expected = 20_000 * network(supports[: len(circuits)], circuits).log_probability.exp()
    assert ((counts - expected).abs() < 5 * expected.sqrt() + 1).all()


@pytest.mark.parametrize("gradient", ["local", "reinforce"])
def test_reward_alone_teaches_circuits_as_good_as_the_search(tmp_path, monkeypatch, gradient):
    monkeypatch.delattr(training, "search_circuit")
    path = train(tmp_path, steps=400, rollouts=10, learning_rate=5e-3, gradient=gradient)
    generator = load_generator(path)
    searched = np.array([search_circuit(support, 4) for support in SUPPORTS])
    norms = shadow_norms(generator.write(SUPPORTS), SUPPORTS)
    assert norms.mean() < 1.03 * shadow_norms(searched, SUPPORTS).mean()
    np.testing.assert_allclose(generator.history[0], [0, 3, 3, 3])


@pytest.mark.parametrize("teacher", ["reward", "search"])
def test_an_interrupted_run_resumes_to_the_same_weights(tmp_path, monkeypatch, teacher):
    monkeypatch.setattr(training, "_CHECKPOINT_EVERY", 10)
    changes = {"teacher": teacher, "steps": 30, "replay_every": 7, "replay_steps": 2}
    heard = []

    def interrupt(done, total, description):
        if done == 25:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train(tmp_path / "cut", interrupt, **changes)
    resumed = train(tmp_path / "cut", lambda done, *_: heard.append(done), **changes)
    assert heard == list(range(21, 31))
    whole = train(tmp_path / "whole", **changes)
    torch.testing.assert_close(load_file(resumed), load_file(whole), rtol=0, atol=0)
    with pytest.raises(InputError, match="another recipe"):
        train(tmp_path / "cut", **changes, seed=1)


@pytest.mark.parametrize(
    "changes",
    [{"sizes": [5]}, {"sizes": [2, 2]}, {"sizes": []}, {"num_qubits": 15}, {"stepz": 1}],
    ids=str,
)
def test_a_bad_recipe_is_refused_before_anything_is_written(tmp_path, changes):
    with pytest.raises(InputError, match=next(iter(changes))):
        train(tmp_path / "run", **changes)
    assert not (tmp_path / "run").exists()


def test_the_commands_train_and_score_another_size(cli, tmp_path):
    changes = ["num_qubits=5", "depth=3", "sizes=[3]", "width=16", "steps=20"]
    trained = cli("train", "rnn9-odd", "-o", tmp_path, *(f"--set={change}" for change in changes))
    assert trained.status == 0
    assert cli("evaluate", trained.out.strip(), "-o", tmp_path).status == 0
    scores = json.loads((tmp_path / "rnn9-odd.json").read_text())
    assert (scores["trained"]["supports"], scores["unseen"]["supports"]) == (10, 16)
    for row in scores["sizes"]:
        assert row["best_of_64"]["mean_norm"] <= row["greedy"]["mean_norm"]
    for figure in ("sizes", "training"):
        assert (tmp_path / f"rnn9-odd-{figure}.png").read_bytes().startswith(b"\x89PNG")
