import numpy as np
import pytest
from qiskit.circuit import Parameter
from qiskit.quantum_info import SparsePauliOp, Statevector
from scipy.linalg import expm

from qmlcp.errors import InputError
from qmlcp.hardware import trotter_circuit
from qmlcp.simulation import Hamiltonian, IsingChain, evolve
from qmlcp.simulation.hamiltonians import as_hamiltonian
from tests.simulation.support import entropies, long_range, lopsided, neighbours, paper_noise

ISING = IsingChain.power_law(5, 300, 1.5, field=250, disorder=0.5, seed=0, longitudinal=80)
TIMES = [1e-3, 6e-3]


@pytest.mark.parametrize(
    ("operator", "engine"),
    [
        (lopsided(5), "exact"),
        (lopsided(5), "qutip"),
        (lopsided(5, reach=1), "mps"),
        (ISING.to_qiskit(), "exact"),
    ],
)
def test_any_operator_evolves_by_its_exponential(operator, engine):
    start = Statevector.from_label("0r+10").data
    states = evolve(operator, TIMES, engine=engine, initial="0r+10", tolerance=1e-3)
    for time, state in zip(TIMES, states, strict=True):
        expected = expm(-1j * time * operator.to_matrix()) @ start
        assert abs(np.vdot(expected, state.to_qiskit().data)) == pytest.approx(1, abs=1e-4)


def test_the_ising_chain_is_the_textbook_one():
    expected = SparsePauliOp(["ZZ", "IX", "XI", "IZ"], [2, 3, 4, 5])
    assert IsingChain([2], [3, 4], longitudinal=[5, 0]).to_qiskit().equiv(expected)


@pytest.mark.parametrize("chain", [ISING, lopsided(5), IsingChain([300.0] * 4)])
def test_noise_without_a_conserved_magnetisation_keeps_the_tolerance(chain):
    options = {"noise": paper_noise(20, dephasing_rate=[0, 30, 5, 0, 9]), "initial": "0r+10"}
    fast, slow = (evolve(chain, TIMES, engine=e, **options) for e in ("exact", "qutip"))
    assert abs(entropies(fast) - entropies(slow)).max() < 1e-4
    assert abs(fast[-1].to_qiskit().data - slow[-1].to_qiskit().data).max() < 1e-4


@pytest.mark.parametrize("chain", [long_range(4), neighbours(4)])
def test_an_operator_that_conserves_the_magnetisation_takes_the_fast_paths(chain):
    operator = chain.to_qiskit()
    for found, given in zip(as_hamiltonian(operator).exchange, chain.exchange, strict=True):
        assert found == pytest.approx(given)
    assert trotter_circuit(operator, 1, num_steps=2) == trotter_circuit(chain, 1, num_steps=2)
    assert as_hamiltonian(operator + SparsePauliOp("IIXX")).exchange is None


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: SparsePauliOp("XY", 1j), "real, finite"),
        (lambda: SparsePauliOp("XY", np.array([Parameter("a")])), "assign_parameters"),
        (lambda: np.eye(4), "SparsePauliOp, got ndarray"),
        (lambda: Hamiltonian(2, [("XX", (0, 2), 1)]), "from 0 to 1"),
        (lambda: SparsePauliOp("XY", 1e9), "times are in seconds"),
    ],
)
def test_bad_operators_name_their_cause(make, message):
    with pytest.raises(InputError, match=message):
        evolve(make(), [1.0])
