import itertools
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from qiskit import QuantumCircuit

import qmlcp
from qmlcp import Certificate, Estimate, InputError, Record, certify
from qmlcp.certificates.verdict import Question, judge
from qmlcp.report import terminal
from tests.certificates.samples import calibrated, estimates_in, measured, states, strict
from tests.estimators.twins import assert_within

TARGET = states()[1]


def test_the_figures_are_the_estimators_own():
    record = measured()
    certificate = certify(record, target=TARGET, confidence=0.9)
    document = strict(certificate.to_json())
    assert (document["format"], document["version"]) == ("qmlcp.certificate", 1)
    for row in document["subsystems"]:
        plain = qmlcp.purity(record, row["qubits"])
        assert row["purity"]["value"] == pytest.approx(plain.value)
        assert row["purity"]["stderr"] == pytest.approx(plain.stderr)
        assert row["purity"]["interval"] == pytest.approx(plain.interval(0.9))
        assert row["entropy"]["value"] == pytest.approx(-np.log2(plain.value))
        assert row["entropy_target"] == pytest.approx(TARGET.renyi_entropy(row["qubits"]), abs=1e-9)
    plain = qmlcp.fidelity(record, TARGET)
    assert document["target"]["fidelity"]["value"] == pytest.approx(plain.value)
    for pair in document["mutual_information"]:
        exact = sum(TARGET.renyi_entropy([q]) for q in pair["qubits"])
        exact -= TARGET.renyi_entropy(pair["qubits"])
        assert abs(pair["value"] - exact) < 4 * pair["stderr"]
    last = document["convergence"][-1]
    assert (last["num_settings"], last["purity"]) == (200, document["subsystems"][3]["purity"])
    assert certificate.verdict is None


def test_a_target_lowers_the_errors():
    certificate = certify(measured(num_shots=500), target=TARGET)
    assert "common randomized measurements" in certificate.purity.method
    assert (certificate.purity.stderr < 0.6 * certificate.purities["raw"].stderr).all()
    assert certificate.fidelity.stderr < 0.6 * certificate.fidelities["raw"].stderr


def test_corrected_figures_are_labelled_and_decide_only_if_assumed():
    asked = partial(certify, calibrated(), target=TARGET, min_fidelity=0.8)
    plain, assumed, raw = asked(), asked(assume="calibration"), asked(raw=True)
    assert [c.verdict.outcome for c in (plain, assumed, raw)] == ["unresolved", "pass", "fail"]
    assert "assume 'calibration'" in plain.verdict.advice
    assert (plain.verdict.assumed, assumed.verdict.assumed) == ((), ("calibration",))
    assert plain.fidelity.value == raw.fidelity.value < 0.75
    assert_within(assumed.fidelity, 1)
    assert_within(assumed.purity[-1], 1)
    assert "readout-corrected" in assumed.verdict.judged
    assert "_corrected" not in raw.to_json()
    row = plain.document["subsystems"][-1]
    assert row["purity"] == raw.document["subsystems"][-1]["purity"]
    assert row["purity"]["method"].endswith("raw")
    assert row["purity_corrected"]["method"].endswith("readout-corrected")
    assert row["purity_corrected"]["conditional"]


def test_a_wide_record_is_corrected_as_far_as_it_is_resolved():
    zeros, options = QuantumCircuit(24), {"num_settings": 60, "num_shots": 20, "ensemble": "pauli"}
    record, calibration = (qmlcp.measure(zeros, seed=seed, **options) for seed in (1, 2))
    record = record.replace(calibration=calibration)
    purity = certify(record, subsystem=[22, 23], assume="calibration").purity
    for index, qubits in [(1, [0, 1]), (24, [22, 23])]:
        expected = qmlcp.purity(record, qubits, calibration=True)
        assert purity[index].value == pytest.approx(expected.value)
        assert purity[index].interval() == pytest.approx(expected.interval())
    assert "24 qubits" in purity[23].reason
    assert purity[23].interval() == (-np.inf, np.inf)


def test_a_useless_calibration_leaves_raw_figures_and_a_warning():
    certificate = certify(calibrated(num_settings=2))
    assert list(certificate.purities) == ["raw"]
    assert "Warning: Readout errors are not corrected" in repr(certificate)


def test_an_unfinished_run_is_flagged():
    record = measured().replace(provenance={"unfinished_jobs": 2})
    assert "unfinished" in certify(record).warnings[0]


@pytest.mark.parametrize(
    ("minimum", "outcome"), [(0.5, "pass"), (0.9, "fail"), (None, "unresolved")]
)
def test_verdicts(minimum, outcome):
    record = measured(shrink=0.9)
    minimum = minimum or qmlcp.fidelity(record, TARGET, theory=TARGET).value
    verdict = certify(record, target=TARGET, min_fidelity=minimum).verdict
    assert (verdict.outcome, bool(verdict)) == (outcome, outcome == "pass")


def outcome_of(estimate, confidence=0.95):
    return judge("F", estimate, Question(0.9, confidence)).outcome


def test_the_verdict_uses_the_two_sided_interval():
    # 1.8 standard errors would pass a one-sided test at 95%.
    estimate = Estimate(0.918, 0.01, "raw")
    assert (outcome_of(estimate), outcome_of(estimate, 0.9)) == ("unresolved", "pass")
    skewed = Estimate(0.95, 0.001, "raw", bounds=lambda level: (0.7, 0.96))
    assert outcome_of(skewed) == "unresolved"


