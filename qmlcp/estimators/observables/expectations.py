"""Expectation values, from any kind of settings.

Random settings weight each string by one over the chance of measuring it, and their errors
resample settings. Pauli bases give each string the mean of its shots, and resample shots.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from qmlcp.errors import InputError, positive_integer
from qmlcp.estimators.assumptions import Assumptions, granted
from qmlcp.estimators.checks.consistency import error_scale
from qmlcp.estimators.checks.screening import split_shots
from qmlcp.estimators.kernels import CACHED_ENTRIES
from qmlcp.estimators.observables import kernels
from qmlcp.estimators.observables.damping import Damping, fit_damping, own_calibration
from qmlcp.estimators.observables.strings import string_powers, string_sums
from qmlcp.estimators.pairs.experiment import POOLED_METHOD, SHADOWS_METHOD, Experiment
from qmlcp.estimators.pairs.hamming import theory_reach
from qmlcp.estimators.readout import Calibration, Spins, spin_matrices
from qmlcp.estimators.uncertainty.intervals import Tails, estimate
from qmlcp.estimators.uncertainty.resampling import Moments, Numbers, controlled
from qmlcp.estimators.uncertainty.resolution import in_figures, missing
from qmlcp.progress import task
from qmlcp.records import Estimate, LocalSettings, Record
from qmlcp.records.arrays import slices
from qmlcp.records.pauli_strings import MAX_WEIGHT, Strings
from qmlcp.records.record import require_record
from qmlcp.records.subsystems import hosts, mask_of
from qmlcp.states.paulis import pauli_tensor
from qmlcp.states.state import State

if TYPE_CHECKING:
    from qmlcp.records.pauli_strings import Observable
    from qmlcp.states.targets import TheoryLike


class _Mean(NamedTuple):
    """The observables' moments, and what their shots may have missed.

    Attributes:
        unseen: whether nothing is known of each string, so that it may have any value.
        steps: how far one shot that went the other way on a string would have moved its observable.
        junk: how far one shot of random bits would have moved each observable, through all the
            strings that never varied.
    """

    moments: Moments
    unseen: np.ndarray
    steps: np.ndarray
    junk: Numbers = 0.0


@task("Estimating observables")
def expectation(
    record: Record,
    observables: Observable | Iterable[Observable],
    *,
    median_of_means: int | None = None,
    theory: TheoryLike | None = None,
    calibration: Calibration = None,
    assume: Assumptions = (),
) -> Estimate:
    """Unbiased Tr(rho O) of a SparsePauliOp or Pauli label, or arrays for a list of them.

    Pauli bases may have been chosen in any way: a string is the mean of the shots that measure
    it, and one that none measures adds its worst case to the interval. Under Haar settings a shot
    gives a string the product over its qubits of 3 s n_P, where s is the spin and n_P a component
    of the axis. The options are those of ``purities``, but a record measured with a ShadowDesign
    or a schedule for observables uses its own calibration unless ``calibration=False``.

    Args:
        median_of_means: report the median of this many batches' means. It resists outliers, but
            is biased when the batches are small.

    >>> record = Record.from_paulis([[0], [1], [0], [0]], [[0], [0], [1], [2]])
    >>> expectation(record, ["X", "Z"]).value.tolist()
    [0.0, 1.0]
    """
    from qiskit.quantum_info import Pauli, SparsePauliOp

    one = isinstance(observables, str | Pauli | SparsePauliOp) or not np.iterable(observables)
    listed = [observables] if one else list(observables)
    strings = Strings.of(listed, require_record(record).num_qubits)
    calibration = granted(calibration, assume)
    if isinstance(record.settings, LocalSettings | None):
        found = _from_local(record, strings, theory, calibration, median_of_means)
    else:
        for name, value in {"median_of_means": median_of_means, "theory": theory}.items():
            if value is not None:
                record.local_settings(f"{name}=")
        scheduled = record.settings.ensemble == "scheduled"
        found = (_from_schedule if scheduled else _from_entangling)(record, strings, calibration)
    return found[0] if one else found


def _from_local(
    record: Record,
    strings: Strings,
    theory: TheoryLike | None,
    calibration: Calibration,
    median_of: int | None,
) -> Estimate[np.ndarray]:
    masks = [mask or 1 for mask in strings.masks]
    run = Experiment.of([record], masks, theory, calibration, "an expectation value")
    screened, spins = run.screened[0], run.corrections[0].spins
    chances = screened.settings.chances(strings)

    def mean_of(record: Record, spins: Spins, theory: State | None = None) -> _Mean:
        if chances is None:
            return _over_shots(record, strings, spins)
        return _over_axes(record, strings, spins, theory)

    mean = mean_of(run.record, spins, run.theory)
    moments, method = mean.moments, run.method(SHADOWS_METHOD, with_theory=run.theory is not None)
    if chances is None:
        moments = moments.inflated(error_scale(screened.misfits, screened.qubits))
        method = run.method(POOLED_METHOD)

    def value(spins: Spins) -> np.ndarray:
        if chances is None:
            return _pooled_values(strings, *string_sums(run.record, strings, spins))
        return mean_of(run.thinned.record, spins).moments.value

    mean = mean._replace(moments=moments.with_errors(run.measurement_errors(value)))
    drawn = screened.settings.drawn or chances is not None
    # A theory may have guessed an unseen string wrong.
    worst = 1 if chances is None or run.theory is None else 2
    found = _estimate(run.record, strings, mean, method, strings.rarities if drawn else None, worst)
    if median_of is not None:
        count = positive_integer(median_of, "median_of_means")
        most = run.record.total_shots if chances is None else len(run.record)
        if most < count:
            raise InputError(f"median_of_means is {count}, but the record splits {most} ways")
        batches = split_shots(run.record, count) if chances is None else screened.batches(count)
        found = _median(found, [mean_of(part, spins, run.theory).moments.value for part in batches])
    return run.vetted(found)


def _from_entangling(
    record: Record, strings: Strings, calibration: Calibration
) -> Estimate[np.ndarray]:
    """A setting that measures a string gives its mean outcome over the chance and the damping."""
    assert record.settings is not None
    chances = record.settings.chances(strings)
    assert chances is not None
    damping = fit_damping(record, strings, calibration)
    weights = strings.coefficients / chances / damping.value
    shots, sums = string_sums(record, strings, None)
    powers = string_powers(record, strings, None, weights, 0 * weights, by_shots=False)
    moments = Moments.from_sums(len(record), powers, strings.constants)
    slopes = -weights * sums / record.total_shots / damping.value
    moments = moments.with_errors(damping.errors(strings, slopes))
    mean = _Mean(moments, (shots == 0) | ~damping.known, 2 * abs(weights) / record.total_shots)
    method = f"designed shadows, {damping.label}"
    return _estimate(record, strings, mean, method, 1 / chances, damping=damping)


def _from_schedule(
    record: Record, strings: Strings, calibration: Calibration
) -> Estimate[np.ndarray]:
    from qmlcp.estimators.observables.scheduled import scheduled_mean

    source = own_calibration(calibration, record)
    moments, unseen, uncalibrated, steps = scheduled_mean(record, strings, source)
    method = f"scheduled settings, {'raw' if source is None else 'gate- and readout-corrected'}"
    found = _estimate(record, strings, _Mean(moments, unseen, steps), method, None)
    reason = (
        "the calibration shows too little signal for one of its strings: take more "
        "calibration_settings, or pass calibration=False for the damped value"
    )
    lacking = (strings.total(uncalibrated) > 0) & ~found.resolved
    return found.replace(reason=np.where(lacking, reason, found.reasons))


def _estimate(
    record: Record,
    strings: Strings,
    mean: _Mean,
    method: str,
    rarities: np.ndarray | None,
    worst: float = 1,
    damping: Damping | None = None,
) -> Estimate[np.ndarray]:
    """``rarities`` are one over each string's chance, where the settings were drawn at random."""
    sizes = abs(strings.coefficients)
    scale, slack = strings.total(sizes), worst * strings.total(sizes * mean.unseen)
    step = strings.largest(np.minimum(mean.steps, sizes / 2) * ~mean.unseen)
    tails = Tails(floor=2 * np.maximum(step, mean.junk))
    stderr = tails.stderr(mean.moments)
    reasons = np.full(len(scale), "", object)
    for i in np.flatnonzero((stderr > scale) | (slack > np.minimum(2 * stderr, scale / 2))):
        own = np.arange(*np.searchsorted(strings.owners, [i, i + 1]))
        absent = own[mean.unseen[own]]
        absent = absent[np.argsort(-sizes[absent], kind="stable")]
        if rarities is not None and damping is not None and not damping.known[own].all():
            reasons[i] = damping.reason(16 * rarities[own].max())
        elif rarities is None and len(absent):
            factors = [strings.factors_of(string) for string in absent]
            reasons[i] = missing(factors, len(absent), record.num_qubits)
        elif rarities is None:
            reasons[i] = "too few shots measure its strings"
        else:
            reasons[i] = (
                f"too few settings measure a string of weight {strings.weights[own].max()}: about "
                f"{in_figures(16 * rarities[own].max())} settings would resolve it, and the record "
                f"has {len(record):,}"
            )
    return estimate(mean.moments, tails, method, reasons).replace(slack=(slack, slack))


