"""Reading records from files."""

from pathlib import Path

from qmlcp import files
from qmlcp.records.formats.matlab import read_matlab
from qmlcp.records.record import Record, record_from_archive


def load(path: files.PathLike, **options: object) -> Record:
    """Read a record from qmlcp's npz format or a lab's .mat file."""
    with files.naming(path):
        if Path(path).suffix.lower() == ".mat":
            return read_matlab(Path(path))
        return record_from_archive(files.read_arrays(path))
