"""The estimators against qurrium and PennyLane on the same arrays, and at ten times the settings.

    python -m venv ../peers && ../peers/bin/pip install -r benchmarks/peers.txt
    python benchmarks/estimators.py --peers ../peers

qmlcp's times include building the Record from the arrays, checking it, and the standard errors.
The peers' values must agree with qmlcp's. Without --peers, only the scaling is measured.
"""

import argparse
import json
import resource
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from qiskit.quantum_info import SparsePauliOp, random_statevector
from timing import Row, print_ratios, seconds

import qmlcp
from qmlcp import Estimate, Record
from qmlcp.records import Settings
from qmlcp.states.sampler import sample

JOBS = {
    "all": ("all 1023 purities, 10 qubits, 500 x 150", "qurrium", 2000),
    "purity": ("one purity, 10 qubits, 500 x 150", "qurrium", 30),
    "overlap": ("one overlap, 10 qubits, 500 x 150", "qurrium", 30),
    "wide": ("one purity, 20 qubits, 200 x 500", "qurrium", 50),
    "paulis": ("1000 Paulis, 100,000 snapshots of 50 qubits", "PennyLane", 500),
}


def make_arrays(scale: int) -> dict[str, np.ndarray]:
    """A random state of 10 qubits measured twice; uniform bits stand in for the wider ones."""
    rng = np.random.default_rng(0)
    state, settings = (
        random_statevector(1024, seed=0).data,
        Settings.draw("cue", 500 * scale, 10, 0),
    )
    shots = np.full(len(settings), 150)
    arrays = {
        name: Record.from_words(sample(state, settings.axes, 150, rng), shots, 10).bits
        for name in ("first", "second")
    }
    strings = np.zeros((1000, 50), np.uint8)
    for row in strings:
        qubits = rng.choice(50, rng.integers(1, 5), replace=False)
        row[qubits] = rng.integers(1, 4, len(qubits))
    return arrays | {
        "wide": rng.integers(2, size=(200 * scale, 500, 20), dtype=np.int8),
        "snapshots": rng.integers(2, size=(100_000 * scale, 50), dtype=np.int8),
        "bases": rng.integers(3, size=(100_000 * scale, 50), dtype=np.int8),
        "strings": strings,
    }


def our_jobs(arrays: dict[str, np.ndarray]) -> dict[str, Callable[[], Estimate]]:
    first, second = arrays["first"], arrays["second"]
    operators = [SparsePauliOp("".join("IXYZ"[p] for p in row[::-1])) for row in arrays["strings"]]
    return {
        "all": lambda: qmlcp.purities(Record(first), "all"),
        "purity": lambda: qmlcp.purity(Record(first)),
        "overlap": lambda: qmlcp.overlap(Record(first), Record(second)),
        "wide": lambda: qmlcp.purity(Record(arrays["wide"])),
        "paulis": lambda: qmlcp.expectation(
            Record.from_paulis(arrays["snapshots"], arrays["bases"]), operators
        ),
    }


def as_the_peer_has_it(job: str, value: Any, arrays: dict[str, np.ndarray]) -> Any:
    """qurrium's purities also pair each shot with itself, which adds a known bias. PennyLane
    divides by the shots that are expected to measure a string, and qmlcp by those that do.
    """
    if job == "paulis":
        bases, strings = arrays["bases"], arrays["strings"]
        shares = [(bases[:, row > 0] == row[row > 0] - 1).all(axis=1).mean() for row in strings]
        return value * shares * 3.0 ** np.count_nonzero(strings, axis=1)
    sizes = {
        "all": (np.bitwise_count(np.arange(1, 1024)), 150),
        "purity": (10, 150),
        "wide": (20, 500),
    }
    if job not in sizes:
        return value
    width, shots = sizes[job]
    return (value * (shots - 1) + 2.0**width) / shots


def run_peers(environment: Path, arrays: dict[str, Any]) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "arrays.npz")
        np.savez(path, **arrays)
        command = [environment / "bin/python", Path(__file__).with_name("peers.py"), path]
        return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--peers", type=Path, help="the virtual environment that holds the peers")
    environment = parser.parse_args().peers
    arrays = make_arrays(1)
    jobs = our_jobs(arrays)
    times = {name: seconds(job, 10) for name, job in jobs.items()}
    if environment is not None:
        theirs, rows = run_peers(environment, arrays), []
        for name, (title, peer, target) in JOBS.items():
            ours = as_the_peer_has_it(name, jobs[name]().value, arrays)
            np.testing.assert_allclose(ours, theirs[name]["values"], 1e-6, 1e-9, err_msg=title)
            rows.append(Row(title, times[name], peer, theirs[name]["seconds"], target))
        print_ratios(rows)
    print("\n| Job | Time | At ten times the settings | Factor |\n| --- | --- | --- | --- |")
    for name, job in our_jobs(make_arrays(10)).items():
        small, large = 1e3 * times[name], 1e3 * seconds(job, 3)
        print(f"| {JOBS[name][0]} | {small:.3g} ms | {large:.3g} ms | {large / small:.1f} |")
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(f"\nPeak memory of the whole process, with all the arrays: {peak:,.0f} MB")


if __name__ == "__main__":
    main()
