"""The cells of ``benchmarks.verdicts`` whose settings are chosen for a wide target."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import stim

import qmlcp
from benchmarks.stim_device import (
    Preparation,
    Rng,
    ghz_shots,
    on_all,
    parity_scan,
    with_damping,
    with_pauli_errors,
)
from qmlcp.certificates.claims import Claim, target_claim
from qmlcp.certificates.verdict import Question
from qmlcp.estimators import as_target
from qmlcp.records import LocalSettings, Record, Settings

SIZE = 24
GHZ, CLUSTER = Preparation.ghz(SIZE), Preparation.cluster(SIZE)
ZEROS = Preparation(SIZE, [], "cz", [])

Cell = tuple[float, Callable[[Rng, Question], Claim]]
Chooser = Callable[[Rng], tuple[LocalSettings, int]]
Spoiler = Callable[[np.ndarray, LocalSettings, Rng], np.ndarray]


def judged(truth: float, goal: Preparation, run: Callable[[Rng], Record], *assume: str) -> Cell:
    target, qubits = as_target(goal.circuit), list(range(SIZE))
    return truth, lambda rng, question: target_claim(
        run(rng), target, qubits, replace(question, assume=assume)
    )


def on_device(device: Preparation, choose: Chooser, spoil: Spoiler, rng: Rng) -> Record:
    settings, count = choose(rng)
    return Record(spoil(device.shots(settings, count, rng), settings, rng), settings)


def scheduled(device: Preparation, num_settings: int = 100, count: int = 20) -> Chooser:
    schedule = qmlcp.schedule(device.circuit)
    return lambda rng: (schedule.settings(num_settings, count, rng), count)


def bases(*patterns: str) -> Chooser:
    settings = Settings.from_bases([list(p * (SIZE // len(p))) for p in patterns])
    return lambda rng: (settings, 1000)


def pauli_noise(device: Preparation, choose: Chooser, noise: stim.Circuit) -> Cell:
    """``noise`` follows the ideal circuit."""
    noisy = device.ideal + noise

    def spoil(bits: np.ndarray, settings: LocalSettings, rng: Rng) -> np.ndarray:
        return with_pauli_errors(bits, settings, noisy, rng)

    return judged(device.fidelity(noisy), device, partial(on_device, device, choose, spoil))


def damped_ghz(decay: float) -> Cell:
    def spoil(bits: np.ndarray, settings: LocalSettings, rng: Rng) -> np.ndarray:
        return with_damping(bits, settings, decay, rng)

    truth = (1 + (1 - decay) ** (SIZE / 2)) ** 2 / 4
    return judged(truth, GHZ, partial(on_device, GHZ, scheduled(GHZ), spoil))


def stuck(device: Preparation, choose: Chooser) -> Cell:
    """One qubit always reads 0, and that hides an error that it has one time in five."""
    noisy = device.ideal + stim.Circuit("Y_ERROR(0.2) 2")

    def spoil(bits: np.ndarray, settings: LocalSettings, rng: Rng) -> np.ndarray:
        return with_pauli_errors(bits, settings, noisy, rng) & (np.arange(SIZE) != 2)

    return judged(0.8, device, partial(on_device, device, choose, spoil))


def misread(assume: tuple[str, ...]) -> Cell:
    """A dephased cluster state, with a lopsided readout and its calibration."""
    choose, noisy = scheduled(CLUSTER), CLUSTER.ideal + on_all("Z_ERROR(0.01)", SIZE)

    def read(bits: np.ndarray, rng: Rng) -> np.ndarray:
        return bits ^ (rng.random(bits.shape) < np.where(bits, 0.015, 0.003))

    def spoil(bits: np.ndarray, settings: LocalSettings, rng: Rng) -> np.ndarray:
        return read(with_pauli_errors(bits, settings, noisy, rng), rng)

    def run(rng: Rng) -> Record:
        record = on_device(CLUSTER, choose, spoil, rng)
        settings = record.settings.calibration(25, rng)
        zeros = np.repeat((settings.codes > 2)[:, None], 20, axis=1)
        return record.replace(calibration=Record(read(zeros, rng), settings))

    return judged(0.99**SIZE, CLUSTER, run, *assume)


def another_target() -> Cell:
    """The device makes what the settings were chosen for, and the target lacks its last gate."""
    choose, goal = scheduled(CLUSTER), Preparation.graph(SIZE, CLUSTER.edges[:-1])
    return judged(0.25, goal, partial(on_device, CLUSTER, choose, lambda bits, *_: bits))


def scanned(phases: np.ndarray, coherence: complex, flip: float = 0.0) -> Cell:
    settings = Settings.from_unitaries(parity_scan(SIZE, phases, len(phases) // 2))

    def run(rng: Rng) -> Record:
        return Record(ghz_shots(settings, 60, rng, coherence=coherence, flip=flip), settings)

    return judged((1 - flip) ** SIZE * (1 + coherence.real) / 2, GHZ, run)


def cells() -> dict[str, Callable[[], Cell]]:
    """Every kind, by name."""
    mixture, local = stim.Circuit("Z_ERROR(0.5) 0"), on_all("DEPOLARIZE1(0.015)", SIZE)
    everywhere = stim.Circuit("E(0.3) " + " ".join(f"Z{q}" for q in range(SIZE)))
    even, period = np.pi * np.arange(SIZE + 1) / (SIZE + 1), np.arange(0.5, 12) * np.pi / 6 / SIZE
    return {
        "target: cluster, depolarised": lambda: pauli_noise(CLUSTER, scheduled(CLUSTER), local),
        "target: GHZ, damped": partial(damped_ghz, 0.04),
        "target: a classical mixture": lambda: pauli_noise(GHZ, scheduled(GHZ), mixture),
        "target: the whole chain at once": lambda: pauli_noise(
            CLUSTER, scheduled(CLUSTER), everywhere
        ),
        "target: the whole chain, 10 settings": lambda: pauli_noise(
            CLUSTER, scheduled(CLUSTER, 10, 200), everywhere
        ),
        "target: a stuck qubit": lambda: stuck(ZEROS, scheduled(ZEROS)),
        "target: calibrated": partial(misread, ()),
        "target: calibrated and assumed": partial(misread, ("calibration",)),
        "target: chosen for another": another_target,
        "parity: a wrong phase, and flips": partial(scanned, even, 0.8 * np.exp(0.5j), 0.005),
        "parity: a classical mixture": partial(scanned, even, 0j),
        "parity: one period": partial(scanned, period, 0.7 + 0j, 0.005),
        "witness: cluster, depolarised": partial(pauli_noise, CLUSTER, bases("XZ", "ZX"), local),
        "witness: a classical mixture": partial(pauli_noise, GHZ, bases("Z", "X"), mixture),
        "witness: the whole chain at once": partial(
            pauli_noise, CLUSTER, bases("XZ", "ZX"), everywhere
        ),
        "witness: a stuck qubit": partial(stuck, CLUSTER, bases("XZ", "ZX")),
        "witness: a stuck qubit, only Z measured": partial(stuck, ZEROS, bases("Z")),
    }
