"""Tests of whether settings of unknown origin were drawn at random."""

from collections.abc import Sequence

import numpy as np

from qmlcp.estimators.kernels import row_hashes
from qmlcp.estimators.uncertainty.resampling import Numbers
from qmlcp.records import LocalSettings
from qmlcp.records.settings import POLAR_TOLERANCE

SURPRISE = 16
"""What has a chance below exp(-16), or 1e-7, is grounds to refuse a record."""

DOUBT = 7
"""What has a chance below exp(-7), or 1e-3, is grounds for a more careful estimate."""

# Pairs of qubits are tested on so many settings.
_NUM_SETTINGS = 1024

# Three qubits are tested from so many, as a chi-square needs five in each of its cells.
_TRIPLES = 5 * 27


def surprise(total: Numbers, count: float, mean: Numbers) -> np.ndarray:
    """Chernoff's exponent for a sum of ``count`` values between 0 and 1 with the given mean."""
    share = np.clip(total / max(count, 1), 1e-15, 1 - 1e-15)
    return count * (share * np.log(share / mean) + (1 - share) * np.log((1 - share) / (1 - mean)))


def excess(total: Numbers, count: float, mean: Numbers) -> np.ndarray:
    """``surprise`` of a sum that is too large, and 0 for one that is too small."""
    return np.where(total > count * mean, surprise(total, count, mean), 0)


def bias(settings: LocalSettings, qubits: Sequence[int], limit: float) -> str:
    """How the axes of ``qubits`` differ from random ones by more than ``limit``, or "".

    The estimators need E (n . m)^2 = 1/3, for a fixed axis m and for another qubit's.
    """
    count, width = len(settings), len(qubits)
    if not width:
        return ""
    rows = np.arange(count)
    if count > _NUM_SETTINGS:
        rows = np.random.default_rng(0).choice(count, _NUM_SETTINGS, replace=False)
    if settings.codes is None:
        along = np.einsum("sqp,sqp->qp", settings.axes, settings.axes)[list(qubits)]
    else:
        letters = settings.codes.T[list(qubits)] % 3
        along = np.column_stack([np.count_nonzero(letters == p, axis=1) for p in range(3)])
    x, y, z = settings.axes_on(qubits, rows).T
    products = np.hstack([x * x, y * y, z * z, 2**0.5 * x * y, 2**0.5 * y * z, 2**0.5 * z * x])
    aligned = products @ products.T
    np.fill_diagonal(aligned, len(rows) / 3)

    def fails(*tests: np.ndarray) -> bool:
        return any(test.max() > limit + np.log(test.size) for test in tests)

    single, paired = surprise(along, count, 1 / 3), surprise(aligned, len(rows), 1 / 3)
    if fails(single, surprise(along.sum(axis=0), count * width, 1 / 3)):
        qubit, axis = divmod(int(single.argmax()), 3)
        return (
            f"qubit {qubits[qubit]} is measured along {'XYZ'[axis]} with weight "
            f"{along[qubit, axis] / count:.0%} instead of 33%"
        )
    if fails(paired, surprise(np.trace(aligned, 1), len(rows) * (width - 1), 1 / 3)):
        first, second = divmod(int(paired.argmax()), width)
        return f"the axes of qubits {qubits[first]} and {qubits[second]} depend on each other"
    if settings.codes is not None and width > 2 and len(rows) >= _TRIPLES:
        triples = _triple_surprises(letters[:, rows])
        if fails(triples):
            first, second, third = qubits[int(triples.argmax()) :][:3]
            return f"the axes of qubits {first}, {second} and {third} depend on each other"
    return ""


def _triple_surprises(letters: np.ndarray) -> np.ndarray:
    """Pearson's test of the 27 bases of each three neighbours, as a cluster state's favour ZXZ."""
    from scipy.special import chdtrc

    cells = 9 * letters[:-2] + 3 * letters[1:-1] + letters[2:]
    counts = np.array([np.bincount(row, minlength=27) for row in cells])
    chi_squares = 27 * (counts**2).sum(axis=1) / cells.shape[1] - cells.shape[1]
    return -np.log(chdtrc(26, chi_squares) + 1e-300)


def planar_qubits(settings: LocalSettings) -> list[int]:
    """The qubits whose axes all lie in one plane, as those of a Bell test or a witness do.

    No setting tells of the third direction. That shows even where ``bias`` has too few to test.
    """
    if len(settings) < 2:
        return []
    axes = settings.axes.swapaxes(0, 1)
    least = np.linalg.eigvalsh(axes.swapaxes(1, 2) @ axes)[:, 0]
    return np.flatnonzero(least < POLAR_TOLERANCE**2 * len(settings)).tolist()


def setting_keys(settings: LocalSettings) -> np.ndarray:
    """A 64-bit key for each setting, which equal settings share."""
    rows = settings.codes if settings.codes is not None else settings.axes.round(4) + 0.0
    rows = np.ascontiguousarray(rows).view(np.uint8).reshape(len(settings), -1)
    return row_hashes(
        rows, np.random.default_rng(0).integers(2**64, size=rows.shape[1], dtype="u8")
    )


def coincidence(settings: LocalSettings) -> float:
    """The most that the chance of two random settings being equal can be."""
    # Each qubit draws from at least as many axes as the first is seen to.
    first = settings.axes[:, 0] if settings.codes is None else settings.codes[:, 0]
    return max(max(len(np.unique(first, axis=0)), 3.0) ** -settings.shape[1], 1e-50)


def repeats(settings: LocalSettings) -> np.ndarray | None:
    """If settings recur more than chance explains, the index of each one's first copy."""
    count, keys = len(settings), setting_keys(settings)
    ordered = np.sort(keys)
    if (ordered[1:] != ordered[:-1]).all():
        return None
    _, first, labels, copies = np.unique(keys, True, True, True)
    # So few pairs change an error by under 5%.
    if copies.max() == 2 and count - len(copies) < 0.05 * count:
        return None
    chance = coincidence(settings)
    twins = excess((copies * (copies - 1)).sum() / 2, count * (count - 1) / 2, chance)
    in_a_row = excess(np.sum(keys[1:] == keys[:-1]), count - 1, chance)
    return first[labels] if max(twins, in_a_row) > DOUBT else None
