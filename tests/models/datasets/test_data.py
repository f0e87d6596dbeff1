from pathlib import Path

import numpy as np
import pytest

import qmlcp
from qmlcp.errors import InputError
from qmlcp.models.datasets import DataRecipe, Dataset, generate, tasks
from qmlcp.simulation import HeisenbergChain, Noise, XYChain, evolve
from tests.models.datasets.support import CHAIN, only_shard, prefix_overlaps, recipe
from tests.streams import stored_stream

NOISE = {
    "preparation_error": {"uniform": [0, 0.02]},
    "flip_rate": {"log_uniform": [1, 30]},
    "decay_rate": 5,
    "measurement_shrink": 0.95,
    "shrink_spread": 0.5,
}
SAMPLE = Path(__file__).with_name("dataset_v1")


def reference(shard, row, **changes):
    """A row's state, from its stored parameters and QuTiP."""
    drawn = {name: values[row] for name, values in shard.parameters.items()}
    noise = Noise(**{name: drawn[name] for name in Noise.__dataclass_fields__} | changes)
    chain = XYChain(drawn["couplings"], drawn["fields"])
    return evolve(chain, [shard.time[row]], noise=noise, engine="qutip")[0]


@pytest.mark.parametrize("labels", ["measured", "prepared"])
def test_labels_are_those_of_the_stored_parameters(tmp_path, labels):
    group = CHAIN | {"pair": {"disorder": 0.5, "coupling_scale": 1.1}}
    shard = only_shard(tmp_path, group, noise=NOISE, all_subsets=True, labels=labels)
    changes = {"measurement_shrink": 1} if labels == "prepared" else {}
    assert shard.partner.tolist() == [1, 0, 3, 2]
    assert np.array_equal(shard.axes[2], shard.axes[3])
    first, second = (reference(shard, row, **changes) for row in (2, 3))
    a, b = first.to_qiskit(), second.to_qiskit()
    purities = np.array([prefix_overlaps(a, a), prefix_overlaps(b, b)])
    fidelity = prefix_overlaps(a, b) / purities.max(axis=0)
    assert shard.purities[2:] == pytest.approx(purities, rel=1e-3)
    assert shard.max_fidelity[2:] == pytest.approx(np.array([fidelity] * 2), rel=1e-3)
    assert fidelity[-1] < 0.99
    assert shard.subset_purities[3] == pytest.approx(second.subset_purities, rel=1e-3)
    assert shard.subset_overlaps[3] == pytest.approx(first.subset_overlaps(second), rel=1e-3)


@pytest.mark.parametrize("ensemble", ["cue", "pauli"])
def test_a_rows_record_has_the_fidelity_of_its_state(tmp_path, ensemble):
    shard = only_shard(tmp_path, noise=NOISE, num_settings=3000, ensemble=ensemble)
    (ideal,) = evolve(XYChain(*(shard.parameters[p][1] for p in ("couplings", "fields"))), [0.004])
    estimate = qmlcp.fidelity(shard.record(1), ideal.to_qiskit())
    assert (
        abs(estimate.value - ideal.prefix_overlaps(reference(shard, 1))[-1]) < 4 * estimate.stderr
    )


def test_a_wide_chain_goes_through_the_mps_engine(tmp_path):
    group = {"name": "wide", "model": "heisenberg", "coupling": 1, "times": [0.3]}
    options = {"noise": {"measurement_shrink": 0.9}, "labels": "prepared", "tolerance": 0.1}
    shard = only_shard(tmp_path, group, num_qubits=66, **options)
    (short,) = evolve(HeisenbergChain(np.ones(9)), [0.3])
    assert shard.record(0).bits.shape == (4, 10, 66)
    assert shard.purities[0, 32] == pytest.approx(short.purity(range(5)), abs=2e-3)


def test_an_instance_split_over_shards_keeps_its_chain_and_settings(tmp_path, monkeypatch):
    group = CHAIN | {"times": {"uniform": [0, 0.01], "count": 5}}
    whole = only_shard(tmp_path / "whole", group)
    monkeypatch.setattr(tasks, "SHARD_BYTES", 900)
    parts = list(generate(recipe(group), tmp_path / "parts", num_workers=1))
    assert len(parts) == 3
    assert np.array_equal(np.concatenate([part.axes for part in parts]), whole.axes)
    assert np.concatenate([part.purities for part in parts]) == pytest.approx(whole.purities)


