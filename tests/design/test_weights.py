from fractions import Fraction

import numpy as np
import pytest
import torch
from qiskit.circuit.library import CZGate, IGate, SwapGate, iSwapGate
from qiskit.quantum_info import Operator, Pauli, pauli_basis, random_unitary
from scipy.linalg import expm

from qmlcp import InputError
from qmlcp.design.dictionary import VERTICES, dictionary_study, gate_purities
from qmlcp.design.gates import ISWAP, SWAP, brick_wall, pruned
from qmlcp.design.search import search_circuit
from qmlcp.design.weights import (
    circuit_weight,
    clifford_alpha,
    pauli_weights,
    pauli_weights_and_gradients,
    shadow_norms,
)
from qmlcp.models.generator.recipe import supports_of_sizes
from tests.streams import fixed


def choi_purities(unitary):
    state = np.asarray(unitary).reshape(2, 2, 2, 2) / 2
    cuts = [state.transpose(order).reshape(4, 4) for order in ((0, 2, 1, 3), (0, 3, 1, 2))]
    return np.array([(np.linalg.svd(cut, compute_uv=False) ** 4).sum() for cut in cuts])


def pattern_moves(unitary):
    """(out, out, in, in): how the gate moves support patterns, from its action on each Pauli."""
    paulis = pauli_basis(2).to_matrix(array=True)
    shares = np.einsum("aij,jk,bkl,il->ab", paulis, unitary, paulis, unitary.conj()).real / 4
    pattern = np.array([[1, 0, 0, 0], [0, 1, 1, 1]])
    pool = np.kron(pattern, pattern)
    return (pool @ shares**2 @ pool.T / pool.sum(1)).reshape(2, 2, 2, 2)


def slow_weight(unitaries, support):
    p = np.zeros((2,) * len(support))
    p[tuple(support)] = 1
    for (_, q), unitary in unitaries.items():
        p = np.moveaxis(
            np.tensordot(pattern_moves(unitary), p, ((2, 3), (q, q + 1))), (0, 1), (q, q + 1)
        )
    return sum(chance / 3 ** sum(x) for x, chance in np.ndenumerate(p))


def random_walls(rng, count, depth, num_qubits):
    return rng.integers(3, size=(count, depth, num_qubits - 1)) * brick_wall(depth, num_qubits)


def test_one_iswap_gives_81_over_17():
    assert slow_weight({(0, 0): iSwapGate().to_matrix()}, [1, 1]) == pytest.approx(17 / 81)
    norm = float(shadow_norms(np.array([[ISWAP]]), [1, 1]))
    assert Fraction(norm).limit_denominator(10**12) == Fraction(81, 17)
    assert norm == pytest.approx(81 / 17, rel=1e-15)


def test_a_random_clifford_pair_gives_five():
    assert 1 / pauli_weights([[[2 / 5, 2 / 5]]], [1, 1]) == pytest.approx(clifford_alpha(2) ** 2)


def test_the_vertices_are_the_purities_of_their_gates():
    gates = Operator(IGate()) ^ Operator(IGate()), SwapGate(), iSwapGate(), CZGate()
    for vertex, gate in zip(VERTICES.values(), gates, strict=True):
        np.testing.assert_allclose(choi_purities(Operator(gate).data), vertex)


def test_weights_of_haar_gates_match_their_action_on_paulis():
    places = [tuple(place) for place in np.argwhere(brick_wall(4, 5))]
    unitaries = {place: random_unitary(4, seed=n).data for n, place in enumerate(places)}
    purities = np.full((4, 4, 2), np.nan)
    for place, unitary in unitaries.items():
        purities[place] = choi_purities(unitary)
    supports = [[1, 1, 0, 1, 0], [0, 0, 0, 0, 1], [1, 1, 1, 1, 1], [0, 0, 0, 0, 0]]
    expected = [slow_weight(unitaries, support) for support in supports]
    np.testing.assert_allclose(pauli_weights(purities, supports), expected, rtol=1e-12)


def test_batches_broadcast():
    gates = random_walls(np.random.default_rng(1), 3, 4, 5)
    supports = supports_of_sizes(5, (4,))
    expected = [[shadow_norms(wall, support) for support in supports] for wall in gates]
    np.testing.assert_allclose(shadow_norms(gates[:, None], supports), expected)
    assert shadow_norms(gates[:0], supports[0]).shape == (0,)


