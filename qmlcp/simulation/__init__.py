"""Quenches of spin chains, with noise, and randomized measurements of the states they reach."""

from qmlcp.simulation.chains import Chain, HeisenbergChain, IsingChain, XYChain
from qmlcp.simulation.engines import evolve
from qmlcp.simulation.hamiltonians import Hamiltonian
from qmlcp.simulation.noise import Noise

__all__ = ["Chain", "Hamiltonian", "HeisenbergChain", "IsingChain", "Noise", "XYChain", "evolve"]
