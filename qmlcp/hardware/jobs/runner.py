"""Taking a run's jobs to their end, without ever paying twice for one."""

import logging
import math
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from numbers import Real

from qmlcp.errors import InputError, positive_integer
from qmlcp.hardware.jobs.journal import Attempt, Journal
from qmlcp.hardware.jobs.limits import Cost
from qmlcp.hardware.jobs.splitting import EmptyResult, JobSplit
from qmlcp.hardware.plan import Outcomes
from qmlcp.hardware.service import JobFailed, LoginExpired, Service, ServiceError
from qmlcp.progress import Progress
from qmlcp.records import Record

logger = logging.getLogger(__name__)

# Rounds in a row in which the service may fail to answer.
_MAX_SILENT_ROUNDS = 60
# How often the result of a completed job is fetched, while it comes back empty.
_MAX_FETCHES = 3

Confirm = Callable[[Cost], object]
"""Called before a payment, which it declines by raising an exception."""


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
    parts: list[Outcomes] = []
    try:
        for job in range(split.num_jobs):
            progress(job, split.num_jobs)
            if job and job == split.pilot_jobs:
                split = replace(split, plan=split.plan.after_pilot(Outcomes.joined(parts)))
            job_id = service.submit(split.pubs(job), split.plan.num_shots, "", split.seed(job))
            parts.append(split.shots(job, service.result(job_id) or ()))
    except JobFailed as failure:
        raise InputError(f"{service.name} could not run the circuit: {failure}") from failure
    finally:
        service.end_submission()
    progress(split.num_jobs, split.num_jobs)
    return split.plan.record(Outcomes.joined(parts), engine="sampler", **service.details)


def finish(
    journal: Journal,
    service: Service,
    progress: Progress,
    timeout: float | None,
    max_attempts: int,
    confirm: Confirm | None = None,
) -> Record:
    """Submit and collect what a locked journal lacks, and return the whole record."""
    deadline = time.monotonic() + (math.inf if timeout is None else timeout)
    driver = _Driver(journal, service, progress, max_attempts, confirm)
    silent_rounds = 0
    while True:
        silence = driver.round()
        if not driver.pending:
            return journal.record()
        if isinstance(silence, LoginExpired):
            raise RunStopped(journal, f"the login was refused ({silence}); renew the saved account")
        silent_rounds = 0 if silence is None else silent_rounds + 1
        if silent_rounds == _MAX_SILENT_ROUNDS:
            raise RunStopped(journal, f"the service does not answer: {silence}")
        if driver.obstacle is not None and not any(map(driver.in_flight, driver.pending)):
            raise RunStopped(journal, driver.obstacle)
        if time.monotonic() >= deadline:
            state = "while the jobs go on" if silence is None else f"with no answer: {silence}"
            waited = f"stopped waiting after {timeout:g} s, {state}"
            raise RunStopped(journal, driver.obstacle or waited)
        time.sleep(service.poll_seconds)


