"""The fast likelihood against QuTiP's states and Qiskit's probabilities."""

from concurrent.futures import ThreadPoolExecutor
from functools import reduce

import numpy as np
import pytest
from qiskit.quantum_info import DensityMatrix, Operator

from qmlcp import fit
from qmlcp.fitting.likelihood import Likelihood
from qmlcp.fitting.parameters import Freedom, QuenchModel
from qmlcp.fitting.shots import Shots
from qmlcp.fitting.windows import Window
from qmlcp.simulation import IsingChain, Noise, XYChain, evolve
from qmlcp.simulation.quench import Quench
from tests.fitting.support import READOUT, measured
from tests.simulation.support import long_range, lopsided

STRONG = Noise(
    preparation_error=[0.1, 0, 0.03, 0.01, 0.02],
    decay_rate=20,
    flip_rate=5,
    dephasing_rate=[0, 40, 5, 9, 0],
    measurement_shrink=[0.9, 0.95, 1, 0.8, 0.99],
)
TIMES = [0, 4e-3, 1e-3]


def plain_log_likelihood(states, records):
    total = 0
    for state, record in zip(states, records, strict=True):
        matrix = DensityMatrix(state.to_qiskit())
        for unitaries, bits in zip(record.unitaries, record.bits, strict=True):
            chances = matrix.evolve(Operator(reduce(np.kron, unitaries[::-1]))).probabilities()
            total += np.log(chances[bits @ 2 ** np.arange(record.num_qubits)]).sum()
    return total


@pytest.mark.parametrize(
    ("chain", "noise", "initial"),
    [
        (long_range(5), STRONG, "neel"),
        (long_range(5), STRONG, "0r+10"),
        (lopsided(5), STRONG, "neel"),
        (
            IsingChain([200.0] * 4, 300),
            Noise(measurement_shrink=STRONG.measurement_shrink),
            "0r+10",
        ),
    ],
)
def test_the_likelihood_is_that_of_the_reference_states(chain, noise, initial):
    records = measured(chain, noise, TIMES, initial, num_settings=5, num_shots=40)
    states = evolve(chain, TIMES, noise=noise, initial=initial, engine="qutip")
    found = fit(records, TIMES, chain, noise=noise, initial=initial, free=[])
    assert found.log_likelihood == pytest.approx(plain_log_likelihood(states, records), abs=0.1)


@pytest.mark.parametrize("window", [Window(range(5), range(5)), Window(range(1, 4), range(5))])
def test_the_scores_are_the_slopes_of_the_likelihood(window):
    model = QuenchModel(Quench(long_range(5), STRONG, "neel"), max(TIMES), ["Y1"])
    names = ["scale", "exponent", "gradient", "readout[3]", "preparation[2]", "decay[0]", "Y1"]
    basis = Freedom(model, names).basis(np.zeros(len(names)))
    shots = Shots(measured(XYChain([300.0] * 4), READOUT, TIMES, num_settings=12), TIMES)
    with ThreadPoolExecutor(2) as pool:
        likelihood = Likelihood(model, shots, [window], True, pool, lambda *_: None)
        tangent = likelihood.tangent(model.nominal, basis, "")
        ends = [
            [
                likelihood.point(model.nominal + step * d, tangent.steps).log_likelihood
                for d in basis.T
            ]
            for step in (-1e-3, 1e-3)
        ]
    scores = likelihood.quadratic(tangent, tangent.point).scores.sum(axis=0)
    assert scores == pytest.approx(np.diff(ends, axis=0)[0] / 2e-3, rel=0.02, abs=25)
