"""Whether the device drifted: the first half of a run against the second.

Time may run along the settings, or along the shots of each setting, as it does within a job on an
IBM device. Both orders are tested where they are known.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import product
from statistics import NormalDist

import numpy as np

from qmlcp.errors import InputError
from qmlcp.estimators.checks.consistency import (
    axis_products,
    fitted_means,
    neighbourhoods,
    spin_products,
)
from qmlcp.estimators.checks.faults import keeps_shot_order
from qmlcp.estimators.pairs.hamming import SpinShots, setting_overlaps
from qmlcp.estimators.uncertainty.resampling import deviations
from qmlcp.records import Estimate, LocalSettings, Record
from qmlcp.records.subsystems import mask_of

FALSE_ALARMS = 0.01
"""How often a steady device is said to have drifted."""

# With fewer steps in time, too few shuffles differ.
_MIN_STEPS = 16
_MAX_BATCHES = {"settings": 256, "shots": 32}
_NUM_SHUFFLES = 1999

Judged = Callable[[Sequence[Record]], Estimate[float]]
"""The quantity that a verdict rests on, from records or from parts of them."""

_Columns = Iterator[tuple[list[str], np.ndarray]]
"""Names of quantities, with their values (steps in time, quantities)."""


@dataclass(frozen=True)
class Drift:
    """The clearest change between the halves of a run.

    Attributes:
        quantity: the name of what changed, and ``change`` by how much.
        order: "settings" or "shots", along which it changed.
        p_value: the chance that a steady run shows so clear a change in any of the tests.
        scores: the change of each local quantity along ``order``, in standard errors.
        limit: the score that the largest of them exceeds in 1% of steady runs.
        tested: the orders that are known and long enough, and ``found`` those with a drift.
    """

    quantity: str
    change: Estimate[float]
    order: str
    p_value: float
    scores: np.ndarray
    limit: float
    tested: tuple[str, ...] = ()
    found: tuple[str, ...] = ()

    @property
    def detected(self) -> bool:
        """Whether the device drifted."""
        return bool(self.p_value <= FALSE_ALARMS)


def drift(*records: Record, judged: Judged | None = None, name: str = "") -> Drift | None:
    """Test records for drift, or return None if no order in time is known and long enough.

    A permutation test follows each Pauli value of one qubit or two neighbours, or their purities
    if there are no unitaries. The ``judged`` quantity, called ``name``, is tested on its own.
    Bonferroni's rule shares the false alarms among the tests.
    """
    tests = []
    for order in _MAX_BATCHES:
        if all(_has_order(record, order) for record in records):
            local = [_permutation_test(record, order) for record in records]
            tests += local
            if judged is not None:
                tests += _judged_test(records, judged, name, local[0])
    if not tests:
        return None
    tests = [replace(test, p_value=min(len(tests) * test.p_value, 1)) for test in tests]
    return replace(
        min(tests, key=lambda test: test.p_value),
        tested=tuple(dict.fromkeys(test.order for test in tests)),
        found=tuple(dict.fromkeys(test.order for test in tests if test.detected)),
    )


def halves(records: Sequence[Record], order: str) -> tuple[list[Record], list[Record]]:
    """The first half of each record in time, and the second."""
    if order == "settings":
        return [r[: len(r) // 2] for r in records], [r[len(r) // 2 :] for r in records]
    early = [record.places < 0.5 for record in records]
    return (
        [record.keep_shots(kept) for record, kept in zip(records, early, strict=True)],
        [record.keep_shots(~kept) for record, kept in zip(records, early, strict=True)],
    )


def _has_order(record: Record, order: str) -> bool:
    if order == "shots":
        enough = record.settings is not None or len(record) >= _MIN_STEPS
        return enough and record.shots.min() >= _MIN_STEPS and keeps_shot_order(record)
    return int(np.sum(record.shots > (record.settings is None))) >= _MIN_STEPS


def _judged_test(
    records: Sequence[Record], judged: Judged, name: str, local: Drift
) -> Iterator[Drift]:
    """The two halves' intervals, combined in quadrature as Newcombe does, give the score."""
    try:
        first, second = map(judged, halves(records, local.order))
    except InputError:
        # Settings that are random as a whole need not be so in each half, if they were sorted.
        return
    low, high = sorted((first, second), key=lambda half: half.value)
    if np.isfinite(high.value):
        level, normal = 1 - FALSE_ALARMS, NormalDist()
        reach = np.hypot(low.interval(level)[1] - low.value, high.value - high.interval(level)[0])
        score = normal.inv_cdf(0.5 + level / 2) * (high.value - low.value) / max(reach, 1e-12)
        error = np.hypot(first.stderr, second.stderr)
        change = Estimate(second.value - first.value, error, f"half against half, {first.method}")
        yield replace(local, quantity=name, change=change, p_value=2 * normal.cdf(-score))


