"""The fast path, against Aer's own sampler and density matrix."""

import numpy as np
import pytest
from qiskit import QuantumCircuit, transpile
from qiskit.circuit.library import UnitaryGate, iSwapGate
from qiskit.circuit.random import random_circuit, random_clifford_circuit
from qiskit.quantum_info import DensityMatrix, Statevector, partial_trace, random_unitary
from qiskit_aer import AerSimulator, noise
from qiskit_aer.primitives import SamplerV2

import qmlcp
from qmlcp import InputError
from qmlcp.hardware import get_backend, measure, prepared_state, read_circuit
from qmlcp.hardware.jobs import routes
from qmlcp.hardware.simulator.channels import ModelledChannels
from qmlcp.hardware.simulator.noisy_gates import NoisyGates
from qmlcp.states import circuits
from tests.hardware import support
from tests.hardware.support import (
    DAMPING,
    LOPSIDED_PAIR,
    READOUT,
    aer,
    bases,
    fake,
    ghz,
    lopsided,
    same_distribution_p_value,
)


def purity(state):
    return (abs(DensityMatrix(state).data) ** 2).sum()


def both_ways(circuit, backend, **options):
    options = {"seed": 1, "calibration_settings": 0, **options}
    return [measure(circuit, backend, engine=name, **options) for name in ("auto", "sampler")]


@pytest.fixture(scope="module")
def on_a_fake_device():
    """Measures a circuit on the fast path, and tests the shots against those of Aer's sampler.

    Of the small fake devices this one has the poorest rotations, so it needs the fewest shots.
    """
    device, circuit = fake("fake_quito"), ghz(2)
    circuit.s(1)
    circuit.delay(16_000, 0)
    options = {"num_shots": 150_000, "layout": [1, 3], "calibration_settings": 0, "seed": 1}
    options["ensemble"] = bases("ZZ", "XY", "YX", "ZX")
    reference = measure(circuit, SamplerV2.from_backend(device), **options)
    assert reference.provenance["engine"] == "sampler"

    def p_value():
        record = measure(circuit, device, **options)
        assert record.provenance["engine"] == "density matrix"
        return same_distribution_p_value(record, reference)

    return p_value


def test_the_fast_path_has_the_samplers_distribution(on_a_fake_device):
    assert on_a_fake_device() > 1e-5


def test_that_comparison_misses_no_readout_error(on_a_fake_device, monkeypatch):
    monkeypatch.setattr(NoisyGates, "readout_errors", lambda self, qubits: np.zeros((2, 2)))
    assert on_a_fake_device() < 1e-4


def test_that_comparison_misses_no_rotation_noise(on_a_fake_device, monkeypatch):
    steps = NoisyGates.steps

    def ideal_rotations(self, circuit, values=None):
        return steps(
            self if values is None else NoisyGates(ModelledChannels(None)), circuit, values
        )

    monkeypatch.setattr(NoisyGates, "steps", ideal_rotations)
    assert on_a_fake_device() < 1e-4


@pytest.mark.parametrize("gate", ["sx", "h", "rx", "ry", "r", "u", "u2", "u3"])
def test_noise_acts_in_the_rotations_of_any_gate_set(gate):
    backend = aer(**{gate: DAMPING}, cx=LOPSIDED_PAIR, measure=DAMPING, readout=READOUT)
    fast, slow = both_ways(lopsided(), backend, num_settings=6, num_shots=1500, qubits=[2, 0])
    assert fast.provenance["engine"] == "density matrix"
    assert same_distribution_p_value(fast, slow) > 1e-5


@pytest.mark.parametrize("seed", range(3))
def test_the_state_is_aers(seed):
    backend = aer(sx=DAMPING, cx=LOPSIDED_PAIR, reset=noise.pauli_error([("X", 0.2), ("I", 0.8)]))
    circuit = random_circuit(5, 6, max_operands=3, reset=True, seed=seed)
    circuit = transpile(circuit, basis_gates=["rz", "sx", "cx"], optimization_level=0)
    circuit.append(noise.phase_damping_error(0.3), [1])
    ours = prepared_state(circuit, backend, qubits=[3, 0, 2])
    circuit.save_density_matrix([3, 0, 2])
    theirs = backend.run(circuit, method="density_matrix").result().data()["density_matrix"]
    assert ours.data == pytest.approx(theirs.data, abs=1e-9)


