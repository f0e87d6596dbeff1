"""The compiled loops over shots. Setting i owns the shots ``offsets[i]:offsets[i + 1]``."""

from collections.abc import Callable
from typing import Any, cast

import numpy as np
from numba.extending import intrinsic

from qmlcp.jit import njit
from qmlcp.states.kernels import apply_local

CACHED_ENTRIES = 2**15
"""Tables of this many entries stay in the processor's cache."""


@intrinsic
def _popcount(_: Any, word: Any) -> Any:
    return word(word), lambda context, builder, signature, args: builder.ctpop(args[0])


popcount = cast("Callable[[np.uint64], np.uint64]", _popcount)
"""The number of set bits of an integer, as one machine instruction."""


def gather(words: np.ndarray, qubits: np.ndarray) -> np.ndarray:
    """One word per shot, whose bit j is qubit ``qubits[j]``."""
    outcomes = np.zeros(len(words), np.uint64)
    _gather(words, qubits, outcomes)
    return outcomes


@njit(cache=True)
def _gather(words: np.ndarray, qubits: np.ndarray, outcomes: np.ndarray) -> None:
    start = 0
    for end in range(1, len(qubits) + 1):
        if end < len(qubits) and qubits[end] == qubits[end - 1] + 1 and qubits[end] % 64:
            continue
        column, shift = qubits[start] // 64, np.uint64(qubits[start] % 64)
        mask = ~np.uint64(0) >> np.uint64(64 - end + start)
        for shot in range(len(words)):
            outcomes[shot] |= (words[shot, column] >> shift & mask) << np.uint64(start)
        start = end


@njit(cache=True)
def frequencies(outcomes: np.ndarray, offsets: np.ndarray, size: int) -> np.ndarray:
    """(size, settings): the share of each setting's shots that gave each outcome."""
    table = np.zeros((size, len(offsets) - 1))
    for setting in range(len(offsets) - 1):
        share = 1 / (offsets[setting + 1] - offsets[setting])
        for shot in range(offsets[setting], offsets[setting + 1]):
            table[outcomes[shot], setting] += share
    return table


@njit(cache=True, fastmath=True)
def copy_rows(
    source: np.ndarray,
    rows: np.ndarray,
    scale: np.ndarray,
    table: np.ndarray,
    places: np.ndarray,
    start: int,
) -> None:
    """Write ``source[rows] * scale`` to ``table[places, start:]``, without copies in between."""
    for k in range(len(rows)):
        old, new = rows[k], places[k]
        for j in range(np.uint64(len(scale))):
            table[new, np.uint64(start) + j] = source[old, j] * scale[j]


@njit(cache=True, fastmath=True)
def power_sums(table: np.ndarray, origin: np.ndarray) -> np.ndarray:
    """(3, rows): the sums of the first three powers of each row's distances from its origin."""
    sums = np.empty((3, len(table)))
    for i in range(len(table)):
        first = second = third = 0.0
        for j in range(table.shape[1]):
            x = table[i, j] - origin[i]
            first, second, third = first + x, second + x * x, third + x * x * x
        sums[0, i], sums[1, i], sums[2, i] = first, second, third
    return sums


@njit(cache=True, fastmath=True)
def hamming_sums(
    a: np.ndarray, a_offsets: np.ndarray, b: np.ndarray, b_offsets: np.ndarray, same: bool
) -> np.ndarray:
    """For each setting, the sum of (-2)^-distance over pairs; if ``same``, only pairs i < j."""
    sums = np.zeros(len(a_offsets) - 1)
    for setting in range(len(sums)):
        total = 0.0
        for i in range(a_offsets[setting], a_offsets[setting + 1]):
            first = i + 1 if same else b_offsets[setting]
            for j in range(np.uint64(first), np.uint64(b_offsets[setting + 1])):
                # Writing the sign and exponent directly keeps the loop free of table look-ups.
                distance = popcount(a[i] ^ b[j])
                bits = (np.uint64(1023) - distance) << np.uint64(52) | distance << np.uint64(63)
                total += np.uint64(bits).view(np.float64)
        sums[setting] = total
    return sums


