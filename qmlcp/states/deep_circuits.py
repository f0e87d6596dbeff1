"""Shots of a noisy circuit that is too deep for a matrix product, by the cheaper of two methods.

Both are exact. A density matrix costs 4^N for each gate, however many shots there are.
Trajectories cost 2^N for each gate and each shot, less what shots with the same errors share.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from qmlcp.progress import PartDone, silent
from qmlcp.states import sampler
from qmlcp.states.limits import MAX_SAMPLED_TENSOR_QUBITS, MAX_VECTOR_QUBITS, NotExact
from qmlcp.states.steps import RESET, GateBlock, Step, fused, kron
from qmlcp.states.tiles import TiledGates
from qmlcp.states.trajectories import Trajectories

TENSOR, TRAJECTORIES = "density matrix", "trajectories"

# Work is counted in gates on one amplitude. These are the measured costs of the other things: of a
# gate and of a setting on one entry of a tensor, and of a look at a trajectory, whose second part
# is Python's.
_GATE, _SETTING = 1.3, 0.1
_LOOK, _LOOK_OVERHEAD = 10, 150_000


class DeepCircuit:
    """``steps`` from |0...0> on the wires 0, 1, ..., which lie along ``chain``.

    Raises:
        NotExact: if there are too few or too many wires, or a gate acts on more than two.
    """

    def __init__(self, steps: Sequence[Step], chain: Sequence[int]) -> None:
        if not 5 <= len(chain) <= MAX_VECTOR_QUBITS:
            raise NotExact(f"a deep circuit takes 5 to {MAX_VECTOR_QUBITS} qubits")
        self._chain = chain
        self._tensor: np.ndarray | None = None
        self.blocks = [_on_two(block) for block in fused(steps, chain, 4)]

    def work(self, num_settings: int, num_shots: int) -> dict[str, float]:
        """What each method that fits in memory would cost."""
        size, total = 2.0 ** len(self._chain), num_settings * num_shots
        gates, looks = self._trajectories.expected_work(total)
        work = {TRAJECTORIES: size * (gates + total) + (size * _LOOK + _LOOK_OVERHEAD) * looks}
        if len(self._chain) <= MAX_SAMPLED_TENSOR_QUBITS:
            work[TENSOR] = size**2 * (_GATE * len(self.blocks) + _SETTING * num_settings)
        return work

    def sample(
        self,
        method: str,
        axes: np.ndarray,
        num_shots: int,
        rng: np.random.Generator,
        report: PartDone = silent,
    ) -> np.ndarray:
        """``State.sample`` for the first wires."""
        if method == TRAJECTORIES:
            return self._trajectories.sample(axes, num_shots, rng, report)
        if self._tensor is None:
            self._tensor = self._evolved(report)
        return sampler.sample_tensor(self._tensor[: 4 ** axes.shape[1]], axes, num_shots, rng)

    @cached_property
    def _trajectories(self) -> Trajectories:
        return Trajectories(self.blocks, self._chain)

    def _evolved(self, report: PartDone) -> np.ndarray:
        """The tensor starts fully mixed, and so mostly zero. A qubit's first gate resets it."""
        gates = TiledGates([block.qubits for block in self.blocks], self._chain, 4)
        waiting, matrices = dict.fromkeys(self._chain, RESET), []
        for matrix, qubits in (self.blocks[i] for i in gates.order):
            matrices.append(matrix @ kron(*(waiting.pop(q, np.eye(4)) for q in reversed(qubits))))
        # Rounding errors in place of zeros would multiply to subnormal numbers, which are slow.
        tensor, rounded = gates.blank(), np.round(matrices, 12).astype(np.float32)
        for start, stop in gates.groups:
            gates.apply(tensor, rounded, start, stop)
            report(0.9 * stop / len(rounded))
        return tensor


def _on_two(block: GateBlock) -> GateBlock:
    matrix, qubits = block
    if len(qubits) > 2:
        raise NotExact("a gate acts on more than two qubits")
    return (
        block if qubits[1:] else GateBlock(kron(np.eye(4), matrix), (qubits[0], int(not qubits[0])))
    )
