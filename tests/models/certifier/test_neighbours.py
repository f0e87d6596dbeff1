"""Learned intervals on states outside the family."""

import numpy as np
import pytest
import torch

import qmlcp
from qmlcp.models import runs
from qmlcp.models.certifier.features import Features
from qmlcp.models.certifier.model import _batch
from qmlcp.models.certifier.widening import to_neighbours
from qmlcp.records import Estimate
from qmlcp.simulation import HeisenbergChain, Noise, XYChain, evolve
from tests.models.certifier.conftest import SMALL
from tests.models.certifier.test_model import covers, entropies
from tests.streams import fixed

CHAIN = XYChain.power_law(10, 420, 1.24)
NEAR = SMALL.with_name("small_neighbours.toml")


def misses(model, state, num_settings, count, assume=()):
    """How many of ``count`` records show an interval that misses, at the worst prefix."""
    missed = np.zeros(state.num_qubits)
    for seed in range(count):
        record = state.measure(num_settings=num_settings, num_shots=150, seed=seed)
        if entropy := model.predict(record, assume=assume).entropy:
            missed += ~covers(entropy, entropies(state))
    return missed.max()


@pytest.mark.parametrize("name", ["xy10", "paper"])
@pytest.mark.parametrize("num_settings", [16, 500])
def test_a_dephased_chain_gets_no_wrong_interval(name, num_settings):
    noise = Noise(measurement_shrink=0.98, dephasing_rate=100)
    (state,) = evolve(CHAIN, [0.005], noise=noise, tolerance=0.01)
    assert misses(qmlcp.load_model(name), state, num_settings, 12) <= 5


def test_a_cut_bond_gets_no_wrong_interval_unless_the_family_is_assumed():
    chain = HeisenbergChain([1.0] * 9 + [1e-9] + [1.0] * 9)
    (state,) = evolve(chain, [1.5], tolerance=0.01, engine="mps")
    model = qmlcp.load_model("heisenberg20")
    assert misses(model, state, 16, 12) <= 5 < misses(model, state, 16, 12, "family")


@pytest.mark.parametrize("sign", [1, -1])
def test_an_error_that_the_shots_reveal_at_one_prefix_is_allowed_for_at_all(sign):
    learned, greatest = Estimate(np.array([0.5, 1, 1.5]), 0.02, "learned"), np.arange(1, 4)

    def ends(error):
        measured = Estimate(learned.value + np.array([error, 0, 0]), [1e-6, 9, 9], "model-free")
        return np.array(to_neighbours(learned, learned, measured, greatest).interval())[:, 1:]

    moved = ends(0.3 * sign) - ends(0)
    np.testing.assert_allclose(moved[int(sign > 0)], 0.3 * sign, atol=1e-5)
    np.testing.assert_allclose(moved[int(sign < 0)], 0, atol=1e-5)


def test_weak_disorder_is_not_called_clean_for_sure():
    chain = XYChain.power_law(10, 420, 1.24, disorder=0.4, seed=fixed(0))
    (state,) = evolve(chain, [0.004])
    records = [state.measure(num_settings=64, num_shots=150, seed=seed) for seed in range(7)]

    def clean(name, assume=()):
        found = (qmlcp.load_model(name).predict(record, assume=assume) for record in records)
        return np.median([each.probabilities.get("clean", 0) for each in found])

    assert clean("xy10") < 0.95 < clean("xy10", "family")
    assert clean("paper") == 0


def test_f_max_spans_the_model_free_interval_unless_the_family_is_assumed():
    (state,) = evolve(CHAIN, [0.003])
    model, wider = qmlcp.load_model("xy10"), []
    for seed in range(4):
        a = state.measure(num_settings=32, num_shots=150, seed=seed)
        b = state.measure(num_shots=150, ensemble=a, seed=10 + seed)
        if wide := model.predict_pair(a, b).max_fidelity:
            narrow = model.predict_pair(a, b, assume="family").max_fidelity
            assert covers(wide[9], np.clip(qmlcp.max_fidelity(a, b).interval(), 0, 1)).all()
            wider.append(wide.stderr[9] > narrow.stderr[9])
    assert any(wider)


def test_a_certificate_passes_the_assumption_on():
    (state,) = evolve(CHAIN, [0.003])
    records = (state.measure(num_settings=16, num_shots=150, seed=seed) for seed in range(9))
    record = next(
        record for record in records if qmlcp.load_model("xy10").predict(record).in_domain
    )
    wide, narrow = (qmlcp.certify(record, assume=a).prediction.entropy for a in ((), "family"))
    assert (wide.value == narrow.value).all() and wide.stderr[-1] > narrow.stderr[-1]


def test_the_first_collision_sum_is_the_unbiased_purity():
    (state,) = evolve(CHAIN, [0.003])
    record = state.measure(num_settings=20, num_shots=30, seed=0)
    sums, _ = Features(_batch([record], qmlcp.load_model("xy10").header.scope), 10, 1).collisions
    purities = qmlcp.purities(record, "prefixes").value
    np.testing.assert_allclose(sums[0, :, 0] / 2 ** np.arange(1, 11), purities, atol=1e-3)


def test_neighbours_added_to_a_finished_run_mend_its_intervals(small, data, tmp_path):
    checkpoint = small.with_suffix(".checkpoint")
    (tmp_path / "small_neighbours.checkpoint").write_bytes(checkpoint.read_bytes())
    steps = []
    path = runs.train(NEAR, tmp_path, data=data, progress=lambda *told: steps.append(told[2]))
    before, after = qmlcp.load_model(small), qmlcp.load_model(path)
    assert "Training" not in steps
    torch.testing.assert_close(before.network.state_dict(), after.network.state_dict())
    (state,) = evolve(XYChain.power_law(4, 400, 1), [0.003], noise=Noise(dephasing_rate=400))
    assert misses(after, state, 12, 40) <= 10 < misses(after, state, 12, 40, "family")


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ("neighbours.answers.dirty = ['dephased']", "no question has the answer 'dirty'"),
        ("neighbours.answers.clean = ['cold']", "neighbours: no class is named 'cold'"),
        ("neighbours.sampling.sizes = [{settings = [4, 12], shots = [20, 40]}]", "at 1 setting"),
    ],
)
def test_neighbours_that_do_not_fit_are_refused(change, words, tmp_path):
    with pytest.raises(qmlcp.InputError, match=words):
        runs.train(NEAR, tmp_path, changes=[change], data=tmp_path)
