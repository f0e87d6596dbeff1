"""The arrays of RandomMeas.jl, which stores 1 for |0>. For |1> it stores 0, or 2 before v0.3."""

import numpy as np

from qmlcp.errors import InputError
from qmlcp.records import arrays


def bits_from_results(results: object) -> np.ndarray:
    """The bits in ``measurement_results``, shaped (settings, shots, qubits)."""
    array = arrays.numeric_array(results, "measurement_results")
    bits = array != 1
    if (others := np.unique(array[bits]).tolist()) not in ([], [0], [2]):
        raise InputError(
            "RandomMeas.jl's measurement_results must be 1 for |0>, and either 0 or 2 for |1>, "
            f"got {others!s:.40} beside 1"
        )
    return bits


def group_members(bits: np.ndarray, unitaries: np.ndarray | None) -> dict[str, np.ndarray]:
    """What RandomMeas.jl's ``import_MeasurementGroup`` reads."""
    members = dict(zip(("NU", "NM", "N"), map(np.array, bits.shape), strict=True))
    members["measurement_results"] = np.subtract(1, bits, dtype=np.int64)
    return members if unitaries is None else members | {"measurement_settings": unitaries}
