"""Bounds on the fidelity to a stabilizer state, from any chosen Pauli bases.

A basis measures a subgroup of the stabilizers, and a shot passes if it satisfies all of them. The
target always passes, so no share of passes lies below F. Once the subgroups generate all
stabilizers, F is at least 1 less the shares that fail. For GHZ and cluster states that is the
two-setting witness of Toth and Guhne, Phys. Rev. Lett. 94, 060501.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from qmlcp.estimators.checks.consistency import error_scale
from qmlcp.estimators.chosen.spins import parities, shot_blocks, sum_of_means
from qmlcp.estimators.pairs.experiment import Experiment
from qmlcp.estimators.readout import Correction
from qmlcp.estimators.uncertainty.bounds import within
from qmlcp.records import Estimate, Record
from qmlcp.states.clifford_form import CliffordForm
from qmlcp.states.forms import stabilizer_form
from qmlcp.states.state import State

METHOD = "stabilizer witness"

# Only so many bases are used, those with the most shots. Each one loosens the lower bound.
_MAX_BASES = 64

# Upper bounds share the risk of an interval, so only the bases that check the most give one.
_MAX_UPPER_BOUNDS = 4

# A corrected test draws about so many stabilizers in all, and at most 16 for each shot.
_NUM_DRAWS = 2**16


class _Checks(NamedTuple):
    """Independent stabilizers that one basis measures.

    Attributes:
        supports: (checks, qubits), the bits that each one sums.
        odd: (checks,), whether that sum is odd in the target.
    """

    supports: np.ndarray
    odd: np.ndarray


def witness_bounds(run: Experiment, target: State) -> Estimate[float] | None:
    """The bounds, if the target is a stabilizer state and the settings measure any of it."""
    if (form := stabilizer_form(target)) is None:
        return None
    screened, method = run.screened[0], run.method(METHOD)
    record, (bases, flips) = screened.record, form.bases(screened.settings.axes)
    scale = error_scale(screened.misfits, screened.qubits)
    uppers: list[Estimate[float]] = []
    failures, rank = [], 0
    for rows, every, new in _cover(form, bases, record.shots):
        passes = partial(_passes, record, rows, flips, correction=run.corrections[0])
        if len(uppers) < _MAX_UPPER_BOUNDS:
            uppers.append(_total([passes(every)], 0, scale, method))
        failures.append(passes(new) - 1)
        rank += len(new.odd)
    if not uppers:
        return None
    if rank == record.num_qubits:
        reason = "the bases give only bounds, because they measure each stabilizer in parts"
        return within([_total(failures, 1, scale, method)], uppers, method, reason)
    reason = (
        f"the bases give only an upper bound, because they measure only {rank} of the target's "
        f"{record.num_qubits} independent stabilizers"
    )
    return within([], uppers, method, reason)


def _total(parts: list[np.ndarray], constant: float, scale: float, method: str) -> Estimate[float]:
    counts = [len(part) for part in parts]
    groups = np.repeat(np.arange(len(parts)), counts)
    values = np.vstack(parts)
    return sum_of_means(
        values, groups, method, constant=constant, step=1 / min(counts), scale=scale
    )


def _cover(
    form: CliffordForm, bases: np.ndarray, shots: np.ndarray
) -> Iterator[tuple[np.ndarray, _Checks, _Checks]]:
    """Greedily, the settings of each basis that adds stabilizers, all its checks and the new ones.

    The choice depends on the settings alone, never on the outcomes.
    """
    distinct, labels = np.unique(bases, axis=0, return_inverse=True)
    totals = np.bincount(labels, shots)
    subgroups = {
        label: form.measured_by(distinct[label])
        for label in np.argsort(-totals, kind="stable")[:_MAX_BASES]
    }
    span: dict[int, int] = {}
    while subgroups:
        gains = {label: _independent(found, dict(span)) for label, found in subgroups.items()}
        best = max(gains, key=lambda label: len(gains[label]))
        if not (new := _independent(subgroups[best], span)):
            return
        every = _Checks(*form.checks(subgroups[best]))
        yield np.flatnonzero(labels == best), every, _Checks(*(part[new] for part in every))
        subgroups = {label: subgroups[label] for label in gains if gains[label] and label != best}


def _independent(products: list[int], span: dict[int, int]) -> list[int]:
    """Add bit masks to ``span``, an echelon basis, and return the places of the new ones."""
    places = []
    for place, mask in enumerate(products):
        while mask.bit_length() in span:
            mask ^= span[mask.bit_length()]
        if mask:
            span[mask.bit_length()] = mask
            places.append(place)
    return places


def _passes(
    record: Record, rows: np.ndarray, flips: np.ndarray, checks: _Checks, correction: Correction
) -> np.ndarray:
    """(shots, variants): the projector on all ``checks``.

    It is the mean of the group that they generate, so random members of that correct it without
    bias.
    """
    table = np.column_stack(checks).astype(np.float32)
    draws = int(np.clip(_NUM_DRAWS // record.shots[rows].sum(), 1, 16))
    rng, blocks = np.random.default_rng(0), []

    def member(bits: np.ndarray, flipped: np.ndarray) -> np.ndarray:
        drawn = rng.integers(2, size=(len(bits), len(table))).astype(np.float32) @ table % 2 > 0
        odd = drawn[:, -1] ^ np.logical_xor.reduce(drawn[:, :-1] & flipped, axis=1)
        return np.where(odd, -1, 1)[:, None] * parities(bits, drawn[:, :-1], correction)

    for owners, bits in shot_blocks(record, rows):
        if correction.spins is None:
            sums = (bits ^ flips[owners]).astype(np.float32) @ table[:, :-1].T % 2
            blocks.append((sums == checks.odd).all(axis=1, keepdims=True).astype(float))
        else:
            blocks.append(np.mean([member(bits, flips[owners]) for _ in range(draws)], axis=0))
    return np.vstack(blocks)
