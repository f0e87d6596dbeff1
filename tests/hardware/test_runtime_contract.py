"""Runtime's real service, backend, Batch, Sampler and RuntimeJobV2, over a stub API client.

It pins the private parts that hardware/jobs/runtime.py uses. Nothing in it opens a connection.
"""

import copy
import io
import json
import runpy
import shutil
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import qiskit_ibm_runtime
from ibm_quantum_schemas.executor import version_2_0 as schema
from ibm_quantum_schemas.executor.version_2_0.models import CompressedTensorModel
from qiskit import QuantumCircuit, qasm2, qasm3
from qiskit_aer.primitives import SamplerV2
from qiskit_ibm_runtime import Batch, IBMBackend, QiskitRuntimeService, Sampler, server_side
from qiskit_ibm_runtime.api.exceptions import RequestsApiError
from qiskit_ibm_runtime.exceptions import IBMNotAuthorizedError
from qiskit_ibm_runtime.fake_provider import FakeFractionalBackend
from qiskit_ibm_runtime.quantum_program.params_converters import QUANTUM_PROGRAM_PARAMS_CONVERTERS

import qmlcp
from qmlcp.hardware import Limits, RunStopped, measure, prepare_run, resume
from qmlcp.hardware.jobs.runtime import IBMService
from tests.hardware.support import born_p_value, fake, lopsided

TOKEN = "stub-token-that-must-stay-secret"
SIZES = {"num_settings": 6, "num_shots": 200, "seed": 3}
TWO_JOBS = {**SIZES, "limits": Limits(settings_per_job=3, jobs_per_minute=99)}
REFUSALS = {"refused": 400, "overloaded": 502}
STATES = {
    "failed": {"status": "Failed", "reason": "Internal error"},
    "cancelled": {"status": "Cancelled"},
    "timed out": {"status": "Cancelled", "reason": "Ran too long", "reasonCode": 1305},
}


class StubClient:
    _instance = "stub-instance"

    def __init__(self):
        self.jobs, self.sessions, self.fates, self.token = {}, [], {}, TOKEN
        self.usage, self.posts, self.logged_in = {}, 0, True

    def backend_properties(self, name, **_):
        return fake("fake_manila")._load_json(fake("fake_manila").props_filename)

    def backend_status(self, name):
        return fake("fake_manila").status().to_dict()

    def cloud_usage(self):
        return self.usage

    def create_session(self, backend, instance, max_time, mode):
        if self.fates.get(mode) == "forbidden":
            raise RequestsApiError("not in your plan", 400)
        self.sessions.append({"mode": mode, "open": True})
        return {"id": f"s{len(self.sessions) - 1}"}

    def close_session(self, session_id):
        self.sessions[int(session_id[1:])]["open"] = False

    def program_run(self, params, backend_name, job_tags, session_id, calibration_id, **_):
        self.posts += 1
        fate = self.fates.pop(len(self.jobs), None)
        if fate == "resent":
            self.program_run(params, backend_name, job_tags, session_id, calibration_id)
            fate = None
        if fate in REFUSALS:
            self.fates[len(self.jobs)] = fate
            raise RequestsApiError("the real reason", REFUSALS[fate])
        if fate == "expired":
            raise RequestsApiError("the session has been closed", 400)
        job = {"id": f"j{len(self.jobs)}", "tags": job_tags, "session_id": session_id}
        job |= {"program": {"id": "executor"}, "fate": fate, "polls": 0, "params": params}
        job["calibration_id"] = calibration_id
        self.jobs[job["id"]] = job
        if fate == "no reply":
            raise RequestsApiError("the connection broke")
        return {"id": job["id"], "backend": backend_name}

    def job_cancel(self, job_id):
        self.jobs[job_id]["fate"] = "cancelled"

    def job_get(self, job_id, **_):
        if not self.logged_in:
            raise IBMNotAuthorizedError("401")
        if job_id not in self.jobs:
            raise RequestsApiError("no such job", 404)
        job = self.jobs[job_id]
        job["polls"] += 1
        final = STATES.get(job["fate"], {"status": "Completed"})
        return {**job, "state": final if job["polls"] > 1 else {"status": "Queued"}}

    def jobs_get(self, job_tags, **_):
        found = [job for job in self.jobs.values() if set(job_tags) <= set(job["tags"])]
        return {"jobs": found, "count": len(found)}

    def job_results(self, job_id):
        if self.jobs[job_id]["fate"] not in (None, "no reply"):
            return ""
        converter = QUANTUM_PROGRAM_PARAMS_CONVERTERS["v2.0"]
        model = converter.model.model_validate(self.jobs[job_id]["params"])
        program, _ = converter.decoder(model)
        pubs = [(item.circuit, item.circuit_arguments) for item in program.items]
        sampler = SamplerV2(seed=10**6 * int(job_id[1:]))
        data = [
            {"results": {"qmlcp": CompressedTensorModel.from_numpy(bits)}, "metadata": {}}
            for result in sampler.run(pubs, shots=program.shots).result()
            for bits in [result.data.qmlcp.to_bool_array(order="little")]
        ]
        kept = model.quantum_program
        return schema.QuantumProgramResultModel(
            data=data,
            metadata={"chunk_timing": []},
            passthrough_data=kept.passthrough_data,
            semantic_role=kept.semantic_role,
        ).model_dump_json()


