"""Large records are worked through in blocks."""

import tracemalloc

import numpy as np
import pytest
from qiskit.quantum_info import SparsePauliOp

import qmlcp
from qmlcp import Record


def peak_megabytes(job):
    tracemalloc.start()
    try:
        job()
        return tracemalloc.get_traced_memory()[1] / 2**20
    finally:
        tracemalloc.stop()


def test_all_purities_need_no_table_of_every_setting():
    # The whole table would take 310 MB.
    record = Record(np.random.default_rng(0).integers(2, size=(40_000, 4, 10), dtype=np.uint8))
    assert peak_megabytes(lambda: qmlcp.purities(record, "all")) < 150


@pytest.mark.parametrize("num_shots", [1, 2])
def test_many_strings_need_no_table_of_every_snapshot(num_shots):
    # The whole table would take 760 MB.
    rng = np.random.default_rng(0)
    record = Record.from_paulis(
        rng.integers(2, size=(100_000, num_shots, 50), dtype=np.uint8),
        rng.integers(3, size=(100_000, 50), dtype=np.uint8),
    )
    terms = [("XZ", rng.choice(50, 2, replace=False), 1) for _ in range(1000)]
    operators = list(SparsePauliOp.from_sparse_list(terms, 50))
    assert peak_megabytes(lambda: qmlcp.expectation(record, operators)) < 100
