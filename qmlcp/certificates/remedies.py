"""What to change where the settings, or the target's phase, stand in the way of a fidelity."""

import numpy as np

from qmlcp.certificates.sections.section import Subject
from qmlcp.certificates.verdict import judge
from qmlcp.design.target_schedule import TargetSchedule
from qmlcp.errors import InputError
from qmlcp.estimators.assumptions import SHORT_RANGE
from qmlcp.estimators.checks.screening import screen
from qmlcp.estimators.chosen.parity_scan import phase_offset
from qmlcp.estimators.pairs.experiment import Experiment
from qmlcp.estimators.uncertainty.resolution import rounded_up
from qmlcp.report.document import estimate_entries
from qmlcp.report.notation import concise

# On fewer qubits, more of the same settings are the simpler remedy.
_MIN_QUBITS = 8

# The standard error to aim at, and the one for a target whose shots cost more than this.
_STDERR, _COSTLY, _COSTLY_STDERR = 0.01, 100, 0.03


def remedy(subject: Subject) -> str:
    """What to run instead, or "" if the settings are not what keeps the claim unresolved."""
    if (claim := subject.claim) is None or (target := subject.target) is None:
        return ""
    record, found, question = subject.record, claim.judged, subject.question
    if claim.ratio or claim.leaves_open or record.num_qubits < _MIN_QUBITS:
        return ""
    decided = found.resolved
    if question.min_fidelity is not None:
        decided = judge(claim.name, found, question).outcome != "unresolved"
    if decided or claim.reversal or (screened := screen(record, ())).faults:
        return ""
    if screened.pulse_errors.any():
        return ""
    try:
        schedule = TargetSchedule.of(target)
    except InputError:
        if found.resolved:
            return ""
        short = screened.random and SHORT_RANGE not in question.assume
        return "Judge a few qubits with qmlcp certify --subsystem" + (
            ", or all with --assume short-range if that is true of the device." if short else "."
        )
    if found.resolved and (
        screened.protocol or found.stderr**2 < 4 * schedule.cost / record.total_shots
    ):
        return ""
    stderr = _COSTLY_STDERR if schedule.cost > _COSTLY else _STDERR
    shots = int(rounded_up(np.array(schedule.shots(stderr))))
    return (
        f"Measure in settings chosen for the target, for a standard error of {stderr:g}: qmlcp "
        f"measure CIRCUIT --ensemble target --total-shots {shots}"
    )


def phase_warnings(subject: Subject) -> list[str]:
    """A warning if a GHZ state's parity oscillates out of step with the target's."""
    record, claim, target = subject.record, subject.claim, subject.target
    if claim is None or target is None or claim.leaves_open:
        return []
    if screen(record, ()).protocol != "parity":
        return []
    run = Experiment.of([record], [(1 << record.num_qubits) - 1], None, None)
    if (found := phase_offset(run, target)) is None:
        return []
    angle, fidelity = found
    value = concise(estimate_entries(fidelity, subject.question.confidence))
    return [
        f"The parity oscillates {abs(angle):.2f} rad out of step with the target's. If the target "
        f"ended in the phase gate p({angle:.2f}) on qubit 0, the fidelity would be {value}."
    ]
