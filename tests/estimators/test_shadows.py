import numpy as np
import pytest
from qiskit import QuantumCircuit, transpile
from qiskit.circuit import Parameter, Reset
from qiskit.quantum_info import (
    DensityMatrix,
    Kraus,
    SparsePauliOp,
    StabilizerState,
    Statevector,
    partial_trace,
    random_clifford,
)

import qmlcp
from qmlcp import InputError, Record
from qmlcp.estimators import as_target
from qmlcp.simulation import Noise, XYChain, evolve
from tests.estimators import twins
from tests.estimators.twins import assert_within, ghz, measured, sem
from tests.states.twins import as_matrix, random_state

PURE, MIXED = random_state(3, 1, seed=3), random_state(3, 3, seed=4)
OBSERVABLES = [
    SparsePauliOp("IIY"),
    SparsePauliOp("XZI", -2),
    SparsePauliOp(["III", "YIX", "ZZI", "YIX"], [0.3, 1, -0.5, 0.25]),
]
ENSEMBLES = pytest.mark.parametrize("ensemble", ["cue", "pauli"])


@pytest.mark.parametrize("size", [(300, 1), (60, 12)])
def test_pauli_bases_give_each_string_the_mean_of_its_shots(size):
    record = twins.ragged(measured(MIXED, *size, ensemble="pauli"), 1)
    rho = twins.pooled_state(record, range(3))
    expected = [np.trace(rho @ o.to_matrix()).real for o in OBSERVABLES]
    assert qmlcp.expectation(record, OBSERVABLES).value == pytest.approx(expected)


@pytest.mark.parametrize("qubits", [[0, 1, 2], [0, 2]])
def test_the_pooled_fidelity_and_density_matrix_match_the_twin(qubits):
    record = twins.ragged(measured(MIXED, twins.all_bases(3)[[*range(27), 3, 3, 8]], 30), 10)
    for target in (PURE, MIXED):
        expected = np.trace(twins.pooled_state(record, qubits) @ twins.reduced(target, qubits))
        assert qmlcp.fidelity(record, target, qubits).value == pytest.approx(expected.real)
    backwards = qubits[::-1]
    found = qmlcp.density_matrix(record, backwards).value
    assert np.allclose(found, twins.pooled_state(record, backwards))


@pytest.mark.parametrize("size", [(300, 1), (60, 12)])
@pytest.mark.parametrize("count", [2, 3])
def test_expectation_values_match_the_twin(size, count):
    record = twins.ragged(measured(MIXED, *size), 1)
    shadows = twins.shadows(record, range(3))
    rows = np.transpose([twins.traces(shadows, o.to_matrix()) for o in OBSERVABLES[:count]])
    result = qmlcp.expectation(record, OBSERVABLES[:count])
    assert result.value == pytest.approx(rows.mean(axis=0))
    assert result.stderr == pytest.approx(sem(rows))
    assert qmlcp.expectation(record, OBSERVABLES[1]).value == pytest.approx(result.value[1])


@pytest.mark.parametrize("num_shots", [1, 2])
def test_strings_across_the_words_of_many_wide_snapshots(num_shots):
    rng = np.random.default_rng(0)
    bits, bases = rng.integers(2, size=(9000, num_shots, 70)), rng.integers(3, size=(9000, 70))
    qubits = [3, 63, 69]
    signs = (-1.0) ** bits[..., qubits].sum(axis=-1)
    rows = signs[(bases[:, qubits] == [1, 0, 2]).all(axis=1)].ravel()
    observable = SparsePauliOp.from_sparse_list([("YXZ", qubits, 1)], 70)
    result = qmlcp.expectation(Record.from_paulis(bits, bases), observable)
    assert result.value == pytest.approx(rows.mean())
    assert result.stderr == pytest.approx(sem(rows), rel=0.01)


@pytest.mark.filterwarnings("error")
def test_a_string_on_100_qubits_is_unresolved_without_overflow():
    rng = np.random.default_rng(0)
    record = Record.from_paulis(rng.integers(2, size=(50, 100)), rng.integers(3, size=(50, 100)))
    result = qmlcp.expectation(record, "X" * 100)
    assert not result.resolved and result.interval()[0] <= -1 < 1 <= result.interval()[1]


def test_the_median_of_means_matches_the_twin():
    record = measured(MIXED, 100, 2)
    rows = twins.traces(twins.shadows(record, range(3)), OBSERVABLES[2].to_matrix())
    result = qmlcp.expectation(record, OBSERVABLES[2], median_of_means=5)
    assert result.value == pytest.approx(np.median(rows.reshape(5, -1).mean(axis=1)))
    assert result.stderr > sem(rows) and "median of 5" in result.method


def test_the_identity_is_exact():
    result = qmlcp.expectation(measured(MIXED, 50, 2), SparsePauliOp("III", 2.5))
    assert (result.value, result.stderr, result.interval()) == (2.5, 0, (2.5, 2.5))


