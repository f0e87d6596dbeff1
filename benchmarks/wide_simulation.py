"""``measure`` on 100 qubits of FakeFez against Aer's SamplerV2: 500 settings of 150 shots.

    OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 python benchmarks/wide_simulation.py [--ours]

qmlcp's time includes its transpilation and 125 calibration settings. Aer gets the same compiled
circuit and noise, and its matrix product state, with the qubits numbered along the chain; in the
device's own numbering it is far slower. It follows one trajectory for each shot, so its time is
scaled up from what 150 more shots add to a job of one.

``--ours`` leaves Aer out, adds other circuits, and takes under a minute.
"""

import sys
from collections.abc import Iterator
from functools import partial

import numpy as np
from qiskit import QuantumCircuit
from qiskit_aer import AerSimulator
from qiskit_aer.noise import NoiseModel
from qiskit_aer.primitives import SamplerV2
from qiskit_ibm_runtime.fake_provider import FakeFez
from timing import Row, duration, print_ratios, seconds

from qmlcp.hardware import measure, prepare_run
from qmlcp.hardware.aer_tables import after_noise_passes, gate_errors, readout_errors
from qmlcp.hardware.compilation import joined

SIZES = {"num_settings": 500, "num_shots": 150, "seed": 1}
FEZ = FakeFez()


def bonds(num_qubits: int) -> list[tuple[int, int]]:
    return [(q, q + 1) for start in (0, 1) for q in range(start, num_qubits - 1, 2)]


def graph_state(num_qubits: int, pairs: list[tuple[int, int]]) -> QuantumCircuit:
    circuit = QuantumCircuit(num_qubits)
    circuit.h(circuit.qubits)
    circuit.cz(*zip(*pairs, strict=True))
    return circuit


def kicked_ising(num_qubits: int, num_steps: int) -> QuantumCircuit:
    circuit = QuantumCircuit(num_qubits)
    for _ in range(num_steps):
        circuit.ry(np.pi / 4, circuit.qubits)
        circuit.rzz(-np.pi / 2, *zip(*bonds(num_qubits), strict=True))
    return circuit


CHAINS = {
    "Cluster state of 100 qubits": graph_state(100, bonds(100)),
    "Kicked Ising of 100 qubits, one step": kicked_ising(100, 1),
}


def ours(circuit: QuantumCircuit, **options) -> float:
    return seconds(partial(measure, circuit, FEZ, **SIZES, **options), repeats=1)


def aers(circuit: QuantumCircuit) -> float:
    run = prepare_run(circuit, FEZ, **SIZES)
    readout, noise = run.plan.readouts[0], run.device.noise_on(run.plan.circuits)
    whole = after_noise_passes(noise, joined(run.plan.preparation.circuit, readout.placed))
    site = {qubit: k for k, qubit in enumerate(run.plan.preparation.qubits)}
    chain, model = QuantumCircuit(circuit.qubits, *whole.cregs), NoiseModel()
    for item in whole.data:
        if item.name not in ("barrier", "delay"):
            on = [site[whole.find_bit(qubit).index] for qubit in item.qubits]
            chain.append(item.operation, on, item.clbits)
    for name, errors in gate_errors(noise).items():
        for qubits, error in errors.items():
            model.add_quantum_error(error, name, [site[qubit] for qubit in qubits])
    for (qubit,), misreading in readout_errors(noise).items():
        model.add_readout_error(misreading, [site[qubit]])
    sampler = SamplerV2.from_backend(AerSimulator(method="matrix_product_state", noise_model=model))

    def job(num_shots: int) -> None:
        sampler.run([(chain, readout.values[0])], shots=num_shots).result()

    few, more = (seconds(partial(job, count), 1, warm_up=False) for count in (1, 151))
    return (more - few) / 150 * SIZES["num_settings"] * SIZES["num_shots"]


def rows() -> Iterator[Row]:
    for name, circuit in CHAINS.items():
        yield Row(name, ours(circuit), "Aer SamplerV2, scaled", aers(circuit), 100)


def print_ours() -> None:
    working = {tuple(sorted(pair)) for pair, gate in FEZ.target["cz"].items() if gate.error < 1}
    lattice, whole = graph_state(156, sorted(working)), {"layout": range(156), "ensemble": "pauli"}
    others = {
        "Kicked Ising of 100 qubits, two steps": kicked_ising(100, 2),
        "Kicked Ising of 14 qubits, two steps": kicked_ising(14, 2),
    }
    print("| Circuit | qmlcp |\n| --- | --- |")
    for name, circuit in (CHAINS | others).items():
        print(f"| {name} | {duration(ours(circuit))} |", flush=True)
    print(f"| Graph state of the whole chip, Pauli settings | {duration(ours(lattice, **whole))} |")


if __name__ == "__main__":
    print_ours() if "--ours" in sys.argv else print_ratios(rows())
