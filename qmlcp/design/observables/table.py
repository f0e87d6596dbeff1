"""SettingTable: the distinct settings of a schedule, their shares, and their weights on terms."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from qmlcp.design.circuits import ONE_QUBIT, Layers
from qmlcp.design.cliffords import FOLLOWED_BY, ONE_QUBIT_IMAGES, clifford_taking
from qmlcp.design.observables.allocation import Allocation, LineNoise
from qmlcp.design.observables.growth import noise_factors, product_bases
from qmlcp.records.pauli_strings import Strings

_FROM_Z = np.array([0, clifford_taking((3, 1)), clifford_taking((3, 2)), 0], np.uint8)

# A term is calibrated as if its squared value were at least this, whatever the guess says.
_LEAST_SQUARE = 0.03

# The calibration's predicted error counts this many of a circuit's strings, the largest.
_PREDICTED_STRINGS = 1000


class Probes(NamedTuple):
    """The settings that calibrate a table. Each makes a product state and runs one of its circuits.

    Attributes:
        choices, turns: as in the table.
        shares: of the calibration's shots.
    """

    choices: np.ndarray
    turns: np.ndarray
    shares: np.ndarray


@dataclass(frozen=True, eq=False)
class SettingTable:
    """Setting s applies the Cliffords ``turns[s]``, and then ``circuits[choices[s]]``.

    Attributes:
        means: (terms,), the guess's values of the ``strings``.
        shares: (settings,), of the shots.
        splits: (settings, terms). Each term's column sums to its coefficient.
    """

    strings: Strings
    means: np.ndarray
    circuits: Sequence[Layers]
    choices: np.ndarray
    turns: np.ndarray
    shares: np.ndarray
    splits: sparse.csr_array

    @classmethod
    def of(cls, allocation: Allocation, strings: Strings) -> SettingTable:
        """With the settings by falling share, and groups that have one circuit joined."""
        problem = allocation.groups[0].problem
        circuits: dict[bytes, tuple[int, Layers]] = {}
        rows = []
        for group in allocation.groups:
            turns, circuit = _layered(group.steps, problem.terms.letters.shape[1])
            key = circuit.gates.tobytes() + circuit.cliffords.tobytes()
            rows.append([circuits.setdefault(key, (len(circuits), circuit))[0], *turns])
        distinct, labels = np.unique(rows, axis=0, return_inverse=True)
        shares = np.bincount(labels, allocation.shares)
        members = [group.members for group in allocation.groups]
        places = labels.repeat([len(each) for each in members]), np.concatenate(members)
        splits = sparse.csr_array((np.concatenate(allocation.splits), places))
        order = np.argsort(-shares, kind="stable")
        settings = distinct[order, 0], distinct[order, 1:].astype(np.uint8), shares[order]
        layers = [circuit for _, circuit in circuits.values()]
        return cls(strings, problem.means, layers, *settings, splits[order])

    def matches(self, other: SettingTable) -> bool:
        """Whether both have the same settings, whatever their shares."""

        def parts(table: SettingTable) -> list[np.ndarray]:
            return [table.choices, table.turns, *(circuit.steps for circuit in table.circuits)]

        return all(map(np.array_equal, parts(self), parts(other)))

    @cached_property
    def essential(self) -> np.ndarray:
        """(settings,): a set that measures every term, and from which none can be left out."""
        counts = np.bincount(self.splits.indices)
        needed = np.ones(len(self.shares), bool)
        for s in np.argsort(self.shares, kind="stable"):
            members = self.splits.indices[self.splits.indptr[s] : self.splits.indptr[s + 1]]
            if (counts[members] > 1).all():
                needed[s], counts[members] = False, counts[members] - 1
        return needed

    @cached_property
    def probes(self) -> Probes:
        """For each circuit, product states that fix every string which enters it."""
        parts = []
        for index in range(len(self.circuits)):
            letters, terms, splits = self._entering(index)
            sizes = splits**2 * (self.means[terms] ** 2 + _LEAST_SQUARE)
            order = np.argsort(-sizes, kind="stable")
            bases, labels = product_bases(letters[order])
            shares = np.sqrt(np.bincount(labels, sizes[order]))
            parts.append((np.full(len(bases), index), _FROM_Z[bases], shares))
        choices, turns, shares = map(np.concatenate, zip(*parts, strict=True))
        shares = np.maximum(shares, 1e-12 * shares.max())
        return Probes(choices, turns, shares / shares.sum())

    def calibration_variances(self, noise: LineNoise) -> np.ndarray:
        """For each observable in the guess, the calibration's shots per unit variance."""
        variances = np.zeros(len(self.strings.constants))
        for index, circuit in enumerate(self.circuits):
            letters, terms, splits = self._entering(index)
            slopes = splits * self.means[terms]
            kept = np.argsort(-abs(slopes))[: min(np.count_nonzero(slopes), _PREDICTED_STRINGS)]
            letters, slopes, owners = letters[kept], slopes[kept], self.strings.owners[terms[kept]]
            covariance = noise_factors(letters, circuit.fixed_steps, *noise) - 1
            covariance *= owners[:, None] == owners
            own = self.probes.choices == index
            bases, shares = (
                ONE_QUBIT_IMAGES[self.probes.turns[own], 3] >> 1,
                self.probes.shares[own],
            )
            fixed = ((letters == bases[:, None]) | (letters == 0)).all(axis=2)
            weights = fixed * slopes / (shares @ fixed)
            parts = shares @ (weights * (weights @ covariance))
            variances += np.bincount(owners, parts, len(variances))
        return variances

    @cached_property
    def _letters(self) -> np.ndarray:
        return self.strings.letters(self.turns.shape[1])

    def _entering(self, circuit: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The strings that enter a circuit after the turns, their terms, and summed splits."""
        settings = np.flatnonzero(self.choices == circuit)
        entries = self.splits[settings].tocoo()
        turns, terms = self.turns[settings[entries.row]], entries.col
        letters = ONE_QUBIT_IMAGES[turns, self._letters[terms]] >> 1
        first, labels = distinct_rows(terms, letters)
        return letters[first], terms[first], np.bincount(labels, entries.data)


def distinct_rows(numbers: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of pairs of a number and a row: one of each kind, by number, and each pair's kind."""
    parts = numbers.astype(">u8")[:, None], np.ascontiguousarray(rows)
    keys = np.hstack([part.view(np.uint8) for part in parts])
    _, first, labels = np.unique(keys.view(f"V{keys.shape[1]}")[:, 0], True, True)
    return first, labels


def _layered(steps: np.ndarray, width: int) -> tuple[np.ndarray, Layers]:
    """The first Cliffords, and the rest of the steps, each as early as it can be."""
    most = np.count_nonzero(steps[:, 0] != ONE_QUBIT)
    gates, cliffords = np.zeros((most, width - 1), np.uint8), np.zeros((most + 1, width), np.uint8)
    layers = [0] * width
    for gate, q, clifford in steps.tolist():
        if gate == ONE_QUBIT:
            cliffords[layers[q], q] = FOLLOWED_BY[cliffords[layers[q], q], clifford]
        else:
            layers[q] = layers[q + 1] = max(layers[q : q + 2]) + 1
            gates[layers[q] - 1, q] = gate
    circuit = Layers(gates[: max(layers)].copy())
    circuit.cliffords[1:] = cliffords[1 : max(layers) + 1]
    return cliffords[0], circuit
