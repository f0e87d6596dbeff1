"""Whether a model explains the shots, and the correlators that it explains worst."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass
from itertools import combinations, product
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from qmlcp.fitting.climbing import Summit
from qmlcp.fitting.likelihood import Likelihood
from qmlcp.fitting.missing_terms import term_scores
from qmlcp.fitting.shots import ShotBatch
from qmlcp.records import Estimate
from qmlcp.records.subsystems import mask_of
from qmlcp.simulation.hamiltonians import Term

REJECTED = 0.01
"""The p-value below which a model counts as wrong."""

_NUM_SHOWN, _NUM_TERMS = 8, 3
# About the most that one shot can move the log-likelihood: that of an outcome at the floor.
_LARGEST_SURPRISE = 10.0


@dataclass(frozen=True)
class Misfit:
    """A correlator such as "X0 Z3" at one time, whose measured value exceeds the model's."""

    label: str
    time: float
    excess: Estimate[float]


class Goodness(NamedTuple):
    """A model's p-value, its worst correlators, and the terms that it lacks, likeliest first."""

    p_value: float
    misfits: list[Misfit]
    missing_terms: list[str]


def goodness(likelihood: Likelihood, summit: Summit) -> Goodness:
    """Test the model at a summit.

    Each correlator of one or two qubits, and the log-likelihood, is compared at each time with its
    mean and variance under the model, and simple terms that it lacks get score tests. Bonferroni's
    bound joins them all. It ignores that fitting has made the residuals smaller, so the p-value
    errs toward 1.
    """
    correlators: dict[tuple[str, float], np.ndarray] = {}
    surprises = []
    for index, window in enumerate(likelihood.windows):
        sums: dict[float, list] = defaultdict(lambda: [0.0, 0.0])
        supports = [s for k in (1, 2) for s in combinations(range(len(window.qubits)), k)]
        for batch, table in likelihood.tables(summit.point.values, index, summit.tangent.steps):
            sums[batch.time][0] += _correlator_sums(batch, table, supports)
            sums[batch.time][1] += _surprise_sums(batch, table)
        labels = [
            Term("".join(letters), tuple(window.qubits[place] for place in support), 1).label
            for support in supports
            for letters in product("XYZ", repeat=len(support))
        ]
        for time, (rows, surprise) in sums.items():
            correlators |= {(label, time): row for label, row in zip(labels, rows, strict=True)}
            surprises.append(surprise)
    keys = [key for key, row in correlators.items() if row[2] > 1e-9]
    residuals, variances, weights = np.array([correlators[key] for key in keys]).T
    sizes = _standardised(residuals, variances, 2.0)
    excesses = Estimate(residuals / weights, variances**0.5 / weights, "measured less fitted")
    worst: list[int] = np.argsort(-sizes)[:_NUM_SHOWN].tolist()
    misfits = [Misfit(keys[i][0], keys[i][1], excesses[i]) for i in worst]
    terms = term_scores(likelihood, summit.point)
    gaps, spreads = np.array(surprises).T
    families = [sizes, _standardised(gaps, spreads, _LARGEST_SURPRISE)]
    families += [np.array([*terms.values()])] if terms else []
    chances = [2 * ndtr(-family) * len(family) * len(families) for family in families]
    wanted = [label for label, chance in zip(terms, chances[-1], strict=False) if chance < REJECTED]
    missing = sorted(wanted, key=lambda label: -terms[label])[:_NUM_TERMS]
    return Goodness(min(1.0, float(np.concatenate(chances).min())), misfits, missing)


def _standardised(residuals: np.ndarray, variances: np.ndarray, largest: float) -> np.ndarray:
    """|residual| in standard errors, with Bernstein's allowance for rare shots of ``largest``."""
    return abs(residuals) / np.sqrt(variances + largest * abs(residuals) / 3 + 1e-12)


def _correlator_sums(
    batch: ShotBatch, table: np.ndarray, supports: list[tuple[int, ...]]
) -> np.ndarray:
    """(strings, 3): the residual, its variance, and its slope in the correlator."""
    masks = np.array([*map(mask_of, supports)])
    signs = 1 - 2 * (np.bitwise_count(masks[:, None] & np.arange(len(table))) & 1).astype("f4")
    shots = np.bincount(batch.settings, batch.counts)
    rows = []
    for support, sign, mean in zip(supports, signs, signs @ table, strict=True):
        residual = np.bincount(batch.settings, batch.counts * sign[batch.outcomes]) - shots * mean
        weights = batch.axes[:, support[0]]
        if support[1:]:
            weights = (weights[:, :, None] * batch.axes[:, support[1], None]).reshape(-1, 9)
        variance = shots * np.maximum(1 - mean**2, 0)
        rows.append([residual @ weights, variance @ weights**2, shots @ weights**2])
    return np.hstack(rows).T


def _surprise_sums(batch: ShotBatch, table: np.ndarray) -> np.ndarray:
    """The log-likelihood less its mean, and its variance."""
    logs, shots = np.log(table, dtype=float), np.bincount(batch.settings, batch.counts)
    logs -= (table * logs).sum(axis=0)
    return np.array([batch.counts @ batch.pick(logs), shots @ (table * logs**2).sum(axis=0)])
