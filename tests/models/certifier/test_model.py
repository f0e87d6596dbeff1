"""The shipped models, on states simulated here."""

import numpy as np
import pytest
import safetensors.torch
import torch
from qiskit import QuantumCircuit

import qmlcp
from qmlcp import Estimate, InputError, Record
from qmlcp.models.certifier import guard
from qmlcp.models.prediction import SHIPPED
from qmlcp.simulation import HeisenbergChain, Noise, XYChain, evolve

CHAIN = XYChain.power_law(10, 400, 1.15)
FIELDS = np.random.default_rng(0).uniform(-1200, 1200, 10)


@pytest.fixture(scope="module")
def model():
    return qmlcp.load_model("xy10")


@pytest.fixture(scope="module")
def state():
    return quench(CHAIN, 1)


def quench(chain, noise_scale, time=0.003):
    noise = Noise(
        preparation_error=0.005,
        flip_rate=0.7 * noise_scale,
        decay_rate=0.67 * noise_scale,
        measurement_shrink=0.98,
    )
    return evolve(chain, [time], noise=noise, tolerance=0.01)[0]


def entropies(state):
    return -np.log2(state.prefix_overlaps(state))


@pytest.mark.parametrize("ensemble", ["cue", "pauli"])
@pytest.mark.parametrize(("noise_scale", "other_scale"), [(0, 14), (14, 0)])
def test_it_measures_the_noise_from_a_few_settings(model, ensemble, noise_scale, other_scale):
    state = quench(CHAIN, noise_scale)
    record = state.measure(num_settings=64, num_shots=150, ensemble=ensemble, seed=1)
    prediction = model.predict(record)
    low, high = prediction.entropy.interval(0.99)
    assert (low < entropies(state)).all() and (entropies(state) < high).all()
    assert not low[-1] < entropies(quench(CHAIN, other_scale))[-1] < high[-1]
    assert prediction.probabilities["clean"] > 0.9
    np.testing.assert_allclose(prediction.purity.interval(0.99), [2**-high, 2**-low])


def test_it_finds_an_ideal_simulator_pure(model):
    (state,) = evolve(CHAIN, [0.002])
    entropy = model.predict(state.measure(num_settings=200, num_shots=150, seed=1)).entropy
    assert entropy.interval(0.95)[0][-1] <= 0


def test_it_identifies_disorder_without_unitaries(model):
    state = quench(XYChain(CHAIN.couplings, FIELDS), 1, 0.006)
    record = state.measure(num_settings=16, num_shots=150, seed=1).replace(unitaries=None)
    assert model.predict(record).probabilities["disordered"] > 0.9


def test_it_pools_unequal_shots_in_any_order(model, state):
    record = state.measure(num_settings=40, num_shots=200, seed=2)
    bits = [rows[: 1 + 5 * index] for index, rows in enumerate(record.bits)]
    record = Record(bits, record.unitaries)
    forward, backward = (model.predict(r).entropy for r in (record, record[::-1]))
    np.testing.assert_allclose(forward.value, backward.value, atol=1e-4)
    assert (abs(forward.value - entropies(state)) < 4 * forward.stderr).all()


@pytest.mark.parametrize(("num_settings", "num_shots"), [(1, 1), (1, 5000), (3000, 1), (700, 20)])
def test_it_reads_records_of_any_size(model, state, num_settings, num_shots):
    record = state.measure(num_settings=num_settings, num_shots=num_shots, seed=3)
    entropy = model.predict(record).entropy
    assert (abs(entropy.value - entropies(state)) < 4 * entropy.stderr).all()


def test_it_predicts_f_max_between_devices(model, state):
    first = state.measure(num_settings=32, num_shots=150, seed=4)
    for other in (state, quench(XYChain(CHAIN.couplings, FIELDS), 1)):
        second = other.measure(num_settings=32, num_shots=100, ensemble=first, seed=5)
        largest = np.maximum(state.prefix_overlaps(state), other.prefix_overlaps(other))
        learned = model.predict_pair(first, second).max_fidelity
        np.testing.assert_allclose(learned.value, state.prefix_overlaps(other) / largest, atol=0.2)
    with pytest.raises(InputError, match="identical shots"):
        model.predict_pair(first, first)
    with pytest.raises(InputError, match="same settings"):
        model.predict_pair(first, state.measure(num_settings=32, num_shots=150, seed=6))


def foreign_records(state):
    ghz = QuantumCircuit(10)
    ghz.h(0)
    ghz.cx(0, range(1, 10))
    record = state.measure(num_settings=32, num_shots=150, seed=7)
    order = [3, 7, 0, 5, 9, 1, 4, 8, 2, 6]
    yield qmlcp.measure(ghz, num_settings=32, num_shots=150, seed=8)
    yield Record(np.random.default_rng(0).integers(2, size=(32, 150, 10)), record.unitaries)
    yield Record(record.bits[..., order], record.unitaries[:, order])
    yield Record.from_paulis(record.bits, np.full((32, 10), 2))


def test_foreign_records_get_a_reason_and_no_numbers(model, state):
    for record in foreign_records(state):
        prediction = model.predict(record)
        assert not prediction.in_domain and prediction.reason
        assert prediction.entropy is None and not prediction.probabilities


def test_a_prediction_that_the_estimator_contradicts_is_withheld(state):
    record = state.measure(num_settings=300, num_shots=150, seed=9)
    assert not guard.contradicted_entropy(Estimate(entropies(state), 0.02, "right"), record)
    wrong = Estimate(entropies(state) + 0.6 * (np.arange(10) == 2), 0.02, "wrong")
    assert "qubits 0 to 2" in guard.contradicted_entropy(wrong, record)


@pytest.mark.parametrize("num_qubits", [20, 30])
def test_the_heisenberg_models_read_five_shots(num_qubits):
    couplings = np.ones(19) if num_qubits == 20 else np.random.default_rng(1).uniform(0, 1, 29)
    (state,) = evolve(HeisenbergChain(couplings), [1.0], engine="mps", tolerance=0.01)
    record = state.measure(num_settings=200, num_shots=5, seed=0)
    entropy = qmlcp.load_model(f"heisenberg{num_qubits}").predict(record).entropy
    assert abs(entropy.value - entropies(state)).mean() < 0.1


def test_a_record_of_another_width_is_refused(model):
    with pytest.raises(InputError, match=r"10 qubits, but this one has 3"):
        model.predict(Record(np.zeros((2, 5, 3), int)))


def test_damaged_and_foreign_weights_are_refused(tmp_path):
    whole = (SHIPPED / "xy10.safetensors").read_bytes()
    flipped = bytearray(whole)
    flipped[-4001] ^= 1
    cases = {
        "truncated": whole[: len(whole) // 2],
        "not a safetensors": b"weights",
        "not a qmlcp.certifier": safetensors.torch.save({"w": torch.ones(2)}),
        "names another format": (SHIPPED / "rnn9.safetensors").read_bytes(),
        "checksum": bytes(flipped),
    }
    for words, content in cases.items():
        (tmp_path / "model").write_bytes(content)
        with pytest.raises(InputError, match=words):
            qmlcp.load_model(tmp_path / "model")


def test_shipped_models_are_small():
    assert 0 < max(path.stat().st_size for path in SHIPPED.iterdir()) < 5e6
