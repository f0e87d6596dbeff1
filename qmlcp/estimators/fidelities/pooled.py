"""The overlap with a target from Pauli bases: 2^-k times the sum over strings of both values.

Strings that the bases measure are the mean of their shots. The others get their worst case, or,
if the bases are random, the generalised regression estimate (Sarndal, Swensson and Wretman) from
the measured strings that were as rare, with the target's own values as the known variable.
"""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from qmlcp.estimators.checks.consistency import error_scale
from qmlcp.estimators.checks.screening import Screened
from qmlcp.estimators.pairs.experiment import Experiment
from qmlcp.estimators.pooling import MAX_POOLED_QUBITS, PooledBases
from qmlcp.estimators.readout import Spins
from qmlcp.estimators.uncertainty.intervals import Tails, estimate
from qmlcp.estimators.uncertainty.resampling import Sample, deviations
from qmlcp.estimators.uncertainty.resolution import missing_from_tensor
from qmlcp.records import Estimate
from qmlcp.states.paulis import pauli_tensor
from qmlcp.states.state import State

# Once this share of all bases occurs, the worst case of the rest is small enough to afford, and
# the interval no longer relies on bases of unknown origin being random.
_MOST_BASES = 3 / 4


class _Sums(NamedTuple):
    """One pass over the bases. The last axis is the record, then a perfect copy of the target.

    Attributes:
        seen: (2,), the part of the overlap in the measured strings.
        unseen: (2,), Horvitz and Thompson's estimate of the rest.
        draws: (bases, 2), whose scatter is the error that drawing the bases gives the total.
        residuals: (shots,), each shot's share in the error of the measured part.
        step: the most that one shot can move the total.
    """

    seen: np.ndarray
    unseen: np.ndarray
    draws: np.ndarray
    residuals: np.ndarray
    step: float


class PooledOverlap:
    """A record's overlap with a target on one subsystem, from its Pauli bases."""

    def __init__(self, run: Experiment, target: State) -> None:
        self._run, self._target, self._qubits = run, target, run.screened[0].qubits
        self.pool = PooledBases(run.record, self._qubits)
        self._exact = target.spin_means(self._qubits)

    def sums(self, spins: Spins, hits: np.ndarray | None = None) -> _Sums:
        """``hits`` (2^k,) is how many random bases are expected to measure a string on a subset."""
        pool, size = self.pool, 1 << len(self._qubits)
        chance = np.ones(size) if hits is None else -np.expm1(-hits)
        odds = 1 / chance - 1
        scatter = odds if hits is None else np.sqrt(odds / hits)
        seen, unseen, step = np.zeros(2), np.zeros(2), 0.0
        draws, residuals = np.empty((len(pool.shots), 2)), np.empty(len(pool.rows))
        for block in pool.blocks():
            exact, shots = self._exact(pool.axes[block.bases]), pool.shots[block.bases]
            weights = exact / size / pool.counts[block.strings]
            for column, means in enumerate((pool.means(block, spins), exact)):
                terms = (weights * means) @ shots
                seen[column] += terms.sum()
                unseen[column] += odds @ terms
                draws[block.bases, column] = scatter @ (exact * means) / size
            # Raj's variance for two stages: the draws hold the rest of the shot noise.
            weights /= np.sqrt(chance)[:, None]
            table = pool.shot_values(block, weights, spins)
            values = table[pool.outcomes[block.shots], block.owners]
            # A lone shot is held against the target, which can only overstate its variance.
            centres = np.bincount(block.owners, values) / shots
            centres = np.where(shots > 1, centres, np.einsum("ab,ab->b", weights, exact))
            scale = np.sqrt(shots / np.maximum(shots - 1, 1))
            residuals[block.shots] = (values - centres[block.owners]) * scale[block.owners]
            step = max(step, np.ptp(table, axis=0).max())
        return _Sums(seen, unseen, draws, residuals, step)

    def sample(self, spins: Spins) -> tuple[Sample, Tails]:
        """The measured part, resampled in the same batches as the experiment's purity."""
        run, sums = self._run, self.sums(spins)
        batches = run.batches[0].dealt[self.pool.rows]
        totals = np.bincount(batches, sums.residuals, run.num_batches)[:, None]
        sample = Sample.of_mean(len(totals) * totals, sums.seen[:1])
        return sample.inflated(run.screened[0].error_scale), Tails(floor=2 * sums.step)

    def bounded(self, found: Estimate[float]) -> Estimate[float]:
        """The estimate of the measured part, with the worst case of the rest."""
        if self.worst_case > 2 * found.stderr:
            reason = missing_from_tensor(self._missing, self._qubits, self._run.record.num_qubits)
            found = found.replace(reason=reason)
        return found.replace(slack=(self.worst_case, self.worst_case))

    @cached_property
    def worst_case(self) -> float:
        """The most that the missing strings can add or take: each at 1, or by Cauchy-Schwarz."""
        size = 1 << len(self._qubits)
        return float(min(self._missing.sum() / size, np.sqrt(self._missing @ self._missing / size)))

    @cached_property
    def _missing(self) -> np.ndarray:
        if self.pool.coverage == 1:
            return np.zeros(1)
        sizes = abs(pauli_tensor(self._target.reduced(self._qubits)))
        return sizes * ((self.pool.counts == 0) & (sizes > 1e-7))


