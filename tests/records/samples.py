"""Slow, obvious writers of each format, and checks that the record tests share."""

import re

import numpy as np
import pytest
from scipy.io import savemat

from qmlcp import InputError


def random_bits(*shape, seed=0):
    return np.random.default_rng(seed).integers(2, size=shape)


def q0_left(shot):
    return "".join(str(bit) for bit in shot)


def q0_right(shot):
    return q0_left(shot)[::-1]


def rows_of(record):
    """Each setting's shots as strings, qubit 0 first."""
    return strings_of(record.bits)


def strings_of(bits):
    return [[q0_left(shot) for shot in setting] for setting in bits]


def csv_text(bits, cell=q0_left):
    return "".join(",".join(str(cell(shot)) for shot in setting) + "\n" for setting in bits)


def hkp_text(bits, bases):
    lines = [str(len(bits[0]))]
    for shot, setting in zip(bits, bases, strict=True):
        lines.append(
            " ".join(f"{'XYZ'[b]} {1 - 2 * s}" for s, b in zip(shot, setting, strict=True))
        )
    return "\n".join(lines) + "\n"


def save_lab_file(path, bits, unitaries=None, *, compress=True, dtype=float, **more):
    integers = [[int(q0_left(shot), 2) for shot in setting] for setting in bits]
    variables = {"qstates3": np.array(integers, dtype), **more}
    if unitaries is not None:
        variables["unitaries"] = np.empty(unitaries.shape[:2], object)
        for index in np.ndindex(unitaries.shape[:2]):
            variables["unitaries"][index] = unitaries[index]
    savemat(path, variables, do_compression=compress)
    return path


def refused(*words):
    """Expect an InputError of one line with all the words."""
    pattern = "".join(f"(?=.*{re.escape(word)})" for word in words)
    return pytest.raises(InputError, match=rf"\A{pattern}[^\n]*\Z")
