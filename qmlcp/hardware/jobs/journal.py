"""The journal of a run: a folder from which another process can finish it.

    plan.npz        the circuits, settings and split, written once before anything is submitted
    settings.npz    after a pilot, the settings that it chose, written before any is submitted
    job-0007.json   that job's attempts; a tag is written before its submission, the id after it
    job-0007.npz    that job's shots, whose presence marks it as finished

Every file is written whole or not at all.
"""

import io
import json
import secrets
import shlex
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Self

import numpy as np
from filelock import FileLock, Timeout
from pydantic import JsonValue
from qiskit import qpy
from qiskit.exceptions import QiskitError

from qmlcp import files
from qmlcp.errors import InputError
from qmlcp.hardware.compilation import Placed
from qmlcp.hardware.jobs.splitting import JobSplit
from qmlcp.hardware.plan import Outcomes, RunPlan
from qmlcp.hardware.readout import ReadoutCircuit
from qmlcp.records import Record, Settings, settings_from_stored

_FORMAT = "qmlcp.journal"
_VERSION = 1
_PLAN, _SETTINGS = "plan.npz", "settings.npz"


@dataclass
class Attempt:
    """One submission of a job. With neither id nor failure, its fate is unknown.

    Attributes:
        reply: the error with which the submission ended, if it gave no clear answer.
        duplicates: further jobs that the service made of this one submission.
    """

    tag: str
    time: float
    job_id: str | None = None
    failure: str | None = None
    reply: str | None = None
    duplicates: list[str] = field(default_factory=list)


class Journal:
    """A journal on disk. As a context manager it holds the lock that allows writing to it.

    Attributes:
        attempts: those of each job, as they were when the lock was taken, and since.
    """

    def __init__(self, path: files.PathLike) -> None:
        self.path = Path(path)
        if not (self.path / _PLAN).is_file():
            raise InputError(f"{path}: not the journal of a run, which is a folder with a {_PLAN}")
        with _reading(self.path / _PLAN) as source:
            members = files.read_arrays(source)
            header = files.archive_header(members, _FORMAT, _VERSION)
            self._planned = JobSplit(_read_plan(header, members), **header["schedule"])
            self.details = header["service"]
            self.paid: bool = header["paid"]
            self._id, self._started = header["id"], header["started"]
        self._chosen: JobSplit | None = None
        self.attempts: list[list[Attempt]] = []
        self._lock = FileLock(self.path / "lock", timeout=0)

    @classmethod
    def create(
        cls, path: files.PathLike, split: JobSplit, details: Mapping[str, JsonValue], paid: bool
    ) -> Self:
        """Begin a journal in a new or empty folder."""
        header, members = _stored_plan(split.plan)
        header |= {
            "id": secrets.token_hex(8),
            "started": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()),
            "paid": paid,
            "service": details,
            "schedule": {
                "num_jobs": split.num_jobs,
                "delivered_shots": split.delivered_shots,
                "shot_seconds": split.shot_seconds,
                "pilot_jobs": split.pilot_jobs,
            },
        }
        folder = Path(path)
        check_unused(folder)
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(folder / "lock", timeout=60):
            check_unused(folder)
            files.write_archive(folder / _PLAN, _FORMAT, _VERSION, header, members)
        return cls(path)

    def __enter__(self) -> Self:
        try:
            self._lock.acquire()
        except Timeout as error:
            raise InputError(
                f"{self.path}: another process is working on this run; wait for it to end"
            ) from error
        try:
            self.attempts = [self._read_attempts(job) for job in range(self.split.num_jobs)]
        except BaseException:
            self._lock.release()
            raise
        return self

    def __exit__(self, *exception: object) -> None:
        self._lock.release()

    @property
    def split(self) -> JobSplit:
        """The run's jobs, with the settings that its pilot has chosen, if it has."""
        if self._chosen is None and self._planned.pilot_jobs and (self.path / _SETTINGS).exists():
            with _reading(self.path / _SETTINGS) as source:
                members = files.read_arrays(source)
                if files.archive_header(members, _FORMAT, _VERSION)["id"] != self._id:
                    raise InputError("these are the settings of another run")
                plan = self._planned.plan.with_settings(_read_settings(members))
            self._chosen = replace(self._planned, plan=plan)
        return self._chosen or self._planned

    @property
    def _awaits_pilot(self) -> bool:
        return self.split.pilot_jobs > 0 and self._chosen is None

    def ready_jobs(self) -> range:
        """The jobs whose settings are fixed. Once a pilot has finished, this fixes the others'."""
        pilot = range(self.split.pilot_jobs)
        if self._awaits_pilot:
            if any(job in pilot for job in self.unfinished()):
                return pilot
            plan = self.split.plan.after_pilot(Outcomes.joined(self._shots(pilot)[0]))
            members = {f"settings.{name}": array for name, array in plan.settings.stored.items()}
            files.write_archive(self.path / _SETTINGS, _FORMAT, _VERSION, {"id": self._id}, members)
        return range(self.split.num_jobs)

    @property
    def resume_command(self) -> str:
        """The command that finishes the run."""
        return f"qmlcp resume {shlex.quote(str(self.path))}"

    def unfinished(self) -> list[int]:
        """The jobs whose shots are not on disk."""
        return [job for job in range(self.split.num_jobs) if not self._file(job, "npz").exists()]

    def begin_attempt(self, job: int) -> Attempt:
        """Put a new tag on disk. Any copy of this journal would choose the same one."""
        attempt = Attempt(f"qmlcp-{self._id}-{job}-{len(self.attempts[job])}", time.time())
        self.attempts[job].append(attempt)
        self.save_attempts(job)
        return attempt

    def save_attempts(self, job: int) -> None:
        """Write a job's attempts after a change to one."""
        attempts = [asdict(attempt) for attempt in self.attempts[job]]
        content = {"format": _FORMAT, "version": _VERSION, "attempts": attempts}
        files.write_text(self._file(job, "json"), json.dumps(content, indent=1))

    def save_shots(self, job: int, shots: Outcomes) -> None:
        """Finish a job."""
        header = {"id": self._id, "job": job, "job_id": self.attempts[job][-1].job_id}
        files.write_archive(self._file(job, "npz"), _FORMAT, _VERSION, header, shots._asdict())

    def record(self) -> Record:
        """The record of the finished jobs."""
        missing = set(self.unfinished())
        finished = sorted(set(range(self.split.num_jobs)) - missing)
        if self._awaits_pilot and max(finished, default=0) >= self.split.pilot_jobs:
            raise InputError(f"{self.path}: the journal is damaged, as it has lost its {_SETTINGS}")
        parts, ids = self._shots(finished)
        if not parts:
            raise InputError(f"{self.path}: no job has finished yet; run `{self.resume_command}`")
        shown = ("mode", "sampler_options", "calibration_id")
        service = {key: self.details[key] for key in shown if self.details.get(key) is not None}
        extra = {"unfinished_jobs": sorted(missing)} if missing else {}
        return self.split.plan.record(
            Outcomes.joined(parts),
            engine="sampler",
            started=self._started,
            date=self._started[:10],
            jobs=ids,
            **service,
            **extra,
        )

    def _shots(self, jobs: Iterable[int]) -> tuple[list[Outcomes], list[str]]:
        """The outcomes of finished jobs, and their ids."""
        parts, ids = [], []
        for job in jobs:
            with _reading(self._file(job, "npz")) as source:
                members = files.read_arrays(source)
                header = files.archive_header(members, _FORMAT, _VERSION)
                if (header["id"], header["job"]) != (self._id, job):
                    raise InputError("these are the shots of another job or run; remove the file")
                parts.append(Outcomes(*(members[name] for name in Outcomes._fields)))
                ids.append(header["job_id"])
        return parts, ids

    def _file(self, job: int, suffix: str) -> Path:
        return self.path / f"job-{job:04}.{suffix}"

    def _read_attempts(self, job: int) -> list[Attempt]:
        if not self._file(job, "json").exists():
            return []
        with _reading(self._file(job, "json")) as source:
            content = files.parse_header(source.read_bytes(), _FORMAT, _VERSION)
            return [Attempt(**attempt) for attempt in content["attempts"]]


