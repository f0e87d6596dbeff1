"""The route of a lab with its own control system, on the command line."""

import numpy as np
import pytest
from qiskit.circuit.library import RGate

from qmlcp import expectation, load
from qmlcp.records import Settings


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run_pulses(angles, states, output, flip=0.1):
    """Apply the exported pulses to a product state, and save shots with readout errors."""
    rows, rng = np.loadtxt(angles, delimiter=",", skiprows=1), np.random.default_rng(len(output))
    ones = [abs(RGate(*row[2:]).to_matrix() @ states[int(row[1])])[1] ** 2 for row in rows]
    chances = flip + (1 - 2 * flip) * np.reshape(ones, (-1, 1, 2))
    bits = rng.random((len(chances), 50, 2)) < chances
    np.savetxt(output, bits @ [2, 1], "%d", ",")


@pytest.mark.parametrize("ensemble", ["cue", "pauli"])
def test_export_import_and_calibrate(cli, ensemble):
    draw = ["--num-qubits", 2, "--num-settings", 1000, "--ensemble", ensemble]
    assert cli("settings", "run.npz", *draw, "--seed", 1).status == 0
    assert cli("settings", "zero.npz", *draw, "--seed", 2).status == 0
    run_pulses("run.csv", np.array([[1, 1j], [1, -1]]) / np.sqrt(2), "shots.txt")
    run_pulses("zero.csv", [[1, 0], [1, 0]], "zero-shots.txt")
    options = ["--bit-order", "q0-left", "--settings-file", "run.npz"]
    options += ["--calibration", "zero-shots.txt", "--calibration-settings-file", "zero.npz"]
    assert cli("convert", "shots.txt", "record.npz", *options).status == 0

    record, drawn = load("record.npz"), Settings.draw(ensemble, 1000, 2, seed=1).stored
    assert record.settings.stored.keys() == drawn.keys()
    assert all(np.array_equal(array, drawn[name]) for name, array in record.settings.stored.items())
    raw = expectation(record, ["IY", "XI"], calibration=False)
    assert (abs(raw.value - [0.8, -0.8]) < 4 * raw.stderr).all()
    corrected = expectation(record, ["IY", "XI"], calibration=True)
    assert (abs(corrected.value - [1, -1]) < 4 * corrected.stderr).all()


def test_settings_are_never_replaced_or_lent(cli, write):
    assert cli("settings", "run.npz", "--num-qubits", 2, "--num-settings", 2).status == 0
    cli("settings", "run.npz", "--num-qubits", 2).assert_refused("run.npz already exists")
    shots = write("01,10\n11,00\n")
    cli("settings", "shots.npz", "--num-qubits", 2).assert_refused("shots.csv already exists")
    cli("certify", "run.npz").assert_refused("settings", "--settings-file")
    options = ["--bit-order", "q0-left", "--settings-file", "run.npz", "--calibration", shots]
    cli("convert", shots, "out.npz", *options).assert_refused("--calibration-settings-file")
