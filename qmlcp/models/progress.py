"""How long work reports its progress."""

from collections.abc import Callable

Progress = Callable[[int, int, str], None]
"""Called with the work done, its total, and a description."""
