"""The fidelity and F_max of a record to an exact state."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, lru_cache, partial
from typing import TYPE_CHECKING

import numpy as np

from qmlcp.errors import InputError
from qmlcp.estimators.assumptions import SHORT_RANGE, Assumptions, assumed, granted
from qmlcp.estimators.checks import pulse_errors
from qmlcp.estimators.chosen.direct import direct_fidelity
from qmlcp.estimators.chosen.parity_scan import parity_fidelity
from qmlcp.estimators.chosen.witness import witness_bounds
from qmlcp.estimators.fidelities.pooled import PooledOverlap, pooled_fidelity, pools_fidelity
from qmlcp.estimators.fidelities.vector_shadows import MIN_VECTOR_QUBITS, vector_rows
from qmlcp.estimators.kernels import CACHED_ENTRIES
from qmlcp.estimators.pairs.experiment import OWN_PAIR, POOLED_METHOD, SHADOWS_METHOD, Experiment
from qmlcp.estimators.pairs.hamming import SpinShots, subset_weights
from qmlcp.estimators.readout import Calibration, Spins, spin_matrices
from qmlcp.estimators.uncertainty.bounds import intersection
from qmlcp.estimators.uncertainty.intervals import Tails, bounds, estimate
from qmlcp.estimators.uncertainty.resampling import Moments, Sample, controlled
from qmlcp.estimators.uncertainty.resolution import at_most_one
from qmlcp.estimators.wide import short_range
from qmlcp.estimators.wide.error_maps import error_map
from qmlcp.progress import task
from qmlcp.records import Estimate, Record, Subsystem
from qmlcp.records.arrays import slices, split
from qmlcp.records.record import require_record
from qmlcp.records.subsystems import qubits_of, subsystem_masks
from qmlcp.states.limits import MAX_MATRIX_QUBITS, MAX_ROTATED_QUBITS
from qmlcp.states.memo import per_state
from qmlcp.states.state import State
from qmlcp.states.targets import PURE, target_for

if TYPE_CHECKING:
    from qmlcp.states.targets import StateLike, TheoryLike

_FEW_QUBITS = 5


@task("Estimating the fidelity")
def fidelity(
    record: Record,
    target: StateLike,
    subsystem: Subsystem = None,
    *,
    theory: TheoryLike | None = None,
    calibration: Calibration = None,
    assume: Assumptions = (),
) -> Estimate[float]:
    """Tr(rho sigma), which is <psi| rho |psi> for a pure target.

    Random settings give it from classical shadows. Pauli bases give each string of the target as
    the mean of the shots that measure it, however they were chosen; where they leave strings out,
    the value is unresolved and its interval holds the worst case of those. At any width it comes
    from the settings of ``schedule(target)``, or from a GHZ state's parity oscillations.

    Where none of that resolves it, a circuit's ``local_errors`` bound it. With
    ``assume="short-range"`` a shallow target gives it at any width, as a product over windows.

    For a mixed target even a perfect copy gives only Tr(sigma^2); ``max_fidelity`` scales that
    to 1. ``target`` is anything that ``as_target`` takes, on all of the record's qubits, and
    ``subsystem`` compares the two reduced states. The options are those of ``purities``.

    >>> record = Record.from_paulis([[0], [0], [1], [0], [0]], [[0], [2], [2], [2], [2]])
    >>> round(fidelity(record, [1, 0]).value, 6)
    0.75
    """
    calibration = granted(calibration, assume)
    run, exact = _experiment(record, target, subsystem, theory, calibration)
    width, random = int(run.widths[0]), run.screened[0].random
    factorises = SHORT_RANGE in assumed(assume) and short_range.applies(width)

    def routes() -> Iterator[Estimate[float] | None]:
        product = partial(short_range.factorised_fidelity, record, exact, run.masks[0], calibration)
        yield product() if factorises and random else None
        yield from _routes(run, exact)
        yield product() if factorises and not random else None

    found = []
    for each in filter(None, routes()):
        if each.resolved:
            return at_most_one(each)
        found.append(each)
    limits = [each for each in found if each.slack]
    best = intersection(limits) if limits else next(iter(found), None)
    errors = error_map(record, exact, calibration) if width == record.num_qubits else None
    if errors and (local := run.vetted(errors.bounds)).slack:
        both = intersection([*limits, local])
        # Other bounds give way only to a gain beyond their noise, so that chance picks neither.
        if best is None or _reach(both) < _reach(best) - (2 * best.stderr if limits else 0):
            why = f"{(best or _out_of_reach(run, exact)).reason}, and {local.reason}"
            best = both if both.resolved else both.replace(reason=why)
    return at_most_one(best) if best else run.vetted(_out_of_reach(run, exact))


def _reach(found: Estimate[float]) -> float:
    """How much of the range from 0 to 1 an interval leaves open. A withheld one counts as more."""
    return np.ptp(np.clip(found.interval(), 0, 1)) + np.isinf(found.value)


def _routes(run: Experiment, target: State) -> Iterator[Estimate[float] | None]:
    """Each way to a fidelity, the best first, or None where it does not apply.

    The first that is resolved is taken. Failing that, all the bounds among them are intersected.
    """
    screened = run.screened[0]
    chosen = replace(run, screened=(screened.as_chosen(),))
    applies = not screened.random and len(screened.qubits) == run.record.num_qubits

    def tailored(route: Callable[[Experiment, State], Estimate[float] | None]) -> Estimate | None:
        found = route(chosen, target) if applies else None
        return found and chosen.vetted(found)

    # On a few qubits the settings measure every string many times, and pooling them is better.
    if few := len(screened.qubits) <= _FEW_QUBITS:
        yield _from_all_strings(run, target)
    yield tailored(direct_fidelity)
    if not few:
        yield _from_all_strings(run, target)
    if screened.protocol != "target":
        yield tailored(parity_fidelity)
        yield tailored(witness_bounds)


def _from_all_strings(run: Experiment, target: State) -> Estimate[float] | None:
    """From classical shadows or pooled bases, for a target that is held in full."""
    if not _in_reach(run, target):
        return None
    suffix = "" if target.mask_purities(run.masks)[0] > PURE else " of Tr(rho sigma)"
    if pools_fidelity(run.screened[0]):
        return run.vetted(pooled_fidelity(run, target, POOLED_METHOD + suffix))
    shadows, thinned = TargetShadows(run, target), TargetShadows(run.thinned, target)
    errors = run.measurement_errors(lambda s: thinned.sample(s)[0].value, shadows.pulse_slopes)
    sample, tails = shadows.sample(run.corrections[0].spins)
    moments = sample.with_errors(errors).moments()
    reasons = run.reasons(moments.value, tails.stderr(moments), replace(tails, floor=0.0))
    method = run.method(SHADOWS_METHOD + suffix, with_theory=shadows.theory is not None)
    return run.vetted(estimate(moments, tails, method, reasons)[0])


def max_fidelity_to_target(
    record: Record,
    target: StateLike,
    subsystem: Subsystem,
    theory: TheoryLike | None,
    calibration: Calibration,
) -> Estimate[float]:
    """``max_fidelity`` where the second state is exact."""
    run, exact = _experiment(record, target, subsystem, theory, calibration)
    purity = exact.mask_purities(run.masks)
    if purity[0] > PURE:
        # No state is purer than a pure one, whatever its estimate says.
        return fidelity(record, exact, subsystem, theory=run.theory, calibration=calibration)
    if not _in_reach(run, exact):
        return run.vetted(_out_of_reach(run, exact))
    run = run.paired()
    kind = PooledOverlap if run.pooled else TargetShadows
    overlap, thinned = kind(run, exact), kind(run.thinned, exact)

    def values(spins: Spins) -> np.ndarray:
        own = run.thinned.sample(OWN_PAIR, [spins])
        return np.r_[thinned.sample(spins)[0].value, own.value, purity]

    spins = run.corrections[0].spins
    sample, tails = overlap.sample(spins)
    sample = Sample.joined(
        sample, run.sample(OWN_PAIR, [spins]), sample.combined(sample, purity, 0, 0)
    )
    sample = sample.with_errors(run.measurement_errors(values))
    method = run.method(POOLED_METHOD)
    shared = estimate(sample[[0]].moments(), tails, method)[0]
    if isinstance(overlap, PooledOverlap):
        shared = overlap.bounded(shared)
        # A purity that comes out low also looks too precise, and so does the high ratio it gives.
        tails = replace(tails, step=run.tails().step, above=0.0)
    else:
        shared = shared.replace(
            method=run.method(SHADOWS_METHOD, with_theory=overlap.theory is not None)
        )
    each = [run.overlap_estimate(sample[[1]].moments())[0], Estimate(purity[0], 0.0, "exact")]
    return over_larger_purity(run, sample, shared, each, tails)


def over_larger_purity(
    run: Experiment,
    sample: Sample,
    overlap: Estimate[float],
    purities: Sequence[Estimate[float]],
    tails: Tails,
) -> Estimate[float]:
    """F_max, from a sample of the ``overlap`` followed by the two ``purities``."""
    order = np.argsort([-purity.value for purity in purities]).tolist()
    larger, method = purities[order[0]], overlap.method
    if not 0 < larger.value < np.inf:
        return run.vetted(Estimate(np.inf, np.inf, method, larger.reason))
    # Unless the smaller purity is clearly so, the interval has to hold for either.
    gap = sample[[1]].combined(sample[[2]], sample.value[1:2] - sample.value[2:], 1, -1)
    close = gap.value[0] ** 2 < 9 * gap.moments().variance[0]
    denominators = sample[[1 + i for i in order[: 1 + close]]]
    denominators = replace(denominators, value=np.maximum(denominators.value, 1e-9))
    ratios = sample[[0] * len(denominators.value)].over(denominators)
    scaled = tails.per(denominators.value)
    value, stderr = ratios.value[:1], scaled.stderr(ratios)[:1]
    reason = larger.reason or run.reasons(value, stderr, tails.per(larger.value))[0]
    limits, slack = partial(_least_bounds, ratios, scaled), 0.0
    if partly := [part for part in (overlap, *purities) if part.slack]:
        reason = next((part.reason for part in partly if part.reason), reason)
        limits, slack = partial(_ratio_bounds, overlap, purities), 1e-12
    found = Estimate(value[0], stderr[0], method, reason, bounds=limits, slack=(slack, slack))
    return run.vetted(at_most_one(found))


class TargetShadows:
    """Each random setting's estimate of a record's overlap with a target, on one subsystem."""

    def __init__(self, run: Experiment, target: State) -> None:
        self._run, self._target, self._qubits = run, target, qubits_of(run.masks[0])
        usable = run.theory is not None and run.theory.has_reduced(len(self._qubits))
        self.theory = run.theory if usable else None
        size = 1 << len(self._qubits)
        self._blocks = slices(len(run.record), size, CACHED_ENTRIES)
        self._means = self._exact_means(target)

    @cached_property
    def _weights(self) -> np.ndarray:
        width = len(self._qubits)
        return subset_weights(np.array([(1 << width) - 1]), width)[0]

    def rows(self, record: Record, spins: Spins = None) -> np.ndarray:
        """(settings, 2): the estimate from the run's shots or a part, and a perfect copy's."""
        if self._target.pure and len(self._qubits) == record.num_qubits >= MIN_VECTOR_QUBITS:
            return vector_rows(record, self._target, spins)
        shots, matrices = SpinShots(record, spins), spin_matrices(spins, self._qubits)
        outcomes = shots.outcomes(self._qubits)
        rows = np.empty((len(record), 2))
        for index, block in enumerate(self._blocks):
            exact = self._means(index)
            rows[block, 0] = self._weights @ (exact * shots.means(outcomes, block, matrices))
            rows[block, 1] = self._weights @ exact**2
        return rows

    def sample(self, spins: Spins) -> tuple[Sample, Tails]:
        """The overlap, resampled in the same way as the experiment's purity, and its tails."""
        run = self._run
        rows, own = np.hsplit(self.rows(run.record, spins), 2)
        purity = self._target.mask_purities(run.masks)
        if self.theory is not None:
            control = own - purity if self.theory is self._target else self._control(self.theory)
            rows = controlled(rows, control)
        value = rows.mean(axis=0)
        if run.across:
            rows = np.array([rows[part].mean(axis=0) for part in split(len(rows), run.num_batches)])
        # The settings can hide only as much of the overlap as they hide of the target itself, and
        # inflate it only as much as they clearly inflate that.
        seen = Moments.of_mean([own])
        unseen = abs(purity - seen.value + 2 * np.sqrt(seen.variance))
        # One shot that went the other way would move the estimate by about half this much.
        floor = 2 * min(1.5, 2 * np.abs(own).max()) / run.record.total_shots
        below = unseen if self.theory is None else 2 * unseen
        tails = replace(run.setting_tails(), below=below, above=unseen, floor=floor)
        return Sample.of_mean(rows, value), tails

    def pulse_slopes(self) -> np.ndarray:
        """(qubits,): how fast the overlap rises with the share by which their pulses are long."""
        axes = self._run.screened[0].settings.axes_on(self._qubits)
        return pulse_errors.slopes(self.rows(self._run.record)[:, 0], axes)

    def _control(self, theory: State) -> np.ndarray:
        means = self._exact_means(theory)
        control = [self._weights @ (means(i) * self._means(i)) for i in range(len(self._blocks))]
        exact = theory.overlap(self._target, self._qubits)
        return np.concatenate(control)[:, None] - exact

    def _exact_means(self, state: State) -> Callable[[int], np.ndarray]:
        axes = partial(self._run.screened[0].settings.axes_on, self._qubits)
        return lambda i: _spin_means(state, self._qubits)(axes(self._blocks[i]).tobytes())


