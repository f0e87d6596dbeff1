"""Every kind of State gives what Qiskit's density matrix gives."""

from functools import cache

import numpy as np
import pytest
from qiskit import QuantumCircuit, qasm2, quantum_info, transpile
from qiskit.circuit.library import PauliEvolutionGate, PermutationGate, QFTGate
from qiskit.circuit.random import random_circuit, random_clifford_circuit
from qiskit.quantum_info import DensityMatrix, Kraus, Pauli, Statevector, partial_trace

import qmlcp
from qmlcp import Record
from qmlcp.certificates.sections.entropies import Entropies
from qmlcp.records import Settings, arrays
from qmlcp.states import circuits
from qmlcp.states import state as base
from qmlcp.states.limits import NotExact
from qmlcp.states.parents import gates_of
from qmlcp.states.targets import as_target
from qmlcp.states.views import ChosenQubits
from tests.hardware.support import ghz
from tests.states import twins
from tests.streams import fixed

DAMPING = Kraus([np.diag([1, 0.8]), 0.6 * np.eye(2, k=1)]).to_instruction()
GATES = random_circuit(5, 5, max_operands=3, seed=4)
CLIFFORD = random_clifford_circuit(5, 30, seed=2)
NOISY = GATES.compose(DAMPING, [3]).compose(CLIFFORD).compose(DAMPING, [0])


