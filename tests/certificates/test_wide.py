import json
from functools import cache

import numpy as np
import pytest
from matplotlib.figure import Figure
from qiskit_ibm_runtime.fake_provider import FakeFez

from benchmarks.shallow_chains import Noise, bonds, graph_state, kicked_ising, measured
from qmlcp import certify
from qmlcp.estimators import as_target
from qmlcp.hardware.lines import couplers
from qmlcp.records import Settings
from qmlcp.report import chip_plots
from qmlcp.report.coupling_layout import positions

PAIRS = bonds(range(26))
TARGET = as_target(kicked_ising(PAIRS, 1))


def run(circuit, count=300):
    rng = np.random.default_rng(0)
    return measured(
        as_target(circuit), Settings.draw("pauli", count, circuit.num_qubits, rng), 60, rng
    )


@cache
def faulty():
    """The fidelity is 0.68, with one gate of 25% error."""
    record = run(kicked_ising(PAIRS, 1, Noise(0.008, bad={(10, 11): 0.25})))
    line = [[q, q + 1] for q in range(95, 130)]
    return record.replace(provenance={"physical_qubits": [*range(100, 126)], "coupling_map": line})


def judged(minimum, **options):
    return certify(faulty(), target=TARGET, min_fidelity=minimum, **options)


def test_only_the_bounds_decide_by_default():
    assert [judged(least).verdict.outcome for least in (0.1, 0.97)] == ["pass", "fail"]
    certificate = judged(0.85)
    assert certificate.verdict.outcome == "unresolved"
    shown = certificate.document["short_range"]["fidelity"]
    assert shown["conditional"] and shown["interval"][1] < 0.85
    assert "They decide nothing" in " ".join(str(certificate).split())


def test_the_factorised_value_decides_once_it_is_assumed():
    certificate = judged(0.85, assume="short-range")
    assert certificate.verdict.outcome == "fail"
    assert certificate.verdict.assumed == ("short-range",)
    assert "conditional" not in certificate.document["short_range"]["fidelity"]


def test_the_page_names_the_worst_place_by_physical_qubit():
    certificate = judged(0.5)
    document = json.loads(certificate.to_json())
    worst = max(document["local_errors"]["qubits"], key=lambda row: row["value"])
    assert worst["physical_qubit"] in (110, 111)
    assert "physical qubits 110 and 111 (the circuit's 10 and 11)" in " ".join(
        str(certificate).split()
    )
    hottest = max(document["windows"], key=lambda r: r["entropy"]["value"] - r["entropy_target"])
    assert {10, 11} & set(hottest["qubits"])
    labels = chip_plots.error_map(certificate, Figure().add_subplot()).texts
    assert [label.get_text() for label in labels] == [str(q) for q in range(100, 126)]
    assert 'aria-label="The local errors on the coupling map' in certificate.to_html()


@pytest.mark.parametrize("physical", ["<b>", [0] * 26, [[1]] * 26, None])
def test_a_files_provenance_cannot_break_the_map(physical):
    record = faulty().replace(provenance={"physical_qubits": physical, "coupling_map": [[0, "x"]]})
    part = certify(record[:60], target=TARGET).document["local_errors"]
    assert part["couplers"] == [[q, q + 1] for q in range(25)]


def test_a_lattice_is_certified_though_its_wide_parts_are_out_of_reach():
    pairs = [(q, q + 1) for q in range(81) if q % 9 < 8] + [(q, q + 9) for q in range(72)]
    target = graph_state(pairs)
    record = run(target, 20)
    target.t(0)
    document = certify(record, target=target, min_fidelity=0.5).document
    assert document["verdict"]["outcome"] == "unresolved"
    assert document["subsystems"][0]["entropy_target"] == pytest.approx(1)


def test_a_heron_chip_is_drawn_as_it_lies():
    pairs = couplers(FakeFez().target)
    places = positions([], pairs)
    assert len(set(places.values())) == 156
    assert places[0] == (0, 0) and places[16] == (3, 1) and places[155] == (15, 14)


@pytest.mark.parametrize(
    "pairs", [bonds([5, 0, 3, 9, 1, 2, 4, 6, 8, 7]), [(q, (q + 1) % 12) for q in range(12)]]
)
def test_other_graphs_keep_neighbours_close_and_qubits_apart(pairs):
    points = np.array([*positions([20], pairs).values()])
    distances = np.linalg.norm(points[:, None] - points, axis=2)
    assert max(distances[pair] for pair in pairs) < 2.2
    assert distances[np.triu_indices(len(points), 1)].min() > 0.7
