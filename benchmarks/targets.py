"""Fidelities from settings chosen for the target, against exact answers at 100 qubits and more.

    python -m benchmarks.targets [--runs 200] [--only WORDS ...]
    python -m benchmarks.targets --timing

Each row is a state near F = 0.6 under one kind of noise. Its standard error should be at most 0.01
where the run has 10,000 shots, and its 95% interval should cover the truth in 92 to 98% of the
runs. The exit status is 1 if a row misses either.
"""

import argparse
import sys
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
from qiskit import QuantumCircuit
from qiskit.result import sampled_expectation_value

import qmlcp
from benchmarks import timing
from benchmarks.stim_device import (
    Preparation,
    Rng,
    ghz_shots,
    on_all,
    parity_scan,
    with_damping,
    with_pauli_errors,
)
from qmlcp.estimators import as_target
from qmlcp.records import LocalSettings, Record, Settings, arrays

SHOTS, STDERR, COVERAGE = 10_000, 0.01, (0.92, 0.98)


class Noise(NamedTuple):
    """The true fidelity, and the bits for some settings, which may be made from the ideal ones."""

    truth: float
    bits: Callable[[np.ndarray, LocalSettings], np.ndarray]


class Family(NamedTuple):
    """A target whose runs share their settings and ideal bits among several kinds of noise."""

    circuit: QuantumCircuit
    ideal: Callable[[], tuple[np.ndarray, LocalSettings]]
    noises: dict[str, Noise]


def scheduled(
    circuit: QuantumCircuit, device: Preparation | None, total_shots: int, rng: Rng
) -> Callable[[], tuple[np.ndarray, LocalSettings]]:
    """Without a ``device``, the ideal bits are only a shape."""
    schedule = qmlcp.schedule(circuit)

    def ideal() -> tuple[np.ndarray, LocalSettings]:
        settings, count = schedule.draw(total_shots, rng)
        if device is None:
            return np.empty((len(settings), count, 0)), settings
        return device.shots(settings, count, rng), settings

    return ideal


def simulated(noisy: QuantumCircuit, ideal: QuantumCircuit, rng: Rng) -> Noise:
    """Any error that is a gate, as a matrix product state."""
    state = as_target(noisy)

    def bits(like: np.ndarray, settings: LocalSettings) -> np.ndarray:
        words = state.sample(settings.axes, like.shape[1], rng)
        return arrays.unpack(words, state.num_qubits).reshape(*like.shape[:2], -1)

    return Noise(state.overlap(as_target(ideal)), bits)


def depolarising(device: Preparation, error: float, rng: Rng) -> Noise:
    noisy = device.depolarised(error)
    return Noise(device.fidelity(noisy), partial(with_pauli_errors, noisy=noisy, rng=rng))


def damping(device: Preparation, decay: float, rng: Rng) -> Noise:
    """No two stabilizers of a graph state differ only in Z, so the twirled channel has its F."""
    if device.gate == "cx":
        truth = (1 + (1 - decay) ** (device.size / 2)) ** 2 / 4
    else:
        chances = decay / 4, decay / 4, (1 - np.sqrt(1 - decay)) / 2 - decay / 4
        twirled = on_all(f"PAULI_CHANNEL_1({', '.join(map(str, chances))})", device.size)
        truth = device.fidelity(device.ideal + twirled)
    return Noise(truth, partial(with_damping, decay=decay, rng=rng))


def turned(circuit: QuantumCircuit, gate: str, angle: float) -> QuantumCircuit:
    """With a rotation of every qubit at its end."""
    result = circuit.copy()
    getattr(result, gate)(angle, range(circuit.num_qubits))
    return result


def ghz(rng: Rng) -> Family:
    device = Preparation.ghz(100)
    noises = {
        "depolarising": depolarising(device, 0.0055, rng),
        "over-rotation": simulated(turned(device.circuit, "rz", 0.0137), device.circuit, rng),
        "amplitude damping": damping(device, 0.012, rng),
    }
    return Family(device.circuit, scheduled(device.circuit, device, SHOTS, rng), noises)


def cluster(rng: Rng) -> Family:
    device, too_far = Preparation.cluster(100), QuantumCircuit(100)
    too_far.h(range(100))
    too_far.cp(np.pi + 0.128, *zip(*device.edges, strict=True))
    noises = {
        "depolarising": depolarising(device, 0.0052, rng),
        "over-rotation": simulated(too_far, device.circuit, rng),
        "amplitude damping": damping(device, 0.0102, rng),
    }
    return Family(device.circuit, scheduled(device.circuit, device, SHOTS, rng), noises)


def heavy_hex(rng: Rng) -> Family:
    """Rz(a) on a graph state gives each stabilizer the value that Z errors of sin^2(a / 2) give."""
    device, chance = Preparation.heavy_hex(), np.sin(0.114 / 2) ** 2
    dephased = device.ideal + on_all(f"Z_ERROR({chance})", 156)
    noises = {
        "depolarising": depolarising(device, 0.0029, rng),
        "over-rotation, twirled": Noise(
            (1 - chance) ** 156, partial(with_pauli_errors, noisy=dephased, rng=rng)
        ),
        "amplitude damping": damping(device, 0.0065, rng),
    }
    return Family(device.circuit, scheduled(device.circuit, device, SHOTS, rng), noises)


