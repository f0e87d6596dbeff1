import json

import numpy as np
import pytest
from qiskit import QuantumCircuit

import qmlcp
from qmlcp import InputError
from qmlcp.simulation import XYChain, evolve
from tests.estimators.twins import ghz, measured
from tests.states.twins import random_state

MIXED = random_state(4, 3, seed=5)
NOISY = 0.8 * np.outer(ghz(4), ghz(4)) + 0.2 * np.eye(16) / 16
CASES = {
    "entropy": (MIXED, {"subsystem": [0, 2]}, lambda r: qmlcp.renyi_entropy(r, [0, 2])),
    "purity": (NOISY, {"quantity": "purity"}, qmlcp.purity),
    "few shots": (MIXED, {"quantity": "purity", "num_shots": 5}, qmlcp.purity),
    "fidelity": (NOISY, {"target": ghz(4)}, lambda r: qmlcp.fidelity(r, ghz(4))),
    "expectation": (NOISY, {"observable": "IIZZ"}, lambda r: qmlcp.expectation(r, "IIZZ")),
}


@pytest.mark.parametrize(("state", "options", "estimator"), CASES.values(), ids=CASES)
@pytest.mark.parametrize(("source", "ensemble"), [("pilot", "cue"), ("state", "pauli")])
def test_the_achieved_error_is_within_a_quarter_of_the_plan(
    state, options, estimator, source, ensemble
):
    if source == "pilot":
        plan = qmlcp.plan(measured(state, 4000, 64, seed=1000), 0.04, **options)
    else:
        plan = qmlcp.plan(state, 0.04, ensemble=ensemble, **options)
    assert plan.stderr <= 0.04 and plan.ensemble == ensemble
    size = plan.num_settings, plan.num_shots
    found = [estimator(measured(state, *size, seed, ensemble=ensemble)) for seed in range(250)]
    # One run in thousands lacks a basis, and says so.
    values = [each.value for each in found if not each.slack]
    assert len(values) > 245
    assert np.std(values, ddof=1) == pytest.approx(plan.stderr, rel=0.25)


def test_dear_settings_buy_more_shots():
    pilot = measured(MIXED, 200, 100)
    cheap, dear = (qmlcp.plan(pilot, 0.01, setting_cost=cost) for cost in (1, 1000))
    assert dear.num_shots > 2 * cheap.num_shots and dear.num_settings < cheap.num_settings


def test_a_simulated_chain_and_a_wide_clifford_circuit_are_planned():
    (state,) = evolve(XYChain(300 * (1 - np.eye(4))), [1e-3])
    plan = qmlcp.plan(state, 0.02, subsystem=[0, 1])
    record = state.measure(num_settings=plan.num_settings, num_shots=plan.num_shots, seed=0)
    assert qmlcp.renyi_entropy(record, [0, 1]).stderr == pytest.approx(0.02, rel=0.25)
    wide = QuantumCircuit(60)
    wide.h(0)
    wide.cx(0, range(1, 60))
    plans = [qmlcp.plan(source, 0.02, subsystem=[0, 2]) for source in (wide, ghz(3))]
    assert plans[0].num_settings == pytest.approx(plans[1].num_settings, rel=0.1)


def test_a_real_pilot_predicts_the_error_of_the_whole_run(brydges):
    record = qmlcp.load(brydges / "unitaries_10_T_5_flr_1.mat")
    achieved = qmlcp.renyi_entropy(record, range(5)).stderr
    pilots = (record[start : start + 100] for start in range(0, 500, 100))
    plans = [qmlcp.plan(pilot, achieved, subsystem=range(5), num_shots=150) for pilot in pilots]
    assert np.sqrt(np.median([plan.num_settings for plan in plans]) / 500) == pytest.approx(
        1, rel=0.25
    )


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"stderr": 0}, "positive number"),
        ({"stderr": float("nan")}, "positive number"),
        ({"quantity": "energy"}, "must be one of"),
        ({"quantity": "fidelity"}, "needs a target"),
        ({"quantity": "purity", "observable": "ZZZZ"}, "observable goes with"),
        ({"num_shots": 1}, "at least 2"),
        ({"setting_cost": -1}, "at least 0"),
        ({"ensemble": "pauli"}, "its own ensemble"),
        ({"source": measured(MIXED, 10, 50)}, "at least 20 settings"),
        ({"source": measured(np.eye(256) / 256, 20, 8)}, "does not resolve"),
    ],
)
def test_bad_plans_are_refused(options, words):
    with pytest.raises(InputError, match=words):
        qmlcp.plan(**{"source": measured(MIXED, 50, 50), "stderr": 0.01} | options)


def test_the_command_plans_from_a_pilot_or_a_state(cli, tmp_path):
    pilot, state, circuit = (tmp_path / name for name in ("pilot.npz", "ghz.npy", "bell.qasm"))
    measured(ghz(3), 100, 50).save(pilot)
    np.save(state, ghz(3))
    circuit.write_text('OPENQASM 2.0; include "qelib1.inc"; qreg q[2]; h q[0]; cx q[0],q[1];')
    expected = qmlcp.plan(qmlcp.load(pilot), 0.02, subsystem=[0, 1])
    assert cli("plan", pilot, "--stderr", 0.02, "--subsystem", "0-1").out == f"{expected}\n"
    answer = json.loads(cli("plan", pilot, "--stderr", 0.02, "--target", state, "--json").out)
    assert answer == vars(qmlcp.plan(qmlcp.load(pilot), 0.02, target=ghz(3)))
    simulated = cli("plan", "--state", circuit, "--stderr", 0.05, "--quantity", "fidelity")
    assert simulated.status == 0 and "give the fidelity to +/- 0.05" in simulated.out
    cli("plan", "--stderr", 0.02).assert_refused("either a pilot")
    cli("plan", pilot, "--stderr", 0.02, "--subsystem", "2-").assert_refused("0-4")
    cli("plan", pilot, "--stderr", 0.02, "--subsystem", "3").assert_refused("out of range")
