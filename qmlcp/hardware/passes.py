"""Randomized and designed measurements inside the user's own transpiler and sampler."""

import hashlib
from collections.abc import Sequence
from functools import lru_cache
from typing import Unpack

import numpy as np
from qiskit import ClassicalRegister, QuantumCircuit
from qiskit.converters import circuit_to_dag, dag_to_circuit
from qiskit.dagcircuit import DAGCircuit
from qiskit.primitives import SamplerPubResult
from qiskit.transpiler import AnalysisPass, Layout, Target, TransformationPass

from qmlcp.design import gates
from qmlcp.design.circuit_settings import CircuitSettings
from qmlcp.design.circuits import Layers
from qmlcp.design.emission import ANGLES, template
from qmlcp.design.ensembles import check_width
from qmlcp.design.observables.schedule import ObservableSchedule
from qmlcp.design.schedule import Schedule
from qmlcp.design.shadow import ShadowDesign
from qmlcp.errors import InputError
from qmlcp.files import Json
from qmlcp.hardware.circuits import without_final_measurements
from qmlcp.hardware.compilation import REGISTER, Placed
from qmlcp.hardware.lines import find_line
from qmlcp.hardware.readout import bound_readout, by_circuit
from qmlcp.records import Record, Settings
from qmlcp.records.record import Details

_REQUEST, _LINE = "qmlcp", "qmlcp_line"


class AppendMeasurement(TransformationPass):
    """Replace a circuit's final measurements by a parameterised randomized or designed one.

    Run it before any other pass, which might drop the phases before those final measurements.

    Args:
        design: a ShadowDesign or a schedule for observables; by default the one that
            ``request_design`` asked for. With neither, each qubit
            gets a rotation of its own, for "cue" or "pauli" settings.
        index: which of the design's circuits to append.
    """

    def __init__(self, design: ShadowDesign | Schedule | None = None, index: int = 0) -> None:
        super().__init__()
        self._request = None if design is None else _request(design, index)

    def run(self, dag: DAGCircuit) -> DAGCircuit:
        circuit = dag_to_circuit(dag)
        names = {getattr(p, "vector", p).name for p in circuit.parameters}
        if ANGLES in names:
            raise InputError("the circuit already ends in a randomized measurement")
        circuit = without_final_measurements(circuit)
        if any(register.name == REGISTER for register in circuit.cregs):
            raise InputError(f"the register name {REGISTER!r} is reserved; rename it")
        readout = Layers(gates.parsed([], circuit.num_qubits))
        if request := self._request or circuit.metadata.get(_REQUEST):
            check_width(len(request["cliffords"][0]), circuit.num_qubits)
            readout = Layers(gates.parsed(request["layers"], circuit.num_qubits))
            readout.cliffords[:], self.property_set[_LINE] = request["cliffords"], request["line"]
            circuit.metadata = circuit.metadata | {_REQUEST: request}
        circuit.add_register(register := ClassicalRegister(circuit.num_qubits, REGISTER))
        # The barriers keep the measurement's gates, and its parameters, at every level.
        circuit.barrier()
        circuit.compose(template(readout), inplace=True)
        circuit.barrier()
        circuit.measure(circuit.qubits, register)
        return circuit_to_dag(circuit, copy_operations=False)


class LineLayout(AnalysisPass):
    """Lay the qubits in order along a connected line: the design's own, or one with low errors."""

    def __init__(self, target: Target) -> None:
        super().__init__()
        self._target = target

    def run(self, dag: DAGCircuit) -> None:
        width = dag.num_qubits()
        line = find_line(self._target, width, "the device", self.property_set[_LINE])
        layout = Layout(dict(zip(dag.qubits, line or range(width), strict=True)))
        for register in dag.qregs.values():
            layout.add_register(register)
        self.property_set["layout"] = layout


def request_design(
    circuit: QuantumCircuit, design: ShadowDesign | Schedule
) -> list[QuantumCircuit]:
    """A copy of ``circuit`` for each circuit of the design, marked for ``init_method="qmlcp"``."""
    copies = [circuit.copy() for _ in _circuits(design)]
    check_width(design.num_qubits, circuit.num_qubits)
    for index, copy in enumerate(copies):
        copy.metadata = copy.metadata | {_REQUEST: _request(design, index)}
    return copies


def measurement_pubs(
    circuits: QuantumCircuit | Sequence[QuantumCircuit], settings: Settings
) -> list[tuple[QuantumCircuit, np.ndarray]]:
    """The sampler's PUBs that run ``settings`` on circuits from ``AppendMeasurement``.

    The settings come from the ``draw`` of the design or schedule, or else from ``Settings.draw``.
    """
    found = {}
    source = _digest(settings.source) if isinstance(settings, CircuitSettings) else None
    for circuit in [circuits] if isinstance(circuits, QuantumCircuit) else circuits:
        widths = [register.size for register in circuit.cregs if register.name == REGISTER]
        if not widths:
            raise InputError("a circuit has no measurement yet; transpile with init_method='qmlcp'")
        if own := [p.name for p in circuit.parameters if getattr(p, "vector", p).name != ANGLES]:
            raise InputError(f"assign the circuit's own parameters first: {', '.join(own):.200}")
        request = circuit.metadata.get(_REQUEST, {"design": None, "index": 0})
        if (request["design"], *widths) != (source, settings.shape[1]):
            raise InputError("the settings were drawn for another design or number of qubits")
        found[request["index"]] = circuit
    pubs = []
    for index, (rows, unitaries) in by_circuit(settings).items():
        if index not in found:
            raise InputError(f"circuit {index} of the design is missing; pass one for each")
        values = bound_readout(Placed(found[index], ()), rows, unitaries).values
        pubs.append((found[index], values))
    return pubs


def collect_record(
    results: Sequence[SamplerPubResult], settings: Settings, **details: Unpack[Details]
) -> Record:
    """The record of a sampler's results for ``measurement_pubs``, in the order of the settings.

    ``details`` are ``provenance`` and ``calibration``.
    """
    groups = [rows for rows, _ in by_circuit(settings).values()]
    arrays = [getattr(result.data, REGISTER, None) for result in results]
    if [getattr(array, "shape", None) for array in arrays] != [rows.shape for rows in groups]:
        raise InputError("these are not the results of measurement_pubs for these settings")
    record = Record.from_counts(arrays)[np.argsort(np.concatenate(groups))]
    return record.replace(unitaries=settings, **details)


def _request(design: ShadowDesign | Schedule, index: int) -> dict[str, Json]:
    """One circuit of a design, in the few bytes that a circuit's metadata should hold."""
    if index not in range(len(circuits := _circuits(design))):
        raise InputError(f"index must be 0 to {len(circuits) - 1}, got {index!r}")
    return {
        "design": _digest(design.to_json()),
        "index": int(index),
        "layers": gates.written(circuits[index].gates),
        "cliffords": circuits[index].cliffords.tolist(),
        "line": getattr(design, "line", None),
    }


def _circuits(design: ShadowDesign | Schedule) -> Sequence[Layers]:
    if isinstance(design, ShadowDesign):
        return design.circuits
    if isinstance(design, ObservableSchedule):
        return design.setting_table.circuits
    if isinstance(design, Schedule):
        raise InputError("a schedule for a target needs no marks; transpile the circuit as it is")
    raise InputError(f"design must be a ShadowDesign or a Schedule, got {design!r:.60}")


@lru_cache(maxsize=1)
def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
