import numpy as np
import pytest

from qmlcp import Record, certify
from qmlcp.estimators.drift import drift
from qmlcp.simulation import evolve
from tests.certificates.samples import CHAIN, joined, measured

KINDS = {
    "cue": lambda seed: measured(num_settings=64, num_shots=20, seed=seed),
    "no unitaries": lambda seed: KINDS["cue"](seed).replace(unitaries=None),
    "snapshots": lambda seed: measured(num_settings=600, num_shots=1, ensemble="pauli", seed=seed),
}


def false_alarms(kind, runs):
    return np.mean([drift(KINDS[kind](seed)).detected for seed in range(runs)])


@pytest.mark.parametrize("kind", KINDS)
def test_a_steady_device_is_seldom_said_to_drift(kind):
    assert false_alarms(kind, 100) <= 0.06


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
def test_the_false_alarm_rate_is_one_percent(kind):
    rate = false_alarms(kind, 2000)
    print(f"{kind}: {rate:.2%} false alarms")
    assert 0.001 < rate < 0.019


def test_sorted_settings_are_no_drift():
    records = (measured(ensemble="pauli", num_settings=300, seed=seed) for seed in range(20))
    assert sum(drift(each[np.lexsort(each.bases.T)]).detected for each in records) <= 3


def test_a_rotating_qubit_is_found_named_and_sized():
    def tilted(angle, seed):
        initial = [[1, 0], [1, 0], [np.cos(angle / 2), 1j * np.sin(angle / 2)], [1, 1]]
        (state,) = evolve(CHAIN, [0], initial=initial)
        return state.measure(num_settings=200, num_shots=100, seed=seed)

    certificate = certify(joined(tilted(0, 1), tilted(0.15, 2)))
    found = certificate.drift
    assert (found.detected, found.quantity) == (True, "<Y2>")
    assert abs(found.change.value - np.sin(0.15)) < 4 * found.change.stderr
    assert abs(found.scores).max() > found.limit
    assert "Warning: The device drifted: <Y2>" in repr(certificate)


def test_a_fading_readout_is_found_without_unitaries():
    record = joined(measured(0, num_shots=100), measured(0, shrink=0.6, num_shots=100, seed=2))
    found = drift(Record(record.bits))
    assert found.detected
    assert found.change.value < 0
