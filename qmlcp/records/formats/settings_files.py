"""Settings in a file of their own, or among the members of a file of shots."""

import re
from collections.abc import Mapping

import numpy as np

from qmlcp import files
from qmlcp.errors import InputError
from qmlcp.files import Json
from qmlcp.records import arrays
from qmlcp.records.record import record_from_archive
from qmlcp.records.settings import Settings, settings_from_stored

UNITARIES = ("unitaries", "measurement_settings", "local_unitaries")
BASES = ("bases", "recipes")

_FORMAT, _VERSION = "qmlcp.settings", 1
_BASIS_ROW = re.compile(r'^[ \t"]*[XYZ012]+(["\t ,;]+[XYZ012]+)*["\t ,;]*$', re.I | re.M)
_BASIS_CODES = bytes.maketrans(b"XYZxyz", b"012012")


def write_settings(settings: Settings, path: files.PathLike) -> None:
    """Write an npz file that keeps settings of any kind, and how they were chosen."""
    files.write_archive(path, _FORMAT, _VERSION, {}, settings.stored)


def is_settings_file(archive: Mapping[str, np.ndarray]) -> bool:
    """Whether ``write_settings`` wrote this archive, whose header starts with its format."""
    return archive["header"].tobytes().startswith(f'{{"format": "{_FORMAT}"'.encode())


def read_settings(content: Json) -> Settings:
    """The settings in text, in an array without a name, or among named members."""
    if isinstance(content, str):
        return _from_text(content)
    if not isinstance(content, dict):
        return Settings.from_bases(content) if arrays.depth(content) <= 2 else _unitaries(content)
    if not files.is_archive(content):
        settings = settings_from_members(content)
    elif is_settings_file(content):
        files.archive_header(content, _FORMAT, _VERSION)
        settings = settings_from_stored(content)
    else:
        settings = record_from_archive(content).settings
    if settings is None:
        raise InputError("found no settings: expected an array named unitaries or bases")
    return settings


def settings_from_members(members: Mapping[str, Json]) -> Settings | None:
    """The unitaries or Pauli bases among the members, if there are any."""
    found = [
        _unitaries(members[name]) if name in UNITARIES else Settings.from_bases(members[name])
        for name in (*UNITARIES, *BASES)
        if members.get(name) is not None
    ]
    if not all(found[0].matches(other) for other in found[1:]):
        raise InputError("the file's unitaries and bases disagree; keep only one of them")
    return found[0] if found else None


def _from_text(text: str) -> Settings:
    """Pauli settings from a row of X, Y, Z or 0, 1, 2 per setting, below any title."""
    if re.search(r"theta\W+phi", text[:100]):
        raise InputError("angles are not read; give the .npz file that was written beside them")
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
