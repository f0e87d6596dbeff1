"""Chains of site tensors, each shaped (left bond, size, right bond), and how to make them.

As in ``steps``, their product holds amplitudes if ``size`` is 2 and Pauli expectation values if it
is 4. Those of a vector are right-canonical.
"""

from collections.abc import Collection, Sequence
from itertools import pairwise

import numpy as np

from qmlcp.progress import PartDone
from qmlcp.records import PAULIS
from qmlcp.states.limits import MAX_BOND, NotExact
from qmlcp.states.steps import ZERO, GateBlock, Step, fused

Sites = list[np.ndarray]

# Singular values are dropped below this share of the largest. Amplitudes then err by about as much.
_CUTOFF = {2: 1e-10, 4: 1e-8}
# How far from 1 the trace may end. A part of small norm but large trace could be lost unseen.
_TRACE_TOLERANCE = 1e-4


def chain_order(steps: Sequence[Step], wires: Sequence[int]) -> list[int]:
    """``wires`` as they are or in reverse Cuthill-McKee order, whichever cuts fewer gates."""
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import reverse_cuthill_mckee

    index = {wire: i for i, wire in enumerate(wires)}
    pairs = np.array([(index[a], index[b]) for _, on in steps for a, b in pairwise(on)], int)
    if not len(pairs):
        return list(wires)

    def cuts(order: np.ndarray) -> tuple[int, int]:
        low, high = np.sort(np.argsort(order)[np.unique(np.sort(pairs), axis=0)]).T
        ends = [np.bincount(end, minlength=len(wires)) for end in (low, high)]
        return np.cumsum(ends[0] - ends[1]).max(), (high - low).sum()

    graph = csr_array((np.ones(len(pairs)), tuple(pairs.T)), (len(wires),) * 2)
    best = min(np.arange(len(wires)), reverse_cuthill_mckee(graph), key=cuts)
    return [wires[i] for i in best.tolist()]


def from_steps(
    steps: Sequence[Step],
    order: Sequence[int],
    size: int,
    max_bond: int,
    report: PartDone,
) -> Sites:
    """What ``steps`` make of |0...0>, with the wire ``order[k]`` at site k."""
    site_of = {wire: site for site, wire in enumerate(order)}
    sites = [ZERO[size].reshape(1, -1, 1) / np.linalg.norm(ZERO[size]) for _ in order]
    blocks, centre = fused(steps, order, size), 0
    for i, (matrix, wires) in enumerate(blocks):
        factors = _factors(GateBlock(matrix, tuple(site_of[wire] for wire in wires)), size)
        first, last = min(factors), max(factors)
        _sweep_right(sites, centre, first)
        _sweep_left(sites, centre, first, max_bond)
        _sweep_right(sites, first, last, factors, max_bond)
        _sweep_left(sites, last, centre := first, max_bond)
        report((i + 1) / len(blocks))
    _sweep_right(sites, centre, len(sites) - 1)
    _sweep_left(sites, len(sites) - 1, 0, max_bond)
    if size == 2:
        return sites
    sites = [site * 2**0.5 for site in sites]
    trace = contract(sites, np.eye(4)[np.zeros((1, len(sites)), int)])[0]
    if abs(trace - 1) > _TRACE_TOLERANCE:
        raise NotExact("the state is too uneven a mixture for a matrix product operator")
    return [sites[0] / trace, *sites[1:]]


def from_vector(vector: np.ndarray) -> Sites:
    """The sites of a state vector, from qubit 0 up."""
    sites, rest = [], vector[:, None]
    while len(rest) > 1:
        joined = rest.reshape(2, -1, rest.shape[1]).swapaxes(0, 1)
        rest, right = _split(joined.reshape(len(joined), -1), _CUTOFF[2], MAX_BOND)
        sites.append(right.reshape(len(right), 2, -1))
    return sites[::-1]


def in_paulis(sites: Sites) -> Sites:
    """The sites of the Pauli expectation values. For a vector, that squares the bonds."""
    if sites[0].shape[1] == 4:
        return sites
    if max(map(len, sites)) ** 2 > 4 * MAX_BOND:
        raise NotExact("the state is too entangled for a matrix product operator")
    doubled = (np.einsum("asb,pts,ctd->acpbd", a, PAULIS, a.conj(), optimize=True) for a in sites)
    # With the bonds' matrices as Re + Im, which holds all of a Hermitian one, all is real.
    real = (site.real + site.imag.swapaxes(0, 1) for site in doubled)
    return [site.reshape(len(site) ** 2, 4, -1) for site in real]


