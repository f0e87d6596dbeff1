"""Files of named members (npz, .mat and JSON objects), whose names tell their layout."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from qmlcp.errors import InputError
from qmlcp.records import arrays
from qmlcp.records.formats.innsbruck import PREFIX, read_outcomes
from qmlcp.records.formats.options import LEFT, RIGHT, Options, in_qubit_order, named
from qmlcp.records.formats.randommeas import read_randommeas
from qmlcp.records.formats.snapshots import from_snapshots
from qmlcp.records.record import Record
from qmlcp.records.settings import Settings

_UNITARIES = ("unitaries", "measurement_settings")
_BASES = ("bases", "recipes")
_BASIS_ROW = re.compile(r'^[ \t"]*[XYZ012]+(["\t ,;]+[XYZ012]+)*["\t ,;]*$', re.I | re.M)
_BASIS_CODES = bytes.maketrans(b"XYZxyz", b"012012")


def record_from_members(members: Mapping[str, Any], options: Options) -> Record:
    """Read the record in whichever layout the names belong to."""
    own = settings_from_members(members)
    settings = options.settings if own is None else own
    if "measurement_results" in members:
        return read_randommeas(members["measurement_results"], settings)
    if options.variable in members or any(name.startswith(PREFIX) for name in members):
        return read_outcomes(members, settings, options)
    if "counts" in members:
        return _read_counts(members, settings, options)
    if "bits" not in members:
        present = ", ".join(map(repr, members)) or "nothing"
        raise InputError(
            f"found no shots among {present:.120}; expected counts (a list with one dictionary per "
            f"setting), bits, measurement_results, {PREFIX}*, or a name in {named('variable')}"
        )
    bits = members["bits"]
    if own is not None and own.bases is not None and arrays.depth(bits) == 2:
        return from_snapshots(arrays.numeric_array(bits, "bits"), own.bases)
    return Record(bits, settings)


def _read_counts(members: Mapping[str, Any], settings: Settings | None, options: Options) -> Record:
    order = members.get("bit_order", RIGHT)
    if not isinstance(order, str) or order not in (LEFT, RIGHT):
        raise InputError(f"bit_order must be {LEFT} or {RIGHT}, got {order!r:.40}")
    options.expect_order(order)
    num_qubits = members.get("num_qubits", options.num_qubits)
    record = Record.from_counts(members["counts"], unitaries=settings, num_qubits=num_qubits)
    words = in_qubit_order(record.words, record.num_qubits, order)
    return Record.from_words(words, record.shots, record.num_qubits, settings)


def settings_from_members(members: Mapping[str, Any]) -> Settings | None:
    """The unitaries or Pauli bases among the members, if there are any."""
    found = [
        _unitaries(members[name]) if name in _UNITARIES else Settings.from_bases(members[name])
        for name in (*_UNITARIES, *_BASES)
        if members.get(name) is not None
    ]
    if not all(found[0].matches(other) for other in found[1:]):
        raise InputError("the file's unitaries and bases disagree; keep only one of them")
    return found[0] if found else None


def settings_from_array(values: Any) -> Settings:
    """Settings from an array without a name, whose shape tells what it is."""
    return Settings.from_bases(values) if arrays.depth(values) <= 2 else _unitaries(values)


def settings_from_text(text: str) -> Settings:
    """Pauli settings from a row of X, Y, Z or 0, 1, 2 per setting, below any title."""
    first = _BASIS_ROW.search(text)
    if first is None:
        raise InputError("found no settings: expected a row such as X,Z,Y for each setting")
    body = text[first.start() :].encode("ascii", "replace").translate(_BASIS_CODES)
    if joined := re.search(rb"[012]{2}", body):
        line = text.count("\n", 0, first.start() + joined.start()) + 1
        raise InputError(
            f"line {line}: joined bases do not tell their qubit order; separate them as in X,Z,Y, "
            "with qubit 0 first"
        )
    rows = body.translate(None, b' \t,;"').split()
    for setting, row in enumerate(rows):
        if len(row) != len(rows[0]) or row.strip(b"012"):
            raise InputError(f"setting {setting} must have {len(rows[0])} bases, each X, Y or Z")
    codes = np.frombuffer(b"".join(rows), np.uint8) - ord("0")
    return Settings.from_bases(codes.reshape(len(rows), -1))


def _unitaries(values: Any) -> Settings:
    array = arrays.numeric_array(values, "unitaries")
    if array.shape[2:] == (2, 2, 2) and array.dtype.kind != "c":
        # JSON has no complex numbers, so each entry is a pair [real, imaginary].
        array = array.astype(float, order="C").view(complex)[..., 0]
    return Settings.from_unitaries(array)
