"""Small recipes, and ways to look at their data."""

import numpy as np

from qmlcp.models.datasets import DataRecipe, generate

CHAIN = {"name": "chain", "coupling": 400, "alpha": 1.2, "disorder": 2, "times": [0.001, 0.004]}


def recipe(*classes, **options):
    sizes = {"num_qubits": 4, "num_settings": 4, "num_shots": 10}
    return DataRecipe.checked(sizes | {"classes": classes or [CHAIN]} | options)


def only_shard(folder, *classes, **options):
    (shard,) = generate(recipe(*classes, **options), folder, num_workers=1)
    return shard


def prefix_overlaps(a, b):
    """Tr(rho_A sigma_A) of two Qiskit states, by partial traces."""
    from qiskit.quantum_info import partial_trace

    rests = [range(size, a.num_qubits) for size in range(1, a.num_qubits + 1)]
    return np.array(
        [
            np.vdot(partial_trace(a, list(r)).data, partial_trace(b, list(r)).data).real
            for r in rests
        ]
    )


def contents(folder):
    """Every array of every shard, as bytes."""
    result = {}
    for path in sorted(folder.glob("shard-*.npz")):
        with np.load(path) as arrays:
            result[path.name] = {name: array.tobytes() for name, array in arrays.items()}
    return result
