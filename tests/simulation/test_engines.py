import json

import numpy as np
import pytest
from qiskit.quantum_info import DensityMatrix, SparsePauliOp, Statevector
from scipy.linalg import expm

from qmlcp.errors import InputError
from qmlcp.simulation import HeisenbergChain, Noise, XYChain, engines, evolve, unitary
from tests.simulation.support import (
    entropies,
    long_range,
    neighbours,
    paper_noise,
    prefix_entropies,
)

ENGINES = ["exact", "mps", "qutip"]


@pytest.mark.parametrize("noisy", [False, True])
@pytest.mark.parametrize("name", ["clean", "disordered_0", "disordered_1"])
def test_the_curves_of_the_experiments_authors(brydges, name, noisy):
    theory = json.loads((brydges / "theory.json").read_text())
    case = theory[name]
    rates = {key: theory[key] for key in ("flip_rate", "decay_rate", "measurement_shrink")}
    noise = Noise(preparation_error=case["preparation_error"], **rates) if noisy else None
    states = evolve(XYChain(theory["couplings"], case["fields"]), theory["times"], noise=noise)
    error = abs(prefix_entropies(states) - case["entropy" if noisy else "entropy_noiseless"]).max()
    print(f"{name}, noisy={noisy}: {error:.1e}")
    assert error < 1e-3


@pytest.mark.parametrize("engine", ENGINES)
def test_two_spins_exchange_at_the_coupling(engine):
    times = np.array([0.9, 0.0, 0.3, 0.9])
    states = evolve(XYChain([2.0]), times, engine=engine)
    purities = np.cos(2 * times) ** 4 + np.sin(2 * times) ** 4
    assert [state.time for state in states] == times.tolist()
    assert [state.purity([0]) for state in states] == pytest.approx(purities, abs=1e-5)


@pytest.mark.parametrize("initial", ["neel", "r+1l0"])
@pytest.mark.parametrize("engine", ENGINES)
def test_the_state_is_the_exponential_of_the_terms(engine, initial):
    chain = neighbours(5)
    matrix = SparsePauliOp.from_sparse_list(chain.terms, 5).to_matrix()
    start = Statevector.from_label("10101" if initial == "neel" else initial)
    (state,) = evolve(chain, [1.2], engine=engine, initial=initial)
    assert state.to_qiskit().data == pytest.approx(expm(-1.2j * matrix) @ start.data, abs=2e-3)


@pytest.mark.parametrize("engine", ["exact", "qutip"])
def test_free_spins_relax_as_the_rates_say(engine):
    noise = Noise(
        preparation_error=[0.1, 0.2],
        flip_rate=0.3,
        decay_rate=0.5,
        dephasing_rate=0.7,
        measurement_shrink=0.9,
    )
    (state,) = evolve(XYChain([0.0]), [1.0], noise=noise, initial="+0", engine=engine)
    z, x = (state.to_qiskit().expectation_value(SparsePauliOp(p)).real for p in ("IZ", "XI"))
    rest = -0.5 / 1.1
    assert z == pytest.approx(0.9 * (rest + (0.8 - rest) * np.exp(-1.1)), abs=1e-5)
    assert x == pytest.approx(0.9 * 0.6 * np.exp(-1.1 / 2 - 0.7), abs=1e-5)


@pytest.mark.parametrize("tolerance", [1e-3, 1e-5])
@pytest.mark.parametrize("scale", [1, 100])
@pytest.mark.parametrize(
    ("chain", "initial"),
    [
        (long_range(5, disorder=0), "neel"),
        (long_range(5, seed=1), "neel"),
        (long_range(4, seed=2, disorder=20), "r+01"),
        (HeisenbergChain.power_law(4, 900, 2, anisotropy=-2), "1l-0"),
    ],
)
def test_the_noisy_engine_meets_its_tolerance(chain, initial, scale, tolerance):
    times = [0.0004, 0.003, 0.01, 0.02]
    options = {"noise": paper_noise(scale, dephasing_rate=scale), "initial": initial}
    ours = evolve(chain, times, tolerance=tolerance, **options)
    reference = evolve(chain, times, engine="qutip", **options)
    assert abs(entropies(ours) - entropies(reference)).max() < tolerance
    assert ours[-1].to_qiskit().data == pytest.approx(reference[-1].to_qiskit().data, abs=1e-3)


@pytest.mark.parametrize(
    ("chain", "times", "tolerance"),
    [
        (neighbours(10), [0.5, 4], 1e-2),
        (neighbours(8, seed=1), np.linspace(0, 2, 41), 1e-3),
        (XYChain([400.0] * 7, np.arange(8) * 50), [0.001, 0.004], 1e-4),
    ],
)
def test_the_mps_engine_meets_its_tolerance(chain, times, tolerance):
    ours = evolve(chain, times, engine="mps", tolerance=tolerance)
    assert abs(entropies(ours) - entropies(evolve(chain, times))).max() < tolerance
    assert 0 <= ours[-1].truncation_error < tolerance


def test_twenty_sites_reach_the_known_entropies():
    states = evolve(HeisenbergChain(np.ones(19)), [0.5, 1, 3])
    halves = [state.renyi_entropy(range(10)) for state in states]
    assert halves == pytest.approx([0.166, 0.529, 1.975], abs=1e-3)


def test_a_hundred_sites_look_like_twelve_until_the_ends_matter():
    (long,) = evolve(HeisenbergChain(np.ones(99)), [0.4], tolerance=1e-2)
    (short,) = evolve(HeisenbergChain(np.ones(11)), [0.4])
    assert long.engine == "mps"
    assert long.renyi_entropy(range(50)) == pytest.approx(short.renyi_entropy(range(6)), abs=1e-3)
    bits = long.measure(num_settings=3, num_shots=2, seed=0).bits
    assert bits.shape == (3, 2, 100)
    z = np.tile([0.0, 0.0, 1.0], (1, 100, 1))
    words = long.sample(z, 200, np.random.default_rng(0))
    assert (np.bitwise_count(words).sum(axis=1) == 50).all()


def test_a_bond_limit_that_spoils_the_result_is_an_error():
    with pytest.raises(InputError, match=r"max_bond = 3 spoils.*raise max_bond"):
        evolve(neighbours(10), [4], engine="mps", max_bond=3)


def test_times_in_several_batches_give_the_same_states(monkeypatch):
    def vectors():
        states = evolve(long_range(4), np.linspace(0, 0.01, 7), initial="r+01")
        return np.array([state.to_qiskit().data for state in states])

    together = vectors()
    monkeypatch.setattr(unitary, "_MAX_AMPLITUDES", 45)
    assert vectors() == pytest.approx(together, abs=1e-10)


def test_matrix_product_states_are_counted_as_they_grow(monkeypatch):
    monkeypatch.setattr(engines, "MAX_STORED_BYTES", 500)
    evolve(neighbours(6), [0], engine="mps")
    with pytest.raises(InputError, match="fewer times"):
        evolve(neighbours(6), [0, 0.5], engine="mps")


def test_the_shrink_can_be_taken_off():
    chain = long_range(4)
    (state,) = evolve(chain, [0.002], noise=Noise(measurement_shrink=0.9))
    (ideal,) = evolve(chain, [0.002])
    assert state.subset_purities[-1] < 0.7
    assert state.before_readout().subset_purities == pytest.approx(ideal.subset_purities)
    assert isinstance(state.to_qiskit(), DensityMatrix)