def test_an_unresolved_estimate_never_passes():
    assert outcome_of(Estimate(2.0, 0.3, "raw", "too few")) == "unresolved"
    assert outcome_of(Estimate(0.0, 0.3, "raw", "too few")) == "fail"


def test_a_mixed_target_is_judged_by_f_max():
    certificate = certify(measured(shrink=0.8), target=states(0.8)[1], min_fidelity=0.8)
    assert certificate.fidelities["raw"].value < 0.5
    assert certificate.verdict.outcome == "pass"
    assert certificate.verdict.summary.startswith("F_max")


def test_a_subsystem_gets_a_row_and_the_verdict():
    flipped = QuantumCircuit(4)
    flipped.x([0, 2, 3])
    record = measured(0)
    assert certify(record, target=flipped, min_fidelity=0.8).verdict.outcome == "fail"
    certificate = certify(record, target=flipped, min_fidelity=0.8, subsystem=[2, 0])
    assert certificate.verdict.outcome == "pass"
    assert "qubits 0,2" in certificate.verdict.summary
    assert certificate.document["subsystems"][-1]["qubits"] == [0, 2]


def _ghz(size):
    circuit = QuantumCircuit(size)
    circuit.h(0)
    circuit.cx(range(size - 1), range(1, size))
    return circuit


def _complete():
    bases = list(itertools.product(range(3), repeat=4))
    return measured(num_settings=None, ensemble=Record.from_paulis(np.zeros((81, 4), int), bases))


def _uneven(unitaries=True):
    record = measured()
    bits = [shots[: 1 + i // 20 * 5] for i, shots in enumerate(record.bits)]
    return Record(bits, record.unitaries if unitaries else None)


AWKWARD = {
    "chosen bases": lambda: (measured(ensemble=_complete()[::20], num_settings=None), TARGET),
    "one setting": lambda: (measured()[:1], TARGET),
    "one setting without unitaries": lambda: (measured()[:1].replace(unitaries=None), None),
    "no unitaries": lambda: (measured().replace(unitaries=None), TARGET),
    "snapshots": lambda: (measured(num_settings=2000, num_shots=1, ensemble="pauli"), TARGET),
    "complete Pauli set": lambda: (_complete(), TARGET),
    "uneven shots": lambda: (_uneven(), TARGET),
    "uneven shots without unitaries": lambda: (_uneven(False), None),
    "one qubit": lambda: (
        qmlcp.measure(QuantumCircuit(1), num_settings=40, num_shots=9, seed=1),
        [1, 0],
    ),
    "constant bits": lambda: (Record(np.zeros((40, 5, 3), int)), None),
    "100 qubits": lambda: (
        qmlcp.measure(_ghz(100), num_settings=64, num_shots=20, ensemble="pauli", seed=1),
        _ghz(100),
    ),
}


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("case", AWKWARD)
def test_every_number_has_an_error_and_a_method_or_a_reason(case):
    record, target = AWKWARD[case]()
    certificate = certify(record, target=target)
    entries = list(estimates_in(strict(certificate.to_json())))
    assert len(entries) >= 2 * record.num_qubits
    for entry in entries:
        assert entry["method"]
        assert None not in (entry["value"], entry["stderr"]) or not entry["resolved"]
        assert entry["resolved"] or entry["reason"]
    lines = repr(certificate).splitlines()
    assert max(map(len, lines)) <= 80
    assert len(lines) < 90
    assert ">nan<" not in certificate.to_html().lower()


def test_an_unresolved_purity_keeps_its_value():
    record = Record(np.random.default_rng(1).integers(2, size=(20, 10, 20)))
    whole = certify(record).document["subsystems"][-1]
    assert whole["purity"]["value"] == pytest.approx(qmlcp.purity(record).value)
    assert not whole["purity"]["resolved"]
    assert not whole["entropy"]["resolved"]
    assert "shots" in whole["purity"]["reason"]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"min_fidelity": 0.9}, "needs a target"),
        ({"target": TARGET, "min_fidelity": 90}, "between 0 and 1"),
        ({"target": TARGET, "min_fidelity": float("nan")}, "between 0 and 1"),
        ({"confidence": 95}, "confidence"),
        ({"confidence": 0.05}, "confidence"),
        ({"assume": "everything"}, "assume takes"),
        ({"assume": "calibration", "raw": True}, "leave one out"),
        ({"subsystem": [4]}, "out of range"),
        ({"target": [1, 0]}, "1 qubits"),
    ],
)
def test_bad_options_are_refused(options, words):
    with pytest.raises(InputError, match=words):
        certify(measured(), **options)


def test_no_verdict_without_unitaries():
    with pytest.raises(InputError, match="unitaries"):
        certify(measured().replace(unitaries=None), target=TARGET, min_fidelity=0.5)


def test_a_version_1_document_still_prints():
    document = strict(Path(__file__).with_name("certificate_v1.json").read_text())
    assert "PASS: The fidelity to the target is" in terminal.text(Certificate.arrange(document))


@pytest.mark.parametrize("first", ["import qmlcp.certificates.certificate", "qmlcp.certify"])
def test_the_function_outlives_any_import_of_its_package(first):
    script = f"""
import sys, qmlcp
{first}
from qmlcp.certificates import compare
repr(qmlcp.certify(qmlcp.Record([[[0], [1]], [[0], [0]]])))
assert not {{"torch", "qiskit", "qutip", "matplotlib"}} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
