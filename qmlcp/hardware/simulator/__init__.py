"""Exact local simulation that prepares the state once and draws every setting from it."""

from qmlcp.hardware.simulator.noisy_gates import noise_fingerprint
from qmlcp.hardware.simulator.shots import draw, state_before_readout
from qmlcp.states.limits import NotExact

__all__ = ["NotExact", "draw", "noise_fingerprint", "state_before_readout"]
