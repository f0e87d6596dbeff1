"""Users' circuits: reading them from files, and reducing them to a state preparation."""

import io
import re
from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np
from qiskit import QuantumCircuit, QuantumRegister, qpy
from qiskit.circuit import CircuitInstruction, Parameter
from qiskit.converters import circuit_to_dag, dag_to_circuit
from qiskit.dagcircuit import DAGCircuit, DAGOpNode
from qiskit.transpiler import Layout, TranspileLayout

from qmlcp import files
from qmlcp.errors import InputError
from qmlcp.hardware import openqasm
from qmlcp.records import Subsystem, subsystem_qubits

_KEEP_ZERO = ("barrier", "delay", "id", "reset")


class FileLayout(TranspileLayout):
    """The wires of a circuit file that count, in order. ``qubits=`` and ``layout=`` name wires."""


def read_circuit(
    path: files.PathLike, parameters: Mapping[str, float] | None = None
) -> QuantumCircuit:
    """The state preparation in an OpenQASM 2, OpenQASM 3 or QPY file, told apart by content.

    ``parameters`` gives each free parameter its value by name. The final measurements are dropped,
    but say which qubits count: qubit k is the one measured into the k-th classical bit. The wires
    stay as the file numbers them, and the result's ``layout`` holds that choice.
    """
    loaded = load_circuit(path)
    physical = loaded.metadata.pop(openqasm.PHYSICAL, False)
    with files.naming(path):
        circuit = state_preparation(loaded, parameters)
    circuit.name = Path(path).stem
    own = logical_qubits(loaded)
    measured = _finally_measured(loaded) or (physical and _busy_wires(loaded)) or own
    if physical or measured != own:
        _keep_wires(circuit, measured, FileLayout if loaded.layout is None else TranspileLayout)
    return circuit


def logical_qubits(circuit: QuantumCircuit) -> list[int]:
    """The wire on which each of the user's qubits ends, which transpiling may have changed."""
    layout = circuit.layout
    return list(range(circuit.num_qubits)) if layout is None else layout.final_index_layout()


def chosen_qubits(circuit: QuantumCircuit, qubits: Subsystem) -> Subsystem:
    """A choice of ``qubits``, which names the wires of a file, as places among those that count."""
    if qubits is None or not isinstance(circuit.layout, FileLayout):
        return qubits
    measured = circuit.layout.final_index_layout()
    with files.naming("qubits"):
        wires = subsystem_qubits(qubits, circuit.num_qubits)
        if others := [wire for wire in wires if wire not in measured]:
            raise InputError(
                f"the file measures the qubits {measured!s:.200}, and not {others[0]}; choose "
                "among those, or change its final measurements"
            )
    return list(map(measured.index, wires))


def _finally_measured(circuit: QuantumCircuit) -> list[int]:
    """The wires that the final measurements read, in the order of their classical bits."""
    final = [node for node in _final_nodes(circuit_to_dag(circuit)) if node.name == "measure"]
    last = {circuit.find_bit(node.cargs[0]).index: node.qargs[0] for node in reversed(final)}
    return list(dict.fromkeys(circuit.find_bit(last[bit]).index for bit in sorted(last)))


def _busy_wires(circuit: QuantumCircuit) -> list[int]:
    busy = {qubit for item in circuit.data if item.name not in _KEEP_ZERO for qubit in item.qubits}
    return [wire for wire, qubit in enumerate(circuit.qubits) if qubit in busy]


def _keep_wires(circuit: QuantumCircuit, measured: list[int], kind: type[TranspileLayout]) -> None:
    """Make wire ``measured[k]`` the circuit's qubit k, and clear the wires that are not in use."""
    kept = {circuit.qubits[wire] for wire in (*measured, *_busy_wires(circuit))}
    circuit.data = [i for i in circuit.data if i.name not in _KEEP_ZERO or kept & set(i.qubits)]
    inputs = QuantumRegister(circuit.num_qubits, "q")
    wires = dict.fromkeys([*measured, *range(circuit.num_qubits)])
    places = {qubit: index for index, qubit in enumerate(inputs)}
    initial = Layout(dict(zip(inputs, wires, strict=True)))
    initial.add_register(inputs)
    circuit._layout = kind(initial, places, None, len(measured), circuit.qubits)


