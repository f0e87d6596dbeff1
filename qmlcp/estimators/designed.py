"""Expectation values from a record that was measured with a shadow design.

A setting that measures a string contributes its mean outcome over w d, and any other one 0. Here
w is the chance of measuring it, and d is how much noise damps it. The first, random layer makes
d depend on the support alone, so it is the mean outcome of a string of Zs on |0...0>.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from qmlcp.design.shadow import ShadowDesign
from qmlcp.design.supports import MAX_WEIGHT
from qmlcp.errors import InputError
from qmlcp.estimators.calibration import Calibration
from qmlcp.estimators.designed_kernels import readings
from qmlcp.estimators.intervals import Tails, estimate, in_figures
from qmlcp.estimators.spread import Spread, blocks, jackknife, split
from qmlcp.records import DesignedSettings, Estimate, Record
from qmlcp.records.pauli_strings import Strings

_NUM_BATCHES = 64


class _Damping(NamedTuple):
    """For each support: d, or 1 where it is not ``known``, and deviations (draws, supports)."""

    value: np.ndarray
    deviations: np.ndarray
    known: np.ndarray


def designed_expectation(
    record: Record, strings: Strings, calibration: Calibration, **refused: Any
) -> Estimate:
    """The array of estimates. The record's own calibration is used unless another is given."""
    for name, value in refused.items():
        if value is not None:
            record.require_local(f"{name}=")
    design = ShadowDesign.of(record)
    masks = np.zeros((len(strings.owners), record.num_qubits), bool)
    masks[np.repeat(np.arange(len(masks)), strings.weights), strings.factors // 3] = True
    masks, supports = np.unique(masks, axis=0, return_inverse=True)
    chances = design.weights(masks)[supports]
    if (blind := chances < 3.0**-MAX_WEIGHT / 2).any():
        raise InputError(
            f"the design cannot see observable {strings.owners[blind.argmax()]}: no setting can "
            f"measure its term on qubits {np.flatnonzero(masks[supports[blind.argmax()]]).tolist()}"
            "; design it again with that support among its own, and measure anew"
        )
    source = _calibration(record, calibration)
    damping = _Damping(np.ones(len(masks)), np.zeros((0, len(masks))), np.ones(len(masks), bool))
    if source is not None:
        damping = _damping(source, design, masks)
    scales = strings.coefficients / chances / damping.value[supports]
    hits, sums = np.zeros((2, len(scales)))

    def rows() -> Iterator[np.ndarray]:
        for hit, means in _readings(record, design, strings.starts, strings.factors):
            hits[:] += hit.sum(axis=1)
            sums[:] += means.sum(axis=1)
            yield strings.constants + _totals(strings, scales[:, None] * means).T

    spread = Spread.of_mean(rows())
    if source is not None:
        slopes = -scales * sums / len(record) / damping.value[supports]
        parts = _totals(strings, (slopes * damping.deviations[:, supports]).T).T
        spread = spread.with_errors([parts])
    sizes, steps = abs(strings.coefficients), abs(scales)
    uncalibrated = strings.total(sizes * ~damping.known[supports])
    # A string that no setting measures, or that has no calibration, may have any value.
    unseen = strings.total(sizes * ((hits == 0) | ~damping.known[supports]))
    tails = Tails(
        step=strings.largest(steps) / len(record),
        rarity=np.where(unseen > 0, 1.0, 0.0),
        below=unseen,
        above=unseen,
        floor=strings.largest(np.minimum(steps / record.total_shots, sizes / 2)),
    )
    stderr, scale = tails.stderr(spread), strings.total(sizes)
    needed = 16 * strings.largest(1 / chances)
    reasons = np.full(len(scale), "", object)
    for i in np.flatnonzero((stderr > scale) | (unseen > np.minimum(2 * stderr, scale / 2))):
        amount = in_figures(needed[i])
        reasons[i] = (
            f"too few settings measure one of its strings: about {amount} settings would resolve "
            f"it, and the record has {len(record):,}"
        )
        if source is not None and uncalibrated[i] > unseen[i] / 2 and len(source) < needed[i]:
            reasons[i] = (
                f"the calibration's {len(source):,} settings are too few for one of its strings: "
                f"take about {amount}, or pass calibration=False for the damped value"
            )
        elif uncalibrated[i] > 0:
            reasons[i] = "the calibration finds almost no signal left on one of its supports"
    method = f"designed shadows, {'raw' if source is None else 'gate- and readout-corrected'}"
    return estimate(spread, tails, method, reasons)


def _calibration(record: Record, calibration: Calibration) -> Record | None:
    if calibration is True and record.calibration is None:
        raise InputError("the record holds no calibration; pass one as calibration=")
    source = record.calibration if calibration is None or calibration is True else calibration
    if source is None or source is False:
        return None
    designed = isinstance(source, Record) and source.designed
    if not designed or ShadowDesign.of(source) != ShadowDesign.of(record):
        raise InputError(
            f"calibration must be a Record of |0...0> measured with the same design, got {source!r}"
        )
    return source


def _damping(source: Record, design: ShadowDesign, masks: np.ndarray) -> _Damping:
    """The mean over the settings that measure each support, whose number then adds no error."""
    starts, factors = np.r_[0, masks.sum(axis=1).cumsum()], 3 * np.nonzero(masks)[1] + 2
    parts = split(len(source), min(_NUM_BATCHES, len(source)))
    batches = np.zeros((2, len(parts), len(masks)))
    for index, part in enumerate(parts):
        for found in _readings(source[part], design, starts, factors):
            batches[:, index] += np.sum(found, axis=2)
    hits, sums = batches.sum(axis=1)
    value = sums / np.maximum(hits, 1)
    rest = hits - batches[0]
    deviations = jackknife(np.where(rest > 0, (sums - batches[1]) / np.maximum(rest, 1), value))
    # A few settings may agree by chance, so the error is at least that of counting their shots.
    shots = np.maximum(hits, 1) * source.shots.mean()
    least = np.sqrt((1 - (value * shots / (shots + 1)) ** 2) / shots)
    error = np.linalg.norm(deviations, axis=0)
    missing = np.sqrt(np.maximum(least**2 - error**2, 0) / len(parts))
    deviations = np.r_[deviations, np.resize([1, -1], len(parts))[:, None] * missing]
    known = value > 3 * np.maximum(error, least)
    return _Damping(np.where(known, value, 1), deviations * known, known)


def _readings(
    record: Record, design: ShadowDesign, starts: np.ndarray, factors: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """``readings`` for all settings, a block of one circuit's at a time."""
    settings = record.settings
    assert isinstance(settings, DesignedSettings)
    for index in np.unique(settings.choices):
        chosen, steps = np.flatnonzero(settings.choices == index), design.circuits[index].steps
        for block in blocks(len(chosen), len(starts) + record.num_qubits, 2**20):
            rows = chosen[block]
            cliffords = np.ascontiguousarray(settings.cliffords[rows].T)
            shots = record.words, record.offsets[rows], record.shots[rows]
            yield readings(steps, cliffords, *shots, starts, factors)


def _totals(strings: Strings, table: np.ndarray) -> np.ndarray:
    """Sum the rows of ``table`` (strings, columns) over each observable."""
    totals = np.zeros((len(strings.constants), table.shape[1]))
    owners, firsts = np.unique(strings.owners, return_index=True)
    totals[owners] = np.add.reduceat(table, firsts)
    return totals
