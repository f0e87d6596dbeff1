"""Purities, Renyi-2 entropies and mutual information."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress
from typing import TYPE_CHECKING

import numpy as np

from qmlcp.errors import InputError
from qmlcp.estimators.assumptions import SHORT_RANGE, Assumptions, assumed, granted
from qmlcp.estimators.pairs.experiment import OWN_PAIR, Experiment
from qmlcp.estimators.readout import Calibration, Spins
from qmlcp.estimators.uncertainty.intervals import estimate
from qmlcp.estimators.uncertainty.resampling import Moments
from qmlcp.estimators.wide import short_range
from qmlcp.progress import task
from qmlcp.records import Estimate, Record, Subsystem, subsystem_qubits
from qmlcp.records.arrays import slices
from qmlcp.records.estimate import Values
from qmlcp.records.record import require_record
from qmlcp.records.subsystems import Subsystems, disjoint_masks, subsystem_masks
from qmlcp.states.targets import theory_for

if TYPE_CHECKING:
    from qmlcp.states.targets import TheoryLike


@task("Estimating purities")
def purities(
    record: Record,
    subsystems: Subsystems,
    *,
    theory: TheoryLike | None = None,
    calibration: Calibration = None,
    assume: Assumptions = (),
) -> Estimate[np.ndarray]:
    """Unbiased Tr(rho_A^2) of "prefixes", "all" or a list of subsystems, as arrays.

    Each setting gives 2^k times the mean of (-2)^-D over pairs of distinct shots, where D is their
    Hamming distance on the k qubits. That needs no unitaries. Snapshots and pooled Pauli bases
    pair distinct batches instead. Entry m - 1 of "all" holds the qubits of the set bits of m.

    Args:
        theory: a state close to the measured one, as for ``as_target``. It lowers the variance,
            and adds no bias even if it is wrong.
        calibration: a record of |0...0> from which to correct measurement errors, or True for
            ``record.calibration``.
        assume: names of assumptions, as for ``certify``. "calibration" uses the record's own.
            "short-range" gives subsystems of over 8 qubits as products over windows, which slide
            along the chain of ``theory``, or without one along the qubits in their order.

    >>> purities(Record([[[0, 0], [0, 0]], [[0, 0], [0, 1]]]), "prefixes").value.tolist()
    [2.0, 1.0]
    """
    masks = subsystem_masks(subsystems, require_record(record).num_qubits)
    calibration = granted(calibration, assume)
    state = None if theory is None else theory_for(theory, record)
    direct = _direct_purities(record, masks, state, calibration)
    if SHORT_RANGE not in assumed(assume):
        return direct
    wide = np.array([short_range.applies(mask.bit_count()) for mask in masks])
    if not wide.any():
        return direct
    products = short_range.factorised_purities(record, [*compress(masks, wide)], state, calibration)
    found = direct.updated(wide, products)
    # Where the product is withheld, a value that assumes nothing may still be there.
    rescued = (found.reasons != "") & (direct.reasons == "")
    return found.updated(rescued, direct[rescued])


def _direct_purities(
    record: Record, masks: Sequence[int], theory: TheoryLike | None, calibration: Calibration
) -> Estimate[np.ndarray]:
    run = Experiment.of([record], masks, theory, calibration).paired()

    def moments_of(run: Experiment, spins: Spins) -> Moments:
        if run.across:
            return run.sample(OWN_PAIR, [spins]).moments()
        parts = slices(len(run.record), len(masks))
        return Moments.of_mean(run.rows(OWN_PAIR, [spins], block) for block in parts)

    errors = run.measurement_errors(lambda spins: moments_of(run.thinned, spins).value)
    return run.overlap_estimate(moments_of(run, run.corrections[0].spins).with_errors(errors))


def purity(
    record: Record,
    subsystem: Subsystem = None,
    *,
    theory: TheoryLike | None = None,
    calibration: Calibration = None,
    assume: Assumptions = (),
) -> Estimate[float]:
    """Unbiased Tr(rho_A^2) of one subsystem, by default all qubits. See ``purities``."""
    return purities(record, [subsystem], theory=theory, calibration=calibration, assume=assume)[0]


def renyi_entropies(
    record: Record,
    subsystems: Subsystems,
    *,
    theory: TheoryLike | None = None,
    calibration: Calibration = None,
    assume: Assumptions = (),
) -> Estimate[np.ndarray]:
    """S2 = -log2 Tr(rho_A^2) in bits, for the subsystems and options of ``purities``."""
    found = purities(record, subsystems, theory=theory, calibration=calibration, assume=assume)
    return entropy_of(found)


def renyi_entropy(
    record: Record,
    subsystem: Subsystem = None,
    *,
    theory: TheoryLike | None = None,
    calibration: Calibration = None,
    assume: Assumptions = (),
) -> Estimate[float]:
    """S2 = -log2 Tr(rho_A^2) of one subsystem, in bits; unresolved whenever the purity is."""
    found = purity(record, subsystem, theory=theory, calibration=calibration, assume=assume)
    return entropy_of(found)


def entropy_of(values: Estimate[Values]) -> Estimate[Values]:
    """The Renyi-2 entropies of purities already estimated. A purity <= 0 gives infinity."""
    return values.log2(-1)


@task("Estimating the mutual information")
def mutual_information(
    record: Record,
    first: Subsystem,
    second: Subsystem,
    *,
    theory: TheoryLike | None = None,
    calibration: Calibration = None,
) -> Estimate[float]:
    """I2 = S2(A) + S2(B) - S2(AB) in bits, for subsystems that share no qubit."""
    a, b = disjoint_masks(first, second, require_record(record).num_qubits)
    return _information(record, [a, b], [0], [1], theory, calibration)[0]


@task("Estimating the mutual information")
def mutual_information_matrix(
    record: Record,
    subsystem: Subsystem = None,
    *,
    theory: TheoryLike | None = None,
    calibration: Calibration = None,
) -> Estimate[np.ndarray]:
    """(qubits, qubits): the Renyi-2 mutual information of every pair. The diagonal is 0."""
    singles = [1 << q for q in subsystem_qubits(subsystem, require_record(record).num_qubits)]
    count = len(singles)
    if count < 2:
        raise InputError("mutual information needs at least 2 qubits, got 1")
    first, second = np.triu_indices(count, 1)
    pairs = _information(record, singles, first.tolist(), second.tolist(), theory, calibration)
    return symmetric_matrix(pairs, count, 0.0)


def symmetric_matrix(
    pairs: Estimate[np.ndarray], count: int, diagonal: float
) -> Estimate[np.ndarray]:
    """Lay out the estimates of the upper triangle, around an exact diagonal."""
    index = np.zeros((count, count), int)
    index[np.triu_indices(count, 1)] = 1 + np.arange(len(pairs.value))
    return Estimate.joined([Estimate(diagonal, 0.0, pairs.methods[0]), pairs])[index + index.T]


def _information(
    record: Record,
    parts: Sequence[int],
    first: list[int],
    second: list[int],
    theory: TheoryLike | None,
    calibration: Calibration,
) -> Estimate[np.ndarray]:
    masks = [*parts, *(parts[i] | parts[j] for i, j in zip(first, second, strict=True))]
    run = Experiment.of([record], masks, theory, calibration).paired()
    run.check_rows()
    sample = run.corrected(OWN_PAIR)
    each = run.overlap_estimate(sample.moments())
    joint = slice(len(parts), None)
    reasons = each.reasons[joint]
    for side in (first, second):
        reasons = np.where(reasons == "", each.reasons[side], reasons)
    a, b = sample[first], sample[second]
    exists = (a.value > 0) & (b.value > 0) & np.isfinite(each.value[joint])
    product = np.where(exists, a.value * b.value, 1)
    ratio = sample[joint].over(a.combined(b, product, b.value, a.value))
    ratio = replace(ratio, value=np.where(exists, ratio.value, np.inf))
    tails = replace(run, masks=masks[joint]).tails().per(product)
    found = estimate(ratio, tails, each.methods[joint], reasons)
    # The ratio's interval knows nothing of missing strings, or of faults in the shots.
    unbounded = (each.slack[joint] > 0) | (run.screened[0].causes(masks[joint]) != "")
    return found.discredited(np.where(unbounded, reasons, "")).log2()
