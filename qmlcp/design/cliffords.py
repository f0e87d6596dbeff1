"""The 24 one-qubit Cliffords, and how they and the dictionary's gates conjugate Paulis.

A Pauli is 0, 1, 2, 3 for I, X, Y, Z; on two qubits it is ``first + 4 * second``.
"""

from functools import reduce

import numpy as np

from qmlcp.records import PAULIS

NUM_CLIFFORDS = 24

WORDS = [
    f"{pauli} {turn}".strip()
    for turn in ("", "h", "sdg", "h sdg", "sdg h", "h sdg h")
    for pauli in ("", "x", "y", "z")
]
"""Each Clifford as Qiskit's gates, in the order applied. Records store indices into this list."""

RANDOM = NUM_CLIFFORDS
"""Marks a place whose Clifford is drawn afresh for every setting."""

_GATES = {
    **dict(zip("xyz", PAULIS[1:], strict=True)),
    "h": np.array([[1, 1], [1, -1]]) / np.sqrt(2),
    "sdg": np.diag([1, -1j]),
}

UNITARIES = np.array([reduce(lambda u, g: _GATES[g] @ u, w.split(), PAULIS[0]) for w in WORDS])

_EXCHANGES = [np.eye(4), np.eye(4)[[0, 2, 1, 3]], np.diag([1, 1j, 1j, 1])[[0, 2, 1, 3]]]


def _images(unitaries: np.ndarray, paulis: np.ndarray) -> np.ndarray:
    """(unitaries, Paulis): U P U^dagger, as twice its index plus 1 if its sign is negative."""
    images = unitaries[:, None] @ paulis @ unitaries.conj().swapaxes(1, 2)[:, None]
    overlaps = np.einsum("upab,qba->upq", images, paulis).real
    return (2 * abs(overlaps).argmax(axis=-1) + (overlaps.sum(axis=-1) < 0)).astype(np.uint8)


ONE_QUBIT_IMAGES = _images(UNITARIES, PAULIS)
TWO_QUBIT_IMAGES = _images(np.array(_EXCHANGES), np.kron(PAULIS, PAULIS))


def clifford_taking(*moves: tuple[int, int]) -> int:
    """The first Clifford that takes the first Pauli of each move to plus the second."""
    fits = [ONE_QUBIT_IMAGES[:, source] == 2 * image for source, image in moves]
    return int(np.all(fits, axis=0).argmax())


_PRODUCTS = np.einsum("kab,jac,icb->ijk", UNITARIES.conj(), UNITARIES, UNITARIES)
FOLLOWED_BY = abs(_PRODUCTS).argmax(axis=-1).astype(np.uint8)
"""[a, b] is the Clifford that does a, then b. The first four Cliffords are the Paulis."""
