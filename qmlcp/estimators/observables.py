"""Expectation values from classical shadows."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from qmlcp.errors import InputError, positive_integer
from qmlcp.estimators import pauli_kernels
from qmlcp.estimators.calibration import Calibration, Spins, readout_errors, spin_matrices
from qmlcp.estimators.designed import designed_expectation
from qmlcp.estimators.draws import axes_of, check_hits, require_record
from qmlcp.estimators.experiment import SHADOWS_METHOD, Experiment
from qmlcp.estimators.intervals import Tails, estimate, in_figures
from qmlcp.estimators.products import CACHED_ENTRIES, MAX_THEORY_QUBITS
from qmlcp.estimators.spread import Sample, Spread, blocks, controlled
from qmlcp.records import Estimate, Record
from qmlcp.records.pauli_strings import MAX_WEIGHT, Strings
from qmlcp.records.subsystems import hosts
from qmlcp.states.paulis import pauli_tensor
from qmlcp.states.targets import Target


def expectation(
    record: Record,
    observables: Any,
    *,
    median_of_means: int | None = None,
    theory: Any = None,
    calibration: Calibration = None,
) -> Estimate:
    """Unbiased Tr(rho O) of a SparsePauliOp or Pauli label, or arrays for a list of them.

    A shot gives a Pauli string the product over its qubits of 3 s n_P, where s is the spin and
    n_P the component of the measurement axis. The options are those of ``purities``, but a record
    measured with a ShadowDesign uses its own calibration unless ``calibration=False``.

    Args:
        median_of_means: report the median of this many batches' means. It resists outliers, but
            is biased when the batches are small.

    >>> record = Record.from_paulis([[0], [1], [0], [0]], [[0], [0], [1], [2]])
    >>> expectation(record, ["X", "Z"]).value.tolist()
    [0.0, 0.75]
    """
    many = isinstance(observables, Iterable) and not isinstance(observables, str)
    many = many and not hasattr(observables, "coeffs")
    strings = Strings.of(
        list(observables) if many else [observables], require_record(record).num_qubits
    )
    if record.designed:
        options = {"median_of_means": median_of_means, "theory": theory}
        found = designed_expectation(record, strings, calibration, **options)
        return found if many else found[0]
    mask = sum(1 << q for q in np.unique(strings.factors // 3).tolist()) or 1
    run = Experiment.of([record], [mask], theory, calibration, "an expectation value")
    draws, spins = run.draws[0], run.readouts[0].spins
    spread, hits = _spread(run.record, strings, spins, run.theory)
    if run.record.bases is not None:
        check_hits(hits, strings.weights, len(run.record))
    if draws.by_shots:
        means = [_spread(batch, strings, spins)[0].value for batch in draws.batches()]
        spread = Sample.of_mean(np.array(means), spread.value).spread()
    errors = readout_errors(
        lambda s: _spread(run.thinned.record, strings, s)[0].value, *run.readouts
    )
    spread = spread.with_errors(errors)
    tails = _tails(run, strings, spread, hits)
    reasons = _reasons(run, strings, tails.stderr(spread), tails.above)
    result = estimate(spread, tails, run.method(SHADOWS_METHOD), reasons)
    if median_of_means is not None:
        result = _median_of_means(run, strings, result, median_of_means)
    return result if many else result[0]


def setting_expectations(
    record: Record, strings: Strings, spins: Spins = None
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Block by block: the axes, and each setting's estimates (settings, observables)."""
    qubits = range(record.num_qubits)
    values = np.ascontiguousarray(spin_matrices(spins, qubits)[:, 1])
    coefficients = np.where(strings.weights > MAX_WEIGHT, 0, strings.coefficients)
    for block in blocks(len(record), len(strings.constants) + 3 * len(qubits), 2**20):
        axes = axes_of(record, qubits, block)
        table = np.repeat(strings.constants[:, None], len(axes), axis=1)
        offsets = record.offsets[block.start : block.stop + 1]
        layout = (strings.starts, strings.factors, coefficients, strings.owners)
        pauli_kernels.setting_values(record.words, offsets, axes, values, *layout, table)
        yield axes, table.T


