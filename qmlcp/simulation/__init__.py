"""Quenches of spin chains, with noise, and randomized measurements of the states they reach."""

from qmlcp.simulation.chains import Chain, HeisenbergChain, XYChain
from qmlcp.simulation.engines import evolve
from qmlcp.simulation.noise import Noise

__all__ = ["Chain", "HeisenbergChain", "Noise", "XYChain", "evolve"]
