import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from qiskit.quantum_info import Clifford, Operator

from qmlcp import design_shadow
from qmlcp.design.circuits import Pinned, block_damping, native_damping
from qmlcp.design.cliffords import UNITARIES
from qmlcp.design.emission import drawn_circuit
from qmlcp.design.supports import masks_of
from tests.design import twins


def test_the_table_holds_every_one_qubit_clifford():
    assert len({str(Clifford.from_operator(Operator(u))) for u in UNITARIES}) == 24


def test_all_502_supports_reach_the_bound_in_five_layers():
    assert len(twins.ALL_SUPPORTS) == 502
    for seed, support in enumerate(twins.ALL_SUPPORTS):
        design = design_shadow([support], 9, method="pinned")
        circuit, bound = design.circuit(seed), twins.least_norm(len(support))
        assert circuit.depth(lambda item: len(item.qubits) == 2) <= design.depth <= 5
        assert design.shadow_norm(support) == pytest.approx(bound)
        assert twins.shares(circuit)[sum(1 << q for q in support)] == pytest.approx(1 / bound)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.lists(st.integers(0, 3), min_size=2, max_size=8))
def test_interleaved_blocks_have_stims_weight_on_every_support(labels):
    n = len(labels)
    circuit = Pinned([np.flatnonzero(np.equal(labels, b)).tolist() for b in range(4)], n)
    masks = np.arange(2**n)[:, None] >> np.arange(n) & 1 > 0
    drawn = drawn_circuit(circuit, np.random.default_rng(n).integers(24, size=n))
    np.testing.assert_allclose(circuit.weights(masks), twins.shares(drawn))
    assert not (circuit.gates[:, 1:] * circuit.gates[:, :-1]).any()


@pytest.mark.parametrize("depth", [1, 2, 3])
@pytest.mark.parametrize("support", [(0, 1, 2, 3, 4, 5), (0, 2, 3, 6, 7, 9), (1, 3, 4, 5, 8)])
@pytest.mark.parametrize("noisy", [False, True])
def test_no_other_blocks_that_fit_are_cheaper(support, depth, noisy):
    rates = np.random.default_rng(depth).uniform(0, 0.08, 9) if noisy else np.zeros(9)
    design = design_shadow([support], 10, depth=depth, method="pinned", noise=rates)
    mask = masks_of([support], 10)
    rivals = [Pinned(blocks, 10) for blocks in twins.partitions(list(support))]
    norms = [c.weights(mask) / c.weights(mask, rates) ** 2 for c in rivals if len(c.gates) <= depth]
    assert design.depth <= depth
    assert design.noisy_norm(support) == pytest.approx(np.min(norms))


def test_a_blocks_damping_is_that_of_its_routed_gates():
    rates = np.linspace(0.01, 0.1, 8)
    for block in twins.ALL_SUPPORTS[::7]:
        circuit, mask = Pinned([block], 9), masks_of([block], 9)
        routed = circuit.weights(mask, rates) / circuit.weights(mask)
        assert block_damping(block, native_damping(rates)) == pytest.approx(routed[0])


def test_a_long_line_needs_no_large_array():
    support = [3, 40, 41, 77, 126]
    design = design_shadow([support], 127, depth=64)
    assert design.shadow_norm(support) == pytest.approx(twins.least_norm(5))
    assert design.depth == 62
    shallow = design_shadow([range(128)], 128)
    assert shallow.depth == 8
    assert shallow.shadow_norm(range(128)) == pytest.approx(twins.least_norm(16) ** 8)
    assert design_shadow([support], 127).shadow_norm(support) == pytest.approx(3 * 27)


@pytest.mark.parametrize("method", ["pinned", "search", "rnn", "pauli", "auto"])
@pytest.mark.parametrize("supports", [[[1, 2, 5]], [[0, 1], [1, 3, 4]]])
def test_stim_confirms_the_weight_of_every_method(method, supports):
    design = design_shadow(supports, 6, method=method)
    circuits = design.drawn_circuits(design.draw(600, seed=2))
    shares = np.array([twins.shares(circuit) for circuit in circuits])
    for support in [*supports, [0], [2, 5], [0, 1, 2, 3]]:
        weight, share = 1 / design.shadow_norm(support), shares[:, sum(1 << q for q in support)]
        assert abs(share.mean() - weight) <= 4 * share.std() / 600**0.5 + 1e-12
    string, weight = twins.string_on(supports[0], 6)[0], 1 / design.shadow_norm(supports[0])
    hits = np.mean([twins.measures(circuit, string) for circuit in circuits])
    assert abs(hits - weight) < 4 * np.sqrt(weight / 600)
    assert {item.name for circuit in circuits for item in circuit.data} <= {
        *("h", "sdg", "x", "y", "z", "swap", "iswap")
    }


def test_one_scrambled_iswap_gives_81_over_17():
    design = design_shadow([[0, 1]], 2, depth=1, method="search")
    assert design.shadow_norm([0, 1]) == pytest.approx(81 / 17, rel=1e-12)


@pytest.mark.parametrize("method", ["pinned", "search"])
def test_the_noisy_norm_matches_strings_followed_gate_by_gate(method):
    rates, support = np.array([0.02, 0.05, 0.01, 0.04]), [0, 1, 4]
    design = design_shadow([support], 5, depth=4, method=method)
    circuits = design.drawn_circuits(design.draw(1200, seed=1))
    for qubits in support, [0, 4], [2]:
        string = twins.string_on(qubits, 5)[0]
        signals = np.array([twins.signal(c, string, 1 - 4 * rates / 3) for c in circuits])
        signals = signals[signals > 0]
        damping = np.sqrt(design.shadow_norm(qubits) / design.noisy_norm(qubits, rates))
        assert damping < 0.97
        assert abs(signals.mean() - damping) <= 4 * signals.std() / len(signals) ** 0.5 + 1e-12
