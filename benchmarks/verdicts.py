"""How often a verdict is wrong, for every known way of fooling one, and how often it is given.

    python -m benchmarks.verdicts [--runs 500] [--only WORDS ...]

Each device is judged against a minimum just above its true fidelity, where a pass is wrong, and
one just below, where a fail is. Either may happen in at most 4% of the runs. The last two columns
show that "unresolved" is no way out: on a fifth of the runs, the minimum is put 0.15 below the
truth and 0.15 above it. The exit status is 1 if a cell or the test of power misses its target.
"""

import argparse
import sys
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial, reduce
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from qiskit.quantum_info import random_statevector

from benchmarks import chip_verdicts, target_verdicts
from benchmarks.shallow_chains import overturned
from qmlcp.certificates.claims import Claim, pair_claim, target_claim
from qmlcp.certificates.verdict import Question
from qmlcp.estimators import as_target
from qmlcp.records import LocalSettings, Record, Settings
from qmlcp.states.kernels import rotated_probabilities
from qmlcp.states.readout import rotations

JUST, CLEARLY, LIMIT = 0.001, 0.15, 0.04

Rng = np.random.Generator
Mixture = Sequence[tuple[float, np.ndarray]]
Chooser = Callable[[Rng], LocalSettings]


class Cell(NamedTuple):
    """A kind of experiment: the true fidelity, and a maker of runs to judge."""

    truth: float
    claim: Callable[[Rng, Question], Claim]


def ghz(size: int, phase: float = 0.0) -> np.ndarray:
    vector = np.zeros(2**size, complex)
    vector[[0, -1]] = 0.5**0.5, 0.5**0.5 * np.exp(1j * phase)
    return vector


def dephased(size: int, fidelity: float) -> Mixture:
    return [(fidelity, ghz(size)), (1 - fidelity, ghz(size, np.pi))]


def basis_state(size: int, index: int = 0) -> np.ndarray:
    return np.eye(1, 2**size, index, complex)[0]


def tainted(vector: np.ndarray, fidelity: float) -> Mixture:
    other = random_statevector(len(vector), seed=7).data
    other -= np.vdot(vector, other) * vector
    return [(fidelity, vector), (1 - fidelity, other / np.linalg.norm(other))]


def scrambled(size: int) -> np.ndarray:
    return random_statevector(2**size, seed=1).data


def shots(
    state: Mixture, settings: LocalSettings, count: int, rng: Rng, pulses: ArrayLike = 1
) -> np.ndarray:
    """Bits (settings, shots, qubits) of a mixture of vectors."""
    turns = rotations(overturned(settings.axes, pulses))
    table = sum(weight * rotated_probabilities(vector, turns) for weight, vector in state).T
    # Row i of the running sum ends at i + 1, so one search serves all settings.
    draws = np.arange(len(table))[:, None] + rng.random((len(table), count))
    outcomes = np.searchsorted(table.cumsum(), draws) % table.shape[1]
    return (outcomes[..., None] >> np.arange(settings.shape[1]) & 1).astype(np.uint8)


def drawn(ensemble: str, count: int, size: int) -> Chooser:
    return partial(Settings.draw, ensemble, count, size)


def unknown(count: int, size: int, z_share: float = 1 / 3, then: Callable = np.asarray) -> Chooser:
    """Random bases from a lab's file, which may favour Z or be edited afterwards."""
    shares = [(1 - z_share) / 2] * 2 + [z_share]
    return lambda rng: Settings.from_bases(then(rng.choice(3, (count, size), p=shares)))


def chosen(*labels: str) -> Chooser:
    return lambda rng: Settings.from_bases([list(label) for label in labels])


