"""Users' circuits: reading them from files, and reducing them to a state preparation."""

import io
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, redirect_stderr
from pathlib import Path
from typing import Any

import numpy as np
from qiskit import QuantumCircuit, qasm2, qasm3, qpy
from qiskit.converters import circuit_to_dag, dag_to_circuit

from qmlcp import files
from qmlcp.errors import InputError


def read_circuit(
    path: files.PathLike, parameters: Mapping[str, float] | None = None
) -> QuantumCircuit:
    """The state preparation in an OpenQASM 2, OpenQASM 3 or QPY file, told apart by content.

    Final measurements are dropped, and ``parameters`` gives each free parameter its value by name.
    """
    loaded = load_circuit(path)
    # OpenQASM 2 works out the body of a gate only when it is first used.
    with files.naming(path), _reporting_faults():
        circuit = state_preparation(loaded, parameters)
    circuit.name = Path(path).stem
    return circuit


def load_circuit(path: files.PathLike) -> QuantumCircuit:
    """The one circuit in a file, with its parameters and measurements as they are written."""
    source = Path(path)
    with files.naming(path):
        files.check_size(source.stat().st_size, "the file")
        content = source.read_bytes()
        with _reporting_faults():
            circuits = _parse(content, source.parent)
        if len(circuits) != 1:
            raise InputError(f"the file holds {len(circuits)} circuits; save one to a file")
    return circuits[0]


def state_preparation(
    circuit: QuantumCircuit, parameters: Mapping[Any, float] | None = None
) -> QuantumCircuit:
    """A copy of ``circuit`` with ``parameters`` bound by name, and no final measurements."""
    if not isinstance(circuit, QuantumCircuit):
        raise InputError(f"circuit must be a QuantumCircuit, got {type(circuit).__name__}")
    if not circuit.num_qubits:
        raise InputError("the circuit has no qubits")
    if not isinstance(parameters, Mapping | None):
        raise InputError("parameters must map each name to its value, as in {'theta': 0.5}")
    values = {str(name): value for name, value in (parameters or {}).items()}
    names = [parameter.name for parameter in circuit.parameters]
    if unknown := [name for name in values if name not in names]:
        known = ", ".join(names) or "none"
        raise InputError(f"the circuit has no parameter {unknown[0]!r}; it has {known:.200}")
    if free := [name for name in names if name not in values]:
        raise InputError(f"give a value to each parameter of the circuit: {', '.join(free):.200}")
    for name, value in values.items():
        if not isinstance(value, int | float | np.integer | np.floating) or not np.isfinite(value):
            raise InputError(f"parameter {name} must be a finite real number, got {value!r}")
    bound = circuit.assign_parameters(values)
    # Aer's save_statevector and its kin only look at the state.
    if saves := {name for name in bound.count_ops() if name.startswith("save_")}:
        bound.data = [instruction for instruction in bound.data if instruction.name not in saves]
    return without_final_measurements(bound) if bound.num_clbits else bound


def used_qubits(circuit: QuantumCircuit) -> set[tuple[int, ...]]:
    """The groups of qubits, by index, on which anything but a barrier acts."""
    index = {qubit: i for i, qubit in enumerate(circuit.qubits)}
    return {
        tuple(index[qubit] for qubit in instruction.qubits)
        for instruction in circuit.data
        if instruction.name != "barrier"
    }


def without_final_measurements(circuit: QuantumCircuit) -> QuantumCircuit:
    """Qiskit's own method would also drop a measurement on which a later branch depends."""
    dag = circuit_to_dag(circuit, copy_operations=False)
    needed: set[Any] = set()
    for node in reversed(list(dag.topological_op_nodes())):
        if node.name not in ("measure", "barrier"):
            # Only the graph knows the bits that a condition reads.
            plain = node.is_standard_gate()
            needed.update(node.qargs if plain else (wire for _, _, wire in dag.edges(node)))
        elif needed.isdisjoint(node.qargs + node.cargs):
            dag.remove_op_node(node)
        elif node.name == "measure":
            needed.update(node.qargs)
    idle = set(dag.idle_wires()).intersection(dag.clbits)
    dag.remove_cregs(*[register for register in dag.cregs.values() if idle.issuperset(register)])
    dag.remove_clbits(*idle.difference(*dag.cregs.values()))
    result = dag_to_circuit(dag, copy_operations=False)
    result._layout = circuit.layout
    return result


def _parse(content: bytes, folder: Path) -> list[QuantumCircuit]:
    if content.startswith(b"QISKIT"):
        return list(qpy.load(io.BytesIO(content)))
    text = content.decode("utf-8-sig")
    if re.search(r"^\s*OPENQASM\s+2", text, re.MULTILINE):
        # Qiskit writes gates that the standard qelib1.inc lacks, such as sx and rzz.
        legacy = qasm2.LEGACY_CUSTOM_INSTRUCTIONS
        return [qasm2.loads(text, include_path=[folder], custom_instructions=legacy)]
    # The lexer also prints the faults that it raises.
    with redirect_stderr(io.StringIO()):
        return [qasm3.loads(text)]


@contextmanager
def _reporting_faults() -> Iterator[None]:
    try:
        yield
    except (InputError, KeyboardInterrupt, SystemExit):
        raise
    # The three parsers share no error type, and a panic in Qiskit's Rust is no Exception.
    except BaseException as error:
        raise InputError(
            f"not a valid OpenQASM 2, OpenQASM 3 or QPY circuit: {_first_fault(error):.200}"
        ) from error


def _first_fault(error: BaseException) -> str:
    # The OpenQASM 3 parser leaves its message empty, and the offending token in the cause.
    for argument in getattr(error.__cause__, "args", ()):
        if token := getattr(argument, "offendingToken", None):
            return f"unexpected {token.text!r} in line {token.line}"
    return str(getattr(error, "message", error)) or type(error).__name__
