from functools import reduce

import numpy as np
import pytest
from qiskit import QuantumCircuit, qasm3, qpy
from qiskit.circuit import ParameterVector
from qiskit.quantum_info import DensityMatrix, SparsePauliOp, Statevector
from qiskit_aer import AerSimulator
from qiskit_aer.noise import NoiseModel, depolarizing_error
from scipy.stats import chi2_contingency

import qmlcp
from qmlcp.errors import InputError
from qmlcp.hardware import prepared_state, trotter_circuit
from qmlcp.models.datasets import Dataset, generate
from qmlcp.simulation import HeisenbergChain, IsingChain, XYChain
from tests.models.datasets.support import CHAIN, only_shard, prefix_overlaps, recipe

TEXT = """OPENQASM 3.0; include "stdgates.inc"; input float a; input float b;
qubit[3] q; bit[3] c; ry(a) q[0]; cx q[0], q[2]; rx(b) q[1]; cz q[1], q[0]; s q[2];
c = measure q;"""
CIRCUIT = {"name": "mine", "circuit": TEXT, "parameters": {"*": {"uniform": [0.5, 2]}}}
PROFILE = """num_qubits = 3
connectivity = "chain"
gates = {{ rz = {{}}, sx = {{ error = {sx} }}, cz = {{ error = {cz} }} }}
readout = {{ zero_error = {zero}, one_error = {one} }}
"""


def bound(shard, row):
    circuit = qasm3.loads(TEXT).assign_parameters(shard.parameters["circuit_parameters"][row])
    return circuit.remove_final_measurements(inplace=False)


def profile(path, sx=0.02, cz=0.05, zero=0.02, one=0.15):
    path.write_text(PROFILE.format(sx=sx, cz=cz, zero=zero, one=one))
    return str(path)


def assert_same_outcomes(a, b):
    tables = [
        np.array([np.bincount(bits @ 2 ** np.arange(bits.shape[1]), minlength=32) for bits in pair])
        for pair in zip(a.bits, b.bits, strict=True)
    ]
    for table in tables:
        assert chi2_contingency(table[:, table.sum(axis=0) > 10]).pvalue > 1e-4


@pytest.mark.parametrize(("model", "order"), [("xy", 1), ("xy", 2), ("heisenberg", 4)])
def test_trotter_class_is_the_circuit_on_noisy_aer(tmp_path, model, order):
    trotter = {
        "steps": {"uniform": [1, 3]},
        "order": order,
        "gate_error": {"uniform": [2e-3, 6e-3]},
    }
    group = CHAIN | {"model": model, "trotter": trotter, "initial": [1, 1, 0, 1, 0]}
    shard = only_shard(tmp_path, group, num_qubits=5, num_shots=20_000)
    drawn = {name: values[1] for name, values in shard.parameters.items()}
    chain = (XYChain if model == "xy" else HeisenbergChain)(drawn["couplings"], drawn["fields"])
    steps = int(drawn["trotter_steps"])
    circuit = trotter_circuit(chain, 0.004, num_steps=steps, order=order, initial=group["initial"])
    noise = NoiseModel()
    error = depolarizing_error(drawn["gate_error"], 2)
    noise.add_all_qubit_quantum_error(error, ["xx_plus_yy", "rzz"])
    backend = AerSimulator(noise_model=noise)
    state = prepared_state(circuit, backend)
    assert shard.purities[1] == pytest.approx(prefix_overlaps(state, state), abs=2e-5)
    assert shard.purities[1, -1] < 0.99
    record = shard.record(1)
    assert_same_outcomes(
        record, qmlcp.measure(circuit, backend, ensemble=record, num_shots=20_000, seed=0)
    )


OPERATOR = SparsePauliOp(["IXZY", "ZIIX", "IIYY", "IYII"], [300, 200, -250, 150])


