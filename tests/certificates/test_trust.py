"""Each known way of fooling a verdict, once. benchmarks/verdicts.py counts them over many runs."""

from itertools import product

import numpy as np
import pytest
from qiskit.quantum_info import SparsePauliOp

import qmlcp
from benchmarks import verdicts
from benchmarks.shallow_chains import overturned
from benchmarks.verdicts import basis_state, dephased, flips, ghz, shots, zeros
from qmlcp import Record, certify
from qmlcp.estimators.checks import pulse_errors
from qmlcp.estimators.checks.screening import screen
from qmlcp.estimators.uncertainty.intervals import Tails
from qmlcp.records import Settings
from tests.estimators.twins import all_bases, assert_within, measured
from tests.states.twins import random_state

LOPSIDED = random_state(3, 1, seed=11)


def record_of(state, settings, count=200, seed=0):
    return Record(shots(state, settings, count, np.random.default_rng(seed)), settings)


def bases(*labels):
    return Settings.from_bases([list(label) for label in labels])


def judged(record, target, minimum=0.9, **options):
    return certify(record, target=target, min_fidelity=minimum, model=None, **options)


def test_a_preparation_error_in_the_calibration_earns_no_pass():
    rng = np.random.default_rng(0)
    settings = Settings.draw("cue", 500, 4, rng)
    record = record_of(dephased(4, 0.85), settings)
    record = record.replace(calibration=zeros(4, flips(0.02), rng))
    certificate = judged(record, ghz(4))
    assert certificate.fidelities["corrected"].value > 0.9
    assert not certificate.verdict
    assert_within(certificate.fidelity, 0.85)


def test_a_value_that_no_state_has_does_not_pass_even_if_the_calibration_is_assumed():
    rng = np.random.default_rng(0)
    record = record_of(dephased(4, 0.9), Settings.draw("cue", 500, 4, rng))
    record = record.replace(calibration=zeros(4, flips(0.08), rng))
    certificate = judged(record, ghz(4), assume="calibration")
    assert certificate.fidelity.value > 1.2
    assert certificate.verdict.outcome == "unresolved"
    assert "overcorrects" in certificate.verdict.summary


def test_three_bases_determine_the_fidelity_of_a_bell_pair():
    certificate = judged(record_of(dephased(2, 0.5), bases("XX", "YY", "ZZ"), 4000), ghz(2))
    assert_within(certificate.fidelity, 0.5, error_below=0.008)
    assert certificate.verdict.outcome == "fail"
    assert judged(record_of(dephased(2, 0.97), bases("XX", "YY", "ZZ"), 4000), ghz(2)).verdict


def test_bases_that_leave_a_string_out_give_bounds_and_name_it():
    state = [(0.9, ghz(2)), (0.1, basis_state(2, 1))]
    found = qmlcp.fidelity(record_of(state, bases("XX", "ZZ"), 4000), ghz(2))
    low, high = found.interval(0.9999)
    assert 0.35 < low <= 0.9 <= high < 1.05
    assert "YY" in found.reason


def test_bases_that_favour_z_do_not_inflate_a_fidelity():
    chosen = np.random.default_rng(0).choice(3, (2000, 4), p=[0.28, 0.28, 0.44])
    found = qmlcp.fidelity(record_of(dephased(4, 0.5), Settings.from_bases(chosen)), ghz(4))
    low, high = found.interval(0.9999)
    assert low < 0.5 < high < 0.7


def test_grouped_bases_give_an_energy_with_shot_noise():
    energy = SparsePauliOp(["ZZI", "IZZ", "XII", "IXI", "IIX"], [-1, -1, 0.5, 0.5, 0.5])
    exact = (LOPSIDED.conj() @ energy.to_matrix() @ LOPSIDED).real
    record = measured(LOPSIDED, bases("ZZZ", "XXX"), 10_000)
    assert_within(qmlcp.expectation(record, energy), exact, error_below=0.025)
    assert "IIY" in qmlcp.expectation(record, energy + SparsePauliOp("IIY")).reason


def test_terms_that_never_varied_leave_room_for_a_rare_shot_of_noise():
    """With 1% of random shots, one run in seven of this size holds none."""
    energy = SparsePauliOp.from_sparse_list([("ZZ", [q, q + 1], 1) for q in range(150)], 151)
    bits = np.tile([[0], [1]], (1, 100, 151))
    low, high = qmlcp.expectation(Record.from_paulis(bits, [["Z"] * 151]), energy).interval()
    assert 0.97 * 150 < low < 0.99 * 150 < high


def test_random_bases_may_be_sorted():
    drawn = measured(ghz(6), 1500, 10, ensemble="pauli")
    order = np.lexsort(drawn.bases.T)
    record = Record.from_paulis(drawn.bits[order], drawn.bases[order])
    assert judged(record, ghz(6), 0.6).verdict
    assert_within(qmlcp.purity(record, [0, 1]), 0.5)