def new_journal_path() -> Path:
    """A fresh name under ``qmlcp-runs`` in the working directory."""
    return Path.cwd() / "qmlcp-runs" / f"{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(2)}"


def check_unused(folder: Path) -> None:
    """Refuse to begin a journal on top of another, or among other files."""
    if (folder / _PLAN).exists():
        raise InputError(
            f"{folder} already holds a run; finish it with `qmlcp resume`, or name another journal"
        )
    if folder.is_file() or any(p.name != "lock" for p in folder.glob("[!.]*")):
        raise InputError(f"{folder} is in use; a journal needs a new or empty folder")


@contextmanager
def _reading(path: Path) -> Iterator[Path]:
    with files.naming(path):
        try:
            yield path
        except (KeyError, TypeError, QiskitError) as error:
            if "QPY format version" in str(error):
                raise InputError(
                    "a later Qiskit wrote this journal; upgrade Qiskit to finish the run"
                ) from error
            raise InputError(f"the journal is damaged ({error!r:.100})") from error


def _stored_plan(plan: RunPlan) -> tuple[dict[str, object], dict[str, np.ndarray]]:
    placed = [plan.preparation, *(readout.placed for readout in plan.readouts)]
    qpy.dump([item.circuit for item in placed], buffer := io.BytesIO())
    members = {"circuits": np.frombuffer(buffer.getvalue(), np.uint8)}
    for i, readout in enumerate(plan.readouts):
        members |= {f"rows.{i}": readout.rows, f"values.{i}": readout.values}
    for part, settings in ("settings", plan.settings), ("calibration", plan.calibration):
        if settings is not None:
            members |= {f"{part}.{name}": array for name, array in settings.stored.items()}
    header: dict[str, object] = {
        "qubits": [item.qubits for item in placed],
        "calibrates": [readout.calibrates for readout in plan.readouts],
        "num_shots": plan.num_shots,
        "seed": plan.seed,
        "provenance": plan.provenance,
        "pilot": plan.pilot,
    }
    return header, members


def _read_plan(header: Mapping[str, files.Json], members: Mapping[str, np.ndarray]) -> RunPlan:
    circuits = qpy.load(io.BytesIO(members["circuits"].tobytes()))
    preparation, *placed = map(Placed, circuits, map(tuple, header["qubits"]))
    readouts = [
        ReadoutCircuit(item, members[f"rows.{i}"], members[f"values.{i}"], header["calibrates"][i])
        for i, item in enumerate(placed)
    ]
    fixed = {name: header[name] for name in ("num_shots", "seed", "provenance")}
    calibration = settings_from_stored(members, "calibration.")
    main, pilot = _read_settings(members), header.get("pilot", 0)
    return RunPlan(preparation, readouts, main, calibration, **fixed, pilot=pilot)


def _read_settings(members: Mapping[str, np.ndarray]) -> Settings:
    if (settings := settings_from_stored(members, "settings.")) is None:
        raise KeyError("settings")
    return settings
