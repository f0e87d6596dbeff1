"""Backends that answer in the styles of other providers."""

from collections import Counter
from types import SimpleNamespace

import numpy as np
import pytest
from qiskit import QuantumCircuit
from qiskit.primitives import BackendSamplerV2
from qiskit.providers import BackendV2, Options
from qiskit.providers.basic_provider import BasicSimulator
from qiskit.result import Result
from qiskit.transpiler import Target

from qmlcp.estimators.checks.faults import keeps_shot_order
from qmlcp.hardware import RunStopped, Service, measure, resume
from tests.hardware.support import bases, born_p_value, lopsided

SIZES = {"num_settings": 8, "num_shots": 200, "seed": 1}


def as_hex(shots):
    return [hex(int(shot.replace(" ", ""), 2)) for shot in shots]


STYLES = {
    "hexadecimal": lambda shots: {"counts": Counter(as_hex(shots)), "memory": as_hex(shots)},
    "binary": lambda shots: {"counts": Counter(as_hex(shots)), "memory": shots},
    "binary counts": lambda shots: {"counts": Counter(shots), "memory": shots},
    "memory only": lambda shots: {"memory": shots},
    "counts only": lambda shots: {"counts": Counter(as_hex(shots))},
    "reversed memory": lambda shots: {"counts": Counter(shots), "memory": [s[::-1] for s in shots]},
    "lost shots": lambda shots: {"counts": Counter(shots[shots.count("000") % 5 :])},
}


class Provider(BackendV2):
    target = Target.from_configuration(["rx", "ry", "rz", "cx", "measure"], num_qubits=3)
    max_circuits = None

    def __init__(self, style):
        super().__init__(name="provider")
        self.style, self.jobs = style, []

    @classmethod
    def _default_options(cls):
        return Options(shots=1)

    def run(self, circuits, shots):
        number = len(self.jobs)
        done = BasicSimulator().run(circuits, shots=shots, memory=True, seed_simulator=number)
        memories = [done.result().get_memory(i) for i in range(len(circuits))]

        def result():
            parts = [{"shots": shots, "success": True, "data": self.style(m)} for m in memories]
            return Result.from_dict({"results": parts, "success": True})

        self.jobs.append(
            SimpleNamespace(result=result, job_id=lambda: str(number), size=len(circuits))
        )
        return self.jobs[-1]


@pytest.fixture(autouse=True)
def _scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(Service, "poll_seconds", 0)


@pytest.mark.parametrize("wrap", [lambda b: b, lambda b: BackendSamplerV2(backend=b)])
@pytest.mark.parametrize("style", STYLES)
def test_each_style_gives_the_shots_that_were_taken(style, wrap):
    record = measure(lopsided(), wrap(Provider(STYLES[style])), **SIZES)
    assert born_p_value(record, lopsided()) > 1e-5
    assert born_p_value(record.calibration, QuantumCircuit(3)) > 1e-5
    assert keeps_shot_order(record) == (style in list(STYLES)[:4])
    assert (record.shots.min() < 200) == (style == "lost shots")


@pytest.mark.parametrize("style", ["hexadecimal", "binary counts"])
def test_the_circuits_own_bits_stay_out_of_the_record(style):
    circuit = QuantumCircuit(3, 2)
    circuit.x([0, 1])
    circuit.measure([0, 1], [0, 1])
    circuit.x([0, 1, 2])
    record = measure(circuit, Provider(STYLES[style]), ensemble=bases("ZZZ"), num_shots=5)
    assert np.unique(record.bits[0], axis=0).tolist() == [[0, 0, 1]]


@pytest.mark.parametrize(
    ("data", "words"),
    [
        ({}, "empty"),
        ({"counts": {"0x0": 0.5, "0x7": 0.5}}, "not numbers of shots"),
        ({"counts": {"0x8": 200}}, "more bits"),
    ],
)
def test_no_shot_is_made_up_and_nothing_more_is_paid_for(data, words):
    provider = Provider(lambda shots: data)
    provider.max_circuits = 5
    with pytest.raises(RunStopped, match=words):
        measure(lopsided(), provider, **SIZES)
    assert len(provider.jobs) == 1


@pytest.mark.parametrize("limit", [1, 4])
def test_a_providers_limit_on_circuits_is_kept(limit):
    provider = Provider(STYLES["binary"])
    provider.max_circuits = limit
    assert born_p_value(measure(lopsided(), provider, **SIZES), lopsided()) > 1e-5
    assert max(job.size for job in provider.jobs) == limit


def test_a_job_that_the_provider_still_has_is_fetched_and_not_run_again():
    def interrupt(shots):
        raise KeyboardInterrupt

    provider = Provider(interrupt)
    with pytest.raises(KeyboardInterrupt):
        measure(lopsided(), provider, journal="run", **SIZES)
    provider.style = STYLES["counts only"]
    provider.retrieve_job = lambda job_id: provider.jobs[int(job_id)]
    assert born_p_value(resume("run", provider, confirm=pytest.fail), lopsided()) > 1e-5
    assert len(provider.jobs) == 1