def test_settings_that_disagree_widen_the_errors_and_are_reported():
    settings, rng = all_bases(3), np.random.default_rng(0)
    parts = [
        shots([(1 - share, ghz(3)), (share, basis_state(3, 1))], settings[i], 2000, rng)[0]
        for i, share in enumerate(rng.uniform(0, 0.4, 27))
    ]
    unsteady = judged(Record(parts, settings), ghz(3))
    steady = judged(record_of([(0.8, ghz(3)), (0.2, basis_state(3, 1))], settings, 2000), ghz(3))
    assert "No single state fits" in unsteady.warnings[0]
    assert unsteady.fidelity.stderr > 2.5 * steady.fidelity.stderr


@pytest.mark.parametrize("what", ["bits", "target"])
def test_a_fail_that_another_order_would_pass_says_so(what):
    record, target = measured(LOPSIDED, 600, 200), LOPSIDED
    if what == "bits":
        record = Record(record.bits[..., ::-1], record.settings)
    else:
        target = target.reshape(2, 2, 2).T.ravel()
    verdict = judged(record, target, 0.93).verdict
    assert not verdict
    assert ("bit order" if what == "bits" else "target's qubits reversed") in verdict.summary


@pytest.mark.parametrize("order", ["settings", "shots"])
def test_a_drifting_ghz_phase_needs_a_pass_in_both_halves(order):
    rng = np.random.default_rng(0)
    settings = Settings.draw("cue", 1000, 4, rng)
    early, late = ([(1, ghz(4, phase))] for phase in (0, 1.3))
    if order == "shots":
        bits = np.concatenate([shots(s, settings, 50, rng) for s in (early, late)], axis=1)
    else:
        bits = np.r_[shots(early, settings[:500], 100, rng), shots(late, settings[500:], 100, rng)]
    record = Record(bits, settings)
    certificate = judged(record, ghz(4), 0.68)
    assert order in certificate.drift.found
    assert certificate.fidelity.interval()[0] > 0.68
    assert certificate.verdict.outcome == "unresolved"
    assert "both halves pass" in judged(record, ghz(4), 0.4).verdict.summary


def overrotated(state, pulses, count=500, seed=0):
    rng = np.random.default_rng(seed)
    settings = Settings.draw("cue", count, len(state[0][1]).bit_length() - 1, rng)
    return Record(shots(state, settings, 150, rng, pulses), settings)


def test_pulses_that_are_clearly_off_widen_every_error_and_are_named():
    state = [(0.8, basis_state(6)), (0.2, basis_state(6, 63))]
    record, exact = (overrotated(state, pulses, 2000) for pulses in (1.1, 1))
    certificate = judged(record, basis_state(6), 0.82)
    assert certificate.fidelity.value > 0.84 and certificate.verdict.outcome == "unresolved"
    assert "Calibrate the pulses" in certificate.verdict.advice
    assert any("by other angles" in warning for warning in certificate.warnings)
    assert_within(certificate.fidelity, 0.8, 2)
    for truth, estimator in [
        (0.68, lambda each: qmlcp.purity(each, theory=basis_state(6))),
        (1, lambda each: qmlcp.expectation(each, "IIIIZZ", theory=basis_state(6))),
    ]:
        assert_within(estimator(record), truth, 3)
        assert estimator(record).stderr > 2 * estimator(exact).stderr


@pytest.mark.parametrize(
    "name",
    [
        "pulses: 2% long, spins along Z",
        "pulses: 2% long on Z, 2% short on X",
        "pulses: 2% long in one of two devices",
    ],
)
def test_pulses_that_are_too_little_off_to_be_noticed_earn_no_pass(name):
    """Taken at their word, the first pass in four runs of five."""
    assert verdicts.wrong_verdicts(verdicts.cells()[name](), 20)[0] <= 0.25


def test_the_qubit_whose_pulses_are_off_is_named():
    record = overrotated([(1, basis_state(6))], [1, 1, 1.1, 1, 1, 1])
    assert any("On qubit 2 they" in each for each in judged(record, basis_state(6)).warnings)


def test_a_telltale_sees_no_state_and_as_much_of_a_wrong_pulse_as_its_axis_does():
    axes = Settings.draw("cue", 400_000, 1, 0).axes[:, 0]
    moves = (overturned(axes, 1 + 1e-6) - axes) / 1e-6
    terms = np.column_stack([np.ones(len(axes)), axes, moves])
    found = 3 * pulse_errors.telltales(axes).T @ terms / len(axes)
    expected = np.hstack([np.zeros((3, 4)), np.diag(pulse_errors.GAINS)])
    assert found == pytest.approx(expected, abs=0.015)


def test_the_error_of_each_qubits_pulses_is_fitted_even_if_only_pairs_show_it():
    pulses = np.array([1.04, 1, 0.97, 1])
    found = screen(overrotated([(1, ghz(4))], pulses, 1000), range(4)).overrotation
    assert_within(found, pulses - 1, 5, error_below=0.012)


def test_a_subsystems_pass_says_what_it_leaves_open():
    record = record_of(dephased(6, 0.5), Settings.draw("cue", 400, 6, 0))
    verdict = judged(record, ghz(6), 0.7, subsystem=[0, 1, 2]).verdict
    assert verdict
    assert "no verdict on the whole state" in verdict.summary


