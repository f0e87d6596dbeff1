from pathlib import Path

import numpy as np
import pytest

from tests.certificates.samples import calibrated, measured, states, strict

NEEL = 'OPENQASM 2.0;\ninclude "qelib1.inc";\nqreg q[4];\nx q[0];\nx q[2];\n'


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    measured(0).save("t0.npz")
    measured(1).save("t1.npz")
    np.save("t1.npy", states()[1].to_qiskit().data)
    Path("neel.qasm").write_text(NEEL)
    return tmp_path


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


def test_the_table_goes_to_the_terminal_and_the_files_beside_it(cli):
    for _ in range(2):
        outcome = cli("certify", "t1.npz", "--json", "c.json", "--html", "c.html")
        assert outcome.status == 0
    assert outcome.out.startswith("Certificate: t1.npz\n4 qubits, 200 settings x 50 shots, CUE")
    assert strict(Path("c.json").read_text())["label"] == "t1.npz"
    assert Path("c.html").read_text().rstrip().endswith("</html>")


@pytest.mark.parametrize(
    ("file", "minimum", "status", "word"),
    [("t0.npz", 0.8, 0, "pass"), ("t1.npz", 0.8, 3, "fail"), ("t0.npz", 1, 4, "unresolved")],
)
def test_the_exit_status_is_the_verdict(cli, file, minimum, status, word):
    outcome = cli(
        "certify", file, "--target", "neel.qasm", "--min-fidelity", minimum, "--json", "-"
    )
    assert (outcome.status, strict(outcome.out)["verdict"]["outcome"]) == (status, word)


def test_the_correction_decides_only_if_it_is_assumed(cli):
    calibrated().save("noisy.npz")
    arguments = ["certify", "noisy.npz", "--target", "t1.npy", "--min-fidelity", 0.8]
    options = [[], ["--assume", "calibration"], ["--raw"]]
    assert [cli(*arguments, *option).status for option in options] == [4, 0, 3]


def test_several_files_make_a_series(cli):
    targets = ["--target", "neel.qasm", "--target", "t1.npy", "--min-fidelity", 0.8]
    outcome = cli("certify", "t0.npz", "t1.npz", *targets, "--times", "0,5", "--json", "-")
    document = strict(outcome.out)
    assert (outcome.status, document["format"], document["times"]) == (0, "qmlcp.series", [0, 5])


def test_compare(cli):
    measured(num_settings=None, ensemble=measured(), seed=7).save("again.npz")
    for other, minimum, status in [("again.npz", 0.8, 0), ("t0.npz", 0.8, 3), ("again.npz", 1, 4)]:
        outcome = cli("compare", "t1.npz", other, "--min-fidelity", minimum)
        assert outcome.status == status
        assert f"t1.npz and {other}" in outcome.out


def test_a_csv_file_takes_the_loading_options(cli):
    np.savetxt("shots.csv", measured(0).bits @ [8, 4, 2, 1], "%d", ",")
    cli("certify", "shots.csv").assert_refused("--bit-order")
    outcome = cli("certify", "shots.csv", "--bit-order", "q0-left", "--num-qubits", 4)
    assert outcome.status == 0
    assert "unitaries not recorded" in outcome.out


@pytest.mark.parametrize(
    ("arguments", "word"),
    [
        ("certify missing.npz", "missing.npz"),
        ("certify t0.npz cut.npz", "cut.npz"),
        ("certify neel.qasm", "neel.qasm"),
        ("certify twos.npz", "0 or 1"),
        ("certify skewed.npz", "not unitary"),
        ("certify t0.npz --subsystem 2-4", "out of range"),
        ("certify t0.npz --subsystem first", "0-4"),
        ("certify t0.npz --target missing.qasm", "missing.qasm"),
        ("certify t0.npz --target t1.npz", "t1.npz"),
        ("certify t0.npz --min-fidelity 0.9", "target"),
        ("certify t0.npz --confidence 95", "confidence"),
        ("certify t0.npz t1.npz --times 0", "2 records"),
        ("certify t0.npz t1.npz --times 0,1ms", "seconds"),
        ("certify t0.npz --html t0.npz", "inputs"),
        ("certify t0.npz --html link.html", "inputs"),
        ("certify t0.npz --target neel.qasm --html neel.qasm", "inputs"),
        ("certify --html t0.npz t1.npz", "not overwritten"),
        ("certify t0.npz --html out.json", "both"),
        ("certify t0.npz --html .", "folder"),
        ("certify t0.npz --html nowhere/c.html", "nowhere"),
        ("compare t0.npz", "at least 2"),
        ("compare t0.npz t0.npz", "identical"),
        ("compare t0.npz t1.npz --html t1.npz", "inputs"),
    ],
)
def test_bad_input_gets_one_line_and_changes_no_file(cli, folder, arguments, word):
    record = measured()
    Path("cut.npz").write_bytes(Path("t1.npz").read_bytes()[:3000])
    Path("link.html").symlink_to("t0.npz")
    np.savez("twos.npz", bits=2 * record.bits)
    np.savez("skewed.npz", bits=record.bits, unitaries=1.1 * record.unitaries)
    before = contents(folder)
    cli(*arguments.split(), "--json", "out.json").assert_refused(word)
    assert contents(folder) == before


def test_one_output_that_fails_leaves_neither(cli, folder):
    Path("c.html").symlink_to("nowhere/c.html")
    before = contents(folder)
    cli("certify", "t0.npz", "--json", "c.json", "--html", "c.html").assert_refused("c.html")
    assert contents(folder) == before


def test_the_demo(cli):
    outcome = cli("demo")
    assert outcome.status == 0
    assert "PASS" in outcome.out
    document = strict(Path("qmlcp-demo/certificate.json").read_text())
    assert document["record"]["total_shots"] == 500 * 150
    assert 0.6 < document["target"]["fidelity_corrected"]["value"] < 0.83
    assert document["model"]["in_domain"]
    assert Path("qmlcp-demo/certificate.html").read_text().count("<svg") == 5
    chip = strict(Path("qmlcp-demo/chip.json").read_text())
    assert chip["verdict"]["outcome"] == "pass" and len(chip["local_errors"]["qubits"]) == 100
    suggested = outcome.err.splitlines()[-1].partition(": qmlcp ")[2]
    assert cli(*suggested.split()).status == 3
