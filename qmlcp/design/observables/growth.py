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
# As constants of their own, these would each compile `_add` again.
_GATES = np.array([ONE_QUBIT, ISWAP, SWAP, 0])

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


@njit(cache=True)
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


def grow(
    terms: Terms, duals: np.ndarray, first: int, depth: int, rank: int = _RANK
) -> tuple[np.ndarray, np.ndarray, float]:
    """The terms, steps and worth y C^-1 y of a setting that starts from the term ``first``.

    It takes the term that adds most to the worth, by an incremental Cholesky factorisation, until
    none fits. A term that needs gates must add more than these lose.
    """
    members, steps, worth = _grow(terms, duals.copy(), int(first), depth, rank)
    members.sort()
    return members, steps.copy(), worth


@njit(cache=True)
def _grow(
    terms: Terms, left: np.ndarray, first: int, depth: int, rank: int
) -> tuple[np.ndarray, np.ndarray, float]:
    size, width = terms.letters.shape
    live, unexplained, count = np.empty(size, np.int64), np.empty(size), 0
    for t in range(size):
        if terms.depths[first, t] <= min(depth, NEVER - 1):
            live[count], unexplained[t], count = t, terms.covariance[t, t], count + 1
    factor, members = np.empty((size, rank), np.float32), np.empty(count, np.int64)
    steps = np.empty((width * (6 + 5 * min(depth, width, 256)), 3), np.int64)
    frame, trial = np.zeros((2, width), np.int64), np.zeros((2, width), np.int64)
    image = np.empty(width, np.uint8)
    # A plain 0 is a type of its own to numba, for which it would compile `_extend` again.
    used, taken, worth, sifted, best = np.int64(0), 0, 0.0, False, first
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
    return members[:taken], steps[:used], worth


@njit(cache=True)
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
    one_qubit, iswap, swap, none = _GATES
    for q in range(len(term)):
        image[q], trial[0, q], trial[1, q] = term[q], frame[0, q], frame[1, q]
    for step in range(used):
        _apply(image, steps[step, 0], steps[step, 1], steps[step, 2])
    if used + 5 * len(term) > len(steps):
        return -1
    for q in range(len(term)):
        if trial[0, q] == 0:
            used = _add(image, steps, used, one_qubit, q, _TO_Z[image[q]])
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
                used = _add(image, steps, used, one_qubit, mover, _AS_CONTROL[image[mover]])
                used = _add(image, steps, used, one_qubit, other, _AS_TARGET[image[other]])
                used = _add(image, steps, used, iswap, bond, none)
                used = _add(image, steps, used, one_qubit, mover, _TO_Z[2])
                trial[0, mover] ^= trial[0, other]
            else:
                used = _add(image, steps, used, swap, bond, none)
            trial[0, mover], trial[0, other] = trial[0, other], trial[0, mover]
            trial[1, mover] = trial[1, other] = layer
            low, high = low + rising, high - (not rising)
            if low == high:
                used = _add(image, steps, used, one_qubit, low, _TO_Z[image[low]])
    return used


@njit(cache=True)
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


@njit(cache=True)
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
    paulis[:, : len(readout)] = letters
    factors = np.ones((len(letters), len(letters)))
    _undamp(paulis, len(readout), steps, kept, factors)
    return factors


@njit(cache=True)
def _undamp(
    paulis: np.ndarray, width: int, steps: np.ndarray, kept: np.ndarray, factors: np.ndarray
) -> None:
    """Each row starts with a term, and ends up as what meets the readout and then each gate."""
    for image in paulis:
        place = width
        for gate, q, turn in steps:
            _apply(image, gate, q, turn)
            if gate != ONE_QUBIT:
                image[place], place = image[q] + 4 * image[q + 1], place + 1
    for i in range(len(paulis)):
        for met in range(len(kept)):
            if not paulis[i, met]:
                continue
            inverse = 1 / kept[met]
            for j in range(len(paulis)):
                if paulis[j, met]:
                    factors[i, j] *= inverse**2 if paulis[j, met] == paulis[i, met] else inverse