@pytest.fixture
def client(monkeypatch, tmp_path):
    """Makes "ibm_stub" a device of the saved account."""
    client = StubClient()

    class Account(QiskitRuntimeService):
        def __init__(self, name=None, instance=None):
            self._channel, self._token = "ibm_quantum_platform", TOKEN
            self._active_api_client, self._api_clients = client, {client._instance: client}

        def backend(self, name="ibm_stub", calibration_id=None, **_):
            configuration = copy.copy(fake("fake_manila").configuration())
            configuration.backend_name = name
            return IBMBackend(configuration, self, client, client._instance, calibration_id)

        least_busy = backend

    monkeypatch.setattr(qiskit_ibm_runtime, "QiskitRuntimeService", Account)
    monkeypatch.setattr(IBMService, "poll_seconds", 0)
    monkeypatch.setattr(IBMService, "listing_seconds", 0)
    monkeypatch.chdir(tmp_path)
    Path("state.qasm").write_text(qasm2.dumps(lopsided()))
    return client


def assert_right(record):
    assert born_p_value(record, lopsided()) > 1e-5
    assert born_p_value(record.calibration, QuantumCircuit(3)) > 1e-5


@pytest.mark.parametrize(
    ("mode", "sessions"), [(None, ["batch"]), ("session", ["dedicated"]), ("job", [])]
)
def test_each_mode_gives_the_right_record(client, mode, sessions, caplog, tmp_path):
    caplog.set_level("DEBUG", "qmlcp")
    options = {"environment": {"job_tags": ["mine"]}}
    record = measure(lopsided(), "ibm_stub", mode=mode, sampler_options=options, **TWO_JOBS)
    assert_right(record)
    assert record.provenance["jobs"] == ["j0", "j1"] and not record.provenance["simulated"]
    assert client.sessions == [{"mode": mode, "open": False} for mode in sessions]
    for job in client.jobs.values():
        assert job["session_id"] == ("s0" if sessions else None)
        assert job["tags"][0] == "mine" and job["tags"][1].startswith("qmlcp-")
    record.save("run.npz")
    written = [path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()]
    assert len(written) > 5 and not any(TOKEN.encode() in content for content in written)
    assert "qmlcp resume" in caplog.text and TOKEN not in caplog.text
    assert client._instance not in json.dumps(record.provenance)


