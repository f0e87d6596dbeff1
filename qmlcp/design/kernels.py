"""Compiled loops over the distribution p(x) of an operator's support pattern x.

A locally scrambled gate acts on the patterns 01, 10, 11 of its qubits as
T = [[s, m, g/3], [m, s, g/3], [g, g, 1 - 2g/3]], with g = 1 - s - m. Vectors here hold
p(x) / sqrt(3)^|x|, which makes T symmetric: one routine carries the operator forwards and the
readout backwards, and their product at any cut is the Pauli weight.
"""

import numpy as np

from qmlcp.jit import njit

_ROOT = 3**-0.5


@njit(cache=True)
def _fill_readout(vector: np.ndarray) -> None:
    vector[0] = 1
    for x in range(1, len(vector)):
        vector[x] = vector[x & (x - 1)] * _ROOT


@njit(cache=True, inline="always")
def _patterns(rest: int, i: int, j: int) -> tuple[np.uint64, np.uint64, np.uint64, np.uint64]:
    x = rest + (rest >> min(i, j) << min(i, j))
    x += x >> max(i, j) << max(i, j)
    a, b = 1 << i, 1 << j
    return np.uint64(x), np.uint64(x + a), np.uint64(x + b), np.uint64(x + a + b)


@njit(cache=True, fastmath=True)
def _apply(
    p: np.ndarray, out: np.ndarray, i: int, j: int, s: float, m: float, damping: float
) -> None:
    g = 1 - s - m
    s, m, mix, both = damping * s, damping * m, damping * g * _ROOT, damping * (1 - 2 * g / 3)
    for rest in range(len(p) // 4):
        x0, x1, x2, x3 = _patterns(rest, i, j)
        p1, p2, p3 = p[x1], p[x2], p[x3]
        out[x0] = p[x0]
        out[x1] = s * p1 + m * p2 + mix * p3
        out[x2] = m * p1 + s * p2 + mix * p3
        out[x3] = mix * (p1 + p2) + both * p3


@njit(cache=True, fastmath=True)
def _slopes(p: np.ndarray, e: np.ndarray, i: int, j: int) -> tuple[float, float, float]:
    """(c, dw/ds, dw/dm) of w = c + s dw/ds + m dw/dm, for a gate between ``p`` and ``e``."""
    empty = stay = move = spread = 0.0
    for rest in range(len(p) // 4):
        x0, x1, x2, x3 = _patterns(rest, i, j)
        both = e[x3] * p[x3]
        empty += e[x0] * p[x0] + both
        stay += e[x1] * p[x1] + e[x2] * p[x2]
        move += e[x1] * p[x2] + e[x2] * p[x1]
        spread += _ROOT * (e[x3] * (p[x1] + p[x2]) + p[x3] * (e[x1] + e[x2])) - 2 / 3 * both
    return empty + spread, stay - spread, move - spread


@njit(cache=True)
def weights(
    num_wires: int, starts: np.ndarray, pairs: np.ndarray, gates: np.ndarray, gradient: bool
) -> tuple[np.ndarray, np.ndarray]:
    """The weight of each starting pattern and, if asked, its slopes in each gate's s and m.

    ``pairs`` is (gates, 2) of wires and ``gates`` is (batch, gates, 3) of s, m and damping.
    The slopes, (batch, gates, 2), are those of undamped gates.
    """
    readout = np.empty(1 << num_wires)
    _fill_readout(readout)
    values = np.zeros(len(starts))
    slopes = np.zeros((len(starts), len(pairs) * gradient, 2))
    states = np.empty((len(pairs) * gradient + 1, len(readout)))
    for row, start in enumerate(starts):
        states[0] = 0
        states[0, start] = readout[start]
        for n in range(len(pairs)):
            s, m, damping = gates[row, n]
            if gradient or s != 1 or damping != 1:
                before, after = states[n * gradient], states[(n + 1) * gradient]
                _apply(before, after, pairs[n, 0], pairs[n, 1], s, m, damping)
        values[row] = (states[-1] * readout).sum()
        e = readout.copy()
        for n in range(len(pairs) * gradient - 1, -1, -1):
            i, j = pairs[n]
            _, slopes[row, n, 0], slopes[row, n, 1] = _slopes(states[n], e, i, j)
            _apply(e, e, i, j, gates[row, n, 0], gates[row, n, 1], 1.0)
    return values, slopes


@njit(cache=True)
def wander(
    size: int,
    contacts: np.ndarray,
    start: np.ndarray,
    dictionary: np.ndarray,
    temperature: float,
    chances: np.ndarray,
) -> tuple[float, np.ndarray]:
    """The best score and gates met on a thermal walk from ``start``, on a support of ``size``.

    Gate n joins wires ``contacts[n]`` and the next. A row of ``dictionary`` is a gate's s, m and
    its factor on the score, which is otherwise the weight. Sweeps run to and fro, redrawing
    each gate from its Boltzmann distribution with the uniform numbers ``chances``
    (sweeps, gates); the vectors on either side of it are kept, so a redraw costs two passes.
    """
    count = len(contacts)
    cuts = np.zeros((count + 2, 1 << size))
    _fill_readout(cuts[-1])
    cuts[0, -1] = cuts[-1, -1]
    choice, best_choice, factor = start.copy(), start.copy(), 1.0
    for n in range(count - 1, -1, -1):
        s, m, cost = dictionary[choice[n]]
        _apply(cuts[n + 2], cuts[n + 1], contacts[n], contacts[n] + 1, s, m, 1.0)
        factor *= cost
    best = cuts[0, -1] * cuts[1, -1] * factor
    scores, odds = np.empty(len(dictionary)), np.empty(len(dictionary))
    for sweep in range(len(chances)):
        for step in range(count):
            n = count - 1 - step if sweep % 2 else step
            i = contacts[n]
            constant, stay, move = _slopes(cuts[n], cuts[n + 2], i, i + 1)
            factor /= dictionary[choice[n], 2]
            top = total = 0.0
            for gate in range(len(dictionary)):
                weight = constant + dictionary[gate, 0] * stay + dictionary[gate, 1] * move
                scores[gate] = weight * dictionary[gate, 2]
                top = max(top, scores[gate])
            for gate in range(len(dictionary)):
                total += np.exp((scores[gate] / top - 1) / temperature)
                odds[gate] = total
            gate = 0
            while odds[gate] < chances[sweep, step] * total:
                gate += 1
            choice[n] = gate
            if scores[gate] * factor > best:
                best, best_choice = scores[gate] * factor, choice.copy()
            factor *= dictionary[gate, 2]
            source = cuts[n + 2] if sweep % 2 else cuts[n]
            _apply(source, cuts[n + 1], i, i + 1, dictionary[gate, 0], dictionary[gate, 1], 1.0)
    return best, best_choice
