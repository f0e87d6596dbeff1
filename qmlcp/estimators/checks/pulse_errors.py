"""Whether the pulses before the readout turn as far as the record says.

Pulses that turn 1 + e times as far raise each Z by 2e/3, and lower each X and Y by e/3. Haar
settings reveal e, because the mean spin of any state is linear in the axis that is truly measured.
"""

import numpy as np

from qmlcp.estimators import kernels
from qmlcp.records import Estimate, LocalSettings, Record
from qmlcp.records.arrays import slices

FALSE_ALARMS = 1e-5
"""How often exact pulses are said to be off."""

MIN_SETTINGS = 32
"""Twice the parameters that are fitted to a pair of qubits."""

GAINS = np.array([-1, -1, 2]) / 3
"""By how much of e the values of X, Y and Z are raised."""

SECOND_ORDER = (np.pi**2 - 4) / 4
"""Times e^2, the gain that all three lose: half the mean square of a pulse's angle."""

METHOD = "fitted to the shots"

# Over Haar axes: the mean of ``moves``, and the mean square of what is left beside the linear part.
_MEAN_MOVE = np.array([0, 0, -(np.pi**2) / 8])
_NONLINEAR = np.array([*[np.pi**2 / 12 - 8 / 27] * 2, np.pi**2 / 3 - np.pi**4 / 64 - 44 / 27])

# So many qubits and settings are fitted at a time, which keeps the tables small.
_MAX_QUBITS, _MAX_SETTINGS = 16, 512

# Past so many settings times qubits, an evenly spread part of the record is fitted.
_MAX_ENTRIES = 2**20

# For a qubit that has few different axes, or never varies.
_RIDGE = 1e-8


def overrotation(record: Record) -> Estimate[np.ndarray]:
    """The e of each qubit.

    It is one Gauss-Newton step from exact pulses. Its error, from the scatter of the settings, is
    that of Rao's score test.
    """
    size, parts = record.num_qubits, slices(len(record), 1, _MAX_SETTINGS)
    sums = np.zeros((3, size))
    for rows in parts[:: -(-len(record) * size // _MAX_ENTRIES)]:
        for block in slices(size, 1, _MAX_QUBITS):
            scores, information = _score_terms(record, rows, np.arange(size)[block])
            # The fit to a pair takes up 16 settings' worth of the noise.
            restored = scores.shape[1] / (scores.shape[1] - 16)
            sums[:, block] += np.sum([scores, restored * scores**2, information], axis=2)
    variance, information = sums[1:] + _RIDGE
    return Estimate(sums[0] / information, np.sqrt(variance) / information, METHOD)


def clear_errors(found: Estimate[np.ndarray]) -> np.ndarray:
    """From an ``overrotation``: the size of each qubit's e, or 0 where chance explains it."""
    from scipy.special import ndtr

    def clear(value: np.ndarray, stderr: np.ndarray) -> np.ndarray:
        # The qubits share half of the false alarms, and their mean gets the other half.
        return abs(value) * (2 * ndtr(-abs(value) / stderr) < FALSE_ALARMS / 2 / value.size)

    weights = found.stderr**-2
    common = clear(weights @ found.value / weights.sum(), weights.sum() ** -0.5)
    return np.maximum(clear(found.value, found.stderr), common)


def moves(axes: np.ndarray) -> np.ndarray:
    """The derivative by e of each of the ``axes`` (..., 3)."""
    x, y, z = np.moveaxis(axes, -1, 0)
    across = np.sqrt(x * x + y * y) + _RIDGE
    angle = np.arctan2(across, z)
    lean = angle * z / across
    return np.stack([lean * x, lean * y, -angle * across], axis=-1)


def telltales(axes: np.ndarray) -> np.ndarray:
    """What to put in place of a shadow's axis (..., 3), so that it estimates its own bias.

    It is the part of ``moves`` that is not linear in the axis, and so averages to 0 against any
    state. Against the moves themselves it gives as much as the axis does.
    """
    return (moves(axes) - _MEAN_MOVE - GAINS * axes) * GAINS / 3 / _NONLINEAR


def slopes(rows: np.ndarray, axes: np.ndarray) -> np.ndarray:
    """(qubits,): the derivative by each e of a shadow estimate, the mean of ``rows`` (settings,).

    Only its anisotropy counts, which the rows show as their second Legendre moment in each axis.
    """
    return 5 / 3 * (rows - rows.mean()) @ (1.5 * axes[..., 2] ** 2 - 0.5) / len(rows)


def _score_terms(record: Record, rows: slice, qubits: np.ndarray) -> np.ndarray:
    """(2, qubits, settings): each setting's part in the score of e, and in its information.

    A qubit shows it in its own mean spin, and in the product with either neighbour's.
    """
    assert isinstance(record.settings, LocalSettings)
    edges = record.offsets[rows.start : rows.stop + 1]
    outcomes = kernels.gather(record.words[edges[0] : edges[-1]], qubits)
    own, joint = kernels.neighbour_means(outcomes, edges - edges[0], len(qubits))
    # The constant beside each axis takes up a lopsided readout.
    given = record.settings.axes_on(qubits, rows)
    axes, turns = np.ones((2, len(qubits), 4, len(given)))
    axes[:, 1:], turns[:, 1:] = given.transpose(1, 2, 0), moves(given).transpose(1, 2, 0)
    turns[:, 0] = 0

    single = _LinearFit(axes, own)
    terms = single.score_terms((single.weights @ turns)[:, 0])
    first, second = axes[:-1], axes[1:]
    pair = _LinearFit((first[:, :, None] * second[:, None]).reshape(-1, 16, len(given)), joint[:-1])
    tensors = pair.weights.reshape(-1, 4, 4)
    terms[:, :-1] += pair.score_terms((tensors @ second * turns[:-1]).sum(axis=1))
    terms[:, 1:] += pair.score_terms((tensors.mT @ first * turns[1:]).sum(axis=1))
    return terms


class _LinearFit:
    """Least squares of means (fits, settings) on a design (fits, parameters, settings)."""

    def __init__(self, design: np.ndarray, means: np.ndarray) -> None:
        self._design = design
        self._inverse = np.linalg.inv(design @ design.mT + _RIDGE * np.eye(design.shape[1]))
        self.weights = self._solved(means)
        self._residuals = means - (self.weights @ design)[:, 0]

    def score_terms(self, shifts: np.ndarray) -> np.ndarray:
        """Those of a parameter that moves the means by ``shifts``, beyond what the fit can."""
        shifts = shifts - (self._solved(shifts) @ self._design)[:, 0]
        return np.array([shifts * self._residuals, shifts**2])

    def _solved(self, values: np.ndarray) -> np.ndarray:
        return values[:, None] @ self._design.mT @ self._inverse