def _spin_means(state: State, qubits: tuple[int, ...]) -> Callable[[bytes], np.ndarray]:
    """With a memory of the last subsystem, as a certificate comes back to the same settings."""
    if (known := _latest(state).get(qubits)) is None:
        means, most = state.spin_means(qubits), 2**23 // max(1 << len(qubits), CACHED_ENTRIES)
        known = lru_cache(most)(lambda axes: means(np.frombuffer(axes).reshape(-1, len(qubits), 3)))
        _latest(state).clear()
        _latest(state)[qubits] = known
    return known


@per_state
def _latest(state: State) -> dict[tuple[int, ...], Callable[[bytes], np.ndarray]]:
    return {}


def _experiment(
    record: Record,
    target: StateLike,
    subsystem: Subsystem,
    theory: TheoryLike | None,
    calibration: Calibration,
) -> tuple[Experiment, State]:
    masks = subsystem_masks([subsystem], require_record(record).num_qubits)
    checked = target_for(target, record)
    theory = checked if theory is target else theory
    return Experiment.of([record], masks, theory, calibration, "a fidelity"), checked


def _in_reach(run: Experiment, target: State) -> bool:
    screened = run.screened[0]
    return target.has_reduced(int(run.widths[0])) and (screened.random or pools_fidelity(screened))


