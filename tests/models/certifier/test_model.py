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


def predictions(model, state, assume=(), unitaries=True, **size):
    """Those of nine records that are not withheld, which must be most of them."""
    records = [state.measure(**{"num_shots": 150} | size, seed=seed) for seed in range(9)]
    records = records if unitaries else [record.replace(unitaries=None) for record in records]
    shown = [p for record in records if (p := model.predict(record, assume=assume)).in_domain]
    assert len(shown) >= 5
    return shown


def covers(estimate, truth, level=0.95):
    """To within the error of a simulated truth."""
    low, high = estimate.interval(level)
    return (low <= truth + 1e-3) & (truth - 1e-3 <= high)


@pytest.mark.parametrize("ensemble", ["cue", "pauli"])
@pytest.mark.parametrize(("noise_scale", "other_scale"), [(0, 14), (14, 0)])
def test_it_measures_the_noise_from_a_few_settings(model, ensemble, noise_scale, other_scale):
    state, other = quench(CHAIN, noise_scale), entropies(quench(CHAIN, other_scale))
    shown = predictions(model, state, "family", num_settings=64, ensemble=ensemble)
    assert np.median([covers(p.entropy, entropies(state), 0.99) for p in shown], 0).all()
    assert np.median([covers(p.entropy, other, 0.99)[-1] for p in shown]) == 0
    assert np.median([p.probabilities["clean"] for p in shown]) > 0.9
    low, high = shown[0].entropy.interval(0.99)
    np.testing.assert_allclose(shown[0].purity.interval(0.99), [2**-high, 2**-low])


def test_it_finds_an_ideal_simulator_pure(model):
    shown = predictions(model, evolve(CHAIN, [0.002])[0], num_settings=200)
    assert np.median([p.entropy.interval(0.95)[0][-1] for p in shown]) <= 0


def test_it_identifies_disorder_without_unitaries(model):
    state = quench(XYChain(CHAIN.couplings, FIELDS), 1, 0.006)
    shown = predictions(model, state, "family", unitaries=False, num_settings=16)
    assert np.median([p.probabilities["disordered"] for p in shown]) > 0.9


def test_it_pools_unequal_shots_in_any_order(model, state):
    errors = []
    for seed in range(5):
        record = state.measure(num_settings=40, num_shots=200, seed=seed)
        bits = [rows[: 1 + 5 * index] for index, rows in enumerate(record.bits)]
        record = Record(bits, record.unitaries)
        forward, backward = (
            model.predict(r, assume="family").entropy for r in (record, record[::-1])
        )
        if forward and backward:
            np.testing.assert_allclose(forward.value, backward.value, atol=1e-4)
            errors.append((forward.value - entropies(state)) / forward.stderr)
    assert (abs(np.median(errors, 0)) < 4).all()


@pytest.mark.parametrize(("num_settings", "num_shots"), [(1, 1), (1, 5000), (520, 1), (700, 20)])
def test_it_reads_records_of_any_size(model, state, num_settings, num_shots):
    shown = predictions(model, state, num_settings=num_settings, num_shots=num_shots)
    errors = [(p.entropy.value - entropies(state)) / p.entropy.stderr for p in shown]
    assert (abs(np.median(errors, 0)) < 4).all()


@pytest.mark.parametrize("fields", [None, FIELDS], ids=["same", "disordered"])
def test_it_predicts_f_max_between_devices(model, state, fields):
    other, found = quench(XYChain(CHAIN.couplings, fields), 1), []
    for seed in range(5):
        first = state.measure(num_settings=32, num_shots=150, seed=seed)
        second = other.measure(num_shots=100, ensemble=first, seed=10 + seed)
        if learned := model.predict_pair(first, second).max_fidelity:
            found.append(learned.value)
    largest = np.maximum(state.prefix_overlaps(state), other.prefix_overlaps(other))
    np.testing.assert_allclose(
        np.median(found, 0), state.prefix_overlaps(other) / largest, atol=0.2
    )


def test_a_pair_needs_the_same_settings_and_other_shots(model, state):
    first = state.measure(num_settings=32, num_shots=150, seed=4)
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


def test_a_prediction_that_the_estimator_contradicts_is_withheld():
    measured = Estimate(np.full(4, 0.5), 0.01, "model-free")
    assert not guard.contradicted(Estimate(np.full(4, 0.53), 0.01, "right"), measured, "purity")
    wrong = Estimate(0.5 + 0.1 * (np.arange(4) == 2), 0.01, "wrong")
    assert "purity of qubits 0 to 2" in guard.contradicted(wrong, measured, "purity")


@pytest.mark.parametrize("num_qubits", [20, 30])
def test_the_heisenberg_models_read_five_shots(num_qubits):
    couplings = np.ones(19) if num_qubits == 20 else np.random.default_rng(1).uniform(0, 1, 29)
    (state,) = evolve(HeisenbergChain(couplings), [1.0], engine="mps", tolerance=0.01)
    model = qmlcp.load_model(f"heisenberg{num_qubits}")
    shown = predictions(model, state, num_settings=200, num_shots=5)
    assert np.median([abs(p.entropy.value - entropies(state)).mean() for p in shown]) < 0.1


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
