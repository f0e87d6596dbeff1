"""Circuit files: their own gates, other tools' dialects, and their final measurements."""

from pathlib import Path

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from qiskit import QuantumCircuit, qasm2, qasm3, qpy, transpile
from qiskit.circuit import library
from qiskit.circuit.random import random_circuit
from qiskit.quantum_info import Operator, Pauli, Statevector, state_fidelity
from qiskit.transpiler import CouplingMap
from scipy.linalg import expm

from qmlcp import InputError, fidelity, load, measure
from qmlcp.estimators import as_target
from qmlcp.hardware import get_backend, prepare_run, prepared_state, read_circuit

QASM2 = 'OPENQASM 2.0; include "qelib1.inc";'
QASM3 = 'OPENQASM 3.0; include "stdgates.inc";'


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read(text, **parameters):
    Path("circuit.qasm").write_text(text)
    return read_circuit("circuit.qasm", parameters)


def turn(angle, label):
    return expm(-0.5j * angle * Pauli(label).to_matrix())


def assert_prepares(circuit, state):
    """Both as a target and when measured."""
    target = as_target(circuit).reduced(range(state.num_qubits))
    assert state_fidelity(target, state) == pytest.approx(1)
    assert state_fidelity(prepared_state(circuit, "aer"), state) == pytest.approx(1)


@pytest.mark.parametrize("dumps", [qasm2.dumps, qasm3.dumps])
@pytest.mark.parametrize("basis", [None, ["ecr", "rz", "sx", "x"], ["rzz", "rx", "rz"]], ids=str)
@settings(derandomize=True, database=None, deadline=None, max_examples=6, phases=[Phase.generate])
@given(
    seed=st.integers(0, 2**32), order=st.permutations(range(4)), layout=st.permutations(range(7))
)
def test_random_circuits_keep_their_state_routed_or_not(dumps, basis, seed, order, layout):
    circuit = random_circuit(4, 3, max_operands=2 if basis else 3, seed=seed)
    state = Statevector(QuantumCircuit(4).compose(circuit, order))
    circuit = QuantumCircuit(4, 4).compose(circuit)
    circuit.measure(range(4), order)
    if basis:
        device = {"basis_gates": basis, "coupling_map": CouplingMap.from_line(7)}
        # Higher levels drop the phases before a measurement.
        options = {"initial_layout": layout[:4], "optimization_level": 1, "seed_transpiler": seed}
        circuit = transpile(circuit, **device, **options)
    assert_prepares(read(dumps(circuit)), state)


@pytest.mark.parametrize("start", [QASM2, QASM3])
def test_a_files_own_gate_means_what_the_file_says(start):
    own = "gate rzz(t) a, b { cx a, b; rz(2 * t) b; cx a, b; } gate iswap(t) a, b { rzz(t) a, b; }"
    circuit = read(f"{start} {own} qreg q[2]; h q; iswap(0.6) q[0], q[1];")
    assert_prepares(circuit, Statevector.from_label("++").evolve(turn(1.2, "ZZ")))


def test_an_included_file_defines_gates_too():
    Path("mine.inc").write_text("gate sx a { x a; }")
    circuit = read(
        f'{QASM2} include "mine.inc"; // gate swap\n qreg q[2]; sx q[0]; swap q[0], q[1];'
    )
    assert_prepares(circuit, Statevector.from_label("10"))


@pytest.mark.parametrize("dumps", [qasm2.dumps, qasm3.dumps])
@pytest.mark.parametrize("name", ["rzz", "rxx", "ryy", "ecr", "sxdg", "iswap"])
def test_qiskits_gates_come_back_as_themselves(dumps, name):
    known = library.get_standard_gate_name_mapping()[name]
    circuit = QuantumCircuit(2)
    circuit.append(gate := known.base_class(*[0.3] * len(known.params)), range(gate.num_qubits))
    assert read(dumps(circuit)).data[0].operation == gate


def test_parameters_are_bound_in_the_order_of_the_signature():
    own = "gate g(z, a) b { rx(z) b; rz(a) b; } gate rzz(t) a, b { rx(t) a; }"
    circuit = read(
        f"{QASM3} input float w; {own} qubit[2] q; g(w, 2) q[0]; rzz(w) q[0], q[1];", w=1
    )
    assert Operator(circuit).equiv(turn(1, "IX") @ turn(2, "IZ") @ turn(1, "IX"))


def test_a_files_own_gate_under_modifiers_and_branches():
    own = "OPENQASM 3.0; gate x a { U(1, 0, 0) a; } qubit[2] q;"
    assert Operator(read(own + "ctrl @ inv @ x q[0], q[1];")).equiv(library.CRYGate(-1))
    branch = read(own + "bit c; c = measure q[0]; if (c) { x q[1]; }").data[1].operation
    assert Operator(branch.blocks[0]).equiv(library.RYGate(1))


