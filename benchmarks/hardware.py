"""``measure`` against Aer's SamplerV2 and Runtime's local mode: 10 qubits, 500 x 150.

    OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 python benchmarks/hardware.py

A peer is timed on a PUB that is already transpiled. qmlcp's time includes its transpilation, and
on a noisy backend 125 calibration settings too. Aer's noisy run would take about half an hour, so
it is timed on a few settings and scaled up; every other time is that of the whole run.
The last table sets the purity measured on FakeFez beside that of the simulated state.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np
from qiskit import QuantumCircuit, transpile
from qiskit.circuit import ParameterVector
from qiskit_aer import AerSimulator
from qiskit_aer.noise import NoiseModel, depolarizing_error
from qiskit_aer.primitives import SamplerV2
from qiskit_ibm_runtime import Sampler
from qiskit_ibm_runtime.fake_provider import FakeFez
from timing import Row, print_ratios, seconds

from qmlcp import purity
from qmlcp.hardware import measure, prepared_state, trotter_circuit
from qmlcp.simulation import XYChain

NUM_QUBITS, NUM_SETTINGS, NUM_SHOTS = 10, 500, 150
FEW_SETTINGS = 5
GATES = ["rz", "sx", "x", "cz"]


def ghz() -> QuantumCircuit:
    circuit = QuantumCircuit(NUM_QUBITS)
    circuit.h(0)
    circuit.cx(range(NUM_QUBITS - 1), range(1, NUM_QUBITS))
    return circuit


def record(circuit, backend):
    return measure(circuit, backend, num_settings=NUM_SETTINGS, num_shots=NUM_SHOTS, seed=1)


def ours(circuit, backend) -> float:
    return seconds(partial(record, circuit, backend), repeats=2)


def theirs(sampler, circuit, num_settings, **transpiler_options) -> float:
    circuit = circuit.copy()
    angles = iter(ParameterVector("angle", 3 * NUM_QUBITS))
    for qubit in range(NUM_QUBITS):
        for rotate in circuit.rz, circuit.ry, circuit.rz:
            rotate(next(angles), qubit)
    circuit.measure_all()
    circuit = transpile(circuit, optimization_level=1, seed_transpiler=0, **transpiler_options)
    values = np.random.default_rng(0).uniform(0, np.pi, (num_settings, circuit.num_parameters))
    pubs = [(circuit, values)]
    return seconds(lambda: sampler.run(pubs, shots=NUM_SHOTS).result(), 1, warm_up=False)


def rows() -> Iterator[Row]:
    chain = XYChain.power_law(NUM_QUBITS, 420, 1.24)
    quench = trotter_circuit(chain, 5e-3, num_steps=10, order=1)
    quench = transpile(quench, basis_gates=GATES, optimization_level=1)
    name = f"Trotter circuit of {quench.count_ops()['cz']} CZ"

    noise = NoiseModel(basis_gates=GATES)
    noise.add_all_qubit_quantum_error(depolarizing_error(0.002, 2), "cz")
    noise.add_all_qubit_quantum_error(depolarizing_error(0.0002, 1), ["sx", "x"])
    noise.add_all_qubit_readout_error([[0.99, 0.01], [0.02, 0.98]])
    noisy = AerSimulator(noise_model=noise)
    few = theirs(SamplerV2.from_backend(noisy), quench, FEW_SETTINGS, basis_gates=GATES)
    peer = f"Aer SamplerV2, scaled from {FEW_SETTINGS} settings"
    yield Row(f"Noisy {name}", ours(quench, noisy), peer, few * NUM_SETTINGS / FEW_SETTINGS, 150)

    whole = theirs(SamplerV2(), quench, NUM_SETTINGS, basis_gates=GATES)
    yield Row(f"Ideal {name}", ours(quench, None), "Aer SamplerV2", whole, 25)

    fez = FakeFez()
    whole = theirs(Sampler(fez), ghz(), NUM_SETTINGS, backend=fez)
    yield Row("GHZ state on FakeFez", ours(ghz(), fez), "Runtime's local mode", whole, 30)


def print_purities() -> None:
    fez = FakeFez()
    shots, truth = record(ghz(), fez), prepared_state(ghz(), fez).purity().real
    print(f"\n| Purity of GHZ on FakeFez | Estimate | Errors from the simulated {truth:.3f} |")
    print("| --- | --- | --- |")
    for name, options in {
        "raw": {},
        "corrected": {"calibration": True},
        "raw, with the ideal state as control variate": {"theory": ghz()},
        "corrected, with that control variate": {"theory": ghz(), "calibration": True},
    }.items():
        estimate = purity(shots, **options)
        value, stderr = estimate.value, estimate.stderr
        print(f"| {name} | {value:.3f} +/- {stderr:.3f} | {(value - truth) / stderr:+.1f} |")


if __name__ == "__main__":
    print_ratios(rows())
    print_purities()
