"""The compiled loops for Pauli strings, laid out as in ``Strings`` and ``Readings``."""

import numpy as np

from qmlcp.estimators.kernels import popcount
from qmlcp.jit import njit
from qmlcp.records.settings import Readings


@njit(cache=True)
def snapshot_counts(
    words: np.ndarray, bases: np.ndarray, starts: np.ndarray, factors: np.ndarray
) -> np.ndarray:
    """(2, strings): how many snapshots measure each string, and how many of those give -1."""
    num_qubits = bases.shape[1]
    counts = np.zeros((2, len(starts) - 1))
    # Bits are packed along the snapshots, so one word serves 64 of them.
    size = 128
    measured, ones = np.empty((3 * num_qubits, size), np.uint64), np.empty((num_qubits, size), "u8")
    y, z, one = np.empty(num_qubits, "u8"), np.empty(num_qubits, "u8"), np.empty(num_qubits, "u8")
    hits, odd = np.empty(size, np.uint64), np.empty(size, np.uint64)
    for first in range(0, len(words), 64 * size):
        for w in range(size):
            y[:], z[:], one[:], present = 0, 0, 0, np.uint64(0)
            for shot in range(first + 64 * w, min(first + 64 * w + 64, len(words))):
                place, row = np.uint64(shot % 64), bases[shot]
                present |= np.uint64(1) << place
                for q in range(num_qubits):
                    y[q] |= np.uint64(row[q] & 1) << place
                    z[q] |= np.uint64(row[q] >> 1) << place
                for column in range(words.shape[1]):
                    word, base = words[shot, column], np.uint64(64 * column)
                    for bit in range(np.uint64(min(64, num_qubits - 64 * column))):
                        one[base + bit] |= (word >> bit & np.uint64(1)) << place
            for q in range(num_qubits):
                measured[3 * q, w] = present & ~(y[q] | z[q])
                measured[3 * q + 1, w], measured[3 * q + 2, w], ones[q, w] = y[q], z[q], one[q]
        for string in range(len(starts) - 1):
            hits[:], odd[:] = ~np.uint64(0), 0
            for factor in factors[starts[string] : starts[string + 1]]:
                basis, bits = measured[factor], ones[factor // 3]
                for w in range(size):
                    hits[w] &= basis[w]
                    odd[w] ^= bits[w]
            total, negative = np.uint64(0), np.uint64(0)
            for w in range(size):
                total += popcount(hits[w])
                negative += popcount(hits[w] & odd[w])
            counts[0, string] += total
            counts[1, string] += negative
    return counts


@njit(cache=True, fastmath=True)
def setting_values(
    words: np.ndarray,
    offsets: np.ndarray,
    axes: np.ndarray,
    spins: np.ndarray,
    starts: np.ndarray,
    factors: np.ndarray,
    coefficients: np.ndarray,
    owners: np.ndarray,
    table: np.ndarray,
) -> None:
    """Add each string's shadow estimate to row ``owners[t]`` of ``table`` (sums, settings)."""
    num_qubits, size = axes.shape[1], 256
    shadows = np.empty((3 * num_qubits, size))
    settings, shares = np.empty(size, np.uint64), np.empty(size)
    product, total = np.empty(size), np.zeros(size)
    setting = 0
    for first in range(offsets[0], offsets[-1], size):
        count = min(size, offsets[-1] - first)
        for i in range(count):
            if first + i == offsets[setting + 1]:
                setting += 1
            settings[i], shares[i] = setting, 1 / (offsets[setting + 1] - offsets[setting])
        for q in range(num_qubits):
            for i in range(count):
                spin = 3 * spins[q, words[first + i, q // 64] >> np.uint64(q % 64) & np.uint64(1)]
                for p in range(3):
                    shadows[3 * q + p, i] = spin * axes[settings[i], q, p]
        for string in range(len(owners)):
            for i in range(count):
                product[i] = coefficients[string] * shares[i]
            for factor in factors[starts[string] : starts[string + 1]]:
                shadow = shadows[factor]
                for i in range(count):
                    product[i] *= shadow[i]
            for i in range(count):
                total[i] += product[i]
            if string + 1 < len(owners) and owners[string + 1] == owners[string]:
                continue
            row = table[owners[string]]
            if settings[count - 1] - settings[0] == count - 1:
                for j in range(np.uint64(count)):
                    row[settings[0] + j] += total[j]
            else:
                for s in range(np.int64(settings[0]), setting + 1):
                    subtotal = 0.0
                    low, high = max(offsets[s] - first, 0), min(offsets[s + 1] - first, count)
                    for j in range(np.uint64(low), np.uint64(high)):
                        subtotal += total[j]
                    row[s] += subtotal
            total[:] = 0


@njit(cache=True)
def add_hits(axes: np.ndarray, starts: np.ndarray, factors: np.ndarray, hits: np.ndarray) -> None:
    """Add up how well the settings measure each string, stopping at one whole setting's worth."""
    for string in range(len(hits)):
        for setting in range(len(axes)):
            if hits[string] >= 1:
                break
            share = 1.0
            for factor in factors[starts[string] : starts[string + 1]]:
                share *= axes[setting, factor // 3, factor % 3] ** 2
                if share == 0:
                    break
            hits[string] += share


@njit(cache=True)
def reading_sums(
    words: np.ndarray, offsets: np.ndarray, found: Readings, spins: np.ndarray, sums: np.ndarray
) -> None:
    """Add to ``sums`` (2, strings) the shots that measure each string, and their outcomes."""
    values = np.empty(_most_shots(offsets))
    for i in range(len(found.settings)):
        first, end = offsets[found.settings[i]], offsets[found.settings[i] + 1]
        _outcomes(words, first, end, found.masks, i, spins, values)
        total = 0.0
        for shot in range(end - first):
            total += values[shot]
        sums[0, found.strings[i]] += end - first
        sums[1, found.strings[i]] += found.signs[i] * total


@njit(cache=True)
def reading_powers(
    words: np.ndarray,
    offsets: np.ndarray,
    found: Readings,
    spins: np.ndarray,
    owners: np.ndarray,
    weights: np.ndarray,
    centres: np.ndarray,
    by_shots: bool,
    sums: np.ndarray,
) -> None:
    """Add to ``sums`` (3, observables) the first three powers of each shot's or setting's value.

    That value is the sum of ``weights * (outcome - centres)`` over the observable's strings.
    """
    values, totals = np.empty(_most_shots(offsets)), np.zeros(_most_shots(offsets))
    for i in range(len(found.settings)):
        setting, string = found.settings[i], found.strings[i]
        count, owner = offsets[setting + 1] - offsets[setting], owners[string]
        _outcomes(words, offsets[setting], offsets[setting + 1], found.masks, i, spins, values)
        for shot in range(count):
            totals[shot] += weights[string] * (found.signs[i] * values[shot] - centres[string])
        last = i + 1 == len(found.settings)
        if not last and found.settings[i + 1] == setting and owners[found.strings[i + 1]] == owner:
            continue
        if not by_shots:
            totals[0] = totals[:count].mean()
        for x in totals[: count if by_shots else 1]:
            sums[0, owner] += x
            sums[1, owner] += x * x
            sums[2, owner] += x * x * x
        totals[:count] = 0


@njit(cache=True)
def _most_shots(offsets: np.ndarray) -> int:
    """A loop, because numba takes seconds to compile ``np.diff``."""
    most = 0
    for i in range(len(offsets) - 1):
        most = max(most, offsets[i + 1] - offsets[i])
    return most


@njit(inline="always")
def _outcomes(
    words: np.ndarray,
    first: int,
    end: int,
    masks: np.ndarray,
    row: int,
    spins: np.ndarray,
    values: np.ndarray,
) -> None:
    """Each shot's product of the spins in ``masks[row]``. Empty ``spins`` stand for +1 and -1."""
    one = np.uint64(1)
    for shot in range(end - first):
        values[shot] = 1.0
    for column in range(masks.shape[1]):
        mask = masks[row, column]
        if mask and not len(spins):
            for shot in range(end - first):
                values[shot] *= 1.0 - 2.0 * (popcount(words[first + shot, column] & mask) & one)
            continue
        while mask:
            place = popcount((mask & ~mask + one) - one)
            qubit = 64 * column + np.int64(place)
            for shot in range(end - first):
                values[shot] *= spins[qubit, words[first + shot, column] >> place & one]
            mask &= mask - one