@pytest.mark.parametrize("error", [0, 0.02])
@pytest.mark.parametrize(
    ("keys", "chain"),
    [
        ({"model": "ising", "coupling": 200, "field": 250}, IsingChain([200] * 3, 250)),
        ({"terms": OPERATOR}, OPERATOR),
        ({"coupling": 400}, XYChain([400] * 3)),
    ],
)
def test_trotter_class_takes_any_hamiltonian_and_start(tmp_path, keys, chain, error):
    trotter, noise = {"steps": 2, "gate_error": error}, {"preparation_error": [error, 0, 0, 0]}
    group = keys | {"name": "any", "times": [0.004], "initial": "1+0r", "trotter": trotter}
    shard = only_shard(tmp_path, group, noise=noise, num_shots=20_000)
    state = (1 - error) * DensityMatrix.from_label("1+0r") + error * DensityMatrix.from_label(
        "1+0l"
    )
    circuit = trotter_circuit(chain, 0.004, num_steps=2, initial=None)
    circuit = circuit.decompose([item.name for item in circuit.data if len(item.qubits) > 2])
    for item in circuit.data:
        qubits = [circuit.find_bit(qubit).index for qubit in item.qubits]
        state = state.evolve(item.operation, qubits)
        if len(qubits) == 2:
            state = state.evolve(depolarizing_error(error, 2).to_quantumchannel(), qubits)
    assert shard.purities[0] == pytest.approx(prefix_overlaps(state, state), abs=2e-5)
    record = shard.record(0)
    for bits, unitaries in zip(record.bits, record.unitaries, strict=True):
        chances = state.evolve(reduce(np.kron, unitaries[::-1])).probabilities()
        shares = np.bincount(bits @ 2 ** np.arange(4), minlength=16) / 20_000
        assert (abs(shares - chances) < 5 * np.sqrt(chances / 20_000) + 2e-4).all()


@pytest.mark.parametrize("backend", ["fake_manila", "profile"])
def test_circuit_class_is_measured_as_measure_does_it(tmp_path, backend):
    if backend == "profile":
        backend = profile(tmp_path / "device.toml")
    group = CIRCUIT | {"backend": backend}
    shard = only_shard(tmp_path, group, num_qubits=3, num_shots=50_000, labels="prepared")
    state, record = prepared_state(bound(shard, 0), backend), shard.record(0)
    assert shard.purities[0] == pytest.approx(prefix_overlaps(state, state))
    again = qmlcp.measure(bound(shard, 0), backend, ensemble=record, num_shots=50_000, seed=0)
    assert_same_outcomes(record, again)


def test_measured_labels_are_what_the_uncalibrated_estimator_finds(tmp_path):
    group = CIRCUIT | {"backend": profile(tmp_path / "device.toml", zero=0.05, one=0.05)}
    sizes = {"num_qubits": 3, "num_settings": 5000, "num_shots": 100}
    measured = only_shard(tmp_path / "measured", group, **sizes)
    prepared = only_shard(tmp_path / "prepared", group, labels="prepared", **sizes)
    assert np.array_equal(measured.outcomes, prepared.outcomes)
    estimate = qmlcp.purities(measured.record(0), "prefixes")
    assert (abs(estimate.value - measured.purities[0]) < 4 * estimate.stderr).all()
    assert (prepared.purities[0] - estimate.value)[-1] > 10 * estimate.stderr[-1]


def test_noise_scale_multiplies_the_errors(tmp_path):
    def shard(name, scale, factor):
        errors = factor * np.array([1e-3, 4e-3, 2e-3, 6e-3])
        backend = profile(tmp_path / f"{name}.toml", *errors)
        group = CIRCUIT | {"backend": backend, "noise_scale": scale}
        return only_shard(tmp_path / name, group, num_qubits=3)

    ideal = shard("ideal", 0, 1)
    state = Statevector(bound(ideal, 0))
    assert ideal.purities[0] == pytest.approx(prefix_overlaps(state, state))
    loss = 1 - shard("scaled", 2.5, 1).purities[0, -1]
    assert loss == pytest.approx(1 - shard("worse", 1, 2.5).purities[0, -1], rel=0.02)


