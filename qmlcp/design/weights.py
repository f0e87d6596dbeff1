"""Exact Pauli weights w = sum_x p(x) 3^-|x| of locally scrambled circuits."""

import numpy as np
from numpy.typing import ArrayLike

from qmlcp.design import kernels
from qmlcp.design.gates import IDENTITY, PURITIES, SWAP, brick_wall
from qmlcp.errors import InputError
from qmlcp.files import check_size
from qmlcp.records.arrays import numeric_array, small_integers
from qmlcp.records.estimate import Values

MAX_WIRES = 22
"""The most qubits that an operator may spread over: the cost doubles with each."""


def stay_and_move(purities: np.ndarray) -> np.ndarray:
    """The chances (s, m) that a gate leaves a one-qubit operator in place, or moves it across."""
    return (4 * purities - 1) / 3


def clifford_alpha(size: Values) -> Values:
    """The scaling (1/w)^(1/k) of a random Clifford on the whole support, where 1/w = 2^k + 1."""
    return (2.0**size + 1) ** (1 / size)


def pauli_weights(purities: ArrayLike, supports: ArrayLike) -> np.ndarray:
    """The Pauli weights of a batch of locally scrambled brick walls.

    Args:
        purities: (..., layers, qubits - 1, 2), each gate's Tr rho_AC^2 and Tr rho_AD^2. Layer t
            acts on the bonds of the same parity as t; the other entries are not read.
        supports: (..., qubits), true on the operator's support. The batch axes broadcast.

    >>> round(1 / float(pauli_weights([[[1 / 4, 1 / 2]]], [1, 1])), 3)  # one iSWAP: 81/17
    4.765
    """
    return _brick_walls(purities, supports, gradient=False)[0]


def shadow_norms(gates: np.ndarray, supports: np.ndarray) -> np.ndarray:
    """1/w of brick walls (..., layers, bonds) of the dictionary, on masks (..., qubits)."""
    return 1 / pauli_weights(PURITIES[gates], supports)


def pauli_weights_and_gradients(
    purities: ArrayLike, supports: ArrayLike
) -> tuple[np.ndarray, np.ndarray]:
    """``pauli_weights`` and their exact derivatives in the purities, (..., layers, bonds, 2)."""
    return _brick_walls(purities, supports, gradient=True)


def _brick_walls(
    purities: ArrayLike, supports: ArrayLike, gradient: bool
) -> tuple[np.ndarray, np.ndarray]:
    purities, supports = numeric_array(purities, "purities"), numeric_array(supports, "supports")
    if purities.ndim < 3 or not supports.ndim or purities.shape[-2:] != (supports.shape[-1] - 1, 2):
        raise InputError(
            "purities must have shape (..., layers, qubits - 1, 2) and supports (..., qubits), "
            f"got {purities.shape} and {supports.shape}"
        )
    num_qubits = _checked_wires(supports.shape[-1])
    bricks = brick_wall(purities.shape[-3], num_qubits)
    bonds = np.nonzero(bricks)[1]
    check_size(8 * len(bonds) * gradient << num_qubits, "the gradient's states")
    try:
        batch = np.broadcast_shapes(purities.shape[:-3], supports.shape[:-1])
    except ValueError as error:
        raise InputError(
            f"a batch of {purities.shape[:-3]} circuits does not broadcast with one of "
            f"{supports.shape[:-1]} supports"
        ) from error
    starts = np.broadcast_to(as_masks(supports) @ (1 << np.arange(num_qubits)), batch).flatten()
    gates = np.ones((*batch, len(bonds), 3))
    gates[..., :2] = _checked_chances(purities[..., bricks, :])
    values, slopes = kernels.weights(
        num_qubits,
        starts,
        np.stack([bonds, bonds + 1], axis=1),
        gates.reshape(len(starts), len(bonds), 3),
        gradient,
    )
    gradients = np.zeros((*batch, *bricks.shape, 2))
    if gradient:
        gradients[..., bricks, :] = 4 / 3 * slopes.reshape(*batch, len(bonds), 2)
    return values.reshape(batch), gradients


def circuit_weight(
    gates: np.ndarray, support: np.ndarray, damping: np.ndarray | None = None
) -> float:
    """The weight of one support, a mask, on a line of any length.

    Each gate scales an operator that it acts on by its entry of ``damping``, (layers, bonds).
    Only the qubits that the operator can reach are followed, wherever SWAPs take them.
    """
    damping = np.ones(gates.shape) if damping is None else damping
    table = stay_and_move(PURITIES)
    reached, owner = support.copy(), np.arange(len(support))
    # A SWAP only renames wires. Wire 0 stays empty: it stands for any qubit not yet reached.
    wires = {-1: 0}
    pairs, steps = [], []
    for layer, bond in np.argwhere(gates):
        gate, pair = gates[layer, bond], owner[bond : bond + 2]
        if reached[pair].any() and (gate != SWAP or damping[layer, bond] != 1):
            reached[pair] |= gate != SWAP
            pairs.append([wires.setdefault(q if reached[q] else -1, len(wires)) for q in pair])
            steps.append([*table[IDENTITY if gate == SWAP else gate], damping[layer, bond]])
        if gate == SWAP:
            pair[:] = pair[::-1]
    start = sum(1 << wire for qubit, wire in wires.items() if wire and support[qubit])
    bystanders = 3.0 ** (start.bit_count() - np.count_nonzero(support))
    if not pairs:
        return bystanders
    size = _checked_wires(len(wires) - 1) + 1
    values, _ = kernels.weights(size, np.array([start]), np.array(pairs), np.array([steps]), False)
    return bystanders * values[0]


def as_masks(supports: np.ndarray) -> np.ndarray:
    """``supports`` as booleans, refusing lists of qubit numbers."""
    if supports.size:
        supports = small_integers(supports, 1, "a support is a mask, with 0 or 1 for each qubit")
    return supports.astype(bool)


def _checked_chances(purities: np.ndarray) -> np.ndarray:
    chances = stay_and_move(purities.real)
    s, m = chances[..., 0], chances[..., 1]
    margin = np.minimum(np.minimum(s, m), np.minimum(1 - s - m, s + m - 1 / 3))
    if (wrong := ~(margin > -1e-6) | np.iscomplexobj(purities)).any():
        raise InputError(
            f"no gate or mixture of gates has the purities {purities[wrong][0].tolist()}: each is "
            "at least 1/4, and their sum is between 3/4 and 5/4"
        )
    return chances


def _checked_wires(count: int) -> int:
    if count > MAX_WIRES:
        raise InputError(
            f"a scrambled circuit's weight can be followed over {MAX_WIRES} qubits, but this "
            f"needs {count}; use a pinned design"
        )
    return count
