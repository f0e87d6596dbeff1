"""Small records whose true values are known."""

import json
from functools import cache

import numpy as np

from qmlcp import Record
from qmlcp.simulation import Noise, XYChain, evolve

CHAIN = XYChain.power_law(4, 420, 1.24)
TIMES = [0.0, 1e-3, 3e-3]


@cache
def states(shrink=1.0):
    return evolve(CHAIN, TIMES, noise=Noise(measurement_shrink=shrink))


def measured(index=1, shrink=1.0, num_settings=200, num_shots=50, seed=1, **options):
    return states(shrink)[index].measure(
        num_settings=num_settings, num_shots=num_shots, seed=seed, **options
    )


def calibrated(shrink=0.85, num_settings=200, **options):
    """A pure state behind a poor readout, with a calibration of that readout."""
    (zeros,) = evolve(CHAIN, [0], noise=Noise(measurement_shrink=shrink), initial="0000")
    calibration = zeros.measure(num_settings=num_settings, num_shots=100, seed=5)
    return measured(shrink=shrink, **options).replace(calibration=calibration)


def joined(first, second):
    return Record(*(np.concatenate([getattr(r, a) for r in (first, second)]) for a in _PARTS))


def strict(text):
    """Parse JSON as other languages do, which know no NaN or Infinity."""

    def refuse(name):
        raise AssertionError(f"{name} is not JSON")

    return json.loads(text, parse_constant=refuse)


def estimates_in(part):
    if isinstance(part, dict) and "value" in part:
        yield part
    elif isinstance(part, dict | list):
        for item in part.values() if isinstance(part, dict) else part:
            yield from estimates_in(item)


_PARTS = ("bits", "unitaries")
