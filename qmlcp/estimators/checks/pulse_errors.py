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

# So many qubits and settings are fitted at a time, which keeps the tables small.
_MAX_QUBITS, _MAX_SETTINGS = 16, 512

# For a qubit that has few different axes, or never varies.
_RIDGE = 1e-8


def overrotation(record: Record, qubits: tuple[int, ...]) -> Estimate[np.ndarray]:
    """The e of each of ``qubits``, and last the one that they have in common.

    It is one Gauss-Newton step from exact pulses. Its error, from the scatter of the settings, is
    that of Rao's score test.
    """
    sums = np.zeros((3, len(qubits) + 1))
    for rows in slices(len(record), 1, _MAX_SETTINGS):
        blocks = slices(len(qubits), 1, _MAX_QUBITS)
        terms = np.hstack([_score_terms(record, rows, qubits[block]) for block in blocks])
        scores, information = np.hstack([terms, terms.sum(axis=1, keepdims=True)])
        # The fit to a pair takes up 16 settings' worth of the noise.
        restored = scores.shape[1] / (scores.shape[1] - 16)
        sums += np.sum([scores, restored * scores**2, information], axis=2)
    score, variance, information = sums + _RIDGE
    return Estimate(score / information, np.sqrt(variance) / information, "fitted to the shots")


def clear_errors(found: Estimate[np.ndarray]) -> np.ndarray:
    """From an ``overrotation``: the size of each qubit's e, or 0 where chance explains it."""
    from scipy.special import ndtr

    # Half of the false alarms go to the common test, and the qubits share the other half.
    shares = np.full(len(found.value), 0.5 / (len(found.value) - 1))
    shares[-1] = 0.5
    clear = 2 * ndtr(-abs(found.value) / found.stderr) < FALSE_ALARMS * shares
    errors = clear * abs(found.value)
    return np.maximum(errors[:-1], errors[-1])


def slopes(rows: np.ndarray, axes: np.ndarray) -> np.ndarray:
    """(qubits,): the derivative by each e of a shadow estimate, the mean of ``rows`` (settings,).

    Only its anisotropy counts, which the rows show as their second Legendre moment in each axis.
    """
    return 5 / 3 * (rows - rows.mean()) @ (1.5 * axes[..., 2] ** 2 - 0.5) / len(rows)


def _score_terms(record: Record, rows: slice, qubits: tuple[int, ...]) -> np.ndarray:
    """(2, qubits, settings): each setting's part in the score of e, and in its information.

    A qubit shows it in its own mean spin, and in the product with either neighbour's.
    """
    assert isinstance(record.settings, LocalSettings)
    edges = record.offsets[rows.start : rows.stop + 1]
    outcomes = kernels.gather(record.words[edges[0] : edges[-1]], np.array(qubits))
    own, joint = kernels.neighbour_means(outcomes, edges - edges[0], len(qubits))
    x, y, z = np.ascontiguousarray(record.settings.axes_on(qubits, rows).T)
    across = np.sqrt(x * x + y * y) + _RIDGE
    angle = np.arctan2(across, z)
    lean = angle * z / across
    # The constant beside each axis takes up a lopsided readout.
    axes = np.stack([np.ones_like(x), x, y, z], axis=1)
    moves = np.stack([np.zeros_like(x), lean * x, lean * y, -angle * across], axis=1)

    single = _LinearFit(axes, own)
    terms = single.score_terms((single.weights @ moves)[:, 0])
    first, second = axes[:-1], axes[1:]
    pair = _LinearFit((first[:, :, None] * second[:, None]).reshape(-1, 16, z.shape[1]), joint[:-1])
    tensors = pair.weights.reshape(-1, 4, 4)
    terms[:, :-1] += pair.score_terms((tensors @ second * moves[:-1]).sum(axis=1))
    terms[:, 1:] += pair.score_terms((tensors.mT @ first * moves[1:]).sum(axis=1))
    return terms


class _LinearFit:
    """Least squares of means (fits, settings) on a design (fits, parameters, settings)."""

    def __init__(self, design: np.ndarray, means: np.ndarray) -> None:
        self._design = design
        self._inverse = np.linalg.inv(design @ design.mT + _RIDGE * np.eye(design.shape[1]))
        self.weights = self._solved(means)
        self._residuals = means - (self.weights @ design)[:, 0]

    def score_terms(self, moves: np.ndarray) -> np.ndarray:
        """Those of a parameter that moves the means by ``moves``, beyond what the fit can."""
        moves = moves - (self._solved(moves) @ self._design)[:, 0]
        return np.array([moves * self._residuals, moves**2])

    def _solved(self, values: np.ndarray) -> np.ndarray:
        return values[:, None] @ self._design.mT @ self._inverse
