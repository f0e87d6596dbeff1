import numpy as np
import pytest
from qiskit.quantum_info import Statevector

from qmlcp import InputError
from qmlcp.hardware import prepared_state, trotter_circuit
from qmlcp.simulation import HeisenbergChain, IsingChain, XYChain, evolve
from tests.simulation.support import lopsided
from tests.streams import fixed


@pytest.mark.parametrize("order", [1, 2, 4])
@pytest.mark.parametrize(
    ("chain", "initial"),
    [
        (XYChain.power_law(5, 420, 1.24, disorder=1, seed=fixed(1)), "neel"),
        (HeisenbergChain([500, 800, 300], [90, -200, 0, 40], anisotropy=0.7), "r+10"),
        (IsingChain([200, 300, 100], [290, -200, 0, 140], longitudinal=50), "neel"),
        (lopsided(4), "r+10"),
    ],
)
def test_the_error_against_qutip_falls_at_the_order(chain, initial, order):
    (exact,) = evolve(chain, [3e-3], engine="qutip", initial=initial)
    target = exact.to_qiskit().data

    def error(num_steps):
        circuit = trotter_circuit(chain, 3e-3, num_steps=num_steps, order=order, initial=initial)
        state = prepared_state(circuit).data
        return np.linalg.norm(state - np.vdot(target, state) * target)

    steps = {1: 32, 2: 12, 4: 4}[order]
    assert np.log2(error(steps) / error(2 * steps)) == pytest.approx(order, abs=0.15)


def test_a_coarse_circuit_conserves_the_magnetisation():
    circuit = trotter_circuit(XYChain.power_law(5, 420, 1), 0.01, num_steps=1, order=1)
    outcomes = Statevector(circuit).probabilities_dict(decimals=12)
    assert len(outcomes) > 5 and {outcome.count("1") for outcome in outcomes} == {3}


def test_no_time_leaves_the_neel_state():
    circuit = trotter_circuit(XYChain([1.0, 1.0, 1.0]), 0, num_steps=3)
    assert Statevector(circuit) == Statevector.from_label("0101") and circuit.size() == 2


@pytest.mark.parametrize(
    "bad",
    [{"order": 3}, {"num_steps": 0}, {"num_steps": 10**9}, {"time": np.nan}, {"time": [1, 2]}],
)
def test_bad_arguments_are_named(bad):
    with pytest.raises(InputError, match=next(iter(bad))):
        trotter_circuit(XYChain([1.0]), **{"time": 1, "num_steps": 1, **bad})
