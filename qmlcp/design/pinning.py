"""Choosing the blocks of pinned circuits: exactly for one support, by annealing for many."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from qmlcp.design.circuits import GhzBlocks, Pinned, block_damping, ghz_strings, native_damping
from qmlcp.design.supports import Support

# Up to this weight, any two qubits of a support may pair up; beyond it, only successive ones.
_ALL_PAIRS = 6
_SWEEPS, _MAX_UPDATES = 300, 1e7


def best_blocks(support: Support, depth: int, error_rates: np.ndarray | None) -> GhzBlocks:
    """The GHZ blocks of least noisy norm on ``support``, among all that fit in ``depth`` layers.

    A block's ends meet in time if it spans at most ``2 * depth`` qubits. Blocks that interleave
    do no better than runs of successive qubits, so dynamic programming finds the best.
    """
    damping = None if error_rates is None else native_damping(error_rates)
    # For each prefix of the support: its gain over Pauli shadows, and its blocks.
    best: list[tuple[float, GhzBlocks]] = [(1.0, ())]
    for end in range(1, len(support) + 1):
        best.append(best[-1])
        for start in range(end - 2, -1, -1):
            block = support[start:end]
            if block[-1] - block[0] >= 2 * depth:
                break
            gain = best[start][0] * float(ghz_strings(len(block), len(block)))
            if damping is not None and gain > best[end][0]:
                gain *= block_damping(block, damping) ** 2
            # Ties go to the shorter blocks, which take fewer gates.
            if gain > best[end][0] * (1 + 1e-12):
                best[end] = gain, (*best[start][1], block)
    return best[-1][1]


def side_by_side(supports: Sequence[Support], own: Sequence[GhzBlocks]) -> list[GhzBlocks]:
    """Each support's ``own`` blocks, packed into the fewest circuits where no two spans overlap."""
    packed: list[GhzBlocks] = []
    ends: list[int] = []
    for support, blocks in sorted(zip(supports, own, strict=True)):
        if not blocks:
            continue
        index = next((i for i, end in enumerate(ends) if end < support[0]), len(ends))
        packed[index : index + 1] = [sum(packed[index : index + 1], ()) + blocks]
        ends[index : index + 1] = [support[-1]]
    return packed


class Annealer:
    """Finds a pinned circuit that serves many supports at once, each at its own price.

    A move regroups some qubits into blocks that suit one support, taking them from other blocks.
    """

    def __init__(
        self,
        masks: np.ndarray,
        own: Sequence[GhzBlocks],
        depth: int,
        error_rates: np.ndarray | None,
    ) -> None:
        supports = [tuple(np.flatnonzero(mask).tolist()) for mask in masks]
        self._depth, self._num_qubits = depth, masks.shape[1]
        self._rng = np.random.default_rng(0)
        self._chances = 3.0 ** -masks.sum(axis=1)
        pairs = {pair for support in supports for pair in _pairs(support)}
        useful = {pair for pair in pairs if best_blocks(pair, depth, error_rates)}
        moves: set[GhzBlocks] = {(pair,) for pair in useful}
        for support, blocks in zip(supports, own, strict=True):
            successive = tuple(zip(support[::2], support[1::2], strict=False))
            for chosen in blocks, tuple(pair for pair in successive if pair in useful):
                alone = set(support).difference(*chosen)
                moves.add((*chosen, *((qubit,) for qubit in sorted(alone))))
        self._num_moves = len(moves)
        ordered = [*sorted(moves), *(((qubit,),) for qubit in range(self._num_qubits))]
        groups = [group for move in ordered for group in move]
        starts, qubits = _packed([sum(move, ()) for move in ordered])
        labels = self._num_qubits + np.repeat(np.arange(len(groups)), [len(g) for g in groups])
        self._layout = (
            *_packed(supports),
            *_packed([np.flatnonzero(column).tolist() for column in masks.T]),
            *(starts, qubits, labels),
        )
        work = (masks.T @ masks.sum(axis=1))[qubits].sum() / len(ordered)
        self._num_steps = int(max(min(_SWEEPS * len(moves), _MAX_UPDATES / work), len(moves)))

    def circuit(self, prices: np.ndarray, scale: float) -> Pinned:
        """A circuit with a large sum of ``prices`` times weights, each about ``scale`` at most."""
        from qmlcp.design.annealing import anneal

        picks = self._rng.integers(self._num_moves, size=self._num_steps)
        temperatures = 0.3 * scale * np.linspace(1, -0.05, len(picks)).clip(0) ** 2
        thresholds = -temperatures * self._rng.exponential(size=len(picks))
        # At the end, each qubit leaves its block unless something is gained by its staying.
        picks = np.r_[picks, self._num_moves + np.arange(self._num_qubits)]
        thresholds = np.r_[thresholds + 1e-9 * scale, np.full(self._num_qubits, -1e-9 * scale)]
        labels = anneal(prices * self._chances, picks, thresholds, *self._layout)
        blocks = [np.flatnonzero(labels == label).tolist() for label in np.unique(labels)]
        return Pinned(blocks, self._num_qubits).within(self._depth)


def _pairs(support: Support) -> list[tuple[int, ...]]:
    if len(support) <= _ALL_PAIRS:
        return list(combinations(support, 2))
    return [support[i : i + 2] for i in range(len(support) - 1)]


def _packed(lists: Sequence[Sequence[int]]) -> tuple[np.ndarray, np.ndarray]:
    """(starts, items), where list i is ``items[starts[i]:starts[i + 1]]``."""
    items = np.array([item for items in lists for item in items], np.int64)
    return np.cumsum([0, *map(len, lists)]), items