class _Driver:
    """Moves each job along: tag on disk, submitted, id on disk, shots on disk.

    Attributes:
        obstacle: why nothing more is submitted. Jobs in flight are still collected.
    """

    def __init__(
        self,
        journal: Journal,
        service: Service,
        progress: Progress,
        max_attempts: int,
        confirm: Confirm | None,
    ) -> None:
        self._journal, self._service = journal, service
        self._progress, self._max_attempts, self._confirm = progress, max_attempts, confirm
        self._tries: Counter[int] = Counter()
        self._fetches: Counter[str] = Counter()
        self._approved: set[int] = set()
        self.pending = set(journal.unfinished())
        self.obstacle: str | None = None
        # An attempt that was given up may have its shots by now, so it gets another look first.
        self._given_up: dict[str, str] = {}
        self._inherited: set[str] = set()
        for job in self.pending:
            for attempt in journal.attempts[job][-1:]:
                self._inherited.add(attempt.tag)
                if attempt.failure is not None:
                    self._given_up[attempt.tag], attempt.failure = attempt.failure, None

    @property
    def _split(self) -> JobSplit:
        return self._journal.split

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
            for job in self._due():
                if self.obstacle is None and not self._refetching():
                    self._submit(job)
                    self._collect(job)
        except ServiceError as error:
            logger.warning("The service did not answer: %s", error)
            return error
        finally:
            self._service.end_submission()
        return None

    def _refetching(self) -> bool:
        """Whether a job came back empty. The next ones might, too, so they wait."""
        return any(a and a.tag in self._fetches for a in map(self.in_flight, self.pending))

    def _due(self) -> list[int]:
        """The jobs to submit now, once the user has agreed to pay for each."""
        ready = self._journal.ready_jobs()
        due = [job for job in sorted(self.pending) if job in ready and self.in_flight(job) is None]
        for job in due:
            attempts = self._journal.attempts[job]
            accepted = sum(attempt.job_id is not None for attempt in attempts)
            if max(accepted, self._tries[job]) >= self._max_attempts:
                self.obstacle = (
                    f"job {job} has used its {self._max_attempts} attempts, which max_attempts "
                    f"can raise; the last failed: {attempts[-1].failure}"
                )
        unasked = [job for job in due if job not in self._approved]
        if self.obstacle is None and unasked and self._confirm is not None:
            self._confirm(self._split.cost(self._service, unasked))
            self._approved.update(unasked)
        return due

    def _submit(self, job: int) -> None:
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
        except ServiceError as error:
            attempt.reply = _one_line(error)
            raise
        finally:
            attempt.time = time.time()
            self._journal.save_attempts(job)
        if attempt.job_id is not None:
            self._drop_duplicates(job)

    def _collect(self, job: int) -> None:
        if (attempt := self.in_flight(job)) is None:
            return
        try:
            if attempt.job_id is None:
                overdue = abs(time.time() - attempt.time) >= self._service.listing_seconds
                attempt.job_id = self._service.find(attempt.tag)
                if attempt.job_id is None:
                    if overdue or attempt.tag in self._given_up:
                        reply = attempt.reply or "no reply"
                        raise JobFailed(f"the service did not take it ({reply})")
                    return
                self._journal.save_attempts(job)
                self._drop_duplicates(job)
            self._approved.discard(job)
            if (results := self._service.result(attempt.job_id)) is not None:
                self._journal.save_shots(job, self._split.shots(job, results))
                self.pending.remove(job)
                self._drop_duplicates(job)
                self._report()
        except JobFailed as failure:
            self._fetches[attempt.tag] += 1
            if not isinstance(failure, EmptyResult) or self._fetches[attempt.tag] == _MAX_FETCHES:
                self._fail(job, failure)

    def _drop_duplicates(self, job: int) -> None:
        """Keep one of the jobs under a tag: the finished one, or else the first in the queue."""
        attempt = self._journal.attempts[job][-1]
        try:
            ids = self._service.find_all(attempt.tag)
        except ServiceError:
            return  # The look after the job has finished is another chance.
        if len(ids) > 1 and job in self.pending:
            attempt.job_id = ids[0]
        for other in ids:
            if other != attempt.job_id and other not in attempt.duplicates:
                attempt.duplicates.append(other)
                self._journal.save_attempts(job)
                message = (
                    "Job %s is a duplicate of %s; cancelling it. If it has run, it is charged."
                )
                logger.warning(message, other, attempt.job_id)
                self._service.cancel(other)

    def _fail(self, job: int, failure: JobFailed) -> None:
        attempt = self._journal.attempts[job][-1]
        attempt.failure = self._given_up.get(attempt.tag) or _one_line(failure)
        self._journal.save_attempts(job)
        # Resuming is a request to replace what was known to have failed. What failed while no one
        # was watching is replaced only if the user can be asked.
        asks = self._confirm is not None and attempt.tag in self._inherited
        if failure.retry or asks or attempt.tag in self._given_up:
            logger.warning("Job %d failed: %s.", job, attempt.failure)
        else:
            self.obstacle = (
                f"job {job} failed: {attempt.failure}; resuming looks for its shots once more, "
                "and then submits it again"
            )

    def _report(self) -> None:
        self._progress(self._split.num_jobs - len(self.pending), self._split.num_jobs)


def _one_line(error: Exception) -> str:
    return " ".join(str(error).split()).rstrip(".")[:500] or "no reason was given"
