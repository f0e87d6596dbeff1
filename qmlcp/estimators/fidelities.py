"""The fidelity and F_max of a record to an exact state."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, lru_cache, partial
from typing import Any

import numpy as np

from qmlcp.errors import InputError
from qmlcp.estimators.calibration import Calibration, Spins, readout_errors, spin_matrices
from qmlcp.estimators.draws import axes_of, require_record
from qmlcp.estimators.entropies import purity_estimate
from qmlcp.estimators.experiment import SHADOWS_METHOD, Experiment
from qmlcp.estimators.intervals import Tails, bounds, estimate
from qmlcp.estimators.products import CACHED_ENTRIES, Shots
from qmlcp.estimators.spread import Sample, Spread, blocks, controlled
from qmlcp.records import Estimate, Record, Subsystem
from qmlcp.records.subsystems import qubits_of, subsystem_masks
from qmlcp.states import paulis
from qmlcp.states.columns import target_for
from qmlcp.states.targets import (
    MAX_MATRIX_QUBITS,
    MAX_ROTATED_QUBITS,
    MAX_WIDE_PART_QUBITS,
    PURE,
    Target,
)


def fidelity(
    record: Record,
    target: Any,
    subsystem: Subsystem = None,
    *,
    theory: Any = None,
    calibration: Calibration = None,
) -> Estimate:
    """Unbiased Tr(rho sigma) from classical shadows: <psi| rho |psi> for a pure target.

    For a mixed target even a perfect copy gives only Tr(sigma^2); ``max_fidelity`` scales that
    to 1. ``target`` is anything that ``as_target`` takes, on all of the record's qubits, and
    ``subsystem`` compares the two reduced states. The options are those of ``purities``.

    >>> record = Record.from_paulis([[0], [1], [0], [0]], [[0], [0], [1], [2]])
    >>> round(fidelity(record, [1, 0]).value, 6)
    0.875
    """
    run, target = _experiment(record, target, subsystem, theory, calibration)
    if not target.has_reduced(run.widths[0]):
        return _out_of_reach(run)
    shadows = TargetShadows(run, target)
    errors = readout_errors(lambda spins: shadows.thinned.sample(spins).value, *run.readouts)
    spread = shadows.sample(run.readouts[0].spins, run.theory).with_errors(errors).spread()
    tails = shadows.tails()
    reasons = run.reasons(spread.value, tails.stderr(spread), replace(tails, floor=0.0))
    name = SHADOWS_METHOD + ("" if shadows.purity > PURE else " of Tr(rho sigma)")
    return estimate(spread, tails, run.method(name), reasons)[0]


def max_fidelity_to_target(
    record: Record, target: Any, subsystem: Subsystem, theory: Any, calibration: Any
) -> Estimate:
    """``max_fidelity`` where the second state is exact."""
    run, target = _experiment(record, target, subsystem, theory, calibration)
    if not target.has_reduced(run.widths[0]):
        return _out_of_reach(run)
    run = run.paired()
    shadows = TargetShadows(run, target)

    def sample_of(run: Experiment, shadows: TargetShadows, spins: Spins) -> Sample:
        both = Sample.joined(shadows.sample(spins, run.theory), run.sample([(0, 0)], [spins]))
        return Sample.joined(both, both[[0]].combined(both[[0]], np.array([shadows.purity]), 0, 0))

    errors = readout_errors(
        lambda spins: sample_of(run.thinned, shadows.thinned, spins).value, *run.readouts
    )
    sample = sample_of(run, shadows, run.readouts[0].spins).with_errors(errors)
    each = [purity_estimate(run, sample[[1]].spread())[0], Estimate(shadows.purity, 0.0, "exact")]
    if shadows.purity > PURE:
        # No state is purer than a pure one, whatever its estimate says.
        sample, each = sample[[0, 2]], each[1:]
    return over_larger_purity(run, sample, each, shadows.tails(), run.method(SHADOWS_METHOD))


def over_larger_purity(
    run: Experiment, sample: Sample, purities: Sequence[Estimate], tails: Tails, method: str = ""
) -> Estimate:
    """F_max, from a sample of the overlap followed by the ``purities``."""
    order = np.argsort([-purity.value for purity in purities])
    larger = purities[order[0]]
    if not 0 < larger.value < np.inf or (run.widths[0] > run.widest and len(purities) > 1):
        return Estimate(np.inf, np.inf, method, larger.reason)
    columns = [1 + order[0]]
    if len(purities) > 1:
        # Unless the smaller purity is clearly so, the interval has to hold for either.
        gap = sample[[1]].combined(sample[[2]], sample.value[1:2] - sample.value[2:], 1, -1)
        if gap.value**2 < 9 * gap.spread().variance:
            columns.append(1 + order[1])
    denominators = sample[columns]
    denominators = replace(denominators, value=np.maximum(denominators.value, 1e-9))
    ratios = sample[[0] * len(columns)].over(denominators)
    scaled = tails.per(denominators.value)
    value, stderr = ratios.value[0], scaled.stderr(ratios)[0]
    own = run.reasons(value, stderr, tails.per(larger.value))[0]
    limits = partial(_least_bounds, ratios, scaled)
    return Estimate(value, stderr, method, larger.reason or own, bounds=limits)


class TargetShadows:
    """Each setting's estimate of the overlap of a record with a target, on one subsystem."""

    def __init__(self, run: Experiment, target: Target) -> None:
        self._run, self._target, self._qubits = run, target, qubits_of(run.masks[0])
        self.purity = float(target.mask_purities(run.masks)[0])
        size = 1 << len(self._qubits)
        self._weights = 3.0 ** np.bitwise_count(np.arange(size)) / size
        self._blocks = blocks(len(run.record), size, CACHED_ENTRIES)
        # Batches of shots and replicas of a calibration all come back to the same settings.
        self._means = lru_cache(2**24 // max(size, CACHED_ENTRIES))(self._exact_means(target))
        self._own = np.zeros((len(run.record), 1))

    @cached_property
    def thinned(self) -> "TargetShadows":
        """The same for ``Experiment.thinned``."""
        return TargetShadows(self._run.thinned, self._target)

    def rows(self, record: Record, spins: Spins = None) -> np.ndarray:
        """(settings, 1), for the experiment's record or a part of its shots."""
        shots, matrices = Shots(record, spins), spin_matrices(spins, self._qubits)
        outcomes = shots.outcomes(self._qubits)
        rows = np.empty_like(self._own)
        for index, block in enumerate(self._blocks):
            exact = self._means(index)
            rows[block, 0] = self._weights @ (exact * shots.means(outcomes, block, matrices))
            self._own[block, 0] = self._weights @ exact**2
        return rows

    def sample(self, spins: Spins, theory: Target | None = None) -> Sample:
        """The overlap, resampled in the same way as the experiment's purity."""
        run = self._run
        if theory is None or not theory.has_reduced(len(self._qubits)):
            most = run.num_batches if run.across else None
            return run.draws[0].mean(partial(self.rows, spins=spins), most)
        rows = self.rows(run.record, spins)
        if theory is self._target:
            return Sample.of_mean(controlled(rows, self._own - self.purity))
        means = self._exact_means(theory)
        control = [self._weights @ (means(i) * self._means(i)) for i in range(len(self._blocks))]
        exact = _overlap(theory.reduced(self._qubits), self._target.reduced(self._qubits))
        return Sample.of_mean(controlled(rows, np.concatenate(control)[:, None] - exact))

    def tails(self) -> Tails:
        """The tails of the overlap; call ``sample`` first."""
        run = self._run
        # One shot that went the other way would move the estimate by about this much.
        floor = min(1.5, 2 * np.abs(self._own).max()) / run.record.total_shots
        if run.draws[0].by_shots:
            return Tails(floor=floor)
        # The settings can hide only as much of the overlap as they hide of the target itself.
        own = Spread.of_mean([self._own])
        unseen = np.maximum(self.purity - own.value + 2 * np.sqrt(own.variance), 0)
        below = unseen * (1 if run.theory is None else 2)
        return Tails(**run.rare_settings(), below=below, above=unseen, floor=floor)

    def _exact_means(self, state: Target) -> Callable[[int], np.ndarray]:
        means = state.spin_means(self._qubits)
        return lambda index: means(axes_of(self._run.record, self._qubits, self._blocks[index]))


def _experiment(
    record: Record, target: Any, subsystem: Subsystem, theory: Any, calibration: Calibration
) -> tuple[Experiment, Target]:
    masks = subsystem_masks([subsystem], require_record(record).num_qubits)
    checked = target_for(target, record)
    theory = checked if theory is target else theory
    return Experiment.of([record], masks, theory, calibration, "a fidelity"), checked


def _out_of_reach(run: Experiment) -> Estimate:
    width = int(run.widths[0])
    if width <= MAX_ROTATED_QUBITS:
        raise InputError(
            f"the target's state on {width} of its {run.record.num_qubits} qubits is out of reach: "
            f"a part may have {MAX_MATRIX_QUBITS} qubits, or {MAX_WIDE_PART_QUBITS} of a simulated "
            f"state of over {MAX_ROTATED_QUBITS}"
        )
    reason = (
        f"{width} qubits are too many: a fidelity is limited to {MAX_ROTATED_QUBITS} qubits; "
        "choose a small subsystem"
    )
    return Estimate(np.inf, np.inf, run.method(SHADOWS_METHOD), reason)


def _least_bounds(ratios: Spread, tails: Tails, level: float) -> tuple[float, float]:
    low, high = bounds(ratios, tails, level)
    return low.min(), high.min()


def _overlap(a: np.ndarray, b: np.ndarray) -> float:
    if a.ndim == b.ndim == 1:
        return abs(np.vdot(a, b)) ** 2
    return paulis.pauli_tensor(a) @ paulis.pauli_tensor(b) / len(a)
