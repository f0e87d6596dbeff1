import json
import subprocess
import sys
from copy import deepcopy
from itertools import combinations, pairwise
from pathlib import Path

import numpy as np
import pytest
from qiskit.providers.fake_provider import GenericBackendV2
from qiskit.quantum_info import SparsePauliOp
from qiskit.transpiler import CouplingMap, InstructionProperties

from qmlcp import InputError, ShadowDesign, design_shadow
from qmlcp.design.circuits import Pinned
from qmlcp.design.mixtures import CircuitPool
from qmlcp.hardware import get_backend
from qmlcp.hardware.lines import find_line
from tests.design import twins

SAMPLE = Path(__file__).with_name("design_v1.json")


def worst(design):
    return max(design.noisy_norm(support) for support in design.supports)


@pytest.mark.parametrize("seed", [None, 1, 2])
def test_the_colour_code_needs_a_sixth_of_paulis_shots_however_it_lies_on_the_line(seed):
    order = np.arange(8) if seed is None else np.random.default_rng(seed).permutation(8)
    design = design_shadow([order[support] for support in twins.COLOUR_CODE], 8)
    assert worst(design) == pytest.approx(81 / 6)
    shares = np.mean([twins.shares(c) for c in design.drawn_circuits(design.draw(300, 1))], axis=0)
    for support in design.supports:
        assert shares[sum(1 << q for q in support)] > 4 / 81


def test_a_chains_bonds_alternate_between_two_layers_of_bell_pairs():
    terms = [(2 * p, [q, q + 1], 1) for q in range(99) for p in "XYZ"]
    design = design_shadow(SparsePauliOp.from_sparse_list([*terms, ("", [], 2)], 100), 100)
    assert (len(design.supports), len(design.circuits), design.depth) == (99, 2, 1)
    assert worst(design) == pytest.approx(6)


def test_the_weights_of_a_mixture_even_out_the_norms():
    design = design_shadow([range(5), [0]], 5, method="pinned")
    assert design.shadow_norm([0]) == pytest.approx(design.shadow_norm(range(5)))
    assert worst(design) < twins.least_norm(5) + 3


@pytest.mark.parametrize("depth", [1, 3])
def test_a_mixture_fits_its_depth_and_sees_every_support(depth):
    rng = np.random.default_rng(depth)
    supports = {tuple(sorted(rng.choice(12, rng.integers(1, 7), replace=False))) for _ in range(25)}
    design = design_shadow(supports, 12, depth=depth)
    assert design.depth <= depth
    assert worst(design) <= 3 ** max(map(len, supports))


@pytest.mark.parametrize("seed", range(4))
def test_a_mixture_is_close_to_the_best_over_all_blocks(seed):
    rng = np.random.default_rng(seed)
    supports = {tuple(sorted(rng.choice(7, rng.integers(2, 6), replace=False))) for _ in range(9)}
    everything = CircuitPool(tuple(supports), 7, None)
    for blocks in twins.partitions(list(range(7))):
        everything.add(Pinned(blocks, 7))
    least = 1 / everything.mixture().worst
    assert least * (1 - 1e-6) <= worst(design_shadow(supports, 7, method="pinned")) < 1.05 * least


def test_supports_of_very_different_sizes_are_all_seen():
    design = design_shadow([range(60), range(1, 60), [0], [7, 8, 9]], 60, depth=30)
    assert worst(design) < 1.01 * (twins.least_norm(60) + twins.least_norm(59))


@pytest.mark.parametrize("noise", [None, 0.01, 0.1])
@pytest.mark.parametrize("supports", [[[0, 2, 3]], list(combinations(range(4), 3)), [[0], [0, 1]]])
def test_auto_is_never_dearer_than_another_method(supports, noise):
    costs = {
        method: worst(design_shadow(supports, 4, depth=4, method=method, noise=noise))
        for method in ("auto", "pinned", "search", "pauli")
    }
    assert costs["auto"] <= min(costs.values()) * (1 + 1e-5)


def test_noise_moves_the_choice_from_ghz_to_pairs_to_pauli():
    designs = [design_shadow([range(6)], 6, noise=rate) for rate in (0.003, 0.05, 0.2)]
    assert [d.circuits[0].blocks for d in designs] == [
        ((0, 1, 2, 3, 4, 5),),
        ((0, 1), (2, 3), (4, 5)),
        (),
    ]
    assert designs[0].noisy_norm(range(6)) == pytest.approx(729 / 33 / 0.996**20)
    assert (designs[2].method, designs[2].noisy_norm(range(6))) == ("pauli", pytest.approx(729))


def test_a_broken_bond_is_not_used():
    design = design_shadow([range(6)], 6, noise=[0, 0, 1, 0, 0])
    assert not design.circuits[0].gates[:, 2].any()
    assert worst(design) == pytest.approx(6.75**2)
    assert design_shadow([range(6)], 6).noisy_norm(range(6), [0, 0, 1, 0, 0]) == np.inf


def test_a_target_gives_its_best_line_and_that_lines_errors():
    backend = GenericBackendV2(6, coupling_map=CouplingMap.from_ring(6), seed=1)
    for bond in (2, 3), (3, 2):
        backend.target.update_instruction_properties("cx", bond, InstructionProperties(1e-7, 0.3))
    design = design_shadow([range(6)], 6, noise=backend.target)
    assert design.line in [(3, 4, 5, 0, 1, 2), (2, 1, 0, 5, 4, 3)]
    gates = backend.target["cx"]
    expected = [min(gates[a, b].error, gates[b, a].error) for a, b in pairwise(design.line)]
    assert list(design.error_rates) == expected
    assert design == design_shadow([range(6)], 6, noise=backend)


