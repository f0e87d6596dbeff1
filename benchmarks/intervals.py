"""How often each estimator's 95% interval covers the truth, over seeded experiments.

    python benchmarks/intervals.py [--trials 500] [--cases 0 3]

A cell is marked "!" below 92%, and "+" above 98%, where the interval is wider than it had to be.
With 500 trials a cell has a standard error of 1 point. The share of unresolved values follows in
brackets; their intervals count like any other. The exit status is 1 if any cell is marked "!".
"""

import argparse
import sys
from collections import defaultdict
from collections.abc import Iterator
from functools import reduce
from typing import NamedTuple

import numpy as np
from qiskit.quantum_info import (
    DensityMatrix,
    SparsePauliOp,
    partial_trace,
    random_density_matrix,
    random_statevector,
)

from qmlcp import estimators as est
from qmlcp.records import Estimate, Record, Settings
from qmlcp.states.sampler import sample

SHRINK = 0.9


class Case(NamedTuple):
    """One kind of experiment. The ensemble "complete" is all 3^N Pauli bases."""

    state: str
    num_qubits: int
    ensemble: str
    num_settings: int
    num_shots: int


CASES = [
    *(
        Case(state, *size)
        for size in [(2, "cue", 50, 100), (3, "pauli", 200, 50), (4, "cue", 200, 50)]
        for state in ("pure", "mixed", "ghz")
    ),
    Case("ghz", 2, "pauli", 50, 100),
    Case("mixed", 2, "pauli", 2000, 1),
    Case("pure", 3, "complete", 27, 16),
    Case("ghz", 8, "cue", 50, 100),
    Case("product", 8, "cue", 50, 100),
    Case("ghz", 6, "pauli", 50, 100),
    Case("ghz", 4, "cue", 50, 100),
    Case("mixed", 6, "cue", 50, 20),
]


def make_state(name: str, num_qubits: int) -> DensityMatrix:
    if name == "pure":
        return DensityMatrix(random_statevector(2**num_qubits, seed=1))
    if name == "mixed":
        return random_density_matrix(2**num_qubits, rank=3, seed=2)
    vector = np.zeros(2**num_qubits)
    vector[[0, -1] if name == "ghz" else [0]] = 1
    return DensityMatrix(vector / np.linalg.norm(vector))