def test_an_ideal_state_is_qiskits():
    circuit = QuantumCircuit(5)
    circuit.initialize([0.6, 0, 0, 0.8j], [4, 1])
    circuit.compose(random_circuit(5, 6, seed=1), inplace=True)
    for qubits in [3, 0, 2], [0, 2, 3]:
        circuit.unitary(random_unitary(8, seed=2), qubits)
    expected = Statevector(circuit)
    assert prepared_state(circuit).equiv(expected)
    part = partial_trace(expected, [0, 2, 4])
    assert prepared_state(circuit, qubits=[1, 3]).data == pytest.approx(part.data, abs=1e-9)
    record = measure(circuit, qubits=[1, 3], num_settings=20, num_shots=500, seed=1)
    assert record.provenance["engine"] == "state vector"
    assert support.born_p_value(record, part) > 1e-5


def test_a_few_qubits_of_a_wide_noisy_circuit_need_little_memory():
    state = prepared_state(ghz(60), aer(cx=noise.depolarizing_error(0.01, 2)), qubits=[59, 58])
    assert state.data.diagonal().real == pytest.approx([0.4975, 0.0025, 0.0025, 0.4975])


@pytest.mark.parametrize("gate", ["cz", "ecr", "iswap", "cp", "crz", "rxx", "ryy", "rzz", "rzx"])
def test_noise_on_another_entangling_gate_is_not_lost(gate):
    backend = aer(**{gate: noise.depolarizing_error(0.3, 2)})
    assert purity(prepared_state(ghz(2), backend)) < 0.62
    fast, slow = both_ways(ghz(2), backend, num_settings=4, num_shots=1000)
    assert same_distribution_p_value(fast, slow) > 1e-5


def test_labels_neither_hide_noise_nor_lose_their_own():
    error = noise.depolarizing_error(0.3, 2)
    circuit = QuantumCircuit(2)
    circuit.cx(0, 1, label="note")
    circuit.append(UnitaryGate(iSwapGate().to_matrix(), label="mine"), [0, 1])
    backend = aer(cx=error, mine=error)
    assert purity(prepared_state(circuit, backend)) == pytest.approx(0.25 + 0.75 * 0.7**4)
    fast, slow = both_ways(circuit, backend, ensemble=bases("ZZ"), num_shots=4000)
    assert same_distribution_p_value(fast, slow) > 1e-5


def test_noise_that_could_never_act_is_refused():
    model = aer(cz=noise.depolarizing_error(0.1, 2)).options.noise_model
    backend = AerSimulator.from_backend(fake("fake_lima"), noise_model=model)
    with pytest.raises(InputError, match="noise on cz would never act"):
        measure(ghz(2), backend, num_settings=2, num_shots=2)


def test_a_pair_that_the_model_lacks_is_refused_or_routed_around():
    device, circuit = fake("fake_manila"), QuantumCircuit(5).compose(ghz(2), [0, 4])
    model, edges = noise.NoiseModel.from_backend(device), list(device.coupling_map)
    assert (
        purity(prepared_state(circuit, AerSimulator(noise_model=model, coupling_map=edges))) < 0.99
    )
    branching = QuantumCircuit(5, 1)
    branching.measure(1, 0)
    with branching.if_test((0, 0)):
        branching.cx(0, 4)
    for each in circuit, branching:
        with pytest.raises(InputError, match=r"cx on qubits \[0, 4\] would run without noise"):
            measure(each, AerSimulator(noise_model=model), num_settings=2, num_shots=2)


def test_noise_on_one_pair_leaves_the_others_ideal_but_cannot_be_bypassed():
    model = noise.NoiseModel()
    model.add_quantum_error(noise.depolarizing_error(0.3, 2), "cx", [0, 1])
    backend = AerSimulator(noise_model=model)
    assert purity(prepared_state(ghz(3), backend)) == pytest.approx(0.25 + 0.75 * 0.7**2)
    with pytest.raises(InputError, match="other direction"):
        prepared_state(ghz(2).reverse_bits(), backend)


