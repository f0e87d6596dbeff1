"""Fidelities from settings that were chosen for the target, at any width."""
