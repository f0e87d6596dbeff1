"""``qmlcp warmup``."""

from functools import partial


def command() -> None:
    """Compile the numerical kernels now, so that no later command has to wait for them."""
    import numpy as np
    from qiskit import QuantumCircuit
    from qiskit.quantum_info import SparsePauliOp

    import qmlcp
    from qmlcp.simulation import Noise, XYChain, evolve

    measure = partial(qmlcp.measure, num_settings=40, num_shots=30, seed=0)
    # A small job of each kind compiles the kernels for just the types that large ones use.
    for width, ensemble in [(4, "pauli"), (10, "cue"), (24, "cue"), (24, "target")]:
        circuit = QuantumCircuit(width)
        circuit.ry(np.pi / 2 if ensemble == "target" else 1, circuit.qubits)
        circuit.cz(circuit.qubits[:-1], circuit.qubits[1:])
        for backend in ("aer", "fake_fez"):
            record = measure(circuit, backend, ensemble=ensemble)
        qmlcp.certify(record, target=circuit)

    deep = QuantumCircuit(11)
    for angle in range(1, 5):
        deep.ry(angle, deep.qubits)
        deep.cz(deep.qubits[:-1], deep.qubits[1:])
    measure(deep, "fake_fez")

    chain, times = XYChain.power_law(4, 420, 1.24), [1e-3, 2e-3]
    states = evolve(chain, times, noise=Noise(flip_rate=1, decay_rate=1))
    records = [state.measure(num_settings=40, num_shots=30, seed=0) for state in states]
    qmlcp.fit(records, times, chain, free=["scale"])

    energy = SparsePauliOp(["IIXX", "IIYY", "IZZI", "XXII"])
    for schedule in (qmlcp.schedule(energy), qmlcp.schedule(energy, depth=1, noise=0.01)):
        record = qmlcp.measure(QuantumCircuit(4), ensemble=schedule, total_shots=1000, seed=0)
        qmlcp.expectation(record, energy)
    design = qmlcp.design_shadow([(0, 1), (1, 2), (2, 3)], 4)
    qmlcp.expectation(measure(QuantumCircuit(4), ensemble=design), energy)
    qmlcp.expectation(measure(QuantumCircuit(4)), energy)
