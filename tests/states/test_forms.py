from functools import reduce
from itertools import product

import numpy as np
import pytest
from qiskit import QuantumCircuit
from qiskit.quantum_info import Statevector, random_clifford, random_statevector, random_unitary

from qmlcp.estimators import as_target
from qmlcp.records import PAULIS
from qmlcp.states import forms, pauli_chains
from qmlcp.states.pauli_chains import PauliChain
from tests.streams import fixed


def doped(size, gates, seed, framed=False):
    """Random Clifford circuits, with one of ``gates`` after each."""
    circuit = QuantumCircuit(size)
    for step, (name, *arguments) in enumerate([*gates, ("id", 0)]):
        circuit.compose(
            random_clifford(size, seed=fixed(10 * seed + step)).to_circuit(), inplace=True
        )
        getattr(circuit, name)(*arguments)
    for qubit in range(size if framed else 0):
        circuit.unitary(random_unitary(2, seed=fixed(qubit)), qubit)
    return circuit


def w_vector(size):
    return np.isin(np.arange(2**size), 2 ** np.arange(size)) / size**0.5 + 0j


def product_value(vector, factors):
    """The slow twin: one-qubit operators (qubits, 4), in I, X, Y, Z, as one large matrix."""
    matrix = reduce(np.kron, np.tensordot(factors[::-1], PAULIS, 1))
    return np.vdot(vector, matrix @ vector).real


CIRCUITS = {
    "Clifford": doped(5, [], 1),
    "framed": doped(5, [], 2, framed=True),
    "two T gates": doped(5, [("t", 1), ("tdg", 3)], 3),
    "more gates than qubits": doped(3, [("t", 0), ("ry", 0.4, 1), ("t", 2), ("rx", 1, 0)], 4),
    "wide gates": doped(5, [("ccx", 2, 0, 4), ("cry", 0.7, 3, 1)], 5, framed=True),
}


@pytest.mark.parametrize("name", CIRCUITS)
def test_every_form_draws_strings_with_the_values_of_the_state(name):
    vector, rng = Statevector(CIRCUITS[name]).data, np.random.default_rng(0)
    found = list(forms.forms(as_target(CIRCUITS[name])))
    assert len(found) == 3
    for form in found:
        letters, values, _ = form.draw(12, 0, rng)
        supports, flips = letters > 0, rng.random(letters.shape) < 0.5
        axes = form.settings(np.maximum(letters, 1) - 1, flips).axes
        factors = np.dstack([~supports, supports[..., None] * axes])
        exact = [product_value(vector, row) for row in factors]
        assert (-1) ** (flips & supports).sum(axis=1) * values == pytest.approx(exact, abs=1e-6)
        assert form.values(axes, supports) == pytest.approx(exact, abs=1e-6)


def test_the_norm_is_the_sum_of_all_pauli_values():
    vector = Statevector(CIRCUITS["more gates than qubits"]).data
    exact = sum(abs(product_value(vector, np.eye(4)[[*p]])) for p in product(range(4), repeat=3))
    unframed = [
        f for f in forms.forms(as_target(CIRCUITS["more gates than qubits"])) if f.frame is None
    ]
    assert [form.norm for form in unframed] == pytest.approx([exact / 8] * len(unframed))


def test_each_t_gate_adds_one_qubit_to_the_core_at_any_width():
    circuit = QuantumCircuit(80)
    circuit.h(range(80))
    circuit.t([3, 40, 77])
    circuit.cz(range(79), range(1, 80))
    form = forms.cheapest_form(as_target(circuit))
    assert len(form.core) == 3
    assert form.norm == pytest.approx(((1 + 2**0.5) / 2) ** 3)


def test_a_stabilizer_state_is_known_as_a_vector_and_through_other_gates():
    circuit = QuantumCircuit(30)
    circuit.h(range(30))
    circuit.t(0)
    circuit.cz(range(29), range(1, 30))
    circuit.t(0)
    circuit.cx(0, 1)
    assert forms.stabilizer_form(as_target(circuit)) is not None
    assert forms.stabilizer_form(as_target(Statevector(CIRCUITS["Clifford"]))) is not None
    assert forms.stabilizer_form(as_target(w_vector(3))) is None


@pytest.mark.parametrize("listed", [10, 0])
def test_strings_are_drawn_by_their_size(listed, monkeypatch):
    monkeypatch.setattr("qmlcp.states.clifford_form.MAX_LISTED_QUBITS", listed)
    vector, count = random_statevector(4, seed=1).data, 20_000
    form = forms.cheapest_form(as_target(vector))
    letters, _, distribution = form.draw(count, 50 * count, np.random.default_rng(0))
    sizes = np.abs([product_value(vector, np.eye(4)[[*p]]) for p in product(range(4), repeat=2)])
    sizes[0] = 0
    assert distribution.norm == pytest.approx(sizes.sum() / 4, rel=0.02)
    expected = count * sizes / sizes.sum()
    assert (abs(np.bincount(letters @ [4, 1], minlength=16) - expected) <= 5 * expected**0.5).all()


def test_a_wide_chain_of_a_large_bond_has_no_form():
    assert len(PauliChain.of_vector(w_vector(12))) > pauli_chains.MAX_LISTED_QUBITS
    assert forms.cheapest_form(as_target(random_statevector(2**12, seed=0))) is None


def test_a_lattice_of_other_gates_has_no_form():
    circuit = QuantumCircuit(100)
    circuit.ry(0.8, range(100))
    circuit.rzz(0.7, range(90), range(10, 100))
    circuit.rzz(0.7, range(99), range(1, 100))
    assert forms.cheapest_form(as_target(circuit)) is None


def test_a_cat_state_is_read_off_a_vector():
    vector = np.zeros(16, complex)
    vector[[0b0110, 0b1001]] = 0.6, 0.8j
    cat = forms.cat_state(as_target(vector))
    assert cat.bits.tolist() == [False, True, True, False]
    assert (cat.population, cat.coherence) == pytest.approx((0.36, -0.48j))
    assert forms.cat_state(as_target(w_vector(4))) is None


def test_the_largest_schmidt_weight_is_over_every_cut():
    pairs = QuantumCircuit(40)
    pairs.h(range(40))
    pairs.cz(range(38), range(2, 40))
    assert forms.largest_schmidt_weight(as_target(pairs)) == 1
    pairs.cz(0, 1)
    assert forms.largest_schmidt_weight(as_target(pairs)) == 0.5
    assert forms.largest_schmidt_weight(as_target(w_vector(5))) == pytest.approx(4 / 5)
    interleaved = np.einsum("ace,bdf->abcdef", *[w_vector(3).reshape(2, 2, 2)] * 2).ravel()
    assert forms.largest_schmidt_weight(as_target(interleaved)) == pytest.approx(1)
