"""The operators U Z_q U^dagger of a circuit U, as sums of Pauli strings.

The state U |0...0> is the only one in which all of them are 1, so their sum is its parent
Hamiltonian. Each lives on the light cone of its qubit, and is one string if U is Clifford.
"""

from __future__ import annotations

import operator
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np

from qmlcp.states.circuits import CircuitState
from qmlcp.states.state import State
from qmlcp.states.steps import Step, fused
from qmlcp.states.views import ChosenQubits

# Two layers of any gates stay well within this many products of a string and a gate's entry.
_MAX_PRODUCTS = 2**14

_MAX_STRINGS = 2**10

_ROUNDING = 1e-10

_Images = list[list[tuple[int, float]]]
"""For each string on a gate's qubits, the strings that it turns into, with their coefficients."""


@dataclass(frozen=True)
class ParentTerm:
    """U Z_q U^dagger, or the heaviest part of it.

    Attributes:
        strings: the coefficients, the largest first. Digit q of a key in base 4 is 0, 1, 2, 3
            for I, X, Y, Z on qubit q.
        dropped: a bound on the norm of the part that is left out.
        exposure: how much of the operator passes the gates on each group of qubits, and the
            readout of each single one.
    """

    strings: dict[int, float]
    dropped: float
    exposure: dict[tuple[int, ...], float]

    @cached_property
    def qubits(self) -> tuple[int, ...]:
        """Those on which any string acts."""
        return _support(reduce(operator.or_, self.strings, 0))

    def letters(self, qubits: Sequence[int]) -> np.ndarray:
        """(strings, qubits) of 0 to 3."""
        rows = [[string >> 2 * q & 3 for q in qubits] for string in self.strings]
        return np.array(rows, int).reshape(len(rows), len(qubits))

    def narrowed(self, width: int) -> ParentTerm:
        """Its heaviest strings that act on at most ``width`` qubits between them."""
        if len(self.qubits) <= width:
            return self
        kept, dropped, union = {}, self.dropped, 0
        for string, value in self.strings.items():
            if len(_support(union | string)) <= width:
                kept[string], union = value, union | string
            else:
                dropped += abs(value)
        return _part(kept, dropped, self.exposure)


def gates_of(state: State) -> list[Step] | None:
    """The gates that make the state from |0...0> on its own qubits, if it was given so."""
    steps: Sequence[Step] | None = None
    if isinstance(state, ChosenQubits) and state.pure:
        steps, wires = gates_of(state.whole), state.qubits
    elif isinstance(state, CircuitState) and state.unitary and len(state.wires) == state.num_qubits:
        steps, wires = state.steps, state.wires
    if steps is None:
        return None
    places = {wire: qubit for qubit, wire in enumerate(wires)}
    return [Step(action, tuple(places[wire] for wire in on)) for action, on in steps]


def parent_terms(steps: Sequence[Step], num_qubits: int) -> list[ParentTerm]:
    """The operator of each qubit. One that spreads over too many strings is dropped whole."""
    gates = [(qubits, _images(matrix, qubits)) for matrix, qubits in fused(steps, (), 4)]
    return [_propagated(qubit, gates) for qubit in range(num_qubits)]


def _propagated(qubit: int, gates: Sequence[tuple[tuple[int, ...], _Images]]) -> ParentTerm:
    strings, cone, products = {3 << 2 * qubit: 1.0}, {qubit}, 0
    exposure: defaultdict[tuple[int, ...], float] = defaultdict(float)
    for qubits, images in gates:
        if cone.isdisjoint(qubits):
            continue
        cone.update(qubits)
        others = ~sum(3 << 2 * q for q in qubits)
        after: defaultdict[int, float] = defaultdict(float)
        for string, value in strings.items():
            index = sum((string >> 2 * q & 3) << 2 * place for place, q in enumerate(qubits))
            for image, factor in images[index]:
                after[string & others | image] += value * factor
            if index and qubits[1:]:
                exposure[tuple(sorted(qubits))] += value**2
            products += len(images[index])
        if products > _MAX_PRODUCTS:
            return ParentTerm({}, 1.0, {})
        strings = {string: value for string, value in after.items() if abs(value) > _ROUNDING}
    for string, value in strings.items():
        for read in _support(string):
            exposure[read,] += value**2
    ranked = sorted(strings.items(), key=lambda item: -abs(item[1]))
    dropped = sum(abs(value) for _, value in ranked[_MAX_STRINGS:])
    return _part(dict(ranked[:_MAX_STRINGS]), dropped, dict(exposure))


def _part(
    strings: dict[int, float], dropped: float, exposure: dict[tuple[int, ...], float]
) -> ParentTerm:
    """The whole operator has the norm 1, so a part that misses as much says nothing."""
    return ParentTerm(strings, dropped, exposure) if dropped < 1 else ParentTerm({}, 1.0, {})


def _images(transfer: np.ndarray, qubits: Sequence[int]) -> _Images:
    placed = [
        sum((index >> 2 * place & 3) << 2 * q for place, q in enumerate(qubits))
        for index in range(len(transfer))
    ]
    return [
        [(string, value) for string, value in zip(placed, column, strict=True) if value]
        for column in np.where(abs(transfer) > _ROUNDING, transfer, 0).T.tolist()
    ]


def _support(string: int) -> tuple[int, ...]:
    lowest = (string & -string).bit_length() - 1
    places = range(max(lowest, 0) // 2, (string.bit_length() + 1) // 2)
    return tuple(q for q in places if string >> 2 * q & 3)
