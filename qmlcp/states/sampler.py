"""Independent shots from a state vector or a density matrix."""

from collections.abc import Iterable, Iterator

import numpy as np

from qmlcp.errors import positive_integer
from qmlcp.files import check_size
from qmlcp.jit import njit
from qmlcp.states import readout
from qmlcp.states.paulis import count_qubits, pauli_tensor, spin_means, walsh_rows

# Settings that share one pass over the Pauli tensor.
_BATCH = 128


def sample(
    state: np.ndarray, measurements: np.ndarray, num_shots: int, rng: np.random.Generator
) -> np.ndarray:
    """Draw ``num_shots`` outcomes for each setting, packed for ``Record.from_words``.

    Args:
        state: a vector (2^N,) or a density matrix (2^N, 2^N); qubit q is bit q of the index.
        measurements: either axes n (settings, N, 3), where bit 0 has the effect
            (1 + n . sigma) / 2 and an axis shorter than 1 is symmetric readout noise; or any
            effects of bit 0, (settings, N, 2, 2), with P(0) = Tr(rho E).

    Returns:
        uint64 (settings * shots, 1), setting by setting.

    >>> z = np.array([[[0.0, 0.0, 1.0]] * 2])
    >>> sample(np.array([0, 0, 1, 0]), z, 2, np.random.default_rng(0)).tolist()
    [[2], [2]]
    """
    if state.ndim == 2:
        return sample_tensor(pauli_tensor(state), measurements, num_shots, rng)
    words = empty_words(len(measurements), num_shots, 1)
    bias, axes = readout.bias_and_axes(measurements)
    parts, unitaries = np.array([state.real, state.imag]), readout.rotations(axes)
    draw_rotated(parts, unitaries.astype(np.complex64), words[..., 0], rng)
    readout.misread(words, bias, axes, rng)
    return words.reshape(-1, 1)


def draw_rotated(
    parts: np.ndarray,
    unitaries: np.ndarray,
    outcomes: Iterable[np.ndarray],
    rng: np.random.Generator,
) -> None:
    """Fill each setting's row of ``outcomes`` from a vector's real and imaginary ``parts``.

    ``unitaries`` is complex64 (settings, N, 2, 2). The vector need not be normalised.
    """
    # The 2^k amplitudes that are left for k qubits start at column 2^k.
    work = np.empty((2, 2, 2 * parts.shape[1]), np.float32)
    work[0, :, parts.shape[1] :] = parts
    weights = np.zeros((unitaries.shape[1] + 1, 3))
    for rotations, row in zip(unitaries, outcomes, strict=True):
        uniforms = rng.random(len(row))
        _descend(work, weights, rotations, uniforms, uniforms.argsort(), row)


def sample_tensor(
    tensor: np.ndarray, measurements: np.ndarray, num_shots: int, rng: np.random.Generator
) -> np.ndarray:
    """``sample`` for a state given by its ``pauli_tensor``."""
    words = empty_words(len(measurements), num_shots, 1)
    for batch, weights in _outcome_weights(tensor, measurements):
        draw_outcomes(weights, rng.random(words[batch].shape[:2]), words[batch, :, 0])
    return words.reshape(-1, 1)


