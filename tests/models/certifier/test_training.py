import json
from pathlib import Path

import numpy as np
import pytest
import torch

import qmlcp
from qmlcp.models import runs
from qmlcp.models.certifier.recipe import CertifierRecipe
from qmlcp.models.recipes import read_recipe
from qmlcp.simulation import XYChain, evolve
from tests.models.certifier.conftest import SMALL

SHIPPED = ["xy10", "paper", "heisenberg20", "heisenberg30"]


def test_an_interrupted_run_resumes_to_the_same_weights(small, data, tmp_path):
    steps = []

    def interrupt(done, total, description):
        if description == "Training":
            steps.append(done)
            if len(steps) == 55:
                raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        runs.train(SMALL, tmp_path, data=data, progress=interrupt)
    resumed = runs.train(SMALL, tmp_path, data=data, progress=interrupt)
    assert steps[54:57] == [54, 40, 41]
    first, second = (qmlcp.load_model(path).network.state_dict() for path in (small, resumed))
    torch.testing.assert_close(first, second)


def test_evaluate_scores_the_model_beside_its_baselines(small, data, tmp_path, cli):
    outcome = cli("evaluate", small, "-o", tmp_path, "--data", data)
    assert outcome.status == 0
    assert all(word in outcome.out for word in ("textbook", "ridge", "scrambled", "weighted F1"))
    scores = json.loads((tmp_path / "small.json").read_text())
    errors = scores["cases"][0]["entropy"]["RMSE"]
    assert errors["LTL"] < min(errors["textbook"], errors["mean"], errors["scrambled"])
    assert len(list(tmp_path.glob("*.png"))) == 5


def test_fine_tuning_to_another_size_starts_from_the_other_models_weights(small, data, tmp_path):
    (tmp_path / "parent.toml").write_text(SMALL.read_text().replace("qubits = 4", "qubits = 3"))
    (tmp_path / "mine.toml").write_text('extends = "parent.toml"\ntraining.steps = 2')
    changes = [f"training.start_from = '{small}'", "training.learning_rate = 1e-6"]
    path = runs.train(tmp_path / "mine.toml", tmp_path, changes=changes, data=data)
    parent, child = qmlcp.load_model(small), qmlcp.load_model(path)
    assert (child.name, child.num_qubits) == ("mine", 3)
    weights = [model.network.lstm.weight_hh_l0 for model in (parent, child)]
    torch.testing.assert_close(*weights, atol=1e-4, rtol=0)


def test_a_checkpoint_of_another_recipe_is_refused_and_kept(small, data, cli):
    before = small.read_bytes()
    outcome = cli("train", SMALL, "-o", small.parent, "--data", data, "--set", "training.seed=1")
    outcome.assert_refused("another recipe")
    assert small.read_bytes() == before


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ("training.step = 5", ["training.step", "not permitted"]),
        ("data = [{num_qubits = 4}]", ["data.0.num_settings: Field required"]),
        ("training.steps", ["not a TOML line"]),
        ("kind = 'dataset'", ["qmlcp dataset"]),
        ("cases = [{settings = 13, shots = 40}]", ["at most 12 settings"]),
        ("sampling.sizes = [{settings = [4, 2], shots = [20, 40]}]", ["[low, high]"]),
        ("architecture.statistics = false", ["unitaries = 0"]),
        ("training.start_from = 'xy11'", ["xy11", "no built-in model"]),
        ("questions = [{yes='a', no='b', yes_classes=['c'], no_classes=['rough']}]", ["'c'"]),
    ],
)
def test_a_bad_recipe_is_refused_before_any_work(change, words, tmp_path, cli):
    folders = ["-o", tmp_path / "run", "--data", tmp_path / "data"]
    cli("train", SMALL, "--set", change, *folders).assert_refused(*words)
    assert not list(tmp_path.iterdir())


def test_a_recipe_that_is_not_utf_8_is_refused(tmp_path):
    (tmp_path / "old.toml").write_bytes('family = "Néel"'.encode("latin-1"))
    with pytest.raises(qmlcp.InputError, match="not a TOML recipe"):
        read_recipe(tmp_path / "old.toml")


def test_a_recipe_cannot_extend_itself(tmp_path):
    (tmp_path / "loop.toml").write_text('extends = "loop.toml"')
    with pytest.raises(qmlcp.InputError, match="extends itself"):
        read_recipe(tmp_path / "loop.toml")


@pytest.mark.parametrize("name", SHIPPED)
def test_shipped_weights_come_from_the_built_in_recipe(name):
    stored = qmlcp.load_model(name).header.recipe
    assert CertifierRecipe.checked(stored) == CertifierRecipe.checked(read_recipe(name))


def test_the_papers_network_trains_as_long_with_and_without_pre_training():
    first, second = (
        CertifierRecipe.checked(read_recipe(name)) for name in ("paper-original", "paper-scratch")
    )
    assert first.architecture == second.architecture and not first.architecture.statistics
    assert first.training.pretraining_steps + first.training.steps == second.training.steps


def test_a_version_1_model_file_still_predicts():
    model = qmlcp.load_model(Path(__file__).with_name("model_v1.safetensors"))
    (state,) = evolve(XYChain.power_law(4, 400, 1), [0.002])
    records = [state.measure(num_settings=12, num_shots=40, seed=seed) for seed in range(9)]
    values = [entropy.value[:3] for record in records if (entropy := model.predict(record).entropy)]
    truth = [state.renyi_entropy(range(size)) for size in (1, 2, 3)]
    np.testing.assert_allclose(np.median(values, 0), truth, atol=0.5)
