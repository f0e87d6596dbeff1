"""Exact local simulation that prepares the state once and draws every setting from it."""

from qmlcp.hardware.simulator.noisy_gates import NoisyGates
from qmlcp.hardware.simulator.shots import draw
from qmlcp.states.limits import NotExact

__all__ = ["NoisyGates", "NotExact", "draw"]
