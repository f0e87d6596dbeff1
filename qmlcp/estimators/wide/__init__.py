"""Estimates at any width, from a few qubits at a time: local errors, and products over windows."""
