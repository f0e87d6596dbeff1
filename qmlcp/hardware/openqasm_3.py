"""OpenQASM 3: the reference parser's tree, completed so that Qiskit's importer can convert it."""

import re

import openqasm3
import qiskit_qasm3_import
from openqasm3 import ast
from openqasm3.visitor import QASMTransformer
from qiskit import QuantumCircuit
from qiskit.circuit.library import get_standard_gate_name_mapping

from qmlcp.errors import InputError

# Gates that files use without a definition, and that stdgates.inc lacks. Phases are exact, since
# a file may control any of them.
_DEFINITIONS = {
    # Qiskit's, which Cirq and IBM's service also write.
    "u": "(t, f, l) a { U(t, f, l) a; }",
    "r": "(t, f) a { U(t, f - pi / 2, pi / 2 - f) a; }",
    "sxdg": "a { inv @ sx a; }",
    "csx": "a, b { ctrl @ sx a, b; }",
    "cu1": "(t) a, b { cp(t) a, b; }",
    "rzz": "(t) a, b { cx a, b; rz(t) b; cx a, b; }",
    "rxx": "(t) a, b { cx a, b; rx(t) a; cx a, b; }",
    "ryy": "(t) a, b { sdg a; sdg b; rxx(t) a, b; s a; s b; }",
    "ecr": "a, b { gphase(-pi / 4); s a; sx b; cx a, b; x a; }",
    "iswap": "a, b { s a; s b; cz a, b; swap a, b; }",
    # Braket's.
    "i": "a { id a; }",
    "si": "a { sdg a; }",
    "ti": "a { tdg a; }",
    "v": "a { sx a; }",
    "vi": "a { sxdg a; }",
    "phaseshift": "(t) a { p(t) a; }",
    "prx": "(t, f) a { r(t, f) a; }",
    "gpi": "(f) a { gphase(pi / 2); r(pi, f) a; }",
    "gpi2": "(f) a { r(pi / 2, f) a; }",
    "cnot": "a, b { cx a, b; }",
    "ccnot": "a, b, c { ccx a, b, c; }",
    "cv": "a, b { csx a, b; }",
    "cphaseshift": "(t) a, b { cp(t) a, b; }",
    "cphaseshift00": "(t) a, b { x a; x b; cp(t) a, b; x a; x b; }",
    "cphaseshift01": "(t) a, b { x a; cp(t) a, b; x a; }",
    "cphaseshift10": "(t) a, b { x b; cp(t) a, b; x b; }",
    "pswap": "(t) a, b { cx a, b; p(t) b; cx b, a; cx a, b; }",
    "xx": "(t) a, b { rxx(t) a, b; }",
    "yy": "(t) a, b { ryy(t) a, b; }",
    "zz": "(t) a, b { rzz(t) a, b; }",
    "xy": "(t) a, b { rxx(-t / 2) a, b; ryy(-t / 2) a, b; }",
    "ms": "(f, g, t) a, b { rz(-f) a; rz(-g) b; rxx(t) a, b; rz(f) a; rz(g) b; }",
}

# The parser takes a tenth of the time over a gate that starts with a modifier, as it then need not
# look ahead. So each line that applies a known gate gets pow(1), which the tree loses again.
_GATES = {*get_standard_gate_name_mapping(), *_DEFINITIONS, "U"} - {"delay", "measure", "reset"}
_GATE_LINE = re.compile(rf"^(?=(?:{'|'.join(_GATES)})(?:\([^;\n]*\))? [\w$][^;={{\n]*;)", re.M)
_ONCE = ast.QuantumGateModifier(ast.GateModifierName.pow, ast.IntegerLiteral(1))


def convert(text: str) -> QuantumCircuit:
    """The circuit, in which each gate that has a definition has primes after its name."""
    scope = _Scope(supplied=[])
    statements = scope.visit(openqasm3.parse(_GATE_LINE.sub("pow(1) @ ", text))).statements
    includes = [ast.Include("stdgates.inc")] if scope.uses_standard_gates else []
    return qiskit_qasm3_import.convert(ast.Program([*includes, *scope.supplied, *statements]))


class _Scope(QASMTransformer):
    """Gives each gate its meaning in one program, and lists the definitions that this takes."""

    def __init__(self, supplied: list[ast.QuantumGateDefinition]) -> None:
        self.supplied, self.uses_standard_gates = supplied, False
        self._defined: dict[str, str] = {}
        self._arguments: dict[str, str] = {}

    def visit_Include(self, node: ast.Include) -> ast.Include | None:
        return None if node.filename in ("stdgates.inc", "qelib1.inc") else node

    def visit_Pragma(self, node: ast.Pragma) -> None:
        # Braket's other pragmas are noise and gates, which change the state.
        if node.command.split()[:2] not in (["braket", "verbatim"], ["braket", "result"]):
            raise InputError(f"the pragma {node.command!r:.60} is not read; use gates alone")

    def visit_QuantumGateDefinition(self, node: ast.QuantumGateDefinition) -> ast.QASMNode:
        # The importer binds a gate's parameters in the order of their names, not of its signature.
        self._arguments = {old.name: f"{k:04} {old.name}" for k, old in enumerate(node.arguments)}
        node.arguments = list(map(self.visit, node.arguments))
        node.body = list(map(self.visit, node.body))
        self._arguments = {}
        node.name.name = self._defined.setdefault(node.name.name, node.name.name + "'")
        return node

    def visit_Identifier(self, node: ast.Identifier) -> ast.Identifier:
        node.name = self._arguments.get(node.name, node.name)
        return node

    def visit_QuantumGate(self, node: ast.QuantumGate) -> ast.QASMNode:
        name = node.name.name
        node.modifiers = [modifier for modifier in node.modifiers if modifier != _ONCE]
        self.generic_visit(node)
        if name not in self._defined and name in _DEFINITIONS:
            self._defined[name] = self._supply(name)
        self.uses_standard_gates |= name not in self._defined and name != "U"
        node.name.name = self._defined.get(name, name)
        return node

    def _supply(self, name: str) -> str:
        """Define a gate in a scope of its own, where the file's gates cannot change its meaning."""
        program = openqasm3.parse(f"gate {name} {_DEFINITIONS[name]}")
        (definition,) = _Scope(self.supplied).visit(program).statements
        definition.name.name += "'" * (1 + len(self.supplied))
        self.supplied.append(definition)
        self.uses_standard_gates = True
        return definition.name.name
