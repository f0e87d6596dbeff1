"""The means <P> and second moments <PQ> of an observable's terms in a guessed state."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from qmlcp.errors import InputError
from qmlcp.jit import njit
from qmlcp.records import PAULIS, arrays
from qmlcp.states import paulis
from qmlcp.states.targets import PURE, as_target

if TYPE_CHECKING:
    from qmlcp.states.targets import StateLike

_LABELS = {"+": (1, 1), "-": (1, -1), "r": (2, 1), "l": (2, -1), "0": (3, 1), "1": (3, -1)}

# The Paulis a and b multiply to _PHASES[a, b] times the Pauli a ^ b.
_PHASES = np.einsum("aij,bjk,cki->ab", PAULIS, PAULIS, PAULIS) / 2

_MAX_TENSOR_QUBITS = 10

# Terms squared times amplitudes. That many take about 20 s.
_MAX_OVERLAPS = 2**38


def second_moments(guess: StateLike | str | None, letters: np.ndarray) -> np.ndarray:
    """(terms + 1, terms + 1): Re <PQ>, where the last string is the identity.

    No guess is the fully mixed state. A guess that is too large to follow exactly is replaced by
    the product of its qubits' states.
    """
    width = letters.shape[1]
    letters = np.pad(letters, ((0, 1), (0, 0)))
    if guess is None or isinstance(guess, str):
        return _of_product(letters, _bloch_vectors(guess, width))
    state = as_target(guess)
    if state.num_qubits != width:
        raise InputError(f"the guess has {state.num_qubits} qubits, and the observables {width}")
    vectors = np.array([paulis.pauli_tensor(state.reduced([q])) for q in range(width)], float)
    if (vectors**2).sum(axis=1).min() / 2 < PURE and state.has_reduced(width):
        array = state.reduced(range(width))
        if array.ndim == 2 or width <= _MAX_TENSOR_QUBITS:
            return _of_tensor(letters, paulis.pauli_tensor(array))
        if len(letters) ** 2 * len(array) <= _MAX_OVERLAPS:
            return _of_vector(letters, array)
    return _of_product(letters, np.where(abs(vectors) < 1e-9, 0, vectors))


def _bloch_vectors(label: str | None, width: int) -> np.ndarray:
    vectors = np.tile([1.0, 0, 0, 0], (width, 1))
    if label is not None and (len(label) != width or not _LABELS.keys() >= set(label)):
        raise InputError(
            f"a guess given as text must be {width} of 0, 1, +, -, r and l, with qubit 0 "
            f"rightmost, got {label!r:.60}"
        )
    for vector, symbol in zip(vectors, reversed(label or ""), strict=False):
        axis, sign = _LABELS[symbol]
        vector[axis] = sign
    return vectors


def _of_product(letters: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    products = np.bitwise_xor.outer(np.arange(4), np.arange(4))
    return _products(letters, _PHASES * vectors[:, products])


@njit(cache=True, nogil=True)
def _products(letters: np.ndarray, tables: np.ndarray) -> np.ndarray:
    moments = np.empty((len(letters), len(letters)), np.float32)
    for i in range(len(letters)):
        for j in range(i + 1):
            value = 1 + 0j
            for q in range(letters.shape[1]):
                value *= tables[q, letters[i, q], letters[j, q]]
                if value == 0:
                    break
            moments[i, j] = moments[j, i] = value.real
    return moments


def _of_tensor(letters: np.ndarray, tensor: np.ndarray) -> np.ndarray:
    moments = _products(letters, np.tile(_PHASES, (letters.shape[1], 1, 1)))
    places = letters @ 4 ** np.arange(letters.shape[1])
    for row, place in zip(moments, places, strict=True):
        row *= tensor[place ^ places]
    return moments


def _of_vector(letters: np.ndarray, vector: np.ndarray) -> np.ndarray:
    """The overlaps of the vectors P |psi>, summed over blocks of their amplitudes."""
    bits = 1 << np.arange(letters.shape[1])
    flips, signs = (letters % 3 > 0) @ bits, (letters > 1) @ bits
    phases = ((-1j) ** (letters == 2).sum(axis=1)).astype(np.complex64)[:, None]
    moments, vector = np.zeros((len(letters),) * 2, np.float32), vector.astype(np.complex64)
    for block in arrays.slices(len(vector), len(letters), 2**23):
        index = np.arange(block.start, block.stop)
        images = phases * vector[index ^ flips[:, None]]
        images[np.bitwise_count(index & signs[:, None]) & 1 > 0] *= -1
        parts = images.view(np.float32)
        parts = parts[:, abs(parts).max(axis=0) > 1e-9]
        moments += parts @ parts.T
    return moments
