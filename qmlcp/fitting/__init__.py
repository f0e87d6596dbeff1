"""Fit a Hamiltonian and its noise to the shots of a quench, by maximum likelihood."""

from qmlcp.fitting.fits import fit
from qmlcp.fitting.result import Fit

__all__ = ["Fit", "fit"]
