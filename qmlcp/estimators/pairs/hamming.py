"""Unbiased estimates of Tr(rho_A sigma_A) from the pairs of shots within each setting."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from qmlcp.errors import InputError
from qmlcp.estimators import kernels
from qmlcp.estimators.readout import Spins, spin_matrices
from qmlcp.records import LocalSettings, Record
from qmlcp.records.arrays import slices
from qmlcp.records.subsystems import hosts, qubits_of
from qmlcp.states.kernels import apply_local
from qmlcp.states.limits import NotExact
from qmlcp.states.state import State

MAX_PAIR_QUBITS = 64
MAX_HISTOGRAM_QUBITS = 20

# So many pairs of shots take about an hour.
_MAX_PAIRS = 1e13

# Theory removes the scatter between settings, which shot noise hides in wider subsystems.
MAX_THEORY_QUBITS = 10

_SUBSET_STEPS = np.tile([[1, 0], [0.5, 1.5]], (32, 1, 1))


class SpinShots(NamedTuple):
    """A record with the spins that its bits stand for."""

    record: Record
    spins: Spins = None

    def outcomes(self, qubits: Sequence[int]) -> np.ndarray:
        """One word per shot, whose bit j is ``qubits[j]``."""
        return kernels.gather(self.record.words, np.array(qubits))

    def means(self, outcomes: np.ndarray, block: slice, matrices: np.ndarray) -> np.ndarray:
        """(2^k, settings): the mean product of spins on each subset, for a block of settings."""
        offsets = self.record.offsets[block.start : block.stop + 1]
        table = kernels.frequencies(outcomes, offsets, 1 << len(matrices))
        apply_local(table, matrices)
        return table


def setting_overlaps(
    a: SpinShots, b: SpinShots | None, masks: Sequence[int], limit: int = MAX_PAIR_QUBITS
) -> np.ndarray:
    """(settings, masks): 2^k times the mean of (-2)^-distance over pairs of shots.

    Without ``b``, the pairs are distinct shots of ``a``. Subsystems wider than ``limit`` may
    be left at 0.
    """
    shots = a.record.shots.mean()
    pair_cost = shots * ((a if b is None else b).record.shots.mean() + 16) / 2
    widest = len(qubits_of(*masks))
    if widest > MAX_HISTOGRAM_QUBITS or widest << widest > pair_cost * len(masks):
        widest = max(k for k in range(MAX_HISTOGRAM_QUBITS + 1) if k << k <= pair_cost)
    wide = [i for i, mask in enumerate(masks) if widest < mask.bit_count() <= limit]
    pairs = pair_cost * len(a.record) * len(wide)
    if pairs > _MAX_PAIRS:
        raise InputError(
            f"subsystems of over {widest} qubits need every pair of shots, and these would take "
            f"{pairs:.0e} pairs, over the limit of {_MAX_PAIRS:.0e}; ask for fewer or smaller ones"
        )
    table = np.zeros((len(masks), len(a.record)))
    for qubits, positions, served in hosts(masks, widest):
        _from_histograms(a, b, qubits, np.array(served), table, np.array(positions))
    for position in wide:
        table[position] = _from_pairs(a, b, qubits_of(masks[position]))
    return table.T


def theory_reach(theory: State) -> int:
    """The widest subsystem on which a theory lowers the error."""
    return MAX_THEORY_QUBITS if theory.has_reduced(MAX_THEORY_QUBITS) else 0


def theory_overlaps(theory: State, settings: LocalSettings, masks: Sequence[int]) -> np.ndarray:
    """(settings, masks): how far each setting, given endless shots, misses the theory's purity."""
    table = np.zeros((len(masks), len(settings)))
    for qubits, positions, served in hosts(masks, theory_reach(theory)):
        try:
            means = theory.spin_means(qubits)
        except NotExact:
            continue
        for block in slices(len(settings), 1 << len(qubits), kernels.CACHED_ENTRIES):
            squares = means(settings.axes_on(qubits, block)) ** 2
            table[positions, block] = subset_sums(squares)[served]
        table[positions] -= theory.mask_purities([masks[i] for i in positions])[:, None]
    return table.T


def subset_sums(products: np.ndarray) -> np.ndarray:
    """Turn products of two states' spin means into the overlap of every subset, in place.

    The overlap on A is 2^-|A| times the sum over subsets B of A of 3^|B| times the product on B.
    """
    num_qubits = len(products).bit_length() - 1
    apply_local(products, _SUBSET_STEPS[:num_qubits])
    return products


def subset_weights(masks: np.ndarray, num_qubits: int) -> np.ndarray:
    """(masks, 2^k): the rows of ``subset_sums`` as a matrix."""
    subsets, masks = np.arange(1 << num_qubits), masks[:, None]
    weights = 3.0 ** np.bitwise_count(subsets) / 2.0 ** np.bitwise_count(masks)
    return np.where(subsets & ~masks, 0, weights)


def _from_histograms(
    a: SpinShots,
    b: SpinShots | None,
    qubits: tuple[int, ...],
    served: np.ndarray,
    table: np.ndarray,
    positions: np.ndarray,
) -> None:
    outcomes, matrices = a.outcomes(qubits), spin_matrices(a.spins, qubits)
    if b is not None:
        others, other_matrices = b.outcomes(qubits), spin_matrices(b.spins, qubits)
    # A few subsystems are summed directly, which is quicker than a transform to all of them.
    weights = subset_weights(served, len(qubits)) if len(served) <= len(qubits) else None
    # A raw shot paired with itself gives 2^k, which is then quicker to take from those few sums.
    after_summing = b is None and a.spins is None and weights is not None
    own = 2.0 ** np.bitwise_count(served)[:, None] if after_summing else 0.0
    for block in slices(len(a.record), 1 << len(qubits), kernels.CACHED_ENTRIES):
        products = a.means(outcomes, block, matrices)
        shots = a.record.shots[block].astype(float)
        products *= products if b is None else b.means(others, block, other_matrices)
        # Take out the pairs of a shot with itself.
        if b is None and not after_summing:
            products -= (1 if a.spins is None else a.means(outcomes, block, matrices**2)) / shots
        scale = shots / (shots - (b is None))
        if weights is None:
            kernels.copy_rows(subset_sums(products), served, scale, table, positions, block.start)
        else:
            table[positions, block] = (weights @ products - own / shots) * scale


def _from_pairs(a: SpinShots, b: SpinShots | None, qubits: tuple[int, ...]) -> np.ndarray:
    same, other = b is None, a if b is None else b
    shots = a.record.shots.astype(float)
    pairs = shots * (shots - 1) / 2 if same else shots * other.record.shots
    outcomes = a.outcomes(qubits)
    others = outcomes if same else other.outcomes(qubits)
    layout = (outcomes, a.record.offsets, others, other.record.offsets, same)
    if a.spins is None and other.spins is None:
        return 2.0 ** len(qubits) * kernels.hamming_sums(*layout) / pairs
    left, right = (spin_matrices(side.spins, qubits)[:, 1] for side in (a, other))
    factors = 0.5 + 1.5 * left[:, :, None] * right[:, None]
    tables = np.zeros((-(-len(qubits) // 8), 256, 256))
    for byte, table in enumerate(tables):
        product = reduce(lambda low, high: np.kron(high, low), factors[8 * byte : 8 * byte + 8])
        table[: len(product), : len(product)] = product
    return kernels.product_sums(*layout, tables) / pairs
