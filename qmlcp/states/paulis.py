"""The Pauli tensor of a state, and the purities and overlaps of all its subsystems.

The tensor T[P] = Tr(rho P) is real and flat, with 4^N entries: digit q of the index in base 4 is
0, 1, 2, 3 for I, X, Y, Z on qubit q. A subset of qubits is the bit mask with bit q set for qubit q.
"""

from collections.abc import Callable, Sequence
from functools import cache, partial
from itertools import pairwise

import numpy as np

from qmlcp.jit import njit
from qmlcp.records import PAULIS

# In a larger tensor, sorting even a few strings by subset costs more than the matrix products.
_MAX_SPARSE = 4**8


def count_qubits(array: np.ndarray) -> int:
    """N, for an array whose first axis has 2^N entries."""
    return len(array).bit_length() - 1


def pauli_tensor(state: np.ndarray) -> np.ndarray:
    """Tr(rho P) for every Pauli string, in single precision only if ``state`` is.

    A real matrix is read as Re(rho) + Im(rho), which holds all of a Hermitian rho.

    >>> pauli_tensor(np.array([1, 1j]) / 2**0.5).round(6).tolist()
    [1.0, 0.0, 1.0, 0.0]
    """
    matrix = np.outer(state, state.conj()) if state.ndim == 1 else state
    if np.iscomplexobj(matrix):
        matrix = matrix.real + matrix.imag
    precision = np.float32 if matrix.dtype == np.float32 else np.float64
    return _pauli_tensor(np.ascontiguousarray(matrix, precision))


def density_matrix(tensor: np.ndarray) -> np.ndarray:
    """The inverse of ``pauli_tensor``."""
    num_qubits = count_qubits(tensor) // 2
    for _ in range(num_qubits):
        tensor = tensor.reshape(4, -1).T @ (PAULIS.reshape(4, 4) / 2)
    axes = np.arange(2 * num_qubits).reshape(-1, 2).T.ravel()
    return tensor.reshape((2, 2) * num_qubits).transpose(axes).reshape(2**num_qubits, -1)


def by_qubits(
    array: np.ndarray, qubits: Sequence[int], size: int, *, traced: bool = False
) -> np.ndarray:
    """A vector (``size`` 2) or a Pauli tensor (4) as a matrix with ``qubits`` as the row's digits.

    With ``traced`` it is the first column alone, in which the other qubits have the identity.
    """
    num_qubits, count = count_qubits(array) // (size // 2), len(qubits)
    axes = [num_qubits - 1 - qubit for qubit in reversed(qubits)]
    tensor = np.moveaxis(array.reshape((size,) * num_qubits), axes, range(count))
    if traced:
        return tensor[(slice(None),) * count + (0,) * (num_qubits - count)].ravel()
    return tensor.reshape(size**count, -1)


