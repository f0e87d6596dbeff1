"""Checks on a run: how its estimates converge, and whether the device drifted."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

import numpy as np

from qmlcp.estimators import products, purities
from qmlcp.estimators.calibration import shot_spins
from qmlcp.estimators.draws import axes_of, checked
from qmlcp.estimators.spread import deviations
from qmlcp.records import Estimate, Record

FALSE_ALARMS = 0.01
"""How often a steady device is said to have drifted."""

_MIN_SETTINGS = 8
_MIN_DRIFT_SETTINGS = 32
_MAX_STEPS = 6
_MAX_BATCHES = 256
_NUM_SHUFFLES = 999


@dataclass(frozen=True)
class Drift:
    """A permutation test of the first half of the settings against the second.

    Attributes:
        scores: the change of each quantity between the halves, in standard errors.
        limit: the score that the largest of them exceeds in 1% of steady runs.
        p_value: the chance that a steady run has a score as large as the largest here.
        quantity: the name of the quantity with the largest score.
        change: how much it changed.
    """

    scores: np.ndarray
    limit: float
    p_value: float
    quantity: str
    change: Estimate

    @property
    def detected(self) -> bool:
        """Whether the device drifted."""
        return self.p_value <= FALSE_ALARMS


def convergence(record: Record, subsystems: list[list[int]]) -> dict[int, Estimate]:
    """The raw purities from all settings, from the first half, the first quarter, and so on."""
    draws = checked(record, range(record.num_qubits))
    if draws.complete or len(draws.record) < 2 * _MIN_SETTINGS:
        return {}
    # The first few settings of an unlucky run may hold no pair of shots.
    first_pair = int(np.argmax(draws.record.shots > 1))
    counts = [len(draws.record) >> step for step in reversed(range(_MAX_STEPS))]
    counts = [count for count in counts if count >= _MIN_SETTINGS and count > first_pair]
    return {count: purities(draws.record[:count], subsystems) for count in counts}


def drift(record: Record) -> Drift | None:
    """Test the record for drift, taking its settings to be in the order of time.

    With unitaries, it follows each Pauli value of one qubit or two neighbours; without, their
    purities. Consecutive settings are averaged in equal batches, which a steady device would let
    one shuffle.
    """
    if record.settings is None and record.shots.min() < 2 <= record.shots.max():
        record = record[record.shots > 1]
    if len(record) < _MIN_DRIFT_SETTINGS:
        return None
    size = -(-len(record) // _MAX_BATCHES)
    half = len(record) // size // 2
    names, columns = [], []
    for part, rows in _purity_rows(record) if record.settings is None else _pauli_rows(record):
        names += part
        columns.append(rows[: 2 * half * size].reshape(2 * half, size, -1).mean(axis=1))
    shares = deviations(np.hstack(columns))
    stderr = np.linalg.norm(shares, axis=0)
    shares = np.divide(shares, stderr, out=np.zeros_like(shares), where=stderr > 1e-9)
    signs = np.repeat([-1.0, 1.0], half)
    scores = signs @ shares
    shuffled = np.random.default_rng(0).permuted(np.tile(signs, (_NUM_SHUFFLES, 1)), axis=1)
    largest = abs(shuffled @ shares).max(axis=1)
    index = abs(scores).argmax()
    as_large = int(np.count_nonzero(largest >= abs(scores[index]) - 1e-9))
    return Drift(
        scores,
        float(np.sort(largest)[-round(FALSE_ALARMS * (_NUM_SHUFFLES + 1))]),
        (1 + as_large) / (1 + _NUM_SHUFFLES),
        names[index],
        Estimate(2 * stderr[index] * scores[index], 2 * stderr[index], "half against half, raw"),
    )


def _neighbourhoods(num_qubits: int) -> list[tuple[int, ...]]:
    return [(q,) for q in range(num_qubits)] + [(q, q + 1) for q in range(num_qubits - 1)]


def _purity_rows(record: Record) -> Iterator[tuple[list[str], np.ndarray]]:
    groups = _neighbourhoods(record.num_qubits)
    masks = [sum(1 << q for q in qubits) for qubits in groups]
    names = [
        f"the purity of qubit{'s' * (len(qubits) > 1)} {' and '.join(map(str, qubits))}"
        for qubits in groups
    ]
    yield names, products.setting_overlaps(products.Shots(record), None, masks)


def _pauli_rows(record: Record) -> Iterator[tuple[list[str], np.ndarray]]:
    """Each setting's shadow of a Pauli value, less that of the state fitted to the whole run.

    That removes the scatter between settings, and leaves the drift to stand against shot noise.
    """
    for qubits in _neighbourhoods(record.num_qubits):
        spins = shot_spins(record.words, None, qubits).prod(axis=0)
        means = np.add.reduceat(spins, record.offsets[:-1]) / record.shots
        first, *others = axes_of(record, qubits).swapaxes(0, 1)
        axes = (first[:, :, None] * others[0][:, None]).reshape(-1, 9) if others else first
        fitted = np.linalg.lstsq(axes.T @ axes, axes.T @ means)[0]
        names = [
            "<" + " ".join(f"{letter}{q}" for letter, q in zip(letters, qubits, strict=True)) + ">"
            for letters in product("XYZ", repeat=len(qubits))
        ]
        yield names, 3 ** len(qubits) * axes * (means - axes @ fitted)[:, None]
