import pytest
from qiskit import qasm3

from qmlcp.hardware import qasm, trotter_circuit
from qmlcp.simulation import XYChain

START = 'OPENQASM 3.0; include "stdgates.inc"; qubit[3] q; bit[3] c;'


@pytest.mark.parametrize(
    "text",
    [
        qasm3.dumps(trotter_circuit(XYChain([400.0, 300.0], [1, 2, 3]), 1e-3, num_steps=1)),
        START + "rx(-pi / 2 + 1) q; ctrl @ inv @ ry(0.3) q[0], q[2]; gphase(0.1); U(1, 2, 3) q[1];",
        START + "c[0] = measure q[0]; if (c[0]) { x q[1]; } else { rz(1) q[2]; } reset q[0];",
        "qubit q; U(1, 0, 0) q;",
    ],
)
def test_the_circuit_is_qiskits_without_its_slow_parse(text, monkeypatch):
    expected = qasm3.loads(text)
    monkeypatch.delattr(qasm3, "loads")
    assert qasm.loads(text) == expected


@pytest.mark.parametrize(
    "text",
    [START + "h ?q[0];", START + "h q[0]", START + "absent q[0];", START.replace("3.0", "4.0")],
)
def test_the_error_is_qiskits(text):
    with pytest.raises(Exception) as expected:
        qasm3.loads(text)
    with pytest.raises(expected.type) as error:
        qasm.loads(text)
    assert str(error.value) == str(expected.value)
