"""Finishing, or looking into, a run that was interrupted."""

from qmlcp import files
from qmlcp.errors import InputError
from qmlcp.hardware.aer_tables import noise_digest
from qmlcp.hardware.backends import get_backend, ibm_device
from qmlcp.hardware.devices import BackendLike, resolve
from qmlcp.hardware.jobs import runner
from qmlcp.hardware.jobs.journal import Journal
from qmlcp.hardware.jobs.limits import MAX_ATTEMPTS, Limits
from qmlcp.hardware.service import Service
from qmlcp.hardware.simulator import NoisyGates
from qmlcp.progress import Progress, hidden, task
from qmlcp.records import Record


def resume(
    journal: files.PathLike,
    backend: BackendLike = None,
    *,
    account: str | None = None,
    progress: Progress | None = None,
    timeout: float | None = None,
    max_attempts: int = MAX_ATTEMPTS,
    confirm: runner.Confirm | None = None,
) -> Record:
    """Finish the run in a journal. A job that the service already has is never submitted again.

    Args:
        backend: needed only if ``get_backend`` cannot find the run's backend by its name.
        account: the saved IBM account of the run, if not the default.
        confirm: called with the cost before every new payment. It declines by raising an
            exception. Without it, a charged job that is newly found to have failed stops the run.

    The other arguments are those of ``Run.execute``.
    """
    runner.check_patience(timeout, max_attempts)
    with task("Measuring", progress) as report, Journal(journal) as opened:
        if not opened.unfinished():
            return opened.record()
        service = _service(opened, backend, account)
        ask = hidden()(confirm) if confirm and opened.paid else None
        return runner.finish(opened, service, report, timeout, max_attempts, ask)


def partial_record(journal: files.PathLike) -> Record:
    """The shots that a journal holds so far. It contacts no service, and the run may go on."""
    return Journal(journal).record()


def _service(journal: Journal, backend: BackendLike, account: str | None) -> Service:
    from qiskit_ibm_runtime import Session

    from qmlcp.hardware.jobs.routes import open_service

    plan, details = journal.split.plan, journal.details
    name = str(plan.provenance["backend"])
    if backend is None:
        try:
            if name.startswith("ibm_"):
                kept = ("calibration_id", "use_fractional_gates")
                choices = {key: details[key] for key in kept if details.get(key)}
                backend = ibm_device(name, account, details.get("instance"), **choices)
            else:
                backend = get_backend(name)
        except InputError as error:
            raise InputError(
                f"cannot reach the run's backend; pass it to resume ({error})"
            ) from error
    device = resolve(backend)
    noise = device.noise_on(plan.circuits)
    if device.name != name:
        raise InputError(f"the run began on {name}, so it cannot be finished on {device.name}")
    # A journal of release 0.1 holds the hash of Aer's own tables.
    digests = NoisyGates.of(device, plan.circuits).channels.digest, noise_digest(noise)
    if plan.provenance.get("noise_digest", "") not in digests:
        raise InputError(f"{name} had other noise when the run began; pass the same backend")
    pinned = getattr(device.backend, "calibration_id", None)
    if pinned != details.get("calibration_id", pinned):
        raise InputError(
            f"the run began with calibration_id={details['calibration_id']!r}, not {pinned!r}; "
            "pass that backend, or none"
        )
    # The user's own sampler or session has its mode, and their sampler its options.
    mode = details.get("mode") if device.route is None else None
    options = details.get("sampler_options") if isinstance(device.route, Session | None) else None
    limits = Limits(jobs_per_minute=details.get("jobs_per_minute", Limits.jobs_per_minute))
    return open_service(plan, device, noise, mode, options, limits)
