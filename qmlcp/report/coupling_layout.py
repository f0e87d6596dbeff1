"""Where to draw each qubit of a coupling map, about one unit from its neighbours."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy.sparse import coo_array, csgraph

_NUM_SMOOTHINGS = 100


def positions(
    qubits: Sequence[int], couplers: Sequence[Sequence[int]]
) -> dict[int, tuple[float, float]]:
    """(x, y) of ``qubits`` and of all that have a coupler.

    A line is folded into rows. A lattice that is numbered row by row, as IBM's are, is drawn as it
    lies on the chip. Any other graph is laid out by the distances within it.

    >>> positions([0], [[0, 1], [2, 3], [0, 2], [1, 3]])
    {0: (0.0, 0.0), 1: (1.0, 0.0), 2: (0.0, 1.0), 3: (1.0, 1.0)}
    """
    nodes = np.union1d(qubits, np.ravel(couplers)).astype(int)
    pairs = np.unique(np.sort(np.searchsorted(nodes, np.reshape(couplers, (-1, 2)))), axis=0)
    graph = coo_array((np.ones(len(pairs)), pairs.T), (len(nodes),) * 2).tocsr()
    distances = csgraph.shortest_path(graph, directed=False, unweighted=True)
    points = _folded(pairs, distances)
    if points is None:
        points = _lattice(pairs, nodes)
    if points is None:
        points = _by_distances(distances)
    return dict(zip(nodes.tolist(), map(tuple, points.astype(float).tolist()), strict=True))


def _folded(pairs: np.ndarray, distances: np.ndarray) -> np.ndarray | None:
    """Lines, one after the other, in rows that turn back at each end."""
    count, reached = len(distances), np.isfinite(distances)
    lines, degrees = reached.argmax(axis=1), np.bincount(pairs.ravel(), minlength=count)
    if degrees.max() > 2 or len(pairs) != count - len(set(lines)):
        return None
    ends = (reached & (degrees < 2)).argmax(axis=1)
    ranks = np.argsort(np.lexsort([distances[np.arange(count), ends], lines]))
    width = max(int(np.ceil(np.sqrt(1.2 * count))), 8)
    row, column = np.divmod(ranks, width)
    return np.c_[np.where(row % 2, width - 1 - column, column), row]


def _lattice(pairs: np.ndarray, nodes: np.ndarray) -> np.ndarray | None:
    """Consecutive numbers lie side by side, and any other coupler points down, if that fits."""
    incidence = np.diff(np.eye(len(nodes))[pairs], axis=1)[:, 0]
    steps = np.eye(2)[(np.diff(nodes[pairs])[:, 0] > 1).astype(int)]
    points = np.linalg.lstsq(incidence, steps)[0]
    points = (points - points.min(axis=0)).round(6)
    fits = np.allclose(incidence @ points, steps) and np.allclose(points, points.round())
    return points if fits and len(np.unique(points, axis=0)) == len(nodes) else None


def _by_distances(distances: np.ndarray) -> np.ndarray:
    """Stress majorisation (Gansner, Koren and North), started from classical scaling."""
    count, reached = len(distances), np.isfinite(distances)
    distances = np.where(reached, distances, distances[reached].max() + 1)
    centre = np.eye(count) - 1 / count
    values, vectors = np.linalg.eigh(-centre @ distances**2 @ centre / 2)
    points = vectors[:, :-3:-1] * np.sqrt(abs(values[:-3:-1]))
    points += 0.01 * np.random.default_rng(0).standard_normal(points.shape)
    weights = (1 - np.eye(count)) / np.maximum(distances, 1) ** 2
    inverse = np.linalg.pinv(np.diag(weights.sum(axis=1)) - weights)
    for _ in range(_NUM_SMOOTHINGS):
        lengths = np.linalg.norm(points[:, None] - points, axis=2)
        pulls = weights * distances / np.maximum(lengths, 1e-9)
        points = inverse @ (np.diag(pulls.sum(axis=1)) - pulls) @ points
    return points
