"""Certify a GHZ state on an IBM device, through the account that Qiskit has saved.

    python hardware/ghz_on_ibm.py              # the account's least busy device; asks first
    python hardware/ghz_on_ibm.py ibm_fez      # a device of your choice
    python hardware/ghz_on_ibm.py fake_fez     # a free rehearsal on this machine

The circuit has four two-qubit gates in three layers on a line, which today's devices run well.
If the script is stopped, the `qmlcp resume` command that it prints finishes the run.
"""

import argparse
import sys
import time

from qiskit import QuantumCircuit
from qiskit.exceptions import QiskitError

import qmlcp
from qmlcp.hardware import RunStopped, prepare_run

NUM_QUBITS = 5


def ghz() -> QuantumCircuit:
    """Grow the state outwards from the middle of the line."""
    circuit = QuantumCircuit(NUM_QUBITS, name="ghz")
    middle = NUM_QUBITS // 2
    circuit.h(middle)
    for qubit in range(middle, 0, -1):
        circuit.cx(qubit, qubit - 1)
    for qubit in range(middle, NUM_QUBITS - 1):
        circuit.cx(qubit, qubit + 1)
    return circuit


def least_busy():
    from qiskit_ibm_runtime import QiskitRuntimeService

    return QiskitRuntimeService().least_busy(min_num_qubits=NUM_QUBITS, operational=True)


def main(backend: str | None) -> None:
    circuit = ghz()
    run = prepare_run(circuit, backend or least_busy(), num_settings=400, num_shots=100)
    print(run.cost)
    if run.paid and input("Submit? [y/N] ").strip().lower() not in ("y", "yes"):
        sys.exit("Nothing was submitted.")
    record = run.execute()
    path = f"ghz-{run.device.name}-{time.strftime('%Y%m%d-%H%M%S')}.npz"
    record.save(path)
    print("physical qubits:", record.provenance["physical_qubits"])
    print("purity:         ", qmlcp.purity(record, calibration=True))
    print("fidelity to GHZ:", qmlcp.fidelity(record, circuit, calibration=True))
    print(f"For the full certificate: qmlcp certify {path}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("backend", nargs="?", help="by default, the least busy device")
    try:
        main(parser.parse_args().backend)
    except (qmlcp.InputError, RunStopped, QiskitError, EOFError) as error:
        sys.exit(str(error))
