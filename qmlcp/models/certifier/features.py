"""What the network reads: histograms of runs of qubits, and statistics that follow from them.

Shapes use B records, S settings and N qubits. A spin is +1 for bit 0 and -1 for bit 1. Each qubit
is read through a window of neighbours, which for a short chain is the whole chain.
"""

from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np

from qmlcp.models.certifier import kernels
from qmlcp.models.certifier.kernels import NUM_PARTNERS, PAIR_MOMENTS
from qmlcp.states.paulis import walsh_rows

# Inverse prior variance of a fitted correlation, in shots. It keeps the fit finite at one setting.
_RIDGE = 8.0

_NUM_SUMS = 6
_NUM_PAIR_FEATURES = NUM_PARTNERS * PAIR_MOMENTS
NUM_SITE_FEATURES = _NUM_PAIR_FEATURES + _NUM_SUMS + 6
NUM_POOLED_FEATURES = 7 * NUM_PARTNERS + _NUM_SUMS + 12
NUM_CROSS_FEATURES = 3 * _NUM_SUMS

# Sums of squared correlators, each weighted by a base to the power of its order. Base 3 gives
# 2^k times the purity; smaller bases see the long strings less, and scatter far less.
_PREFIX_BASES, _SUFFIX_BASES = (3, 2, 1.4, 1, 0.5), (2, 1)
NUM_COLLISION_SUMS = len(_PREFIX_BASES) + len(_SUFFIX_BASES)

# Factors that bring the moments of a pair to a similar size.
_PAIR_SCALES = np.tile(np.array([4, 10, 10, 10, 10, *[2] * 6], np.float32), NUM_PARTNERS)


class Batch(NamedTuple):
    """Records with equally many settings.

    Attributes:
        outcomes: uint64 (B, S, most shots), with qubit q as bit q.
        shots: (B, S), how many of those each setting has.
        axes: float32 (B, S, N, 3), the measurement axes; zero for a record without unitaries.
    """

    outcomes: np.ndarray
    shots: np.ndarray
    axes: np.ndarray


