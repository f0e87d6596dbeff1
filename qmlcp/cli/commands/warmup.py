"""``qmlcp warmup``."""


def command() -> None:
    """Compile the numerical kernels now, so that no later command has to wait for them."""
    import numpy as np
    from qiskit import QuantumCircuit
    from qiskit.quantum_info import SparsePauliOp

    import qmlcp
    from qmlcp.simulation import Noise, XYChain, evolve

    size = {"num_settings": 40, "num_shots": 30, "seed": 0}
    # A small job of each kind compiles the kernels for just the types that large ones use.
    for width, ensemble in [(4, "pauli"), (10, "cue"), (24, "cue"), (24, "target")]:
        circuit = QuantumCircuit(width)
        circuit.ry(np.pi / 2 if ensemble == "target" else 1, circuit.qubits)
        circuit.cz(circuit.qubits[:-1], circuit.qubits[1:])
        for backend in ("aer", "fake_fez"):
            record = qmlcp.measure(circuit, backend, ensemble=ensemble, **size)
        qmlcp.certify(record, target=circuit)

    deep = QuantumCircuit(11)
    for angle in range(1, 5):
        deep.ry(angle, deep.qubits)
        deep.cz(deep.qubits[:-1], deep.qubits[1:])
    qmlcp.measure(deep, "fake_fez", **size)

    chain, times = XYChain.power_law(4, 420, 1.24), [1e-3, 2e-3]
    states = evolve(chain, times, noise=Noise(flip_rate=1, decay_rate=1))
    qmlcp.fit([state.measure(**size) for state in states], times, chain, free=["scale"])

    energy = SparsePauliOp(["IIXX", "IIYY", "IZZI", "XXII"])
    for ensemble in (qmlcp.schedule(energy), qmlcp.schedule(energy, depth=1, noise=0.01)):
        record = qmlcp.measure(QuantumCircuit(4), ensemble=ensemble, total_shots=1000, seed=0)
        qmlcp.expectation(record, energy)
    design = qmlcp.design_shadow([(0, 1), (1, 2), (2, 3)], 4)
    for ensemble in (design, "cue"):
        qmlcp.expectation(qmlcp.measure(QuantumCircuit(4), ensemble=ensemble, **size), energy)
