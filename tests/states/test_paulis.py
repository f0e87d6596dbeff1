import itertools
from functools import reduce

import numpy as np
import pytest
from qiskit.quantum_info import partial_trace

from qmlcp.records import PAULIS
from qmlcp.states import paulis
from qmlcp.states.dense import VectorState
from tests.states.twins import as_matrix, kron, random_state


@pytest.mark.parametrize(("num_qubits", "rank"), [(1, 1), (3, 1), (4, 3)])
def test_tensor_holds_every_trace(num_qubits, rank):
    state = random_state(num_qubits, rank, seed=1)
    rho = as_matrix(state)
    strings = itertools.product(range(4), repeat=num_qubits)
    expected = [np.trace(rho @ kron(PAULIS[list(s[::-1])])).real for s in strings]
    tensor = paulis.pauli_tensor(state)
    np.testing.assert_allclose(tensor, expected, atol=1e-12)
    np.testing.assert_allclose(paulis.density_matrix(tensor), rho, atol=1e-12)


def test_subset_overlaps_match_partial_traces():
    a, b = random_state(5, 2, seed=2), random_state(5, 3, seed=3)
    overlaps = paulis.subset_overlaps(paulis.pauli_tensor(a), paulis.pauli_tensor(b))
    for mask, overlap in enumerate(overlaps):
        rest = [q for q in range(5) if not mask >> q & 1]
        expected = np.trace(partial_trace(a, rest).data @ partial_trace(b, rest).data)
        assert overlap == pytest.approx(expected.real)


def test_reduced_state_keeps_the_order_given():
    qubits = [random_state(1, 1, seed) for seed in range(4)]
    expected = as_matrix(kron([qubits[3], qubits[0]]))
    np.testing.assert_allclose(VectorState(kron(qubits)).reduced([3, 0]), expected)


def test_shrink_of_purities_equals_shrink_of_the_state():
    tensor = paulis.pauli_tensor(random_state(3, 2, seed=4))
    shrinks = np.array([[0.9, 0.5, 0.7], [1.0, 0.0, 0.3]])
    purities = np.tile(paulis.subset_purities(tensor), (2, 1))
    for shrink, result in zip(shrinks, paulis.after_shrink(purities, shrinks**2), strict=True):
        shrunk = tensor * kron([1, s, s, s] for s in shrink)
        np.testing.assert_allclose(result, paulis.subset_purities(shrunk))


@pytest.mark.parametrize("share", [1.0, 0.005])
def test_spin_means_match_the_sum_over_strings_for_full_and_sparse_tensors(share):
    rng = np.random.default_rng(0)
    tensor, axes = rng.normal(size=4**6) * (rng.random(4**6) < share), rng.normal(size=(3, 6, 3))
    terms = [reduce(np.kron, np.insert(each, 0, 1, axis=1)[::-1]) * tensor for each in axes]
    expected = np.array([np.bincount(paulis.supports(6), row) for row in terms]).T
    assert paulis.spin_means(tensor)(axes) == pytest.approx(expected)
