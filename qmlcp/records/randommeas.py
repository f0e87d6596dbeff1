"""The arrays of RandomMeas.jl, which stores 1 for the first basis state and 2 for the second."""

import numpy as np

from qmlcp.errors import InputError
from qmlcp.records import arrays


def bits_from_results(results: object) -> np.ndarray:
    """The bits in ``measurement_results``, shaped (settings, shots, qubits)."""
    array = arrays.numeric_array(results, "measurement_results")
    if (wrong := (array != 1) & (array != 2)).any():
        raise InputError(
            "RandomMeas.jl's measurement_results must be 1 for |0> or 2 for |1>, got "
            f"{array[wrong][0]}; store 0s and 1s under the name bits"
        )
    return array == 2


def group_members(bits: np.ndarray, unitaries: np.ndarray | None) -> dict[str, np.ndarray]:
    """What RandomMeas.jl's ``import_MeasurementGroup`` reads."""
    members = dict(zip(("NU", "NM", "N"), map(np.array, bits.shape), strict=True))
    members["measurement_results"] = np.add(bits, 1, dtype=np.int64)
    return members if unitaries is None else members | {"measurement_settings": unitaries}
