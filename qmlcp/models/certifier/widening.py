"""Learned intervals that allow for states outside the model's family.

An interval that contains a valid interval is valid, whatever the network says. So a learned one is
widened until it spans the model-free one of the same shots. Where that is far wider, a model that
has learned its neighbours spans its head's interval instead, and adds the error that the shots
reveal at the prefixes that they measure well.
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
_KNOWN_SHARE = 0.1

# The head's interval stands in for a model-free one only if that is this many times as wide.
_WORTH_THE_RISK = 2

_ONE_SIGMA = 0.68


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
    learned: Estimate[np.ndarray],
    second: Estimate[np.ndarray],
    measured: Estimate[np.ndarray],
    greatest: np.ndarray,
) -> Estimate[np.ndarray]:
    """``learned``, spanning the head's ``second`` opinion, and ``measured`` where that is sharp.

    A fault that is new to both heads biases neighbouring prefixes alike. So the most by which any
    learned value lies above or below the one-sigma interval of the shots is allowed for at all.
    """
    of_head = partial(_possible_ends, second, greatest, share=_KNOWN_SHARE)
    of_shots = partial(_possible_ends, measured, greatest)
    narrow = partial(_outer_ends, learned.interval, of_head)
    sharp = _width(of_shots) < _WORTH_THE_RISK * _width(narrow)
    low, high = of_shots(_ONE_SIGMA)
    bias = np.max([learned.value - high, low - learned.value], axis=1, initial=0)
    allowed = partial(_stretched_ends, narrow, bias, greatest)
    ends = partial(_outer_ends, allowed, of_shots, where=sharp)
    return _spanning(learned, ends, "widened for faults like those that it was trained on")


def _unknown(num_qubits: int) -> Estimate[np.ndarray]:
    """What too few settings or shots leave."""
    return Estimate(np.full(num_qubits, np.inf), np.inf, "model-free")


def _spanning(
    learned: Estimate[np.ndarray], other: Callable[[float], Ends], how: str
) -> Estimate[np.ndarray]:
    ends = partial(_outer_ends, learned.interval, other)
    stderr = np.maximum(_width(ends) / (2 * normal_quantile(0.95)), learned.stderr)
    return Estimate(learned.value, stderr, f"{learned.method}, {how}", bounds=ends)


def _possible_ends(
    other: Estimate[np.ndarray], greatest: np.ndarray | float, level: float, share: float = 1
) -> Ends:
    low, high = other.interval(1 - share * (1 - level))
    return low.clip(0, greatest), high.clip(0, greatest)


def _stretched_ends(
    ends: Callable[[float], Ends], by: np.ndarray, greatest: np.ndarray, level: float
) -> Ends:
    low, high = ends(level)
    return (low - by[0]).clip(0, greatest), (high + by[1]).clip(0, greatest)


def _outer_ends(
    first: Callable[[float], Ends],
    second: Callable[[float], Ends],
    level: float,
    where: np.ndarray | bool = True,
) -> Ends:
    (low, high), (least, most) = first(level), second(level)
    return np.where(where & (least < low), least, low), np.where(where & (most > high), most, high)


def _width(ends: Callable[[float], Ends]) -> np.ndarray:
    low, high = ends(0.95)
    return high - low
