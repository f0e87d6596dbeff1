"""Stabilizer states of any width, and Clifford steps with Pauli noise in Stim's language."""

from collections.abc import Sequence
from functools import cache, lru_cache, reduce

import numpy as np
import stim

from qmlcp.records import arrays
from qmlcp.states import paulis, readout
from qmlcp.states.dense import VectorState
from qmlcp.states.limits import MAX_MATRIX_QUBITS, MAX_VECTOR_QUBITS, NotExact, check_qubits
from qmlcp.states.state import State
from qmlcp.states.steps import Process, Step

TOLERANCE = 1e-9
# Whether two of I, X, Y, Z commute.
_SIGNS = np.array([[1, 1, 1, 1], [1, 1, -1, -1], [1, -1, 1, -1], [1, -1, -1, 1]])


class StabilizerState(State):
    """The state that a Clifford operation, given by its ``tableau``, makes from |0...0>."""

    name = "a stabilizer state"
    pure = True

    def __init__(self, tableau: stim.Tableau) -> None:
        self.num_qubits = len(tableau)
        self._tableau, self._inverse = tableau, tableau.inverse()
        # A string is a stabilizer, up to its sign, if at the start it flips no qubit.
        of_x, _, of_z, *_ = self._inverse.to_numpy(bit_packed=True)
        self._flips = [[int.from_bytes(row) for row in rows] for rows in (of_x, of_z)]

    @property
    def tableau(self) -> stim.Tableau:
        return self._tableau

    def reduced(self, qubits: Sequence[int]) -> np.ndarray:
        if len(qubits) < self.num_qubits:
            return paulis.density_matrix(self.pauli_tensor(qubits))
        check_qubits(self.num_qubits, MAX_VECTOR_QUBITS, "a state vector")
        vector = self._tableau.to_state_vector(endian="little").astype(complex)
        return VectorState(vector / np.linalg.norm(vector)).reduced(qubits)

    def pauli_tensor(self, qubits: Sequence[int]) -> np.ndarray:
        check_qubits(len(qubits), MAX_MATRIX_QUBITS, "a density matrix")
        group, tensor = [stim.PauliString(self.num_qubits)], np.zeros(4 ** len(qubits))
        for factors in self._subgroup(qubits):
            string = stim.PauliString(self.num_qubits)
            for k, qubit in enumerate(qubits):
                string[qubit] = "IXZY"[factors >> 2 * k & 3]
            string.sign = self._inverse(string).sign
            group += [member * string for member in group]
        for member in group:
            tensor[sum(member[qubit] << 2 * k for k, qubit in enumerate(qubits))] = member.sign.real
        return tensor

    def sample(self, axes: np.ndarray, num_shots: int, rng: np.random.Generator) -> np.ndarray:
        if not along_paulis(axes):
            return VectorState(self.reduced(range(self.num_qubits))).sample(axes, num_shots, rng)
        return sample_clifford(self._tableau.to_circuit(), axes, num_shots, rng)

    def _purity(self, qubits: list[int]) -> float:
        side = self._smaller_side(qubits)
        return 2.0 ** (len(self._subgroup(side)) - len(side))

    def _defining(self) -> list[np.ndarray]:
        return [
            np.array([*string, string.sign])
            for string in self._tableau.to_stabilizers(canonicalize=True)
        ]

    def _subgroup(self, qubits: Sequence[int]) -> list[int]:
        """A basis of the stabilizers on ``qubits``: bits 2k and 2k + 1 are X and Z on the k-th."""
        return null_space([rows[qubit] for qubit in qubits for rows in self._flips])


def null_space(rows: Sequence[int]) -> list[int]:
    """Independent sets of ``rows``, as bit masks, whose exclusive or is 0.

    >>> null_space([0b01, 0b10, 0b11])
    [7]
    """
    size, found = len(rows), []
    pivots: dict[int, int] = {}
    for place, bits in enumerate(rows):
        row = bits << size | 1 << place
        while row.bit_length() in pivots:
            row ^= pivots[row.bit_length()]
        if row >> size:
            pivots[row.bit_length()] = row
        else:
            found.append(row)
    return found


def clifford_tableau(gate: Process, tolerance: float = TOLERANCE) -> stim.Tableau | None:
    """That of a Clifford gate, or None. Stim alone would round any nearly Clifford matrix."""
    if abs(gate.transfer - gate.transfer.round()).max() > tolerance:
        return None
    return stim.Tableau.from_unitary_matrix(gate.unitary, endian="little")


def along_paulis(measurements: np.ndarray) -> bool:
    """Whether every qubit is measured along X, Y or Z, however noisily."""
    return bool(np.sort(abs(readout.bias_and_axes(measurements)[1]))[..., 1].max() < TOLERANCE)