def test_version_1_opens():
    (old,) = Dataset(SAMPLE)
    assert old.record(3).bits.shape == (4, 10, 4)


@stored_stream
def test_the_recipe_of_version_1_still_gives_the_same_data(tmp_path):
    dataset = Dataset(SAMPLE)
    (old,), (new,) = dataset, generate(dataset.recipe, tmp_path)
    assert np.array_equal(old.outcomes, new.outcomes)
    assert old.max_fidelity == pytest.approx(new.max_fidelity, abs=1e-5)


def test_a_damaged_shard_says_how_to_repair_it(tmp_path):
    (path,) = generate(recipe(), tmp_path).paths
    path.write_bytes(path.read_bytes()[:500])
    with pytest.raises(InputError, match=r"shard-0000000.*delete it"):
        Dataset(tmp_path)[0]


def test_the_papers_recipes_have_the_papers_sizes():
    xy = DataRecipe.read("paper-xy")
    states = sum(tasks.num_states(xy, parts) for parts in tasks.plan(xy))
    assert (states * xy.num_settings, xy.num_shots) == (1_824_768, 300)
    assert sum(len(group.times) for group in xy.classes) == 54
    for size in (20, 30):
        chain = DataRecipe.read(f"paper-heisenberg{size}")
        assert (chain.num_qubits, chain.num_settings, chain.num_shots) == (size, 200, 500)
        assert chain.classes[0].times(None) == pytest.approx(np.arange(301) / 100)


@pytest.mark.parametrize(
    ("group", "options", "message"),
    [
        ({"disorde": 1}, {}, "disorde"),
        ({"disorder": {"uniform": [2, 1]}}, {}, r"\[low, high\]"),
        ({"disorder": "strong"}, {}, "expected a number"),
        ({"times": {"grid": [0, 1]}}, {}, "count"),
        ({"field": [1, 2]}, {}, "field"),
        ({"anisotropy": 2}, {}, "heisenberg"),
        ({}, {"num_qubits": 13, "noise": {"flip_rate": 1}}, "class 'chain': no engine fits"),
        ({}, {"num_qubits": 13, "noise": {"measurement_shrink": 0.9}}, "labels = 'prepared'"),
        ({}, {"num_shots": 10**7}, "limited to"),
        ({"num_instances": 10**7}, {}, "num_instances"),
    ],
)
def test_bad_recipes_name_their_fault(group, options, message):
    with pytest.raises(InputError, match=message):
        recipe(CHAIN | group, **options)


def test_a_weak_link_scales_the_couplings_across_one_cut(tmp_path):
    shard = only_shard(tmp_path, CHAIN | {"weak_link": 0, "disorder": 0})
    bonds = np.diagonal(shard.parameters["couplings"][0], 1)
    (cut,) = np.flatnonzero(bonds == 0)
    assert shard.purities[0, cut] == pytest.approx(1) and shard.purities[0].min() < 0.95


def test_defects_start_qubits_in_the_orthogonal_state(tmp_path):
    group = CHAIN | {"defects": 1, "initial": "+0r1", "times": [0]}
    record = only_shard(tmp_path, group, num_settings=2000).record(0)
    found = qmlcp.expectation(record, ["XIII", "IZII", "IIYI", "IIIZ"])
    assert (abs(found.value - [-1, -1, -1, 1]) < 4 * found.stderr).all()


@pytest.mark.parametrize(
    ("group", "message"),
    [
        ({"disorde": 1}, "classes.0.disorde: Extra inputs are not permitted"),
        ({"field": "high"}, "classes.0.field: expected a number"),
        ({"times": [-1]}, "classes.0.times.0: Input should be greater"),
        ({"pair": {"disorder": -1}}, "classes.0.pair.disorder: must stay between"),
        ({"trotter": {}}, "classes.0.trotter.steps: Field required"),
    ],
)
def test_a_fault_is_named_once_by_the_key_that_was_typed(group, message):
    with pytest.raises(InputError, match=f"^{message}[^;]*$"):
        recipe(CHAIN | group)


def test_a_choice_may_have_any_letter_case():
    assert recipe(CHAIN | {"model": "XY"}, ensemble="Pauli") == recipe(ensemble="pauli")
