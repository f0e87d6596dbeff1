"""Counts, qubits and settings in words."""

from collections.abc import Iterable
from itertools import groupby

CHOSEN_SETTINGS = {"target": "chosen for a target", "parity": "a scan of the parity"}
"""What settings of these origins are called, in place of their ensemble."""


def count(number: int, noun: str) -> str:
    """Such as "1 qubit" or "2,048 settings"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def qubit_ranges(qubits: Iterable[int], *, shortest: int = 2) -> str:
    """Qubits as the command line takes them, with a range for each run of ``shortest`` or more.

    >>> qubit_ranges([0, 1, 2, 7, 8]), qubit_ranges([0, 1, 2, 7, 8], shortest=3)
    ('0-2,7-8', '0-2,7,8')
    """
    groups = groupby(enumerate(qubits), lambda item: item[1] - item[0])
    runs = [[str(qubit) for _, qubit in run] for _, run in groups]
    return ",".join(f"{r[0]}-{r[-1]}" if len(r) >= shortest else ",".join(r) for r in runs)
