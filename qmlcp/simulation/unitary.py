"""The ``exact`` engine without noise: a Chebyshev series of exp(-iHt) in each sector."""

from collections.abc import Iterator
from itertools import islice

import numpy as np
from scipy.sparse import csr_array

from qmlcp.simulation.quench import Quench
from qmlcp.simulation.sectors import sector_hamiltonian, sectors
from qmlcp.simulation.states import EvolvedState, vector_state

# Terms of the series that are added to the result by one matrix product.
_CHUNK = 32
# The times that share a series: as many as keep its table of coefficients below this size.
_MAX_COEFFICIENTS = 2**20
# The amplitudes that are computed before any state is handed on.
_MAX_AMPLITUDES = 2**24


def evolve(quench: Quench, times: np.ndarray, tolerance: float) -> Iterator[EvolvedState]:
    """The states at increasing ``times``. The series converges to rounding error at little cost."""
    for time, (amplitudes, where) in zip(times, _vectors(quench, times), strict=True):
        yield vector_state(quench, time, "exact", amplitudes, where)


def whole_vectors(quench: Quench, times: np.ndarray) -> Iterator[np.ndarray]:
    """All 2^N amplitudes at each time."""
    for amplitudes, where in _vectors(quench, times):
        vector = np.zeros(2**quench.num_qubits, complex)
        vector[where] = amplitudes
        yield vector


def _vectors(quench: Quench, times: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """At each time, the amplitudes and the basis states to which they belong."""
    initial = quench.initial_vector()
    every = sectors(quench.num_qubits, quench.exchange is not None)[0]
    members = {k: m for k, m in enumerate(every) if initial[m].any()}
    where = np.concatenate(list(members.values()))
    cuts = np.cumsum([len(m) for m in members.values()])[:-1]
    vector, now, count = initial[where], 0.0, max(1, _MAX_AMPLITUDES // len(where))
    for batch in np.split(times, range(count, len(times), count)):
        amplitudes = np.zeros((len(batch), len(where)), complex)
        parts = zip(members, np.split(vector, cuts), np.split(amplitudes, cuts, 1), strict=True)
        for sector, part, out in parts:
            _propagate(sector_hamiltonian(quench, sector), part, batch - now, out)
        vector, now = amplitudes[-1], batch[-1]
        yield from ((row, where) for row in amplitudes)


def _propagate(matrix: csr_array, vector: np.ndarray, times: np.ndarray, out: np.ndarray) -> None:
    """Add exp(-i matrix t) vector to the row of ``out`` for each time."""
    diagonal = matrix.diagonal().real
    radii = abs(matrix).sum(axis=1) - abs(diagonal)
    low, high = (diagonal - radii).min(), (diagonal + radii).max()
    centre, radius = (high + low) / 2, (high - low) / 2 or 1.0
    first, now = 0, 0.0
    while first < len(times):
        delays = times[first:] - now
        sizes = _num_terms(radius * delays) * np.arange(1, len(delays) + 1)
        delays = delays[: max(1, int(np.searchsorted(sizes, _MAX_COEFFICIENTS)))]
        coefficients = _coefficients(radius * delays) * np.exp(-1j * centre * delays)[:, None]
        terms = _chebyshev_terms(matrix, centre, radius, vector)
        rows = out[first : first + len(delays)]
        for start in range(0, coefficients.shape[1], _CHUNK):
            weights = coefficients[:, start : start + _CHUNK]
            chunk = np.array(list(islice(terms, weights.shape[1])), complex)
            for row in range(0, len(rows), _CHUNK):
                rows[row : row + _CHUNK] += weights[row : row + _CHUNK] @ chunk
        first += len(delays)
        vector, now = rows[-1], times[first - 1]


def _num_terms(angles: np.ndarray) -> np.ndarray:
    """The order past which the Bessel functions of ``angles`` are below 1e-14."""
    return (angles + 10 * np.cbrt(angles) + 6).astype(int)


def _coefficients(angles: np.ndarray) -> np.ndarray:
    """The c_k (angles, terms) of exp(-i angle x) = sum_k c_k T_k(x)."""
    count = _num_terms(angles[-1])
    nodes = np.cos(np.pi * np.arange(2 * count) / count)
    coefficients = np.fft.fft(np.exp(-1j * angles[:, None] * nodes))[:, :count] / count
    coefficients[:, 0] /= 2
    return coefficients


def _chebyshev_terms(
    matrix: csr_array, centre: float, radius: float, vector: np.ndarray
) -> Iterator[np.ndarray]:
    """T_k((matrix - centre) / radius) vector, for k = 0, 1, ..., in real arithmetic if it can."""
    current = vector
    if not np.iscomplexobj(matrix):
        current = vector.view(float).reshape(-1, 2) if vector.imag.any() else vector.real.copy()
    previous, factor = np.zeros_like(current), 1 / radius
    while True:
        yield current if current.ndim == 1 else current.view(complex)[:, 0]
        previous, current = current, factor * (matrix @ current - centre * current) - previous
        factor = 2 / radius