class Study:
    """The states and exact values of one case."""

    def __init__(self, case: Case) -> None:
        self.case, size = case, case.num_qubits
        state = make_state(case.state, size)
        rho = state.data
        # The second device is the first with a phase flip on qubit 0, three times in ten.
        flip = SparsePauliOp("I" * (size - 1) + "Z").to_matrix()
        sigma = 0.7 * rho + 0.3 * flip @ rho @ flip
        pure = np.linalg.eigh(rho)[1][:, -1]
        self.first, self.second, self.pure = map(est.as_target, (rho, sigma, pure))
        self.zero = est.as_target(np.eye(2**size)[0])
        terms = [("ZZ", [0, 1], 1), ("XX", [0, 1], 0.5), ("Z", [0], -0.3), ("Y", [1], 0.4)]
        self.observables = [
            SparsePauliOp.from_sparse_list(chosen, size) for chosen in (terms[:1], terms)
        ]
        means = [state.expectation_value(o).real for o in self.observables]
        p0, p1, p01, whole = self.first.purities([[0], [1], [0, 1], None])
        overlap = np.vdot(rho, sigma).real
        pair = partial_trace(state, range(2, size)) if size > 2 else state
        transposed = pair.partial_transpose([0]).data
        self.truth = {
            "purity": whole,
            "entropy, 1 qubit": -np.log2(p0),
            "mutual information": np.log2(p01 / p0 / p1),
            "purity, theory": whole,
            "purity, corrected": whole,
            "overlap": overlap,
            "F_max": overlap / whole,
            "F_max, target": overlap / whole,
            "fidelity": (pure.conj() @ rho @ pure).real,
            "fidelity, theory": (pure.conj() @ sigma @ pure).real,
            "ZZ": means[0],
            "Hamiltonian": means[1],
            "median of means": means[1],
            "density matrix": pair.data[0, 3].real,
            "p3-PPT": p01**2 - np.trace(reduce(np.matmul, [transposed] * 3)).real,
        }

    def trial(self, rng: np.random.Generator) -> Iterator[tuple[str, Estimate]]:
        """Every estimator, on one experiment."""
        _, size, ensemble, num_settings, num_shots = self.case
        if ensemble == "complete":
            settings = Settings.from_bases(list(np.ndindex((3,) * size)))
        else:
            settings = Settings.draw(ensemble, num_settings, size, rng)

        def measure(state: est.State, shrink: float = 1, chosen: Settings = settings) -> Record:
            words = sample(state.reduced(range(size)), shrink * chosen.axes, num_shots, rng)
            return Record.from_words(words, [num_shots] * len(chosen), size, chosen)

        a, b = measure(self.first), measure(self.second)
        both = est.purities(a, [None, [0]])
        yield "purity", both[0]
        yield "entropy, 1 qubit", est.entropy_of(both[1])
        yield "overlap", est.overlap(a, b)
        yield "F_max", est.max_fidelity(a, b)
        yield "fidelity", est.fidelity(a, self.pure)
        if size <= 6:
            yield "F_max, target", est.max_fidelity(a, self.second)
        if num_shots > 1 and ensemble != "complete":
            yield "purity, theory", est.purity(a, theory=self.pure)
            yield "fidelity, theory", est.fidelity(b, self.pure, theory=self.pure)
        if size > 4:
            return
        if num_settings == 50:
            zero = measure(self.zero, SHRINK, Settings.draw(ensemble, 40, size, rng))
            yield "purity, corrected", est.purity(measure(self.first, SHRINK), calibration=zero)
        means = est.expectation(a, self.observables)
        yield "ZZ", means[0]
        yield "Hamiltonian", means[1]
        yield "median of means", est.expectation(a, self.observables[1], median_of_means=5)
        yield "mutual information", est.mutual_information(a, [0], [1])
        yield "density matrix", est.density_matrix(a, [0, 1]).real[0, 3]
        yield "p3-PPT", est.ppt_violation(a, [0], [1])


def coverage(case: Case, trials: int) -> dict[str, np.ndarray]:
    """For each estimator: the shares of intervals above the truth, below it, and unresolved."""
    study, outcomes = Study(case), defaultdict(list)
    for seed in range(trials):
        for name, estimate in study.trial(np.random.default_rng([seed, *case[3:]])):
            (low, high), truth = estimate.interval(0.95), study.truth[name]
            outcomes[name].append((low > truth + 1e-9, high < truth - 1e-9, not estimate.resolved))
    return {name: np.mean(rows, axis=0) for name, rows in outcomes.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=500)
    parser.add_argument("--cases", type=int, nargs="+", default=range(len(CASES)))
    options = parser.parse_args()
    names = list(Study(CASES[0]).truth)
    print("| State | Settings x shots |", " | ".join(names), "|")
    print("| --- " * (len(names) + 2) + "|")
    shares = []
    for case in (CASES[index] for index in options.cases):
        cells = dict.fromkeys(names, "")
        for name, (above, below, unresolved) in coverage(case, options.trials).items():
            shares.append(round(100 * float(1 - above - below), 1))
            cells[name] = f"{shares[-1]}" + "!" * (shares[-1] < 92) + "+" * (shares[-1] > 98)
            cells[name] += f" ({unresolved:.0%})" * bool(unresolved >= 0.005)
        size = f"{case.num_settings} x {case.num_shots}, {case.ensemble}"
        row = [f"{case.state}, {case.num_qubits}", size, *cells.values()]
        print("|", " | ".join(row), "|", flush=True)
    under, over = sum(s < 92 for s in shares), sum(s > 98 for s in shares)
    print(f"\n{len(shares)} cells: {under} below 92%, {over} above 98%, lowest {min(shares)}%")
    sys.exit(under > 0)


if __name__ == "__main__":
    main()
