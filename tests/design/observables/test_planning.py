import json

import numpy as np
import pytest
import stim
from qiskit import QuantumCircuit
from qiskit.quantum_info import (
    Clifford,
    SparsePauliOp,
    Statevector,
    random_clifford,
    random_density_matrix,
    random_pauli_list,
)

import qmlcp
from benchmarks.schedules import group_deviations, heisenberg, schwinger
from qmlcp import InputError, Schedule
from qmlcp.design.observables import guesses
from qmlcp.design.observables.shares import apportioned
from qmlcp.hardware import get_backend
from qmlcp.records.pauli_strings import Strings
from tests.design.observables import samples

STIM_NAMES = {"sdg": "S_DAG"}


def in_stim(circuit):
    result = stim.Circuit(f"I {circuit.num_qubits - 1}")
    for item in circuit.data:
        qubits = [circuit.find_bit(qubit).index for qubit in item.qubits]
        result.append(STIM_NAMES.get(item.name, item.name.upper()), qubits)
    return result.to_tableau()


def wide_operator():
    """Its terms lie across two words of a shot."""
    narrow = samples.operator(6, 60)
    return narrow.apply_layout(list(range(61, 67)), 70)


@pytest.mark.parametrize("depth", [0, 1, 2, None])
@pytest.mark.parametrize("operator", [samples.operator(6, 80), wide_operator()], ids=["6", "70"])
def test_stim_finds_every_weighted_term_diagonal(operator, depth):
    schedule = qmlcp.schedule(operator, guess="0" * operator.num_qubits, depth=depth)
    for circuit, splits in zip(schedule.circuits, schedule.splits.toarray(), strict=True):
        tableau, pairs = in_stim(circuit), [g for g in circuit.data if len(g.qubits) == 2]
        for label in np.array(schedule.terms)[splits != 0]:
            assert not tableau(stim.PauliString(label[::-1])).pauli_indices("XY")
        assert depth is None or circuit.depth(lambda g: len(g.qubits) == 2) <= depth
        assert {g.name for g in pairs} <= {"swap", "iswap"}
        assert all(np.ptp([circuit.find_bit(q).index for q in g.qubits]) == 1 for g in pairs)
    weights = dict(operator.to_list())
    expected = [weights[label].real for label in schedule.terms]
    np.testing.assert_allclose(schedule.splits.sum(axis=0), expected, atol=1e-3)
    assert schedule.shares.sum() == pytest.approx(1)


def test_the_predicted_cost_is_the_variance_in_the_guess_and_falls_with_depth():
    operator, state, costs = samples.operator(), Statevector(samples.circuit()), []
    for depth in 0, 1, None:
        schedule = qmlcp.schedule(operator, guess=state, depth=depth)
        parts = [SparsePauliOp(schedule.terms, row) for row in schedule.splits.toarray()]
        variance = (group_deviations(parts, state) ** 2 / schedule.shares).sum()
        assert schedule.own_cost == pytest.approx(variance, rel=1e-3)
        costs.append(variance)
    best = group_deviations(operator.group_commuting(qubit_wise=True), state).sum() ** 2
    assert best > costs[0] > 1.2 * costs[1] > 1.3 * costs[2]


def test_disjoint_groups_get_neymans_shares():
    schedule = qmlcp.schedule(SparsePauliOp(["X", "Y", "Z"], [3, -2, 1e-3]))
    np.testing.assert_allclose(schedule.shares, np.array([3, 2, 1e-3]) / 5.001, rtol=1e-4)
    assert len(qmlcp.schedule(heisenberg(100)).shares) == 3


def test_a_guess_far_from_an_eigenstate_is_doubted():
    """The Neel state has no variance in Z, and the ground state has as much as in X."""
    np.testing.assert_allclose(
        qmlcp.schedule(heisenberg(6), guess="01" * 3).shares, 1 / 3, atol=0.04
    )


def test_a_pilot_finds_the_shares_that_a_guess_would():
    operator, circuit = schwinger(4), QuantumCircuit(4)
    circuit.x([0, 2]), circuit.ry(0.2, range(4))
    plain = qmlcp.schedule(operator)
    pilot = qmlcp.measure(circuit, ensemble=plain, total_shots=20_000, seed=1)
    learned = qmlcp.schedule(operator, guess=pilot)
    parts = [SparsePauliOp(plain.terms, row) for row in plain.splits.toarray()]
    deviations = group_deviations(parts, Statevector(circuit))
    np.testing.assert_allclose(learned.shares, deviations / deviations.sum(), atol=0.03)
    assert abs(learned.shares - plain.shares).max() > 0.15
    assert learned.own_cost == pytest.approx(deviations.sum() ** 2, rel=0.15)
    with pytest.raises(InputError, match="schedule of these observables"):
        qmlcp.schedule(2 * operator, guess=pilot)


