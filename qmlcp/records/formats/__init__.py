"""Reading records from files. A file's content tells its format."""

import json
import mimetypes
import re
import stat
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np

from qmlcp import files
from qmlcp.errors import InputError
from qmlcp.files import Json
from qmlcp.progress import task
from qmlcp.records import arrays
from qmlcp.records.formats.count_layouts import read_counts
from qmlcp.records.formats.found import Found, stated_date
from qmlcp.records.formats.hkp import read_hkp
from qmlcp.records.formats.ibm import read_ibm
from qmlcp.records.formats.matfile import read_variables
from qmlcp.records.formats.members import read_members
from qmlcp.records.formats.options import Clbits, LoadOptions, named
from qmlcp.records.formats.settings_files import is_settings_file, read_settings
from qmlcp.records.formats.spreadsheet import read_csv
from qmlcp.records.record import Record, record_from_archive
from qmlcp.records.settings import Settings

_FORMATS = "shots are read from npz, npy and .mat files, and from JSON and CSV in UTF-8"
_A_CIRCUIT = (
    "this is a circuit, and holds no shots; measure it first (qmlcp measure), or give it as the "
    "target of a record"
)


@task("Reading")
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
    clbits: Clbits | None = None,
    max_bytes: int = files.MAX_BYTES,
) -> Record:
    """Read a record from qmlcp's npz format or from another tool's file.

    The others are counts and providers' results in JSON, the Innsbruck .mat layout, CSV with a row
    per setting, Huang-Kueng-Preskill text, and the arrays of RandomMeas.jl, PennyLane and mitiq.
    An option is needed only where the file does not tell, and the error then names it.

    Args:
        path: the file.
        bit_order: "q0-left" if qubit 0 is the leftmost, most significant bit of an outcome,
            "q0-right" if it is the rightmost, as in Qiskit.
        num_qubits: the number of bits in an outcome.
        settings_file: a separate file with the unitaries or Pauli bases.
        cells: "integers" or "bits", for a CSV file whose cells could be either.
        header: whether a CSV file's first row of numbers only names the columns.
        index_column: whether a CSV file's first column only labels the rows.
        variable: the variable with the shots, in a .mat file that has several.
        clbits: the classical bits that hold qubit 0, 1, ..., or the names of their registers.
        max_bytes: a lower limit than 1 GiB on the inflated file, and on the shots.

    Raises:
        InputError: if the file is damaged, foreign, ambiguous or too large.
        OSError: if it is missing or cannot be opened.
    """
    options = LoadOptions(
        bit_order, num_qubits, cells, header, index_column, variable, clbits, max_bytes
    )
    if settings_file is not None:
        with files.naming(settings_file):
            settings = read_settings(_content(Path(settings_file), max_bytes))
        options = replace(options, settings=settings)
    with files.naming(path):
        content = _content(Path(path), max_bytes)
        if isinstance(content, dict) and files.is_archive(content):
            record = _checked_record(_own(content, options), options)
        else:
            record = _checked_record(_foreign(content, options), options)
            record.provenance |= {"file": Path(path).name} | stated_date(content)
    given = options.given | ({"settings_file": Path(settings_file).name} if settings_file else {})
    if given:
        record.provenance["read_with"] = record.provenance.get("read_with", {}) | given
    record.file = Path(path).name
    return record


def _own(archive: dict[str, np.ndarray], options: LoadOptions) -> Found:
    if is_settings_file(archive):
        raise InputError(f"it holds settings and no shots; give it as {named('settings_file')}")
    if options.clbits is not None:
        raise InputError(f"a record has only qubits; leave out {named('clbits')}")
    record = record_from_archive(archive)
    return Found(record, record.settings)


def _checked_record(found: Found, options: LoadOptions) -> Record:
    """The chosen bits with their settings, unless the options contradict the file."""
    width = found.shots.num_qubits
    arrays.check_shots(found.shots.total_shots, width, options.max_bytes)
    if options.num_qubits not in (None, width):
        raise InputError(
            f"it has {width} qubits, but {named('num_qubits')} is {options.num_qubits}"
        )
    if found.settings and options.settings and not found.settings.matches(options.settings):
        raise InputError(f"the file's own settings differ from those in {named('settings_file')}")
    record = found.chosen(options.clbits)
    # Another tool's file cannot tell how its settings were chosen, but qmlcp's own files can.
    settings = record.settings or options.settings or found.settings
    if settings and settings.shape[1] < record.num_qubits:
        raise InputError(
            f"the settings cover {settings.shape[1]} qubits, but {found.contents}; name those "
            f"that they measure in {named('clbits')}"
        )
    return record.replace(unitaries=settings)


def _content(path: Path, max_bytes: int) -> Json:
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
    if magic.startswith(b"QISKIT"):
        raise InputError(_A_CIRCUIT)
    if (mimetypes.guess_type(path)[0] or "").startswith(("image/", "application/pdf")):
        raise InputError(f"this is a picture or a page, and holds no shots; {_FORMATS}")
    if suffix in (".npz", ".npy", ".mat"):
        raise InputError(f"truncated, or not a {suffix} file: it does not start like one")
    # Outcomes are ASCII, so another encoding can only garble a title.
    text = path.read_text(encoding="utf-8-sig", errors="replace")
    if "\0" in text:
        raise InputError(f"not UTF-8 text, nor any other file of shots; {_FORMATS}")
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


def _foreign(content: Json, options: LoadOptions) -> Found:
    if isinstance(content, str):
        if re.search(r"^OPENQASM \d", content[:1000], re.MULTILINE):
            raise InputError(_A_CIRCUIT)
        return read_hkp(content, options) or Found(read_csv(content, options))
    if isinstance(content, np.ndarray) and content.dtype.kind == "U" and content.ndim == 2:
        content = content.tolist()
    if isinstance(content, np.ndarray):
        # Without a 2 among the recipes, the array could be two settings of bits.
        if content.ndim != 3 or len(content) != 2 or not np.any(content[1] == 2):
            raise InputError(
                "an array without a name must be PennyLane's (2, shots, qubits) bits and recipes, "
                f"got shape {content.shape}; save (settings, shots, qubits) bits with "
                "numpy.savez(path, bits=bits), or (settings, shots) integers as CSV"
            )
        return Found(Record(content[0, :, None]), Settings.from_bases(content[1]))
    found = read_ibm(content, options) or read_counts(content, options)
    return found or read_members(content, options)
