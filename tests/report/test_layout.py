"""What a reader sees first, and what is set apart."""

import re

import pytest
from qiskit import QuantumCircuit

import qmlcp
from qmlcp import certify, compare
from qmlcp.estimators import as_target
from qmlcp.report.notation import concise, printable
from tests.certificates.samples import calibrated, measured, states


@pytest.mark.parametrize(
    ("assume", "row"), [((), "Fidelity"), ("calibration", "Fidelity, calibrated")]
)
def test_the_judged_row_comes_first_and_calibrated_figures_stand_apart(assume, row):
    certificate = certify(calibrated(), target=states()[1], min_fidelity=0.8, assume=assume)
    layout = certificate.arrange(certificate.document)
    facts = dict(layout.facts)
    assert list(facts)[:3] == ["Judged", "Assumed", "Next"]
    assert ("calibration" in facts["Assumed"]) == bool(assume)
    (marked,) = [each for each in layout.blocks if "(judged)" in str(each.tables)]
    assert marked is layout.blocks[0]
    assert marked.tables[0][1][0] == f"{row} (judged)"
    assert [each.title for each in layout.blocks if each.aside] == ["Calibrated for readout errors"]
    assert max(len(table[0]) for each in layout.blocks for table in each.tables) <= 4


def test_the_file_and_the_options_are_named(tmp_path):
    measured().replace(provenance={"date": "2026-03-04"}).save(tmp_path / "run.npz")
    certificate = certify(qmlcp.load(tmp_path / "run.npz"), subsystem=[0, 1], confidence=0.9)
    facts = dict(certificate.arrange(certificate.document).facts)
    assert re.fullmatch(r"run.npz, measured 2026-03-04, SHA-256 \w{12}", facts["Record"])
    assert facts["Options"] == "confidence = 0.9; subsystem = 0-1"


def test_a_pass_against_another_target_does_not_read_as_one_against_the_circuit():
    run, other = QuantumCircuit(2, name="run"), QuantumCircuit(2, name="other")
    other.rx(0.1, 0)
    record = qmlcp.measure(run, num_settings=100, num_shots=20, seed=1)
    for target, words in [(run, "it is the circuit"), (other, "it is not the circuit")]:
        certificate = certify(record, target=target, min_fidelity=0.5)
        fact = dict(certificate.arrange(certificate.document).facts)["Target"]
        assert fact.startswith(f"{target.name}, SHA-256 {as_target(target).digest[:12]}; {words}")


def test_a_comparison_names_both_devices():
    a = measured().replace(provenance={"backend": "ions"})
    b = measured(seed=2, ensemble=a).replace(provenance={"backend": "chip", "simulated": True})
    top = repr(compare(a, b, labels=["a.npz", "b.npz"])).split("Cross-platform")[0]
    assert "a.npz, on ions" in top
    assert "b.npz, on chip (simulated)" in top


def test_a_tiny_error_does_not_stand_for_a_wide_interval():
    entry = {"value": 1.0, "stderr": 3e-5, "interval": [0.907, 1.088], "resolved": True}
    assert concise(entry, beside_interval=True) == "1.00"
    assert concise(entry | {"interval": [0.9, None]}) == "1.00 (above 0.90)"


def test_spaces_and_joiners_show_as_typed():
    assert printable("run\u00a07\u202fK \u200d") == "run\u00a07\u202fK \u200d"
    assert printable("\u202e\n") == "\\u202e\\n"