@cache
def window_starts(num_qubits: int, window: int) -> np.ndarray:
    """The first qubit of each qubit's window, which is centred on the cut after that qubit."""
    return np.clip(np.arange(num_qubits) + 1 - window // 2, 0, num_qubits - window)


@dataclass(frozen=True, eq=False)
class Features:
    """The network's inputs, each computed on first use.

    Attributes:
        window: the number of qubits in a histogram.
        max_settings: the network is told of at most this many settings.
    """

    batch: Batch
    window: int
    max_settings: int

    @cached_property
    def starts(self) -> np.ndarray:
        """(N,), as ``window_starts``."""
        return window_starts(self.batch.axes.shape[2], self.window)

    @cached_property
    def weights(self) -> np.ndarray:
        """(B, S): each setting's share of its record's shots."""
        return self._shots[..., 0] / self._shots.sum(1)

    @cached_property
    def frequencies(self) -> np.ndarray:
        """(2^window, B x S x windows), the normalised histograms."""
        outcomes, shots, axes = self.batch
        # Bit 0 along -n is bit 1 along n. With every axis pointing up, the LSTM reads bits
        # that mean the same in all settings.
        flips = (axes[..., 2] < 0) @ (1 << np.arange(axes.shape[2], dtype=np.uint64))
        return kernels.window_frequencies(
            outcomes.reshape(shots.size, -1),
            shots.ravel(),
            flips.ravel(),
            self.window,
            self.starts[-1] + 1,
        )

    @cached_property
    def site(self) -> np.ndarray:
        """(B, S, N, NUM_SITE_FEATURES), statistics of each qubit in each setting."""
        spin, z, shots = self._spins, self._axes[..., 2], self._shots
        # With many shots a covariance is about the setting's own means, with one about the fit.
        fitted = z * self._polarisation[:, None]
        centres = fitted + (spin - fitted) * ((shots - 1) / (shots + 3))
        site = np.zeros((*spin.shape, NUM_SITE_FEATURES), np.float32)
        flat = (a.reshape(-1, *a.shape[2:]) for a in (spin, centres, self._axes, site))
        means, centres, axes, out = flat
        kernels.pair_moments(self._correlators, means, centres, axes, self.starts, out)
        site[..., :_NUM_PAIR_FEATURES] *= _PAIR_SCALES
        own = [spin, 2 * spin**2, z, z**2, 2 * spin * z, 3 * (spin - fitted) ** 2]
        site[..., _NUM_PAIR_FEATURES:-_NUM_SUMS] = np.stack(own, -1)
        site[..., -_NUM_SUMS:] = np.arcsinh(self._squares)
        return site

    @cached_property
    def mean_site(self) -> np.ndarray:
        """(B, N, NUM_SITE_FEATURES), the mean of ``site`` over the settings."""
        return self._mean(self.site)

    @cached_property
    def pooled(self) -> np.ndarray:
        """(B, N, NUM_POOLED_FEATURES): fits over all settings, and the size of the record."""
        polarisation, shots = self._polarisation, self._shots.mean(1)
        moments = self.mean_site[..., :_NUM_PAIR_FEATURES] / _PAIR_SCALES
        ridges = np.repeat(self._ridge, moments[0].size // PAIR_MOMENTS)
        fits = kernels.ridge_fits(moments.reshape(-1, PAIR_MOMENTS), ridges)
        fits = fits.reshape(*polarisation.shape, NUM_PARTNERS, 4)
        ahead = np.concatenate([4 * fits[..., :3], _misfit(fits[..., 3:], shots)], -1)
        behind = [4 * np.roll(fits[:, :, d, :3], d + 1, 1) for d in range(NUM_PARTNERS)]
        transverse = self._mean(self._spins[..., None] * self._axes[..., :2])
        single = [
            *(2 * np.roll(polarisation, shift, 1) for shift in range(-2, 3)),
            *np.moveaxis(4 * transverse, -1, 0),
            2 * (np.cumsum(polarisation, 1) - polarisation / 2),
            _misfit(self.mean_site[..., -_NUM_SUMS - 1] / 3, shots),
            self._axes[:, 0].any(-1),
            np.log(shots) / 2 - 2,
            np.log(min(self.weights.shape[1], self.max_settings)) / 2 - 1,
        ]
        parts = [
            ahead.reshape(*polarisation.shape, -1),
            *behind,
            np.arcsinh(self._mean(self._squares)),
            np.stack(np.broadcast_arrays(*single), -1),
        ]
        return np.concatenate(parts, -1, dtype=np.float32)

    @cached_property
    def cross(self) -> np.ndarray:
        """(B / 2, N, NUM_CROSS_FEATURES): record b against record b + B / 2, of equal settings."""
        first, second = np.split(self._correlators, 2, axis=1)
        products = self._per_qubit(first * second, _sum_weights(self.window))
        distances = sum(np.split(self._squares, 2)) - 2 * products
        parts = [self._mean(a) for a in (products, 3 * distances, np.arcsinh(3 * distances))]
        return np.arcsinh(np.concatenate(parts, -1))

    @cached_property
    def collisions(self) -> tuple[np.ndarray, np.ndarray]:
        """Model-free measures of purity on each side of each cut, and their standard errors.

        Both are (B, N, NUM_COLLISION_SUMS). One shot has no pairs, and then the sums are 0.
        """
        sums = self._unbiased_sums(_collision_weights(self.window))
        mean = self._mean(sums)
        variance = self._mean(np.square(sums - mean[:, None])) / max(sums.shape[1] - 1, 1)
        return mean, np.sqrt(variance + 1e-6)

    @cached_property
    def _shots(self) -> np.ndarray:
        return self.batch.shots[..., None].astype(np.float32)

    @cached_property
    def _ridge(self) -> np.ndarray:
        return _RIDGE / self._shots.sum(1)

    @cached_property
    def _axes(self) -> np.ndarray:
        axes = self.batch.axes
        return axes * np.where(axes[..., 2:] < 0, np.float32(-1), np.float32(1))

    @cached_property
    def _correlators(self) -> np.ndarray:
        """The mean product of the spins of every subset of a window, indexed by its bit mask."""
        correlators = self.frequencies.copy()
        walsh_rows(correlators)
        return correlators

    @cached_property
    def _spins(self) -> np.ndarray:
        table = self._correlators.reshape(len(self._correlators), *self.batch.shots.shape, -1)
        rows = 1 << np.arange(len(self.starts)) - self.starts
        return np.moveaxis(table[rows, :, :, self.starts], 0, -1).copy()

    @cached_property
    def _polarisation(self) -> np.ndarray:
        """(B, N), the ridge fit of each qubit's mean Z."""
        z = self._axes[..., 2]
        return self._mean(self._spins * z) / (self._mean(z * z) + self._ridge / 4)

    @cached_property
    def _squares(self) -> np.ndarray:
        return self._unbiased_sums(_sum_weights(self.window))

    def _unbiased_sums(self, weights: np.ndarray) -> np.ndarray:
        """Sums of squared correlators, less the part that comes from pairing a shot with itself."""
        shots = self._shots[..., None]
        totals = weights.sum(-1)[np.arange(len(self.starts)) - self.starts]
        squares = shots * self._per_qubit(np.square(self._correlators), weights) - totals
        return squares / np.maximum(shots - 1, 1)

    def _per_qubit(self, table: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """(records, S, N, sums), weighted sums of a table shaped like ``frequencies``."""
        sums = weights.reshape(-1, len(table)) @ table
        num_settings = self.batch.shots.shape[1]
        sums = sums.reshape(*weights.shape[:2], -1, num_settings, self.starts[-1] + 1)
        places = np.arange(len(self.starts)) - self.starts
        return sums[places, :, :, :, self.starts].transpose(2, 3, 0, 1)

    def _mean(self, values: np.ndarray) -> np.ndarray:
        mean = self.weights[: len(values), None] @ values.reshape(*values.shape[:2], -1)
        return mean.reshape(len(values), *values.shape[2:])


def _misfit(square: np.ndarray, shots: np.ndarray) -> np.ndarray:
    """A mean squared residual in units of the shot noise, on a scale that cannot blow up."""
    return np.log1p(square * shots.reshape(-1, *[1] * (square.ndim - 1))) - 0.5


@cache
def _sum_weights(window: int) -> np.ndarray:
    """(place in the window, _NUM_SUMS, 2^window): the weight of each squared correlator."""
    masks = np.arange(2**window)
    order = np.bitwise_count(masks)

    def within(first: int, last: int) -> np.ndarray:
        return (masks > 0) & (masks & ~((2 << last) - (1 << max(first, 0))) == 0)

    rows = [
        [
            2.0 * (order == place + 1),
            within(0, place),  # the collision probability of the prefix
            within(0, place) * 3.0**order / 2**place,  # twice its purity
            within(place, window - 1),
            within(place - 1, place + 1),
            within(place - 2, place + 2),
        ]
        for place in range(window)
    ]
    return np.array(rows, np.float32)


@cache
def _collision_weights(window: int) -> np.ndarray:
    """As ``_sum_weights``, for the strings up to each place and for those after it."""
    masks = np.arange(2**window)
    order = np.bitwise_count(masks).astype(float)
    rows = [
        [(masks < cut) * base**order for base in _PREFIX_BASES]
        + [(masks % cut == 0) * base**order for base in _SUFFIX_BASES]
        for cut in 2 << np.arange(window)
    ]
    return np.array(rows, np.float32)