def test_gates_on_lines_of_their_own_keep_their_modifiers_and_names():
    lines = [QASM3, "qubit[2] q; bit x1;", "ctrl @", "rx(1) q[0], q[1];", "gate", "g a {", "t a; }"]
    circuit = read("\n".join([*lines, "g q[0];", "pow(2) @ t q[1];", "rzz(0.5) q[0], q[1];"]))
    expected = QuantumCircuit(2)
    expected.crx(1, 0, 1), expected.t(0), expected.s(1), expected.rzz(0.5, 0, 1)
    assert Operator(circuit).equiv(expected)
    assert circuit.data[-1].name == "rzz"


def phased(phi):
    return np.array([[0, np.exp(-1j * phi)], [np.exp(1j * phi), 0]])


PHASE = np.exp(0.7j)
UNDEFINED = {
    "i": np.eye(2),
    "si": np.diag([1, -1j]),
    "ti": library.TdgGate(),
    "v": library.SXGate(),
    "vi": library.SXdgGate(),
    "sxdg": library.SXdgGate(),
    "u(1, 2, 3)": library.UGate(1, 2, 3),
    "phaseshift(0.7)": np.diag([1, PHASE]),
    "prx(1, 0.7)": expm(-0.5j * phased(0.7)),
    "gpi(0.7)": phased(0.7),
    "gpi2(0.7)": (np.eye(2) - 1j * phased(0.7)) / np.sqrt(2),
    "cnot": library.CXGate(),
    "cv": library.CSXGate(),
    "ccnot": library.CCXGate(),
    "ecr": library.ECRGate(),
    "iswap": library.iSwapGate(),
    "cu1(0.7)": np.diag([1, 1, 1, PHASE]),
    "cphaseshift(0.7)": np.diag([1, 1, 1, PHASE]),
    "cphaseshift00(0.7)": np.diag([PHASE, 1, 1, 1]),
    "cphaseshift01(0.7)": np.diag([1, 1, PHASE, 1]),
    "cphaseshift10(0.7)": np.diag([1, PHASE, 1, 1]),
    "pswap(0.7)": np.diag([1, PHASE, PHASE, 1])[[0, 2, 1, 3]],
    "xx(0.7)": turn(0.7, "XX"),
    "yy(0.7)": turn(0.7, "YY"),
    "zz(0.7)": turn(0.7, "ZZ"),
    "xy(0.7)": library.XXPlusYYGate(-0.7),
    "ms(0.2, 0.7, 1)": expm(-0.5j * np.kron(phased(0.7), phased(0.2))),
}


@pytest.mark.parametrize("gate", UNDEFINED)
def test_the_gates_of_braket_and_cirq_with_their_phases(gate):
    expected = library.UnitaryGate(Operator(UNDEFINED[gate]).data)
    size = expected.num_qubits + 1
    qubits = ", ".join(f"q[{k}]" for k in range(size))
    circuit = read(f"OPENQASM 3.0; qubit[{size}] q; ctrl @ {gate} {qubits};")
    assert Operator(circuit).equiv(expected.control())


def test_brakets_verbatim_box_on_physical_qubits():
    text = (
        "OPENQASM 3.0;\nbit[2] b;\n#pragma braket verbatim\nbox{\nprx(pi, 0) $7;\ncz $7, $3;\n}\n"
    )
    circuit = read(
        text + "b[0] = measure $7;\nb[1] = measure $3;\n#pragma braket result sample z($3)"
    )
    assert_prepares(circuit, Statevector.from_label("01"))
    with pytest.raises(InputError, match="pragma 'braket unitary"):
        read(text + "#pragma braket unitary([[0, 1], [1, 0]]) $3")


@pytest.mark.parametrize(
    ("gate", "matrix"),
    [
        ("U1q(1, 0.7) q[0]", np.kron(np.eye(2), expm(-0.5j * phased(0.7)))),
        ("Rz(1) q[1]", turn(1, "ZI")),
        ("ZZ() q[0], q[1]", turn(np.pi / 2, "ZZ")),
        ("RZZ(1) q[0], q[1]", turn(1, "ZZ")),
        ("Rxxyyzz(1, 2, 3) q[0], q[1]", turn(1, "XX") @ turn(2, "YY") @ turn(3, "ZZ")),
        ("cx q[0], q[1]", library.CXGate()),
    ],
)
@pytest.mark.parametrize("more", ["", 'include "qelib1.inc";'])
def test_the_gates_of_quantinuum(gate, matrix, more):
    circuit = read(f'OPENQASM 2.0; include "hqslib1.inc"; {more} qreg q[2]; {gate};')
    assert Operator(circuit).equiv(matrix)


def test_quantinuums_include_does_not_uncover_another():
    Path("mine.inc").write_text("gate mine a { x a; }")
    with pytest.raises(InputError, match="not a valid"):
        read('OPENQASM 2.0; include include "hqslib1.inc"; "mine.inc"; qreg q[1]; mine q;')


