"""Independent shots from a matrix product state, a batch through each site at a time."""

import numpy as np

from qmlcp.jit import njit
from qmlcp.records.arrays import num_words, pack
from qmlcp.states import readout
from qmlcp.states.sampler import empty_words

# Shots in a batch: few enough to stay in cache, and no power of two, whose rows would collide.
_BATCH = 1008


def sample(
    tensors: list[np.ndarray], measurements: np.ndarray, num_shots: int, rng: np.random.Generator
) -> np.ndarray:
    """``sampler.sample`` for right-canonical tensors (left bond, 2, right bond).

    Each shot carries the vector of its outcomes so far. The tensor is the same for all settings,
    so one real matrix product extends a whole batch, and the rotation is applied afterwards.
    """
    words = empty_words(len(measurements), num_shots, num_words(len(tensors)))
    words = words.reshape(-1, words.shape[2])
    bias, axes = readout.bias_and_axes(measurements)
    if all(tensor.size == 2 for tensor in tensors):
        _sample_product(np.reshape(tensors, (-1, 2)), axes, words, rng)
    else:
        _sample_chain(tensors, axes, words, rng)
    readout.misread(words, bias, axes, rng)
    return words


def _sample_product(
    vectors: np.ndarray, axes: np.ndarray, words: np.ndarray, rng: np.random.Generator
) -> None:
    """Every run's calibration is a product state, and its bits need no kernel."""
    weights = abs(np.einsum("sqab,qb->aqs", readout.rotations(axes), vectors)) ** 2
    chances, num_shots = (weights[1] / weights.sum(axis=0)).astype("f4"), len(words) // len(axes)
    for start in range(0, len(words), _BATCH):
        batch = words[start : start + _BATCH]
        uniforms = rng.random((len(vectors), len(batch)), np.float32)
        batch[:] = pack((uniforms < _by_shot(chances, start, len(batch), num_shots)).T)


def _sample_chain(
    tensors: list[np.ndarray], axes: np.ndarray, words: np.ndarray, rng: np.random.Generator
) -> None:
    a, b = readout.rotations(axes)[:, :, 0].T
    rotations = np.stack([a.real, b.real, b.imag], axis=1).astype(np.float32)
    matrices = [_real_form(tensor) for tensor in tensors]
    for start in range(0, len(words), _BATCH):
        batch = words[start : start + _BATCH]
        rows = _by_shot(rotations, start, len(batch), len(words) // len(axes))
        uniforms = rng.random((len(tensors), len(batch)), np.float32)
        bits = np.zeros(batch.shape[::-1], np.uint64)
        vectors = np.repeat(np.array([[1], [0]], np.float32), len(batch), axis=1)
        for qubit, matrix in enumerate(matrices):
            branches = np.dot(matrix, vectors).reshape(4, -1, len(batch))
            vectors = _collapse(
                branches, rows[qubit], uniforms[qubit], bits[qubit // 64], qubit % 64
            )
        batch[:] = bits.T


def _by_shot(values: np.ndarray, start: int, count: int, num_shots: int) -> np.ndarray:
    """``values`` (..., settings), for each of ``count`` shots from ``start``."""
    settings = np.arange(start, start + count) // num_shots
    counts = np.bincount(settings - settings[0])
    return np.repeat(values[..., settings[0] : settings[-1] + 1], counts, axis=-1)


def _real_form(tensor: np.ndarray) -> np.ndarray:
    """The matrix from a vector's (real, imaginary) parts to those of spin 0, then of spin 1."""
    blocks = [([m.real, -m.imag], [m.imag, m.real]) for m in tensor.transpose(1, 2, 0)]
    return np.block([row for pair in blocks for row in pair]).astype(np.float32)


@njit(cache=True, fastmath=True, error_model="numpy")
def _collapse(
    branches: np.ndarray, rotation: np.ndarray, uniforms: np.ndarray, bits: np.ndarray, place: int
) -> np.ndarray:
    """Measure one site after the rotation [[a, b], [-b*, a]]; return the normalised vectors."""
    _, bond, size = branches.shape
    a, b_real, b_imag = rotation[0], rotation[1], rotation[2]
    weight_0, weight_1 = np.zeros(size, np.float32), np.zeros(size, np.float32)
    for k in range(bond):
        x, y, u, v = branches[0, k], branches[1, k], branches[2, k], branches[3, k]
        for i in range(size):
            x[i], y[i], u[i], v[i] = (
                a[i] * x[i] + b_real[i] * u[i] - b_imag[i] * v[i],
                a[i] * y[i] + b_real[i] * v[i] + b_imag[i] * u[i],
                a[i] * u[i] - b_real[i] * x[i] - b_imag[i] * y[i],
                a[i] * v[i] - b_real[i] * y[i] + b_imag[i] * x[i],
            )
        for i in range(size):
            weight_0[i] += x[i] * x[i] + y[i] * y[i]
            weight_1[i] += u[i] * u[i] + v[i] * v[i]
    zero, one = np.float32(0), np.float32(1)
    for i in range(size):
        bit = uniforms[i] * (weight_0[i] + weight_1[i]) < weight_1[i]
        scale = one / np.sqrt(weight_1[i] if bit else weight_0[i])
        weight_0[i], weight_1[i] = zero if bit else scale, scale if bit else zero
        bits[i] |= np.uint64(bit) << np.uint64(place)
    vectors = np.empty((2 * bond, size), np.float32)
    for k in range(2 * bond):
        first, second = branches[k // bond, k % bond], branches[2 + k // bond, k % bond]
        for i in range(size):
            vectors[k, i] = weight_0[i] * first[i] + weight_1[i] * second[i]
    return vectors
