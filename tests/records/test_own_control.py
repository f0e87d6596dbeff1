"""The route of a lab with its own control system, on the command line."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
from qiskit import QuantumCircuit, qasm2
from qiskit.circuit.library import RGate
from qiskit.quantum_info import SparsePauliOp, Statevector

from qmlcp import design_shadow, expectation, fidelity, load, measure, schedule

CONVERT = ["convert", "shots.csv", "record.npz", "--bit-order", "q0-right", "--cells", "integers"]
CONVERT += ["--settings-file", "run.npz"]
CALIBRATE = ["--calibration", "zeros.csv", "--calibration-settings-file", "run-calibration.npz"]

CIRCUIT = QuantumCircuit(2)
CIRCUIT.h(0), CIRCUIT.cx(0, 1), CIRCUIT.s(0), CIRCUIT.h(1)
STATE, ZERO = Statevector(CIRCUIT), Statevector.from_label("00")
# The state's three stabilizers, of which no two share a basis.
OBSERVABLE, TRUTH = SparsePauliOp(["XZ", "ZY", "YX"], [1, 2, -4]), 7


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run_in_the_lab(stem, state, output, num_shots, flip=0.0):
    """Apply the exported pulses or circuits, and save shots whose bits flip with some chance."""
    if Path(f"{stem}-angles.csv").exists():
        rows = np.loadtxt(f"{stem}-angles.csv", delimiter=",", skiprows=1).reshape(-1, 2, 4)
        readouts = [np.kron(RGate(*high[2:]), RGate(*low[2:])) for low, high in rows]
    else:
        readouts = map(qasm2.loads, json.loads(Path(f"{stem}-circuits.json").read_text()))
    rng = np.random.default_rng(len(stem))
    shots = np.array(
        [rng.choice(4, num_shots, p=state.evolve(u).probabilities()) for u in readouts]
    )
    np.savetxt(output, shots ^ (rng.random((*shots.shape, 2)) < flip) @ [1, 2], "%d", ",")


def exported_shots(cli, *options):
    done = cli("settings", "run.npz", "--seed", 1, *options)
    return int(re.search(r"x (\d+) shots", done.out)[1])


def near(estimate, value):
    return abs(estimate.value - value) <= 4 * estimate.stderr + 1e-9 < 0.15 * abs(value)


@pytest.mark.parametrize("ensemble", ["cue", "pauli"])
def test_export_import_and_calibrate(cli, ensemble):
    draw = ["--num-qubits", 2, "--num-settings", 2000 if ensemble == "cue" else 300]
    assert cli("settings", "run.npz", *draw, "--ensemble", ensemble, "--seed", 1).status == 0
    run_in_the_lab("run", STATE, "shots.csv", 50, flip=0.1)
    run_in_the_lab("run-calibration", ZERO, "zeros.csv", 50, flip=0.1)
    assert cli(*CONVERT, *CALIBRATE).status == 0
    record = load("record.npz")
    assert record.settings.drawn and record.calibration.settings.drawn
    assert near(expectation(record, OBSERVABLE, calibration=False), 0.8**2 * TRUTH)
    corrected = expectation(record, OBSERVABLE, calibration=True)
    assert abs(corrected.value - TRUTH) < 4 * corrected.stderr < 0.3 * abs(TRUTH)


@pytest.mark.parametrize(("depth", "written"), [(0, "run-angles.csv"), (2, "run-circuits.json")])
def test_a_schedule_for_observables(cli, depth, written):
    schedule(OBSERVABLE, depth=depth).save("plan.json")
    num_shots = exported_shots(cli, "--ensemble", "plan.json", "--total-shots", 10_000)
    assert Path(written).exists()
    run_in_the_lab("run", STATE, "shots.csv", num_shots, flip=0.03)
    run_in_the_lab("run-calibration", ZERO, "zeros.csv", num_shots, flip=0.03)
    assert cli(*CONVERT, *CALIBRATE).status == 0
    assert near(expectation(load("record.npz"), OBSERVABLE, calibration=True), TRUTH)


def test_a_schedule_for_a_target(cli):
    schedule(CIRCUIT).save("plan.json")
    options = ["--total-shots", 2000, "--calibration-settings", 0]
    num_shots = exported_shots(cli, "--ensemble", "plan.json", *options)
    assert not Path("run-calibration.npz").exists()
    run_in_the_lab("run", STATE, "shots.csv", num_shots)
    assert cli(*CONVERT).status == 0
    assert load("record.npz").settings.origin == "target"
    assert near(fidelity(load("record.npz"), CIRCUIT), 1)


def test_a_shadow_design(cli):
    design_shadow([[0, 1]], 2, depth=1).save("design.json")
    options = ["--ensemble", "design.json", "--num-settings", 1000]
    assert cli("settings", "run.npz", *options, "--calibration-settings", 0).status == 0
    run_in_the_lab("run", STATE, "shots.csv", 3)
    assert cli(*CONVERT).status == 0
    estimate = expectation(load("record.npz"), OBSERVABLE)
    assert abs(estimate.value - TRUTH) < 4 * estimate.stderr < 2.5


def test_the_settings_are_those_of_measure_or_of_a_record(cli):
    (record := measure(CIRCUIT, num_settings=3, num_shots=2, seed=4)).save("other.npz")
    for source in (["--num-qubits=2", "--num-settings=3", "--seed=4"], ["--ensemble=other.npz"]):
        assert cli("settings", "run.npz", *source, "--overwrite").status == 0
        Path("shots.csv").write_text("3,2\n2,2\n0,3\n")
        assert cli(*CONVERT, "--overwrite").status == 0
        assert load("record.npz").settings.matches(record.settings)


def test_settings_are_never_replaced_or_lent(cli):
    Path("run-calibration-angles.csv").touch()
    draw = ["settings", "run.npz", "--num-qubits", 2, "--num-settings", 2]
    cli(*draw).assert_refused("run-calibration-angles.csv already exists")
    assert not Path("run.npz").exists()
    cli(*draw, "--total-shots", 100).assert_refused("qmlcp schedule")
    cli(*draw[:2]).assert_refused("--num-qubits")
    assert cli(*draw, "--overwrite").status == 0
    cli(*draw).assert_refused("run.npz already exists")
    cli("certify", "run.npz").assert_refused("no shots", "--settings-file")
    Path("shots.csv").write_text("3,2\n2,2\n")
    cli(*CONVERT[:-1], "run-angles.csv").assert_refused("the .npz file")
    cli(*CONVERT, "--num-qubits=2", "--calibration=shots.csv").assert_refused(
        "--calibration-settings-file"
    )
