"""The two methods for deep noisy circuits, against the density matrix in double precision."""

from functools import cache

import numpy as np
import pytest
from qiskit import QuantumCircuit
from qiskit.quantum_info import PTM, random_quantum_channel, random_unitary
from scipy import stats

from qmlcp.hardware import prepare_run
from qmlcp.states import tiles
from qmlcp.states.circuits import evolve
from qmlcp.states.deep_circuits import TENSOR, TRAJECTORIES, DeepCircuit
from qmlcp.states.sampler import outcome_table
from qmlcp.states.steps import RESET, Process, Step
from tests.hardware.support import LOPSIDED_PAIR, READOUT, aer

AXES = np.random.default_rng(0).normal(size=(4, 4, 3))
AXES *= 0.95 / np.linalg.norm(AXES, axis=2, keepdims=True)


@cache
def noisy_steps(error):
    """Six qubits with far pairs, a reset and noise of no symmetry, and one that stays alone."""
    rng = np.random.default_rng(1)
    channel = PTM(random_quantum_channel(4, rank=2, seed=rng)).data.real
    noise = Process(None, (1 - error) * np.eye(16) + error * channel)
    steps = [Step(Process(random_unitary(2, seed=rng).data), (2,))]
    for pair in [(0, 1), (4, 3), (5, 6), (1, 4), (6, 0), (3, 5), (1, 0), (5, 4), (3, 1), (0, 5)]:
        steps += [Step(Process(random_unitary(4, seed=rng).data), pair), Step(noise, pair)]
    steps.insert(9, Step(Process(None, RESET), (4,)))
    return steps


def p_value(words, steps):
    chances = outcome_table(evolve(steps, range(4)).tensor, AXES).T.astype(float)
    counts = np.array([np.bincount(row, minlength=16) for row in words.view("i8").reshape(4, -1)])
    expected = chances * counts.sum(axis=1, keepdims=True)
    return stats.chi2.sf(((counts - expected) ** 2 / expected).sum(), 4 * 15)


@pytest.mark.parametrize("window", [2, 4])
def test_the_tiled_tensor_is_the_exact_one(window, monkeypatch):
    monkeypatch.setitem(tiles._WINDOW, 4, window)
    found = DeepCircuit(noisy_steps(0.1), range(7))._evolved(lambda part: None)
    assert found == pytest.approx(evolve(noisy_steps(0.1), range(7)).tensor, abs=1e-5)


@pytest.mark.parametrize("method", [TENSOR, TRAJECTORIES])
def test_shots_of_some_qubits_have_the_exact_distribution(method):
    circuit, rng = DeepCircuit(noisy_steps(0.04), range(7)), np.random.default_rng(2)
    words = circuit.sample(method, AXES, 10_000, rng)
    assert p_value(words, noisy_steps(0.04)) > 1e-5 > p_value(words, noisy_steps(0.12))


def test_shots_that_share_a_vector_are_still_independent():
    """Qubit 0 flips at random, and nothing else happens, so a bit tells its shot's trajectory."""
    flip = Process(None, np.diag([1.0, 1, 0, 0]))
    circuit, rng = DeepCircuit([Step(flip, (0,))], range(5)), np.random.default_rng(3)
    z = np.tile([0.0, 0, 1], (10, 1, 1))
    runs = np.array([circuit.sample(TRAJECTORIES, z, 10, rng) for _ in range(200)])
    spins = 1 - 2.0 * runs.reshape(200, 10, 10)
    # Sums within a setting, across the settings and over a whole run scatter as a coin's do.
    for axis in (2, 1, (1, 2)):
        squares = spins.sum(axis) ** 2 / (spins.size / spins.sum(axis).size)
        assert squares.mean() == pytest.approx(1, abs=4 * (2 / squares.size) ** 0.5)


def brickwork(num_qubits, layers):
    circuit = QuantumCircuit(num_qubits)
    for layer in range(layers):
        circuit.rx(1 + layer / 7, circuit.qubits)
        for qubit in range(layer % 2, num_qubits - 1, 2):
            circuit.cx(qubit, qubit + 1)
            circuit.ry(0.7, [qubit, qubit + 1])
    return circuit


@pytest.mark.parametrize(
    ("num_qubits", "num_settings", "engine"), [(11, 100, TENSOR), (15, 1, TRAJECTORIES)]
)
def test_a_deep_noisy_circuit_is_measured_by_the_cheaper_method(num_qubits, num_settings, engine):
    backend, done = aer(cx=LOPSIDED_PAIR, readout=READOUT), []
    size = {"num_settings": num_settings, "num_shots": 20, "calibration_settings": 0}
    run = prepare_run(brickwork(num_qubits, 8), backend, **size, seed=1)
    record = run.execute(progress=lambda part, total: done.append(part / total))
    assert record.provenance["engine"] == engine and "twirled_noise" not in record.provenance
    assert done == sorted(done) and done[-1] == 1
