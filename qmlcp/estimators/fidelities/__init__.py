"""Fidelities and overlaps: of a record with a target, and of two records."""
