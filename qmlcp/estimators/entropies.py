"""Purities, Renyi-2 entropies and mutual information."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from qmlcp.errors import InputError
from qmlcp.estimators.calibration import Calibration, Spins, readout_errors
from qmlcp.estimators.draws import require_record
from qmlcp.estimators.experiment import PAIRS_METHOD, Experiment
from qmlcp.estimators.intervals import Tails, estimate, logarithm
from qmlcp.estimators.spread import Spread, blocks
from qmlcp.files import check_size
from qmlcp.records import Estimate, Record, Subsystem, subsystem_qubits
from qmlcp.records.subsystems import Subsystems, disjoint_masks, subsystem_masks

_SELF = [(0, 0)]


def purities(
    record: Record, subsystems: Subsystems, *, theory: Any = None, calibration: Calibration = None
) -> Estimate:
    """Unbiased Tr(rho_A^2) of "prefixes", "all" or a list of subsystems, as arrays.

    Each setting gives 2^k times the mean of (-2)^-D over pairs of distinct shots, where D is their
    Hamming distance on the k qubits. That needs no unitaries. Snapshots and complete Pauli sets
    pair classical shadows instead. Entry m - 1 of "all" holds the qubits of the set bits of m.

    Args:
        theory: a state close to the measured one, as for ``as_target``. It lowers the variance,
            and adds no bias even if it is wrong.
        calibration: a record of |0...0> from which to correct measurement errors, or True for
            ``record.calibration``.

    >>> purities(Record([[[0, 0], [0, 0]], [[0, 0], [0, 1]]]), "prefixes").value.tolist()
    [2.0, 1.0]
    """
    masks = subsystem_masks(subsystems, require_record(record).num_qubits)
    run = Experiment.of([record], masks, theory, calibration).paired()

    def spread_of(run: Experiment, spins: Spins) -> Spread:
        if run.across:
            return run.sample(_SELF, [spins]).spread()
        parts = blocks(len(run.record), len(masks))
        return Spread.of_mean(run.rows(_SELF, [spins], block) for block in parts)

    errors = readout_errors(lambda spins: spread_of(run.thinned, spins).value, *run.readouts)
    return purity_estimate(run, spread_of(run, run.readouts[0].spins).with_errors(errors))


def purity(
    record: Record,
    subsystem: Subsystem = None,
    *,
    theory: Any = None,
    calibration: Calibration = None,
) -> Estimate:
    """Unbiased Tr(rho_A^2) of one subsystem, by default all qubits. See ``purities``."""
    return purities(record, [subsystem], theory=theory, calibration=calibration)[0]


def renyi_entropies(
    record: Record, subsystems: Subsystems, *, theory: Any = None, calibration: Calibration = None
) -> Estimate:
    """S2 = -log2 Tr(rho_A^2) in bits, for the subsystems and options of ``purities``."""
    return entropy_of(purities(record, subsystems, theory=theory, calibration=calibration))


def renyi_entropy(
    record: Record,
    subsystem: Subsystem = None,
    *,
    theory: Any = None,
    calibration: Calibration = None,
) -> Estimate:
    """S2 = -log2 Tr(rho_A^2) of one subsystem, in bits; unresolved whenever the purity is."""
    return entropy_of(purity(record, subsystem, theory=theory, calibration=calibration))


def entropy_of(values: Estimate) -> Estimate:
    """The Renyi-2 entropies of purities already estimated. A purity <= 0 gives infinity."""
    return logarithm(values, -1, values.reason)


def mutual_information(
    record: Record,
    first: Subsystem,
    second: Subsystem,
    *,
    theory: Any = None,
    calibration: Calibration = None,
) -> Estimate:
    """I2 = S2(A) + S2(B) - S2(AB) in bits, for subsystems that share no qubit."""
    a, b = disjoint_masks(first, second, require_record(record).num_qubits)
    return _information(record, [a, b], [0], [1], theory, calibration)[0]


def mutual_information_matrix(
    record: Record,
    subsystem: Subsystem = None,
    *,
    theory: Any = None,
    calibration: Calibration = None,
) -> Estimate:
    """(qubits, qubits): the Renyi-2 mutual information of every pair. The diagonal is 0."""
    singles = [1 << q for q in subsystem_qubits(subsystem, require_record(record).num_qubits)]
    count = len(singles)
    if count < 2:
        raise InputError("mutual information needs at least 2 qubits, got 1")
    first, second = np.triu_indices(count, 1)
    pairs = _information(record, singles, first.tolist(), second.tolist(), theory, calibration)
    return symmetric_matrix(pairs, count, 0.0)


def purity_estimate(run: Experiment, spread: Spread, index: int = 0) -> Estimate:
    """The purities of record ``index`` of an experiment, from their spread."""
    spread = within_reach(run, spread)
    tails = run.tails(index, index)
    reasons = run.overlap_reasons(spread, tails, faint=True)
    return estimate(spread, tails, run.method(PAIRS_METHOD), reasons)


def within_reach(run: Experiment, spread: Spread) -> Spread:
    """Give an infinite value to the subsystems that are too wide to have been worked out."""
    return replace(spread, value=np.where(run.widths > run.widest, np.inf, spread.value))


def symmetric_matrix(pairs: Estimate, count: int, diagonal: float) -> Estimate:
    """Lay out the estimates of the upper triangle, around an exact diagonal."""
    index = np.zeros((count, count), int)
    index[np.triu_indices(count, 1)] = 1 + np.arange(len(pairs.value))
    index += index.T
    return Estimate(
        np.append(diagonal, pairs.value)[index],
        np.append(0.0, pairs.stderr)[index],
        pairs.method,
        np.append(np.array("", object), pairs.reason)[index],
        bounds=partial(_matrix_bounds, pairs, index, diagonal),
    )


def _matrix_bounds(pairs: Estimate, index: np.ndarray, diagonal: float, level: float) -> Any:
    return tuple(np.append(diagonal, ends)[index] for ends in pairs.interval(level))


def _information(
    record: Record,
    parts: Sequence[int],
    first: Sequence[int],
    second: Sequence[int],
    theory: Any,
    calibration: Calibration,
) -> Estimate:
    masks = [*parts, *(parts[i] | parts[j] for i, j in zip(first, second, strict=True))]
    run = Experiment.of([record], masks, theory, calibration).paired()
    if not run.across:
        check_size(64 * len(run.record) * len(masks), "the purities of every setting")
    errors = readout_errors(lambda spins: run.thinned.sample(_SELF, [spins]).value, *run.readouts)
    sample = run.sample(_SELF, [run.readouts[0].spins]).with_errors(errors)
    each = purity_estimate(run, sample.spread())
    joint = slice(len(parts), None)
    reasons = each.reason[joint]
    for side in (first, second):
        reasons = np.where(reasons == "", each.reason[list(side)], reasons)
    a, b = sample[first], sample[second]
    exists = (a.value > 0) & (b.value > 0) & np.isfinite(each.value[joint])
    product = np.where(exists, a.value * b.value, 1)
    ratio = sample[joint].over(a.combined(b, product, b.value, a.value))
    ratio = replace(ratio, value=np.where(exists, ratio.value, np.inf))
    tails = run.tails()
    step, rarity = (np.broadcast_to(x, len(masks))[joint] for x in (tails.step, tails.rarity))
    scaled = Tails(step, tails.power, 1.0, rarity, tails.below, floor=tails.floor[joint])
    return logarithm(estimate(ratio, scaled.per(product), each.method), 1, reasons)
