"""How numbers, qubits and users' text are written."""

import json
import math
from itertools import groupby
from typing import Any

from qmlcp.report.document import Document

UNRESOLVED = "unresolved"


def concise(entry: Document | float) -> str:
    """An estimate with its standard error on the last digits, or an exact number.

    >>> concise({"value": 0.7423, "stderr": 0.0351, "resolved": True})
    '0.742(35)'
    """
    if not isinstance(entry, dict):
        return f"{entry:z.3f}"
    if not entry["resolved"]:
        return UNRESOLVED
    stderr = entry["stderr"]
    digits = 1 - math.floor(math.log10(float(f"{stderr:.2g}"))) if stderr > 1e-12 else 3
    if digits < 2:
        return f"{entry['value']:z.{max(digits, 0)}f}({stderr:.{max(digits, 0)}f})"
    return f"{entry['value']:z.{digits}f}({round(stderr * 10**digits)})"


def interval(entry: Document) -> str:
    """An estimate's confidence interval."""
    low, high = entry["interval"]
    if low is None:
        return "unbounded" if high is None else f"below {high:z.3f}"
    return f"above {low:z.3f}" if high is None else f"{low:z.3f} to {high:z.3f}"


def percent(fraction: float) -> str:
    """A confidence level, with as many digits as it has."""
    return f"{100 * fraction:.10g}%"


def qubit_ranges(qubits: list[int]) -> str:
    """Qubits as the command line takes them.

    >>> qubit_ranges([0, 1, 2, 7])
    '0-2,7'
    """
    runs = [
        [qubit for _, qubit in run]
        for _, run in groupby(enumerate(qubits), lambda item: item[1] - item[0])
    ]
    return ",".join(f"{run[0]}-{run[-1]}" if run[1:] else f"{run[0]}" for run in runs)


def named_qubits(qubits: list[int]) -> str:
    """Qubits in a sentence."""
    return f"qubit{'s' * (len(qubits) > 1)} {qubit_ranges(qubits)}"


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
    return (
        f"{count(record['num_qubits'], 'qubit')}, {count(record['num_settings'], 'setting')}"
        f" x {shots}, {names[record['ensemble']]}"
    )


def printable(value: Any) -> str:
    """A user's text or JSON value on one line, with control characters spelt out."""
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def count(number: int, noun: str) -> str:
    """A number with its noun."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