def outcome_table(tensor: np.ndarray, measurements: np.ndarray) -> np.ndarray:
    """(2^N, settings), the probabilities from which ``sample_tensor`` draws, as float32."""
    table = np.empty((1 << count_qubits(tensor) // 2, len(measurements)), np.float32)
    for batch, weights in _outcome_weights(tensor, measurements):
        np.divide(weights, len(table), out=table[:, batch])
    return table


def _outcome_weights(
    tensor: np.ndarray, measurements: np.ndarray
) -> Iterator[tuple[slice, np.ndarray]]:
    """For one batch of settings after another, 2^N times the probability of each outcome.

    That is the Walsh transform of the mean products of the spins.
    """
    bias, axes = readout.bias_and_axes(measurements)
    means_of = spin_means(tensor.astype(np.float32, copy=False))
    for start in range(0, len(axes), _BATCH):
        batch = slice(start, start + _BATCH)
        means = means_of(axes[batch])
        for qubit in np.flatnonzero(bias[batch].any(axis=0)).tolist():
            halves = means.reshape(-1, 2, 1 << qubit, means.shape[1])
            halves[:, 1] += bias[batch, qubit].astype(np.float32) * halves[:, 0]
        walsh_rows(means)
        yield batch, means


def empty_words(num_settings: int, num_shots: int, num_words: int) -> np.ndarray:
    """Zeros (settings, shots, words), refusing more shots than a record can hold."""
    check_size(8 * num_settings * positive_integer(num_shots, "num_shots") * num_words, "the shots")
    return np.zeros((num_settings, num_shots, num_words), np.uint64)


def draw_outcomes(weights: np.ndarray, uniforms: np.ndarray, outcomes: np.ndarray) -> None:
    """Invert the distribution in each column of ``weights``, starting from a table of guesses."""
    size = len(weights)
    _invert(weights, uniforms, outcomes, np.empty(size), np.empty(size + 1, np.uint32))


@njit(cache=True)
def _invert(
    weights: np.ndarray,
    uniforms: np.ndarray,
    outcomes: np.ndarray,
    cumulative: np.ndarray,
    guesses: np.ndarray,
) -> None:
    size = len(weights)
    for setting in range(len(uniforms)):
        total = 0.0
        for i in range(size):
            total += max(weights[i, setting], 0.0)
            cumulative[i], guesses[i] = total, 0
        scale = size / total
        for i in range(size):
            cumulative[i] *= scale
            guesses[np.uint64(cumulative[i])] = i + 1
        cumulative[-1] = size
        guess = np.uint32(0)
        for i in range(size):
            guesses[i], guess = guess, max(guess, guesses[i])
        for shot in range(uniforms.shape[1]):
            point = uniforms[setting, shot] * size
            outcome = np.uint64(min(guesses[np.uint64(point)], size - 1))
            while cumulative[outcome] <= point:
                outcome += np.uint64(1)
            outcomes[setting, shot] = outcome


@njit(cache=True)
def _descend(
    work: np.ndarray,
    weights: np.ndarray,
    unitaries: np.ndarray,
    uniforms: np.ndarray,
    order: np.ndarray,
    outcomes: np.ndarray,
) -> None:
    """Measure from the top qubit down, rotating only the branches that some shot reaches.

    ``work`` holds the two branches of each level, and ``weights`` how much of the distribution lies
    in the first, in the second, and before the shot's. ``order`` sorts the uniforms.
    """
    top, previous = len(unitaries) - 1, -1
    for shot in order:
        outcome = 0
        for qubit in range(top, -1, -1):
            if previous < 0 or outcome != previous >> qubit + 1:
                for half in range(2):
                    row = unitaries[qubit, half]
                    weights[qubit, half] = _project(work[outcome & 1], work[half], 1 << qubit, row)
            before = weights[qubit + 1, 2]
            point = uniforms[shot] * (weights[top, 0] + weights[top, 1])
            bit = point - before >= weights[qubit, 0] and weights[qubit, 1] > 0
            weights[qubit, 2] = before + bit * weights[qubit, 0]
            outcome = 2 * outcome + bit
        outcomes[shot] = previous = outcome


@njit(cache=True, fastmath=True)
def _project(source: np.ndarray, target: np.ndarray, size: int, row: np.ndarray) -> float:
    a, b = row[0], row[1]
    up, down = np.uint64(2 * size), np.uint64(3 * size)
    weight = 0.0
    for i in range(np.uint64(size)):
        x, y = source[0, up + i], source[1, up + i]
        u, v = source[0, down + i], source[1, down + i]
        real = a.real * x - a.imag * y + b.real * u - b.imag * v
        imag = a.real * y + a.imag * x + b.real * v + b.imag * u
        target[0, np.uint64(size) + i], target[1, np.uint64(size) + i] = real, imag
        weight += real * real + imag * imag
    return weight
