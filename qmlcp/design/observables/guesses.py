"""The means <P> and second moments <PQ> of an observable's terms in a guessed state."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING

import numpy as np
import stim

from qmlcp.errors import InputError
from qmlcp.jit import njit
from qmlcp.records import PAULIS, arrays
from qmlcp.states import matrix_products
from qmlcp.states.limits import NotExact
from qmlcp.states.state import State
from qmlcp.states.targets import PURE, as_target

if TYPE_CHECKING:
    from qmlcp.states.targets import StateLike

_LABELS = {"+": (1, 1), "-": (1, -1), "r": (2, 1), "l": (2, -1), "0": (3, 1), "1": (3, -1)}

# The Paulis a and b multiply to _PHASES[a, b] times the Pauli a ^ b.
_PHASES = np.einsum("aij,bjk,cki->ab", PAULIS, PAULIS, PAULIS) / 2

_MAX_TABULATED_QUBITS = 10

# Terms squared, times the work for one pair of them. So much takes about 20 s.
_MAX_WORK = 2**38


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
    vectors = np.array([state.pauli_tensor([q]) for q in range(width)], float)
    if (vectors**2).sum(axis=1).min() / 2 < PURE:
        with suppress(NotExact):
            return _of_entangled(letters, state)
    return _of_product(letters, np.where(abs(vectors) < 1e-9, 0, vectors))


def _of_entangled(letters: np.ndarray, state: State) -> np.ndarray:
    count, width = letters.shape
    if state.tableau is not None:
        return _of_stabilizer(letters, state.tableau.inverse())
    if width <= _MAX_TABULATED_QUBITS or (not state.pure and state.has_reduced(width)):
        tensor, places = state.pauli_tensor(range(width)), letters @ 4 ** np.arange(width)
        return _of_values(letters, lambda t: tensor[places[t] ^ places[: t + 1]])
    if state.has_reduced(width) and count**2 * 2**width <= _MAX_WORK:
        return _of_vector(letters, state.reduced(range(width)))
    sites = matrix_products.in_paulis(state.site_tensors(state.chain))
    if count**2 * sum(400 + 2 * site.size for site in sites) > _MAX_WORK:
        raise NotExact("the guess has too many terms for its bonds")
    chained = letters[:, state.chain]
    return _of_values(
        letters, lambda t: matrix_products.contract(sites, np.eye(4)[chained[t] ^ chained[: t + 1]])
    )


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


@njit(cache=True)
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


def _of_stabilizer(letters: np.ndarray, inverse: stim.Tableau) -> np.ndarray:
    images = [inverse(stim.PauliString(row)) for row in letters.tolist()]
    signs = np.array([image.sign.real for image in images], np.float32)
    zeros = _bloch_vectors("0" * letters.shape[1], letters.shape[1])
    moments = _of_product(np.array([list(image) for image in images], np.uint8), zeros)
    moments *= signs
    moments *= signs[:, None]
    return moments


def _of_values(letters: np.ndarray, values: Callable[[int], np.ndarray]) -> np.ndarray:
    """From the values of each term's products with the terms up to it, without their phases."""
    moments = _products(letters, np.tile(_PHASES, (letters.shape[1], 1, 1)))
    for t in range(len(letters)):
        moments[t, : t + 1] = moments[: t + 1, t] = moments[t, : t + 1] * values(t)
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
