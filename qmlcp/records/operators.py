"""Operators from files: Pauli labels with their coefficients, as JSON or as lines of text."""

from __future__ import annotations

import cmath
import json
import re
from typing import TYPE_CHECKING

from qmlcp import files
from qmlcp.errors import InputError

if TYPE_CHECKING:
    from qiskit.quantum_info import SparsePauliOp

LABEL = re.compile("[IXYZ]+", re.IGNORECASE)

_EXAMPLE = "a term is a Pauli label and its coefficient, as in IXZ 0.5"


def read_operator(path: files.PathLike) -> SparsePauliOp:
    """The sum of the terms in a file. Qubit 0 is the rightmost letter of a label.

    A JSON file holds [label, coefficient] pairs or an object of them, alone or as its "terms". Any
    other file has a label and a coefficient on each line, in either order; # starts a comment.
    """
    from qiskit.quantum_info import SparsePauliOp

    with files.naming(path):
        try:
            text = files.read_bytes(path).decode("utf-8-sig")
        except UnicodeDecodeError as error:
            raise InputError("the file is not text in UTF-8; save it as that") from error
        terms = _of_json(text) if text.lstrip()[:1] in ("[", "{") else _of_lines(text)
        if not terms:
            raise InputError(f"the file holds no terms; {_EXAMPLE}")
        if len(widths := sorted({len(label) for label, _ in terms})) > 1:
            raise InputError(f"the labels have {widths[0]} to {widths[-1]} letters; pad with I")
        return SparsePauliOp.from_list(terms)


def _of_json(text: str) -> list[tuple[str, complex]]:
    try:
        # Objects stay lists of pairs, so that a label which comes twice is added up.
        pairs = json.loads(text, object_pairs_hook=lambda items: [list(item) for item in items])
    except (ValueError, RecursionError) as error:
        raise InputError(f"the file is not valid JSON: {error}") from error
    pairs = next((p[1] for p in pairs if isinstance(p, list) and p[:-1] == ["terms"]), pairs)
    listed = pairs if isinstance(pairs, list) else [pairs]
    fields = (map(str, pair if isinstance(pair, list) else [pair]) for pair in listed)
    return [_term(list(each), f"term {i}") for i, each in enumerate(fields, 1)]


def _of_lines(text: str) -> list[tuple[str, complex]]:
    terms: list[tuple[str, complex]] = []
    for number, line in enumerate(text.splitlines(), 1):
        line = re.sub(r"(?<![\w.])([+-])\s+(?=[\d.])", r"\1", line.partition("#")[0])
        # A comma between two digits is a decimal one, as no label has digits.
        fields = [f for f in re.split(r"""[\s;|*"']+|,(?!\d)|(?<!\d),""", line) if f]
        # A title may end in a year, but a line with a label or a coefficient is meant as a term.
        ends = [f for f in fields[:1] + fields[-1:] if _number(f) is not None]
        weighted = any(len(fields) == 2 or not end.isdigit() for end in ends)
        heading = not weighted and not any(map(LABEL.fullmatch, fields))
        if fields and (terms or not heading):
            terms.append(_term(fields, f"line {number}"))
    return terms


def _term(fields: list[str], place: str) -> tuple[str, complex]:
    if len(fields) == 2:
        label, text = fields if LABEL.fullmatch(fields[0]) else fields[::-1]
        if re.fullmatch(r"[+-]?[1-9]\d{0,2},\d{3}", text):
            raise InputError(f"{place}: the comma in {text} is ambiguous; write a point or none")
        if text.startswith("(") and "j" not in text:
            raise InputError(
                f"{place}: a spreadsheet writes {text} for a negative; drop the brackets"
            )
        if LABEL.fullmatch(label) and (value := _number(text)) is not None:
            return label.upper(), value
    raise InputError(f"{place}: {_EXAMPLE}, got {' '.join(fields)!r:.60}")


def _number(text: str) -> complex | None:
    try:
        value = complex(text.replace(",", ".").replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        return None
    return value if cmath.isfinite(value) else None
