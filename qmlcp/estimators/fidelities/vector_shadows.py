"""Each shot's shadow of the overlap with a state vector that is too large for the cache.

The vector is a stack of tiles in single precision, each of which fits the cache. A gate is quick
only on a qubit that picks rows, so a tile is transposed halfway through its qubits. Each gate is
scaled to [[1, b], [c, 1]], which halves the arithmetic, as in the fast Givens rotation.
"""

from __future__ import annotations

from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from qmlcp.estimators.pairs.hamming import SpinShots
from qmlcp.estimators.readout import Spins, spin_matrices
from qmlcp.jit import njit
from qmlcp.records import LocalSettings, Record
from qmlcp.states.memo import per_state
from qmlcp.states.state import State
from qmlcp.threads import thread_pool

# The qubits that pick a tile's column, and those that pick its row.
_LOW, _MIDDLE = 6, 8

MIN_VECTOR_QUBITS = _LOW + _MIDDLE

# The settings that a thread takes at a time.
_BATCH = 16


class _Shadows(NamedTuple):
    """The estimate from each outcome that a setting gave, and a perfect copy's mean."""

    values: dict[int, float]
    own: float


def vector_rows(record: Record, target: State, spins: Spins) -> np.ndarray:
    """(settings, 2): each setting's estimate of the fidelity, and a perfect copy's.

    The values are kept with the target, since a certificate comes back to parts of the same shots.
    """
    assert isinstance(record.settings, LocalSettings)
    qubits, known = range(record.num_qubits), _known(target)
    axes, correction = record.settings.axes, None if spins is None else spins.tobytes()
    outcomes = np.split(SpinShots(record).outcomes(qubits), record.offsets[1:-1])
    rows = np.empty((len(record), 2))

    def fill(tiles: np.ndarray, first: int) -> None:
        work = np.empty_like(tiles)
        for setting in range(first, min(first + _BATCH, len(record))):
            shots, key = outcomes[setting].tolist(), (axes[setting].tobytes(), correction)
            if (found := known.get(key)) is None or not found.values.keys() >= set(shots):
                found = known[key] = _shadows(tiles, work, axes[setting], shots, spins)
            rows[setting] = np.mean([found.values[shot] for shot in shots]), found.own

    with thread_pool() as pool:
        list(pool.map(partial(fill, _tiles(target)), range(0, len(record), _BATCH)))
    return rows


@per_state
def _known(target: State) -> dict[tuple[bytes, bytes | None], _Shadows]:
    return {}


@per_state
def _tiles(target: State) -> np.ndarray:
    """(2, tiles, low, middle): the real and the imaginary part, with each tile transposed."""
    vector = target.reduced(range(target.num_qubits))
    tiles = vector.reshape(-1, 1 << _MIDDLE, 1 << _LOW).swapaxes(1, 2)
    return np.array([tiles.real, tiles.imag], np.float32, order="C")


def _shadows(
    tiles: np.ndarray, work: np.ndarray, axes: np.ndarray, outcomes: list[int], spins: Spins
) -> _Shadows:
    # An axis that points down is reversed with its bit, so that no tangent exceeds 1.
    down, qubits = axes[:, 2] < 0, np.arange(len(axes))
    x, y, z = np.where(down[:, None], -axes, axes).T
    tangents, places = np.hypot(x, y) / (1 + z), np.array(outcomes) ^ down @ 2**qubits
    low, middle, high = np.split(np.arctan2(y, x), [_LOW, MIN_VECTOR_QUBITS])
    phases = _phases(np.r_[middle, low]), _phases(high)
    _probabilities(tiles, *phases, np.outer(tangents, [1, -1]).astype(np.float32), work)
    scale = np.prod(1 + tangents**2)

    def inverted(spins: Spins) -> tuple[np.ndarray, float]:
        means = spin_matrices(spins, range(len(axes)))[:, 1]
        diagonal = 0.5 + 1.5 * np.where(down[:, None], -means[:, ::-1], means) * [1, -1]
        product = _transformed(work, (1 / diagonal - 1).astype(np.float32))
        factors = diagonal[qubits, places[:, None] >> qubits & 1].prod(axis=1) / scale
        return work[1].ravel()[places] * factors, product * factors[0] / scale

    values, own = inverted(None)
    if spins is not None:
        values = inverted(spins)[0]
    return _Shadows(dict(zip(outcomes, values.tolist(), strict=True)), own)


