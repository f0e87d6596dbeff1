"""From gates to a ``CliffordForm``, by moving all the others to before the Clifford gates.

There a gate is a sum of Pauli strings. If one flips a qubit that is still in |0>, gates controlled
by that qubit, which leave the state alone, confine the string to it. The qubit then joins the core.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import lru_cache, reduce
from itertools import product

import numpy as np
import stim

from qmlcp.records import PAULIS
from qmlcp.states.clifford_form import CliffordForm
from qmlcp.states.limits import NotExact
from qmlcp.states.pauli_chains import PauliChain
from qmlcp.states.stabilizer import clifford_tableau
from qmlcp.states.steps import Process

MAX_CORE_QUBITS = 16

_MAX_GATE_QUBITS, _MAX_OTHER_GATES = 4, 256

# Admits angles that were printed to five digits. The fidelity changes by its square.
_TOLERANCE = 2e-5

_TOO_MANY = "too many gates are not Clifford gates"

_CONTROLLED = [stim.Tableau.from_named_gate(name) for name in ("II", "CX", "CY", "CZ")]


def circuit_form(
    gates: Iterable[tuple[np.ndarray, Sequence[int]]], num_qubits: int, *, framed: bool
) -> CliffordForm:
    """The state that unitaries make from |0...0>. The last on each qubit may form the frame.

    Raises:
        NotExact: if the core would be too large.
    """
    state = _Tracked(num_qubits)
    waiting: list[list[np.ndarray]] = [[] for _ in range(num_qubits)]
    for matrix, qubits in gates:
        if len(qubits) == 1:
            waiting[qubits[0]].append(matrix)
            continue
        for qubit in qubits:
            state.apply_all(waiting[qubit], qubit)
            waiting[qubit] = []
        state.apply(matrix, qubits)
    frame = {}
    for qubit, matrices in enumerate(waiting):
        if framed and _inverse_clifford(_product(matrices)) is None:
            frame[qubit] = _product(matrices)
        else:
            state.apply_all(matrices, qubit)
    layer = np.array([frame.get(qubit, PAULIS[0]) for qubit in range(num_qubits)])
    return state.form(layer if frame else None)


def with_inputs(clifford: stim.Tableau, order: Sequence[int]) -> stim.Tableau:
    """The operation that moves qubit k to ``order[k]``, and then applies ``clifford``."""
    xs, zs = [*map(clifford.x_output, order)], [*map(clifford.z_output, order)]
    return stim.Tableau.from_conjugated_generators(xs=xs, zs=zs)


class _Tracked:
    """C (core x |0...0>), where C^dagger is ``inverse`` and axis k of the core is ``sites[k]``."""

    def __init__(self, num_qubits: int) -> None:
        self.inverse, self.core = stim.Tableau(num_qubits), np.ones((), complex)
        self.sites: list[int] = []
        self.num_other_gates = 0

    def apply_all(self, matrices: list[np.ndarray], qubit: int) -> None:
        """Gates on one qubit, which may be a Clifford gate only together."""
        together = _product(matrices)
        for matrix in matrices if _inverse_clifford(together) is None else [together]:
            self.apply(matrix, [qubit])

    def apply(self, matrix: np.ndarray, qubits: Sequence[int]) -> None:
        """Any unitary, in Qiskit's order."""
        if len(qubits) > _MAX_GATE_QUBITS:
            raise NotExact(f"a gate acts on more than {_MAX_GATE_QUBITS} qubits")
        if (undone := _inverse_clifford(matrix)) is not None:
            return self.inverse.prepend(undone, qubits)
        self.num_other_gates += 1
        if self.num_other_gates > _MAX_OTHER_GATES:
            raise NotExact(_TOO_MANY)
        terms = []
        for letters in product(range(4), repeat=len(qubits)):
            weight = np.vdot(reduce(np.kron, PAULIS[[*letters[::-1]]]), matrix) / len(matrix)
            if abs(weight) > 1e-12:
                string = stim.PauliString(len(self.inverse))
                for qubit, letter in zip(qubits, letters, strict=True):
                    string[qubit] = letter
                self._confine(self.inverse(string))
                terms.append((weight, string))
        self.core = np.sum([w * self._image(self.inverse(string)) for w, string in terms], axis=0)

    def _confine(self, string: stim.PauliString) -> None:
        fresh = next((q for q in string.pauli_indices("XY") if q not in self.sites), None)
        if fresh is None:
            return
        if len(self.sites) == MAX_CORE_QUBITS:
            raise NotExact(_TOO_MANY)
        for qubit in set(string.pauli_indices()) - {fresh}:
            self.inverse.append(_CONTROLLED[string[qubit]], [fresh, qubit])
        self.sites.append(fresh)
        self.core = np.multiply.outer(self.core, [1, 0])

    def _image(self, string: stim.PauliString) -> np.ndarray:
        """A string that has only I and Z outside the core, applied to the core."""
        image = string.sign * self.core
        for axis, qubit in enumerate(self.sites):
            if string[qubit]:
                image = np.moveaxis(np.tensordot(PAULIS[string[qubit]], image, (1, axis)), 0, axis)
        return image

    def form(self, frame: np.ndarray | None) -> CliffordForm:
        """The state so far, behind ``frame``."""
        order = [*self.sites, *(q for q in range(len(self.inverse)) if q not in self.sites)]
        clifford = with_inputs(self.inverse.inverse(), order)
        return CliffordForm(clifford, PauliChain.of_vector(np.ravel(self.core.T)), frame)


def _product(matrices: list[np.ndarray]) -> np.ndarray:
    return reduce(np.matmul, matrices[::-1], PAULIS[0])


def _inverse_clifford(matrix: np.ndarray) -> stim.Tableau | None:
    """The inverse of a unitary, if that is a Clifford gate."""
    return _inverse_of_bytes(np.asarray(matrix, complex).tobytes(), len(matrix))


@lru_cache(1024)
def _inverse_of_bytes(data: bytes, size: int) -> stim.Tableau | None:
    gate = Process(np.frombuffer(data, complex).reshape(size, size))
    tableau = clifford_tableau(gate, _TOLERANCE)
    return None if tableau is None else tableau.inverse()
