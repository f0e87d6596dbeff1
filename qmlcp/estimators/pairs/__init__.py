"""Pairing shots, for quantities that are quadratic in the state: purities and overlaps."""
