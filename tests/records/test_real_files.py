import json

import numpy as np
import pytest
from scipy.io import loadmat

from qmlcp import load


@pytest.mark.parametrize("time", [0, 1, 3, 5])
def test_the_shots_give_the_published_purities(brydges, time):
    record = load(brydges / f"unitaries_10_T_{time}_flr_1.mat")
    assert record.bits.shape == (500, 150, 10)
    published = json.loads((brydges / "published.json").read_text())[f"{time}ms"]["purity"]
    kernel = np.ones((1, 1))
    for size in range(1, 11):
        kernel = np.kron(kernel, [[2, -1], [-1, 2]])
        outcomes = record.bits[..., :size] @ 2 ** np.arange(size)
        counts = np.array([np.bincount(row, minlength=2**size) for row in outcomes])
        pairs = (counts @ kernel * counts).sum(axis=1) - 150 * 2**size
        assert pairs.mean() / (150 * 149) == pytest.approx(published[size - 1], abs=1e-10)


def test_the_initial_state_is_neel_with_qubit_0_in_1(brydges):
    record = load(brydges / "unitaries_10_T_0_flr_1.mat")
    z = 3 * record.settings.axes[..., 2] * (1 - 2 * record.bits.mean(axis=1))
    stderr = z.std(axis=0) / np.sqrt(len(z))
    assert (abs(z.mean(axis=0) - [-1, 1] * 5) < 4 * stderr).all()


def test_the_unitaries_are_those_that_scipy_reads(brydges):
    path = brydges / "unitaries_10_T_5_flr_1.mat"
    assert np.array_equal(load(path).unitaries, loadmat(path)["unitaries"].tolist())


def test_the_csv_holds_the_same_shots_as_the_mat_file(brydges):
    mat = brydges / "unitaries_10_T_5_flr_1.mat"
    record = load(brydges / "MeasuredStates_T_5ms.csv", bit_order="q0-left", settings_file=mat)
    assert record.digest == load(mat).digest
    assert np.array_equal(record.unitaries, load(mat).unitaries)


@pytest.mark.parametrize("time", [4, 10])
def test_files_without_unitaries(brydges, time):
    path = brydges / "disorder_excerpt" / f"MeasuredStates_T_{time}ms.csv"
    record = load(path, bit_order="q0-left", num_qubits=10)
    integers = record.bits @ 2 ** np.arange(10)[::-1]
    assert np.array_equal(integers, np.loadtxt(path, delimiter=","))
    assert record.unitaries is None
