"""The state that a circuit prepares, seen through the light cones of the qubits asked about."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property

import numpy as np
import stim

from qmlcp.states import stabilizer
from qmlcp.states.dense import MixedState, VectorState
from qmlcp.states.limits import MAX_TENSOR_QUBITS, MAX_VECTOR_QUBITS, NotExact
from qmlcp.states.state import State
from qmlcp.states.steps import Block, Step, fused, is_unitary, last_blocks, light_cone
from qmlcp.states.views import chosen

Report = Callable[[float], object]
"""Called with the fraction of the work that is done."""

ZERO = {2: np.array([1, 0], complex), 4: np.array([1.0, 0, 0, 1])}

# Up to this width nothing is faster than the dense state.
_DENSE_FIRST = 10


def _quiet(part: float) -> None: ...


class CircuitState(State):
    """What ``steps`` make of |0...0>, on the wires ``qubits``. Nothing is computed until asked.

    Attributes:
        steps, wires: those that can affect ``qubits``, which are the first of the wires.
    """

    def __init__(
        self, steps: Sequence[Step], qubits: Sequence[int], report: Report = _quiet
    ) -> None:
        self.steps, self.wires = light_cone(steps, qubits)
        self.num_qubits = len(qubits)
        self.unitary = is_unitary(self.steps)
        self.pure = self.unitary and len(self.wires) == len(qubits)
        self._report = report

    def reduced(self, qubits: Sequence[int]) -> np.ndarray:
        state = self._on(qubits).reduced(range(len(qubits)))
        whole = self.pure and len(qubits) == self.num_qubits
        return state if state.ndim == 2 or whole else np.outer(state, state.conj())

    def pauli_tensor(self, qubits: Sequence[int]) -> np.ndarray:
        return self._on(qubits).pauli_tensor(range(len(qubits)))

    def sample(self, axes: np.ndarray, num_shots: int, rng: np.random.Generator) -> np.ndarray:
        if (circuit := self.in_stim) is not None and stabilizer.along_paulis(axes):
            return stabilizer.sample_clifford(circuit, axes, num_shots, rng)
        return chosen(self.held, range(self.num_qubits)).sample(axes, num_shots, rng)

    @cached_property
    def held(self) -> State:
        """The state in a form that any setting can measure, with its own qubits first."""
        return evolve(self.steps, self.wires[: self.num_qubits], self._report)

    @cached_property
    def in_stim(self) -> stim.Circuit | None:
        """The steps in Stim, if they are Clifford gates and Pauli noise, and too wide to hold."""
        with suppress(NotExact):
            if len(self.wires) > _DENSE_FIRST:
                index = {wire: i for i, wire in enumerate(self.wires)}
                last = f"I {len(index) - 1}\n"
                return stim.Circuit(last + stabilizer.stim_text(self.steps, index))
        return None

    @cached_property
    def _whole(self) -> State | None:
        """A form that serves all parts for less than their light cones would cost."""
        if self.unitary and self.in_stim is not None:
            return stabilizer.StabilizerState(self.in_stim.to_tableau())
        limit = MAX_VECTOR_QUBITS if self.unitary else MAX_TENSOR_QUBITS
        return self.held if len(self.wires) <= limit else None

    def _on(self, qubits: Sequence[int]) -> State:
        if self._whole is not None:
            return chosen(self._whole, qubits)
        part = CircuitState(self.steps, [self.wires[qubit] for qubit in qubits])
        return chosen(part.held, range(len(qubits)))

    def _purity(self, qubits: list[int]) -> float:
        return self._on(self._smaller_side(qubits)).purity()


def evolve(
    steps: Sequence[Step], measured: Sequence[int], report: Report = _quiet, *, mixed: bool = False
) -> VectorState | MixedState:
    """The dense state of the ``measured`` wires, which in a vector have the others above them.

    A qubit joins the tensor at its first block, and in a mixed state an unmeasured one is traced
    out after its last. With ``mixed``, even a pure state is held as one, so that noise can follow.
    """
    steps, wires = light_cone(steps, measured)
    pure = not mixed and is_unitary(steps) and len(wires) <= MAX_VECTOR_QUBITS
    size = 2 if pure else 4
    blocks = fused(steps, measured, size)
    last = last_blocks(blocks)
    leaving = [
        [] if pure else [q for q in block.qubits if last[q] == i and q not in measured]
        for i, block in enumerate(blocks)
    ]
    if not pure:
        _check_width(blocks, leaving)

    # The qubits of the tensor's axes. A block's qubits move to the front, and stay there.
    tensor: np.ndarray = np.ones(())
    order: list[int] = []
    for i, (matrix, qubits) in enumerate(blocks):
        front = list(reversed(qubits))
        present = [qubit for qubit in front if qubit in order]
        columns = matrix.reshape(-1, *[size] * len(qubits))
        for axis in reversed(range(len(front))):
            if front[axis] not in order:
                columns = np.tensordot(columns, ZERO[size], (1 + axis, 0))
        # Tracing a qubit out keeps the entries in which it has the identity.
        rows = columns.reshape(*[size] * len(qubits), -1)
        rows = rows[tuple(0 if qubit in leaving[i] else slice(None) for qubit in front)]
        rest = [qubit for qubit in order if qubit not in present]
        tensor = tensor.transpose([order.index(qubit) for qubit in present + rest])
        tensor = tensor.reshape(size ** len(present), -1)
        order = [qubit for qubit in front if qubit not in leaving[i]] + rest
        tensor = (rows.reshape(-1, len(tensor)) @ tensor).reshape([size] * len(order))
        report((i + 1) / len(blocks))
    wanted = [qubit for qubit in order if qubit not in measured] + list(reversed(measured))
    array = tensor.transpose([order.index(qubit) for qubit in wanted]).ravel()
    return VectorState(array) if pure else MixedState(array)


def _check_width(blocks: list[Block], leaving: list[list[int]]) -> None:
    held: set[int] = set()
    for block, gone in zip(blocks, leaving, strict=True):
        held = held.union(block.qubits).difference(gone)
        if len(held) > MAX_TENSOR_QUBITS:
            raise NotExact(
                f"the circuit has more than {MAX_VECTOR_QUBITS} qubits, "
                f"or more than {MAX_TENSOR_QUBITS} in a mixed state"
            )
