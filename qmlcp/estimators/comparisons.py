"""Overlaps and F_max between records of the same settings."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from qmlcp.errors import InputError
from qmlcp.estimators.calibration import Calibration, Spins, readout_errors
from qmlcp.estimators.draws import require_record
from qmlcp.estimators.entropies import purity_estimate, symmetric_matrix, within_reach
from qmlcp.estimators.experiment import PAIRS_METHOD, Experiment
from qmlcp.estimators.fidelities import max_fidelity_to_target, over_larger_purity
from qmlcp.estimators.intervals import estimate
from qmlcp.estimators.replays import check_independent
from qmlcp.estimators.spread import Sample
from qmlcp.records import Estimate, Record, Subsystem
from qmlcp.records.subsystems import subsystem_masks

Calibrations = Calibration | Sequence[Calibration]
"""One calibration for each record, or True for their own, or one that they share."""


def overlap(
    a: Record,
    b: Record,
    subsystem: Subsystem = None,
    *,
    theory: Any = None,
    calibration: Calibrations = None,
) -> Estimate:
    """Unbiased Tr(rho_A sigma_A) of two independent records of the same settings.

    It pairs every shot of ``a`` with every shot of ``b`` in the same setting, as ``purities``
    does within one record, and takes the same options. The numbers of shots may differ.

    >>> overlap(Record([[[0]], [[1]]]), Record([[[0], [0]], [[0], [1]]])).value
    1.25
    """
    run = _experiment([a, b], subsystem, theory, calibration).paired(least=1)
    spread, tails = within_reach(run, _sample(run, [(0, 1)]).spread()), run.tails(0, 1)
    reasons = run.overlap_reasons(spread, tails)
    return estimate(spread, tails, run.method(PAIRS_METHOD), reasons)[0]


def max_fidelity(
    a: Record,
    b: Any,
    subsystem: Subsystem = None,
    *,
    theory: Any = None,
    calibration: Calibrations = None,
) -> Estimate:
    """F_max = Tr(rho_A sigma_A) / max(Tr rho_A^2, Tr sigma_A^2), which is 1 only for equal states.

    ``b`` is a record as for ``overlap``, or an exact state as for ``fidelity``.
    """
    if not isinstance(b, Record):
        return max_fidelity_to_target(a, b, subsystem, theory, calibration)
    return max_fidelity_matrix([a, b], subsystem, theory=theory, calibration=calibration)[0, 1]


def max_fidelity_matrix(
    records: Sequence[Record],
    subsystem: Subsystem = None,
    *,
    theory: Any = None,
    calibration: Calibrations = None,
) -> Estimate:
    """(records, records): ``max_fidelity`` of every pair. The diagonal is exactly 1."""
    if not isinstance(records, Sequence) or len(records) < 2:
        raise InputError("records must be a list of at least 2 records of the same settings")
    count = len(records)
    run = _experiment(records, subsystem, theory, calibration).paired()
    pairs = [(i, j) for i in range(count) for j in range(i + 1, count)]
    sample = _sample(run, [(i, i) for i in range(count)] + pairs)
    each = [purity_estimate(run, sample[[i]].spread(), i)[0] for i in range(count)]
    results = [
        over_larger_purity(run, sample[[count + k, i, j]], [each[i], each[j]], run.tails(i, j))
        for k, (i, j) in enumerate(pairs)
    ]
    stacked = Estimate(
        [result.value for result in results],
        [result.stderr for result in results],
        run.method(PAIRS_METHOD),
        [result.reason for result in results],
        bounds=partial(_stacked_bounds, results),
    )
    return symmetric_matrix(stacked, count, 1.0)


def _stacked_bounds(results: Sequence[Estimate], level: float) -> Any:
    return tuple(np.transpose([result.interval(level) for result in results]))


def _sample(run: Experiment, pairs: Sequence[tuple[int, int]]) -> Sample:
    def value(*spins: Spins) -> np.ndarray:
        return run.thinned.sample(pairs, spins).value

    errors = readout_errors(value, *run.readouts)
    return run.sample(pairs, [readout.spins for readout in run.readouts]).with_errors(errors)


def _experiment(
    records: Sequence[Record], subsystem: Subsystem, theory: Any, calibration: Calibrations
) -> Experiment:
    first = require_record(records[0])
    remedy = "measure both with one set of settings, as in measure(circuit, ensemble=record)"
    for other in map(require_record, records):
        other.require_local("a comparison")
        if (len(other), other.num_qubits) != (len(first), first.num_qubits):
            raise InputError(
                f"the records have different settings: {len(first)} of {first.num_qubits} qubits "
                f"against {len(other)} of {other.num_qubits}; {remedy}"
            )
    known = [record.settings for record in records if record.settings is not None]
    if not all(known[0].matches(settings) for settings in known[1:]):
        raise InputError(f"the records have different settings, or another order; {remedy}")
    if known:
        records = [r if r.settings is known[0] else r.replace(unitaries=known[0]) for r in records]
    masks = subsystem_masks([subsystem], first.num_qubits)
    run = Experiment.of(records, masks, theory, calibration)
    for i, draws in enumerate(run.draws):
        for other_draws in run.draws[:i]:
            check_independent(draws.record, other_draws.record, masks[0])
    if len({draws.by_shots for draws in run.draws}) > 1:
        return replace(run, draws=tuple(replace(d, complete=False) for d in run.draws))
    return run
