"""The trapped-ion data of Brydges et al."""

import json

import numpy as np
import pytest

import qmlcp
from qmlcp.simulation import XYChain, evolve


def load(brydges, time):
    return qmlcp.load(brydges / f"unitaries_10_T_{time}_flr_1.mat")


def noiseless(brydges, time):
    couplings = json.loads((brydges / "theory.json").read_text())["couplings"]
    return evolve(XYChain(np.array(couplings)), [time / 1000])[0]


@pytest.mark.parametrize("time", [0, 1, 3, 5])
def test_the_published_purities_entropies_and_errors(brydges, time):
    published = json.loads((brydges / "published.json").read_text())[f"{time}ms"]
    record = load(brydges, time)
    for name, estimator in [("purity", qmlcp.purities), ("entropy", qmlcp.renyi_entropies)]:
        result = estimator(record, "prefixes")
        assert result.value == pytest.approx(published[name], abs=1e-6)
        assert result.stderr == pytest.approx(published[f"{name}_stderr"], abs=1e-6)
        assert result.resolved.all()


@pytest.mark.parametrize(
    ("time", "expected"),
    [(0, (0.685, 0.064)), (1, (0.742, 0.035)), (3, (0.679, 0.020)), (5, (0.627, 0.017))],
)
def test_the_fidelity_to_the_noiseless_state(brydges, time, expected):
    result = qmlcp.fidelity(load(brydges, time), noiseless(brydges, time))
    assert (result.value, result.stderr) == pytest.approx(expected, abs=5e-4)


def test_theory_cuts_the_variance_of_small_purities(brydges):
    record, subsystems = load(brydges, 1), [[0], [0, 1], [0, 1, 2]]
    raw = qmlcp.purities(record, subsystems)
    common = qmlcp.purities(record, subsystems, theory=noiseless(brydges, 1))
    cuts = (raw.stderr / common.stderr) ** 2
    assert cuts.min() >= 2.5 and cuts.max() >= 3.6
    assert (abs(common.value - raw.value) < 3 * raw.stderr).all()