@pytest.mark.parametrize("passed", ["batch", "sampler", "backend"])
def test_the_callers_batch_is_used_and_left_open(client, passed):
    backend = qmlcp.hardware.get_backend("ibm_stub")
    with Batch(backend) as batch:
        routes = {"batch": batch, "sampler": Sampler(batch), "backend": backend}
        assert_right(measure(lopsided(), routes[passed], **SIZES))
        assert client.sessions == [{"mode": "batch", "open": True}]
    assert client.jobs["j0"]["session_id"] == "s0"
    assert routes["sampler"].options.environment.job_tags == []


def test_a_batch_that_has_expired_is_replaced(client):
    client.fates = {1: "expired"}
    assert_right(measure(lopsided(), "ibm_stub", **TWO_JOBS))
    assert [job["session_id"] for job in client.jobs.values()] == ["s0", "s1"]


@pytest.mark.parametrize(
    ("fate", "words"),
    [
        ("cancelled", "cancelled"),
        ("timed out", "execution time"),
        ("failed", "Internal error"),
        ("empty", "empty"),
    ],
)
def test_a_stopped_job_waits_for_a_resume(client, fate, words):
    client.fates = {0: fate}
    with pytest.raises(RunStopped, match=words) as stop:
        measure(lopsided(), "ibm_stub", **TWO_JOBS)
    assert len(client.jobs) == 2
    assert_right(resume(stop.value.journal))
    assert len(client.jobs) == 3


def left_in_the_queue(backend="ibm_stub"):
    with pytest.raises(RunStopped, match="stopped waiting") as stop:
        measure(lopsided(), backend, timeout=0, **SIZES)
    return stop.value.journal


def test_a_failure_found_on_resuming_is_not_paid_for_unasked(client, cli, monkeypatch):
    client.fates = {0: "failed"}
    journal = left_in_the_queue()
    shutil.copytree(journal, "copy")
    with pytest.raises(RunStopped, match="Internal error"):
        resume("copy")
    monkeypatch.setattr(sys, "stdin", io.StringIO("n\n"))
    declined = cli("resume", journal)
    assert declined.status == 1 and "To submit: 1 job" in declined.err
    assert len(client.jobs) == 1
    assert cli("resume", journal, "--yes").status == 0 and len(client.jobs) == 2


def test_an_empty_result_is_fetched_again_and_not_run_again(client):
    client.fates = {0: "empty"}
    with pytest.raises(RunStopped, match="completed, but its result is empty") as stop:
        measure(lopsided(), "ibm_stub", **SIZES)
    client.jobs["j0"]["fate"] = None
    assert_right(resume(stop.value.journal, confirm=pytest.fail))
    assert client.posts == 1


@pytest.mark.parametrize(("fate", "posts"), [("refused", 1), ("overloaded", 3)])
def test_a_refusal_keeps_its_reason(client, fate, posts):
    client.fates = {0: fate}
    with pytest.raises(RunStopped, match="the real reason"):
        measure(lopsided(), "ibm_stub", journal="run", **SIZES)
    attempts = json.loads(Path("run/job-0000.json").read_text())["attempts"]
    assert client.posts == len(attempts) == posts
    assert all("the real reason" in attempt["failure"] for attempt in attempts)


def test_an_expired_login_stops_the_run_and_loses_nothing(client):
    client.logged_in = False
    with pytest.raises(RunStopped, match="login was refused") as stop:
        measure(lopsided(), "ibm_stub", **SIZES)
    client.logged_in = True
    assert_right(resume(stop.value.journal, confirm=pytest.fail))
    assert client.posts == 1


def test_a_duplicate_under_one_tag_is_cancelled_and_noted(client, caplog):
    client.fates = {0: "resent"}
    record = measure(lopsided(), "ibm_stub", journal="run", **SIZES)
    assert record.provenance["jobs"] == ["j0"] and client.jobs["j1"]["fate"] == "cancelled"
    assert "j1 is a duplicate of j0" in caplog.text
    assert json.loads(Path("run/job-0000.json").read_text())["attempts"][0]["duplicates"] == ["j1"]


