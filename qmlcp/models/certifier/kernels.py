"""Loops over shots and pairs of qubits, for ``features`` and ``sampling``."""

import numpy as np

from qmlcp.jit import njit

NUM_PARTNERS = 5
"""Each qubit is paired with this many that follow it, round its window."""

PAIR_MOMENTS = 11
"""For a covariance c and a geometry g (3,): c, c^2, c g, and the upper triangle of g g^T."""


def window_frequencies(
    outcomes: np.ndarray, shots: np.ndarray, flips: np.ndarray, window: int, num_windows: int
) -> np.ndarray:
    """(2^window, settings x windows): how often each run of bits shows each value.

    ``outcomes`` is (settings, shots), of which each row uses its first ``shots``, XOR ``flips``.
    """
    table = np.zeros((1 << window, len(shots) * num_windows), np.float32)
    _count_windows(outcomes, shots, flips, table)
    return table


@njit(cache=True)
def _count_windows(
    outcomes: np.ndarray, shots: np.ndarray, flips: np.ndarray, table: np.ndarray
) -> None:
    mask, num_windows = np.uint64(len(table) - 1), table.shape[1] // len(shots)
    for setting in range(len(shots)):
        weight, flip = np.float32(1 / shots[setting]), flips[setting]
        for word in outcomes[setting, : shots[setting]]:
            word ^= flip
            for column in range(setting * num_windows, (setting + 1) * num_windows):
                table[word & mask, np.uint64(column)] += weight
                word >>= np.uint64(1)


@njit(cache=True, fastmath=True)
def pair_moments(
    correlators: np.ndarray,
    means: np.ndarray,
    centres: np.ndarray,
    axes: np.ndarray,
    starts: np.ndarray,
    out: np.ndarray,
) -> None:
    """Fill ``out`` (settings, qubits, features) from its start with the moments of each pair.

    c is the mean of (s_i - centre_i)(s_j - centre_j). If the state commutes with the total Z, it
    is linear in g: the product of the two axes' z, and the dot and cross products of their x, y.
    """
    num_windows = starts[-1] + 1
    window = len(starts) - starts[-1]
    for setting in range(len(out)):
        for i, start in enumerate(starts):
            row, a = out[setting, i], axes[setting, i]
            for partner in range(NUM_PARTNERS):
                j = start + (i - start + partner + 1) % window
                if j == i:
                    continue
                b, u, v = axes[setting, j], centres[setting, i], centres[setting, j]
                subset = 1 << i - start | 1 << j - start
                c = correlators[subset, setting * num_windows + start]
                c += u * v - u * means[setting, j] - v * means[setting, i]
                zz, dot, cross = a[2] * b[2], a[0] * b[0] + a[1] * b[1], a[0] * b[1] - a[1] * b[0]
                k = partner * PAIR_MOMENTS
                row[k], row[k + 1] = c, c * c
                row[k + 2], row[k + 3], row[k + 4] = c * zz, c * dot, c * cross
                row[k + 5], row[k + 6], row[k + 7] = zz * zz, zz * dot, zz * cross
                row[k + 8], row[k + 9], row[k + 10] = dot * dot, dot * cross, cross * cross


def ridge_fits(moments: np.ndarray, ridges: np.ndarray) -> np.ndarray:
    """(rows, 4): the three coefficients of c = g . x, and the mean squared residual.

    ``moments`` is (rows, PAIR_MOMENTS), averaged over settings.
    """
    _, square, p, q, r, a, b, c, d, e, f = moments.T.astype(float, order="C")
    a, d, f = a + ridges, d + ridges, f + ridges
    u, v, w, t = d * f - e * e, c * e - b * f, b * e - c * d, b * c - a * e
    scale = 1 / (a * u + b * v + c * w)
    x = scale * (u * p + v * q + w * r)
    y = scale * (v * p + (a * f - c * c) * q + t * r)
    z = scale * (w * p + t * q + (a * d - b * b) * r)
    residual = square - (x * p + y * q + z * r) - ridges * (x * x + y * y + z * z)
    return np.stack([x, y, z, np.maximum(residual, 0)], axis=1, dtype=np.float32)


@njit(cache=True)
def draw_shots(
    outcomes: np.ndarray,
    rows: np.ndarray,
    settings: np.ndarray,
    num_shots: int,
    rng: np.random.Generator,
) -> np.ndarray:
    """(records, settings, shots): a random part of ``outcomes[row, setting]``, in any order."""
    drawn = np.empty((*settings.shape, num_shots), np.uint64)
    for record, row in enumerate(rows):
        for index, setting in enumerate(settings[record]):
            deck = outcomes[row, setting].copy()
            for shot in range(num_shots if num_shots < len(deck) else 0):
                other = shot + int(rng.random() * (len(deck) - shot))
                deck[shot], deck[other] = deck[other], deck[shot]
            for shot in range(num_shots):
                drawn[record, index, shot] = deck[shot]
    return drawn


@njit(cache=True)
def flip_bits(words: np.ndarray, chances: np.ndarray, rng: np.random.Generator) -> None:
    """Misread (records, shots) ``words`` in place; ``chances`` is (records, qubits, bit value)."""
    for record, row in enumerate(words):
        for qubit, chance in enumerate(chances[record]):
            most, bit = chance.max(), np.uint64(1) << np.uint64(qubit)
            # Jump from one candidate to the next, so that rare errors cost little.
            stride = 1 / np.log1p(-max(most, 1e-12))
            shot = int(np.log(1 - rng.random()) * stride)
            while shot < len(row):
                if rng.random() * most < (chance[1] if row[shot] & bit else chance[0]):
                    row[shot] ^= bit
                shot += 1 + int(np.log(1 - rng.random()) * stride)


@njit(cache=True)
def reorder_bits(words: np.ndarray, orders: np.ndarray) -> np.ndarray:
    """(records, shots) ``words`` whose bit q is the old bit ``orders[record, q]``."""
    moved = np.zeros_like(words)
    for record, row in enumerate(words):
        for new, old in enumerate(orders[record]):
            source, target = np.uint64(old), np.uint64(new)
            for shot in range(len(row)):
                moved[record, shot] |= (row[shot] >> source & np.uint64(1)) << target
    return moved
