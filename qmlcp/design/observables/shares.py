"""The settings' shares of the shots, given the variance of one shot in each."""

import numpy as np
from scipy import sparse

# The rounds end sooner, once the largest variance is within this factor of where they lead.
_ROUNDS, _CLOSE = 200, 1.002


def neyman_shares(variances: sparse.csr_array | np.ndarray) -> np.ndarray:
    """From ``variances`` (settings, observables), the shares that make the error least.

    For one observable they follow the standard deviations. For several they minimise the largest
    variance, which sets the shots for a precision, plus the mean, so that none is neglected.

    >>> neyman_shares(np.array([[9.0], [1.0]])).round(2).tolist()
    [0.75, 0.25]
    >>> neyman_shares(np.array([[1.0, 0, 0, 0], [0, 1, 1, 1]])).round(2).tolist()
    [0.5, 0.5]
    """
    count = variances.shape[1]
    emphasis = np.full(count, 1 / count)
    for _ in range(_ROUNDS):
        shares = np.sqrt(variances @ (emphasis + 1 / count))
        shares = np.maximum(shares, 1e-12 * shares.max() or 1)
        shares /= shares.sum()
        costs = np.maximum((1 / shares) @ variances, 1e-300)
        if costs.max() < _CLOSE * (emphasis @ costs):
            break
        emphasis *= costs / (emphasis @ costs)
    return shares


def apportioned(shares: np.ndarray, total: int, least: np.ndarray) -> np.ndarray:
    """Whole numbers that sum to ``total`` and follow ``shares``, none below ``least``.

    >>> apportioned(np.array([0.7, 0.29, 0.01]), 10, np.array([0, 0, 1])).tolist()
    [6, 3, 1]
    """
    low, high = 0.0, total / shares.max() + 1
    # Webster's method: find the scale at which the rounded shares just fit.
    for _ in range(60):
        middle = (low + high) / 2
        fits = np.maximum(np.rint(middle * shares), least).sum() <= total
        low, high = (middle, high) if fits else (low, middle)
    counts = np.maximum(np.rint(low * shares), least).astype(np.int64)
    counts[np.argsort(-shares / (counts + 0.5), kind="stable")[: total - counts.sum()]] += 1
    return counts
