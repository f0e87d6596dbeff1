"""The compiled loop that carries Pauli strings through the circuits of a design."""

import numpy as np

from qmlcp.design.circuits import ONE_QUBIT
from qmlcp.design.cliffords import ONE_QUBIT_IMAGES, RANDOM, TWO_QUBIT_IMAGES
from qmlcp.design.gates import SWAP
from qmlcp.jit import njit


@njit(cache=True)
def images(
    steps: np.ndarray, cliffords: np.ndarray, starts: np.ndarray, factors: np.ndarray, words: int
) -> tuple[np.ndarray, np.ndarray]:
    """The sign (settings, strings) and packed mask of U P U^dagger, where it is a string of Zs.

    Elsewhere the sign is 0. U is the circuit of ``steps`` with ``cliffords`` (slots, settings),
    and the strings P are laid out as in ``Strings``.
    """
    count, width = cliffords.shape[1], 64 * words
    found = np.zeros((count, len(starts) - 1), np.int8)
    masks = np.zeros((count, len(starts) - 1, words), np.uint64)
    paulis, signs = np.empty((width, count), np.uint8), np.empty(count, np.uint8)
    reached, hits = np.empty(width, np.bool_), np.empty(count, np.bool_)
    for string in range(len(starts) - 1):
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
        qubits, hits[:] = np.flatnonzero(reached), True
        for q in qubits:
            for i in range(count):
                hits[i] &= paulis[q, i] % 3 == 0
        for hit in np.flatnonzero(hits):
            found[hit, string] = 1 - 2 * signs[hit]
            for q in qubits:
                masks[hit, string, q // 64] |= np.uint64(paulis[q, hit] & 1) << np.uint64(q % 64)
    return found, masks
