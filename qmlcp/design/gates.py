"""The dictionary of two-qubit gates, and circuits of them on a line.

A circuit is a uint8 array (layers, bonds) of ``IDENTITY``, ``SWAP`` and ``ISWAP``, where bond q
joins qubits q and q + 1. No two gates of a layer share a qubit.
"""

from collections.abc import Sequence

import numpy as np

from qmlcp.errors import InputError

IDENTITY, SWAP, ISWAP = range(3)

LETTERS = ".si"
"""How files write I, SWAP and iSWAP."""

PURITIES = np.array([[1, 1 / 4], [1 / 4, 1], [1 / 4, 1 / 2]])
"""The Choi purities (Tr rho_AC^2, Tr rho_AD^2) of I, SWAP and iSWAP."""

NATIVE_GATES = np.array([0, 3, 2])
"""How many CZ, CX or ECR gates a device spends on I, SWAP and iSWAP."""


def brick_wall(depth: int, num_qubits: int) -> np.ndarray:
    """(layers, bonds), True where a brick wall has a gate. It starts on (0, 1), (2, 3), ..."""
    return np.add.outer(np.arange(depth), np.arange(num_qubits - 1)) % 2 == 0


def written(gates: np.ndarray) -> list[str]:
    """Each layer as a text of ``LETTERS``."""
    return ["".join(LETTERS[gate] for gate in row) for row in gates.tolist()]


def parsed(layers: Sequence[str], num_qubits: int) -> np.ndarray:
    """The inverse of ``written``, for texts that may be damaged."""
    gates = np.zeros((len(layers), num_qubits - 1), np.uint8)
    for row, layer in zip(gates, layers, strict=True):
        if len(layer) != len(row) or not set(layer) <= set(LETTERS):
            raise InputError(f"a layer must be {len(row)} of '.', 's', 'i', got {layer!r:.60}")
        row[:] = [LETTERS.index(letter) for letter in layer]
    if (gates[:, 1:] * gates[:, :-1]).any():
        raise InputError("two gates of a layer share a qubit")
    return gates


def pruned(gates: np.ndarray, support: np.ndarray) -> np.ndarray:
    """The circuit without the gates that cannot change the weight of ``support``, a mask.

    Those are gates that the operator never reaches, and SWAPs that only the readout follows.
    """
    gates, reached = gates.copy(), support.copy()
    for layer, bond in np.argwhere(gates):
        pair = reached[bond : bond + 2]
        if not pair.any():
            gates[layer, bond] = IDENTITY
        else:
            pair[:] = pair[::-1] if gates[layer, bond] == SWAP else True
    busy = np.zeros_like(reached)
    for layer, bond in np.argwhere(gates)[::-1]:
        if gates[layer, bond] == SWAP and not busy[bond : bond + 2].any():
            gates[layer, bond] = IDENTITY
        else:
            busy[bond : bond + 2] = True
    return gates[gates.any(axis=1)]
