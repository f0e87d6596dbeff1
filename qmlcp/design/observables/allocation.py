"""Which settings to measure, and their shares of the shots, by column generation.

A setting deserves more shots while its worth y C^-1 y (see ``splitting``) exceeds the variance. So
multiplicative updates of the shares alternate with new settings, grown where the worth is highest.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import NamedTuple

import numpy as np
from scipy import sparse

from qmlcp.design.circuits import ONE_QUBIT
from qmlcp.design.observables.growth import Terms, grow, noise_factors
from qmlcp.design.observables.shares import neyman_shares
from qmlcp.design.observables.splitting import Information, Precision
from qmlcp.progress import counted

# The variance is then within about 1% of where more rounds, updates or proposals would take it.
_ROUNDS, _UPDATES, _PROPOSALS_PER_TERM = 20, 10, 0.07

# A power of 1/2 on the worths never overshoots, and one of 1 would swing for ever.
_STEP = 0.75

# A group is dropped once it gives none of its terms this part of their shots.
_LEAST_PART = 0.05

# In planning, the calibration is taken to have half the shots of the run.
_CALIBRATION_WEIGHT = 2.0


class LineNoise(NamedTuple):
    """What a native gate on each bond, and the readout of each qubit, leave of a Pauli string."""

    gates: np.ndarray
    readout: np.ndarray


@dataclass(frozen=True)
class AllocationProblem:
    """The terms of some observables, and what is expected of their outcomes.

    Attributes:
        owners: (terms,), the observable of each. Terms of different ones have no covariance.
        means: (terms,), their values in the guess.
        doubt: how far the guess's covariance has been shrunk toward the identity.
    """

    terms: Terms
    weights: np.ndarray
    owners: np.ndarray
    means: np.ndarray
    doubt: float
    noise: LineNoise | None

    def covariance(self, members: np.ndarray, steps: np.ndarray, *, planning: bool) -> np.ndarray:
        """That of the outcomes of a setting's terms in the guess, with their damping divided out.

        For ``planning`` it includes the doubt about the guess, and the gates' calibration.
        """
        doubted = self.terms.covariance[members[:, None], members].astype(float)
        ideal = (
            doubted
            if planning
            else (doubted - self.doubt * np.eye(len(members))) / (1 - self.doubt)
        )
        if self.noise is None:
            return ideal
        means, owners = self.means[members], self.owners[members]
        products = np.outer(means, means) * (owners[:, None] == owners)
        letters, (gates, readout) = self.terms.letters[members], self.noise
        noisy = ideal + (ideal + products) * (noise_factors(letters, steps, gates, readout) - 1)
        if planning and (steps[:, 0] != ONE_QUBIT).any():
            added = noise_factors(letters, steps, gates, np.ones_like(readout)) - 1
            noisy += _CALIBRATION_WEIGHT * products * added
        return noisy


@dataclass(frozen=True, eq=False)
class Group:
    """Terms that are measured together, and the steps of the circuit that does so."""

    problem: AllocationProblem
    members: np.ndarray
    steps: np.ndarray

    @cached_property
    def precision(self) -> Precision:
        """The inverse of its covariance."""
        covariance = self.problem.covariance(self.members, self.steps, planning=True)
        # Most guesses leave many terms uncorrelated with all others.
        tied = np.flatnonzero(np.count_nonzero(covariance, axis=1) > 1)
        inverse = np.diag(1 / covariance.diagonal())
        inverse[tied[:, None], tied] = np.linalg.inv(covariance[tied[:, None], tied])
        return Precision.of(inverse, self.members)

    def variances(self, split: np.ndarray, *, planning: bool) -> np.ndarray:
        """For each observable, the variance of one shot that weights the terms by ``split``."""
        covariance = self.problem.covariance(self.members, self.steps, planning=planning)
        parts, owners = split * (covariance @ split), self.problem.owners
        return np.bincount(owners[self.members], parts, owners[-1] + 1)


class Allocation(NamedTuple):
    """Groups, their shares of the shots, and the weights that each gives its terms."""

    groups: Sequence[Group]
    shares: np.ndarray
    splits: Sequence[np.ndarray]

    def variances(self, *, planning: bool = False) -> np.ndarray:
        """For each observable, the shots per unit variance."""
        parts = (g.variances(a, planning=planning) / p for g, p, a in zip(*self, strict=True))
        return np.maximum(sum(parts), 0)

    def balanced(self, calibration: np.ndarray) -> Allocation:
        """With shares that suit the dearest observable too, given the calibration's variances."""
        pairs = zip(self.groups, self.splits, strict=True)
        rows = (group.variances(split, planning=True) for group, split in pairs)
        variances = sparse.vstack(
            [sparse.csr_array(row[None]) for row in chain(rows, [calibration])]
        )
        shares = neyman_shares(variances)[:-1]
        return self._replace(shares=shares / shares.sum())


