"""Expectation values of Pauli strings and their sums, from any kind of settings."""