def among(order: Sequence[int], chain: Sequence[int]) -> tuple[list[int], set[int]]:
    """``chain`` with the qubits of ``order`` put in that order, and the places of the others."""
    kept, wanted = set(order), iter(order)
    others = {place for place, qubit in enumerate(chain) if qubit not in kept}
    return [next(wanted) if qubit in kept else qubit for qubit in chain], others


def without(sites: Sites, places: Collection[int]) -> Sites:
    """What is left when the sites at ``places`` are traced out, or in a vector are set to |0>."""
    kept, carried = [], np.eye(1)
    for place, site in enumerate(sites):
        if place in places:
            carried = carried @ site[:, 0]
        else:
            kept.append(np.tensordot(carried, site, 1))
            carried = np.eye(site.shape[2])
    return [*kept[:-1], kept[-1] @ carried]


def contract(sites: Sites, vectors: np.ndarray) -> np.ndarray:
    """(rows,): the sum of the entries, weighted by a product of ``vectors`` (rows, sites, size)."""
    rows = np.ones((len(vectors), 1))
    for place, site in enumerate(sites):
        rows = np.einsum("ms,msb->mb", vectors[:, place], np.tensordot(rows, site, 1))
    return rows[:, 0]


def overlap(first: Sites, second: Sites, places: Collection[int]) -> float:
    """Tr(rho_A sigma_A) on the sites at ``places``."""
    vectors = first[0].shape[1] == second[0].shape[1] == 2 and len(places) == len(first)
    if not vectors:
        traced = set(range(len(first))).difference(places)
        first, second = without(in_paulis(first), traced), without(in_paulis(second), traced)
    gram = np.eye(1)
    for a, b in zip(first, second, strict=True):
        gram = np.tensordot(np.tensordot(gram, a, (0, 0)), b.conj(), ([0, 1], [0, 1]))
    return abs(gram.item()) ** 2 if vectors else gram.item() / 2 ** len(places)


def _factors(block: GateBlock, size: int) -> dict[int, np.ndarray]:
    """A block's matrix as a product over its sites of tensors (left, row, column, right)."""
    matrix, places = block
    count = len(places)
    digits = [count - 1 - k for k in np.argsort(places)]
    rest = matrix.reshape([size] * 2 * count).transpose([d + s for d in digits for s in (0, count)])
    rest, factors = rest.reshape(-1, 1), {}
    for place in sorted(places, reverse=True)[:-1]:
        rest, right = _split(rest.reshape(-1, size * size * rest.shape[1]), 1e-12, MAX_BOND)
        factors[place] = right.reshape(len(right), size, size, -1)
    return factors | {min(places): rest.reshape(1, size, size, -1)}


def _sweep_right(
    sites: Sites,
    first: int,
    last: int,
    factors: dict[int, np.ndarray] | None = None,
    max_bond: int = MAX_BOND,
) -> None:
    """Move the centre of orthogonality from ``first`` to ``last``, applying a gate on the way."""
    carried = np.eye(len(sites[first]))[:, None]
    for place in range(first, last + 1):
        site = np.tensordot(carried, sites[place], 1)
        if factors and place in factors:
            site = np.tensordot(site, factors[place], ([1, 2], [0, 2])).transpose(0, 2, 3, 1)
        else:
            site = site.swapaxes(1, 2)
        if place == last:
            sites[place] = site[:, :, 0]
            break
        rows, size, width, right = site.shape
        _check_bond(min(rows * size, width * right) // size, max_bond)
        left, rest = np.linalg.qr(site.reshape(rows * size, -1))
        sites[place], carried = left.reshape(rows, size, -1), rest.reshape(-1, width, right)


def _sweep_left(sites: Sites, last: int, first: int, max_bond: int) -> None:
    """Move the centre back from ``last`` to ``first``, trimming each bond to its rank."""
    for place in range(last, first, -1):
        rows, size, _ = sites[place].shape
        rest, right = _split(sites[place].reshape(rows, -1), _CUTOFF[size], max_bond)
        sites[place - 1], sites[place] = (
            sites[place - 1] @ rest,
            right.reshape(len(right), size, -1),
        )


def _split(matrix: np.ndarray, cutoff: float, max_bond: int) -> tuple[np.ndarray, np.ndarray]:
    """Two factors of the least rank, of which the second has orthonormal rows."""
    from scipy.linalg import svd

    try:
        left, values, right = np.linalg.svd(matrix, full_matrices=False)
    except np.linalg.LinAlgError:
        left, values, right = svd(matrix, full_matrices=False, lapack_driver="gesvd")
    rank = int(np.count_nonzero(values > cutoff * values[0]))
    _check_bond(rank, max_bond)
    return left[:, :rank] * values[:rank], right[:rank]


def _check_bond(bond: int, max_bond: int) -> None:
    if bond > max_bond:
        raise NotExact(f"the state needs a matrix product of bond dimension over {max_bond}")