def chained(circuit):
    """The circuit's state, held as it would be if it were wide."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(circuits, "_DENSE_FIRST", 0)
        state = as_target(circuit)
        assert "matrix product" in state.held.name and state._whole is not None
    return state


def through_cones(circuit):
    state = as_target(circuit)
    state._whole = state._held_if_possible = None
    return state


KINDS = {
    "vector": (GATES, lambda c: as_target(Statevector(c))),
    "density matrix": (NOISY, lambda c: as_target(DensityMatrix(c))),
    "stabilizer": (CLIFFORD, lambda c: as_target(quantum_info.StabilizerState(c))),
    "Clifford circuit": (CLIFFORD, chained),
    "matrix product state": (GATES, chained),
    "matrix product operator": (NOISY, chained),
    "light cones": (NOISY, through_cones),
}


@cache
def made(kind, qubits):
    circuit, make = KINDS[kind]
    return ChosenQubits(make(circuit), qubits), on(DensityMatrix(circuit).data, qubits)


def on(matrix, qubits):
    num_qubits = len(matrix).bit_length() - 1
    rest = sorted(set(range(num_qubits)) - set(qubits))
    order = quantum_info.Operator(PermutationGate([*qubits, *rest]))
    return partial_trace(DensityMatrix(matrix).evolve(order), range(len(qubits), num_qubits)).data


@pytest.fixture(params=[(0, 1, 2, 3, 4), (3, 0, 4, 1, 2), (4, 0, 2, 1)], ids=str)
def qubits(request):
    return request.param


@pytest.mark.parametrize("kind", KINDS)
def test_parts_purities_and_pauli_values(kind, qubits):
    state, matrix = made(kind, qubits)
    for part in [2], [3, 0], [1, 3, 2], range(len(qubits)):
        expected = on(matrix, part)
        assert twins.as_matrix(state.reduced(part)) == pytest.approx(expected, abs=1e-7)
        assert state.purity(part) == pytest.approx(np.vdot(expected, expected).real)
    strings = np.random.default_rng(0).integers(4, size=(60, len(qubits)))
    strings[0] = 0
    labels = ["".join("IXYZ"[p] for p in row[::-1]) for row in strings]
    values = [np.trace(matrix @ Pauli(label).to_matrix()).real for label in labels]
    assert state.pauli_values(strings) == pytest.approx(values, abs=1e-7)


@pytest.mark.parametrize("ensemble", ["cue", "pauli"])
@pytest.mark.parametrize("kind", KINDS)
def test_shots_and_their_probabilities(kind, qubits, ensemble):
    state, matrix = made(kind, qubits)
    settings, shots = Settings.draw(ensemble, 2, len(qubits), 1), 4000
    words = state.sample(settings.axes, shots, np.random.default_rng(0))
    record = Record.from_words(words, np.full(2, shots), len(qubits), settings)
    chances = state.probabilities(record).reshape(2, -1)
    for outcomes, ours, unitaries in zip(
        np.split(words, 2), chances, record.unitaries, strict=True
    ):
        expected = twins.probabilities(matrix, twins.effects_of(unitaries))
        assert ours == pytest.approx(expected[outcomes[:, 0]], abs=1e-7)
        twins.assert_follows(outcomes, expected.clip(0))


@pytest.mark.parametrize("kind", ["vector", "matrix product state", "matrix product operator"])
def test_the_wide_ways_agree_with_the_dense_ones(kind, qubits, monkeypatch):
    (state, matrix), (other, theirs) = made(kind, qubits), made("Clifford circuit", qubits)
    strings = np.random.default_rng(0).integers(4, size=(20, len(qubits)))
    settings = Settings.draw("cue", 3, len(qubits), 1)
    record = Record(np.random.default_rng(0).integers(2, size=(3, 5, len(qubits))), settings)
    values, chances = state.pauli_values(strings), state.probabilities(record)
    for limit in "_NARROW", "MAX_MATRIX_QUBITS", "MAX_ROTATED_QUBITS":
        monkeypatch.setattr(base, limit, 0)
    assert state.pauli_values(strings) == pytest.approx(values, abs=1e-7)
    assert state.probabilities(record) == pytest.approx(chances, abs=1e-7)
    for part in [3, 1], range(len(qubits)):
        expected = np.vdot(on(matrix, part), on(theirs, part)).real
        assert state.overlap(other, part) == pytest.approx(expected, abs=1e-7)


def test_the_gates_and_the_tableau_follow_a_change_of_order():
    state, matrix = made("Clifford circuit", (3, 0, 4, 1, 2))
    again = circuits.CircuitState(gates_of(state), range(5)).reduced(range(5))
    assert twins.as_matrix(again) == pytest.approx(matrix)
    vector = state.tableau.to_state_vector(endian="little")
    assert twins.as_matrix(vector) == pytest.approx(matrix, abs=1e-6)
    part = made("Clifford circuit", (4, 0, 2, 1))[0]
    assert gates_of(part) is part.tableau is as_target(GATES).tableau is None


def test_ghz_30_with_a_t_gate_is_a_target():
    circuit = ghz(30)
    circuit.t(7)
    state, string = as_target(circuit), np.ones((1, 30), int)
    assert state.pauli_values(string) == pytest.approx([0.5**0.5])
    assert state.overlap(as_target(ghz(30))) == pytest.approx(np.cos(np.pi / 8) ** 2)
    assert state.purities("prefixes") == pytest.approx([0.5] * 29 + [1])
    record = qmlcp.measure(circuit, num_settings=200, num_shots=20, seed=1)
    estimate = qmlcp.fidelity(record, circuit, [3, 29])
    assert abs(estimate.value - 0.5) < 4 * estimate.stderr < 0.4


def test_the_chain_follows_the_gates_whatever_the_numbers():
    line = np.random.default_rng(0).permutation(70).tolist()
    state = as_target(QuantumCircuit(70).compose(ghz(70), line))
    assert state.chain in (line, line[::-1]) and state.held.whole.bond_dimension == 2
    bits = arrays.unpack(
        state.held.sample(np.tile([0, 0, 1.0], (1, 70, 1)), 50, np.random.default_rng(0)), 70
    )
    assert set(bits.sum(axis=1).tolist()) == {0, 70}


@pytest.mark.parametrize(("width", "angle"), [(4, 0.3), (28, 0.3), (28, 0)])
def test_the_qubits_that_routing_borrows_leave_a_target_pure(width, angle):
    circuit = ghz(width)
    circuit.ry(angle, 1), circuit.sx(2)
    line = [[q, q + 1] for q in range(width + 2)]
    options = {"coupling_map": line, "basis_gates": ["rz", "sx", "cz"], "seed_transpiler": 0}
    layout = [0, 1, *range(5, width + 3)]
    routed = as_target(transpile(circuit, initial_layout=layout, **options))
    assert routed.pure and len(routed.wires) > routed.num_qubits == width
    assert routed.overlap(as_target(circuit)) == pytest.approx(1)
    assert routed.reduced([2, 1]) == pytest.approx(as_target(circuit).reduced([2, 1]))
    if not angle:
        states = (s.tableau.to_stabilizers(canonicalize=True) for s in (routed, as_target(circuit)))
        assert next(states) == next(states)


def test_a_lattice_is_seen_through_its_light_cones(monkeypatch):
    def lattice(side):
        circuit = QuantumCircuit(side**2)
        circuit.ry(0.8, circuit.qubits)
        for q in range(side**2):
            for step in [1] * (q % side < side - 1) + [side] * (q + side < side**2):
                circuit.rzz(0.7, q, q + step)
        circuit.rx(0.3, circuit.qubits)
        return circuit

    monkeypatch.setattr(circuits, "MAX_BOND", 32)
    wide = as_target(lattice(10))
    assert wide.reduced([55]) == pytest.approx(on(DensityMatrix(lattice(3)).data, [4]))
    with pytest.raises(NotExact, match="50 qubits of the circuit depend on"):
        wide.purity(range(0, 100, 2))
    settings = Settings.draw("cue", 30, 100, 1)
    record = Record(np.random.default_rng(0).integers(2, size=(30, 4, 100)), settings)
    certificate = qmlcp.certify(record, target=wide)
    rows = certificate.section(Entropies).entries(certificate.subject)["subsystems"]
    assert rows[0]["purity_target"] == pytest.approx(wide.purity([0]))
    assert "purity_target" not in rows[49]


def test_a_mixture_that_a_chain_would_lose_is_not_held_as_one():
    # Half of this state is so mixed that its norm vanishes beside the other half's.
    circuit, dephasing = QuantumCircuit(161), Kraus([np.diag([1, 0]), np.diag([0, 1])])
    circuit.h(0)
    for qubit in range(0, 160, 2):
        circuit.ch(qubit, qubit + 1)
        circuit.cx(qubit, qubit + 2)
        circuit.append(dephasing.to_instruction(), [qubit + 1])
    state = as_target(circuit)
    with pytest.raises(NotExact, match="uneven"):
        state.site_tensors(state.chain)
    assert state.reduced([2]).diagonal().real == pytest.approx([0.5, 0.5])


def test_any_instruction_is_what_qiskit_takes_it_for():
    circuit = QuantumCircuit(7)
    circuit.initialize(quantum_info.random_statevector(32, seed=1), [4, 0, 2, 6, 1])
    circuit.append(PauliEvolutionGate(quantum_info.SparsePauliOp(["XY", "ZI"]), 0.7), [3, 2])
    circuit.append(quantum_info.random_clifford(3, seed=1), [5, 0, 3])
    circuit.append(PermutationGate([2, 0, 1]), [1, 4, 5])
    circuit.append(QFTGate(5), range(1, 6))
    circuit.unitary(quantum_info.random_unitary(32, seed=2), range(5))
    assert as_target(circuit).to_qiskit().equiv(Statevector(circuit))
    expected = DensityMatrix(Statevector(circuit)).evolve(Kraus(DAMPING), [2]).data
    circuit.append(DAMPING, [2])
    assert as_target(circuit).reduced(range(7)) == pytest.approx(expected, abs=1e-6)


def test_a_digest_tells_states_apart_but_not_ways_of_writing_them():
    circuit = transpile(GATES, basis_gates=["u", "cx"], optimization_level=0)
    again = qasm2.loads(
        qasm2.dumps(circuit.measure_all(inplace=False)),
        custom_instructions=qasm2.LEGACY_CUSTOM_INSTRUCTIONS,
    )
    assert as_target(again).digest == as_target(circuit).digest
    states = [make(circuit) for circuit, make in list(KINDS.values())[:-1]]
    states += [as_target(GATES.reverse_bits()), states[-1].held, states[-2].held]
    for seed in 1, 2:
        states.append(
            as_target(QuantumCircuit(2).compose(quantum_info.random_clifford(2, fixed(seed))))
        )
    assert len({state.digest for state in states}) == len(states)
    assert states[0].named("psi.npy").name == "psi.npy" != states[0].name