def pools_fidelity(screened: Screened) -> bool:
    """Whether a fidelity pools the bases.

    That gains nothing if few drawn ones share a string, or if they disagree: only their scatter
    then gives the error.
    """
    if not screened.has_bases or len(screened.qubits) > MAX_POOLED_QUBITS:
        return False
    if not screened.settings.drawn or screened.pooled:
        return True
    return 3 ** len(screened.qubits) <= 8 * len(screened.record) and not screened.misfits


def pooled_fidelity(run: Experiment, target: State, name: str) -> Estimate[float]:
    """Tr(rho sigma) on the experiment's one subsystem."""
    screened, spins = run.screened[0], run.corrections[0].spins
    overlap = PooledOverlap(run, target)
    purity, coverage = target.mask_purities(run.masks)[0], overlap.pool.coverage
    hits = None
    if coverage < 1 and screened.random:
        width = len(screened.qubits)
        hits = -np.log1p(-coverage) * 3.0 ** (width - np.bitwise_count(np.arange(1 << width)))
    sums = overlap.sums(spins, hits)
    left = max(purity - sums.seen[1], 0)
    # The same estimate for a perfect copy is known, so its miss tests the bases for this target.
    miss = sums.unseen[1] - left
    own = sums.draws[overlap.pool.labels, 1]
    balanced = screened.settings.drawn or miss**2 <= 16 * own @ own
    if hits is not None and (left < 1e-9 or not balanced):
        hits, sums = None, overlap.sums(spins)

    def regressed(sums: _Sums) -> tuple[np.ndarray, np.ndarray]:
        """The value, and each setting's residual from the regression."""
        if hits is None:
            return sums.seen[:1], np.zeros(0)
        draws, squares = sums.draws[overlap.pool.labels, 0], own @ own + 1e-300
        slope = np.clip(draws @ own / squares, 0, 1)
        residuals = (draws - slope * own) * (1 - miss * own / squares)
        return sums.seen[:1] + sums.unseen[0] - slope * miss, residuals

    value, residuals = regressed(sums)
    errors = run.measurement_errors(lambda spins: regressed(overlap.sums(spins, hits))[0])
    tails = Tails(floor=2 * sums.step)
    if hits is not None:
        errors.append(len(residuals) * deviations(residuals[:, None]))
        step = (1 / coverage - 1) / len(hits)
        tails = replace(tails, step=step, below=2 * left**0.5, above=left**0.5)
    shots = Sample(value, (sums.residuals[:, None],), np.zeros((0, 1)))
    scale = error_scale(screened.misfits, screened.qubits)
    moments = shots.inflated(scale).with_errors(errors).moments()
    reasons = run.reasons(value, tails.stderr(moments), replace(tails, floor=0.0))
    method = run.method(name if hits is None else f"{name}, taken as random")
    found = estimate(moments, tails, method, reasons)[0]
    if hits is None:
        return overlap.bounded(found) if left > 1e-9 else found
    if coverage >= _MOST_BASES and not screened.settings.drawn:
        added = value[0] - sums.seen[0]
        return found.replace(slack=tuple(np.maximum(overlap.worst_case + np.r_[added, -added], 0)))
    return found
