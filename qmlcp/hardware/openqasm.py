"""OpenQASM 2 and 3 as Qiskit, Braket, Cirq and Quantinuum write them, through Qiskit's importers.

Qiskit and Aer know a gate by its name alone. So a gate that a file defines keeps its name only if
it is Qiskit's gate of that name, and is otherwise replaced by its body.
"""

import io
import re
from contextlib import redirect_stderr
from pathlib import Path

import numpy as np
from qiskit import QuantumCircuit, qasm2
from qiskit.circuit import Gate, library
from qiskit.quantum_info import Operator

from qmlcp.errors import InputError

PHYSICAL = "physical_qubits"
"""The key of a circuit's metadata that says whether its file names physical qubits, such as $3."""

_STANDARD = library.get_standard_gate_name_mapping()
_HQSLIB = re.compile(r'include\s*"hqslib1(_dev)?\.inc"\s*;')


def loads(text: str, folder: Path) -> QuantumCircuit:
    """The circuit in ``text``. OpenQASM 2 may include files from ``folder``."""
    if re.search(r"^\s*OPENQASM\s+2", text, re.MULTILINE):
        return _with_standard_gates(_version_2(text, folder))
    from qmlcp.hardware.openqasm_3 import convert

    # The lexer also prints the faults that it raises.
    with redirect_stderr(io.StringIO()):
        written = convert(text)
    circuit = _with_standard_gates(written)
    # The importer marks physical qubits with a layout, but one that cannot be queried.
    circuit.metadata = {PHYSICAL: written.layout is not None}
    return circuit


def _version_2(text: str, folder: Path) -> QuantumCircuit:
    # Qiskit writes gates that the standard qelib1.inc lacks, such as sx and rzz.
    custom = list(qasm2.LEGACY_CUSTOM_INSTRUCTIONS)
    if _HQSLIB.search(text):
        custom = _quantinuum_gates()
        # An empty statement takes its place, so that its neighbours cannot join into an include.
        text = _HQSLIB.sub(";", text)
        # OpenQASM 2 allows no capital at the start of a name.
        text = re.sub(r"\b(U1q|Rz|ZZ|RZZ|Rxxyyzz)\b", r"hqs_\1", text)
    defined = _defined_gates(text, folder)
    custom = [gate for gate in custom if gate.name not in defined]
    return qasm2.loads(text, include_path=[folder], custom_instructions=custom)


def _defined_gates(text: str, folder: Path) -> set[str]:
    """The names of the gates that the text, or a file that it includes, defines."""
    code = re.sub("//.*", "", text)
    names = set(re.findall(r"\bgate\s+(\w+)", code))
    for name in re.findall(r"""\binclude\s*["'](.*?)["']""", code):
        if name != "qelib1.inc" and (folder / name).is_file():
            names |= _defined_gates((folder / name).read_text("utf-8"), folder)
    return names


def _quantinuum_gates() -> list[qasm2.CustomInstruction]:
    """Those of hqslib1.inc, less the three that it defines otherwise than Qiskit does."""

    def rxxyyzz(xx: float, yy: float, zz: float) -> Gate:
        body = QuantumCircuit(2)
        body.rxx(xx, 0, 1)
        body.ryy(yy, 0, 1)
        body.rzz(zz, 0, 1)
        return body.to_gate()

    gates = [
        (gate.name, gate.num_params, gate.num_qubits, gate.constructor)
        for gate in qasm2.LEGACY_CUSTOM_INSTRUCTIONS
        if gate.name not in ("cu3", "c3sqrtx", "c4x")
    ]
    gates += [
        ("cs", 0, 2, library.CSGate),
        ("csdg", 0, 2, library.CSdgGate),
        ("hqs_U1q", 2, 1, library.RGate),
        ("hqs_Rz", 1, 1, library.RZGate),
        ("hqs_ZZ", 0, 2, lambda: library.RZZGate(np.pi / 2)),
        ("hqs_RZZ", 1, 2, library.RZZGate),
        ("hqs_Rxxyyzz", 3, 2, rxxyyzz),
    ]
    return [qasm2.CustomInstruction(*gate, builtin=True) for gate in gates]


def _with_standard_gates(circuit: QuantumCircuit) -> QuantumCircuit:
    """The same circuit, without a layout, and with none but the gates of Qiskit's library."""
    result = circuit.copy_empty_like()
    result._layout = None
    meanings: dict[object, QuantumCircuit | Gate] = {}
    for item in circuit.data:
        operation = None if item.is_standard_gate() else item.operation
        if item.name == "box":
            result.compose(
                _with_standard_gates(item.params[0]), item.qubits, item.clbits, inplace=True
            )
        elif item.is_control_flow():
            blocks = map(_with_standard_gates, item.operation.blocks)
            result.append(item.replace(operation=item.operation.replace_blocks(blocks)))
        elif isinstance(operation, Gate) and not operation.__module__.startswith(library.__name__):
            # Different controlled gates can share a name; the file's own gates cannot.
            key = object() if item.is_controlled_gate() else (item.name, *item.params)
            if key not in meanings:
                meanings[key] = _meaning(operation)
            result.compose(meanings[key], item.qubits, inplace=True)
        else:
            result.append(item, copy=False)
    return result


def _meaning(gate: Gate) -> QuantumCircuit | Gate:
    """Qiskit's gate of the same name if that does the same, or else the body."""
    # OpenQASM 3 gates come with a mark on their name, which hides them from Qiskit until now.
    known, namesake = _STANDARD.get(gate.name.rstrip("'")), None
    shape = (gate.num_qubits, len(gate.params))
    if isinstance(known, Gate) and (known.num_qubits, len(known.params)) == shape:
        namesake = known.base_class(*gate.params)
    if gate.definition is None:
        if namesake is None:
            raise InputError(f"the gate {gate.name} is opaque; give it a definition")
        return namesake
    body = _with_standard_gates(gate.definition)
    if namesake is None:
        return body
    undone = body.compose(namesake.inverse())
    # Free parameters take values at which different gates do not happen to agree.
    undone.assign_parameters([(2 + k) ** 0.5 for k in range(undone.num_parameters)], inplace=True)
    return namesake if Operator(undone).equiv(np.eye(2**gate.num_qubits)) else body
