import numpy as np
import pytest
from qiskit import QuantumCircuit, transpile
from qiskit.circuit import Parameter
from qiskit.primitives import BaseEstimatorV2, StatevectorEstimator
from qiskit.quantum_info import SparseObservable, SparsePauliOp

from qmlcp import InputError
from qmlcp.hardware import Estimator, estimator, get_backend

ENERGY = SparsePauliOp(["IZZ", "XXI", "IYX", "ZII", "III"], [2, -1, 0.5, 0.3, 7])


def ansatz():
    circuit = QuantumCircuit(3)
    circuit.ry(Parameter("a"), 0), circuit.cx(0, 2), circuit.rx(Parameter("b"), 1), circuit.h(2)
    return circuit


def test_pubs_broadcast_as_in_qiskit_and_each_operator_is_scheduled_once(monkeypatch):
    calls, original = [], estimator.schedule_observables
    monkeypatch.setattr(
        estimator, "schedule_observables", lambda *args: calls.append(args) or original(*args)
    )
    values = np.array([[0.3, 1.2], [2.0, -0.7]])
    pubs = [
        (ansatz(), [[ENERGY], ["IYI"], ["III"]], values),
        (ansatz(), ENERGY, values[0], 0.05),
        (ansatz(), [ENERGY, SparseObservable("0I1")], values),
        (ansatz(), "III", values),
    ]
    ours = Estimator(seed=1)
    assert isinstance(ours, BaseEstimatorV2)
    results = ours.run(pubs, precision=0.02).result()
    pubs[2][1][1] = SparsePauliOp.from_sparse_observable(pubs[2][1][1])
    exact = StatevectorEstimator().run([pub[:3] for pub in pubs]).result()
    for found, expected in zip(results, exact, strict=True):
        assert found.data.evs.shape == found.data.stds.shape == expected.data.evs.shape
        assert (abs(found.data.evs - expected.data.evs) <= 4.5 * found.data.stds + 1e-12).all()
        assert found.data.stds.max() < 1.2 * found.metadata["target_precision"]
    assert results[1].data.stds > 0.035
    assert len(calls) == 3


def test_the_stds_are_the_scatter():
    values = np.tile([0.9, 0.4], (40, 1))
    data = Estimator(depth=1, seed=2).run([(ansatz(), ENERGY, values, 0.05)]).result()[0].data
    exact = StatevectorEstimator().run([(ansatz(), ENERGY, values[0])]).result()[0].data.evs
    scores = (data.evs - exact) / data.stds
    assert abs(scores.mean()) < 4 / np.sqrt(40)
    assert 0.55 < scores.std() < 1.45


def test_a_transpiled_circuit_is_measured_on_its_own_qubits_and_calibrated():
    backend, circuit = get_backend("fake_manila"), QuantumCircuit(2)
    circuit.x(0), circuit.h(1)
    compiled = transpile(circuit, backend, initial_layout=[2, 0])
    observable = SparsePauliOp(["IZ", "XI"], [1, -2]).apply_layout(compiled.layout)
    ours = Estimator(backend, guess="+1", seed=1)
    data = ours.run([(compiled, observable)], precision=0.01).result()[0].data
    assert abs(data.evs + 3) < 0.005 + 4 * data.stds < 0.07
    with pytest.raises(InputError, match="apply_layout"):
        ours.run([(compiled, "ZIIII")]).result()


def test_a_precision_out_of_reach_is_refused_after_the_pilot():
    pub = ansatz(), ENERGY, [1, 1]
    with pytest.raises(InputError, match="max_shots is 10,000"):
        Estimator(max_shots=10_000).run([pub], precision=1e-3).result()
    with pytest.raises(InputError, match="precision must be"):
        Estimator().run([pub], precision=0)
    with pytest.raises(InputError, match=r"no options=.*default_precision"):
        Estimator(options={"default_precision": 0.1})