def test_an_aer_noise_model_gives_its_infidelity():
    design = design_shadow([range(3)], 3, noise=twins.noisy_aer(0.02))
    assert design.error_rates == pytest.approx([0.015, 0.015])
    assert design.line is None
    assert design == design_shadow([range(3)], 3, noise=twins.noisy_aer(0.02).options.noise_model)


def test_a_heavy_hexagon_has_a_line_of_a_hundred():
    target = get_backend("fake_fez").target
    line = find_line(target, 100, "fez")
    assert len(set(line)) == 100
    assert all(bond in target["cz"] for bond in pairwise(line))


@pytest.mark.parametrize(
    ("supports", "options", "message"),
    [
        ([], {}, "supports is empty"),
        ([[]], {}, "support is empty"),
        (SparsePauliOp("IIII"), {}, "supports is empty"),
        ([[1, 1]], {}, "qubit 1 twice"),
        ([[0, 1], [1, 0]], {}, r"\[0, 1\] is repeated"),
        ([[0, 4]], {}, "qubit 4 is out of range"),
        ([[-1]], {}, "qubit -1 is out of range"),
        ([[0.5]], {}, "whole qubit numbers"),
        ([0, 1], {}, "lists of qubits"),
        (None, {}, "lists of qubits"),
        (["XX"], {}, "list of qubits"),
        (SparsePauliOp("XX"), {}, "acts on 2 qubits"),
        ([[0]], {"num_qubits": 0}, "num_qubits"),
        ([[0]], {"num_qubits": 10**9}, "up to 2048"),
        ([range(301)], {"num_qubits": 400}, "up to 300"),
        ([[0]], {"depth": 0}, "depth"),
        ([[0]], {"method": "best"}, "method must be one of"),
        ([[0]], {"noise": [0.1]}, "each of the line's 3 bonds"),
        ([[0]], {"noise": float("nan")}, "between 0 and 1"),
        ([[0]], {"noise": 3}, "between 0 and 1"),
        ([[0]], {"noise": "fake_lima", "num_qubits": 5}, "line of 5 connected.*has 4"),
        ([[0]], {"noise": "fake_lima", "num_qubits": 6}, "line of 6 qubits.*has 5"),
        ([[0, 11]], {"num_qubits": 12, "method": "rnn"}, "spans 12"),
        ([range(20)], {"num_qubits": 20, "method": "search"}, "pinned"),
    ],
)
def test_bad_requests_are_refused(supports, options, message):
    with pytest.raises(InputError, match=message):
        design_shadow(supports, **{"num_qubits": 4} | options)


@pytest.mark.parametrize("method", ["pinned", "search"])
def test_a_saved_design_draws_the_same_circuits(method, tmp_path):
    design = design_shadow([[0, 2, 3], [1, 2]], 4, method=method, noise=0.002)
    design.save(tmp_path / "design.json")
    for copy in ShadowDesign.load(tmp_path / "design.json"), deepcopy(design):
        assert copy == design
        assert copy.noisy_norm([1, 2]) == design.noisy_norm([1, 2])
        assert all(copy.circuit(seed) == design.circuit(seed) for seed in range(5))
    assert design.circuit(0) != design.circuit(1)


def test_a_version_1_file_opens():
    design = ShadowDesign.load(SAMPLE)
    assert (design.method, design.line) == ("mixed", (4, 3, 2, 1, 0))
    assert design.circuits[0].blocks == ((0, 2, 4), (1, 3))
    assert design.shadow_norm([0]) == pytest.approx(4 / (1 / 9 + 2 / 27))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 3}, "upgrade"),
        ({"format": "other"}, "not a qmlcp.design"),
        ({"circuits": []}, "circuits"),
        ({"circuits": [{"probability": 0.5, "blocks": []}]}, "sum to 0.5"),
        ({"circuits": [{"probability": 1}]}, "blocks or layers"),
        ({"circuits": [{"probability": 1, "blocks": [[0, 1], [1, 2]]}]}, "share a qubit"),
        ({"circuits": [{"probability": 1, "blocks": [[0, 7]]}]}, "out of range"),
        ({"circuits": [{"probability": 1, "layers": ["is.."]}]}, "share a qubit"),
        ({"circuits": [{"probability": 1, "layers": ["i.x."]}]}, "a layer must be"),
        ({"line": [0, 0, 1, 2, 3]}, "different physical qubits"),
        ({"error_rates": [0.1]}, "4 bonds"),
        ({"method": "<script>"}, "method"),
    ],
)
def test_a_damaged_file_is_refused(change, message, tmp_path):
    (path := tmp_path / "bad.json").write_text(json.dumps(json.loads(SAMPLE.read_text()) | change))
    with pytest.raises(InputError, match=f"bad.json: .*{message}"):
        ShadowDesign.load(path)


def test_a_notebook_shows_the_circuit_and_the_baselines():
    page = design_shadow([[0, 1, 3]], 4)._repr_html_()
    assert "q0 ─R─i─C" in page
    assert "<td>0,1,3</td><td>6.75</td><td>27</td><td>9</td>" in page


def test_a_pinned_design_loads_no_heavy_library():
    code = (
        "import sys, qmlcp; print(qmlcp.design_shadow([[0, 1, 2]], 3)); "
        "sys.exit(bool({'torch', 'qiskit'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True).returncode == 0