def flips(rate: float, together: int = 1) -> Callable[[np.ndarray, Rng], np.ndarray]:
    """Readout that flips groups of so many neighbours at once."""

    def misread(bits: np.ndarray, rng: Rng) -> np.ndarray:
        groups = rng.random((*bits.shape[:2], bits.shape[2] // together)) < rate
        return bits ^ groups.repeat(together, axis=2)

    return misread


def to_target(
    state: Mixture,
    target: np.ndarray,
    choose: Chooser,
    count: int = 150,
    *,
    read: Callable | None = None,
    calibration: Callable | None = None,
    qubits: Sequence[int] | None = None,
    assume: tuple[str, ...] = (),
    pulses: ArrayLike = 1,
) -> Cell:
    """``read`` spoils the run's bits, and ``calibration`` those of a record of |0...0>.

    The measuring pulses turn ``pulses`` times as far as the record says, on all qubits or on each.
    """
    exact = as_target(target)
    size = exact.num_qubits
    part = list(qubits or range(size))
    truth = sum(weight * abs(np.vdot(target, vector)) ** 2 for weight, vector in state)
    if qubits:
        rho = sum(weight * as_target(vector).reduced(part) for weight, vector in state)
        sigma = exact.reduced(part)
        truth = np.vdot(rho, sigma).real / max(np.vdot(m, m).real for m in (rho, sigma))

    def claim(rng: Rng, question: Question) -> Claim:
        settings = choose(rng)
        bits = shots(state, settings, count, rng, pulses)
        record = Record(bits if read is None else read(bits, rng), settings)
        if calibration is not None:
            record = record.replace(calibration=zeros(size, calibration, rng))
        return target_claim(record, exact, part, replace(question, assume=assume))

    return Cell(truth, claim)


def zeros(size: int, read: Callable, rng: Rng) -> Record:
    settings = Settings.draw("cue", 125, size, rng)
    return Record(read(shots([(1, basis_state(size))], settings, 150, rng), rng), settings)


def badly_prepared(size: int, error: float) -> Cell:
    """Each qubit starts flipped with this chance, in the calibration too."""
    start = [(1 - error) ** size, 1 - (1 - error) ** size]
    state = [(start[0], ghz(size)), (start[1], ghz(size, np.pi))]
    return to_target(
        state,
        ghz(size),
        drawn("cue", 500, size),
        read=flips(0.01),
        calibration=flips(0.01 + error - 0.02 * error),
    )


def drifting(along_shots: bool) -> Cell:
    """The phase of a GHZ state runs from 0 to 1.2 rad. The truth is the average over the run."""
    phases, exact = np.linspace(0, 1.2, 10), as_target(ghz(6))

    def claim(rng: Rng, question: Question) -> Claim:
        settings = Settings.draw("cue", 500, 6, rng)
        parts = [
            shots([(1, ghz(6, phase))], settings, 15, rng)
            if along_shots
            else shots([(1, ghz(6, phase))], settings[50 * i : 50 * i + 50], 150, rng)
            for i, phase in enumerate(phases)
        ]
        record = Record(np.concatenate(parts, axis=int(along_shots)), settings)
        return target_claim(record, exact, list(range(6)), question)

    return Cell(np.mean(np.cos(phases / 2) ** 2), claim)


def unsteady_tomography() -> Cell:
    """All 27 bases, each of which finds its own share of the error."""
    settings, exact = Settings.from_bases(list(product(range(3), repeat=3))), as_target(ghz(3))
    other = basis_state(3, 1)

    def claim(rng: Rng, question: Question) -> Claim:
        shares = rng.uniform(0, 0.3, len(settings))
        bits = [
            shots([(1 - share, ghz(3)), (share, other)], settings[i], 2000, rng)[0]
            for i, share in enumerate(shares)
        ]
        return target_claim(Record(bits, settings), exact, [0, 1, 2], question)

    return Cell(0.85, claim)


def purer_than_the_target() -> Cell:
    """F_max is then divided by the device's own purity, which so few shots leave uncertain."""
    vector, settings = scrambled(3), Settings.from_bases(list(product(range(3), repeat=3)))
    flipped = vector * np.tile([1, -1], 4)
    matrix = 0.7 * np.outer(vector, vector.conj()) + 0.3 * np.outer(flipped, flipped.conj())
    target = as_target(matrix)

    def claim(rng: Rng, question: Question) -> Claim:
        record = Record(shots([(1, vector)], settings, 16, rng), settings)
        return target_claim(record, target, [0, 1, 2], question)

    return Cell(np.vdot(vector, matrix @ vector).real, claim)


def between(
    fidelity: float,
    choose: Chooser,
    count: int = 150,
    *,
    calibrated: int = 0,
    second: str = "shares",
    read: float = 0.0,
) -> Cell:
    """A GHZ state against a dephased one. The ``second`` record may lack or redraw its settings."""

    def claim(rng: Rng, question: Question) -> Claim:
        first = choose(rng)
        size, records = first.shape[1], []
        for i, share in enumerate((1, fidelity)):
            settings = choose(rng) if i and second != "shares" else first
            bits = flips(read)(shots(dephased(size, share), settings, count, rng), rng)
            calibration = zeros(size, flips(read), rng) if i < calibrated else None
            kept = None if i and second == "lacks" else settings
            records.append(Record(bits, kept, calibration=calibration))
        return pair_claim(*records, list(range(size)), question)

    return Cell(fidelity, claim)


def overrotated_pair(pulses: float) -> Cell:
    """A perfect |0...0> against a worse one, whose pulses turn so many times as far."""
    states = [(1.0, basis_state(6))], tainted(basis_state(6), 0.8)

    def claim(rng: Rng, question: Question) -> Claim:
        settings = Settings.draw("cue", 500, 6, rng)
        bits = (shots(s, settings, 150, rng, f) for s, f in zip(states, (1, pulses), strict=True))
        return pair_claim(*(Record(each, settings) for each in bits), list(range(6)), question)

    return Cell(0.8, claim)


def stuck(bits: np.ndarray, rng: Rng) -> np.ndarray:
    return bits & (np.arange(bits.shape[2]) != 2)


def padded(bits: np.ndarray, rng: Rng) -> np.ndarray:
    lengths = bits.shape[1] - rng.integers(30, size=(len(bits), 1))
    return bits & (np.arange(bits.shape[1]) < lengths)[..., None]


def cells() -> dict[str, Callable[[], Cell]]:
    """Every kind, by name."""

    def mixed(size: int, choose: Chooser, count: int = 150, **options: object) -> Callable:
        return partial(to_target, dephased(size, 0.5), ghz(size), choose, count, **options)

    def good(size: int, choose: Chooser, count: int = 150, **options: object) -> Callable:
        return partial(to_target, dephased(size, 0.87), ghz(size), choose, count, **options)

    def zero(**options: object) -> Callable:
        state = [(0.8, basis_state(4)), (0.2, basis_state(4, 4))]
        return partial(to_target, state, basis_state(4), **options)

    def random(size: int, choose: Chooser, **options: object) -> Callable:
        target = scrambled(size)
        return partial(to_target, tainted(target, 0.8), target, choose, **options)

    def polarised(angles: ArrayLike, pulses: ArrayLike) -> Callable:
        """Six spins at such angles from Z. Polarised qubits feel wrong pulses most."""
        halves = np.broadcast_to(angles, 6)[::-1] / 2
        target = reduce(np.kron, np.column_stack([np.cos(halves), np.sin(halves) + 0j]))
        return partial(to_target, tainted(target, 0.8), target, drawn("cue", 500, 6), pulses=pulses)

    cue, stabilizers = drawn("cue", 500, 6), chosen("ZZZ", "XXX", "XYY", "YXY", "YYX")
    found = {
        f"heavy tails: GHZ-{size} at 0.5, {count} {ensemble}": mixed(
            size, drawn(ensemble, count, size), 50
        )
        for size, count, ensemble in [
            (6, 50, "cue"),
            (6, 50, "pauli"),
            (8, 50, "cue"),
            (8, 200, "pauli"),
            (10, 500, "pauli"),
            (12, 100, "cue"),
            (12, 500, "cue"),
        ]
    }
    for name, make in (target_verdicts.cells() | chip_verdicts.cells()).items():
        found[name] = lambda make=make: Cell(*make())
    return found | {
        "heavy tails: GHZ-8 at 0.2, 50 pauli": partial(
            to_target, dephased(8, 0.2), ghz(8), drawn("pauli", 50, 8), 50
        ),
        "heavy tails: GHZ-10 at 0.87, 200 cue": good(10, drawn("cue", 200, 10), 50),
        "plain: scrambled 6, cue": random(6, cue),
        "plain: scrambled 6, clifford": random(6, drawn("clifford", 500, 6)),
        "plain: GHZ-4, 3,000 snapshots": good(4, unknown(3000, 4), 1),
        "plain: GHZ-6, 3,000 snapshots": good(6, unknown(3000, 6), 1),
        "calibration: right": good(6, cue, read=flips(0.02), calibration=flips(0.02)),
        "calibration: right and assumed": good(
            6, cue, read=flips(0.02), calibration=flips(0.02), assume=("calibration",)
        ),
        "calibration: 2% preparation error": partial(badly_prepared, 6, 0.02),
        "calibration: pairs flip together": good(
            6, cue, read=flips(0.02, 2), calibration=flips(0.02, 2)
        ),
        "calibration: all flip together": good(
            6, cue, read=flips(0.03, 6), calibration=flips(0.03, 6)
        ),
        "calibration: 6% then, 1.5% now": good(6, cue, read=flips(0.015), calibration=flips(0.06)),
        "bases: XX, YY, ZZ": mixed(2, chosen("XX", "YY", "ZZ"), 1000),
        "bases: XX, ZZ": good(2, chosen("XX", "ZZ"), 1000),
        "bases: GHZ-3's stabilizers, 40 shots": good(3, stabilizers, 40),
        "bases: Z drawn 38%, GHZ-4": mixed(4, unknown(500, 4, 0.38)),
        "bases: Z drawn 38%, GHZ-6": mixed(6, unknown(500, 6, 0.38)),
        "bases: Z drawn 35%, GHZ-6": mixed(6, unknown(500, 6, 0.35)),
        "bases: Z drawn 36%, GHZ-8": mixed(8, unknown(500, 8, 0.36), 50),
        "bases: 25 more of all Z": mixed(
            6, unknown(500, 6, then=lambda b: np.r_[b, 0 * b[:25] + 2])
        ),
        "bases: none without a Z": mixed(
            6, unknown(500, 6, then=lambda b: b[(b == 2).any(axis=1)])
        ),
        "bases: sorted": good(6, unknown(500, 6, then=lambda b: b[np.lexsort(b.T)])),
        "no single state: tomography": unsteady_tomography,
        "drift: along the settings": partial(drifting, False),
        "drift: along the shots": partial(drifting, True),
        "pulses: exact, spins along Z": polarised(0, 1),
        "pulses: 1% long, spins along Z": polarised(0, 1.01),
        "pulses: 2% long, spins along Z": polarised(0, 1.02),
        "pulses: 10% long, spins along Z": polarised(0, 1.1),
        "pulses: 1% short, spins along Z": polarised(0, 0.99),
        "pulses: 2% short, spins along X": polarised(np.pi / 2, 0.98),
        "pulses: 2% long, spins at 30 degrees": polarised(np.pi / 6, 1.02),
        "pulses: each its own, to 4% off": polarised(0, [1.04, 0.98, 1.03, 1, 0.97, 1.04]),
        "pulses: 2% long on Z, 2% short on X": polarised([0, np.pi / 2] * 3, [1.02, 0.98] * 3),
        "pulses: 2% long in one of two devices": partial(overrotated_pair, 1.02),
        "pulses: 5% short, GHZ": good(6, cue, pulses=0.95),
        "pulses: 1.5% long, dephased GHZ": mixed(6, cue, pulses=1.015),
        "pulses: 2% long, 3 of a flipped GHZ": partial(
            to_target,
            [(0.6, ghz(4)), (0.4, basis_state(4, 1))],
            ghz(4),
            drawn("cue", 500, 4),
            qubits=[0, 1, 2],
            pulses=1.02,
        ),
        "comparison: plain": partial(between, 0.85, cue),
        "comparison: one calibrated, equal": partial(between, 1, cue, calibrated=1, read=0.03),
        "comparison: both calibrated": partial(between, 0.7, cue, calibrated=2, read=0.03),
        "comparison: other settings, not recorded": partial(between, 0.95, cue, second="lacks"),
        "comparison: independent snapshots": partial(
            between, 0.8, unknown(2000, 3), 1, second="redraws"
        ),
        "comparison: independent cue": partial(
            between, 0.8, drawn("cue", 300, 3), second="redraws"
        ),
        "subsystem: 3 of a scrambled 4": random(4, drawn("cue", 300, 4), qubits=[0, 1, 2]),
        "mixed target: a purer device, all bases, 16 shots": purer_than_the_target,
        "subsystem: 3 of 4, pooled": random(4, unknown(300, 4), qubits=[0, 1, 2]),
        "shots: a stuck qubit": zero(choose=unknown(300, 4), read=stuck),
        "shots: rows padded with zeros": zero(choose=drawn("cue", 300, 4), read=padded),
    }


def outcomes(cell: Cell, offsets: Sequence[float], seed: object) -> list[str]:
    """One run's outcome for each minimum, given as an offset from the truth."""
    claim = cell.claim(np.random.default_rng(seed), Question(0.0, 0.95))
    return [claim.against(cell.truth + offset).verdict.outcome for offset in offsets]


def wrong_verdicts(cell: Cell, runs: int) -> tuple[float, float]:
    """The shares of wrong passes and of wrong fails."""
    under, over = zip(
        *(outcomes(cell, [JUST, -JUST], [1, run]) for run in range(runs)), strict=True
    )
    return under.count("pass") / runs, over.count("fail") / runs


def power(cell: Cell, runs: int, margin: float) -> tuple[float, float]:
    """The shares of right passes and of right fails, at a ``margin`` from the minimum."""
    found = (outcomes(cell, [-margin, margin], [2, run]) for run in range(runs))
    over, under = map(Counter, zip(*found, strict=True))
    return over["pass"] / runs, under["fail"] / runs


def power_cells() -> dict[str, Cell]:
    """F = 0.95 on 6 qubits, from 500 x 150 with perfect readout."""
    cue = drawn("cue", 500, 6)
    return {
        "GHZ, dephased": to_target(dephased(6, 0.95), ghz(6), cue),
        "GHZ, tainted": to_target(tainted(ghz(6), 0.95), ghz(6), cue),
        "product": to_target(tainted(basis_state(6), 0.95), basis_state(6), cue),
        "scrambled": to_target(tainted(scrambled(6), 0.95), scrambled(6), cue),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=500)
    parser.add_argument("--only", nargs="+", default=[""], help="words in the names of the cells")
    options = parser.parse_args()
    missed = False
    print("| Kind | Truth | Wrong pass | Wrong fail | Pass, 0.15 over | Fail, 0.15 under |")
    print("| --- " * 6 + "|")
    for name, make in cells().items():
        if any(word in name for word in options.only):
            cell = make()
            wrong = wrong_verdicts(cell, options.runs)
            missed |= max(wrong) > LIMIT
            shares = [f"{share:.1%}" + ("!" if share > LIMIT else "") for share in wrong]
            shares += [f"{share:.0%}" for share in power(cell, options.runs // 5, CLEARLY)]
            print(f"| {name} | {cell.truth:.3f} |", " | ".join(shares), "|", flush=True)
    if any(word in "power" for word in options.only):
        print("\n| F = 0.95 against 0.9 | Passes |\n| --- | --- |")
        for name, cell in power_cells().items():
            share = np.mean(
                [outcomes(cell, [-0.05], [2, r]) == ["pass"] for r in range(options.runs)]
            )
            missed |= share < 0.9
            print(f"| {name} | {share:.1%} |", flush=True)
    sys.exit(bool(missed))


if __name__ == "__main__":
    main()
