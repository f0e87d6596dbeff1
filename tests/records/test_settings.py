import numpy as np
import pytest
from scipy import stats

from qmlcp.records import PAULIS, Settings
from tests.records.samples import refused


def measured_operators(settings):
    return settings.unitaries.conj().swapaxes(-1, -2) @ PAULIS[3] @ settings.unitaries


def test_bases_0_1_2_measure_x_y_z():
    settings = Settings.from_bases([[0, 1, 2]])
    assert np.allclose(measured_operators(settings)[0], PAULIS[1:])
    assert np.allclose(settings.unitaries[0, 1] @ [1, 1j], [np.sqrt(2), 0])


def test_axes_are_the_measured_directions():
    settings = Settings.draw("cue", 5, 2, seed=0)
    assert np.allclose(np.tensordot(settings.axes, PAULIS[1:], 1), measured_operators(settings))


def test_cue_axes_are_uniform_on_the_sphere():
    axes = Settings.draw("cue", 2000, 2, seed=0).axes.reshape(-1, 3)
    for component in axes.T:
        assert stats.kstest(component, stats.uniform(-1, 2).cdf).pvalue > 1e-5


def test_pauli_unitaries_are_recognised_up_to_phases_but_not_signs():
    pauli = Settings.draw("pauli", 6, 2, seed=0)
    rephased = Settings.from_unitaries(np.diag([1j, -1]) @ pauli.unitaries)
    assert np.array_equal(rephased.bases, pauli.bases)
    flipped = Settings.from_unitaries(PAULIS[1] @ pauli.unitaries)
    assert flipped.bases is None
    assert not flipped.matches(pauli)


def test_matching_allows_rounding_only():
    settings = Settings.draw("cue", 6, 2, seed=0)
    assert settings.matches(Settings.from_unitaries(settings.unitaries.astype(np.complex64)))
    assert not settings.matches(settings[::-1])
    assert not settings.matches(settings[:3])


def test_selection():
    settings = Settings.draw("cue", 6, 3, seed=0)
    assert settings[2].shape == (1, 3)
    assert np.array_equal(settings[:, [2, 0]].unitaries, settings.unitaries[:, [2, 0]])


@pytest.mark.parametrize("matrix", [[[1, 1], [0, 1]], [[1, 1], [0, 0]], [[np.nan, 0], [0, 1]]])
def test_matrices_must_be_unitary(matrix):
    with refused("setting 0, qubit 1", "not unitary"):
        Settings.from_unitaries([[np.eye(2), matrix]])


def test_bad_draws_are_refused():
    with refused("'haar'"):
        Settings.draw("haar", 1, 1)
    with refused("limit"):
        Settings.draw("cue", 10**9, 10)