def _pooled_values(strings: Strings, shots: np.ndarray, sums: np.ndarray) -> np.ndarray:
    return strings.constants + strings.total(strings.coefficients * sums / np.maximum(shots, 1))


def _over_shots(record: Record, strings: Strings, spins: Spins) -> _Mean:
    shots, sums = string_sums(record, strings, spins)
    means = sums / np.maximum(shots, 1)
    weights = strings.coefficients / np.sqrt(np.maximum(shots * (shots - 1), 1))
    if spins is None and np.diff(strings.owners).all():
        square = weights**2 * shots * (1 - means**2)
        variance, third = strings.total(square), strings.total(-2 * weights * means * square)
    else:
        _, variance, third = string_powers(record, strings, spins, weights, means, by_shots=True)
    # A lone shot shows no scatter, so its string gets the most that there can be.
    variance = variance + strings.total(weights**2 * (shots == 1))
    # Welch and Satterthwaite's degrees of freedom, for strings of equal variance.
    parts = strings.coefficients**2 / np.maximum(shots, 1) * (shots > 0)
    spread = strings.total(parts**2 / np.maximum(shots - 1, 1))
    dof = np.divide(strings.total(parts) ** 2, spread, out=np.ones_like(spread), where=spread > 0)
    moments = Moments(_pooled_values(strings, shots, sums), variance, third, dof)
    steps = 2 * abs(strings.coefficients) / np.maximum(shots, 1)
    mean, fixed = _Mean(moments, shots == 0, steps), means * (abs(means) == 1)
    if spins is not None or not (strings.total(abs(fixed)) > 2).any():
        return mean
    moves = string_powers(record, strings, None, steps / 2 * fixed, 0 * fixed, by_shots=True)
    return mean._replace(junk=moves[2] / np.maximum(moves[1], 1e-300))