def test_a_resumed_run_keeps_its_calibration_id(client):
    account = qiskit_ibm_runtime.QiskitRuntimeService()
    client.fates = {0: "cancelled"}
    journal = left_in_the_queue(account.backend(calibration_id="tuesday"))
    with pytest.raises(qmlcp.InputError, match="calibration_id='tuesday'"):
        resume(journal, account.backend())
    assert resume(journal, confirm=print).provenance["calibration_id"] == "tuesday"
    assert [job["calibration_id"] for job in client.jobs.values()] == ["tuesday"] * 2


def branching():
    circuit = QuantumCircuit(2, 1)
    circuit.measure(0, 0)
    with circuit.if_test((0, 1)):
        circuit.x(1)
    return circuit


@pytest.mark.parametrize(
    ("option", "words"),
    [
        ("twirling.enable_gates=true", "twirling does not work"),
        ("dynamical_decoupling.enable=true", "dynamical decoupling does not work"),
        ("execution.init_qubits=false", "init_qubits"),
        ("max_execution_time=2", "max_execution_time allows"),
    ],
)
def test_options_that_cannot_work_are_refused_before_the_question(client, cli, option, words):
    Path("if.qasm").write_text(qasm3.dumps(branching()))
    cli("measure", "if.qasm", "-b", "ibm_stub", "--sampler-option", option).assert_refused(words)
    assert not client.posts and not client.sessions


def test_twirling_is_refused_on_fractional_gates():
    circuit = QuantumCircuit(2)
    circuit.rzz(0.3, 0, 1)
    options = {"twirling": {"enable_gates": True}}
    with pytest.raises(qmlcp.InputError, match=r"twirling does not work.*fractional"):
        measure(circuit, FakeFractionalBackend(), sampler_options=options, **SIZES)


@pytest.mark.filterwarnings("ignore:.*deprecated")
def test_the_server_side_sampler_is_refused(client):
    for backend in qmlcp.hardware.get_backend("ibm_stub"), fake("fake_manila"):
        with pytest.raises(qmlcp.InputError, match="server-side"):
            measure(lopsided(), server_side.SamplerV2(backend), **SIZES)


def test_each_twirled_circuit_counts_against_the_limit_on_instructions(client):
    options = {"twirling": {"enable_gates": True, "num_randomizations": 20}}
    sizes = {"num_settings": 40, "num_shots": 100, "timeout": 0}
    limits = Limits(instructions_per_job=50_000, jobs_per_minute=99)
    with pytest.raises(RunStopped, match="stopped waiting"):
        measure(lopsided(), "ibm_stub", sampler_options=options, limits=limits, **sizes)
    weights = {"rz": 1, "sx": 2, "x": 2, "cx": 5, "measure": 10, "barrier": 0}
    converter = QUANTUM_PROGRAM_PARAMS_CONVERTERS["v2.0"]
    for job in client.jobs.values():
        busy = Counter()
        for item in converter.decoder(converter.model.model_validate(job["params"]))[0].items:
            for instruction in item.circuit.data:
                for qubit in instruction.qubits:
                    busy[qubit] += np.prod(item.shape) * weights[instruction.name]
        assert 10_000 < max(busy.values()) <= 50_000


def test_each_job_fits_its_maximum_execution_time(client):
    sizes = {"num_settings": 1000, "num_shots": 1000}
    cost = prepare_run(
        lopsided(), "ibm_stub", sampler_options={"max_execution_time": 60}, **sizes
    ).cost
    assert 30 < cost.qpu_seconds / cost.jobs < 50


