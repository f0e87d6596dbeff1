"""The compiled loops that grow one setting, term by term, together with its circuit.

Terms are rows of letters 0 to 3 for I, X, Y, Z, and circuits are ``Circuit.steps``. The circuit
keeps every term taken so far as a string of Zs. A further term can be turned freely on the qubits
that none of those acts on. Where it has X or Y on other qubits, CNOTs along the line gather these
onto qubits that thereby become free. An iSWAP between fixed Cliffords is a CNOT and a SWAP.
"""

from typing import NamedTuple

import numpy as np

from qmlcp.design.circuits import ONE_QUBIT
from qmlcp.design.cliffords import ONE_QUBIT_IMAGES, TWO_QUBIT_IMAGES, clifford_taking
from qmlcp.design.gates import ISWAP, NATIVE_GATES, SWAP
from qmlcp.jit import njit

NEVER = 255
"""The depth that two anticommuting terms would need."""

_TO_Z = np.array([0, clifford_taking((1, 3)), clifford_taking((2, 3)), 0])
_AS_CONTROL = np.array([0, 0, clifford_taking((2, 1), (3, 3)), 0])
_AS_TARGET = np.array([0, clifford_taking((1, 3), (3, 1)), clifford_taking((2, 3), (3, 1)), 0])

# A setting's later terms are ranked by their covariances with only this many of its first.
_RANK = 48


class Terms(NamedTuple):
    """What a setting is grown from.

    Attributes:
        letters: (terms, qubits).
        depths: (terms, terms), the layers that it takes to measure two terms together.
        keys: (terms,) of random bits. A set of terms is named by the XOR of its keys.
        losses: (bonds,), the share of a signal that one native gate takes.
    """

    letters: np.ndarray
    depths: np.ndarray
    covariance: np.ndarray
    keys: np.ndarray
    losses: np.ndarray