def test_coin_flips_do_not_pass_on_part_of_a_scrambled_target():
    rng = np.random.default_rng(0)
    record = Record(rng.integers(2, size=(400, 200, 8)), Settings.draw("cue", 400, 8, rng))
    verdict = judged(record, verdicts.scrambled(8), 0.6, subsystem=[0, 1, 2]).verdict
    assert verdict.outcome == "unresolved"
    assert "coin flips" in verdict.summary


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda bits, rng: bits.swapaxes(0, 1), "column for each setting"),
        (verdicts.stuck, "qubit 2 reads 0"),
        (verdicts.padded, "padded"),
    ],
)
def test_shots_that_cannot_be_randomized_measurements_are_named(spoil, cause):
    bits = spoil(measured(basis_state(4, 5), 200, 150).bits, np.random.default_rng(0))
    try:
        reason = qmlcp.renyi_entropy(Record(bits)).reason
    except qmlcp.InputError as error:
        reason = str(error)
    assert cause in reason


def test_a_method_names_the_theory_only_where_it_is_used():
    record = measured(ghz(11), 20, 50)
    found = qmlcp.purities(record, [range(2), range(11)], theory=ghz(11))
    assert ["common randomized" in method for method in found.methods] == [True, False]


def test_random_cliffords_are_not_labelled_cue():
    settings = Settings.from_unitaries(Settings.draw("clifford", 50, 3, 0).unitaries)
    assert settings.ensemble == "clifford"


def test_a_digest_covers_the_settings_and_the_calibration():
    record, other = (measured(ghz(2), 20, 10, seed) for seed in range(2))
    variants = [record, record.replace(unitaries=other.settings), record.replace(calibration=other)]
    assert len({each.digest for each in variants}) == 3
    assert record.replace(provenance={"note": "x"}).digest == record.digest


def wrong_passes(name):
    return verdicts.wrong_verdicts(verdicts.cells()[f"heavy tails: {name}"](), 100)[0]


def test_heavy_tails_give_no_wrong_pass():
    assert max(map(wrong_passes, ["GHZ-6 at 0.5, 50 pauli", "GHZ-8 at 0.2, 50 pauli"])) <= 0.04


def test_they_would_without_room_for_rare_settings(monkeypatch):
    def student(self, moments, side, quantile):
        return quantile * np.sqrt(moments.variance)

    monkeypatch.setattr(Tails, "reach", student)
    monkeypatch.setattr(Tails, "blind_spot", lambda self: 0.0)
    assert wrong_passes("GHZ-8 at 0.2, 50 pauli") > 0.1


@pytest.mark.parametrize(
    ("name", "runs"),
    [
        ("heavy tails: GHZ-8 at 0.5, 50 cue", 100),
        ("bases: XX, YY, ZZ", 150),
        ("bases: GHZ-3's stabilizers, 40 shots", 150),
    ],
)
def test_wrong_verdicts_are_as_rare_as_the_confidence_says(name, runs):
    limit = 0.025 + 4 * (0.025 * 0.975 / runs) ** 0.5
    assert max(verdicts.wrong_verdicts(verdicts.cells()[name](), runs)) < limit


@pytest.mark.parametrize("name", ["GHZ, dephased", "scrambled"])
def test_a_good_device_does_pass(name):
    cell = verdicts.power_cells()[name]
    assert [verdicts.outcomes(cell, [-0.05], seed) for seed in range(8)].count(["pass"]) >= 4


def test_a_complete_set_in_any_order_gives_one_answer():
    record = measured(LOPSIDED, Settings.from_bases(list(product(range(3), repeat=3))), 100)
    values = [qmlcp.fidelity(each, LOPSIDED).value for each in (record, record[::-1])]
    assert values[0] == pytest.approx(values[1])


def test_a_readout_that_is_never_asked_for_a_one_earns_no_pass():
    target, bits = basis_state(2), np.zeros((1, 500, 2), int)
    only_z = Record.from_paulis(bits, [["Z", "Z"]])
    verdict = certify(only_z, target=target, min_fidelity=0.9).verdict
    assert verdict.outcome == "unresolved" and "stuck" in verdict.summary
    turns = np.array([[np.eye(2)] * 2, [np.eye(2)[::-1]] * 2])
    both = Record(np.vstack([bits, 1 - bits]), turns)
    assert certify(both, target=target, min_fidelity=0.9).verdict.outcome == "pass"


@pytest.mark.parametrize("num_shots", [100, 1100])
def test_a_readout_of_only_zeros_is_no_bell_state(num_shots):
    dead = Record.from_paulis(np.zeros((2, num_shots, 2), int), [["Z", "Z"], ["X", "X"]])
    verdict = certify(dead, target=np.array([1, 0, 0, 1]) / 2**0.5, min_fidelity=0.8).verdict
    assert verdict.outcome == "unresolved" and "stuck" in verdict.summary
    if num_shots > 130:
        assert "stuck" in qmlcp.fidelity(dead, np.array([1, 0, 0, 1]) / 2**0.5).reason
