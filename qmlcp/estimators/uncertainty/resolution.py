"""When a value counts as unresolved, and what is said of it."""

from collections.abc import Sequence

import numpy as np

from qmlcp import wording
from qmlcp.records import Estimate
from qmlcp.records.pauli_strings import label

# An overlap lies between 0 and 1, so a larger standard error or blind spot says nothing.
MAX_STDERR, MAX_BLIND_SPOT = 0.25, 0.5

ABOVE_ONE = (
    "far above 1, which no state gives: the settings are not random, shots are repeated, or the "
    "calibration overcorrects"
)

WRONG_PULSES = "the pulses before the readout are off, and only calibrating them removes that error"

_NAMED_STRINGS = 4


def at_most_one(estimate: Estimate[float]) -> Estimate[float]:
    """Discredit a fidelity that lies above 1 by more than chance allows."""
    high = estimate.value > 1 + 3 * estimate.stderr and estimate.interval(1 - 1e-4)[0] > 1
    return estimate.discredited(f"it lies {ABOVE_ONE}") if high else estimate


def missing(strings: Sequence[np.ndarray], count: int, num_qubits: int) -> str:
    """The reason of a value that is only bounded, from the factors of some missing strings."""
    names = [label(factors, num_qubits) for factors in strings[:_NAMED_STRINGS]]
    rest = f" and {count - len(names):,} more" if count > len(names) else ""
    return f"the bases give only bounds, because they do not measure {', '.join(names)}{rest}"


def missing_from_tensor(weights: np.ndarray, qubits: Sequence[int], num_qubits: int) -> str:
    """``missing`` for the entries of a Pauli tensor that have a weight, the heaviest first."""
    entries = np.flatnonzero(weights)
    heaviest = entries[np.argsort(-weights[entries].astype(float).round(9), kind="stable")]
    digits = heaviest[:_NAMED_STRINGS, None] >> 2 * np.arange(len(qubits)) & 3
    strings = [(3 * np.array(qubits) + row - 1)[row > 0] for row in digits]
    return missing(strings, len(entries), num_qubits)


def too_few(width: int, shots: bool, needed: float, goal: float) -> str:
    """The reason of a value that more shots in each setting, or more settings, would resolve."""
    what, unit = ("shots", "shots per setting") if shots else ("settings", "settings")
    qubits = wording.count(width, "qubit")
    return (
        f"too few {what} for {qubits}: about {in_figures(needed)} {unit} would bring the error to "
        f"{goal:.1g}"
    )


def in_figures(count: float) -> str:
    """A number of settings or shots."""
    return f"{count:,.0f}" if count < 1e9 else f"{count:.0e}"


def rounded_up(values: np.ndarray) -> np.ndarray:
    """Rounded up to one significant digit."""
    unit = 10.0 ** np.floor(np.log10(values))
    return np.ceil(values / unit - 1e-9) * unit
