"""Taking a run's jobs to their end, without ever paying twice for one."""

import logging
import math
import time
from collections import Counter
from numbers import Real

from qmlcp.errors import InputError, positive_integer
from qmlcp.hardware.jobs.journal import Attempt, Journal
from qmlcp.hardware.jobs.service import JobFailed, Service, ServiceError
from qmlcp.hardware.jobs.splitting import JobSplit
from qmlcp.hardware.plan import Outcomes, Progress
from qmlcp.records import Record

logger = logging.getLogger(__name__)

MAX_ATTEMPTS = 3

# Rounds in a row in which the service may fail to answer.
_MAX_SILENT_ROUNDS = 60


class RunStopped(RuntimeError):
    """A run ended before all its jobs did. Its ``journal`` keeps what is needed to go on."""

    def __init__(self, journal: Journal, reason: str) -> None:
        total = journal.split.num_jobs
        super().__init__(
            f"{reason}. {total - len(journal.unfinished())} of {total} jobs have finished, and "
            f"nothing is lost; go on with: {journal.resume_command}"
        )
        self.journal = journal.path


def check_patience(timeout: float | None, max_attempts: int) -> None:
    """Refuse a bad ``timeout`` or ``max_attempts`` before anything is submitted."""
    positive_integer(max_attempts, "max_attempts")
    if timeout is not None and not (isinstance(timeout, Real) and timeout >= 0):
        raise InputError(f"timeout must be a number of seconds, at least 0, got {timeout!r}")


def run_in_memory(split: JobSplit, service: Service, progress: Progress) -> Record:
    """Run the jobs one after another on a simulator, which keeps no journal."""
    parts = []
    try:
        for job in range(split.num_jobs):
            progress(job, split.num_jobs)
            job_id = service.submit(split.pubs(job), split.plan.num_shots, "", split.seed(job))
            parts.append(split.shots(job, service.result(job_id) or ()))
    except JobFailed as failure:
        raise InputError(f"{service.name} could not run the circuit: {failure}") from failure
    finally:
        service.end_submission()
    progress(split.num_jobs, split.num_jobs)
    return split.plan.record(Outcomes.joined(parts), engine="sampler", **service.details)


def find_unrecorded(journal: Journal, service: Service) -> None:
    """Record the id of each job that was submitted just before its process died."""
    for job in journal.unsent():
        for attempt in journal.attempts[job][-1:]:
            if attempt.failure is None:
                try:
                    attempt.job_id = service.find(attempt.tag)
                except ServiceError as error:
                    raise RunStopped(journal, f"the service does not answer: {error}") from error
                journal.save_attempts(job)


def finish(
    journal: Journal, service: Service, progress: Progress, timeout: float | None, max_attempts: int
) -> Record:
    """Submit and collect what a locked journal lacks, and return the whole record."""
    deadline = time.monotonic() + (math.inf if timeout is None else timeout)
    driver = _Driver(journal, service, progress, max_attempts)
    silent_rounds = 0
    while True:
        silence = driver.round()
        if not driver.pending:
            return journal.record()
        silent_rounds = 0 if silence is None else silent_rounds + 1
        if silent_rounds == _MAX_SILENT_ROUNDS:
            raise RunStopped(journal, f"the service does not answer: {silence}")
        if driver.obstacle is not None and not any(map(driver.in_flight, driver.pending)):
            raise RunStopped(journal, driver.obstacle)
        if time.monotonic() >= deadline:
            raise RunStopped(journal, f"stopped waiting after {timeout:g} s, while the jobs go on")
        time.sleep(service.poll_seconds)


class _Driver:
    """Moves each job along: tag on disk, submitted, id on disk, shots on disk.

    Attributes:
        obstacle: why nothing more is submitted. Jobs in flight are still collected.
    """

    def __init__(
        self, journal: Journal, service: Service, progress: Progress, max_attempts: int
    ) -> None:
        self._journal, self._service, self._split = journal, service, journal.split
        self._progress, self._max_attempts = progress, max_attempts
        self._tries: Counter[int] = Counter()
        self.pending = set(journal.unfinished())
        self.obstacle: str | None = None

    def in_flight(self, job: int) -> Attempt | None:
        """The job's attempt that the service has, or may have."""
        attempts = self._journal.attempts[job]
        return attempts[-1] if attempts and attempts[-1].failure is None else None

    def round(self) -> ServiceError | None:
        """Collect what has finished, submit what is due, and return any error of the service."""
        self._report()
        silence = None
        for job in sorted(self.pending):
            try:
                self._collect(job)
            except ServiceError as error:
                silence = error
        flying = [self.in_flight(job) for job in self.pending]
        if silence is not None or any(attempt and not attempt.job_id for attempt in flying):
            return silence
        try:
            for job in sorted(self.pending):
                if self.obstacle is None and self.in_flight(job) is None:
                    self._submit(job)
                    self._collect(job)
        except ServiceError as error:
            logger.warning("The service did not answer: %s", error)
            return error
        finally:
            self._service.end_submission()
        return None

    def _submit(self, job: int) -> None:
        attempts = self._journal.attempts[job]
        accepted = sum(attempt.job_id is not None for attempt in attempts)
        if max(accepted, self._tries[job]) >= self._max_attempts:
            self.obstacle = (
                f"job {job} has used its {self._max_attempts} attempts, which max_attempts can "
                f"raise; the last failed: {attempts[-1].failure}"
            )
            return
        self._tries[job] += 1
        attempt = self._journal.begin_attempt(job)
        pubs, num_shots = self._split.pubs(job), self._split.plan.num_shots
        try:
            # A copy of the journal, or one restored from a backup, may have used this tag.
            attempt.job_id = self._service.find(attempt.tag) or self._service.submit(
                pubs, num_shots, attempt.tag, self._split.seed(job)
            )
        except JobFailed as failure:
            self._fail(job, failure)
        finally:
            attempt.time = time.time()
            self._journal.save_attempts(job)

    def _collect(self, job: int) -> None:
        if (attempt := self.in_flight(job)) is None:
            return
        try:
            if attempt.job_id is None:
                overdue = abs(time.time() - attempt.time) >= self._service.listing_seconds
                attempt.job_id = self._service.find(attempt.tag)
                if attempt.job_id is None:
                    if overdue:
                        raise JobFailed("it never reached the service")
                    return
                self._journal.save_attempts(job)
            if (results := self._service.result(attempt.job_id)) is not None:
                self._journal.save_shots(job, self._split.shots(job, results))
                self.pending.remove(job)
                self._report()
        except JobFailed as failure:
            self._fail(job, failure)

    def _fail(self, job: int, failure: JobFailed) -> None:
        reason = " ".join(str(failure).split()).rstrip(".")[:500] or "no reason was given"
        self._journal.attempts[job][-1].failure = reason
        self._journal.save_attempts(job)
        if failure.retry:
            logger.warning("Job %d failed: %s.", job, reason)
        else:
            self.obstacle = f"job {job} failed: {reason}; resuming submits it again"

    def _report(self) -> None:
        self._progress(self._split.num_jobs - len(self.pending), self._split.num_jobs)
