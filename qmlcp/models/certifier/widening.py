"""Learned intervals that hold outside the model's family too.

An interval that contains a valid interval is valid, whatever the network says. So a learned one is
widened until it spans the model-free one of the same shots, or that of the neighbours' head.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from qmlcp import estimators
from qmlcp.errors import InputError
from qmlcp.models.certifier.calibration import normal_quantile
from qmlcp.records import Estimate, Record

Ends = tuple[np.ndarray, np.ndarray]

# The known neighbours may use this share of an interval's misses. The rest is for unknown ones.
_KNOWN_SHARE = 1 / 3


def measured_purities(record: Record) -> Estimate[np.ndarray]:
    """The model-free purity of each prefix."""
    try:
        return estimators.purities(record, "prefixes")
    except InputError:
        return _unknown(record.num_qubits)


def measured_max_fidelities(a: Record, b: Record) -> Estimate[np.ndarray]:
    """The model-free F_max of each prefix."""
    try:
        prefixes = (range(size + 1) for size in range(a.num_qubits))
        return Estimate.joined([estimators.max_fidelity(a, b, prefix) for prefix in prefixes])
    except InputError:
        return _unknown(a.num_qubits)


def to_measured(
    learned: Estimate[np.ndarray], measured: Estimate[np.ndarray], greatest: np.ndarray | float
) -> Estimate[np.ndarray]:
    """``learned``, spanning all values from 0 to ``greatest`` that the shots leave open."""
    ends = partial(_possible_ends, measured, greatest)
    return _spanning(learned, ends, "widened to the model-free interval")


def to_neighbours(
    learned: Estimate[np.ndarray], second: Estimate[np.ndarray], greatest: np.ndarray
) -> Estimate[np.ndarray]:
    """``learned``, spanning the ``second`` opinion of the head that knows the neighbours."""
    ends = partial(_possible_ends, second, greatest, share=_KNOWN_SHARE)
    return _spanning(learned, ends, "widened for faulty machines")


def _unknown(num_qubits: int) -> Estimate[np.ndarray]:
    """What too few settings or shots leave."""
    return Estimate(np.full(num_qubits, np.inf), np.inf, "model-free")


def _possible_ends(
    other: Estimate[np.ndarray], greatest: np.ndarray | float, level: float, share: float = 1
) -> Ends:
    low, high = other.interval(1 - share * (1 - level))
    return low.clip(0, greatest), high.clip(0, greatest)


def _spanning(
    learned: Estimate[np.ndarray], other: Callable[[float], Ends], how: str
) -> Estimate[np.ndarray]:
    ends = partial(_outer_ends, learned, other)
    low, high = ends(0.95)
    stderr = np.maximum((high - low) / (2 * normal_quantile(0.95)), learned.stderr)
    return Estimate(learned.value, stderr, f"{learned.method}, {how}", bounds=ends)


def _outer_ends(
    learned: Estimate[np.ndarray], other: Callable[[float], Ends], level: float
) -> Ends:
    (low, high), (least, most) = learned.interval(level), other(level)
    return np.minimum(low, least), np.maximum(high, most)
