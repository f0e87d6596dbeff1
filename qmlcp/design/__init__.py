"""Shadow-circuit design."""
