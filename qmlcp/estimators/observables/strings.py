"""The outcomes of Pauli strings in settings that measure each one wholly or not at all."""

import numpy as np

from qmlcp.estimators.observables import kernels
from qmlcp.estimators.readout import Spins
from qmlcp.records import Record
from qmlcp.records.pauli_strings import Strings

RAW_SPINS = np.zeros((0, 2))
"""What the kernels take for +1 and -1."""


def string_sums(record: Record, strings: Strings, spins: Spins) -> np.ndarray:
    """(2, strings): how many shots measure each string, and the sum of their outcomes."""
    assert record.settings is not None
    if spins is None and record.total_shots == len(record) and record.bases is not None:
        layout = np.ascontiguousarray(record.bases), strings.starts, strings.factors
        shots, odd = kernels.snapshot_counts(record.words, *layout)
        return np.array([shots, shots - 2 * odd])
    sums = np.zeros((2, len(strings.owners)))
    for found in record.settings.readings(strings):
        kernels.reading_sums(record.words, record.offsets, found, _table(spins), sums)
    return sums


def string_powers(
    record: Record,
    strings: Strings,
    spins: Spins,
    weights: np.ndarray,
    centres: np.ndarray,
    *,
    by_shots: bool,
) -> np.ndarray:
    """(3, observables): sums of the first three powers of each shot's or each setting's value.

    That value is the sum of ``weights * (outcome - centres)`` over the strings that it measures.
    """
    assert record.settings is not None
    sums = np.zeros((3, len(strings.constants)))
    terms = _table(spins), strings.owners, weights, centres, by_shots
    for found in record.settings.readings(strings):
        kernels.reading_powers(record.words, record.offsets, found, *terms, sums)
    return sums


def _table(spins: Spins) -> np.ndarray:
    return RAW_SPINS if spins is None else spins