def _spread(
    record: Record, strings: Strings, spins: Spins, theory: Target | None = None
) -> tuple[Spread, np.ndarray]:
    """The mean over settings, and for each string the number of settings that measure it."""
    hits = np.zeros(len(strings.owners))
    if record.bases is not None:
        words, bases = record.words[: len(record)], np.ascontiguousarray(record.bases)
        hits, odd = pauli_kernels.snapshot_counts(words, bases, strings.starts, strings.factors)
        plain = spins is None and theory is None and np.diff(strings.owners).all()
        if plain and record.total_shots == len(record):
            size, net = strings.coefficients * strings.rarities, hits - 2 * odd
            sums = [strings.total(s) for s in (size * net, size**2 * hits, size**3 * net)]
            return Spread.from_sums(len(record), np.array(sums), strings.constants), hits
    control = None if theory is None else _Control(theory, strings)

    def rows() -> Iterator[np.ndarray]:
        for axes, table in setting_expectations(record, strings, spins):
            if record.bases is None:
                pauli_kernels.add_hits(axes, strings.starts, strings.factors, hits)
            yield table if control is None else controlled(table, control(axes))

    return Spread.of_mean(rows()), hits


class _Control:
    """How far each setting, given endless shots, misses the theory's expectation values."""

    def __init__(self, theory: Target, strings: Strings) -> None:
        self._strings, self._hosts = strings, []
        self._factors = np.split(strings.factors, strings.starts[1:-1])[: len(strings.owners)]
        masks = [sum(1 << q for q in (factors // 3).tolist()) for factors in self._factors]
        widest = MAX_THEORY_QUBITS if theory.has_reduced(MAX_THEORY_QUBITS) else 0
        self._exact = np.zeros(len(masks))
        for qubits, positions, served in hosts(masks, widest):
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
            for block in blocks(len(axes), 1 << len(qubits), 16 * CACHED_ENTRIES):
                means = spin_means(axes[block].take(qubits, axis=1))
                for t, subset in zip(positions, served, strict=True):
                    miss = components[block, self._factors[t]].prod(axis=1) * means[subset]
                    miss -= self._exact[t]
                    table[strings.owners[t], block] += strings.coefficients[t] * miss
        return table.T


def _tails(run: Experiment, strings: Strings, spread: Spread, hits: np.ndarray) -> Tails:
    record, sizes = run.record, abs(strings.coefficients)
    steps = sizes * strings.rarities
    # A string that no setting measures may have any value, and theory may have guessed wrong.
    unseen = strings.total(sizes * (hits < 1 - 1e-9)) * (1 if run.theory is None else 2)
    # Even if every shot agrees, one that went the other way would have moved the estimate.
    floor = strings.largest(np.minimum(2 * steps / record.total_shots, sizes))
    if run.draws[0].by_shots:
        return Tails(below=unseen, above=unseen, floor=floor)
    # The skew of one string under Pauli settings is real, as far as it is not shot noise.
    noise = strings.total(sizes * steps) * np.mean(1 / record.shots) / len(record)
    single = run.draws[0].pauli & (strings.total(sizes > 0) == 1) & (run.theory is None)
    return Tails(
        step=strings.largest(steps) / len(record),
        rarity=np.where(unseen > 0, 1.0, 0.0),
        below=unseen,
        above=unseen,
        narrowing=single * (1 - 4 * noise / np.maximum(spread.variance, 4 * noise + 1e-300)),
        floor=floor / 2,
    )


def _reasons(run: Experiment, strings: Strings, stderr: np.ndarray, unseen: Any) -> np.ndarray:
    scale = strings.total(abs(strings.coefficients))
    weights = strings.largest(strings.weights)
    reasons = np.full(len(scale), "", object)
    for i in np.flatnonzero((stderr > scale) | (unseen > np.minimum(2 * stderr, scale / 2))):
        amount = in_figures(16 * 3.0 ** min(weights[i], 600))
        reasons[i] = (
            f"too few settings measure a string of weight {weights[i]:.0f}: about {amount} "
            f"settings would resolve it, and the record has {len(run.record):,}"
        )
    return reasons


def _median_of_means(run: Experiment, strings: Strings, mean: Estimate, count: int) -> Estimate:
    batches = run.draws[0].batches(positive_integer(count, "median_of_means"))
    if len(batches) < count:
        raise InputError(f"median_of_means is {count}, but the record splits {len(batches)} ways")
    spins = run.readouts[0].spins
    values = [_spread(batch, strings, spins, run.theory)[0].value for batch in batches]
    median = np.median(values, axis=0)
    return replace(
        mean,
        value=median,
        stderr=np.sqrt(mean.stderr**2 + (count > 2) * (np.pi / 2 - 1) * mean.stderr**2),
        method=f"median of {count} means, {mean.method}",
        bounds=partial(_stretched, mean, median),
    )


def _stretched(mean: Estimate, median: np.ndarray, level: float) -> tuple[Any, Any]:
    """The mean's interval holds whatever the median's bias; it only has to contain the median."""
    low, high = mean.interval(level)
    return np.minimum(low, median), np.maximum(high, median)
