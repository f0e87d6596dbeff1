"""Two-outcome measurements of one qubit, as a rotation followed by random flips of the bit."""

import numpy as np

from qmlcp.records import PAULIS, arrays


def bias_and_axes(measurements: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The b (settings, qubits) and n (settings, qubits, 3) of E_0 - E_1 = b + n . sigma.

    ``measurements`` holds either n itself, or the effects E_0 (settings, qubits, 2, 2) of bit 0.
    """
    if measurements.ndim == 3:
        return np.zeros(measurements.shape[:2]), measurements
    parts = np.einsum("sqab,pba->sqp", measurements, PAULIS).real
    return parts[..., 0] - 1, parts[..., 1:]


def rotations(axes: np.ndarray) -> np.ndarray:
    """Unitaries (..., 2, 2) with U^dagger Z U along ``axes`` (..., 3), of any length."""
    x, y, z = np.moveaxis(axes.astype(float), -1, 0)
    half_polar = np.arctan2(np.hypot(x, y), z) / 2
    a, b = np.cos(half_polar), np.sin(half_polar) * np.exp(-1j * np.arctan2(y, x))
    return np.stack([a, b, -b.conj(), a], axis=-1).reshape(*a.shape, 2, 2)


def misread(
    words: np.ndarray, bias: np.ndarray, axes: np.ndarray, rng: np.random.Generator
) -> None:
    """Turn packed ideal outcomes along ``axes`` into those of b + n . sigma, in place.

    E_0 and E_1 commute, so the measurement is the ideal one with each bit flipped at random.
    """
    loss = 1 - np.linalg.norm(axes, axis=-1)
    flip_bits(words, np.stack([loss - bias, loss + bias], axis=-1) / 2, rng)


def flip_bits(words: np.ndarray, flips: np.ndarray, rng: np.random.Generator) -> None:
    """Misread packed outcomes in place; ``flips`` (settings, qubits, 2) is for a 0, and a 1."""
    outcomes = words.reshape(len(flips), -1, arrays.num_words(flips.shape[1]))
    for qubit in np.flatnonzero(flips.max(axis=(0, 2)) > 1e-12).tolist():
        column, bit = outcomes[..., qubit // 64], np.uint64(1 << qubit % 64)
        chance = np.where(column & bit, flips[:, qubit, 1:], flips[:, qubit, :1])
        column ^= bit * (rng.random(column.shape) < chance)