def subset_overlaps(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Tr(rho_A sigma_A) for all 2^N subsets A, from the Pauli tensors of rho and sigma."""
    num_qubits = count_qubits(a) // 2
    low = num_qubits // 2
    rows, shape = np.zeros((2 ** (num_qubits - low), 4**low)), (-1, 4**low)
    _add_by_support(a.reshape(shape), b.reshape(shape), supports(num_qubits - low), rows)
    sums = np.bincount((np.arange(len(rows))[:, None] << low | supports(low)).ravel(), rows.ravel())
    for qubit in range(num_qubits):
        halves = sums.reshape(-1, 2, 1 << qubit)
        halves[:, 1] = halves.mean(axis=1)
    return sums


def subset_purities(tensor: np.ndarray) -> np.ndarray:
    """Tr(rho_A^2) for all 2^N subsets A, from the Pauli tensor of rho."""
    return subset_overlaps(tensor, tensor)


def after_shrink(overlaps: np.ndarray, factors: np.ndarray) -> np.ndarray:
    """Subset purities or overlaps (..., 2^N) once each qubit's Bloch vector has been shrunk.

    ``factors`` (..., N) is the product of the two states' shrinks, so shrink^2 for purities.
    Readout that flips a bit with probability p is a shrink of 1 - 2p.
    """
    result = np.array(overlaps, float, order="C")
    for qubit in range(factors.shape[-1]):
        halves = result.reshape(*result.shape[:-1], -1, 2, 1 << qubit)
        factor = factors[..., qubit, None, None]
        halves[..., 1, :] = factor * halves[..., 1, :] + (1 - factor) / 2 * halves[..., 0, :]
    return result


def spin_means(tensor: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """A map from axes (settings, N, 3) to each subset's mean spin product (2^N, settings).

    A subset's mean takes each Pauli string on it once, so all of them cost one pass over the
    tensor, as matrix products in its own precision. Where few strings occur, as in a stabilizer
    state, they are taken one by one.
    """
    num_qubits = count_qubits(tensor) // 2
    if len(tensor) <= _MAX_SPARSE:
        strings = np.flatnonzero(abs(tensor) > 1e-12)
        if len(strings) <= 2**num_qubits < len(tensor) / 16:
            return partial(_string_means, tensor, strings)
    low = min(num_qubits // 2, (num_qubits + 3) // 3)
    order, edges = _by_support(num_qubits - low)
    rows = tensor.reshape(len(order), -1)[order]

    def means(axes: np.ndarray) -> np.ndarray:
        axes = np.ascontiguousarray(axes.transpose(1, 2, 0), tensor.dtype)
        ones = np.ones((1, axes.shape[2]), tensor.dtype)
        low_weights, high_weights = ones, [ones]
        for axis in axes[:low]:
            low_weights = np.concatenate([low_weights, *(axis[:, None] * low_weights)])
        for axis in axes[low:]:
            high_weights += [(axis[:, None] * w).reshape(-1, ones.size) for w in high_weights]
        table = np.zeros((len(high_weights), 1 << low, ones.size), tensor.dtype)
        for (start, end), weights, out in zip(pairwise(edges), high_weights, table, strict=True):
            _add_by_support(np.dot(rows[start:end].T, weights), low_weights, supports(low), out)
        return table.reshape(-1, ones.size)

    return means


def prefix_masks(num_qubits: int) -> np.ndarray:
    """The subsets {0}, {0, 1}, ..., {0, ..., N - 1}."""
    return (2 << np.arange(num_qubits)) - 1


@cache
def supports(num_qubits: int) -> np.ndarray:
    """The subset on which each of the 4^N Pauli strings acts."""
    masks = np.zeros(1, np.uint32)
    for qubit in range(num_qubits):
        masks = np.concatenate([masks, *[masks | 1 << qubit] * 3])
    return masks


def _string_means(tensor: np.ndarray, strings: np.ndarray, axes: np.ndarray) -> np.ndarray:
    num_qubits = axes.shape[1]
    components = np.ones((num_qubits, 4, len(axes)), tensor.dtype)
    components[:, 1:] = axes.transpose(1, 2, 0)
    products = np.repeat(tensor[strings, None], len(axes), axis=1)
    for q in range(num_qubits):
        products *= components[q, strings >> 2 * q & 3]
    return (supports(num_qubits)[strings] == np.arange(1 << num_qubits)[:, None]) @ products


@cache
def _by_support(num_qubits: int) -> tuple[np.ndarray, list[int]]:
    """The order that groups the strings by their ``supports``, and the edges of the groups."""
    masks = supports(num_qubits)
    return np.argsort(masks, kind="stable"), [0, *np.bincount(masks).cumsum().tolist()]


@njit(cache=True, fastmath=True)
def _add_by_support(a: np.ndarray, b: np.ndarray, support: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(a)):
        row = out[support[i]]
        for j in range(len(row)):
            row[j] += a[i, j] * b[i, j]


@njit(cache=True)
def walsh_rows(values: np.ndarray) -> None:
    """The Walsh-Hadamard transform over the rows of a (2^N, columns) array, in place."""
    flat, width = values.reshape(-1), values.shape[1]
    for end in range(2, len(values) + 1, 2):
        # Each block is combined as soon as its halves are done, while they are still in cache.
        half = 1
        while end & (2 * half - 1) == 0:
            first, size = np.uint64((end - 2 * half) * width), np.uint64(half * width)
            for k in range(size):
                x, y = flat[first + k], flat[first + size + k]
                flat[first + k], flat[first + size + k] = x + y, x - y
            half *= 2


def _pauli_tensor(matrix: np.ndarray) -> np.ndarray:
    # Tr(rho X^x Z^z) is the Walsh transform of rho[i, i ^ x] over i. Each Y then adds a factor i.
    traces, tensor = np.empty_like(matrix), np.empty(matrix.size, matrix.dtype)
    _along_diagonals(matrix, traces)
    walsh_rows(traces)
    digits, signs = _digits_and_signs(count_qubits(matrix))
    _into_strings(traces, digits, signs, tensor)
    return tensor


@cache
def _digits_and_signs(num_qubits: int) -> tuple[np.ndarray, np.ndarray]:
    """For each subset, the index of the string of Xs on it, and the sign that its Ys bring."""
    bits = np.arange(2**num_qubits)[:, None] >> np.arange(num_qubits) & 1
    digits, signs = bits @ 4 ** np.arange(num_qubits), 1 - (bits.sum(axis=1) + 1 & 2)
    return digits.astype(np.uint32), signs.astype(np.float32)


@njit(cache=True)
def _along_diagonals(matrix: np.ndarray, traces: np.ndarray) -> None:
    for i in range(len(matrix)):
        for x in range(len(matrix)):
            traces[i, x] = matrix[i, np.uint64(i ^ x)]


@njit(cache=True)
def _into_strings(
    traces: np.ndarray, digits: np.ndarray, signs: np.ndarray, tensor: np.ndarray
) -> None:
    for z in range(len(traces)):
        start = np.uint32(3 * digits[z])
        for x in range(len(traces)):
            tensor[digits[x] ^ start] = signs[np.uint64(x & z)] * traces[z, x]