@pytest.mark.parametrize(("num_shots", "warns"), [(10, False), (1000, True)])
def test_a_run_longer_than_the_accounts_time_says_so(client, num_shots, warns):
    client.usage = {"usage_limit_seconds": 600, "usage_consumed_seconds": 500}
    cost = prepare_run(lopsided(), "ibm_stub", num_settings=500, num_shots=num_shots).cost
    assert ("more than the 100 s that the account has left" in str(cost)) == warns


def test_a_job_without_an_id_is_found_by_its_tag(client, cli):
    client.fates = {1: "no reply"}
    limits = ["--limit", "settings_per_job=3", "--num-settings", 6, "--seed", 3]
    stopped = cli("measure", "state.qasm", "-b", "ibm_stub", *limits, "--timeout", 0, "--yes")
    assert stopped.status == 1 and "qmlcp resume state.journal" in stopped.err
    assert (
        json.loads(Path("state.journal/job-0001.json").read_text())["attempts"][0]["job_id"] is None
    )
    cli("measure", "state.qasm", "-b", "ibm_stub", "--yes").assert_refused("already holds a run")
    assert cli("resume", "state.journal").status == 0
    assert_right(qmlcp.load("state.npz"))
    assert len(client.jobs) == 2


def test_another_account_does_not_pay_again(client):
    with pytest.raises(RunStopped) as stop:
        measure(lopsided(), "ibm_stub", timeout=0, **SIZES)
    client.jobs.clear()
    with pytest.raises(qmlcp.InputError, match="cannot see job j0"):
        resume(stop.value.journal)
    assert not client.jobs


def test_a_plan_without_sessions_is_reported(client):
    client.fates = {"dedicated": "forbidden"}
    with pytest.raises(RunStopped, match=r"no session could be opened.*not in your plan"):
        measure(lopsided(), "ibm_stub", mode="session", **SIZES)


def test_submissions_keep_to_the_pace(client, monkeypatch):
    pauses = []
    monkeypatch.setattr("time.sleep", pauses.append)
    measure(lopsided(), "ibm_stub", limits=Limits(settings_per_job=2, jobs_per_minute=2), **SIZES)
    assert len(client.jobs) == 3 and sum(pause > 30 for pause in pauses) == 1


@pytest.mark.parametrize(("answer", "jobs"), [("n\n", 0), ("", 0), ("y\n", 1)])
def test_the_command_asks_before_it_submits(client, cli, monkeypatch, answer, jobs):
    monkeypatch.setattr(sys, "stdin", io.StringIO(answer))
    outcome = cli("measure", "state.qasm", "-b", "ibm_stub", "--num-settings", 4)
    assert "1 job to ibm_stub: 4 settings and 1 for calibration, 750 shots, about" in outcome.err
    assert len(client.jobs) == len(client.sessions) == jobs
    assert Path("state.npz").exists() == Path("state.journal").exists() == bool(jobs)
    assert outcome.status == 1 - jobs


def test_the_cost_follows_the_options(client):
    options = {"twirling": {"enable_measure": True}, "execution": {"rep_delay": 4e-4}}
    run = prepare_run(
        lopsided(), "ibm_stub", num_settings=400, num_shots=150, sampler_options=options
    )
    assert run.cost.shots == 500 * 192
    assert run.cost.qpu_seconds == pytest.approx(2 + 500 * 192 * 4e-4, rel=0.03)
    assert not client.jobs and not client.sessions


def test_the_script_runs_unchanged(client, monkeypatch, capsys):
    script = Path(__file__).parents[2] / "hardware" / "ghz_on_ibm.py"
    monkeypatch.setattr(sys, "argv", [str(script)])
    monkeypatch.setattr(sys, "stdin", io.StringIO("y\n"))
    runpy.run_path(str(script), run_name="__main__")
    assert "fidelity to GHZ" in capsys.readouterr().out
    (path,) = Path().glob("ghz-ibm_stub-*.npz")
    purity = qmlcp.purity(qmlcp.load(path))
    assert np.abs(purity.value - 1) < 4 * purity.stderr < 0.6
