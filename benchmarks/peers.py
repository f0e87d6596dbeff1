"""The peers' side of estimators.py, run by the Python of their own environment.

It reads the arrays from the file named on the command line, and prints each job's time and values
as JSON. Counts and observables are built before the clock starts.
"""

import json
import sys
from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np
import pennylane
from qurry.process.randomized_measure import randomized_entangled_entropy, randomized_overlap_echo
from timing import seconds


def counts_of(bits: np.ndarray) -> list[dict[str, int]]:
    letters = (bits[..., ::-1] + ord("0")).astype(np.uint8)
    return [dict(Counter(shot.tobytes().decode() for shot in setting)) for setting in letters]


def timed(job: Callable[[], Any], repeats: int) -> dict[str, Any]:
    values = []
    time = seconds(lambda: values.append(job()), repeats, warm_up=False)
    return {"seconds": time, "values": np.asarray(values[0], float).tolist()}


def main() -> None:
    arrays = np.load(sys.argv[1])
    first, second, wide = (counts_of(arrays[name]) for name in ("first", "second", "wide"))

    def purity(counts: list[dict[str, int]], qubits: list[int] | None = None) -> float:
        return randomized_entangled_entropy(sum(counts[0].values()), counts, qubits)["purity"]

    subsystems = [[q for q in range(10) if mask >> q & 1] for mask in range(1, 1024)]
    words = [{q: "IXYZ"[p] for q, p in enumerate(row) if p} for row in arrays["strings"]]
    observables = [pennylane.pauli.PauliWord(word).operation() for word in words]
    shadow = pennylane.ClassicalShadow(arrays["snapshots"], arrays["bases"])
    results = {
        "all": timed(lambda: [purity(first, qubits) for qubits in subsystems], 1),
        "purity": timed(lambda: purity(first), 5),
        "overlap": timed(lambda: randomized_overlap_echo(150, first, second)["echo"], 5),
        "wide": timed(lambda: purity(wide), 2),
        # One call for all would hold several gigabytes, and is no faster.
        "paulis": timed(lambda: [shadow.expval(observable) for observable in observables], 1),
    }
    print(json.dumps(results))


if __name__ == "__main__":
    main()
