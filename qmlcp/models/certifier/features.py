"""What the network reads: each setting's histogram, and statistics that follow from it.

Shapes use B records, S settings and N qubits. A spin is +1 for bit 0 and -1 for bit 1.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
import torch
from scipy.linalg import hadamard
from torch import Tensor

# Inverse prior variance of a fitted correlation, in shots. It keeps the fit finite at one setting.
_RIDGE = 4.0


@dataclass(frozen=True)
class Batch:
    """Records with equally many settings.

    Attributes:
        counts: (B, S, 2^N), how often each outcome came; qubit q is bit q of the index.
        axes: (B, S, N, 3), the measurement axes; zero for a record without unitaries.
    """

    counts: Tensor
    axes: Tensor

    @classmethod
    def from_outcomes(cls, outcomes: np.ndarray, shots: np.ndarray, axes: np.ndarray) -> "Batch":
        """Histogram ``outcomes``, flat and in order, of settings with (B, S) ``shots``."""
        num_qubits = axes.shape[2]
        # Bit 0 along -n is bit 1 along n. With every axis pointing up, the LSTM reads bits
        # that mean the same in all settings.
        down = axes[..., 2] < 0
        flips = down @ (1 << np.arange(num_qubits))
        rows = np.arange(shots.size) << num_qubits | flips.ravel()
        index = np.repeat(rows, shots.ravel()) ^ outcomes.ravel().astype(np.int64)
        counts = np.bincount(index, minlength=shots.size << num_qubits)
        return cls(
            torch.from_numpy(counts.reshape(*shots.shape, -1).astype(np.float32)),
            torch.from_numpy(np.where(down[..., None], -axes, axes).astype(np.float32)),
        )


@dataclass(frozen=True)
class Features:
    """The network's inputs.

    Attributes:
        frequencies: (B, S, 2^N), the normalised histograms.
        site: (B, S, N, *), statistics of each qubit in each setting.
        setting: (B, S, *), statistics of each setting as a whole.
        pooled: (B, N, *), statistics of each qubit over all settings.
        asymmetry: (B,), the chi-square per point of a state symmetric under rotation about Z.
    """

    frequencies: Tensor
    site: Tensor
    setting: Tensor
    pooled: Tensor
    asymmetry: Tensor


def extract(batch: Batch, max_settings: int) -> Features:
    """Compute the features. The network is told of at most ``max_settings`` settings."""
    num_qubits = batch.axes.shape[2]
    pair_index, weights = _tables(num_qubits)
    shots = batch.counts.sum(-1, keepdim=True)
    frequencies = batch.counts / shots
    correlators = _walsh_transform(frequencies, num_qubits)

    mean = correlators[..., 1 << torch.arange(num_qubits)]
    covariance = correlators[..., pair_index] - mean[..., None] * _by_distance(mean)
    covariance = covariance * (shots / (shots - 1))[..., None]
    squares = (shots * correlators**2 - 1) / (shots - 1)
    sums = torch.asinh(squares @ weights).unflatten(-1, (num_qubits, -1))

    x, y, z = (axis[..., None] for axis in batch.axes.unbind(-1))
    x2, y2, z2 = (_by_distance(axis) for axis in batch.axes.unbind(-1))
    # If the state commutes with the total Z, a covariance is linear in these three products.
    geometry = torch.stack([z * z2, x * x2 + y * y2, x * y2 - y * x2], -1)
    projected = (covariance[..., None] * geometry).flatten(-2)
    spin = mean[..., None]
    site = torch.cat([spin, spin**2, z, spin * z, 3 * covariance, 6 * projected, sums], -1)

    known = batch.axes.square().sum(-1).mean(-1, keepdim=True)
    depth = shots.log() - 4.5
    setting = torch.cat([sums[..., :2].flatten(-2), z[..., 0], mean**2, known, depth], -1)

    polarisation, site_misfit = _fit(z, mean, shots)
    correlation, pair_misfit = _fit(geometry, covariance, shots[..., None])
    misfit = torch.stack([site_misfit, pair_misfit.mean(-1)], -1) * known[:, :1]
    size = torch.full_like(polarisation, np.log(min(shots.shape[1], max_settings)) - 2)
    pooled = torch.cat([2 * polarisation, 4 * correlation.flatten(-2), misfit.log1p(), size], -1)
    return Features(frequencies, site, setting, pooled, misfit.mean((1, 2)))


def _by_distance(values: Tensor) -> Tensor:
    """(..., N) to (..., N, N - 1): entry (i, d) belongs to qubit i + d + 1, round the chain."""
    qubits = torch.arange(values.shape[-1])
    return values[..., (qubits[:, None] + qubits[1:]) % len(qubits)]


def _fit(design: Tensor, observed: Tensor, shots: Tensor) -> tuple[Tensor, Tensor]:
    """Ridge fit of ``observed = design . c`` over the settings: c, and chi-square per setting."""
    weighted = design * shots[..., None]
    gram = (weighted[..., :, None] * design[..., None, :]).sum(1)
    moment = (weighted * observed[..., None]).sum(1)
    fitted = torch.linalg.solve(gram + _RIDGE * torch.eye(design.shape[-1]), moment)
    residual = observed - (design * fitted[:, None]).sum(-1)
    return fitted, (shots * residual**2).mean(1)


def _walsh_transform(frequencies: Tensor, num_qubits: int) -> Tensor:
    """The mean product of the spins of every subset of qubits, indexed by its bit mask."""
    high, low = _hadamard(num_qubits - num_qubits // 2), _hadamard(num_qubits // 2)
    return (high @ (frequencies.unflatten(-1, (len(high), len(low))) @ low)).flatten(-2)


@cache
def _hadamard(num_qubits: int) -> Tensor:
    return torch.from_numpy(hadamard(2**num_qubits).astype(np.float32))


@cache
def _tables(num_qubits: int) -> tuple[Tensor, Tensor]:
    """The bit mask of each pair, and the weights that sum squared correlators for each qubit."""
    bits = 1 << torch.arange(num_qubits)
    masks = np.arange(2**num_qubits)
    order = np.bitwise_count(masks)

    def within(first: int, last: int) -> np.ndarray:
        return (masks > 0) & (masks & ~((2 << last) - (1 << max(first, 0))) == 0)

    columns = []
    for qubit in range(num_qubits):
        prefix = within(0, qubit)
        columns += [
            2.0 * (order == qubit + 1),
            prefix,  # the collision probability of the prefix
            2 * prefix * 3.0**order / 2 ** (qubit + 1),  # its purity
            within(qubit, num_qubits - 1),
            within(qubit - 1, qubit + 1),
            within(qubit - 2, qubit + 2),
        ]
    weights = torch.from_numpy(np.stack(columns, -1).astype(np.float32))
    return bits[:, None] | _by_distance(bits), weights
