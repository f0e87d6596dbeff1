"""Exact local simulation that prepares the state once and draws every setting from it."""

from qmlcp.hardware.simulator.drawing import draw, state_before_readout
from qmlcp.hardware.simulator.steps import NotExact, noise_fingerprint

__all__ = ["NotExact", "draw", "noise_fingerprint", "state_before_readout"]