@ENSEMBLES
def test_a_string_that_no_setting_measures_is_unresolved(ensemble):
    result = qmlcp.expectation(measured(ghz(10), 100, 10, ensemble=ensemble), "X" * 10)
    assert "weight 10" in result.reason
    assert result.interval()[1] >= 1


@pytest.mark.parametrize("target", [PURE, MIXED])
@pytest.mark.parametrize("qubits", [[0, 1, 2], [0, 2]])
def test_the_fidelity_matches_the_twin(target, qubits):
    record = twins.ragged(measured(MIXED, 40, 6), 1)
    rows = twins.traces(twins.shadows(record, qubits), twins.reduced(target, qubits))
    result = qmlcp.fidelity(record, target, qubits)
    assert (result.value, result.stderr) == pytest.approx((rows.mean(), sem(rows)))


@pytest.mark.parametrize("size", [(2000, 20), (30_000, 1)])
def test_max_fidelity_against_theory(size):
    rho = 0.6 * as_matrix(PURE) + 0.4 * MIXED
    record = measured(rho, *size)
    for target in (PURE, MIXED, rho):
        purities = [twins.exact_overlap(state, state, range(3)) for state in (rho, target)]
        exact = twins.exact_overlap(rho, target, range(3)) / max(purities)
        assert_within(qmlcp.max_fidelity(record, target), exact, error_below=0.03)


def test_every_form_of_a_target_gives_the_same_fidelity():
    circuit = QuantumCircuit(3)
    circuit.h(0)
    circuit.s(0)
    circuit.cx(0, 1)
    circuit.x(2)
    vector = Statevector(circuit)
    forms = [vector, DensityMatrix(circuit), StabilizerState(circuit), circuit, vector.data]
    forms.append(circuit.measure_all(inplace=False))
    record = measured(vector.data, 300, 20)
    results = [qmlcp.fidelity(record, form) for form in forms]
    assert_within(results[0], 1, error_below=0.07)
    assert [result.value for result in results] == pytest.approx([results[0].value] * 6)


def test_a_stabilizer_target_has_the_reduced_states_of_its_vector():
    clifford = random_clifford(5, seed=3)
    target, vector = as_target(StabilizerState(clifford)), Statevector(clifford.to_circuit())
    for qubits in ([1], [0, 3], [0, 2, 4], [1, 2, 3, 4]):
        assert np.allclose(target.reduced(qubits), twins.reduced(vector, qubits))
        assert target.purities([qubits]) == pytest.approx(
            twins.exact_overlap(vector, vector, qubits)
        )


def test_the_density_matrix_matches_the_twin_in_the_order_asked_for():
    record = measured(MIXED, 50, 5)
    shadows = twins.shadows(record, [2, 0])
    result = qmlcp.density_matrix(record, [2, 0])
    assert np.allclose(result.value, shadows.mean(axis=0))
    assert np.allclose(result.stderr, sem(shadows))


def test_the_density_matrix_reaches_the_state():
    result = qmlcp.density_matrix(measured(MIXED, 2000, 20))
    assert (abs(result.value - MIXED) < 4.7 * result.stderr).all() and result.stderr.max() < 0.02


def test_the_ppt_violation_matches_the_twin():
    record = measured(PURE, 8, 10)
    transposed = twins.shadows(record, [0, 2]).reshape(-1, 2, 2, 2, 2).swapaxes(2, 4)

    def violation(stack):
        squares = twins.over_distinct(lambda a, b, c, d: np.vdot(a, b) * np.vdot(c, d), stack, 4)
        return (squares - twins.over_distinct(lambda a, b, c: np.trace(a @ b @ c), stack, 3)).real

    stack = transposed.reshape(-1, 4, 4)
    result = qmlcp.ppt_violation(record, [0], [2])
    assert result.value == pytest.approx(violation(stack))
    assert result.stderr == pytest.approx(twins.jackknife(violation, stack))


def test_the_ppt_test_tells_a_bell_pair_from_classical_correlations():
    bell = qmlcp.ppt_violation(measured(ghz(2), 1000, 50), [0], [1])
    assert_within(bell, 0.75, error_below=0.15)
    assert bell.interval()[0] > 0
    assert qmlcp.ppt_violation(measured(ghz(3), 1000, 50), [0], [1]).interval()[0] < 0


def test_the_ppt_interval_allows_for_its_curvature():
    # Classical correlations give exactly 0, and a sample that finds them weak looks too precise.
    records = (measured(np.diag([0.5, 0, 0, 0.5]), 200, 20, s, ensemble="pauli") for s in range(40))
    low, high = np.transpose([qmlcp.ppt_violation(r, [0], [1]).interval() for r in records])
    assert np.mean((low <= 0) & (high >= 0)) > 0.8


