"""The compiled loop that carries Pauli strings through the circuits of a design."""

import numpy as np
from numba import njit

from qmlcp.design.circuits import ONE_QUBIT
from qmlcp.design.cliffords import ONE_QUBIT_IMAGES, RANDOM, TWO_QUBIT_IMAGES
from qmlcp.design.gates import SWAP
from qmlcp.estimators.kernels import popcount


@njit(cache=True, nogil=True)
def readings(
    steps: np.ndarray,
    cliffords: np.ndarray,
    words: np.ndarray,
    firsts: np.ndarray,
    shots: np.ndarray,
    starts: np.ndarray,
    factors: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """(strings, settings): whether a setting measures a string, and its mean outcome there, or 0.

    The circuit U of ``steps`` measures P if U P U^dagger is a string of Zs, up to a sign.
    ``cliffords`` is (slots, settings), and the strings are laid out as in ``pauli_kernels``.
    """
    count, width = len(shots), 64 * words.shape[1]
    hits = np.ones((len(starts) - 1, count), np.bool_)
    means = np.zeros(hits.shape)
    paulis, signs = np.empty((width, count), np.uint8), np.empty(count, np.uint8)
    reached, mask = np.empty(width, np.bool_), np.empty(words.shape[1], np.uint64)
    for string in range(len(hits)):
        reached[:], signs[:] = False, 0
        for factor in factors[starts[string] : starts[string + 1]]:
            reached[factor // 3], paulis[factor // 3] = True, factor % 3 + 1
        for gate, q, clifford in steps:
            if gate == ONE_QUBIT and reached[q]:
                for i in range(count):
                    which = clifford if clifford < RANDOM else cliffords[clifford - RANDOM, i]
                    image = ONE_QUBIT_IMAGES[which, paulis[q, i]]
                    paulis[q, i], signs[i] = image >> 1, signs[i] ^ image & 1
            elif gate != ONE_QUBIT and (reached[q] or reached[q + 1]):
                for i in range(count):
                    pair = paulis[q, i] * reached[q] + 4 * paulis[q + 1, i] * reached[q + 1]
                    image = TWO_QUBIT_IMAGES[gate, pair]
                    paulis[q, i], paulis[q + 1, i] = image >> 1 & 3, image >> 3
                    signs[i] ^= image & 1
                spreads = gate != SWAP
                reached[q], reached[q + 1] = spreads or reached[q + 1], spreads or reached[q]
        qubits = np.flatnonzero(reached)
        for q in qubits:
            for i in range(count):
                hits[string, i] &= paulis[q, i] % 3 == 0
        for i in range(count):
            if not hits[string, i]:
                continue
            mask[:] = 0
            for q in qubits:
                mask[q // 64] |= np.uint64(paulis[q, i] & 1) << np.uint64(q % 64)
            odd = 0
            for shot in range(firsts[i], firsts[i] + shots[i]):
                parity = np.uint64(0)
                for column in range(len(mask)):
                    parity ^= words[shot, column] & mask[column]
                odd += np.int64(popcount(parity)) & 1 ^ signs[i]
            means[string, i] = 1 - 2 * odd / shots[i]
    return hits, means
