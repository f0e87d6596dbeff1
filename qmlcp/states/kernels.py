"""The compiled loops from a state to its outcomes in each setting."""

import numpy as np

from qmlcp.jit import njit


@njit(cache=True, fastmath=True)
def apply_local(table: np.ndarray, matrices: np.ndarray) -> None:
    """Apply ``matrices[q]`` to bit q of the row index of a (2^k, columns) table, in place."""
    flat = table.reshape(-1)
    stride = np.uint64(table.shape[1])
    for q in range(len(matrices)):
        a, b, c, d = matrices[q, 0, 0], matrices[q, 0, 1], matrices[q, 1, 0], matrices[q, 1, 1]
        for start in range(np.uint64(0), np.uint64(len(flat)), stride + stride):
            for i in range(stride):
                x, y = flat[start + i], flat[start + stride + i]
                flat[start + i], flat[start + stride + i] = a * x + b * y, c * x + d * y
        stride += stride


@njit(cache=True, fastmath=True)
def rotated_probabilities(vector: np.ndarray, unitaries: np.ndarray) -> np.ndarray:
    """(2^k, settings): the distribution of outcomes of a pure state."""
    table = np.empty((len(vector), len(unitaries)))
    half = np.uint64(len(vector) // 2)
    source, target = np.empty_like(vector), np.empty_like(vector)
    for setting in range(len(unitaries)):
        for i in range(len(vector)):
            source[i] = vector[i]
        for q in range(unitaries.shape[1]):
            # Each pass moves the lowest qubit to the top, so that every pass has one long loop.
            u = unitaries[setting, q]
            a, b, c, d = u[0, 0], u[0, 1], u[1, 0], u[1, 1]
            for j in range(half):
                x, y = source[j + j], source[j + j + np.uint64(1)]
                target[j], target[half + j] = a * x + b * y, c * x + d * y
            source, target = target, source
        for i in range(len(vector)):
            table[i, setting] = source[i].real * source[i].real + source[i].imag * source[i].imag
    return table
