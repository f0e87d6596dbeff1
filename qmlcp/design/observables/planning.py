"""From observables, a guess and a device's noise to their ObservableSchedule."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from qmlcp.design.observables import allocation
from qmlcp.design.observables.allocation import Allocation, AllocationProblem, LineNoise
from qmlcp.design.observables.growth import Terms, pair_depths
from qmlcp.design.observables.guesses import second_moments
from qmlcp.design.observables.schedule import OWN, ObservableSchedule
from qmlcp.design.observables.shares import neyman_shares
from qmlcp.design.observables.table import SettingTable
from qmlcp.errors import InputError
from qmlcp.records import arrays
from qmlcp.records.pauli_strings import Strings

if TYPE_CHECKING:
    from qmlcp.states.targets import StateLike

MAX_TERMS = 16_000
"""The covariances of so many terms take 1 GB."""

# A guess's covariance is shrunk this far toward the identity, so that no term is neglected.
_DOUBT = 0.002

# A rigid guess, such as Hartree-Fock's, has every <PQ> at 0, 1 or -1. It is doubted as far as it is
# from an eigenstate: by its variance over that of uncorrelated terms, within these limits.
_RIGID_DOUBTS = 0.03, 0.8


def check_terms(count: int) -> None:
    """Refuse more terms than can be scheduled."""
    if count > MAX_TERMS:
        raise InputError(
            f"a schedule takes up to {MAX_TERMS:,} terms, got {count:,}; drop the smallest, as "
            "SparsePauliOp.simplify(atol=...) does, or schedule the operator in parts"
        )


def planned(
    strings: Strings,
    num_qubits: int,
    guess: StateLike | str | None,
    depth: int,
    noise: LineNoise | None = None,
    line: tuple[int, ...] | None = None,
) -> ObservableSchedule:
    """The schedule whose settings and splits minimise the summed variance of the observables."""
    if not len(strings.owners):
        raise InputError("the observables are constants, so there is nothing to measure")
    # Coefficients near 1 keep the single-precision sums and the tolerances in range.
    unit = abs(strings.coefficients).max()
    if not 1e-100 < unit < 1e100:
        raise InputError(
            f"the largest coefficient is {unit:.3g}; choose units that bring it near 1"
        )
    problem = _problem(strings, strings.letters(num_qubits), unit, guess, noise)

    def tabled(found: Allocation) -> SettingTable:
        return SettingTable.of(found._replace(splits=[unit * a for a in found.splits]), strings)

    def costed(found: Allocation) -> ObservableSchedule:
        table, extra, ratio = tabled(found), np.zeros(strings.owners[-1] + 1), 0.25
        if noise is not None:
            extra = table.calibration_variances(noise)[: len(extra)]
        if len(extra) > 1:
            table = tabled(found := found.balanced(extra / unit**2))
        variances = unit**2 * found.variances()
        if noise is not None:
            run, calibration = neyman_shares(np.array([variances, extra]))
            ratio = float(np.clip(calibration / run, ratio, 1))
            variances = (variances + extra / ratio) * (1 + ratio)
        costs = {OWN: float(variances.max())}
        return ObservableSchedule(table, costs, guess is not None, noise is not None, ratio, line)

    groups = allocation.sorted_insertion(problem, 0)
    if noise is None:
        start = allocation.sorted_insertion(problem, depth) if depth else groups
        start = min(groups, start, key=lambda found: found.variances(planning=True).sum())
        best = costed(allocation.optimised(start, [depth]))
    else:
        # Settings of several depths compete, as the deepest may not pay.
        depths = sorted({min(depth, layers) for layers in (0, 1, 2, 4, depth)})
        best = costed(allocation.optimised(groups, depths))
    direct = {"qubit-wise groups, best shares": costed(groups).own_cost}
    return replace(best, predictions=best.costs | direct)


def _problem(
    strings: Strings,
    letters: np.ndarray,
    unit: float,
    guess: StateLike | str | None,
    noise: LineNoise | None,
) -> AllocationProblem:
    covariance, owners = second_moments(guess, letters), strings.owners
    means = covariance[-1, :-1].astype(float).round(6)
    rigid = all(abs(row - row.round()).max() < 1e-4 for row in covariance)
    weights, variance = strings.coefficients / unit, 0.0
    for t, row in enumerate(covariance[:-1, :-1]):
        row[:] = (row - means[t] * means) * (owners == owners[t])
        row[abs(row) < 1e-5] = 0
        variance += weights[t] * (row @ weights)
    doubt = float(np.clip(variance / (weights @ weights), *_RIGID_DOUBTS)) if rigid else _DOUBT
    covariance *= 1 - doubt
    covariance[np.diag_indices(len(weights))] += doubt
    terms = Terms(
        letters,
        pair_depths(arrays.pack(letters % 3 > 0), arrays.pack(letters > 1)),
        covariance,
        np.random.default_rng(0).integers(2**63, size=len(letters)),
        np.zeros(letters.shape[1] - 1) if noise is None else -2 * np.log(noise.gates),
    )
    # A term that is all but absent must still get a setting.
    weights = np.copysign(np.maximum(abs(weights), 1e-12), weights)
    return AllocationProblem(terms, weights, owners, means, doubt, noise)
