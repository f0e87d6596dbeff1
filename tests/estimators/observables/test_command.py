import json

import pytest
from qiskit import QuantumCircuit
from qiskit.quantum_info import Pauli, Statevector

import qmlcp

LABELS = ["ZIY", "YIX", "XIY"]


@pytest.fixture
def circuit():
    circuit = QuantumCircuit(3)
    circuit.rx(0.9, 0)
    circuit.ry(0.5, 2)
    circuit.cx(0, 2)
    return circuit


@pytest.mark.parametrize("designed", [False, True])
def test_expectation_values_match_the_state(cli, tmp_path, circuit, designed):
    ensemble = qmlcp.design_shadow([[0, 2]], 3) if designed else "cue"
    size = {"num_settings": 2000, "num_shots": 5}
    path = tmp_path / "run.npz"
    qmlcp.measure(circuit, "superconducting_chain", ensemble=ensemble, seed=1, **size).save(path)

    found = json.loads(cli("expectation", path, *LABELS, "--assume", "calibration", "--json").out)
    for label in LABELS:
        exact = Statevector(circuit).expectation_value(Pauli(label)).real
        assert abs(found[label]["value"] - exact) < 4 * found[label]["stderr"] < 0.3
        assert "corrected" in found[label]["method"]

    *rows, method = cli("expectation", path, *LABELS).out.splitlines()
    assert [row.split()[0] for row in rows] == LABELS
    assert all("95% interval" in row for row in rows)
    assert method.endswith("corrected." if designed else "raw.")
    assert cli("expectation", path, *LABELS, "--raw").out.endswith("raw.\n")
    cli("expectation", path, "ZZ").assert_refused("2 qubits", "has 3")