def parity(rng: Rng) -> Family:
    """101 phases and 49 settings in Z, of 66 shots each."""
    settings = Settings.from_unitaries(parity_scan(100, np.pi * np.arange(101) / 101, 49))
    options = {"coherence": 0.75 * np.exp(0.6j), "flip": 0.003}
    noise = Noise(
        0.997**100 * (1 + options["coherence"].real) / 2,
        lambda like, settings: ghz_shots(settings, 66, rng, **options),
    )
    return Family(Preparation.ghz(100).circuit, lambda: (np.empty(0), settings), {"mixed": noise})


def over_rotated(circuit: QuantumCircuit, angle: float, total_shots: int, rng: Rng) -> Family:
    noise = simulated(turned(circuit, "ry", angle), circuit, rng)
    return Family(circuit, scheduled(circuit, None, total_shots, rng), {"over-rotation": noise})


def with_t_gates(size: int, count: int) -> QuantumCircuit:
    circuit = Preparation.cluster(size).circuit
    circuit.t(np.linspace(0, size - 1, count, dtype=int).tolist())
    circuit.cx(range(0, size - 1, 2), range(1, size, 2))
    circuit.cz(0, 1)
    return circuit


def w_state(size: int) -> QuantumCircuit:
    circuit = QuantumCircuit(size)
    circuit.x(0)
    for q in range(size - 1):
        circuit.cry(2 * np.arccos((size - q) ** -0.5), q, q + 1)
        circuit.cx(q + 1, q)
    return circuit


FAMILIES: dict[str, Callable[[Rng], Family]] = {
    "GHZ-100": ghz,
    "cluster-100": cluster,
    "heavy-hex-156": heavy_hex,
    "GHZ-100, parity scan": parity,
    "cluster-100 behind Rx(1)": partial(
        over_rotated, turned(Preparation.cluster(100).circuit, "rx", 1), 0.143, SHOTS
    ),
    "40 qubits, 4 T gates": partial(over_rotated, with_t_gates(40, 4), 0.22, 2 * SHOTS),
    "W-12": partial(over_rotated, w_state(12), 0.24, 4 * SHOTS),
}


def rows(name: str, runs: int) -> Iterator[tuple[str, bool]]:
    """The lines of a family in the table, and whether each meets its targets."""
    family = FAMILIES[name](np.random.default_rng(list(name.encode())))
    target, found = as_target(family.circuit), {kind: [] for kind in family.noises}
    for _ in range(runs):
        ideal, settings = family.ideal()
        for kind, noise in family.noises.items():
            record = Record(noise.bits(ideal, settings), settings)
            estimate = qmlcp.fidelity(record, target)
            found[kind].append((estimate.value, estimate.stderr, *estimate.interval()))
    for kind, (truth, _) in family.noises.items():
        values, stderrs, lows, highs = np.transpose(found[kind])
        covered, scatter = np.mean((lows <= truth) & (truth <= highs)), values.std(ddof=1)
        precise = max(scatter, stderrs.mean()) <= STDERR or record.total_shots > SHOTS
        figures = (f"{x:.4f}" for x in (truth, values.mean(), scatter, stderrs.mean()))
        cells = name, kind, f"{record.total_shots:,}", *figures, f"{covered:.1%}"
        yield f"| {' | '.join(cells)} |", precise and COVERAGE[0] <= covered <= COVERAGE[1]


def timings() -> Iterator[timing.Row]:
    """Against the same sum with Qiskit's tools, which gives no interval and checks nothing."""
    device, rng = Preparation.heavy_hex(), np.random.default_rng(0)
    bits, settings = scheduled(device.circuit, device, 10 * SHOTS, rng)()
    record, target = Record(bits, settings), as_target(device.circuit)
    labels = ["".join(row[::-1]) for row in np.where(settings.supports, "Z", "I")]
    keys = [["".join(shot[::-1]) for shot in np.where(shots, "1", "0")] for shots in bits]
    counts = [dict.fromkeys(shots, 1) for shots in keys]

    def peer() -> float:
        means = [*map(sampled_expectation_value, counts, labels)]
        return settings.values @ means / len(means)

    assert abs(peer() - qmlcp.fidelity(record, target).value) < 1e-9
    ours = timing.seconds(lambda: qmlcp.fidelity(record, target))
    job = "fidelity of 156 qubits from 100,000 shots"
    yield timing.Row(job, ours, "Qiskit's sampled_expectation_value", timing.seconds(peer), 2)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--only", nargs="+", default=[""], help="words in the names of the states")
    parser.add_argument("--timing", action="store_true", help="only time the estimator")
    options = parser.parse_args()
    if options.timing:
        return timing.print_ratios(timings())
    print("| State | Noise | Shots | Truth | Mean | Scatter | Standard error | Coverage |")
    print("| --- " * 8 + "|")
    missed = False
    for name in FAMILIES:
        if any(word in name for word in options.only):
            for line, met in rows(name, options.runs):
                print(line + ("" if met else " missed"), flush=True)
                missed |= not met
    sys.exit(missed)


if __name__ == "__main__":
    main()
