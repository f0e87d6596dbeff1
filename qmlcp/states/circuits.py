"""The state that a circuit prepares, seen through the light cones of the qubits asked about."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property

import numpy as np
import stim

from qmlcp.progress import PartDone, silent
from qmlcp.states import matrix_products, stabilizer
from qmlcp.states.deep_circuits import DeepCircuit
from qmlcp.states.dense import MixedState, VectorState
from qmlcp.states.limits import (
    MAX_BOND,
    MAX_ROTATED_QUBITS,
    MAX_TENSOR_QUBITS,
    MAX_VECTOR_QUBITS,
    NotExact,
)
from qmlcp.states.matrix_products import Sites, in_paulis
from qmlcp.states.mpo import MatrixProductOperator
from qmlcp.states.mps import MatrixProductState
from qmlcp.states.state import State
from qmlcp.states.steps import ZERO, GateBlock, Step, fused, is_unitary, last_blocks, light_cone
from qmlcp.states.views import chosen

# Up to this width nothing is faster than the dense state.
_DENSE_FIRST = 10
# Past that, a matrix product is tried first, for as long as its bond stays within this.
_MODEST_BOND = 32
# A certificate asks a wide target for a hundred purities, so each gets a fraction of a second.
_PURITY_WORK = 2**28
# In the units of `DeepCircuit.work`, what a gate costs on each entry of a tensor in `evolve`, and
# on a matrix product for each unit of its bond cubed.
_ENTRY_WORK, _BOND_WORK = 5, 50


class CircuitState(State):
    """What ``steps`` make of |0...0>, on the wires ``qubits``. Nothing is computed until asked.

    ``ancillas`` are other wires that are known to end in |0>, and so leave the state pure.

    Attributes:
        steps, wires: those that can affect ``qubits``, which are the first of the wires.
        unitary, entangles: whether all those steps are gates, and whether any joins two wires.
    """

    name = "a circuit"

    def __init__(
        self,
        steps: Sequence[Step],
        qubits: Sequence[int],
        report: PartDone = silent,
        *,
        ancillas: Sequence[int] = (),
    ) -> None:
        self.steps, self.wires = light_cone(steps, [*qubits, *ancillas])
        self.num_qubits = len(qubits)
        self.unitary = is_unitary(self.steps)
        self.entangles = any(len(step.qubits) > 1 for step in self.steps)
        self.pure = self.unitary and len(self.wires) == len(qubits) + len(ancillas)
        self._report = report
        self._sites: dict[tuple[int, ...], Sites] = {}

    @cached_property
    def tableau(self) -> stim.Tableau | None:
        if not self.pure or self.in_stim is None:
            return None
        tableau = self.in_stim.to_tableau()
        if len(tableau) == self.num_qubits:
            return tableau
        own = [string[: self.num_qubits] * string.sign for string in tableau.to_stabilizers()]
        return stim.Tableau.from_stabilizers(own, allow_redundant=True)

    @cached_property
    def chain(self) -> list[int]:
        return [k for k in self._order if k < self.num_qubits]

    def site_tensors(self, order: Sequence[int]) -> Sites:
        return self._own_sites(order, MAX_BOND)

    def reduced(self, qubits: Sequence[int]) -> np.ndarray:
        state = self._on(qubits).reduced(range(len(qubits)))
        whole = self.pure and len(qubits) == self.num_qubits
        return state if state.ndim == 2 or whole else np.outer(state, state.conj())

    def pauli_tensor(self, qubits: Sequence[int]) -> np.ndarray:
        return self._on(qubits).pauli_tensor(range(len(qubits)))

    def sample(self, axes: np.ndarray, num_shots: int, rng: np.random.Generator) -> np.ndarray:
        if (circuit := self.stim_for(axes)) is not None:
            return stabilizer.sample_clifford(circuit, axes, num_shots, rng)
        if (method := self.deep_method(len(axes), num_shots)) is not None:
            return self.deep.sample(method, axes, num_shots, rng)
        return self.held.sample(axes, num_shots, rng)

    def deep_method(self, num_settings: int, num_shots: int) -> str | None:
        """The method of ``DeepCircuit`` that draws these shots, if ``held`` would be slower."""
        if self.unitary or self.cheaply_held is not None:
            return None
        try:
            work = self.deep.work(num_settings, num_shots)
        except NotExact:
            return None
        method = min(work, key=work.__getitem__)
        if len(self.wires) > self.num_qubits and self._traced_work < work[method]:
            return None
        # A matrix product gets the bond that it can afford. A deep circuit soon outgrows that.
        bond = min(int((work[method] / _BOND_WORK / len(self.deep.blocks)) ** (1 / 3)), MAX_BOND)
        if bond > _MODEST_BOND and len(self.wires) > MAX_TENSOR_QUBITS:
            with suppress(NotExact):
                self._matrix_product(bond)
                return None
        return method

    @cached_property
    def deep(self) -> DeepCircuit:
        """The steps on the places of their wires, for ``deep_method``."""
        places = {wire: k for k, wire in enumerate(self.wires)}
        steps = [Step(action, tuple(map(places.__getitem__, on))) for action, on in self.steps]
        return DeepCircuit(steps, self._order)

    @cached_property
    def _traced_work(self) -> float:
        """That of ``evolve``, which may trace the other wires out before many are held at once."""
        blocks = fused(self.steps, self.wires, 4)
        widths = _widths(blocks, _leaving(blocks, self.wires[: self.num_qubits]))
        return _ENTRY_WORK * sum(4**w if w <= MAX_TENSOR_QUBITS else np.inf for w in widths)

    def stim_for(self, axes: np.ndarray) -> stim.Circuit | None:
        """``in_stim``, if it can measure along ``axes`` and is the fastest to do so."""
        suits = len(self.wires) > _DENSE_FIRST and stabilizer.along_paulis(axes)
        return self.in_stim if suits else None

    @cached_property
    def in_stim(self) -> stim.Circuit | None:
        """The steps on the places of their wires, if they are Clifford gates and Pauli noise."""
        index = {wire: k for k, wire in enumerate(self.wires)}
        with suppress(NotExact):
            return stim.Circuit(f"I {len(index) - 1}\n{stabilizer.stim_text(self.steps, index)}")
        return None

    @cached_property
    def held(self) -> State:
        """The whole state, dense or as a matrix product. Raises NotExact if neither holds it."""
        if self.cheaply_held is not None:
            return self.cheaply_held
        try:
            return self._dense()
        except NotExact as too_wide:
            try:
                return self._matrix_product(MAX_BOND)
            except NotExact as reason:
                raise NotExact(f"{too_wide}, and {reason}") from reason

    @cached_property
    def cheaply_held(self) -> State | None:
        """``held``, if it is narrow or of modest bond."""
        if len(self.wires) <= _DENSE_FIRST and self.entangles:
            return self._dense()
        with suppress(NotExact):
            return self._matrix_product(_MODEST_BOND)
        return None

    @cached_property
    def _whole(self) -> State | None:
        """A form that serves all parts for less than their light cones would cost."""
        if len(self.wires) > _DENSE_FIRST and self.unitary and self.in_stim is not None:
            return stabilizer.StabilizerState(self.tableau or self.in_stim.to_tableau())
        limit = MAX_VECTOR_QUBITS if self.unitary else MAX_TENSOR_QUBITS
        return self.held if len(self.wires) <= limit else self.cheaply_held

    @cached_property
    def _order(self) -> list[int]:
        """The places of all the wires, along the chain."""
        return [*map(self.wires.index, matrix_products.chain_order(self.steps, self.wires))]

    def _on(self, qubits: Sequence[int]) -> State:
        if self._whole is not None:
            return chosen(self._whole, qubits)
        part = CircuitState(self.steps, [self.wires[qubit] for qubit in qubits])
        # A wide cone costs about as much as the whole, which is then kept for the next.
        if 2 * len(part.wires) > len(self.wires) and self._held_if_possible is not None:
            return chosen(self.held, qubits)
        try:
            # Past the size of a vector that is quick to evolve, trace qubits out on the way.
            return part.cheaply_held or part._dense(mixed=len(part.wires) > MAX_ROTATED_QUBITS)
        except NotExact as reason:
            raise NotExact(
                f"these {len(qubits)} qubits of the circuit depend on {len(part.wires)}, which are "
                "too many to simulate; ask about fewer qubits, or ones that lie closer together"
            ) from reason

    @cached_property
    def _held_if_possible(self) -> State | None:
        with suppress(NotExact):
            return self.held
        return None

    def _purity(self, qubits: list[int]) -> float:
        if self._whole is not None:
            return self._whole.purity(qubits)
        return self._on(self._smaller_side(qubits)).purity()

    def _dense(self, mixed: bool = False) -> State:
        if self.pure:
            state = _evolved(self.steps, self.wires, self.wires, self._report, mixed)
        else:
            state = evolve(self.steps, self.wires[: self.num_qubits], self._report, mixed=mixed)
        if self.pure and isinstance(state, VectorState):
            return VectorState(state.vector[: 2**self.num_qubits])
        return chosen(state, range(self.num_qubits))

    def _matrix_product(self, max_bond: int) -> State:
        if self.unitary and not self.pure:
            order, sites = self._order, self._contracted(self._order, max_bond)
        else:
            order, sites = self.chain, self._own_sites(self.chain, max_bond)
        work = _PURITY_WORK if len(self.wires) > MAX_VECTOR_QUBITS else np.inf
        state = MatrixProductState(sites, work) if self.unitary else MatrixProductOperator(sites)
        return chosen(state, np.argsort(order)[: self.num_qubits].tolist())

    def _own_sites(self, order: Sequence[int], max_bond: int) -> Sites:
        everything, others = matrix_products.among(order, self._order)
        sites = self._contracted(everything, max_bond)
        return matrix_products.without(sites if self.pure else in_paulis(sites), others)

    def _contracted(self, order: list[int], max_bond: int) -> Sites:
        if (key := tuple(order)) not in self._sites:
            wires, size = [self.wires[k] for k in order], 2 if self.unitary else 4
            self._sites[key] = matrix_products.from_steps(
                self.steps, wires, size, max_bond, self._report
            )
        return self._sites[key]


def evolve(
    steps: Sequence[Step],
    measured: Sequence[int],
    report: PartDone = silent,
    *,
    mixed: bool = False,
) -> VectorState | MixedState:
    """The dense state of the ``measured`` wires, which in a vector have the others above them.

    A qubit joins the tensor at its first block, and in a mixed state an unmeasured one is traced
    out after its last. With ``mixed``, even a pure state is held as one, so that noise can follow.
    """
    return _evolved(*light_cone(steps, measured), measured, report, mixed)


def _evolved(
    steps: Sequence[Step],
    wires: Sequence[int],
    measured: Sequence[int],
    report: PartDone,
    mixed: bool,
) -> VectorState | MixedState:
    pure = not mixed and is_unitary(steps) and len(wires) <= MAX_VECTOR_QUBITS
    size = 2 if pure else 4
    blocks = fused(steps, measured, size)
    leaving = _leaving(blocks, wires if pure else measured)
    if not pure and max(_widths(blocks, leaving)) > MAX_TENSOR_QUBITS:
        raise NotExact(
            f"the circuit has more than {MAX_VECTOR_QUBITS} qubits "
            f"or more than {MAX_TENSOR_QUBITS} in a mixed state"
        )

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


def _leaving(blocks: list[GateBlock], kept: Sequence[int]) -> list[list[int]]:
    """For each block, the qubits that are neither ``kept`` nor needed after it."""
    last = last_blocks(blocks)
    return [[q for q in on if last[q] == i and q not in kept] for i, (_, on) in enumerate(blocks)]


def _widths(blocks: list[GateBlock], leaving: list[list[int]]) -> list[int]:
    """How many qubits are held after each block."""
    held, widths = set[int](), []
    for block, gone in zip(blocks, leaving, strict=True):
        held = held.union(block.qubits).difference(gone)
        widths.append(len(held))
    return widths
