import numpy as np
import pytest
from qiskit.quantum_info import random_statevector

from qmlcp import Record
from qmlcp.estimators import as_target
from qmlcp.estimators.fidelities.vector_shadows import vector_rows
from qmlcp.estimators.pairs.hamming import SpinShots
from qmlcp.estimators.readout import spin_matrices
from qmlcp.records import Settings


def slow_rows(record, target, spins):
    """The sum over subsets B of 3^|B| times both mean products of spins, over 2^N."""
    qubits, shots = range(record.num_qubits), SpinShots(record)
    exact = target.spin_means(qubits)(record.settings.axes)
    means = shots.means(shots.outcomes(qubits), slice(0, len(record)), spin_matrices(spins, qubits))
    weights = 3.0 ** np.bitwise_count(np.arange(len(exact))) / len(exact)
    return np.c_[weights @ (exact * means), weights @ exact**2]


@pytest.mark.parametrize(("size", "ensemble"), [(14, "cue"), (15, "clifford"), (16, "cue")])
def test_the_rows_match_the_slow_twin_for_a_record_and_its_parts(size, ensemble):
    rng, target = np.random.default_rng(0), as_target(random_statevector(2**size, seed=1))
    record = Record(rng.integers(2, size=(3, 8, size)), Settings.draw(ensemble, 3, size, rng))
    early, late = (record.keep_shots(side) for side in (record.places < 0.5, record.places > 0.5))
    for spins in None, [1, -1] + 0.1 * rng.random((size, 2)):
        for part in early, record, late[1:]:
            expected = slow_rows(part, target, spins)
            assert vector_rows(part, target, spins) == pytest.approx(expected, abs=1e-3)
