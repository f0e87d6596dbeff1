"""The cells of benchmarks/verdicts.py for wide states in random settings.

Past 20 qubits only the bounds from local errors may decide, unless "short-range" is assumed.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
from qiskit import QuantumCircuit

from benchmarks.shallow_chains import (
    Noise,
    bonds,
    ghz_state,
    graph_state,
    kicked_ising,
    measured,
    mixed,
)
from qmlcp.certificates.claims import Claim, target_claim
from qmlcp.certificates.verdict import Question
from qmlcp.estimators import as_target
from qmlcp.records import Record, Settings

Judged = tuple[float, Callable[[np.random.Generator, Question], Claim]]
"""The true fidelity, and a maker of runs to judge."""

SIZE = 26
SHORT = ("short-range",)


def wide(
    ideal: QuantumCircuit,
    device: QuantumCircuit,
    *,
    ensemble: str = "cue",
    other: tuple[float, QuantumCircuit] | None = None,
    stuck: int | None = None,
    assume: tuple[str, ...] = (),
    pulses: float = 1,
) -> Judged:
    """With the chance ``other[0]`` the device runs ``other[1]``. A ``stuck`` qubit reads 0."""
    target, state, size = as_target(ideal), as_target(device), ideal.num_qubits
    share, second = (0.0, state) if other is None else (other[0], as_target(other[1]))
    truth = (1 - share) * state.overlap(target) + share * second.overlap(target)

    def claim(rng: np.random.Generator, question: Question) -> Claim:
        settings = Settings.draw(ensemble, 500, size, rng)
        record = measured(state, settings, 40, rng, pulses)
        if share:
            record = mixed(record, measured(second, settings, 40, rng, pulses), share, rng)
        if stuck is not None:
            record = Record(record.bits & (np.arange(size) != stuck), settings)
        return target_claim(record, target, list(range(size)), replace(question, assume=assume))

    return truth, claim


def cells() -> dict[str, Callable[[], Judged]]:
    """Every kind, by name."""
    pairs, found = bonds(range(SIZE)), {}
    ideal, nothing = kicked_ising(pairs, 1), QuantumCircuit(SIZE)
    noises = {
        "depolarising": Noise(pauli=0.028),
        "over-rotation": Noise(over=0.15),
        "damping": Noise(damping=0.1),
    }
    for name, noise in noises.items():
        device = kicked_ising(pairs, 1, noise)
        found[f"chip, short-range: {name}"] = partial(wide, ideal, device, assume=SHORT)
    # One flipped qubit makes both bounds tight, so they have no room to err.
    flipped, ones = nothing.copy(), nothing.copy()
    flipped.x(7)
    ones.x(ones.qubits)
    cluster = graph_state(pairs)
    tight = partial(wide, ideal, ideal, other=(0.25, flipped.compose(ideal)))
    return found | {
        "chip, bounds: one bad qubit, cue": tight,
        "chip, bounds: one bad qubit, pauli": partial(tight, ensemble="pauli"),
        "chip, bounds: one bad qubit, pulses 0.5% long": partial(
            wide, nothing, nothing, other=(0.25, flipped), pulses=1.005
        ),
        "chip, bounds: one bad qubit in a cluster, pulses 2% long": partial(
            wide, cluster, cluster, other=(0.25, flipped.compose(cluster)), pulses=1.02
        ),
        "chip, short-range: pulses 1% long": partial(
            wide, ideal, kicked_ising(pairs, 1, noises["damping"]), assume=SHORT, pulses=1.01
        ),
        "chip, bounds: an error on the whole chain": partial(
            wide, ideal, ideal, other=(0.3, ones.compose(ideal))
        ),
        "chip, bounds: a classical mixture against GHZ": partial(
            wide, ghz_state(SIZE), nothing, other=(0.5, ones), ensemble="pauli"
        ),
        "chip, bounds: a stuck qubit": partial(
            wide, nothing, nothing, other=(0.2, flipped), ensemble="pauli", stuck=7
        ),
        "chip, short-range: a classical mixture against GHZ": partial(
            wide, ghz_state(SIZE), nothing, other=(0.5, ones), assume=SHORT
        ),
        "chip, short-range: an error on the whole chain": partial(
            wide, ideal, ideal, other=(0.3, ones.compose(ideal)), assume=SHORT
        ),
    }
