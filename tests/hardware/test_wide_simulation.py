"""Noisy circuits too wide for a density matrix, against that of small ones and against Aer."""

import numpy as np
import pytest
from qiskit import QuantumCircuit
from qiskit.circuit.library import SXGate
from qiskit.circuit.random import random_clifford_circuit
from qiskit_aer import noise

import qmlcp
from qmlcp.hardware import measure, prepare_run
from qmlcp.hardware.devices import resolve
from qmlcp.hardware.simulator import NoisyGates, shots
from qmlcp.hardware.simulator.channels import ModelledChannels
from qmlcp.states import circuits
from qmlcp.states.targets import as_target
from tests.hardware.support import DAMPING, LOPSIDED_PAIR, READOUT, aer, bases, fake, ghz, lopsided
from tests.hardware.support import same_distribution_p_value as p_value

PAULI_PAIR = noise.pauli_error([("XI", 0.1), ("ZY", 0.15), ("II", 0.75)])


@pytest.mark.parametrize(
    ("name", "pairs"),
    # On Torino, the second coupler is out of order.
    [("fake_quito", [(0, 1), (3, 1)]), ("fake_torino", [(0, 1), (96, 97)])],
)
def test_a_calibration_gives_the_channels_of_aers_model(name, pairs):
    device = resolve(fake(name))
    circuit = QuantumCircuit(device.target.num_qubits)
    for a, b in pairs:
        (circuit.cx if "cx" in device.target else circuit.cz)(a, b)
        circuit.sx(a), circuit.x(b), circuit.rz(0.3, a), circuit.id(b), circuit.reset(a)
        circuit.delay(4000, b), circuit.delay(3, a, "us")
        circuit.append(SXGate(label="hides its noise"), [b])
    ours = NoisyGates.of(device, [circuit])
    aers = NoisyGates(ModelledChannels(device.noise_on([circuit])))
    qubits = tuple(sorted({qubit for pair in pairs for qubit in pair}))
    a, b = (circuits.evolve(gates.steps(circuit), qubits).tensor for gates in (ours, aers))
    assert a == pytest.approx(b, abs=1e-10)
    for pair in pairs:
        (gate,) = [
            item for item in circuit.data if item.qubits == tuple(circuit.qubits[q] for q in pair)
        ]
        a, b = (gates.channels.after(gate, pair).transfer for gates in (ours, aers))
        assert a == pytest.approx(b, abs=1e-10)
    assert ours.readout_errors(qubits) == pytest.approx(aers.readout_errors(qubits))
    assert ours.before_measuring(qubits) == aers.before_measuring(qubits) == []


def dense_and_wide(circuit, backend, monkeypatch, *, bond, **options):
    options |= {"num_shots": 3000, "calibration_settings": 0, "seed": 1}
    dense = measure(circuit, backend, num_settings=8, **options)
    assert dense.provenance["engine"] == "density matrix"
    monkeypatch.setattr(circuits, "_DENSE_FIRST", 0)
    monkeypatch.setattr(circuits, "_MODEST_BOND", bond)
    monkeypatch.setattr(shots, "MAX_TENSOR_QUBITS", 0)
    return dense, measure(circuit, backend, **options | {"ensemble": dense})


def test_a_matrix_product_operator_has_the_distribution_of_the_density_matrix(monkeypatch):
    circuit = QuantumCircuit(5).compose(lopsided(), [4, 0, 2]).compose(ghz(3), [1, 4, 3])
    backend = aer(sx=DAMPING, cx=LOPSIDED_PAIR, readout=READOUT)
    dense, wide = dense_and_wide(circuit, backend, monkeypatch, bond=32, qubits=[4, 0, 3, 2])
    assert wide.provenance["engine"] == "matrix product operator"
    assert "twirled_noise" not in wide.provenance
    assert p_value(dense, wide) > 1e-5 > p_value(dense[::-1], wide)


@pytest.mark.parametrize("ensemble", ["pauli", "cue"])
def test_stim_is_exact_for_pauli_noise_in_any_setting(ensemble, monkeypatch):
    circuit, backend = random_clifford_circuit(4, 12, seed=5), aer(cx=PAULI_PAIR, readout=READOUT)
    if ensemble == "cue":
        circuit.barrier()
        circuit.ry(0.4, circuit.qubits)
    dense, wide = dense_and_wide(circuit, backend, monkeypatch, bond=0, ensemble=ensemble)
    assert wide.provenance["engine"] == "stabilizer" and "twirled_noise" not in wide.provenance
    assert p_value(dense, wide) > 1e-5


@pytest.mark.parametrize("ensemble", ["pauli", "cue"])
def test_other_noise_is_twirled_and_the_certificate_says_so(ensemble, monkeypatch):
    damping = noise.amplitude_damping_error(0.3)
    backend = aer(cx=damping.tensor(damping))
    exact, wide = dense_and_wide(ghz(3), backend, monkeypatch, bond=0, ensemble=ensemble)
    assert wide.provenance["engine"] == "stabilizer" and wide.provenance["twirled_noise"]
    z = (1 - 0.7**0.5) ** 2 / 4
    twirl = noise.pauli_error([("X", 0.075), ("Y", 0.075), ("Z", z), ("I", 0.85 - z)])
    monkeypatch.undo()
    twirled = measure(ghz(3), aer(cx=twirl.tensor(twirl)), ensemble=exact, num_shots=3000, seed=1)
    assert p_value(twirled, wide) > 1e-5 > p_value(exact, wide)
    for record in exact, wide:
        warnings = qmlcp.certify(record, model=None).warnings
        assert any("twirled" in text for text in warnings) == (record is wide)


def test_a_noisy_chain_of_100_qubits_has_its_exact_fidelity_purity_and_parity():
    backend, done = aer(cx=noise.depolarizing_error(0.004, 2)), []
    circuit = ghz(100)
    circuit.t(50)
    settings = bases(*["X" * 100] * 20)
    run = prepare_run(circuit, backend, ensemble=settings, num_shots=500, seed=1)
    record = run.execute(progress=lambda part, total: done.append(part / total))
    assert record.provenance["engine"] == "matrix product operator"
    assert len(set(done)) > 20 and done == sorted(done) and done[-1] == 1
    parity = 0.996**99 * 0.5**0.5
    assert 1 - 2 * (record.bits.sum(axis=2) % 2).mean() == pytest.approx(parity, abs=0.04)
    assert run.exact_state.pauli_values(np.ones((1, 100), int)) == pytest.approx([parity])
    # Of the 15 errors after each gate, none or one leaves the state as it is.
    fidelity = run.exact_state.overlap(as_target(circuit))
    assert (1 - 0.004 * 15 / 16) ** 99 < fidelity < (1 - 0.004 * 12 / 16) ** 99
    assert fidelity**2 < run.exact_state.purity() < fidelity


def test_a_deep_wide_noisy_circuit_goes_through_the_sampler(monkeypatch):
    monkeypatch.setattr(circuits, "_MODEST_BOND", 2)
    monkeypatch.setattr(circuits, "MAX_BOND", 2)
    circuit = ghz(25)
    circuit.t(0)
    circuit.cx(0, 1)
    record = measure(circuit, aer(cx=PAULI_PAIR), num_settings=1, num_shots=2)
    assert record.provenance["engine"] == "sampler"


def test_a_record_names_its_circuit_as_a_target_does():
    record = measure(lopsided().measure_all(inplace=False), num_settings=1, num_shots=1)
    assert record.provenance["circuit_sha256"] == as_target(lopsided()).digest