@pytest.mark.parametrize("kind", ["label", "mixed", "stabilizer", "vector", "chain"])
def test_a_guess_gives_qiskits_second_moments(kind, monkeypatch):
    guess = state = Statevector(samples.circuit(5))
    if kind == "label":
        guess, state = "1r-l+", Statevector.from_label("1r-l+")
    elif kind == "mixed":
        guess = state = random_density_matrix(32, seed=1)
    elif kind == "stabilizer":
        state = Statevector(guess := random_clifford(5, seed=1).to_circuit())
    else:
        monkeypatch.setattr(guesses, "_MAX_TABULATED_QUBITS", 0)
        if kind == "chain":
            monkeypatch.setattr(
                type(qmlcp.estimators.as_target(guess)), "has_reduced", lambda *_: 0
            )
    terms = samples.operator(5, 40).paulis
    letters = Strings.of(list(terms), 5).letters(5)
    matrices = np.array([*terms.to_matrix(), np.eye(32)])
    expected = np.einsum(
        "iab,jbc,ca->ij", matrices, matrices, state.to_operator().data, optimize=True
    )
    np.testing.assert_allclose(guesses.second_moments(guess, letters), expected.real, atol=1e-5)


def test_gates_are_used_only_where_they_pay():
    depths = [qmlcp.schedule(heisenberg(4), depth=None, noise=rate).depth for rate in (1e-3, 0.2)]
    assert depths[0] >= 1
    assert depths[1] == 0
    broken = qmlcp.schedule(heisenberg(6), depth=1, noise=[1e-3, 1e-3, 1, 1e-3, 1e-3])
    bonds = np.concatenate([c.gates for c in broken.setting_table.circuits]).any(axis=0)
    assert bonds[[0, 4]].all()
    assert not bonds[2]


def test_a_line_is_not_forced_on_a_preparation_that_it_would_harm():
    backend, star, chain = get_backend("fake_jakarta"), QuantumCircuit(4), QuantumCircuit(4)
    star.ry(1, range(4)), star.cz([0, 0, 0], [1, 2, 3])
    chain.ry(1, range(4)), chain.cz([0, 1, 2], [1, 2, 3])
    options = {"depth": 1, "noise": backend}
    assert qmlcp.schedule(heisenberg(4), guess=chain, **options).depth == 1
    assert qmlcp.schedule(heisenberg(4), guess=star, **options).line is None


@pytest.mark.parametrize("total", [None, 2001, 100_000])
def test_a_draw_measures_every_term_within_the_budget(total):
    schedule = samples.schedule(1)
    total = total or schedule.least_shots
    settings, shots = schedule.draw(total, seed=1)
    assert total - shots < len(settings) * shots <= total
    terms = samples.operator().paulis
    images = [terms.evolve(Clifford(c), frame="s") for c in schedule.drawn_circuits(settings)]
    assert np.any([~image.x.any(axis=1) for image in images], axis=0).all()
    with pytest.raises(InputError, match=f"at least {schedule.least_shots} "):
        schedule.draw(schedule.least_shots - 1)


def test_whole_numbers_follow_the_shares():
    rng = np.random.default_rng(0)
    for total in 20, 21, 1000:
        shares, least = rng.dirichlet(np.full(20, 0.3)), rng.integers(2, size=20)
        counts = apportioned(shares, total, least)
        assert counts.sum() == total
        assert (counts >= least).all()
    assert abs(counts - 1000 * shares).max() < 5


def test_a_schedule_is_saved_whole_and_a_damaged_one_is_refused(tmp_path):
    schedule = qmlcp.schedule([samples.operator(), "IIXY", "IIII"], depth=2, noise=0.002)
    schedule.save(path := tmp_path / "s.json")
    assert Schedule.load(path) == schedule
    assert Schedule.load(path).draw(999, 1).settings.matches(schedule.draw(999, 1).settings)
    fields = json.loads(path.read_text())
    first = fields["settings"][0]
    for change in [
        {"version": 2},
        {"kind": "other"},
        {"num_qubits": 5},
        {"observables": fields["observables"][1:]},
        {"settings": [first | {"circuit": 999}, *fields["settings"][1:]]},
        {"settings": [first | {"turns": "zzzz"}, *fields["settings"][1:]]},
        {"settings": [first | {"splits": [1.0] * 99}, *fields["settings"][1:]]},
    ]:
        path.write_text(json.dumps(fields | change))
        with pytest.raises(InputError, match=r"s\.json"):
            Schedule.load(path)


@pytest.mark.parametrize(
    ("goal", "options", "message"),
    [
        ("II", {}, "nothing to measure"),
        ([], {}, "at least one observable"),
        (["XX", "X"], {}, r"widths \[1, 2\]"),
        ("XQ", {}, "not a Pauli label"),
        (SparsePauliOp("X", 1j), {}, "not Hermitian"),
        ("XX", {"depth": -1}, "depth must be"),
        ("XX", {"guess": "012"}, "must be 2 of 0, 1"),
        ("XX", {"guess": QuantumCircuit(3)}, "guess has 3 qubits"),
        ("XX", {"noise": 2}, "between 0 and 1"),
        (SparsePauliOp(random_pauli_list(12, 16_001, phase=False)), {}, "up to 16,000 terms"),
    ],
)
def test_bad_input_is_refused(goal, options, message):
    with pytest.raises(InputError, match=message):
        qmlcp.schedule(goal, **options)


def test_the_dearest_of_several_observables_gets_its_shots():
    """The least sum of variances would give Z a sixth of the shots, and cost 6."""
    labels = [f"{i:05b}".replace("0", "I").replace("1", "X") for i in range(1, 26)]
    assert qmlcp.schedule([*labels, "ZZZZZ"]).own_cost < 2.05
