"""The probability of every outcome of a state in each of some settings, with readout errors."""

from functools import cache

import numpy as np

from qmlcp.jit import njit
from qmlcp.states.kernels import apply_local, rotated_probabilities
from qmlcp.states.paulis import count_qubits, walsh_rows
from qmlcp.states.readout import rotations
from qmlcp.states.sampler import outcome_table

# Settings whose sums stay in the cache together.
_CHUNK = 256
# Terms that one pass over those sums adds. A run past the end of a row meets weights of zero.
_RUN = 6


def misreadings(shrink: np.ndarray) -> np.ndarray:
    """(N, 2, 2), the chance of each reading of each qubit's bit."""
    return 0.5 + np.multiply.outer(shrink / 2, [[1, -1], [-1, 1]])


def of_vector(vector: np.ndarray, axes: np.ndarray, shrink: np.ndarray, /) -> np.ndarray:
    """(2^N, settings) for a pure state, ``axes`` (settings, N, 3) and each qubit's ``shrink``."""
    table = rotated_probabilities(vector, rotations(axes))
    apply_local(table, misreadings(shrink))
    return table


def of_tensor(tensor: np.ndarray, axes: np.ndarray, shrink: np.ndarray, /) -> np.ndarray:
    """The same for any state's Pauli tensor."""
    return outcome_table(tensor, axes * shrink[:, None])


def of_sectors(matrix: np.ndarray, axes: np.ndarray, shrink: np.ndarray, /) -> np.ndarray:
    """The same for Re(rho) + Im(rho), where rho has no coherence between magnetisations.

    The mean product of the spins in a subset sums over the part of it that is flipped. Only flips
    that raise as many spins as they lower contribute, which is 18% of all for ten qubits. The
    Walsh transform of those means is the distribution.
    """
    plan = _balanced_flips(count_qubits(matrix))
    traces = _traces(matrix, *plan)
    table = np.empty((len(matrix), len(axes)), np.float32)
    for start in range(0, len(axes), _CHUNK):
        shrunk = (axes[start : start + _CHUNK] * shrink[:, None]).transpose(1, 2, 0)
        means = _subset_means(traces, *plan, np.ascontiguousarray(shrunk, np.float32))
        total = means[0, 0] * len(matrix)
        walsh_rows(means)
        np.divide(means, total, out=table[:, start : start + _CHUNK])
    return table


@cache
def _balanced_flips(num_qubits: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each even set of qubits, and where its halves start in the list of all halves."""
    masks = np.arange(1 << num_qubits)
    sizes = np.bitwise_count(masks)
    flips = masks[sizes % 2 == 0]
    owners, halves = np.nonzero((masks & ~flips[:, None] == 0) & (2 * sizes == sizes[flips, None]))
    return flips, np.searchsorted(owners, np.arange(len(flips) + 1)), halves.copy()


@njit(cache=True)
def _traces(
    matrix: np.ndarray, flips: np.ndarray, starts: np.ndarray, halves: np.ndarray
) -> np.ndarray:
    """For each flip, (strings of Z on the other qubits, halves), one after another."""
    traces, end = np.zeros(matrix.size + _RUN, np.float32), 0
    for index, flip in enumerate(flips):
        own, rest = halves[starts[index] : starts[index + 1]], len(matrix) - 1 - flip
        start, others = end, 0
        while True:
            for half in own:
                traces[end] = matrix[others | half, others | half ^ flip]
                end += 1
            others = (others - rest) & rest
            if not others:
                break
        walsh_rows(traces[start:end].reshape(-1, len(own)))
    return traces


@njit(cache=True, fastmath=True)
def _subset_means(
    traces: np.ndarray, flips: np.ndarray, starts: np.ndarray, halves: np.ndarray, axes: np.ndarray
) -> np.ndarray:
    """(2^N, settings), from ``axes`` (N, 3, settings)."""
    size, count = 1 << len(axes), np.uint64(axes.shape[2])
    # Over each subset, the products of n_x + i n_y and of n_z.
    real, imag = np.ones((size, count), np.float32), np.zeros((size, count), np.float32)
    along = np.ones((size, count), np.float32)
    for qubit in range(len(axes)):
        x, y, z = axes[qubit, 0], axes[qubit, 1], axes[qubit, 2]
        for old in range(1 << qubit):
            new = old | 1 << qubit
            for s in range(count):
                real[new, s] = real[old, s] * x[s] - imag[old, s] * y[s]
                imag[new, s] = real[old, s] * y[s] + imag[old, s] * x[s]
                along[new, s] = along[old, s] * z[s]
    means, end = np.zeros((size, count), np.float32), 0
    for index, flip in enumerate(flips):
        own, rest = halves[starts[index] : starts[index + 1]], size - 1 - flip
        weights = np.zeros((len(own) + _RUN, count), np.float32)
        for k, half in enumerate(own):
            a, b, c, d = real[half ^ flip], imag[half ^ flip], real[half], imag[half]
            for s in range(count):
                weights[k, s] = a[s] * (c[s] + d[s]) + b[s] * (d[s] - c[s])
        others = 0
        while True:
            subset, spectators = np.uint64(others | flip), np.uint64(others)
            for first in range(0, len(own), _RUN):
                for s in range(count):
                    total = np.float32(0)
                    for k in range(_RUN):
                        total += (
                            traces[np.uint64(end + first + k)] * weights[np.uint64(first + k), s]
                        )
                    means[subset, s] += total * along[spectators, s]
            end, others = end + len(own), (others - rest) & rest
            if not others:
                break
    return means
