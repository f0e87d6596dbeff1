"""Each shot's shadow of the overlap with a state vector that is too large for the cache.

The vector is a square table in single precision. Its low qubits are rotated row by row, and its
high ones on whole rows, so that every loop is long enough to be vectorised.
"""

from __future__ import annotations

from functools import cached_property
from typing import NamedTuple

import numpy as np

from qmlcp.estimators.pairs.hamming import SpinShots
from qmlcp.estimators.readout import Spins, spin_matrices
from qmlcp.jit import njit
from qmlcp.records import LocalSettings, Record
from qmlcp.states.kernels import apply_local
from qmlcp.states.memo import per_state
from qmlcp.states.state import State

MIN_VECTOR_QUBITS = 14


class _Shadows(NamedTuple):
    """The estimate from each of some rising outcomes of a setting, and a perfect copy's mean."""

    outcomes: np.ndarray
    values: np.ndarray
    own: float


def vector_rows(record: Record, target: State, spins: Spins) -> np.ndarray:
    """(settings, 2): each setting's estimate of the fidelity, and a perfect copy's.

    The values are kept with the target, since a certificate comes back to parts of the same shots.
    """
    assert isinstance(record.settings, LocalSettings)
    qubits, known = range(record.num_qubits), _known(target)
    outcomes, vector = SpinShots(record).outcomes(qubits), _Vector(target)
    rows, correction = np.empty((len(record), 2)), None if spins is None else spins.tobytes()
    for setting, axes in enumerate(record.settings.axes_on(qubits)):
        shots, key = outcomes[slice(*record.offsets[setting:][:2])], (axes.tobytes(), correction)
        if key not in known or not np.isin(shots, known[key].outcomes).all():
            known[key] = vector.shadows(axes, np.unique(shots), spins)
        found = known[key]
        rows[setting] = found.values[found.outcomes.searchsorted(shots)].mean(), found.own
    return rows


@per_state
def _known(target: State) -> dict[tuple[bytes, bytes | None], _Shadows]:
    return {}


class _Vector:
    def __init__(self, target: State) -> None:
        self._target, self._low = target, target.num_qubits // 2

    @cached_property
    def _tables(self) -> np.ndarray:
        """The real and imaginary parts, and room for two more tables."""
        vector = self._target.reduced(range(self._target.num_qubits)).reshape(-1, 1 << self._low)
        return np.array([vector.real, vector.imag, vector.real, vector.real], np.float32)

    def shadows(self, axes: np.ndarray, outcomes: np.ndarray, spins: Spins) -> _Shadows:
        x, y, z = axes.T
        half = np.arctan2(np.hypot(x, y), z) / 2
        turns = np.array([[np.cos(half), np.sin(half)], [-np.sin(half), np.cos(half)]], np.float32)
        low, high = map(_phases, np.split(np.arctan2(y, x), [self._low]))
        chances, values = self._tables[2:4]
        _probabilities(self._tables, low, high, np.ascontiguousarray(turns.transpose(2, 0, 1)))

        def transform(spins: Spins) -> None:
            means = spin_matrices(spins, range(len(axes)))[:, 1, :, None]
            values[:] = chances
            _apply(values, (0.5 + 1.5 * means * [1, -1]).astype(np.float32))

        transform(None)
        own = float(np.einsum("ij,ij->i", chances, values).sum(dtype=float))
        if spins is not None:
            transform(spins)
        return _Shadows(outcomes, values.ravel()[outcomes].astype(float), own)


def _phases(azimuths: np.ndarray) -> np.ndarray:
    """(2, 2^k): the cosine and sine of the phase that turns each axis into the XZ plane."""
    angles = (np.arange(1 << len(azimuths))[:, None] >> np.arange(len(azimuths)) & 1) @ -azimuths
    return np.array([np.cos(angles), np.sin(angles)], np.float32)


@njit(cache=True, nogil=True, fastmath=True)
def _probabilities(
    tables: np.ndarray, low: np.ndarray, high: np.ndarray, turns: np.ndarray
) -> None:
    """Write them to ``tables[2]``. After the phases, both parts turn by the same real matrices."""
    first, second = tables[2], tables[3]
    for i in range(tables.shape[1]):
        real, imag, new_real, new_imag = tables[0, i], tables[1, i], first[i], second[i]
        a, b = high[0, i], high[1, i]
        for j in range(len(real)):
            cos, sin = a * low[0, j] - b * low[1, j], b * low[0, j] + a * low[1, j]
            new_real[j], new_imag[j] = cos * real[j] - sin * imag[j], sin * real[j] + cos * imag[j]
    _apply(first, turns)
    _apply(second, turns)
    for i in range(len(first)):
        real, imag = first[i], second[i]
        for j in range(len(real)):
            real[j] = real[j] ** 2 + imag[j] ** 2


@njit(cache=True, nogil=True, fastmath=True)
def _apply(table: np.ndarray, matrices: np.ndarray) -> None:
    """Apply ``matrices[q]`` to bit q of the flat index, in place."""
    height, width = table.shape
    low, half, spare = len(matrices) // 2, np.uint64(width // 2), np.empty_like(table[0])
    for i in range(height):
        source, target = table[i], spare
        for q in range(low):
            # Each pass moves the lowest qubit to the top, so that every pass has one long loop.
            a, b, c, d = matrices[q, 0, 0], matrices[q, 0, 1], matrices[q, 1, 0], matrices[q, 1, 1]
            for j in range(half):
                x, y = source[j + j], source[j + j + np.uint64(1)]
                target[j], target[half + j] = a * x + b * y, c * x + d * y
            source, target = target, source
        if low % 2:
            for j in range(width):
                target[j] = source[j]
    apply_local(table, matrices[low:])