def test_aers_save_instructions_are_left_out():
    circuit = ghz(2)
    circuit.save_statevector()
    assert prepared_state(circuit).equiv(Statevector(ghz(2)))
    assert "save_statevector" in circuit.count_ops()


@pytest.mark.parametrize("device", ["superconducting_chain", "fake_torino"])
def test_a_swap_keeps_its_gates(device):
    circuit = ghz(2)
    circuit.swap(0, 1)
    record = measure(circuit, fake(device), num_settings=1, num_shots=1)
    assert record.provenance["two_qubit_gates"] == 4


def pauli_noise():
    pair = noise.pauli_error([("XI", 0.02), ("ZY", 0.04), ("II", 0.94)])
    single = noise.pauli_error([("X", 0.01), ("Z", 0.02), ("I", 0.97)])
    return aer(sx=single, ecr=pair, readout=READOUT)


def test_stim_has_the_distribution_of_the_density_matrix(monkeypatch):
    circuit = random_clifford_circuit(3, 8, seed=3)
    circuit.reset(1)
    circuit.cx(2, 1)
    options = {"num_settings": 30, "num_shots": 3000, "ensemble": "pauli", "seed": 1}
    dense = measure(circuit, pauli_noise(), **options)
    monkeypatch.setattr(circuits, "_DENSE_FIRST", 0)
    stim = measure(circuit, pauli_noise(), ensemble=dense, num_shots=3000, seed=1)
    assert (dense.provenance["engine"], stim.provenance["engine"]) == (
        "density matrix",
        "stabilizer",
    )
    assert same_distribution_p_value(dense, stim) > 1e-5


def test_stim_takes_a_noisy_ghz_state_of_120_qubits():
    backend = aer(cx=noise.depolarizing_error(0.004, 2))
    record = measure(ghz(120), backend, ensemble=bases("X" * 120), num_shots=20_000, seed=1)
    assert record.provenance["engine"] == "stabilizer"
    parity = 1 - 2 * (record.bits[0].sum(axis=1) % 2).mean()
    assert parity == pytest.approx(0.996**119, abs=4 / np.sqrt(20_000))


def test_what_is_nearly_clifford_or_nearly_pauli_stays_off_stim(monkeypatch):
    monkeypatch.setattr(circuits, "_DENSE_FIRST", 0)
    monkeypatch.setattr(circuits, "_MODEST_BOND", 0)
    tilted = ghz(2)
    tilted.rz(1e-3, 0)
    options = {"num_settings": 2, "num_shots": 2, "ensemble": "pauli"}
    assert measure(tilted, **options).provenance["engine"] == "state vector"
    damped = aer(sx=noise.amplitude_damping_error(1e-4))
    assert measure(ghz(2), damped, **options).provenance["engine"] == "density matrix"


def test_a_dynamic_circuit_goes_through_the_sampler():
    circuit = QuantumCircuit(2, 1)
    circuit.h(0)
    circuit.measure(0, 0)
    with circuit.if_test((0, 1)):
        circuit.x(1)
    record = measure(circuit, num_settings=10, num_shots=300, seed=1)
    assert record.provenance["engine"] == "sampler"
    assert support.born_p_value(record, np.diag([0.5, 0, 0, 0.5])) > 1e-5


@pytest.mark.parametrize(
    "body",
    [
        "OPENQASM 2.0; include 'qelib1.inc'; qreg q[3]; creg a[1]; creg b[3]; h q[0]; h q[2];"
        "measure q[2] -> b[2]; measure q[0] -> a[0]; barrier q; if (a == 1) x q[1];"
        "measure q[0] -> b[0]; measure q[1] -> b[1];",
        "OPENQASM 3.0; include 'stdgates.inc'; qubit[3] q; bit[3] c; h q[0]; h q[2];"
        "c[0] = measure q[0]; if (c[0]) { x q[1]; } c = measure q;",
    ],
)
def test_a_measurement_that_a_branch_reads_is_not_final(body, tmp_path):
    (tmp_path / "branch.qasm").write_text(body.replace("'", '"'))
    record = measure(read_circuit(tmp_path / "branch.qasm"), num_settings=10, num_shots=300, seed=1)
    expected = np.kron(np.full((2, 2), 0.5), np.diag([0.5, 0, 0, 0.5]))
    assert support.born_p_value(record, expected) > 1e-5


