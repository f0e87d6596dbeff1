"""``measure`` on deep Ising Trotter circuits on FakeFez: 500 settings of 150 shots.

    OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 python benchmarks/deep_simulation.py [QUBITS:GATES ...]

Times are processor time. qmlcp's includes its transpilation and 125 calibration settings. Aer's
SamplerV2 follows a whole trajectory for each shot, so its time is scaled up from what ten more
shots add to a job of one.
"""

import sys
import time

from qiskit import QuantumCircuit
from qiskit_aer import AerSimulator
from qiskit_aer.primitives import SamplerV2
from timing import duration
from wide_simulation import FEZ, SIZES, bonds

from qmlcp.hardware import measure, prepare_run
from qmlcp.hardware.compilation import joined

CASES = ["11:200", "12:1000", "14:200", "16:200"]


def trotter(num_qubits: int, num_gates: int) -> QuantumCircuit:
    """As many steps as come closest to ``num_gates`` CZ gates, of which a bond takes two."""
    circuit = QuantumCircuit(num_qubits)
    for _ in range(round(num_gates / 2 / (num_qubits - 1))):
        circuit.rx(0.9, circuit.qubits)
        circuit.rzz(0.7, *zip(*bonds(num_qubits), strict=True))
    return circuit


def aers(circuit: QuantumCircuit) -> float:
    run = prepare_run(circuit, FEZ, **SIZES)
    readout, noise = run.plan.readouts[0], run.device.noise_on(run.plan.circuits)
    pub = joined(run.plan.preparation.circuit, readout.placed), readout.values[0]
    sampler = SamplerV2.from_backend(AerSimulator(method="statevector", noise_model=noise))
    times = [time.process_time()]
    for num_shots in (1, 11):
        sampler.run([pub], shots=num_shots).result()
        times.append(time.process_time())
    more = times[2] - 2 * times[1] + times[0]
    return more / 10 * SIZES["num_settings"] * SIZES["num_shots"]


if __name__ == "__main__":
    for width, count in ((11, 200), (15, 200)):
        measure(trotter(width, count), FEZ, num_settings=1, num_shots=1)
    print("| Qubits | CZ gates | Engine | qmlcp | Aer's SamplerV2 |\n" + "| --- " * 5 + "|")
    for case in sys.argv[1:] or CASES:
        circuit, start = trotter(*map(int, case.split(":"))), time.process_time()
        found = measure(circuit, FEZ, **SIZES).provenance
        ours, theirs = duration(time.process_time() - start), f"{aers(circuit) / 3600:.1f} h"
        cells = circuit.num_qubits, found["two_qubit_gates"], found["engine"], ours, theirs
        print("|", " | ".join(map(str, cells)), "|", flush=True)
