"""Records from outside a model's family, on which the guard is trained and scored."""

from collections.abc import Callable, Sequence
from functools import reduce

import numpy as np
from qiskit.circuit.library import CZGate
from qiskit.quantum_info import SparsePauliOp, Statevector, random_statevector, random_unitary
from scipy.sparse.linalg import expm_multiply

from qmlcp.errors import InputError
from qmlcp.models.certifier import kernels, sampling
from qmlcp.models.certifier.features import Batch
from qmlcp.models.certifier.recipe import ForeignKind
from qmlcp.records import Settings
from qmlcp.simulation import HeisenbergChain, evolve
from qmlcp.states.sampler import sample

MAX_FOREIGN_QUBITS = 14
"""Kinds that are states, rather than spoiled records, are simulated up to this size."""


class Foreigners:
    """Makes foreign records: from ``num_states`` measured states of a kind, or from a batch."""

    def __init__(
        self,
        kinds: Sequence[ForeignKind],
        num_qubits: int,
        size: tuple[int, int],
        num_states: int,
        seed: int,
    ) -> None:
        rng = np.random.default_rng(seed)
        self._measured = {}
        for kind in kinds:
            if kind not in _STATES:
                continue
            if num_qubits > MAX_FOREIGN_QUBITS:
                raise InputError(f"foreign kind {kind!r} is limited to {MAX_FOREIGN_QUBITS} qubits")
            ensembles = rng.choice(["cue", "pauli"], num_states)
            axes = [Settings.draw(name, size[0], num_qubits, rng).axes for name in ensembles]
            words = [sample(_STATES[kind](num_qubits, rng), a, size[1], rng) for a in axes]
            outcomes = np.array(words, np.uint16).reshape(-1, *size)
            self._measured[kind] = outcomes, np.array(axes, np.float32)

    def like(self, batch: Batch, kind: ForeignKind, rng: np.random.Generator) -> Batch:
        """A batch of the same size as ``batch``, whose records have their unitaries."""
        outcomes, shots, axes = batch
        count, num_settings, num_qubits, _ = axes.shape
        if kind == "shuffled qubits":
            orders = rng.random((count, num_qubits)).argsort()
            outcomes, axes = sampling.reordered(outcomes, axes, orders)
        elif kind == "uniform bits":
            # Half are uniform; the rest are only far noisier than any working device.
            outcomes, errors = outcomes.copy(), rng.uniform(0.15, 0.85, (count, 1, 1)).clip(max=0.5)
            sampling.misread(outcomes, np.tile(errors, (1, num_qubits, 2)), rng)
        elif kind == "wrong unitaries":
            axes = Settings.draw("cue", count * num_settings, num_qubits, rng).axes
            axes = axes.astype(np.float32).reshape(batch.axes.shape)
        else:
            stored, axes = self._measured[kind]
            rows = rng.integers(len(stored), size=(count,))
            settings = rng.random((count, stored.shape[1])).argsort()[:, :num_settings].copy()
            outcomes = kernels.draw_shots(stored, rows, settings, outcomes.shape[2], rng)
            axes = axes[rows[:, None], settings]
            errors = rng.uniform(0, 0.03, (count, 1, 1))
            sampling.misread(outcomes, np.tile(errors, (1, num_qubits, 2)), rng)
        return Batch(outcomes, shots, axes)


def possible_kinds(kinds: Sequence[ForeignKind], num_qubits: int) -> list[ForeignKind]:
    """Those of ``kinds`` that can be made at this size."""
    return [kind for kind in kinds if kind not in _STATES or num_qubits <= MAX_FOREIGN_QUBITS]


def _product(num_qubits: int, rng: np.random.Generator) -> np.ndarray:
    """A random basis state, all qubits along one axis, or each along its own."""
    spins = [random_statevector(2, rng).data for _ in range(num_qubits)]
    basis = list(np.eye(2, dtype=complex)[rng.integers(2, size=num_qubits)])
    return reduce(np.kron, (basis, spins[:1] * num_qubits, spins)[rng.integers(3)])


def _random_circuit(num_qubits: int, rng: np.random.Generator) -> np.ndarray:
    state = Statevector.from_int(0, 2**num_qubits)
    for layer in range(rng.integers(1, 9)):
        for qubit in range(layer % 2, num_qubits - 1, 2):
            state = state.evolve(random_unitary(4, rng), [qubit, qubit + 1])
    return state.data


def _heisenberg(num_qubits: int, rng: np.random.Generator) -> np.ndarray:
    chain = HeisenbergChain(rng.uniform(0.8, 1.2, num_qubits - 1))
    return evolve(chain, [rng.uniform(1, 5)])[0].to_qiskit().data


def _ising(num_qubits: int, rng: np.random.Generator) -> np.ndarray:
    """A long-range XX coupling in a weak transverse field, from the Neel state."""
    alpha, field = rng.uniform(0.5, 2), rng.uniform(0, 1)
    terms = [("XX", [i, j], (i - j) ** -alpha) for i in range(num_qubits) for j in range(i)]
    terms += [("Z", [i], field) for i in range(num_qubits)]
    matrix = SparsePauliOp.from_sparse_list(terms, num_qubits).to_matrix(sparse=True)
    neel = Statevector.from_label(("01" * num_qubits)[-num_qubits:]).data
    return expm_multiply(-1j * rng.uniform(0.4, 2) * matrix, neel)


def _ghz(num_qubits: int, rng: np.random.Generator) -> np.ndarray:
    state = np.zeros(2**num_qubits, complex)
    state[[0, -1]] = np.exp([0, 2j * np.pi * rng.random()]) / np.sqrt(2)
    return state


def _graph(num_qubits: int, rng: np.random.Generator) -> np.ndarray:
    state, density = Statevector.from_label("+" * num_qubits), rng.uniform(0, 0.5)
    for i in range(num_qubits):
        for j in range(i):
            if i == j + 1 or rng.random() < density:
                state = state.evolve(CZGate(), [i, j])
    return state.data


_STATES: dict[str, Callable[[int, np.random.Generator], np.ndarray]] = {
    "product state": _product,
    "random circuit": _random_circuit,
    "Heisenberg quench": _heisenberg,
    "Ising quench": _ising,
    "GHZ state": _ghz,
    "graph state": _graph,
}