def sorted_insertion(problem: AllocationProblem, depth: int) -> Allocation:
    """Each term in one group, the largest first (Crawford et al., arXiv:1908.06942).

    The groups get their best shares. They also list the further terms that they could measure.
    """
    left, groups, splits = problem.weights.copy(), [], []
    while left.any():
        members, steps, _ = grow(problem.terms, left, int(abs(left).argmax()), depth, 0)
        groups.append(Group(problem, members, steps))
        splits.append(left[members])
        left[members] = 0
    pairs = zip(groups, splits, strict=True)
    shares = np.sqrt([group.variances(split, planning=True).sum() for group, split in pairs])
    shares = np.maximum(shares, 1e-12 * shares.max())
    return Allocation(groups, shares / shares.sum(), splits)


def optimised(start: Allocation, depths: Sequence[int]) -> Allocation:
    """Improve on ``start`` with settings of these depths, if they save more than a trifle."""
    plain, improved = (_iterated(start, depths, rounds) for rounds in (0, _ROUNDS))
    before, after = (found.variances(planning=True).sum() for found in (plain, improved))
    return improved if after < 0.99 * before else plain


def _iterated(start: Allocation, depths: Sequence[int], rounds: int) -> Allocation:
    problem = start.groups[0].problem
    weights, size = problem.weights, len(problem.weights)
    rng = np.random.default_rng(0)
    groups, shares, duals = list(start.groups), start.shares, None
    for rounds_left in counted(range(rounds, -2, -1)):
        information = Information([group.precision for group in groups], size)
        duals = information.duals(shares, weights, duals, 12)
        for _ in range(_UPDATES):
            shares = shares * information.worths(duals) ** _STEP
            shares = np.maximum(shares / shares.sum(), 1e-12)
            duals = information.duals(shares, weights, duals, 4)
        kept = _useful(groups, shares, size)
        groups, shares = [groups[i] for i in kept], shares[kept]
        # A group that holds every term cannot be bettered, unless its gates are noisy.
        if rounds_left > 0 and (len(groups) > 1 or problem.noise is not None):
            fresh = _proposals(problem, groups, duals, depths, rng)
            groups += fresh
            shares = np.append(shares, np.full(len(fresh), 0.2 / len(groups)))
        shares /= shares.sum()
    duals = Information([g.precision for g in groups], size).duals(shares, weights, duals, 200)
    splits = [p * g.precision.times(duals, g.members) for g, p in zip(groups, shares, strict=True)]
    return Allocation(groups, shares, splits)


def _useful(groups: Sequence[Group], shares: np.ndarray, num_terms: int) -> np.ndarray:
    """The groups that give some term a fair part of its shots."""
    members = np.concatenate([group.members for group in groups])
    sizes = [len(group.members) for group in groups]
    each = shares.repeat(sizes)
    parts = each / np.bincount(members, each, num_terms)[members]
    most = np.zeros(num_terms)
    np.maximum.at(most, members, parts)
    fair = parts >= np.minimum(_LEAST_PART, most[members])
    return np.unique(np.arange(len(groups)).repeat(sizes)[fair])


def _proposals(
    problem: AllocationProblem,
    groups: Sequence[Group],
    duals: np.ndarray,
    depths: Sequence[int],
    rng: np.random.Generator,
) -> list[Group]:
    """New groups that are worth more than the variance."""
    known = {(group.members.tobytes(), len(group.steps)) for group in groups}
    chances = duals**2 / problem.terms.covariance.diagonal()[: len(duals)]
    # Growing a group takes the square of its size, so large groups get fewer tries.
    affordable = 3e7 / np.mean([len(group.members) ** 2 for group in groups])
    count = int(min(16 * len(depths) + _PROPOSALS_PER_TERM * len(duals), affordable))
    variance, fresh = problem.weights @ duals, []
    for i, first in enumerate(rng.choice(len(duals), count, p=chances / chances.sum())):
        # The greedy choice alone would keep finding the same groups.
        varied = duals * (1 + 0.4 * rng.standard_normal(len(duals))) if i % 2 else duals
        depth = depths[i // 2 % len(depths)]
        members, steps, worth = grow(problem.terms, varied, first, depth)
        if worth > variance and (key := (members.tobytes(), len(steps))) not in known:
            known.add(key)
            fresh.append(Group(problem, members, steps))
    return fresh