def test_pairs_of_circuits(tmp_path):
    group = CIRCUIT | {"num_instances": 2, "pair": {"parameter_error": 0.8, "backend": "ion_trap"}}
    shard = only_shard(tmp_path, group, num_qubits=3, labels="prepared")
    assert shard.partner.tolist() == [1, 0, 3, 2]
    a, b = Statevector(bound(shard, 2)), prepared_state(bound(shard, 3), "ion_trap")
    largest = np.maximum(prefix_overlaps(a, a), prefix_overlaps(b, b))
    assert shard.max_fidelity[2] == pytest.approx(prefix_overlaps(a, b) / largest)
    assert shard.max_fidelity[2, -1] < 0.999


def test_classes_mix_and_files_travel_with_the_recipe(tmp_path, cli):
    circuit = QuantumCircuit(3)
    for k, angle in enumerate(ParameterVector("t", 11)):
        circuit.ry(angle, k % 3)
    with (tmp_path / "ansatz.qpy").open("wb") as file:
        qpy.dump(circuit, file)
    profile(tmp_path / "device.toml")
    (tmp_path / "mixed.toml").write_text(f"""
        num_qubits = 3
        num_settings = 2
        num_shots = 5
        [[classes]]
        name = "file"
        circuit = "ansatz.qpy"
        backend = "device.toml"
        parameters = {{ "t[10]" = 7, "t[*]" = 0.25 }}
        [[classes]]
        name = "text"
        circuit = '''{TEXT}'''
        parameters = {{ a = 1, b = 2 }}
        [[classes]]
        name = "digital"
        coupling = 1
        times = [1]
        trotter = {{ steps = 3 }}
    """)
    assert cli("dataset", tmp_path / "mixed.toml", "-o", tmp_path / "data").status == 0
    (tmp_path / "ansatz.qpy").unlink()
    (tmp_path / "device.toml").unlink()
    dataset = Dataset(tmp_path / "data")
    (shard,) = generate(dataset.recipe, tmp_path / "again")
    assert np.array_equal(shard.outcomes, dataset[0].outcomes)
    angles = [[0.25] * 10 + [7], [1, 2] + [np.nan] * 9, [np.nan] * 11]
    np.testing.assert_equal(shard.parameters["circuit_parameters"], angles)
    np.testing.assert_equal(shard.parameters["trotter_steps"], [np.nan, np.nan, 3])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"parameters": {"a": 1}}, "give a value or a draw to b"),
        ({"parameters": {"*": 1, "c": 1}}, "no parameter 'c'"),
        ({"circuit": "absent.qasm"}, "no such file"),
        ({"circuit": "OPENQASM 3.0; qubit[3 q;"}, "OpenQASM"),
        ({"circuit": TEXT.replace("[3]", "[4]")}, "has 4 qubits"),
        ({"circuit": TEXT + " x q[0];"}, "measures or branches"),
        ({"backend": "fake_nowhere"}, "no fake device"),
        ({"noise_scale": 2}, "needs a backend"),
    ],
)
def test_a_bad_circuit_class_is_refused_before_anything_is_written(tmp_path, change, message):
    with pytest.raises(InputError, match=message):
        only_shard(tmp_path / "data", CHAIN, CIRCUIT | change, num_qubits=3)
    assert not (tmp_path / "data").exists()


def test_recipes_that_no_simulation_fits():
    digital = CHAIN | {"trotter": {"steps": 2}}
    with pytest.raises(InputError, match="fake_fez"):
        recipe(CIRCUIT | {"backend": "ibm_fez"})
    with pytest.raises(InputError, match="no flip_rate"):
        recipe(digital, noise={"flip_rate": 1})
    with pytest.raises(InputError, match="from 0 to 3"):
        recipe(digital | {"terms": {"X4": 1}})
    with pytest.raises(InputError, match="12 qubits"):
        recipe(digital, num_qubits=13)