@njit(cache=True, fastmath=True)
def product_sums(
    a: np.ndarray,
    a_offsets: np.ndarray,
    b: np.ndarray,
    b_offsets: np.ndarray,
    same: bool,
    tables: np.ndarray,
) -> np.ndarray:
    """``hamming_sums``, where a pair is the product of ``tables[n, a_n, b_n]`` over its bytes."""
    sums = np.zeros(len(a_offsets) - 1)
    for setting in range(len(sums)):
        products = np.empty(b_offsets[setting + 1] - b_offsets[setting])
        for i in range(a_offsets[setting], a_offsets[setting + 1]):
            others = b[i + 1 if same else b_offsets[setting] : b_offsets[setting + 1]]
            products[: len(others)] = 1
            for byte in range(len(tables)):
                shift = np.uint64(8 * byte)
                row = tables[byte, a[i] >> shift & np.uint64(255)]
                for j in range(len(others)):
                    products[j] *= row[others[j] >> shift & np.uint64(255)]
            sums[setting] += products[: len(others)].sum()
    return sums


@njit(cache=True)
def add_shadows(
    outcomes: np.ndarray,
    offsets: np.ndarray,
    axes: np.ndarray,
    to_spins: np.ndarray,
    tensor: np.ndarray,
) -> None:
    """Add each setting's classical shadow to a Pauli tensor, skipping the strings it misses."""
    num_qubits = axes.shape[1]
    strings, supports = np.zeros(len(tensor), np.uint32), np.zeros(len(tensor), np.uint32)
    weights = np.ones(len(tensor))
    for setting in range(len(axes)):
        means = frequencies(outcomes, offsets[setting : setting + 2], 1 << num_qubits)
        apply_local(means, to_spins)
        count = np.uint64(1)
        for q in range(num_qubits):
            before = count
            for p in range(3):
                if axes[setting, q, p] != 0:
                    for i in range(before):
                        strings[count + i] = strings[i] | (p + 1) << 2 * q
                        supports[count + i] = supports[i] | 1 << q
                        weights[count + i] = weights[i] * 3 * axes[setting, q, p]
                    count += before
        for i in range(count):
            tensor[strings[i]] += weights[i] * means[supports[i], 0]


@njit(cache=True)
def row_hashes(rows: np.ndarray, multipliers: np.ndarray) -> np.ndarray:
    """A 64-bit hash of each row of a table of bytes."""
    hashes = np.empty(len(rows), np.uint64)
    for i in range(len(rows)):
        total = np.uint64(0)
        for j in range(rows.shape[1]):
            total += rows[i, j] * multipliers[j]
        hashes[i] = total
    return hashes


