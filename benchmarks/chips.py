"""Shallow circuits on a whole chip, against the exact answers of matrix product operators.

    python -m benchmarks.chips [--runs 200] [--only coverage chosen planted timing]

"coverage" takes kicked Ising on 96 qubits from 500 x 150 Haar settings, under three noises.
"chosen" repeats one step in Pauli bases, random or favouring X and Z. "planted" hides one gate
of 10% error among 99 of 0.5%. "timing" needs a quiet machine, and takes under a minute.
"""

import argparse
import time
import tracemalloc
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from qiskit import QuantumCircuit
from qiskit.quantum_info import Statevector

import qmlcp
from benchmarks.shallow_chains import Noise, bonds, graph_state, kicked_ising, measured, tiled_bases
from benchmarks.stim_device import Preparation, with_pauli_errors
from qmlcp.estimators import as_target
from qmlcp.estimators.wide.error_maps import error_map
from qmlcp.records import Estimate, Record, Settings

CHAIN = bonds(range(96))
SHORT = {"assume": "short-range"}

# By the number of steps. Each brings the fidelity to between 0.5 and 0.6.
NOISES = {
    1: {
        "depolarising": Noise(pauli=0.0075),
        "over-rotation": Noise(over=0.08),
        "damping": Noise(damping=0.03),
    },
    2: {
        "depolarising": Noise(pauli=0.00375),
        "over-rotation": Noise(over=0.057),
        "damping": Noise(damping=0.014),
    },
}


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def heading(*titles: str) -> None:
    print()
    row(*titles)
    row(*["---"] * len(titles))


def summary(found: list[Estimate], truth: float) -> list[str]:
    """The truth, the mean, the scatter, the mean error, and how many intervals hold the truth."""
    given = [each for each in found if np.isfinite(each.value)]
    values, errors = np.array([[each.value, each.stderr] for each in given]).T
    held = sum(each.interval()[0] <= truth <= each.interval()[1] for each in given)
    figures = truth, values.mean(), values.std(ddof=1), errors.mean()
    return [*(f"{x:.3f}" for x in figures), f"{held} of {len(given)}", str(len(found) - len(given))]


_COLUMNS = "Exact", "Mean", "Scatter", "Standard error", "Covered", "Withheld"


def coverage(runs: int) -> None:
    heading("Steps", "Noise", "Quantity", *_COLUMNS)
    for steps, noises in NOISES.items():
        target = as_target(kicked_ising(CHAIN, steps))
        for index, (name, noise) in enumerate(noises.items()):
            device, fidelities, purities = as_target(kicked_ising(CHAIN, steps, noise)), [], []
            for run in range(runs):
                rng = np.random.default_rng([steps, index, run])
                record = measured(device, Settings.draw("cue", 500, 96, rng), 150, rng)
                fidelities.append(qmlcp.fidelity(record, target, **SHORT))
                purities.append(qmlcp.purity(record, theory=target, **SHORT))
            row(steps, name, "fidelity", *summary(fidelities, device.overlap(target)))
            row(steps, name, "purity", *summary(purities, device.purity()))


def chosen(runs: int) -> None:
    """Every pattern of five bases occurs, and half of the shots go to Z with X on every other."""
    heading("Settings", *_COLUMNS)
    target = as_target(kicked_ising(CHAIN, 1))
    device = as_target(kicked_ising(CHAIN, 1, NOISES[1]["depolarising"]))
    favoured = np.tile([[0, 2], [2, 0], [2, 2]], (86, 48))[:257]
    kinds: dict[str, Callable] = {
        "random Pauli": partial(Settings.draw, "pauli", 500, 96),
        "chosen": lambda rng: Settings.from_bases(np.r_[tiled_bases(96, 5), favoured]),
    }
    for name, choose in kinds.items():
        rngs = (np.random.default_rng([3, run]) for run in range(runs))
        records = (measured(device, choose(rng), 150, rng) for rng in rngs)
        found = [qmlcp.fidelity(record, target, **SHORT) for record in records]
        row(name, *summary(found, device.overlap(target)))


def planted(runs: int) -> None:
    """The cluster state, from 10,000 shots. The bad gate is another one in each run."""
    heading("Settings", "The top of the map is within one qubit of the gate", "The gate is named")
    cluster, pairs = Preparation.cluster(100), bonds(range(100))
    target = as_target(graph_state(pairs))
    schedule = qmlcp.schedule(target)
    kinds: dict[str, Callable] = {
        "chosen for the target": lambda rng: schedule.draw(10_000, rng),
        "random Pauli": lambda rng: (Settings.draw("pauli", 500, 100, rng), 20),
    }
    for name, choose in kinds.items():
        on_top = named = 0
        for run in range(runs):
            rng = np.random.default_rng([4, run])
            bad, (settings, count) = pairs[rng.integers(len(pairs))], choose(rng)
            noisy = cluster.ideal[:1]
            for pair in pairs:
                noisy.append("CZ", pair)
                noisy.append("DEPOLARIZE2", pair, 0.1 if pair == bad else 0.005)
            bits = with_pauli_errors(cluster.shots(settings, count, rng), settings, noisy, rng)
            found = error_map(Record(bits, settings), target, None)
            on_top += bad[0] - 1 <= found.errors.value.argmax() <= bad[1] + 1
            named += found.suspect(0.95) == bad
        row(name, f"{on_top} of {runs}", f"{named} of {runs}")


def _timed_jobs() -> Iterator[tuple[str, Record, QuantumCircuit | np.ndarray, tuple[str, ...]]]:
    def record_of(circuit: QuantumCircuit) -> Record:
        rng = np.random.default_rng(0)
        settings = Settings.draw("cue", 500, circuit.num_qubits, rng)
        return measured(as_target(circuit), settings, 150, rng)

    for size, steps in (26, 1), (50, 1), (100, 1), (200, 1), (100, 2):
        circuit = kicked_ising(bonds(range(size)), steps)
        name, record = f"kicked Ising, {size} qubits, depth {steps}", record_of(circuit)
        yield name, record, circuit, ("short-range",)
    yield f"{name}, nothing assumed", record[:], circuit, ()
    circuit = graph_state(bonds(range(100)))
    yield "cluster, 100 qubits", record_of(circuit), circuit, ("short-range",)
    circuit = kicked_ising(bonds(range(20)), 3)
    yield "a vector of 20 qubits", record_of(circuit), Statevector(circuit).data, ()


def timing(runs: int) -> None:
    """The first row also loads the code."""
    heading("Certificate from 500 x 150", "Seconds")
    jobs = {}
    for name, record, target, assume in _timed_jobs():
        options = {"target": target, "min_fidelity": 0.5, "assume": assume, "model": None}
        jobs[name] = lambda r=record, o=options: qmlcp.certify(r[:], **o).to_json()
        start = time.perf_counter()
        jobs[name]()
        row(name, f"{time.perf_counter() - start:.1f}")
    tracemalloc.start()
    jobs["kicked Ising, 100 qubits, depth 2"]()
    print(
        f"\nTwo steps on 100 qubits allocate at most {tracemalloc.get_traced_memory()[1] >> 20} MB."
    )


def main() -> None:
    parts = {part.__name__: part for part in (coverage, chosen, planted, timing)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    options = parser.parse_args()
    for name in options.only:
        parts[name](options.runs)


if __name__ == "__main__":
    main()
