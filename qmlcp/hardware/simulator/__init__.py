"""Exact local simulation that prepares the state once and draws every setting from it."""

from qmlcp.hardware.simulator.drawing import draw, state_before_readout
from qmlcp.hardware.simulator.steps import NotExact

__all__ = ["NotExact", "draw", "state_before_readout"]