@njit(cache=True, nogil=True)
def pair_depths(x: np.ndarray, z: np.ndarray) -> np.ndarray:
    """``Terms.depths`` from packed bits: the qubits where two terms differ must meet in pairs."""
    one = np.uint64(1)
    depths = np.empty((len(x), len(x)), np.uint8)
    for i in range(len(x)):
        for j in range(i + 1):
            depth, waiting = 0, -1
            for word in range(x.shape[1]):
                clash, qubit = x[i, word] & z[j, word] ^ z[i, word] & x[j, word], 64 * word
                while clash:
                    if clash & one and waiting < 0:
                        waiting = qubit
                    elif clash & one:
                        depth, waiting = max(depth, (qubit - waiting) // 2 + 1), -1
                    clash, qubit = clash >> one, qubit + 1
            depths[i, j] = depths[j, i] = NEVER if waiting >= 0 else min(depth, NEVER - 1)
    return depths


@njit(cache=True, nogil=True)
def grow(
    terms: Terms, duals: np.ndarray, first: int, depth: int, rank: int = _RANK
) -> tuple[np.ndarray, np.ndarray, float]:
    """The terms, steps and worth y C^-1 y of a setting that starts from the term ``first``.

    It takes the term that adds most to the worth, by an incremental Cholesky factorisation, until
    none fits. A term that needs gates must add more than these lose.
    """
    size, width = terms.letters.shape
    live = np.flatnonzero(terms.depths[first] <= min(depth, NEVER - 1))
    left, unexplained = duals.copy(), np.empty(size)
    for t in live:
        unexplained[t] = terms.covariance[t, t]
    factor, members = np.empty((size, rank), np.float32), np.empty(len(live), np.int64)
    steps = np.empty((width * (6 + 5 * min(depth, width, 256)), 3), np.int64)
    frame, trial = np.zeros((2, width), np.int64), np.zeros((2, width), np.int64)
    image = np.empty(width, np.uint8)
    count, used, taken, worth, sifted, best = len(live), 0, 0, 0.0, False, first
    while count:
        end = _extend(terms.letters[best], image, frame, trial, steps, used, depth)
        gain, loss = left[best] ** 2 / unexplained[best], 0.0
        for step in range(used, end):
            if steps[step, 0] != ONE_QUBIT:
                loss += NATIVE_GATES[steps[step, 0]] * terms.losses[steps[step, 1]]
        fits = end >= 0 and gain >= loss * worth
        if fits:
            for q in range(width):
                frame[0, q] = trial[0, q] ^ (terms.keys[best] if image[q] else 0)
                frame[1, q] = trial[1, q]
            sifted = sifted and end == used
            members[taken], used, worth = best, end, worth + gain
        sift, kept, most, last = end < 0 and not sifted, 0, -1.0, best
        root = np.sqrt(unexplained[last])
        for t in live[:count]:
            if t == last or (fits and terms.depths[last, t] > min(depth, NEVER - 1)):
                continue
            if sift and _extend(terms.letters[t], image, frame, trial, steps, used, depth) < 0:
                continue
            if fits and taken < rank:
                shared = terms.covariance[last, t]
                for k in range(taken):
                    shared -= factor[last, k] * factor[t, k]
                factor[t, taken] = shared / root
                left[t] -= shared * left[last] / unexplained[last]
                unexplained[t] -= shared * shared / unexplained[last]
            live[kept], kept = t, kept + 1
            if left[t] ** 2 > most * unexplained[t]:
                most, best = left[t] ** 2 / unexplained[t], t
        count, taken, sifted = kept, taken + fits, sifted or sift
    return np.sort(members[:taken]), steps[:used].copy(), worth


@njit(cache=True, nogil=True)
def _extend(
    term: np.ndarray,
    image: np.ndarray,
    frame: np.ndarray,
    trial: np.ndarray,
    steps: np.ndarray,
    used: int,
    depth: int,
) -> int:
    """Add the steps that make ``term`` a string of Zs. Returns their end, or -1 if too deep.

    Row 0 of ``frame`` names the terms that act on each qubit, and row 1 counts its layers.
    ``trial`` receives the new frame, and ``image`` the string of Zs.
    """
    for q in range(len(term)):
        image[q], trial[0, q], trial[1, q] = term[q], frame[0, q], frame[1, q]
    for step in range(used):
        _apply(image, steps[step, 0], steps[step, 1], steps[step, 2])
    if used + 5 * len(term) > len(steps):
        return -1
    for q in range(len(term)):
        if trial[0, q] == 0:
            used = _add(image, steps, used, ONE_QUBIT, q, _TO_Z[image[q]])
    low, acting = 0, 0
    for q in range(len(term)):
        if image[q] % 3 == 0:
            continue
        low, high, acting = low if acting else q, q, acting ^ trial[0, q]
        while not acting and low < high:
            rising = max(trial[1, low], trial[1, low + 1]) <= max(
                trial[1, high - 1], trial[1, high]
            )
            mover, other = (low, low + 1) if rising else (high, high - 1)
            layer, bond = max(trial[1, mover], trial[1, other]) + 1, min(mover, other)
            if layer > depth:
                return -1
            if image[other] % 3:
                used = _add(image, steps, used, ONE_QUBIT, mover, _AS_CONTROL[image[mover]])
                used = _add(image, steps, used, ONE_QUBIT, other, _AS_TARGET[image[other]])
                used = _add(image, steps, used, ISWAP, bond, 0)
                used = _add(image, steps, used, ONE_QUBIT, mover, _TO_Z[2])
                trial[0, mover] ^= trial[0, other]
            else:
                used = _add(image, steps, used, SWAP, bond, 0)
            trial[0, mover], trial[0, other] = trial[0, other], trial[0, mover]
            trial[1, mover] = trial[1, other] = layer
            low, high = low + rising, high - (not rising)
            if low == high:
                used = _add(image, steps, used, ONE_QUBIT, low, _TO_Z[image[low]])
    return used


@njit(cache=True, nogil=True)
def _add(image: np.ndarray, steps: np.ndarray, used: int, gate: int, q: int, turn: int) -> int:
    if gate == ONE_QUBIT and turn == 0:
        return used
    steps[used, 0], steps[used, 1], steps[used, 2] = gate, q, turn
    _apply(image, gate, q, turn)
    return used + 1


@njit(inline="always")
def _apply(image: np.ndarray, gate: int, q: int, turn: int) -> None:
    if gate == ONE_QUBIT:
        image[q] = ONE_QUBIT_IMAGES[turn, image[q]] >> 1
    else:
        pair = TWO_QUBIT_IMAGES[gate, image[q] + 4 * image[q + 1]]
        image[q], image[q + 1] = pair >> 1 & 3, pair >> 3


@njit(cache=True, nogil=True)
def product_bases(letters: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Product bases (bases, qubits) that hold all the strings, and the first that fits each."""
    bases, labels, count = np.zeros_like(letters), np.empty(len(letters), np.int64), 0
    for t, string in enumerate(letters):
        support, label = np.flatnonzero(string), -1
        fits = False
        while not fits:
            label, fits = label + 1, True
            for q in support:
                fits &= bases[label, q] == 0 or bases[label, q] == string[q]
        for q in support:
            bases[label, q] = string[q]
        labels[t], count = label, max(count, label + 1)
    return bases[:count], labels


@njit(cache=True, nogil=True)
def noise_factors(
    letters: np.ndarray, steps: np.ndarray, gates: np.ndarray, readout: np.ndarray
) -> np.ndarray:
    """(terms, terms): d(PQ) / d(P) d(Q), where d is what noise leaves of a measured string.

    A native gate on each bond leaves ``gates`` of any string that it meets, and the readout of each
    qubit leaves ``readout``.
    """
    entangling = np.flatnonzero(steps[:, 0] != ONE_QUBIT)
    kept = np.concatenate((readout, gates[steps[entangling, 1]]))
    kept[len(readout) :] **= NATIVE_GATES[steps[entangling, 0]]
    paulis = np.empty((len(letters), len(kept)), np.uint8)
    for t in range(len(letters)):
        image, place = letters[t].copy(), len(readout)
        for gate, q, turn in steps:
            _apply(image, gate, q, turn)
            if gate != ONE_QUBIT:
                paulis[t, place], place = image[q] + 4 * image[q + 1], place + 1
        paulis[t, : len(readout)] = image
    factors = np.ones((len(letters), len(letters)))
    for i in range(len(letters)):
        for met in np.flatnonzero(paulis[i]):
            inverse = 1 / kept[met]
            for j in range(len(letters)):
                if paulis[j, met]:
                    factors[i, j] *= inverse**2 if paulis[j, met] == paulis[i, met] else inverse
    return factors
