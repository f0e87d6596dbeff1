"""Training on a GPU. A model that was trained there must serve on any machine."""

import copy

import numpy as np
import pytest
import torch

import qmlcp
from qmlcp.design.search import search_circuit
from qmlcp.design.weights import shadow_norms
from qmlcp.models import runs
from qmlcp.models.certifier import training
from qmlcp.models.certifier.model import _batch
from qmlcp.models.datasets import workers
from qmlcp.models.generator.model import load_generator
from qmlcp.simulation import Noise, XYChain, evolve
from tests.models.certifier.test_neighbours import NEAR, misses
from tests.models.generator.test_training import SUPPORTS, train

pytestmark = [
    pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device"),
    pytest.mark.filterwarnings("error:RNN module weights"),
]


def test_a_certifier_trains_and_resumes_on_the_gpu_and_predicts_on_the_cpu(tmp_path, monkeypatch):
    monkeypatch.setattr(workers, "available_cores", lambda: 1)
    devices, steps, step = set(), [], training._step

    def watched(recipe, network, *others):
        devices.add(network.position.device.type)
        steps.append(others[-1])
        if len(steps) in (55, 110):
            raise KeyboardInterrupt
        return step(recipe, network, *others)

    monkeypatch.setattr(training, "_step", watched)
    options = {"folder": tmp_path / "run", "data": tmp_path / "data"}
    with pytest.raises(KeyboardInterrupt):
        runs.train(NEAR, **options)
    assert devices == {"cuda"}
    # A checkpoint moves to a machine without a GPU, and back.
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(training, "training_device", lambda: "cpu")
        runs.train(NEAR, **options)
    model = qmlcp.load_model(runs.train(NEAR, **options))
    assert devices == {"cuda", "cpu"}
    assert (steps[54:56], steps[109:111]) == ([54, 40], [94, 80])

    (state,) = evolve(XYChain.power_law(4, 400, 1), [0.003], noise=Noise(dephasing_rate=400))
    assert misses(model, state, 12, 40) <= 10 < misses(model, state, 12, 40, "family")
    batch = _batch([state.measure(num_settings=12, num_shots=40, seed=0)], model.header.scope)
    with torch.inference_mode():
        here, there = model.network(batch), copy.deepcopy(model.network).cuda()(batch)
    assert here.entropy.mean.device.type == "cpu"
    np.testing.assert_allclose(there.entropy.mean.cpu(), here.entropy.mean, atol=5e-3)


@pytest.mark.parametrize("teacher", ["reward", "search"])
def test_a_generator_trains_and_resumes_on_the_gpu_and_writes_on_the_cpu(tmp_path, teacher):
    changes = {"teacher": teacher, "steps": 400, "rollouts": 10, "learning_rate": 5e-3}
    before = torch.cuda.memory_stats().get("allocation.all.allocated", 0)

    def interrupt(done, total, description):
        if done == 250:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train(tmp_path, interrupt, **changes)
    assert torch.cuda.memory_stats()["allocation.all.allocated"] > before
    generator = load_generator(train(tmp_path, **changes))
    searched = np.array([search_circuit(support, 4) for support in SUPPORTS])
    norms = shadow_norms(generator.write(SUPPORTS), SUPPORTS)
    assert norms.mean() < 1.03 * shadow_norms(searched, SUPPORTS).mean()
