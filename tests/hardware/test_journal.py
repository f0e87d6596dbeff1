import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from qiskit import QuantumCircuit, qpy

import qmlcp
from qmlcp import InputError
from qmlcp.hardware import RunStopped, ServiceError, partial_record, resume
from tests.hardware.stand_in import NUM_JOBS, StandIn, standard_run
from tests.hardware.support import born_p_value, lopsided


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("undisturbed")
    return standard_run(StandIn(folder / "service"), folder / "journal")


@pytest.fixture
def journal(tmp_path):
    return tmp_path / "run.journal"


@pytest.fixture
def service(tmp_path):
    return lambda *args, **kwargs: StandIn(tmp_path / "service", *args, **kwargs)


def assert_same(record, expected):
    assert record.digest == expected.digest
    assert record.settings.matches(expected.settings)
    assert record.calibration.digest == expected.calibration.digest
    assert record.calibration.settings.matches(expected.calibration.settings)
    assert "unfinished_jobs" not in record.provenance


@pytest.mark.parametrize("step", ["before submitting", "after submitting", "waiting", "saving"])
def test_a_killed_process_resumes_and_submits_nothing_twice(step, service, journal, undisturbed):
    command = [sys.executable, "-m", "tests.hardware.stand_in", service().folder, journal, step]
    process = subprocess.run(command, cwd=Path(__file__).parents[2], check=False)
    assert process.returncode == -signal.SIGKILL
    assert len(service().jobs) == {"before submitting": 2, "after submitting": 3}.get(step, 4)
    assert_same(resume(journal, service()), undisturbed)
    assert len(service().jobs) == NUM_JOBS


@pytest.mark.parametrize(("fate", "extra_jobs"), [("failed", 1), ("expired", 0), ("no reply", 0)])
def test_only_the_failed_job_is_submitted_again(fate, extra_jobs, service, journal, undisturbed):
    assert_same(standard_run(service({1: fate}), journal), undisturbed)
    assert len(service().jobs) == NUM_JOBS + extra_jobs


@pytest.mark.parametrize("fate", ["cancelled", "timed out", "empty"])
def test_some_failures_wait_for_the_user(fate, service, journal, undisturbed):
    with pytest.raises(RunStopped, match=f"job 1 failed: .*{fate}.*3 of 4 jobs.*qmlcp resume"):
        standard_run(service({1: fate}), journal)
    assert len(service().jobs) == NUM_JOBS
    costs = []
    assert_same(resume(journal, service(), confirm=costs.append), undisturbed)
    assert [(cost.jobs, cost.settings, cost.shots) for cost in costs] == [(1, 3, 80)]


def test_resuming_asks_before_each_new_payment(service, journal, undisturbed):
    with pytest.raises(RunStopped, match="stopped waiting"):
        standard_run(service({1: "failed"}), journal, timeout=0)

    def decline(cost):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        resume(journal, service(), confirm=decline)
    assert len(service().jobs) == NUM_JOBS
    costs = []
    assert_same(resume(journal, service({0: "failed"}), confirm=costs.append), undisturbed)
    assert [cost.jobs for cost in costs] == [1, 1] and len(service().jobs) == NUM_JOBS + 2


def test_attempts_are_bounded_across_resumes(service, journal, undisturbed):
    with pytest.raises(RunStopped, match="3 attempts"):
        standard_run(service(dict.fromkeys(range(3, 99), "failed")), journal)
    with pytest.raises(RunStopped, match="3 attempts"):
        resume(journal, service())
    assert len(service().jobs) == NUM_JOBS + 2
    assert_same(resume(journal, service(), max_attempts=4), undisturbed)


def test_a_session_that_stays_expired_stops_the_run(service, journal, undisturbed):
    expired = service(dict.fromkeys(range(2, 99), "expired"))
    with pytest.raises(RunStopped, match="2 of 4 jobs"):
        standard_run(expired, journal)
    assert expired.calls == 2 + 3
    assert_same(resume(journal, service()), undisturbed)
    assert len(service().jobs) == NUM_JOBS


def test_a_job_that_is_listed_late_is_not_submitted_again(service, journal, undisturbed):
    slow = service({0: "no reply"})
    slow.listing_seconds, listed, looks = 600, slow.find, []
    slow.find = lambda tag: looks.append(tag) or (listed(tag) if len(looks) > 4 else None)
    assert_same(standard_run(slow, journal), undisturbed)
    assert len(slow.jobs) == NUM_JOBS


def test_an_outage_is_no_reason_to_submit_again(service, journal, undisturbed):
    def outage(step, number):
        if step == "waiting":
            raise ServiceError("no route")

    with pytest.raises(RunStopped, match="does not answer: no route"):
        standard_run(service(at_step=outage), journal)
    assert_same(resume(journal, service()), undisturbed)
    assert len(service().jobs) == NUM_JOBS


