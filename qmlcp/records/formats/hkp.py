"""The text format of Huang, Kueng and Preskill."""

import re

import numpy as np

from qmlcp.errors import InputError
from qmlcp.files import check_size
from qmlcp.records.formats.found import Found
from qmlcp.records.formats.options import LoadOptions
from qmlcp.records.outcomes import LEFT
from qmlcp.records.record import Record
from qmlcp.records.settings import Settings

_FIRST_SHOT = re.compile(r"^[ \t]*[XYZ][ \t,;]+[-+]?1\b", re.I | re.M)
_HEAD = 2**14


def read_hkp(text: str, options: LoadOptions) -> Found | None:
    """Read the number of qubits, then a line such as ``X 1 Z -1`` per shot, qubit 0 first.

    Each line is a setting. None means that no line near the top starts like such a shot.
    """
    if (first := _FIRST_SHOT.search(text, 0, _HEAD)) is None:
        return None
    options.expect_order(LEFT)
    head, body = text[: first.start()], text[first.start() :].encode("ascii", "replace")
    line = head.count("\n") + 1
    if (count := re.search(r"^[ \t]*([1-9][0-9]{0,8})[\s,;]*\Z", head, re.M)) is None:
        raise InputError(f"line {line} is a Pauli shot, so the line above must be the qubit count")
    width = int(count[1])
    # Each qubit takes two characters once the sign -1 is written as 0, which is otherwise a fault.
    body = body.translate(bytes.maketrans(b"xyz0", b"XYZ?"), b" \t,;+").replace(b"-1", b"0")
    check_size(body.count(b"\n") * width + width, "the shots", options.max_bytes)
    rows = np.array(body.split(b"\n"), f"S{2 * width + 1}")[:, None].view(np.uint8)
    bases, signs = rows[:, :-1:2] - ord("X"), rows[:, 1::2] - ord("0")
    filled = rows[:, 0] > 0
    if (wrong := filled & (((bases > 2) | (signs > 1)).any(axis=1) | (rows[:, -1] > 0))).any():
        raise InputError(
            f"line {line + wrong.argmax()} must hold {width} pairs of a basis X, Y or Z and a "
            "sign 1 or -1"
        )
    return Found(Record(signs[filled, None] == 0), Settings.from_bases(bases[filled]))
