"""Whether a record's readout can be corrected, and what to warn of before its figures."""

from collections.abc import Iterator

from qmlcp.errors import InputError
from qmlcp.estimators.calibration import fit_readout
from qmlcp.records import Record


def usable_calibration(record: Record, raw: bool) -> tuple[bool, list[str]]:
    """Whether to correct readout errors, and a warning if the record's calibration is no use."""
    if raw or record.calibration is None:
        return False, []
    try:
        fit_readout(True, record, list(range(record.num_qubits)))
    except InputError as error:
        return False, [f"Readout errors are not corrected: {error}."]
    return True, []


def provenance_warnings(record: Record) -> Iterator[str]:
    """What a record's own provenance says against taking it at face value."""
    if record.provenance.get("unfinished_jobs"):
        yield "The run is unfinished: this record holds only the jobs that had ended."