@njit(cache=True)
def shot_hashes(words: np.ndarray, offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each setting: a hash of its first shots, and how many differ from the one before."""
    hashes, changes = np.empty(len(offsets) - 1, np.uint64), np.empty(len(offsets) - 1, np.int64)
    for setting in range(len(hashes)):
        total, count, last = np.uint64(0), -1, ~words[offsets[setting], 0]
        for shot in range(offsets[setting], min(offsets[setting + 1], offsets[setting] + 256)):
            word = words[shot, 0]
            total = (total ^ total >> np.uint64(29) ^ word) * np.uint64(0x9E3779B97F4A7C15)
            count, last = count + (word != last), word
        hashes[setting], changes[setting] = total, count
    return hashes, changes


@njit(cache=True)
def parity_means(words: np.ndarray, edges: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """The mean product of the spins in a packed ``mask``, over each ``edges[i]:edges[i + 1]``."""
    means, sums = np.empty(len(edges) - 1), np.zeros(len(words), np.uint64)
    for column in range(len(mask)):
        for shot in range(len(words) if mask[column] else 0):
            sums[shot] ^= words[shot, column] & mask[column]
    for i in range(len(means)):
        odd = np.uint64(0)
        for shot in range(np.uint64(edges[i]), np.uint64(edges[i + 1])):
            odd += popcount(sums[shot]) & np.uint64(1)
        means[i] = 1 - 2 * odd / max(edges[i + 1] - edges[i], 1)
    return means


@njit(cache=True)
def neighbour_means(outcomes: np.ndarray, edges: np.ndarray, width: int) -> np.ndarray:
    """(2, width, settings): the mean of each spin, and of its product with the next one."""
    means, one = np.empty((2, width, len(edges) - 1)), np.uint64(1)
    for i in range(len(edges) - 1):
        for bit in range(np.uint64(width)):
            ones = odd = np.uint64(0)
            for shot in range(np.uint64(edges[i]), np.uint64(edges[i + 1])):
                word = outcomes[shot] >> bit
                ones += word & one
                odd += (word ^ word >> one) & one
            means[0, bit, i] = 1 - 2 * ones / (edges[i + 1] - edges[i])
            means[1, bit, i] = 1 - 2 * odd / (edges[i + 1] - edges[i])
    return means


@njit(cache=True)
def deal(offsets: np.ndarray, number: int, uniforms: np.ndarray) -> np.ndarray:
    """A batch for each shot: dealt in turn, then shuffled in each setting, which may be sorted."""
    batches = np.empty(offsets[-1], np.int64)
    batch = 0
    for setting in range(len(offsets) - 1):
        first = offsets[setting]
        for shot in range(first, offsets[setting + 1]):
            other = first + int(uniforms[shot] * (shot - first + 1))
            batches[shot], batches[other] = batches[other], batch
            batch = batch + 1 if batch + 1 < number else 0
    return batches


@njit(cache=True)
def add_by_string(
    table: np.ndarray, strings: np.ndarray, signs: np.ndarray, sums: np.ndarray, shots: np.ndarray
) -> None:
    """Add each basis's sums of spins (2^k, bases, batches), and its shots, to its strings' rows."""
    for subset in range(len(table)):
        for basis in range(table.shape[1]):
            row = strings[subset, basis]
            for batch in range(table.shape[2]):
                sums[row, batch] += signs[subset, basis] * table[subset, basis, batch]
                shots[row, batch] += table[0, basis, batch]


def likeness(table: np.ndarray) -> np.ndarray:
    """(columns / 2, 2): by how much outcomes agree more within a column than with the next one.

    The first measure counts equal outcomes, and the second equal bits and neighbours' parities.
    Shots of one row are never paired, so both have mean 0 if those of a row are exchangeable.
    The table has fewer than 256 rows.
    """
    pairs = table.shape[1] // 2
    table = np.ascontiguousarray(table[:, : 2 * pairs])
    sums, counts = np.zeros((2, pairs), np.int64), np.zeros((8, 2 * pairs), np.uint64)
    _count_by_column(table, np.zeros(4096, np.int64), sums, counts)
    ones = counts.view(np.uint8).reshape(8, pairs, 2, 8).astype(np.float32)
    gaps = ones[:, :, 0] - ones[:, :, 1]
    return np.column_stack([sums[0], (np.einsum("jpk,jpk->p", gaps, gaps) - sums[1]) / 2])


@njit(cache=True)
def _count_by_column(
    table: np.ndarray, cells: np.ndarray, sums: np.ndarray, counts: np.ndarray
) -> None:
    """``sums`` gets the first measure and the differing bits, and byte k of ``counts[j]`` each
    column's ones at the bit 8 k + j.
    """
    for row in range(len(table)):
        for j in range(np.uint64(8)):
            for column in range(table.shape[1]):
                bits = _local_parities(table[row, column]) >> j
                counts[j, column] += bits & np.uint64(0x0101010101010101)
    for pair in range(sums.shape[1]):
        for row in range(len(table)):
            a, b = table[row, 2 * pair], table[row, 2 * pair + 1]
            left, right = _cell(a), _cell(b)
            sums[0, pair] += cells[left] - cells[right]
            sums[1, pair] += np.int64(popcount(_local_parities(a ^ b)))
            cells[left] += 1
            cells[right] -= 1
        for row in range(len(table)):
            cells[_cell(table[row, 2 * pair])] = cells[_cell(table[row, 2 * pair + 1])] = 0


@njit()
def _cell(word: np.uint64) -> np.uint64:
    return word * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(52)


@njit()
def _local_parities(word: np.uint64) -> np.uint64:
    low = word & np.uint64(2**32 - 1)
    return low | (low ^ low >> np.uint64(1)) << np.uint64(32)
