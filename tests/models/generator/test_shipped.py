"""The shipped generators, run afresh, against their targets and their published scores."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch

from qmlcp import InputError
from qmlcp.design.search import search_circuit
from qmlcp.design.weights import circuit_weight, shadow_norms
from qmlcp.models.generator.evaluation import colour_code
from qmlcp.models.generator.model import default_generator, load_generator
from qmlcp.models.generator.recipe import GeneratorRecipe, scored_supports
from qmlcp.models.prediction import SHIPPED
from qmlcp.models.recipes import read_recipe

SUPPORTS = scored_supports(9)
SIZES = SUPPORTS.sum(1)
CARDS = Path(__file__).parents[3] / "models"


@pytest.fixture(scope="module")
def searched():
    return shadow_norms(np.array([search_circuit(support, 8) for support in SUPPORTS]), SUPPORTS)


def test_the_search_reaches_the_norms_of_simulated_annealing(searched):
    assert len(SUPPORTS) == 502
    for size, annealed in enumerate([4.765, 8.75, 16.65, 32.63, 64.59, 128.6, 255.9, 511.1], 2):
        digits = len(str(annealed).partition(".")[2])
        assert round(searched[size == SIZES].mean(), digits) <= annealed


def test_the_default_generator_matches_the_search(searched):
    norms = shadow_norms(default_generator().write(SUPPORTS), SUPPORTS)
    assert (norms < 1.005 * searched).all()


@pytest.mark.parametrize("name", ["rnn9-even", "rnn9-odd"])
def test_reward_alone_meets_the_targets_greedily(name, searched):
    generator = load_generator(name)
    assert generator.recipe == GeneratorRecipe.checked(read_recipe(name))
    assert generator.recipe.teacher == "reward"
    norms = shadow_norms(generator.write(SUPPORTS), SUPPORTS)
    for size in generator.recipe.sizes:
        assert norms[size == SIZES].min() < 2**size + 1
        assert norms[size == SIZES].mean() < 1.03 * searched[size == SIZES].mean()
    unseen = (norms ** (1 / SIZES))[~np.isin(SIZES, generator.recipe.sizes)].mean()
    assert unseen <= 2.15
    published = json.loads((CARDS / f"{name}.json").read_text())
    assert published["unseen"]["greedy"]["mean_alpha"] == pytest.approx(unseen, abs=2e-3)


def test_the_odd_generator_reaches_the_papers_colour_code_figures():
    alphas = {row["operator"]: row["alpha"] for row in colour_code(load_generator("rnn9-odd"))}
    assert alphas["Z1"]["best_of_64"] <= 2.183
    assert alphas["X1"]["best_of_4096"] <= 2.020
    assert alphas["X3"]["best_of_4096"] <= 2.020
    untrained = max(alphas[name]["untrained_best_of_4096"] for name in ("X2", "X3"))
    assert alphas["X3"]["best_of_64"] < 2.031 < untrained  # That is a random Clifford's.


def test_the_circuits_come_from_the_network():
    generator = load_generator("rnn9")
    torch.nn.init.zeros_(generator.network.second.weight_hh)
    assert shadow_norms(generator.write(SUPPORTS), SUPPORTS).mean() > 60


@pytest.mark.parametrize(
    ("qubits", "num_qubits", "norm"),
    [([0, 2], 3, 81 / 17), ([41, 49], 100, 81 / 17), ([97, 99], 100, 81 / 17), ([4], 5, 3)],
)
def test_a_support_is_served_on_a_line_of_any_length(qubits, num_qubits, norm):
    support = np.isin(np.arange(num_qubits), qubits)
    gates = default_generator().circuit(support, 8)
    assert 1 / circuit_weight(gates, support) == pytest.approx(norm)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda g: g.write([[0, 3]]), "mask"),
        (lambda g: g.write(np.ones(9)), "shape"),
        (lambda g: g.write(np.ones((1, 9)), best_of=0), "best_of"),
        (lambda g: g.write(np.ones((1, 9)), best_of=10**9), "limit"),
        (lambda g: g.circuit(np.ones(10, bool), 8), "spans 10"),
        (lambda g: g.circuit(np.ones(4, bool), 5), "depth is 5"),
    ],
)
def test_bad_input_is_refused(call, words):
    with pytest.raises(InputError, match=words):
        call(default_generator())


def test_a_truncated_file_is_refused_by_name(tmp_path):
    path = tmp_path / "cut.safetensors"
    path.write_bytes((SHIPPED / "rnn9.safetensors").read_bytes()[:9000])
    with pytest.raises(InputError, match=r"cut\.safetensors: truncated"):
        load_generator(path)


def test_a_version_1_file_opens():
    generator = load_generator(Path(__file__).with_name("generator_v1.safetensors"))
    assert shadow_norms(generator.write([[1, 1]]), [1, 1]) == pytest.approx(81 / 17)
