"""Random chains, and the entropies by which engines are compared."""

import numpy as np
from qiskit.quantum_info import SparsePauliOp

from qmlcp.simulation import HeisenbergChain, Noise, XYChain


def paper_noise(scale=1, **more):
    return Noise(
        preparation_error=0.005,
        flip_rate=0.7 * scale,
        decay_rate=scale / 1.5,
        measurement_shrink=0.981,
        **more,
    )


def long_range(num_qubits, seed=0, disorder=3):
    return XYChain.power_law(num_qubits, 420, 1.24, disorder=disorder, field=300, seed=seed)


def neighbours(num_qubits, seed=0):
    rng = np.random.default_rng(seed)
    fields = rng.uniform(-0.2, 0.6, num_qubits)
    return HeisenbergChain(1 - rng.random(num_qubits - 1), fields, anisotropy=1.5)


def lopsided(num_qubits, reach=2):
    """A complex Hamiltonian with no symmetry, whose terms span up to ``reach`` + 1 qubits."""
    rng = np.random.default_rng(0)
    terms = [
        (paulis, range(first, first + len(paulis)), rng.uniform(-200, 200))
        for paulis in ("Y", "Z", "XX", "ZY", "XZY")
        for first in range(num_qubits - len(paulis) + 1)
        if len(paulis) <= reach + 1
    ]
    return SparsePauliOp.from_sparse_list(terms, num_qubits)


def entropies(states):
    """(times, 2^N), the S2 of every subsystem."""
    return -np.log2([state.subset_purities for state in states])


def prefix_entropies(states):
    return -np.log2([state.prefix_overlaps(state) for state in states])
