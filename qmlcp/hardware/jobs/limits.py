"""What one job may hold, and what a run costs."""

from dataclasses import dataclass, fields

from qmlcp.errors import positive_integer
from qmlcp.wording import count

MAX_ATTEMPTS = 3
"""How often one job may be submitted, by default."""


@dataclass(frozen=True, kw_only=True)
class Limits:
    """The limits by which a run is split into jobs. The defaults follow IBM's documentation.

    Attributes:
        settings_per_job: not counting the job's share of the calibration.
        shots_per_job: settings times shots, which IBM calls executions.
        seconds_per_job: of estimated QPU time.
        instructions_per_job: control instructions on any one qubit, over all settings.
        bytes_per_job: of parameter values.
        two_qubit_gates: in one circuit. A run that has more is refused.
        jobs_per_minute: the pace of submission to IBM.
    """

    settings_per_job: int = 10_000_000
    shots_per_job: int = 10_000_000
    seconds_per_job: int = 3 * 3600
    instructions_per_job: int = 26_800_000
    bytes_per_job: int = 50_000_000
    two_qubit_gates: int = 5_000_000
    jobs_per_minute: int = 5

    def __post_init__(self) -> None:
        for field in fields(self):
            positive_integer(getattr(self, field.name), field.name)


@dataclass(frozen=True)
class Cost:
    """What a run, or the rest of one, asks of a backend.

    Attributes:
        shots: in all, with the calibration and any rounding up for twirling.
        qpu_seconds: an estimate, or None if the backend does not give its timings.
        remaining_seconds: the QPU time that the account has left, if it is limited and known.

    >>> print(Cost("ibm_fez", 1, 500, 125, 93750, 25.8))
    1 job to ibm_fez: 500 settings and 125 for calibration, 93,750 shots, about 26 s of QPU time
    """

    backend: str
    jobs: int
    settings: int
    calibration_settings: int
    shots: int
    qpu_seconds: float | None
    remaining_seconds: float | None = None

    def __str__(self) -> str:
        size = f"{self.settings:,} settings"
        if self.calibration_settings:
            size += f" and {self.calibration_settings:,} for calibration"
        seconds, left = self.qpu_seconds, self.remaining_seconds
        time = "QPU time unknown" if seconds is None else f"about {seconds:,.0f} s of QPU time"
        if seconds is not None and left is not None and seconds > left:
            time += f", which is more than the {left:,.0f} s that the account has left"
        return f"{count(self.jobs, 'job')} to {self.backend}: {size}, {self.shots:,} shots, {time}"
