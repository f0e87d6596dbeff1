"""Files of named members (npz, .mat and JSON objects), whose names tell their layout."""

import re
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from qmlcp.errors import InputError
from qmlcp.records import arrays, randommeas
from qmlcp.records.counts import expand_counts
from qmlcp.records.formats.innsbruck import PREFIX, read_outcomes
from qmlcp.records.formats.options import LoadOptions, named
from qmlcp.records.outcomes import in_qubit_order
from qmlcp.records.record import Record
from qmlcp.records.settings import Settings

_UNITARIES = ("unitaries", "measurement_settings", "local_unitaries")
_BASES = ("bases", "recipes")
_COUNTS_MEMBERS = ("counts", "bit_order", "num_qubits", *_BASES, *_UNITARIES)
# These cannot change what an outcome means, as an unknown member such as "endian" could.
_NOTES = {
    *("metadata", "comment", "description", "name", "note", "notes", "title", "version"),
    *("backend", "backend_name", "device", "job_id", "job_ids", "date", "timestamp", "seed"),
    *("shots", "num_shots", "num_settings"),
}
_BASIS_ROW = re.compile(r'^[ \t"]*[XYZ012]+(["\t ,;]+[XYZ012]+)*["\t ,;]*$', re.I | re.M)
_BASIS_CODES = bytes.maketrans(b"XYZxyz", b"012012")


def record_from_members(members: Mapping[str, object], options: LoadOptions) -> Record:
    """Read the record in whichever layout the names belong to."""
    options = replace(options, settings=settings_from_members(members) or options.settings)
    settings = options.settings
    if "measurement_results" in members:
        return Record(randommeas.bits_from_results(members["measurement_results"]), settings)
    if options.variable in members or any(name.startswith(PREFIX) for name in members):
        return read_outcomes(members, options)
    if "counts" in members:
        return _read_counts(members, options)
    if "bits" not in members:
        present = ", ".join(map(repr, members)) or "nothing"
        raise InputError(
            f"found no shots among {present:.120}; expected counts (a list with one dictionary per "
            f"setting), bits, measurement_results, {PREFIX}*, or a name in {named('variable')}"
        )
    bits = members["bits"]
    if arrays.depth(bits) == 2 and members.keys() & _BASES:
        bits = arrays.numeric_array(bits, "bits")[:, None]
    return Record(bits, settings)


def _read_counts(members: Mapping[str, object], options: LoadOptions) -> Record:
    if unknown := members.keys() - _COUNTS_MEMBERS - _NOTES:
        raise InputError(
            f"the member {min(unknown)!r:.40} is unknown; correct it to one of "
            f"{', '.join(_COUNTS_MEMBERS[:6])}, or move it into a member named metadata"
        )
    order = members.get("bit_order", options.bit_order)
    num_qubits = members.get("num_qubits", options.num_qubits)
    counts = members["counts"]
    words, shots, width = expand_counts(counts, num_qubits, options.width, options.max_bytes)
    words = in_qubit_order(words, width, order)
    options.expect_order(order)
    return Record.from_words(words, shots, width, options.settings)


def settings_from_members(members: Mapping[str, object]) -> Settings | None:
    """The unitaries or Pauli bases among the members, if there are any."""
    found = [
        _unitaries(members[name]) if name in _UNITARIES else Settings.from_bases(members[name])
        for name in (*_UNITARIES, *_BASES)
        if members.get(name) is not None
    ]
    if not all(found[0].matches(other) for other in found[1:]):
        raise InputError("the file's unitaries and bases disagree; keep only one of them")
    return found[0] if found else None


def settings_from_array(values: object) -> Settings:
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


def _unitaries(values: object) -> Settings:
    array = arrays.numeric_array(values, "unitaries")
    if array.shape[2:] == (2, 2, 2) and array.dtype.kind != "c":
        # JSON has no complex numbers, so each entry is a pair [real, imaginary].
        array = array.astype(float, order="C").view(complex)[..., 0]
    return Settings.from_unitaries(array)
