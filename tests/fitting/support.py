"""A small chain, and records of it."""

import numpy as np

from qmlcp.simulation import Noise, XYChain, evolve

TIMES = [1e-3, 3e-3, 5e-3]
CHAIN = XYChain.power_law(4, 420, 1.24)
NOISE = Noise(preparation_error=0.005, flip_rate=0.7, decay_rate=1 / 1.5, measurement_shrink=0.981)
READOUT = Noise(measurement_shrink=0.96)


def measured(chain=CHAIN, noise=READOUT, times=TIMES, initial="neel", **options):
    options = {"num_settings": 100, "num_shots": 150, "seed": 0} | options
    return [s.measure(**options) for s in evolve(chain, times, noise=noise, initial=initial)]


def assert_near(estimate, truth):
    """Resolved, and within 4.5 standard errors."""
    assert (estimate.reasons == "").all()
    assert np.all(abs(estimate.value - truth) <= 4.5 * estimate.stderr)