def test_the_wait_can_end_while_the_jobs_go_on(service, journal, undisturbed):
    with pytest.raises(RunStopped, match="stopped waiting"):
        standard_run(service(), journal, timeout=0)
    with pytest.raises(InputError, match="no job has finished"):
        partial_record(journal)
    assert_same(resume(journal, service(), confirm=pytest.fail), undisturbed)
    assert len(service().jobs) == NUM_JOBS


def test_a_second_resume_is_refused_while_the_first_runs(service, journal, undisturbed):
    with pytest.raises(RunStopped):
        standard_run(service({1: "cancelled"}), journal)
    seen = []

    def intrude(step, number):
        if step == "before submitting":
            command = [sys.executable, "-c", "from qmlcp.cli.main import main; main()"]
            seen.append(subprocess.run([*command, "resume", journal, "-y"], capture_output=True))
            seen.append(partial_record(journal))

    assert_same(resume(journal, service(at_step=intrude)), undisturbed)
    second, so_far = seen
    assert second.returncode == 2 and b"another process" in second.stderr
    assert len(so_far) == 9
    assert len(service().jobs) == NUM_JOBS + 1


def test_a_copy_of_the_journal_finds_the_same_jobs(service, journal, undisturbed, tmp_path):
    with pytest.raises(RunStopped):
        standard_run(service({1: "cancelled"}), journal)
    shutil.copytree(journal, tmp_path / "copy")
    for folder in journal, tmp_path / "copy":
        assert_same(resume(folder, service()), undisturbed)
    assert len(service().jobs) == NUM_JOBS + 1


def test_what_has_finished_is_a_record(service, journal, undisturbed, cli):
    with pytest.raises(RunStopped):
        standard_run(service({1: "cancelled"}), journal)
    assert cli("resume", journal, "--partial").status == 0
    record = qmlcp.load(journal.with_name("run.partial.npz"))
    expected = undisturbed[[0, 1, 2, *range(6, 12)]]
    assert record.shots_digest == expected.shots_digest
    assert record.settings.matches(expected.settings)
    assert record.calibration.digest == undisturbed.calibration[[0, 2, 3]].digest
    assert record.provenance["unfinished_jobs"] == [1]
    certified = cli("certify", journal.with_name("run.partial.npz"))
    assert certified.status == 0 and "9 settings" in certified.out


def test_a_paid_run_has_a_journal_by_default(service, undisturbed, tmp_path, monkeypatch, caplog):
    monkeypatch.chdir(tmp_path)

    def announced(step, number):
        assert "4 jobs to stand_in" in caplog.text and "qmlcp resume" in caplog.text

    standard_run(service(at_step=announced), None)
    (journal,) = (tmp_path / "qmlcp-runs").iterdir()
    assert_same(resume(journal), undisturbed)


def test_delivered_shots_are_kept(service, journal):
    record = standard_run(service({1: "extra shot"}), journal)
    assert record.shots.tolist() == [20] * 3 + [21] * 3 + [20] * 6


def test_a_journal_is_never_begun_twice(service, journal):
    standard_run(service(), journal)
    with pytest.raises(InputError, match="already holds a run"):
        standard_run(service(), journal)
    assert len(service().jobs) == NUM_JOBS


@pytest.mark.parametrize("name", ["plan.npz", "job-0000.npz", "job-0001.json"])
def test_a_damaged_journal_is_named(name, service, journal, cli):
    standard_run(service(), journal)
    (journal / name).write_bytes((journal / name).read_bytes()[:40])
    cli("resume", journal).assert_refused(name)


def test_a_run_is_finished_only_on_its_own_backend(service, journal, cli):
    with pytest.raises(RunStopped):
        standard_run(service(), journal, timeout=0)
    cli("resume", journal).assert_refused("pass it to resume")
    cli("resume", journal, "--backend", "aer").assert_refused("began on stand_in")
    cli("resume", journal.parent).assert_refused("not the journal")


@pytest.mark.skipif(qpy.QPY_VERSION < 18, reason="a later Qiskit wrote the sample's circuits")
def test_a_version_1_journal_resumes(journal, cli):
    """Of the sample's three jobs one has finished, one was in flight, and one is unsent."""
    shutil.copytree(Path(__file__).with_name("samples") / "version1.journal", journal)
    so_far = partial_record(journal)
    assert so_far.provenance["unfinished_jobs"] == [1, 2]
    assert cli("resume", journal).status == 0
    record = qmlcp.load(journal.with_name("run.npz"))
    assert (len(record), len(record.calibration)) == (6, 3)
    assert record[:2].shots_digest == so_far.shots_digest
    assert born_p_value(record, lopsided()) > 1e-5
    assert born_p_value(record.calibration, QuantumCircuit(3)) > 1e-5