def _permutation_test(record: Record, order: str) -> Drift:
    """Consecutive steps are averaged in equal batches, which a steady device lets one shuffle."""
    if record.settings is None:
        found = _purities(record) if order == "settings" else _squared_changes(record)
    else:
        found = _paulis_by_setting(record) if order == "settings" else _paulis_by_shot(record)
    names, columns = [], []
    for part, rows in found:
        size = -(-len(rows) // _MAX_BATCHES["settings"])
        half = len(rows) // size // 2
        names += part
        columns.append(rows[: 2 * half * size].reshape(2 * half, size, -1).mean(axis=1))
    shares = deviations(np.hstack(columns))
    stderr = np.linalg.norm(shares, axis=0)
    shares = np.divide(shares, stderr, out=np.zeros_like(shares), where=stderr > 1e-9)
    scores = np.repeat([-1.0, 1.0], half) @ shares
    largest = abs(_shuffles(half) @ shares.astype(np.float32)).max(axis=1)
    index = abs(scores).argmax()
    as_large = np.count_nonzero(largest >= abs(scores[index]) - 1e-4)
    return Drift(
        names[index],
        Estimate(2 * stderr[index] * scores[index], 2 * stderr[index], "half against half, raw"),
        order,
        (1 + as_large) / (1 + _NUM_SHUFFLES),
        scores,
        float(np.quantile(largest, 1 - FALSE_ALARMS)),
    )


@lru_cache(4)
def _shuffles(half: int) -> np.ndarray:
    signs = np.tile(np.repeat(np.array([-1, 1], np.float32), half), (_NUM_SHUFFLES, 1))
    return np.random.default_rng(0).permuted(signs, axis=1)


def _paulis_by_setting(record: Record) -> _Columns:
    """Each setting's shadow of a Pauli value, less that of the state fitted to the whole run.

    That removes the scatter between settings, and leaves the drift to stand against shot noise.
    The fit allows for a lopsided readout, which in sorted settings would look like a drift.
    """
    assert isinstance(record.settings, LocalSettings)
    for qubits, names, axes in _local_paulis(record):
        means = spin_products(record, qubits, record.offsets)
        fitted = fitted_means(record.settings.axes_on(qubits), means, np.ones(len(record)))[0]
        yield names, _shadows(axes) * (means - fitted)[:, None]


def _paulis_by_shot(record: Record) -> _Columns:
    """The shadow of a Pauli value from each stretch of the shots, averaged over the settings."""
    number = min(record.shots.min(), _MAX_BATCHES["shots"]) // 2 * 2
    edges = _stretches(record, number)
    for qubits, names, axes in _local_paulis(record):
        means = spin_products(record, qubits, edges).reshape(len(record), -1)[:, :number]
        yield names, means.T @ _shadows(axes) / len(record)


def _purities(record: Record) -> _Columns:
    record = record if record.shots.min() > 1 else record[record.shots > 1]
    groups = neighbourhoods(record.num_qubits)
    masks = [*map(mask_of, groups)]
    names = [f"the purity of {_named(qubits)}" for qubits in groups]
    yield names, setting_overlaps(SpinShots(record), None, masks)


def _squared_changes(record: Record) -> _Columns:
    """Without unitaries a change has no sign, but two independent views of it have the same one.

    Their product is symmetric about 0 in a steady run. Half of the settings get a minus sign, so
    that the test of half against half becomes one of its mean.
    """
    signs = np.where(np.arange(len(record)) < len(record) // 2, -0.5, 0.5)
    edges = _stretches(record, 4)
    for qubits in neighbourhoods(record.num_qubits):
        a, b, c, d, _ = spin_products(record, qubits, edges).reshape(len(record), 5).T
        name = f"the mean square of the spin product of {_named(qubits)}"
        yield [name], (signs * (c - a) * (d - b))[:, None]


def _stretches(record: Record, number: int) -> np.ndarray:
    """Edges that cut each setting's shots into ``number`` equal stretches, and what is left."""
    starts = record.offsets[:-1, None] + np.arange(number + 1) * (record.shots // number)[:, None]
    return np.append(starts, record.total_shots)


def _local_paulis(record: Record) -> Iterator[tuple[tuple[int, ...], list[str], np.ndarray]]:
    """For each neighbourhood: its Pauli strings, and how far each setting lies along them."""
    assert isinstance(record.settings, LocalSettings)
    for qubits in neighbourhoods(record.num_qubits):
        names = [
            "<" + " ".join(f"{letter}{q}" for letter, q in zip(letters, qubits, strict=True)) + ">"
            for letters in product("XYZ", repeat=len(qubits))
        ]
        yield qubits, names, axis_products(record.settings.axes_on(qubits))


def _shadows(axes: np.ndarray) -> np.ndarray:
    """The factors from mean spins to Pauli values, whatever share of the settings each has."""
    return axes / np.maximum((axes**2).mean(axis=0), 1e-12)


def _named(qubits: Sequence[int]) -> str:
    return f"qubits {qubits[0]} and {qubits[1]}" if qubits[1:] else f"qubit {qubits[0]}"