def load_circuit(path: files.PathLike) -> QuantumCircuit:
    """The one circuit in a file, with its parameters and measurements as they are written."""
    with files.naming(path):
        content = files.read_bytes(path)
        try:
            circuits = _parse(content, Path(path).parent)
        except (InputError, KeyboardInterrupt, SystemExit):
            raise
        # The three parsers share no error type, and a panic in Qiskit's Rust is no Exception.
        except BaseException as error:
            raise InputError(
                f"not a valid OpenQASM 2, OpenQASM 3 or QPY circuit: {_first_fault(error):.200}"
            ) from error
        if len(circuits) != 1:
            raise InputError(f"the file holds {len(circuits)} circuits; save one to a file")
    return circuits[0]


def state_preparation(
    circuit: QuantumCircuit,
    parameters: Mapping[str, float] | Mapping[str | Parameter, float] | None = None,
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


def rewritten(
    circuit: QuantumCircuit, change: Callable[[CircuitInstruction], CircuitInstruction]
) -> QuantumCircuit:
    """``circuit`` with ``change`` made to each instruction, inside branches and loops too."""
    result = circuit.copy_empty_like()
    for item in circuit.data:
        if item.is_control_flow():
            blocks = [rewritten(block, change) for block in item.operation.blocks]
            item = item.replace(operation=item.operation.replace_blocks(blocks))
        # Qiskit documents this for checked instructions. ``append`` is far slower.
        result._append(change(item))
    return result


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
    for node in _final_nodes(dag):
        dag.remove_op_node(node)
    idle = set(dag.idle_wires()).intersection(dag.clbits)
    dag.remove_cregs(*[register for register in dag.cregs.values() if idle.issuperset(register)])
    dag.remove_clbits(*idle.difference(*dag.cregs.values()))
    result = dag_to_circuit(dag, copy_operations=False)
    result._layout = circuit.layout
    return result


def _final_nodes(dag: DAGCircuit) -> list[DAGOpNode]:
    """The measurements and barriers on which nothing depends, from the last to the first."""
    final, needed = [], set[object]()
    for node in reversed(list(dag.topological_op_nodes())):
        if node.name not in ("measure", "barrier") and not _pads_measurement(dag, node):
            # Only the graph knows the bits that a condition reads.
            plain = node.is_standard_gate()
            needed.update(node.qargs if plain else (wire for _, _, wire in dag.edges(node)))
        elif needed.isdisjoint(node.qargs + node.cargs):
            final.append(node)
        elif node.name == "measure":
            needed.update(node.qargs)
    return final


def _pads_measurement(dag: DAGCircuit, node: DAGOpNode) -> bool:
    """Whether it is the delay with which a scheduler fills the time after a measurement."""
    return node.name == "delay" and any(n.name == "measure" for n in dag.op_predecessors(node))


def _parse(content: bytes, folder: Path) -> list[QuantumCircuit]:
    if content.startswith(b"QISKIT"):
        return list(qpy.load(io.BytesIO(content)))
    text = content.decode("utf-8-sig", "replace")
    if content.startswith((b"PK", b"MATLAB")) or text.lstrip().startswith(("[", "{")):
        raise InputError(
            "this is a file of data, such as a record, and not a circuit; give OpenQASM or QPY, "
            "or use `qmlcp compare` for two records"
        )
    if "\0" in text:
        raise InputError("this is not a circuit: it is neither OpenQASM in UTF-8 nor QPY")
    if not re.sub(r"(?s)//[^\n]*|/\*.*?(\*/|\Z)", "", text).strip():
        raise InputError("the file is empty; it must hold a circuit in OpenQASM or QPY")
    return [openqasm.loads(text, folder)]


def _first_fault(error: BaseException) -> str:
    # The OpenQASM 3 parser leaves its message empty, and the offending token in the cause.
    for argument in getattr(error.__cause__, "args", ()):
        if token := getattr(argument, "offendingToken", None):
            return f"unexpected {token.text!r} in line {token.line}"
    from_parser = type(error).__module__.startswith(("qiskit", "openqasm3"))
    message = str(getattr(error, "message", error)) if from_parser else ""
    return message.partition("\n")[0].rstrip(": ") or "it is damaged or cut short"
