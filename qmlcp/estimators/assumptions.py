"""What a user may assume by name. A default result assumes nothing that the shots cannot check."""

from collections.abc import Iterable

from qmlcp.errors import InputError
from qmlcp.estimators.readout import Calibration

Assumptions = str | Iterable[str]
"""Names from ``MEANINGS``."""

SHORT_RANGE = "short-range"

MEANINGS = {
    "calibration": (
        "the calibration's |0...0> is perfect, and its readout errors are independent and steady"
    ),
    "family": "the state is of the learned model's family, which narrows only learned intervals",
    SHORT_RANGE: "the device's state, like the target, has no correlations past a few qubits",
}


def assumed(assume: Assumptions) -> tuple[str, ...]:
    """The checked names, in a fixed order.

    >>> assumed("Calibration")
    ('calibration',)
    """
    many = isinstance(assume, Iterable) and not isinstance(assume, str)
    names = {str(name).strip().lower().replace("_", "-") for name in (assume if many else [assume])}
    if unknown := sorted(names - MEANINGS.keys()):
        raise InputError(f"assume takes {' or '.join(map(repr, MEANINGS))}, got {unknown[0]!r}")
    return tuple(name for name in MEANINGS if name in names)


def granted(calibration: Calibration, assume: Assumptions) -> Calibration:
    """The calibration to use: the one given, or else the record's own if that is assumed."""
    return True if "calibration" in assumed(assume) and calibration is None else calibration
