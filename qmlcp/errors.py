"""The error raised for input that qmlcp refuses, and the checks that many modules share."""

from numbers import Integral


class InputError(ValueError):
    """Input that cannot be used. The message is one line with the cause and the remedy."""


class TooLarge(InputError):
    """Input past the limit on the size of a file or an array."""


def positive_integer(value: object, name: str) -> int:
    """Return ``value`` as an int, refusing anything but a whole number of at least 1."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < 1:
        raise InputError(f"{name} must be a whole number of at least 1, got {value!r}")
    return int(value)