def test_a_fidelity_past_20_qubits_is_unresolved_and_a_subsystem_still_works():
    rng = np.random.default_rng(0)
    bases = rng.integers(3, size=(200, 21))
    bits = rng.integers(2, size=(200, 20, 21)) * (bases[:, None] != 2)
    record, zeros = Record.from_paulis(bits, bases), np.eye(1, 2**21)[0]
    assert "limited to 20 qubits" in qmlcp.fidelity(record, zeros).reason
    # A circuit has local errors, whose bounds meet for a flawless device.
    assert_within(qmlcp.fidelity(record, QuantumCircuit(21)), 1)
    for target in (zeros, QuantumCircuit(21)):
        assert_within(qmlcp.fidelity(record, target, [0, 20]), 1)


def test_a_wide_simulated_chain_is_a_target_on_small_subsystems():
    # Cut after four sites, the long chain begins with the state of the short one.
    noise, couplings = Noise(measurement_shrink=0.9), [1.0, 0.7, 0.4]
    (short,) = evolve(XYChain(couplings), [0.6], noise=noise)
    (long,) = evolve(XYChain(couplings + [0.0] * 18), [0.6], noise=noise)
    expected = partial_trace(short.to_qiskit(), [2]).data
    assert as_target(long).reduced([0, 1, 3]) == pytest.approx(expected, abs=1e-3)
    record = long.measure(num_settings=200, num_shots=50, seed=0)
    assert_within(qmlcp.certify(record, target=long, subsystem=[0, 1, 3]).fidelity, 1)
    assert "limited to 20 qubits" in qmlcp.fidelity(record, long).reason


@pytest.mark.parametrize("layout", [[2, 0, 1], [3, 1, 2]])
def test_a_transpiled_target_is_read_through_its_layout(layout):
    circuit = _circuit(("x", 0), ("ry", 0.6, 1), ("cx", 1, 0), ("cx", 1, 2), ("rx", 0.3, 2))
    line = [[q, q + 1] for q in range(max(layout))]
    options = {"coupling_map": line, "basis_gates": ["u", "cx"], "seed_transpiler": 0}
    placed = transpile(circuit.measure_all(inplace=False), initial_layout=layout, **options)
    assert Statevector(as_target(placed, 3).reduced(range(3))).equiv(Statevector(circuit))


def test_a_target_may_be_routed_through_other_qubits():
    options = {"coupling_map": [[0, 1], [1, 2], [2, 3], [3, 4]], "basis_gates": ["u", "cx"]}
    placed = transpile(_circuit(("h", 0), ("cx", 0, 1)), initial_layout=[0, 4, 1], **options)
    assert as_target(placed).overlap(as_target(_circuit(("h", 0), ("cx", 0, 1)))) == pytest.approx(
        1
    )


def test_a_target_is_mixed_by_a_reset_or_a_channel_inside_an_instruction():
    dephasing = Kraus([np.diag([1, 0]), np.diag([0, 1])]).to_instruction()
    for last in Reset(), dephasing:
        inner, circuit = QuantumCircuit(2), QuantumCircuit(3)
        inner.h(0)
        inner.cx(0, 1)
        inner.append(last, [0])
        circuit.append(inner.to_instruction(), [2, 1])
        assert as_target(circuit).purities([[0, 1, 2]]) == pytest.approx([0.5])


def _circuit(*gates):
    circuit = QuantumCircuit(3, 1)
    for name, *arguments in gates:
        getattr(circuit, name)(*arguments)
    return circuit


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda r: qmlcp.expectation(r, "ZZ"), "acts on 2 qubits"),
        (lambda r: qmlcp.expectation(r, "ZQZ"), "not a Pauli label"),
        (lambda r: qmlcp.expectation(r, []), "empty"),
        (lambda r: qmlcp.expectation(r, SparsePauliOp("ZZZ", 1j)), "not Hermitian"),
        (lambda r: qmlcp.expectation(r, np.eye(8)), "must be a SparsePauliOp"),
        (lambda r: qmlcp.expectation(r, "ZZZ", median_of_means=21), "splits 20 ways"),
        (lambda r: qmlcp.expectation(Record(r.bits), "ZZZ"), "needs the unitaries"),
        (lambda r: qmlcp.fidelity(Record(r.bits), PURE), "needs the unitaries"),
        (lambda r: qmlcp.fidelity(r, ghz(2)), "has 2 qubits"),
        (lambda r: qmlcp.fidelity(r, 2 * PURE), "normalise"),
        (lambda r: qmlcp.fidelity(r, np.diag([2, -1, 0, 0, 0, 0, 0, 0])), "no density matrix"),
        (lambda r: qmlcp.fidelity(r, "ghz"), "must be a Statevector"),
        (lambda r: qmlcp.fidelity(r, _circuit(("rx", Parameter("t"), 0))), "unbound parameter t"),
        (lambda r: qmlcp.fidelity(r, _circuit(("measure", 0, 0), ("h", 0))), "before its end"),
        (lambda r: qmlcp.ppt_violation(r[:4], [0], [1]), "at least 5 settings"),
        (lambda r: qmlcp.density_matrix(measured(ghz(9), 5, 2)), "limited to 8"),
    ],
)
def test_bad_requests_are_refused(call, words):
    with pytest.raises(InputError, match=words):
        call(measured(MIXED, 20, 2))
