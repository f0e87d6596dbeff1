import numpy as np
import pytest
from qiskit import QuantumCircuit
from qiskit.primitives import StatevectorSampler
from qiskit.providers.fake_provider import GenericBackendV2
from qiskit.quantum_info import Statevector, state_fidelity

from qmlcp import InputError
from qmlcp.hardware import amplitudes, measure, prepared_state
from tests.hardware.support import born_p_value


def sector_state(seed):
    """Two ones among five qubits, with the rounding errors that an eigensolver leaves."""
    rng, inside = np.random.default_rng(seed), np.bitwise_count(np.arange(32)) == 2
    vector = rng.normal(size=32) * np.where(inside, 10 ** (-3 * rng.random(32)), 1e-10)
    return vector / np.linalg.norm(vector)


def written(vector, how):
    circuit = QuantumCircuit(5)
    (circuit.prepare_state if how == "prepare_state" else circuit.initialize)(vector)
    if how != "nested":
        return circuit
    outer = QuantumCircuit(5)
    outer.h(range(5))
    outer.append(circuit.reverse_bits().to_instruction(), [4, 3, 2, 1, 0])
    return outer


@pytest.mark.parametrize(
    "backend", [None, StatevectorSampler(), GenericBackendV2(5, noise_info=False)]
)
@pytest.mark.parametrize("how", ["initialize", "prepare_state", "nested"])
def test_the_amplitudes_given_are_the_state_prepared(how, backend):
    for vector in sector_state(0), sector_state(1) * np.exp(1j * np.arange(32)):
        state = prepared_state(written(vector, how), backend)
        assert state_fidelity(state, vector) == pytest.approx(1, abs=1e-7)


def test_a_sampler_measures_those_amplitudes():
    vector = sector_state(0)
    record = measure(
        written(vector, "initialize"), engine="sampler", num_settings=5, num_shots=500, seed=1
    )
    assert born_p_value(record, vector) > 1e-5


def test_a_preparation_on_used_qubits_stays_the_gate_that_it_is():
    circuit = QuantumCircuit(2)
    circuit.h(0)
    circuit.prepare_state([0.5, 0.5j, -0.5, 0.5])
    assert state_fidelity(prepared_state(circuit), Statevector(circuit)) == pytest.approx(1)


def test_gates_that_miss_the_state_are_refused(monkeypatch):
    monkeypatch.setattr(amplitudes, "synthesised", lambda operation: QuantumCircuit(5))
    with pytest.raises(InputError, match="fidelity of only"):
        prepared_state(written(sector_state(0), "initialize"), "ion_trap")