def test_physical_qubits_stay_where_they_are():
    circuit = read(QASM3 + "x $3; cz $3, $4; delay[160dt] $0; barrier $0, $3;")
    assert_prepares(circuit, Statevector.from_label("01"))
    circuit = read(QASM3 + "bit[2] c; x $3; cx $3, $4; x $3; c[0] = measure $4; c[1] = measure $3;")
    record = measure(circuit, "fake_lima", num_settings=4, num_shots=2, seed=1)
    assert record.provenance["physical_qubits"] == [4, 3]


def test_unmeasured_qubits_are_traced_out():
    circuit = read(QASM2 + "qreg q[3]; creg c[5]; h q[0]; cx q[0], q[2]; measure q[2] -> c[3];")
    assert as_target(circuit).purities([[0]]) == pytest.approx([0.5])
    assert measure(circuit, num_settings=4, num_shots=2, seed=1).num_qubits == 1


def test_a_routed_qpy_file_is_read_through_its_measurements():
    circuit = QuantumCircuit(3, 2)
    circuit.x(0)
    circuit.cx(0, 1)
    circuit.measure([1, 2], [1, 0])
    routed = transpile(circuit, coupling_map=CouplingMap.from_line(5), initial_layout=[0, 4, 2])
    with Path("routed.qpy").open("wb") as file:
        qpy.dump(routed, file)
    assert_prepares(read_circuit("routed.qpy"), Statevector.from_label("10"))


@pytest.mark.parametrize("choice", [[], ["--qubits", "40,41"], ["--qubits", "41"]])
def test_a_device_wide_register_is_its_own_target(cli, choice):
    body = "ry(1) q[40]; x q[41]; barrier q; measure q[41] -> c[0]; measure q[40] -> c[1];"
    circuit = read(f"{QASM2} qreg q[127]; creg c[2]; {body}")
    assert cli("measure", "circuit.qasm", "--seed", 1, *choice).status == 0
    estimate = fidelity(load("circuit.npz"), circuit)
    assert abs(estimate.value - 1) < 4 * estimate.stderr
    cli("measure", "circuit.qasm", "--qubits=0", "--dry-run").assert_refused(
        "the qubits [41, 40], and not 0"
    )


@pytest.mark.parametrize("dumps", [qasm2.dumps, qasm3.dumps])
def test_a_routed_file_runs_on_its_own_qubits_unless_a_layout_moves_it(dumps):
    circuit = QuantumCircuit(2)
    circuit.x(0)
    circuit.measure_all()
    options = {
        "initial_layout": [4, 3],
        "scheduling_method": "asap" if dumps is qasm3.dumps else None,
    }
    routed = read(dumps(transpile(circuit, get_backend("fake_lima"), **options)))
    for layout, expected in (None, (4, 3)), ([0, 1], (1, 0)), ([4, 3, 2, 1, 0], (0, 1)):
        run = prepare_run(routed, "fake_lima", num_settings=2, num_shots=2, layout=layout)
        assert run.plan.preparation.qubits == expected
    assert state_fidelity(prepared_state(routed, qubits=[4]), Statevector([0, 1])) == 1


def test_a_delay_counts_before_a_measurement_and_not_after_it():
    body = "qubit q; bit c; delay[1us] q; c = measure q; delay[2us] q;"
    (delay,) = read(QASM3 + body).data
    assert delay.params == [1]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "the file is empty"),
        (b" // to do\n/* soon */\n", "the file is empty"),
        (b"OPENQASM 3.0;", "no qubits"),
        (b'{"counts": []}', "such as a record, and not a circuit"),
        (b"PK\x03\x04\0\xff", "such as a record, and not a circuit"),
        (b"\x89PNG\r\n\x1a\n\0\0", "neither OpenQASM in UTF-8 nor QPY"),
        (b"01,10\n11,00\n", "unexpected ',' in line 1"),
        (b"QISKIT\x0f", "not a valid OpenQASM 2, OpenQASM 3 or QPY circuit"),
    ],
)
def test_what_is_no_circuit_is_named_in_plain_words(cli, content, message):
    Path("a.qasm").write_bytes(content)
    cli("measure", "a.qasm").assert_refused("a.qasm", message)


def test_a_mostly_idle_register_without_measurements_is_the_target_of_its_busy_qubits():
    wide = read(f"{QASM2} qreg q[127]; ry(1) q[40]; x q[41];")
    (narrow := QuantumCircuit(2)).ry(1, 0), narrow.x(1)
    estimate = fidelity(measure(narrow, num_settings=500, num_shots=50, seed=1), wide)
    assert abs(estimate.value - 1) < 4 * estimate.stderr < 0.2
    with pytest.raises(InputError, match="127 qubits, but the record has 1"):
        fidelity(measure(QuantumCircuit(1), num_settings=9, num_shots=9, seed=1), wide)
