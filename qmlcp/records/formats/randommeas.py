"""The npz files of RandomMeas.jl, which stores 1 for the first basis state and 2 for the second."""

from typing import Any

import numpy as np

from qmlcp import files
from qmlcp.errors import InputError
from qmlcp.records import arrays
from qmlcp.records.record import Record
from qmlcp.records.settings import Settings


def read_randommeas(results: Any, settings: Settings | None) -> Record:
    """Read ``measurement_results``, shaped (settings, shots, qubits)."""
    array = arrays.numeric_array(results, "measurement_results")
    bits = array == 2
    wrong = ~(bits | (array == 1))
    if wrong.any():
        raise InputError(
            "RandomMeas.jl's measurement_results must be 1 for |0> or 2 for |1>, got "
            f"{array[wrong][0]}; store 0s and 1s under the name bits"
        )
    return Record(bits, settings)


def write_randommeas(record: Record, path: files.PathLike) -> None:
    """Write what RandomMeas.jl's ``import_MeasurementGroup`` reads."""
    low, high = record.shots.min(), record.shots.max()
    if low != high:
        raise InputError(
            f"RandomMeas.jl needs the same shots in every setting, but there are {low} to {high}"
        )
    bytes_per_qubit = 8 * record.total_shots + (0 if record.settings is None else 64 * len(record))
    files.check_size(record.num_qubits * bytes_per_qubit, "the file")
    members: dict[str, Any] = {"N": record.num_qubits, "NU": len(record), "NM": low}
    members["measurement_results"] = np.add(record.bits, 1, dtype=np.int64)
    if record.unitaries is not None:
        members["measurement_settings"] = record.unitaries
    files.write_arrays(path, {name: np.asarray(value) for name, value in members.items()})
