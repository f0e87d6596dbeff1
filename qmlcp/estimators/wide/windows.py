"""Windows along a chain, and how wide they must be for a state's overlaps to factorise.

Tr(rho sigma) is close to the product of the overlaps on every window of w qubits, over the product
on the w - 1 qubits that neighbouring windows share (after Vermersch et al., PRX 14, 031035).
"""

from __future__ import annotations

from collections import Counter

import numpy as np

from qmlcp.states import paulis
from qmlcp.states.limits import MAX_VECTOR_QUBITS, NotExact
from qmlcp.states.memo import per_state
from qmlcp.states.parents import gates_of
from qmlcp.states.state import State

Stretch = tuple[int, ...]
"""Qubits in the order in which windows slide along them."""

MAX_WINDOW = 7
"""The widest window. It is checked against one more qubit."""

TOLERANCE = 0.02
"""The relative error up to which a factorised value counts as converged."""


def sliding(chain: Stretch, width: int) -> list[Stretch]:
    """Every stretch of ``width`` qubits.

    >>> sliding((0, 2, 1), 2)
    [(0, 2), (2, 1)]
    """
    width = min(width, len(chain))
    return [chain[i : i + width] for i in range(len(chain) - width + 1)]


def powers(chain: Stretch, width: int) -> Counter[Stretch]:
    """The power of each window's overlap in the factorised value."""
    found = Counter(sliding(chain, width))
    if width < len(chain):
        found.subtract(sliding(chain[1:-1], width - 1))
    return found


@per_state
def local_tensor(target: State, qubits: tuple[int, ...]) -> np.ndarray:
    """The Pauli tensor of a few of a target's qubits, which every pass over a record asks for."""
    return np.ascontiguousarray(target.pauli_tensor(qubits), float)


@per_state
def target_window(target: State, chain: Stretch) -> int | None:
    """The narrowest window that serves states near the target, or None if none does.

    The formula must give the target's own purity. That is not enough, as an error may show on
    qubits that no window holds together, and is then counted twice. So weak depolarising noise on
    each bond must also cost the same as it does with a window of one more qubit.
    """

    def factorised(width: int) -> np.ndarray:
        windows = powers(chain, width)
        return np.dot([*windows.values()], [_facts(target, each) for each in windows])

    def serves(width: int, exact: float) -> bool:
        if any(abs(factorised(w)[0] - exact) > TOLERANCE / 2 for w in (width, width + 1)):
            return False
        narrow, wide = factorised(width)[1], factorised(width + 1)[1]
        return abs(narrow - wide) <= TOLERANCE * wide

    if on_lattice(target):
        return None
    try:
        exact = np.log(target.purity(chain))
        return next((w for w in range(2, MAX_WINDOW + 1) if serves(w, exact)), None)
    except NotExact:
        return None


@per_state
def on_lattice(target: State) -> bool:
    """Whether it is a wide circuit with gates that no window along its chain can hold."""
    if target.num_qubits <= MAX_VECTOR_QUBITS:
        return False
    places = np.argsort(target.chain)
    return any(np.ptp(places[list(on)]) > MAX_WINDOW for _, on in gates_of(target) or ())


def has_cheap_parts(target: State) -> bool:
    """Whether a few qubits' state comes at once. On a lattice each needs its own light cone."""
    return not on_lattice(target) or target.tableau is not None


@per_state
def _facts(target: State, window: Stretch) -> np.ndarray:
    """The logarithm of a window's purity, and how fast noise on every bond lowers that.

    The rate is the number of bonds that the window's Pauli strings touch, on average.
    """
    weights = np.bincount(paulis.supports(len(window)), local_tensor(target, window) ** 2)
    supports = np.arange(len(weights))
    bonds = np.bitwise_count(supports | supports << 1)
    return np.array([np.log(weights.mean()), weights @ bonds / weights.sum()])
