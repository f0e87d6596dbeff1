"""Pauli measurements listed shot by shot, and the text format of Huang, Kueng and Preskill."""

import math
import re

import numpy as np

from qmlcp.errors import InputError
from qmlcp.records.formats.options import LEFT, Options
from qmlcp.records.record import Record
from qmlcp.records.settings import Settings

_FIRST_SHOT = re.compile(r"^[ \t]*[XYZ][ \t,;]+[-+]?1\b", re.I | re.M)
_PAIRS = re.compile(r"([XYZ]-?1)*", re.I)
_IGNORED = " \t,;+"
_UPPER = bytes.maketrans(b"xyz", b"XYZ")
_HEAD = 2**14


def is_hkp(text: str) -> bool:
    """Whether a line near the top starts like a shot of this format."""
    return _FIRST_SHOT.search(text, 0, _HEAD) is not None


def read_hkp(text: str, options: Options) -> Record:
    """Read the number of qubits, then a line such as ``X 1 Z -1`` per shot, qubit 0 first."""
    options.expect_order(LEFT)
    first = _FIRST_SHOT.search(text, 0, _HEAD)
    assert first is not None
    count = re.search(r"^[ \t]*([1-9][0-9]{0,8})[\s,;]*\Z", text[: first.start()], re.M)
    if count is None:
        line = text.count("\n", 0, first.start()) + 1
        raise InputError(f"line {line} is a Pauli shot, so the line above must be the qubit count")
    width = int(count[1])
    body = text[first.start() :].encode("ascii", "replace").translate(_UPPER, _IGNORED.encode())
    body = b"\n".join(body.split()) + b"\n"
    unsigned = np.frombuffer(body.translate(None, b"-"), np.uint8)
    if len(unsigned) % (2 * width + 1) == 0:
        rows = unsigned.reshape(-1, 2 * width + 1)
        bases = rows[:, :-1:2] - ord("X")
        chars = np.frombuffer(body, np.uint8)
        bits = np.compress(chars[1:] == ord("1"), chars[:-1]) == ord("-")
        if (
            bases.max() <= 2
            and (rows[:, 1::2] == ord("1")).all()
            and (rows[:, -1] == ord("\n")).all()
            and np.count_nonzero(bits) == len(chars) - len(unsigned)
        ):
            return from_snapshots(bits.reshape(-1, width), bases)
    raise _first_fault(text, first.start(), width)


def _first_fault(text: str, start: int, width: int) -> InputError:
    ignored = str.maketrans("", "", _IGNORED)
    place = "a line"
    for number, line in enumerate(text[start:].split("\n"), text.count("\n", 0, start) + 1):
        pairs = line.translate(ignored)
        if pairs and not (_PAIRS.fullmatch(pairs) and pairs.count("1") == width):
            place = f"line {number}, {line.strip()!r:.40},"
            break
    return InputError(f"{place} must hold {width} pairs of a basis X, Y or Z and a sign 1 or -1")


def from_snapshots(bits: np.ndarray, bases: np.ndarray) -> Record:
    """A record of (shots, qubits) bits and bases, in which repeated bases become one setting.

    Shots that share a drawn setting are not independent, and counting each as a setting would
    shrink every error bar. Bases that agree no more often than random ones stay apart.
    """
    record = Record.from_paulis(bits, bases)
    assert record.bases is not None
    chance = 3.0 ** -min(record.num_qubits, 100)
    keys = record.bases.view(f"V{record.num_qubits}").ravel()
    order = starts = np.arange(len(keys))

    changes = np.flatnonzero(np.append(True, keys[1:] != keys[:-1]))
    if _beyond_chance(len(keys) - len(changes), (len(keys) - 1) * chance):
        # Equal blocks keep apart two neighbouring settings that happen to agree.
        block = int(np.gcd.reduce(np.append(changes, len(keys))))
        starts = order[::block] if block > 1 and len(changes) > 1 else changes

    _, firsts, groups, sizes = np.unique(
        keys[starts], return_index=True, return_inverse=True, return_counts=True
    )
    if _beyond_chance(int(sizes @ (sizes - 1)) // 2, math.comb(len(starts), 2) * chance):
        owners = np.repeat(firsts[groups], np.diff(starts, append=len(keys)))
        order = np.argsort(owners, kind="stable")
        starts = np.flatnonzero(np.diff(owners[order], prepend=-1))

    if len(starts) == len(keys):
        return record
    settings = Settings.from_bases(record.bases[order[starts]])
    shots = np.diff(starts, append=len(keys))
    return Record.from_words(record.words[order], shots, record.num_qubits, settings)


def _beyond_chance(agreements: int, expected: float) -> bool:
    # The count's variance is at most its mean; ten deviations allow for its long tail.
    return agreements > expected + 10 * math.sqrt(expected) + 3
