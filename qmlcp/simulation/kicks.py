"""When the ``exact`` engine applies its noise, and for how long.

Seen from the frame that moves with H, the noise is a slow term that oscillates at the chain's
local frequencies. Kicks at the nodes of a Gauss-Legendre rule, each lasting its weight, integrate
that term to high order with no step backwards in time (Laskar and Robutel's SABA schemes).
"""

import math
from functools import cache

import numpy as np

from qmlcp.errors import InputError
from qmlcp.simulation.chains import Chain
from qmlcp.simulation.quench import Quench

MAX_KICKS = 10**6
_MAX_NODES = 48

# The scales of the two errors in S2, set above the worst seen on random chains.
_ONE_JUMP = 0.3
_TWO_JUMPS = 0.01


def schedule(quench: Quench, times: np.ndarray, tolerance: float) -> list[np.ndarray]:
    """For the interval before each of the increasing ``times``, rows of (moment, duration)."""
    rates = quench.down_rates + quench.up_rates + 2 * quench.dephasing_rates
    frequency, width = _frequencies(quench.chain)
    num_jumps = rates.sum() * times[-1]
    if not num_jumps:
        return [np.empty((0, 2))] * len(times)
    allowed = tolerance / (2 * _ONE_JUMP * num_jumps)
    # Two jumps in one kick miss the motion between them, an error of second order in the step.
    density = math.sqrt(2 * _TWO_JUMPS * num_jumps * rates.max() * width / tolerance)
    if max(density, frequency / 2) * times[-1] > MAX_KICKS:
        raise InputError(
            f"reaching t = {times[-1]:g} s with this noise takes over {MAX_KICKS:,} steps; "
            "check that times are in seconds and rates in 1/s, or raise the tolerance"
        )
    return [
        _kicks(start, end, frequency, allowed, density)
        for start, end in zip([0.0, *times[:-1]], times, strict=True)
    ]


def _frequencies(chain: Chain) -> tuple[float, float]:
    """The highest frequency that matters in the noise term, and the rate at which a spin moves."""
    width = math.sqrt((chain.hopping**2 + 4 * chain.zz**2).sum(axis=1).max())
    detunings = 2 * abs(chain.fields[:, None] - chain.fields)[chain.couplings != 0]
    return math.hypot(5 * width, detunings.max(initial=0)), width


def _kicks(
    start: float, end: float, frequency: float, allowed: float, density: float
) -> np.ndarray:
    if end == start:
        return np.empty((0, 2))
    num_panels = max(1, math.ceil(max(density, frequency / 2) * (end - start) / _MAX_NODES))
    length = (end - start) / num_panels
    count = max(1, math.ceil(density * length))
    while _quadrature_error(count, frequency * length) > allowed:
        count += 1
    nodes, weights = _gauss_legendre(count)
    moments = start + length * (np.arange(num_panels)[:, None] + (nodes + 1) / 2)
    return np.column_stack([moments.ravel(), np.tile(length * weights / 2, num_panels)])


def _quadrature_error(count: int, angle: float) -> float:
    """The relative error of ``count`` nodes on a wave that turns by ``angle``."""
    factor = math.factorial(count) ** 4 / ((2 * count + 1) * math.factorial(2 * count) ** 3)
    return min(1.0, (factor ** (0.5 / count) * angle) ** (2 * count))


_gauss_legendre = cache(np.polynomial.legendre.leggauss)
