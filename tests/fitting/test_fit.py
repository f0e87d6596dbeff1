import json
from dataclasses import replace

import numpy as np
import pytest
from qiskit.quantum_info import SparsePauliOp

import qmlcp
from qmlcp import InputError, Record, fit
from qmlcp.simulation import HeisenbergChain, IsingChain, Noise, XYChain, evolve
from tests.fitting.support import CHAIN, NOISE, READOUT, TIMES, assert_near, measured
from tests.simulation.support import lopsided

PAIRS = np.triu_indices(4, 1)
OTHER = XYChain.power_law(4, 370, 1.01)


@pytest.fixture(scope="module")
def simple():
    return fit(measured(OTHER), TIMES, CHAIN, free=["scale", "exponent", "uniform readout"])


def test_a_scale_and_an_exponent_are_found(simple):
    for name, truth in {"scale": 370 / 420, "exponent": 1.01, "uniform readout": 0.02}.items():
        assert_near(simple.parameters[name], truth)
    assert_near(simple.parameters["couplings"][PAIRS], OTHER.couplings[PAIRS])
    assert simple.parameters["scale"].stderr < 0.005
    assert simple.chain.couplings == pytest.approx(simple.parameters["couplings"].value)
    assert simple.p_value > 1e-4 and len(simple.misfits) == 8


def test_what_was_not_free_is_unresolved(simple):
    assert "held" in simple.parameters["dephasing"].reason[0]
    covariance = simple.covariance("scale", "exponent", "gradient")
    assert covariance[1, 1] == pytest.approx(simple.parameters["exponent"].stderr ** 2)
    assert np.isinf(covariance[2]).all() and np.isfinite(covariance[0, 1])


def test_entropies_carry_the_errors_and_states_serve_as_theory(simple):
    (truth,) = evolve(OTHER, [8e-3], noise=READOUT)
    entropy = simple.renyi_entropy([8e-3], [0, 1])[0]
    assert_near(entropy, truth.renyi_entropy([0, 1]))
    assert 0 < entropy.stderr < 0.05
    record = truth.measure(num_settings=100, num_shots=150, seed=3)
    helped = qmlcp.purity(record, theory=simple)
    assert helped.value == qmlcp.purity(record, theory=simple.states([8e-3])[0]).value
    assert helped.stderr < qmlcp.purity(record).stderr
    with pytest.raises(InputError, match="does not say when"):
        qmlcp.purity(record.replace(provenance={}), theory=simple)
    with pytest.raises(InputError, match="a state for each time"):
        qmlcp.certify(record, target=simple, min_fidelity=0.5)


def test_every_group_is_found_at_once():
    rng = np.random.default_rng(0)
    chain = XYChain(np.triu(CHAIN.couplings * rng.uniform(0.9, 1.1, (4, 4))), [60, -20, -70, 30])
    errors, rates = rng.uniform(0.01, 0.04, (2, 4)), rng.uniform(10, 30, (2, 4))
    truths = dict(
        zip(["preparation", "readout", "dephasing", "decay"], [*errors, *rates], strict=True)
    )
    noise = Noise(
        preparation_error=errors[0],
        measurement_shrink=1 - 2 * errors[1],
        dephasing_rate=rates[0],
        decay_rate=rates[1],
    )
    found = fit(measured(chain, noise), TIMES, CHAIN, free=["couplings", "fields", *truths])
    for name, truth in (truths | {"fields": chain.fields}).items():
        assert_near(found.parameters[name], truth)
    assert_near(found.parameters["couplings"][PAIRS], chain.couplings[PAIRS])
    assert not found.parameters["uniform fields"].resolved


@pytest.mark.parametrize(
    ("chain", "noise", "name", "group"),
    [
        (
            XYChain(CHAIN.couplings + np.diag([0, 84, 0], 1) + np.diag([0, 84, 0], -1)),
            NOISE,
            "couplings[1,2]",
            "couplings",
        ),
        (XYChain(CHAIN.couplings, [0, 0, 50, 0]), NOISE, "fields[2]", "fields"),
        (CHAIN, replace(NOISE, dephasing_rate=[0, 60, 0, 0]), "dephasing[1]", "dephasing"),
    ],
)
def test_a_planted_fault_is_named_first_and_its_group_freed(chain, noise, name, group):
    found = fit(measured(chain, noise), TIMES, CHAIN, noise=NOISE)
    assert found.departures[0].name == name
    assert group in found.free and len(found.free) <= 8  # Chance frees one or two more.


def test_a_missing_term_is_noticed_and_can_be_added():
    truth = CHAIN.to_qiskit() + SparsePauliOp("IIYI", 30)
    records = measured(truth)
    lacking = fit(records, TIMES, CHAIN, noise=READOUT, free=["scale"])
    assert lacking.p_value < 1e-6 and lacking.missing_terms[0] == "Y1"
    assert abs(lacking.misfits[0].excess.value) > 3 * lacking.misfits[0].excess.stderr
    whole = fit(records, TIMES, CHAIN, noise=READOUT, free=["scale", "Y1"])
    assert_near(whole.parameters["Y1"], 30)
    assert whole.p_value > 1e-4 and whole.chain.to_qiskit().equiv(truth, atol=10)


@pytest.mark.parametrize(
    "operator", [lopsided(3), HeisenbergChain([500, 700], [90, 0, -90]).to_qiskit()]
)
def test_each_term_of_an_operator_is_found(operator):
    records = measured(1.05 * operator, initial="r+0")
    found = fit(records, TIMES, operator, noise=READOUT, free=["terms"], initial="r+0")
    assert_near(found.parameters["terms"], 1.05 * operator.coeffs.real)
    assert "X0 X1" in repr(found) and found.to_html()


