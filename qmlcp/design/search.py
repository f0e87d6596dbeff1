"""A direct search over the locally scrambled brick walls that the generator writes.

An iSWAP between the support and an idle qubit only spreads the operator, so the search splits a
circuit in two. A route SWAPs the support's k qubits together; wherever two of them then share a
brick, a thermal walk chooses the gate. That takes vectors of 2^k, however long the line is.
"""

from typing import NamedTuple

import numpy as np

from qmlcp.design import kernels
from qmlcp.design.gates import NATIVE_GATES, PURITIES, SWAP
from qmlcp.design.weights import stay_and_move
from qmlcp.errors import InputError

MAX_SEARCHED_QUBITS = 14

# The last column breaks ties towards fewer gates.
_DICTIONARY = np.column_stack([stay_and_move(PURITIES), 1 - 1e-9 * NATIVE_GATES])
_ROUTES = 60
_ROUNDS = ((24, 40, (1e-3,)), (6, 100, (2e-3, 5e-4)), (2, 300, (1e-3, 7e-4, 1e-3, 7e-4)))
"""For each round: the routes kept, the sweeps in a walk, and the temperature of each walk.

Good circuits beat a fully scrambling one by parts in a thousand, which sets the temperature.
"""
_FROZEN = 1e-12


class _Route(NamedTuple):
    swaps: list[tuple[int, int]]
    bricks: list[tuple[int, int]]
    contacts: tuple[int, ...]


def search_circuit(support: np.ndarray, depth: int) -> np.ndarray:
    """The brick wall (depth, bonds) of least shadow norm found for ``support``, a mask.

    The result depends on the arguments alone.
    """
    qubits = np.flatnonzero(support)
    if len(qubits) > MAX_SEARCHED_QUBITS:
        raise InputError(
            f"the search takes supports of up to {MAX_SEARCHED_QUBITS} qubits, got {len(qubits)}; "
            "use method='pinned'"
        )
    # The generator is named, since NumPy may change its default.
    rng = np.random.Generator(np.random.PCG64(0))
    routes: dict[tuple[int, ...], _Route] = {}
    for attempt in range(_ROUTES):
        route = _route(qubits, depth, attempt, rng)
        if route.contacts not in routes or len(route.swaps) < len(routes[route.contacts].swaps):
            routes[route.contacts] = route

    def walk(contacts: tuple[int, ...], start: np.ndarray, sweeps: int, temperature: float) -> None:
        chances = rng.random((sweeps, len(contacts)))
        score, choice = kernels.wander(
            len(qubits), np.array(contacts, int), start, _DICTIONARY, temperature, chances
        )
        score *= _DICTIONARY[SWAP, 2] ** len(routes[contacts].swaps)
        if contacts not in best or score > best[contacts][0]:
            best[contacts] = score, choice

    best: dict[tuple[int, ...], tuple[float, np.ndarray]] = {}
    ranked: list[tuple[int, ...]] = []
    for contacts in sorted(routes, key=len, reverse=True):
        if not any(_is_part(contacts, longer) for longer in ranked):
            ranked.append(contacts)
    for kept, sweeps, temperatures in _ROUNDS:
        ranked = ranked[:kept]
        # A lone route takes the time of the others; a walk's cost doubles with each qubit.
        repeats = 1 if len(ranked) > 1 else 4 if len(qubits) < 9 else 2
        for contacts in ranked:
            for temperature in temperatures * repeats:
                walk(contacts, np.zeros(len(contacts), np.uint8), sweeps, temperature)
        ranked.sort(key=lambda contacts: -best[contacts][0])
    walk(ranked[0], best[ranked[0]][1], 4, _FROZEN)
    gates = np.zeros((depth, len(support) - 1), np.uint8)
    for place in routes[ranked[0]].swaps:
        gates[place] = SWAP
    for place, gate in zip(routes[ranked[0]].bricks, best[ranked[0]][1], strict=True):
        gates[place] = gate
    return gates


def _is_part(short: tuple[int, ...], long: tuple[int, ...]) -> bool:
    """Whether ``long`` holds ``short`` in order, and so can do all that it can."""
    rest = iter(long)
    return all(contact in rest for contact in short)


def _route(qubits: np.ndarray, depth: int, attempt: int, rng: np.random.Generator) -> _Route:
    """Gather the qubits at a random place, or in groups where gaps are wide for the depth."""
    ranks = np.arange(len(qubits))
    gaps = np.diff(qubits) - 1
    offsets = qubits - ranks
    cuts = gaps > rng.integers(2 * depth, size=len(gaps)) if attempt % 2 else gaps >= 2 * depth
    groups = np.split(offsets, np.flatnonzero(cuts) + 1)
    goals = np.concatenate([np.full(len(g), rng.integers(g[0], g[-1] + 1)) for g in groups])
    places, goals = qubits.tolist(), (goals + ranks).tolist()
    waits = (rng.random((depth, len(qubits))) < (attempt % 3) * 0.08).tolist()
    swaps, bricks, contacts = [], [], []
    for layer in range(depth):
        before = set(places)
        for rank, place in enumerate(places):
            step = 1 if (place + layer) % 2 == 0 else -1
            if place + step in before:
                if step == 1:
                    bricks.append((layer, place))
                    contacts.append(rank)
            elif (goals[rank] - place) * step > 0 and not waits[layer][rank]:
                swaps.append((layer, min(place, place + step)))
                places[rank] += step
    return _Route(swaps, bricks, tuple(contacts))
