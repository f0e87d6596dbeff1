"""Overlaps and F_max between records."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import combinations
from typing import TYPE_CHECKING

import numpy as np

from qmlcp.errors import InputError
from qmlcp.estimators.checks import randomness
from qmlcp.estimators.checks.replays import check_independent
from qmlcp.estimators.checks.screening import screen
from qmlcp.estimators.entropies import symmetric_matrix
from qmlcp.estimators.fidelities.to_target import max_fidelity_to_target, over_larger_purity
from qmlcp.estimators.pairs.experiment import Experiment
from qmlcp.estimators.readout import Calibration
from qmlcp.progress import task
from qmlcp.records import Estimate, Record, Subsystem
from qmlcp.records.record import require_record
from qmlcp.records.subsystems import qubits_of, subsystem_masks

if TYPE_CHECKING:
    from qmlcp.states.targets import StateLike, TheoryLike

Calibrations = Calibration | Sequence[Calibration]
"""One calibration for each record, or True for their own, or one that they share."""

_UNRELATED = (
    "the records agree no better than if their settings differed, and that cannot be checked; "
    "load each with its settings"
)


@task("Estimating the overlap")
def overlap(
    a: Record,
    b: Record,
    subsystem: Subsystem = None,
    *,
    theory: TheoryLike | None = None,
    calibration: Calibrations = None,
) -> Estimate[float]:
    """Unbiased Tr(rho_A sigma_A) of two independent records.

    With the same settings, it pairs every shot of ``a`` with every shot of ``b`` in a setting, as
    ``purities`` does within one record, and takes the same options. The numbers of shots may
    differ. With different settings, it pairs the records' classical shadows.

    >>> overlap(Record([[[0]], [[1]]]), Record([[[0], [0]], [[0], [1]]])).value
    1.25
    """
    run = compared([a, b], subsystem, theory, calibration, least=1)
    found = run.overlap_estimate(run.corrected([(0, 1)]).moments(), 0, 1)[0]
    if _may_be_unrelated(run, found) and min(a.shots.min(), b.shots.min()) > 1:
        ratio = max_fidelity(a, b, subsystem, theory=theory, calibration=calibration)
        return found.discredited(_UNRELATED) if ratio.reason == _UNRELATED else found
    return found


@task("Estimating F_max")
def max_fidelity(
    a: Record,
    b: Record | StateLike,
    subsystem: Subsystem = None,
    *,
    theory: TheoryLike | None = None,
    calibration: Calibrations = None,
) -> Estimate[float]:
    """F_max = Tr(rho_A sigma_A) / max(Tr rho_A^2, Tr sigma_A^2), which is 1 only for equal states.

    ``b`` is a record as for ``overlap``, or an exact state as for ``fidelity``.
    """
    if not isinstance(b, Record):
        if isinstance(calibration, Sequence):
            raise InputError("against an exact state, calibration is one record, not a list")
        return max_fidelity_to_target(a, b, subsystem, theory, calibration)
    return max_fidelity_matrix([a, b], subsystem, theory=theory, calibration=calibration)[0, 1]


@task("Estimating F_max")
def max_fidelity_matrix(
    records: Sequence[Record],
    subsystem: Subsystem = None,
    *,
    theory: TheoryLike | None = None,
    calibration: Calibrations = None,
) -> Estimate[np.ndarray]:
    """(records, records): ``max_fidelity`` of every pair. The diagonal is exactly 1."""
    if not isinstance(records, Sequence) or len(records) < 2:
        raise InputError("records must be a list of at least 2 records")
    count, pairs = len(records), list(combinations(range(len(records)), 2))
    if count > 2 and not _share_settings([require_record(record) for record in records]):
        each = calibration if isinstance(calibration, Sequence) else [calibration] * count
        found = [
            max_fidelity(
                records[i], records[j], subsystem, theory=theory, calibration=[each[i], each[j]]
            )
            for i, j in pairs
        ]
        return symmetric_matrix(Estimate.joined(found), count, 1.0)
    run = compared(records, subsystem, theory, calibration, least=2)
    sample = run.corrected([(i, i) for i in range(count)] + pairs)
    purities = [run.overlap_estimate(sample[[i]].moments(), i, i)[0] for i in range(count)]
    found = []
    for k, (i, j) in enumerate(pairs, count):
        shared = run.overlap_estimate(sample[[k]].moments(), i, j)[0]
        both = [purities[i], purities[j]]
        ratio = over_larger_purity(run, sample[[k, i, j]], shared, both, run.tails(i, j))
        if _may_be_unrelated(run, shared) and ratio.interval(0.999)[1] < 1:
            ratio = ratio.discredited(_UNRELATED)
        found.append(ratio)
    return symmetric_matrix(Estimate.joined(found), count, 1.0)


def _may_be_unrelated(run: Experiment, shared: Estimate[float]) -> bool:
    """Whether unchecked settings may differ: any states then have the overlap 2^-k."""
    unchecked = any(each.record.settings is None for each in run.screened)
    return unchecked and abs(shared.value - 0.5 ** run.widths[0]) <= 5 * shared.stderr


def _share_settings(records: Sequence[Record]) -> bool:
    first = records[0].settings
    return all(r.settings is not None and first and first.matches(r.settings) for r in records)


def compared(
    records: Sequence[Record],
    subsystem: Subsystem,
    theory: TheoryLike | None = None,
    calibration: Calibrations = None,
    least: int = 2,
) -> Experiment:
    """Records that are ready to be paired, by their settings if they share them."""
    settings = [require_record(record).local_settings("a comparison") for record in records]
    first, last = records[0], records[-1]
    if first.num_qubits != last.num_qubits:
        raise InputError(f"the records have {first.num_qubits} and {last.num_qubits} qubits")
    masks, same = subsystem_masks([subsystem], first.num_qubits), True
    if None in settings:
        if len(first) != len(last):
            raise InputError(
                f"the records have different settings: {len(first)} against {len(last)}; load each "
                "with its settings, or give the first as the ensemble when you measure the second"
            )
        records = [_without_settings(record, masks[0]) for record in records]
    else:
        if not _share_settings(records):
            records, same = _aligned(first, last, masks[0])
        if same:
            known = (r.settings for r in records if r.settings)
            best = max(known, key=lambda each: (each.drawn, each.origin != "unknown"))
            records = [r if r.settings is best else r.replace(unitaries=best) for r in records]
    run = Experiment.of(records, masks, theory, calibration)
    for a, b in combinations(run.screened, 2) if same else ():
        check_independent(a.record, b.record, masks[0])
    return run.paired(least, same_settings=same)


def _without_settings(record: Record, mask: int) -> Record:
    """A record's shots alone, which can be paired with others only if its settings are random."""
    if record.settings is None:
        return record
    if not screen(record, qubits_of(mask)).random:
        raise InputError(
            "one record's bases are not random, and the other has none; load each with its settings"
        )
    provenance = record.provenance | {"ensemble": record.settings.ensemble}
    return record.replace(unitaries=None, provenance=provenance)


def _aligned(a: Record, b: Record, mask: int) -> tuple[list[Record], bool]:
    """Two records of different settings, cut to those that they share unless that is by chance.

    Shadows of the same setting are correlated, so such records cannot be paired as independent.
    """
    first, second = (screen(record, qubits_of(mask)) for record in (a, b))
    if first.pooled or second.pooled:
        return [a, b], False
    keys = [randomness.setting_keys(each.settings) for each in (first, second)]
    shared, i, j = np.intersect1d(keys[0], keys[1], return_indices=True)
    counts = [len(np.unique(each)) for each in keys]
    chance = min(counts[1] * randomness.coincidence(first.settings), 1 - 1e-9)
    if randomness.excess(len(shared), counts[0], chance) <= randomness.DOUBT / 2:
        return [a, b], False
    order = np.argsort(i)
    parts = first.record[i[order]], second.record[j[order]]
    return [p.replace(calibration=r.calibration) for p, r in zip(parts, (a, b), strict=True)], True