def sample_clifford(
    circuit: stim.Circuit, measurements: np.ndarray, num_shots: int, rng: np.random.Generator
) -> np.ndarray:
    """``State.sample`` for the first qubits of ``circuit``, and measurements ``along_paulis``."""
    bias, axes = readout.bias_and_axes(measurements)
    qubits, parts = np.arange(axes.shape[1]).astype(str).astype(object), []
    signed = np.where(axes.sum(axis=2) < 0, "!" + qubits, qubits)
    for letters, targets in zip(abs(axes).argmax(axis=2), signed, strict=True):
        lines = ["H", *qubits[letters == 0], "\nH_YZ", *qubits[letters == 1], "\nM", *targets]
        parts.append(shots_of(circuit, " ".join(lines), num_shots, rng))
    words = np.concatenate(parts)
    readout.misread(words, bias, axes, rng)
    return words


def sample_in_frames(
    circuit: stim.Circuit,
    ideal: State,
    measurements: np.ndarray,
    num_shots: int,
    rng: np.random.Generator,
) -> np.ndarray:
    """``sample_clifford`` along any axes, given the ``ideal`` state of the circuit without noise.

    The errors of a shot add up to one Pauli string. It turns that shot's axes instead of the state.
    """
    bias, axes = readout.bias_and_axes(measurements)
    directions, parts = np.where(axes.any(axis=2, keepdims=True), axes, 1.0), []
    directions /= np.linalg.norm(directions, axis=2, keepdims=True)
    for batch in arrays.slices(len(axes), 3 * num_shots * ideal.num_qubits):
        each = np.repeat(directions[batch], num_shots, axis=0)
        errors = stim.FlipSimulator(
            batch_size=len(each),
            disable_stabilizer_randomization=True,
            seed=int(rng.integers(2**63)),
        )
        errors.do(circuit)
        found = errors.to_numpy(transpose=True, output_xs=True, output_zs=True)
        x, z = (flips[:, : ideal.num_qubits] for flips in found[:2])
        parts.append(ideal.sample(np.where(np.stack([z, x ^ z, x], axis=2), -each, each), 1, rng))
    words = np.concatenate(parts)
    readout.misread(words, bias, axes, rng)
    return words


def shots_of(
    circuit: stim.Circuit, ending: str, num_shots: int, rng: np.random.Generator
) -> np.ndarray:
    """Packed outcomes of ``circuit`` followed by the text ``ending``, which measures."""
    sampler = (circuit + stim.Circuit(ending)).compile_sampler(seed=int(rng.integers(2**63)))
    return arrays.words_from_bytes(sampler.sample(num_shots, bit_packed=True))


def stim_text(steps: Sequence[Step], index: dict[int, int]) -> str:
    """``steps`` as Stim reads them. ``index`` numbers the qubits, and gains those it lacks."""
    lines = []
    for process, qubits in steps:
        assert isinstance(process, Process)
        targets = [str(index.setdefault(qubit, len(index))) for qubit in qubits]
        lines += [" ".join([name, *(targets[k] for k in on)]) for name, on in _translated(process)]
    return "\n".join(lines)


@lru_cache(maxsize=4096)
def _translated(process: Process) -> list[tuple[str, Sequence[int]]]:
    """Stim instructions, each with the positions of its targets among the step's qubits."""
    transfer = process.transfer
    num_qubits = paulis.count_qubits(transfer) // 2
    if process.unitary is not None:
        if (tableau := clifford_tableau(process)) is None:
            raise NotExact("a gate is not Clifford")
        if name := _named_gates().get(str(tableau)):
            return [(name, range(num_qubits))]
        return [(g.name, [t.value for t in g.targets_copy()]) for g in tableau.to_circuit()]
    if process.resets:
        return [("R", [0])]
    diagonal = transfer.diagonal()
    if num_qubits > 2 or abs(transfer - np.diag(diagonal)).max() > TOLERANCE:
        raise NotExact("the noise is not a mixture of Paulis on one or two qubits")
    chances = (reduce(np.kron, [_SIGNS] * num_qubits) @ diagonal / len(diagonal)).clip(0, 1)
    # Stim lists the Paulis with its first target as the highest digit.
    name = f"PAULI_CHANNEL_{num_qubits}({', '.join(f'{p:.12g}' for p in chances[1:])})"
    return [(name, range(num_qubits)[::-1])]


@cache
def _named_gates() -> dict[str, str]:
    return {
        str(gate.tableau): name
        for name, gate in stim.gate_data().items()
        if gate.is_unitary and not gate.takes_pauli_targets
    }