def test_intervals_hold_under_a_wrong_model():
    """Each setting's rotations are off, which the model lacks and the shots' own errors miss."""
    (state,) = evolve(XYChain([400.0]), [1e-3], noise=READOUT)
    values, errors = [], []
    for seed in range(40):
        rng = np.random.default_rng(seed)
        record = state.measure(num_settings=30, num_shots=2000, seed=seed)
        angles = rng.normal(0, 0.1, (30, 2, 1, 1))
        twists = np.cos(angles) * np.eye(2) + np.sin(angles) * np.array([[0, 1], [-1, 0]])
        record = record.replace(unitaries=twists @ record.unitaries)
        scale = fit(record, 1e-3, XYChain([400.0]), noise=READOUT, free=["scale"]).parameters[
            "scale"
        ]
        values.append(scale.value)
        errors.append(scale.stderr)
    assert np.std(values) > 3 / np.sqrt(60_000)
    assert 0.6 < np.mean(errors) / np.std(values) < 1.7


def test_what_the_shots_cannot_tell_is_unresolved():
    free = ["scale", "uniform preparation", "uniform readout"]
    found = fit(measured(times=[0]), [0], CHAIN, free=free)
    assert not any(found.parameters[name].resolved for name in free)
    assert found.renyi_entropy([3e-3], [0, 1]).reason[0]
    json.loads(found.to_json())


@pytest.mark.parametrize("seed", [7, 10, 19])
def test_shots_in_z_alone_do_not_lead_each_coupling_to_a_side_peak(seed):
    every_z = Record.from_paulis([[0] * 4], [[2] * 4])
    records = measured(OTHER, ensemble=every_z, num_settings=None, num_shots=2000, seed=seed)
    found = fit(records, TIMES, CHAIN, noise=READOUT, free=["couplings"])
    assert_near(found.parameters["couplings"][0, 1], 370)


def test_one_setting_is_resampled_by_its_shots():
    every_z = Record.from_paulis([[0] * 4], [[2] * 4])
    records = measured(OTHER, ensemble=every_z, num_settings=None, num_shots=2000)
    found = fit(records, TIMES, CHAIN, noise=READOUT, free=["couplings"])
    assert_near(found.parameters["couplings"][0, 1], 370)
    assert "over shots" in found.parameters["scale"].method and repr(found)


def test_a_long_chain_is_fitted_by_windows():
    truth = IsingChain(np.random.default_rng(0).uniform(0.8, 1.2, 17), 0.7)
    records = measured(truth, times=[0.5], num_settings=60)
    found = fit(records, [0.5], IsingChain([1.0] * 17, 0.7), noise=READOUT, free=["couplings"])
    bonds = np.arange(17), np.arange(1, 18)
    assert_near(found.parameters["couplings"][bonds], truth.couplings[bonds])
    assert "windows" in found.parameters["scale"].method and found.p_value > 1e-4
    assert "qubits 0-3" in repr(found)


RECORDS = measured(num_settings=3, num_shots=5)
WIDE = [Record.from_paulis(np.zeros((1, 12), int), np.zeros((1, 12), int))]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"records": []}, "at least one record"),
        ({"records": [Record(r.bits) for r in RECORDS]}, "unitaries"),
        ({"records": RECORDS[:1] * 3}, "same shots"),
        ({"times": [1e-3]}, "1 times for 3 records"),
        ({"times": [1, 3, 5]}, "times are in seconds"),
        ({"chain": XYChain([1.0])}, "chain has 2 qubits"),
        ({"free": ["coupling"]}, "no parameter 'coupling'.*'couplings'"),
        ({"free": ["X9"]}, "from 0 to 3"),
        ({"free": [3]}, "must list names"),
        (
            {
                "records": WIDE,
                "times": [5e-3],
                "chain": XYChain.power_law(12, 420, 1),
                "noise": NOISE,
            },
            "at most 10 qubits.*no noise but readout",
        ),
    ],
)
def test_bad_input_names_its_cause(changes, message):
    with pytest.raises(InputError, match=message):
        fit(**{"records": RECORDS, "times": TIMES, "chain": CHAIN} | changes)


def test_of_equal_peaks_the_one_nearest_to_nominal_is_taken():
    """Two qubits cannot tell J t = 6.6 from 6.6 + pi."""
    records = measured(XYChain([440.0]), times=[0.015])
    found = fit(records, [0.015], XYChain([430.0]), noise=READOUT, free=["scale"])
    assert_near(found.parameters["scale"], 440 / 430)


def test_couplings_far_from_nominal_are_found_from_a_late_time():
    records = measured(XYChain(1.4 * CHAIN.couplings), times=[0.012])
    assert_near(
        fit(records, [0.012], CHAIN, noise=READOUT, free=["scale"]).parameters["scale"], 1.4
    )


def test_a_transverse_field_that_is_nominally_off_is_found():
    records = measured(IsingChain([200.0] * 2, 40))
    found = fit(records, TIMES, IsingChain([200.0] * 2), noise=READOUT, free=["fields"])
    assert_near(found.parameters["fields"], 40)


@pytest.mark.parametrize("noise", [None, NOISE])
def test_the_default_fit_needs_no_nominal_noise(noise):
    found = fit(measured(OTHER, noise, num_settings=16), TIMES, CHAIN)
    assert_near(found.parameters["scale"], 370 / 420)
    assert found.p_value > 1e-4