def _out_of_reach(run: Experiment, target: State) -> Estimate[float]:
    width = int(run.widths[0])
    if target.has_reduced(width):
        reason = f"the bases are not random, and {width} qubits are too many for chosen bases"
    elif width > MAX_ROTATED_QUBITS:
        reason = (
            f"{width} qubits are too many: a fidelity is limited to {MAX_ROTATED_QUBITS} qubits, "
            "unless the settings are chosen for the target"
        )
    else:
        raise InputError(
            f"the target's state on {width} of its {run.record.num_qubits} qubits is out of reach: "
            f"a part may have {MAX_MATRIX_QUBITS} qubits, and fewer in a highly entangled chain"
        )
    return Estimate(np.inf, np.inf, run.method(SHADOWS_METHOD), reason)


def _least_bounds(ratios: Moments, tails: Tails, level: float) -> tuple[float, float]:
    low, high = bounds(ratios, tails, level)
    return low.min(), high.min()


def _ratio_bounds(
    overlap: Estimate[float], purities: Sequence[Estimate[float]], level: float
) -> tuple[float, float]:
    """The ends of F_max where missing strings leave its parts only bounded."""
    low, high = overlap.interval(level)
    least, most = np.max([purity.interval(level) for purity in purities], axis=0)
    return low / most if low > 0 else low, high / least if least > 0 else np.inf
