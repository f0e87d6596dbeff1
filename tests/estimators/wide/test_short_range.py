from functools import cache

import numpy as np
import pytest
from qiskit import QuantumCircuit
from qiskit.quantum_info import random_unitary

from benchmarks.shallow_chains import (
    Noise,
    bonds,
    ghz_state,
    graph_state,
    kicked_ising,
    measured,
    mixed,
    tiled_bases,
)
from qmlcp import Record, fidelity, purities, purity, renyi_entropy
from qmlcp.estimators import as_target
from qmlcp.estimators.pairs.experiment import Experiment
from qmlcp.estimators.wide.centred_shadows import LocalOperators
from qmlcp.estimators.wide.windows import target_window
from qmlcp.records import Settings
from tests.estimators.twins import assert_within

SHORT = {"assume": ["short-range"]}
SIZE = 26
CHAIN = np.random.default_rng(0).permutation(SIZE).tolist()


@cache
def states():
    """The target and the device, on a chain whose qubits are numbered at random."""
    return [as_target(kicked_ising(bonds(CHAIN), 1, Noise(error))) for error in (0, 0.025)]


def run(state, ensemble="cue", count=300, shots=60, seed=0):
    rng = np.random.default_rng(seed)
    if isinstance(ensemble, str):
        ensemble = Settings.draw(ensemble, count, state.num_qubits, rng)
    return measured(state, ensemble, shots, rng)


@pytest.mark.parametrize("ensemble", ["cue", "pauli"])
def test_fidelity_purity_and_entropy_follow_the_circuits_chain(ensemble):
    target, device = states()
    record, half = run(device, ensemble, 500), CHAIN[: SIZE // 2]
    found = fidelity(record, target, **SHORT)
    assert "factorised over windows" in found.method
    assert_within(found, device.overlap(target), error_below=0.03)
    assert_within(purity(record, theory=target, **SHORT), device.purity(), error_below=0.05)
    entropy = renyi_entropy(record, half, theory=target, **SHORT)
    assert_within(entropy, device.renyi_entropy(half), error_below=0.15)


def test_without_the_assumption_there_are_only_bounds():
    target, device = states()
    record = run(device)
    found = fidelity(record, target)
    low, high = found.interval(0.9999)
    assert not found.resolved and "bounds" in found.reason
    assert low < device.overlap(target) < high
    assert not purity(record, theory=target).resolved


def test_a_purity_needs_no_theory_and_narrow_parts_stay_direct():
    device = as_target(kicked_ising(bonds(range(SIZE)), 1, Noise(0.01)))
    found = purities(run(device, count=600), [range(SIZE), [0, 1]], **SHORT)
    assert_within(found[0], device.purity(), error_below=0.15)
    assert ["factorised" in method for method in found.methods] == [True, False]


def test_chosen_bases_serve_if_they_show_every_window():
    target = as_target(kicked_ising(bonds(range(14)), 1))
    device = as_target(kicked_ising(bonds(range(14)), 1, Noise(0.04)))
    record = run(device, Settings.from_bases(tiled_bases(14, 5)), shots=200)
    assert_within(fidelity(record, target, **SHORT), device.overlap(target), error_below=0.025)
    assert_within(purity(record, theory=target, **SHORT), device.purity(), error_below=0.06)
    few = fidelity(run(device, Settings.from_bases(tiled_bases(14, 2))), target, **SHORT)
    assert not few.resolved and "do not measure" in few.reason


def test_any_gates_will_do_and_readout_errors_can_be_corrected():
    circuit, rng = QuantumCircuit(14), np.random.default_rng(0)
    for first in range(0, 14, 2):
        circuit.unitary(random_unitary(4, seed=first), [first, first + 1])
    record, zeros = (
        Record(each.bits ^ (rng.random(each.bits.shape) < 0.03), each.settings)
        for each in (run(as_target(circuit)), run(as_target(QuantumCircuit(14)), seed=1))
    )
    assert fidelity(record, circuit, **SHORT).value < 0.7
    assert_within(fidelity(record, circuit, calibration=zeros, **SHORT), 1, error_below=0.08)


def test_the_window_is_wide_enough_to_count_each_error_once():
    chain = tuple(range(30))
    circuits = (
        kicked_ising(bonds(chain), 1),
        kicked_ising(bonds(chain), 2),
        graph_state(bonds(chain)),
    )
    assert [target_window(as_target(each), chain) for each in circuits] == [4, 5, 6]


def test_a_ghz_state_is_withheld_whether_or_not_it_is_the_target():
    ghz = as_target(ghz_state(SIZE))
    record = run(ghz, "pauli", 200, 20)
    assert "target is not short-range" in fidelity(record, ghz, **SHORT).reason
    found = purity(record, **SHORT)
    assert "apart share" in found.reason
    assert found.interval() == (-np.inf, np.inf)


def test_an_error_that_hits_the_whole_chain_is_withheld():
    target, rng = states()[0], np.random.default_rng(0)
    good = run(target, "pauli", 1500, 40)
    noise = Record(rng.integers(2, size=good.bits.shape), good.settings)
    assert "do not converge" in fidelity(mixed(good, noise, 0.4, rng), target, **SHORT).reason


def test_a_lattice_is_withheld():
    pairs = [(q, q + 1) for q in range(81) if q % 9 < 8] + [(q, q + 9) for q in range(72)]
    target = as_target(graph_state(pairs))
    assert "not short-range" in fidelity(run(target, "pauli", 40, 4), target, **SHORT).reason


def test_centred_shadows_are_unbiased_even_around_the_wrong_state():
    """Over all Pauli bases their mean is exact, up to shot noise."""
    guess = as_target(kicked_ising([(0, 1), (1, 2)], 2))
    device = as_target(kicked_ising([(2, 0), (0, 1)], 1, Noise(over=0.7)))
    record = run(device, Settings.from_bases(tiled_bases(3, 3)), shots=20_000)
    windows = LocalOperators.reduced_states((0, 1, 2), guess.pauli_tensor([0, 1, 2]), [7, 5])
    assert windows.purity_controls(record, None).mean(axis=1) == pytest.approx(0, abs=0.02)
    found = windows.sample(Experiment.of([run(device, count=3000)], [7], None, None)).moments()
    exact = [device.overlap(guess), device.overlap(guess, [0, 2])]
    assert np.all(abs(found.value - exact) < 4 * np.sqrt(found.variance))
    assert found.variance.max() < 0.02**2
