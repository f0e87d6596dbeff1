"""How numbers, qubits and users' text are written."""

import json
import math
import unicodedata

from qmlcp.report.document import Document
from qmlcp.wording import CHOSEN_SETTINGS, count, qubit_ranges

UNRESOLVED = "unresolved"

# The most standard errors that an interval may reach while the error still stands for it.
_MAX_REACH = 10

# They shape the letters of Persian and Indic scripts, and of emoji.
_JOINERS = "\u200c\u200d"


def concise(entry: Document | float, *, beside_interval: bool = False) -> str:
    """An estimate with its standard error on the last digits, or an exact number.

    A standard error says too little where the interval reaches much further, as it does for heavy
    tails and for bounds. The interval then takes its place, unless it stands beside it already.

    >>> concise({"value": 0.7423, "stderr": 0.0351, "interval": [0.67, 0.81], "resolved": True})
    '0.742(35)'
    >>> concise({"value": 1.0, "stderr": 3e-5, "interval": [0.907, 1.088], "resolved": True})
    '1.00 (0.91 to 1.09)'
    """
    if not isinstance(entry, dict):
        return f"{entry:z.3f}"
    if not entry["resolved"]:
        return UNRESOLVED
    value, stderr = entry["value"], entry["stderr"]
    reach = [abs(end - value) for end in entry["interval"] if end is not None]
    if len(reach) < 2 or max(reach) > _MAX_REACH * stderr + 1e-9:
        digits = max(_digits(max(reach, default=1)) - 1, 2)
        ends = "" if beside_interval else f" ({interval(entry, digits)})"
        return f"{value:z.{digits}f}{ends}"
    if (digits := _digits(stderr)) < 2:
        return f"{value:z.{max(digits, 0)}f}({stderr:.{max(digits, 0)}f})"
    return f"{value:z.{digits}f}({round(stderr * 10**digits)})"


def _digits(error: float) -> int:
    """The decimals that show two significant digits of an error."""
    return 1 - math.floor(math.log10(float(f"{error:.2g}"))) if error > 1e-12 else 3


def interval(entry: Document, digits: int = 3) -> str:
    """An estimate's confidence interval."""
    low, high = (None if end is None else f"{end:z.{digits}f}" for end in entry["interval"])
    if low is None:
        return "unbounded" if high is None else f"below {high}"
    return f"above {low}" if high is None else f"{low} to {high}"


def percent(fraction: float) -> str:
    """A confidence level, with as many digits as it has."""
    return f"{100 * fraction:.10g}%"


def named_qubits(qubits: list[int]) -> str:
    """Qubits in a sentence."""
    return f"{'qubits' if len(qubits) > 1 else 'qubit'} {qubit_ranges(qubits)}"


def chance(probability: float) -> str:
    """A learned probability, which is never shown as a certainty."""
    if 0.01 <= probability <= 0.99:
        return f"{probability:.0%}"
    return "below 1%" if probability < 0.5 else "above 99%"


def size(record: Document) -> str:
    """A record's width, settings and shots."""
    low, high = record["min_shots"], record["max_shots"]
    shots = count(low, "shot") if low == high else f"{low:,} to {high:,} shots"
    names = {
        "cue": "CUE",
        "pauli": "Pauli",
        "clifford": "Pauli with either sign",
        None: "unitaries not recorded",
    }
    kind = CHOSEN_SETTINGS.get(record.get("origin", "")) or names[record["ensemble"]]
    return (
        f"{count(record['num_qubits'], 'qubit')}, {count(record['num_settings'], 'setting')}"
        f" x {shots}, {kind}"
    )


def printable(value: object) -> str:
    """A user's text or JSON value on one line, with control characters spelt out."""
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return "".join(
        c if c.isprintable() or c in _JOINERS or unicodedata.category(c) == "Zs" else ascii(c)[1:-1]
        for c in text
    )
