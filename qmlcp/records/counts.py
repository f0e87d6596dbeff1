"""Qiskit counts, in which qubit 0 is the rightmost bit."""

from typing import Any

import numpy as np

from qmlcp.records import arrays
from qmlcp.records.settings import Settings


def expand_counts(
    counts: Any, num_qubits: int | None, settings: Settings | None
) -> tuple[np.ndarray, np.ndarray, int]:
    """The packed shots, the shots per setting and the width of one dictionary per setting."""
    rows = [
        [int(bit) for bit in reversed(key)]
        for setting in counts
        for key, count in setting.items()
        for _ in range(count)
    ]
    shots = np.array([sum(setting.values()) for setting in counts])
    return arrays.pack(np.array(rows, np.uint8)), shots, len(rows[0])