def _phases(azimuths: np.ndarray) -> np.ndarray:
    """(2, 2^k): the cosine and sine of the phase that turns each axis into the XZ plane."""
    phases = reduce(lambda old, new: np.append(old, old * new), np.exp(-1j * azimuths), np.ones(1))
    return np.array([phases.real, phases.imag], np.float32)


@njit(cache=True, fastmath=True)
def _probabilities(
    tiles: np.ndarray, inner: np.ndarray, outer: np.ndarray, turns: np.ndarray, work: np.ndarray
) -> None:
    """Write them to ``work[0]``. After the phases, both parts turn by the same real gates."""
    parts, flat = np.empty((2, inner.shape[1]), np.float32), tiles.reshape(2, tiles.shape[1], -1)
    for tile in range(tiles.shape[1]):
        real, imag, a, b = flat[0, tile], flat[1, tile], outer[0, tile], outer[1, tile]
        for j in range(len(real)):
            cos, sin = a * inner[0, j] - b * inner[1, j], b * inner[0, j] + a * inner[1, j]
            parts[0, j], parts[1, j] = cos * real[j] - sin * imag[j], sin * real[j] + cos * imag[j]
        for part in range(2):
            turned = work[part, tile].ravel()
            _apply(parts[part], turns[:_LOW])
            _transpose(parts[part], 1 << _LOW, turned)
            _apply(turned, turns[_LOW:MIN_VECTOR_QUBITS])
    real, imag = work[0].ravel(), work[1].ravel()
    _apply(real, turns[MIN_VECTOR_QUBITS:])
    _apply(imag, turns[MIN_VECTOR_QUBITS:])
    for j in range(len(real)):
        real[j] = real[j] * real[j] + imag[j] * imag[j]


@njit(cache=True, fastmath=True)
def _transformed(work: np.ndarray, gates: np.ndarray) -> float:
    """Write ``gates`` times ``work[0]`` to ``work[1]``, and return the two's dot product."""
    spare = np.empty(1 << MIN_VECTOR_QUBITS, np.float32)
    for tile in range(work.shape[1]):
        values = work[1, tile].ravel()
        _transpose(work[0, tile].ravel(), 1 << _MIDDLE, spare)
        _apply(spare, gates[:_LOW])
        _transpose(spare, 1 << _LOW, values)
        _apply(values, gates[_LOW:MIN_VECTOR_QUBITS])
    chances, values, total = work[0].ravel(), work[1].ravel(), 0.0
    _apply(values, gates[MIN_VECTOR_QUBITS:])
    for j in range(len(values)):
        total += chances[j] * values[j]
    return total


@njit(cache=True, fastmath=True)
def _apply(flat: np.ndarray, gates: np.ndarray) -> None:
    """Apply the gates (k, 2) to the highest bits of the index, in place and two in each pass."""
    size = len(flat) >> len(gates)
    for q in range(0, len(gates) - 1, 2):
        a, b, c, d = gates[q, 0], gates[q, 1], gates[q + 1, 0], gates[q + 1, 1]
        for start in range(0, len(flat), 4 * size):
            s, t = flat[start:], flat[start + size :]
            u, v = flat[start + 2 * size :], flat[start + 3 * size :]
            for j in range(size):
                w, x, y, z = s[j] + a * t[j], t[j] + b * s[j], u[j] + a * v[j], v[j] + b * u[j]
                s[j], t[j], u[j], v[j] = w + c * y, x + c * z, y + d * w, z + d * x
        size *= 4
    if len(gates) % 2:
        u, v, a, b = flat[:size], flat[size:], gates[-1, 0], gates[-1, 1]
        for j in range(size):
            u[j], v[j] = u[j] + a * v[j], v[j] + b * u[j]


@njit(cache=True)
def _transpose(flat: np.ndarray, height: int, out: np.ndarray) -> None:
    """In bands of eight rows, whose lines stay in the cache."""
    width = len(flat) // height
    for first in range(0, height, 8):
        for j in range(width):
            for i in range(8):
                out[np.uint64(j * height + first + i)] = flat[np.uint64((first + i) * width + j)]
