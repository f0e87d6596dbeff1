"""What every kind of Schedule shares."""

import pytest
from qiskit import QuantumCircuit

import qmlcp
from qmlcp.design.schedule import Draw, Schedule, equal_shots
from qmlcp.records import Settings


class Bases(Schedule):
    kind, num_qubits, summary, least_shots = "bases", 2, "random bases", 9
    costs = property(lambda self: {"this schedule": 9.0, "another way": 27.0})
    _restored = classmethod(lambda cls, fields: cls())

    def _draw(self, total_shots, rng):
        shots = equal_shots(total_shots, 9)
        return Draw(Settings.draw("pauli", total_shots // shots, 2, rng), shots)

    def _fields(self):
        return {}


def test_a_schedule_spends_its_budget_through_a_journal(tmp_path):
    options = {"ensemble": Bases(), "total_shots": 1000, "seed": 1}
    record = qmlcp.measure(QuantumCircuit(2), journal=tmp_path / "run", **options)
    assert record.total_shots == 1000
    assert record.settings.matches(Bases().draw(1000, seed=1).settings)
    assert qmlcp.hardware.resume(tmp_path / "run").digest == record.digest


def test_the_cost_is_printed_beside_the_others():
    assert Bases().shots(0.1) == 900
    assert str(Bases()).split()[-6:] == ["this", "schedule", "90,000", "another", "way", "270,000"]


@pytest.mark.parametrize(
    ("width", "options", "message"),
    [
        (2, {"total_shots": 8}, "at least 9"),
        (2, {"num_shots": 8}, "give total_shots"),
        (3, {"total_shots": 90}, "schedule is for 2 qubits"),
        (2, {"total_shots": 90, "ensemble": "pauli"}, "needs a Schedule"),
    ],
)
def test_a_wrong_budget_or_width_is_refused(width, options, message):
    with pytest.raises(qmlcp.InputError, match=message):
        qmlcp.measure(QuantumCircuit(width), **{"ensemble": Bases()} | options)