def setting_expectations(
    record: Record, strings: Strings, spins: Spins = None
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Block by block: the axes, and each random setting's estimates (settings, observables)."""
    assert isinstance(record.settings, LocalSettings)
    qubits = range(record.num_qubits)
    values = np.ascontiguousarray(spin_matrices(spins, qubits)[:, 1])
    coefficients = np.where(strings.weights > MAX_WEIGHT, 0, strings.coefficients)
    for block in slices(len(record), len(strings.constants) + 3 * len(qubits), 2**20):
        axes = record.settings.axes_on(qubits, block)
        table = np.repeat(strings.constants[:, None], len(axes), axis=1)
        offsets = record.offsets[block.start : block.stop + 1]
        layout = (strings.starts, strings.factors, coefficients, strings.owners)
        kernels.setting_values(record.words, offsets, axes, values, *layout, table)
        yield axes, table.T


def _over_axes(record: Record, strings: Strings, spins: Spins, theory: State | None) -> _Mean:
    hits = np.zeros(len(strings.owners))
    control = None if theory is None else _Control(theory, strings)

    def rows() -> Iterator[np.ndarray]:
        for axes, table in setting_expectations(record, strings, spins):
            kernels.add_hits(axes, strings.starts, strings.factors, hits)
            yield table if control is None else controlled(table, control(axes))

    moments = Moments.of_mean(rows())
    steps = abs(strings.coefficients) * strings.rarities / record.total_shots
    return _Mean(moments, hits < 1 - 1e-9, steps)


class _Control:
    """How far each setting, given endless shots, misses the theory's expectation values."""

    def __init__(self, theory: State, strings: Strings) -> None:
        self._strings, self._hosts = strings, []
        self._factors = [strings.factors_of(string) for string in range(len(strings.owners))]
        masks = [mask_of((factors // 3).tolist()) for factors in self._factors]
        self._exact = np.zeros(len(masks))
        for qubits, positions, served in hosts(masks, theory_reach(theory)):
            tensor = pauli_tensor(theory.reduced(qubits))
            for t in positions:
                places = np.searchsorted(qubits, self._factors[t] // 3)
                self._exact[t] = tensor[(self._factors[t] % 3 + 1) @ 4**places]
            self._hosts.append((qubits, positions, served, theory.spin_means(qubits)))

    def __call__(self, axes: np.ndarray) -> np.ndarray:
        strings = self._strings
        table = np.zeros((len(strings.constants), len(axes)))
        components = 3 * axes.reshape(len(axes), -1)
        for qubits, positions, served, spin_means in self._hosts:
            for block in slices(len(axes), 1 << len(qubits), 16 * CACHED_ENTRIES):
                means = spin_means(axes[block].take(qubits, axis=1))
                for t, subset in zip(positions, served, strict=True):
                    miss = components[block, self._factors[t]].prod(axis=1) * means[subset]
                    miss -= self._exact[t]
                    table[strings.owners[t], block] += strings.coefficients[t] * miss
        return table.T


def _median(mean: Estimate[np.ndarray], values: list[np.ndarray]) -> Estimate[np.ndarray]:
    median = np.median(values, axis=0)
    stderr = mean.stderr * (np.sqrt(np.pi / 2) if len(values) > 2 else 1)
    method = f"median of {len(values)} means, {mean.method}"
    return Estimate(median, stderr, method, mean.reasons, bounds=partial(_stretched, mean, median))


def _stretched(mean: Estimate, median: np.ndarray, level: float) -> tuple[np.ndarray, np.ndarray]:
    """The mean's interval holds whatever the median's bias; it only has to contain the median."""
    low, high = mean.interval(level)
    return np.minimum(low, median), np.maximum(high, median)
