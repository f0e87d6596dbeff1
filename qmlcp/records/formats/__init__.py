"""Reading records from files. A file's content tells its format."""

import json
import re
import stat
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np

from qmlcp import files
from qmlcp.errors import InputError
from qmlcp.records import arrays
from qmlcp.records.formats import members
from qmlcp.records.formats.hkp import read_hkp
from qmlcp.records.formats.matfile import read_variables
from qmlcp.records.formats.options import LoadOptions, named
from qmlcp.records.formats.spreadsheet import read_csv
from qmlcp.records.record import Record, record_from_archive
from qmlcp.records.settings import Settings

_Content = dict[str, np.ndarray] | np.ndarray | list[object] | str


def load(
    path: files.PathLike,
    *,
    bit_order: str | None = None,
    num_qubits: int | None = None,
    settings_file: files.PathLike | None = None,
    cells: str | None = None,
    header: bool | None = None,
    index_column: bool | None = None,
    variable: str | None = None,
    max_bytes: int = files.MAX_BYTES,
) -> Record:
    """Read a record from qmlcp's npz format or from another tool's file.

    The others are Qiskit counts in JSON, the Innsbruck .mat layout, CSV with a row per setting,
    Huang-Kueng-Preskill text, RandomMeas.jl's npz and PennyLane's bits and recipes. An option is
    needed only where the file does not tell, and the error then names it.

    Args:
        path: the file.
        bit_order: "q0-left" if qubit 0 is the leftmost, most significant bit of an outcome,
            "q0-right" if it is the rightmost, as in Qiskit.
        num_qubits: the number of qubits.
        settings_file: a separate file with the unitaries or Pauli bases.
        cells: "integers" or "bits", for a CSV file whose cells could be either.
        header: whether a CSV file's first row of numbers only names the columns.
        index_column: whether a CSV file's first column only labels the rows.
        variable: the variable with the shots, in a .mat file that has several.
        max_bytes: a lower limit than 1 GiB on the inflated file, and on the shots.

    Raises:
        InputError: if the file is damaged, foreign, ambiguous or too large.
        OSError: if it is missing or cannot be opened.
    """
    options = LoadOptions(bit_order, num_qubits, cells, header, index_column, variable, max_bytes)
    if settings_file is not None:
        with files.naming(settings_file):
            options = replace(options, settings=_settings(_content(Path(settings_file), max_bytes)))
    with files.naming(path):
        content = _content(Path(path), max_bytes)
        if isinstance(content, dict) and files.is_archive(content):
            record = record_from_archive(content)
        else:
            record = _foreign_record(content, options)
            record.provenance["file"] = Path(path).name
        arrays.check_shots(record.total_shots, record.num_qubits, max_bytes)
        if num_qubits not in (None, record.num_qubits):
            option = named("num_qubits")
            raise InputError(f"it has {record.num_qubits} qubits, but {option} is {num_qubits}")
        record = record if options.settings is None else _with_settings(record, options.settings)
    record.file = Path(path).name
    return record


def _with_settings(record: Record, settings: Settings) -> Record:
    if record.settings is None:
        return record.replace(unitaries=settings)
    if not record.settings.matches(settings):
        raise InputError(f"the file's own settings differ from those in {named('settings_file')}")
    return record


def _content(path: Path, max_bytes: int) -> _Content:
    """What the file holds: named members, an array, a JSON list, or other text."""
    status = path.stat()
    if not stat.S_ISREG(status.st_mode):
        raise InputError("expected a file, got a folder, pipe or device")
    files.check_size(status.st_size, "the file", max_bytes)
    with path.open("rb") as file:
        magic = file.read(128)
    suffix = path.suffix.lower()
    if magic.startswith(b"PK\x03\x04"):
        zipped = files.read_arrays(path, max_bytes)
        if "[Content_Types].xml" in zipped or "mimetype" in zipped:
            raise InputError("spreadsheets and documents are not read; save the sheet as CSV")
        return zipped
    if magic.startswith(np.lib.format.MAGIC_PREFIX):
        return files.read_array(path)
    if magic.startswith((b"MATLAB 5.0", b"MATLAB 7.3")):
        return read_variables(path, max_bytes)
    if suffix in (".npz", ".npy", ".mat"):
        raise InputError(f"truncated, or not a {suffix} file: it does not start like one")
    # Outcomes are ASCII, so another encoding can only garble a title.
    text = path.read_text(encoding="utf-8-sig", errors="replace")
    if "\0" in text:
        raise InputError("not UTF-8 text, nor an npz, npy or .mat file; save it as one of those")
    if not text or text.isspace():
        raise InputError("the file is empty")
    if suffix == ".json" or (suffix != ".csv" and text[:100].lstrip().startswith(("[", "{"))):
        try:
            content = json.loads(text, object_pairs_hook=_without_repeats)
        except (ValueError, RecursionError) as error:
            raise InputError(f"truncated or invalid JSON: {error}") from error
        if not isinstance(content, list | dict):
            raise InputError("the JSON must be a list or an object, got a single value")
        return content
    return text


def _without_repeats(pairs: list[tuple[str, object]]) -> dict[str, object]:
    """A JSON object, in which the first value of a repeated key would be lost."""
    if len(unique := dict(pairs)) < len(pairs):
        ((key, _),) = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"the key {key!r:.40} appears twice in one object")
    return unique


def _foreign_record(content: _Content, options: LoadOptions) -> Record:
    if isinstance(content, str):
        if re.search(r"^OPENQASM \d", content[:1000], re.MULTILINE):
            raise InputError(
                "this is a circuit, and holds no shots; measure it first (qmlcp measure), or give "
                "it as the target of a record"
            )
        return read_hkp(content, options) or read_csv(content, options)
    if isinstance(content, np.ndarray):
        # Without a 2 among the recipes, the array could be two settings of bits.
        if content.ndim != 3 or len(content) != 2 or not np.any(content[1] == 2):
            raise InputError(
                "an array without a name must be PennyLane's (2, shots, qubits) bits and recipes, "
                f"got shape {content.shape}; save (settings, shots, qubits) bits with "
                "numpy.savez(path, bits=bits), or (settings, shots) integers as CSV"
            )
        return Record.from_paulis(*content)
    named_members = {"counts": content} if isinstance(content, list) else content
    return members.record_from_members(named_members, options)


def _settings(content: _Content) -> Settings:
    if isinstance(content, str):
        return members.settings_from_text(content)
    if not isinstance(content, dict):
        return members.settings_from_array(content)
    settings = members.settings_from_members(content)
    if settings is None:
        raise InputError("found no settings: expected an array named unitaries or bases")
    return settings