def test_gradients_match_finite_differences():
    purities = np.random.default_rng(2).uniform(0.4, 0.6, (3, 3, 2))
    support = [1, 0, 1, 1]
    weight, gradient = pauli_weights_and_gradients(purities, support)
    moved = pauli_weights(purities + 1e-3 * np.eye(18).reshape(18, 3, 3, 2), support)
    np.testing.assert_allclose((moved - weight) / 1e-3, gradient.ravel(), atol=1e-12)


def test_one_circuit_and_its_pruned_form_agree_with_the_batch():
    rng = np.random.default_rng(3)
    for gates in random_walls(rng, 40, 5, 7):
        support = rng.random(7) < 0.4
        expected = pytest.approx(1 / shadow_norms(gates, support))
        assert circuit_weight(gates, support) == expected
        assert circuit_weight(pruned(gates, support), support) == expected


def test_a_gate_damps_only_an_operator_that_it_meets():
    gates = np.array([[0, SWAP, 0, SWAP], [ISWAP, 0, 0, 0]])
    weight = circuit_weight(gates, np.array([1, 0, 1, 0, 0], bool), np.full((2, 4), 0.9))
    assert weight == pytest.approx(0.9**2 * 17 / 81)


@pytest.mark.parametrize(
    ("purities", "supports", "words"),
    [
        ([[[1, 1]]], [1, 1], "no gate"),
        ([[[np.nan, 0.5]]], [1, 1], "no gate"),
        ([[[0.25, 0.5]]], [0, 2], "mask"),
        ([[[0.25, 0.5]]], [1, 1, 1], "shape"),
        (np.full((2, 1, 1, 2), 0.5), np.ones((3, 2)), "broadcast"),
        (np.full((1, 39, 2), 0.5), np.ones(40), "22 qubits"),
    ],
)
def test_bad_input_is_refused(purities, supports, words):
    with pytest.raises(InputError, match=words):
        pauli_weights(purities, supports)


def test_angles_give_the_purities_of_their_gate():
    for angles in np.random.default_rng(4).uniform(-2, 2, (5, 3)):
        exponent = sum(a * Pauli(2 * p).to_matrix() for a, p in zip(angles, "XYZ", strict=True))
        expected = choi_purities(expm(1j * exponent))
        np.testing.assert_allclose(gate_purities(torch.tensor(angles)), expected)


@pytest.mark.parametrize(("size", "depth"), [(3, 4), (4, 6), (5, 8)])
def test_adam_beats_random_cliffords_and_ends_on_the_vertices(size, depth):
    study = dictionary_study(size, depth)
    assert study.alphas[-1].max() < clifford_alpha(size) < study.alphas[0].max()
    bulk, boundary = study.places().values()
    assert sum(bulk[name] for name in VERTICES) >= 0.95 * bulk.total()
    assert bulk.most_common(1)[0][0] == "iSWAP"
    assert boundary["elsewhere"] == 0


def test_boundary_gates_on_the_iswap_cz_edge_are_equivalent():
    purities = fixed(5).uniform(0.4, 0.6, (4, 3, 2))
    _, gradient = pauli_weights_and_gradients(purities, np.ones(4))
    along_edge = np.abs(gradient @ (VERTICES["CZ"] - VERTICES["iSWAP"]))
    assert along_edge[[0, -1]].max() < 1e-15 < 1e-6 < along_edge[2].max()


@pytest.mark.parametrize("size", [1, 23, 2.5])
def test_the_study_refuses_an_impossible_size(size):
    with pytest.raises(InputError, match="size"):
        dictionary_study(size, 4)


def test_the_search_finds_the_best_of_all_small_circuits():
    bricks = brick_wall(5, 4)
    every = np.zeros((3 ** bricks.sum(), *bricks.shape), int)
    every[:, bricks] = np.indices((3,) * bricks.sum()).reshape(bricks.sum(), -1).T
    for support in supports_of_sizes(4, (1, 2, 3, 4)):
        gates = search_circuit(support, 5)
        assert not gates[~bricks].any()
        assert shadow_norms(gates, support) == pytest.approx(shadow_norms(every, support).min())


def test_the_search_pairs_distant_groups_on_a_long_line():
    support = np.isin(np.arange(200), [3, 8, 150, 151, 199])
    gates = search_circuit(support, 8)
    assert 1 / circuit_weight(gates, support) == pytest.approx(3 * (81 / 17) ** 2)
    np.testing.assert_array_equal(gates, search_circuit(support, 8))


def test_the_search_refuses_a_support_past_its_limit():
    with pytest.raises(InputError, match="up to 14"):
        search_circuit(np.ones(15, bool), 8)