def test_a_state_too_wide_for_a_vector_is_a_matrix_product():
    record = measure(ghz(40), num_settings=20, num_shots=100, seed=1)
    assert record.provenance["engine"] == "matrix product state"
    signs, axes = 1 - 2.0 * record.bits, record.settings.axes
    observed = (signs[..., :-1] * signs[..., 1:]).mean(axis=1)
    assert (observed - axes[:, :-1, 2] * axes[:, 1:, 2]).std() < 0.11
    with pytest.raises(InputError, match="24 qubits"):
        prepared_state(ghz(40))


def test_a_wide_shallow_noisy_circuit_is_not_held_as_a_vector():
    sizes = {"num_shots": 100, "seed": 1, "calibration_settings": 0}
    record = measure(ghz(28), fake("fake_torino"), ensemble=bases("Z" * 28), **sizes)
    assert record.provenance["engine"] == "matrix product operator"
    assert 0.01 < np.diff(record.bits[0].astype(bool)).mean() < 0.2
    assert record.bits.mean() == pytest.approx(0.5, abs=0.2)


@pytest.mark.parametrize("backend", ["fake_sherbrooke", "ion_trap", None])
def test_a_matrix_product_state_has_the_same_distribution(backend, monkeypatch):
    monkeypatch.setattr(routes, "_suits_mps", lambda plan: True)
    device = fake(backend) if backend else aer(sx=DAMPING, cx=LOPSIDED_PAIR, readout=READOUT)
    circuit = QuantumCircuit(4).compose(lopsided(), [3, 2, 0])
    circuit.cx(3, 1)
    records = both_ways(circuit, device, num_settings=4, num_shots=600)
    assert same_distribution_p_value(*records) > 1e-5


def test_noise_set_on_the_named_simulator_reaches_the_sampler():
    backend = get_backend("aer")
    backend.set_options(noise_model=aer(readout=READOUT).options.noise_model)
    for record in both_ways(QuantumCircuit(1), backend, ensemble=bases("Z"), num_shots=10_000):
        assert record.bits.mean() == pytest.approx(0.03, abs=0.008)


def test_calibration_sees_the_readout_of_the_same_qubits():
    model = noise.NoiseModel()
    model.add_readout_error([[0.8, 0.2], [0.2, 0.8]], [5])
    options = {"layout": [2, 5], "num_settings": 400, "num_shots": 100, "seed": 1}
    calibration = measure(ghz(2), AerSimulator(noise_model=model), **options).calibration
    height = calibration.settings.axes[..., 2]
    slopes = (support.spins(calibration) * height).sum(axis=0) / (height**2).sum(axis=0)
    assert len(calibration) == 100 and slopes == pytest.approx([1, 0.6], abs=0.06)


def test_the_corrected_purity_of_ghz_on_fez_is_that_of_the_state():
    truth = purity(prepared_state(ghz(4), fake("fake_fez")))
    record = measure(ghz(4), fake("fake_fez"), num_settings=40_000, num_shots=50, seed=1)
    raw, corrected = (qmlcp.purity(record, calibration=choice) for choice in (None, True))
    assert abs(corrected.value - truth) < 4 * corrected.stderr < truth - raw.value


def test_the_shots_follow_the_noise_but_not_its_last_bits_or_its_kraus_operators():
    def shots(strength, turn):
        a, b = np.diag([1, np.sqrt(1 - strength)]), np.sqrt(strength) * np.eye(2, k=1)
        mixed = [np.cos(turn) * a + np.sin(turn) * b, np.cos(turn) * b - np.sin(turn) * a]
        backend = aer(sx=noise.kraus_error(mixed))
        return measure(ghz(3), backend, num_settings=20, num_shots=50, seed=1).bits

    first = shots(0.01, 0)
    assert np.array_equal(first, shots(0.01 + 1e-15, 0.3))
    assert (first == shots(0.0101, 0)).all(axis=2).mean() < 0.5
