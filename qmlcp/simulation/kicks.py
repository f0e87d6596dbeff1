"""When the ``exact`` engine applies its noise, and for how long.

Seen from the frame that moves with H, the noise is a slow term that oscillates at the chain's
local frequencies. Kicks at the nodes of a Gauss-Legendre rule, each lasting its weight, integrate
that term to high order with no step backwards in time (Laskar and Robutel's SABA schemes).
"""

import math
from functools import cache

import numpy as np

from qmlcp.errors import InputError
from qmlcp.simulation.quench import Quench

MAX_KICKS = 10**6
# A long interval is cut into panels of about this many kicks.
_PANEL = 64

# The scales of the two errors in S2, set above the worst seen on random chains.
_ONE_JUMP = 1.0
_TWO_JUMPS = 0.04


def plan_kicks(quench: Quench, times: np.ndarray, tolerance: float) -> list[np.ndarray]:
    """For the interval before each of the increasing ``times``, rows of (moment, duration)."""
    rates = quench.down_rates + quench.up_rates + 2 * quench.dephasing_rates
    num_jumps = rates.sum() * times[-1]
    speed, frequencies, weights = _spectrum(quench)
    # Each error gets half of the tolerance. One is the rule's own, on a single jump.
    shares = weights * 2 * _ONE_JUMP * num_jumps / tolerance
    # The other is that two jumps in one kick miss the motion between them.
    density = math.sqrt(2 * _TWO_JUMPS * num_jumps * rates.max() * speed / tolerance)
    pace = max(density, frequencies[shares > 1].max(initial=0) / 3)
    if pace * times[-1] > MAX_KICKS:
        raise InputError(
            f"reaching t = {times[-1]:g} s with this noise takes over {MAX_KICKS:,} steps; "
            "check that times are in seconds and rates in 1/s, or raise the tolerance"
        )

    def kicks(start: float, end: float) -> np.ndarray:
        if end == start or not num_jumps:
            return np.empty((0, 2))
        num_panels = max(1, math.ceil(pace * (end - start) / _PANEL))
        length = (end - start) / num_panels
        count = max(1, math.ceil(density * length))
        while shares @ _quadrature_errors(count, frequencies * length) > 1:
            count += 1
        nodes, durations = _gauss_legendre(count)
        moments = start + length * (np.arange(num_panels)[:, None] + (nodes + 1) / 2)
        return np.column_stack([moments.ravel(), np.tile(length * durations / 2, num_panels)])

    return list(map(kicks, [0.0, *times[:-1]], times))


def _spectrum(quench: Quench) -> tuple[float, np.ndarray, np.ndarray]:
    """The rate at which a spin moves, and the frequencies of the noise term with their weights.

    A band at multiples of that rate falls off exponentially. Each pair of spins in different
    fields adds a line at their splitting, as strong as the pair is mixed.
    """
    orders, chain = np.arange(16), quench.exchange
    if chain is None:
        return quench.chain.speed, (2 + orders) * quench.chain.speed, np.exp(-1.5 * orders)
    speed = math.sqrt((chain.hopping**2 + 4 * chain.zz**2).sum(axis=1).max())
    first, second = np.nonzero(np.triu(chain.hopping))
    detunings = 2 * abs(chain.fields[first] - chain.fields[second])
    rabi = 2 * abs(chain.hopping[first, second])
    lines = np.sqrt(detunings**2 + rabi**2 + 4 * speed**2)
    mixing = np.sin(2 * np.arctan2(rabi, detunings)) ** 2
    frequencies = np.append((2 + orders) * speed, lines)
    return speed, frequencies, np.append(np.exp(-1.5 * orders), mixing / quench.num_qubits)


def _quadrature_errors(count: int, angles: np.ndarray) -> np.ndarray:
    """The relative errors of ``count`` nodes on waves that turn by ``angles``.

    Waves that are too fast for the nodes still average out, as in a Monte Carlo sum.
    """
    log = 4 * math.lgamma(count + 1) - 3 * math.lgamma(2 * count + 1) - math.log(2 * count + 1)
    return np.minimum(1, math.exp(log / (2 * count)) * angles) ** (2 * count) / math.sqrt(count)


_gauss_legendre = cache(np.polynomial.legendre.leggauss)
