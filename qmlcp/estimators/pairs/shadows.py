"""Unbiased estimates of Tr(rho_A sigma_A) from the Pauli tensors of distinct batches."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from qmlcp.estimators import kernels
from qmlcp.estimators.checks.screening import Screened, shot_batches
from qmlcp.estimators.pooling import PooledBases
from qmlcp.estimators.readout import Spins, spin_matrices
from qmlcp.records import LocalSettings, Record

MAX_SHADOW_QUBITS = 10


class Batches:
    """A record in ``number`` independent batches: of its shots if it is pooled, or its settings."""

    def __init__(self, screened: Screened, number: int) -> None:
        self._screened, self._number = screened, number
        self._pools: dict[Sequence[int], PooledBases] = {}

    def tensors(self, qubits: tuple[int, ...], spins: Spins) -> np.ndarray:
        """(batches, 4^k): each batch's unbiased estimate of the state, as a Pauli tensor."""
        if self._screened.pooled:
            return self.pool(qubits).batch_tensors(self.dealt, self._number, spins)
        return np.array([mean_shadow(part, qubits, spins) for part in self._parts])

    def shots_per_string(self, qubits: tuple[int, ...]) -> np.ndarray | None:
        """(4^k,): how many shots measure each string, or None unless the record is pooled."""
        return self.pool(qubits).counts if self._screened.pooled else None

    def pool(self, qubits: tuple[int, ...]) -> PooledBases:
        """The pooled shots of ``qubits``. The last ones asked for are kept."""
        if qubits not in self._pools:
            self._pools = {qubits: PooledBases(self._screened.record, qubits)}
        return self._pools[qubits]

    @cached_property
    def dealt(self) -> np.ndarray:
        """The batch of each shot of a pooled record."""
        return shot_batches(self._screened.record, self._number)

    @cached_property
    def _parts(self) -> list[Record]:
        return self._screened.batches(self._number)


def mean_shadow(record: Record, qubits: Sequence[int], spins: Spins) -> np.ndarray:
    """(4^k,): the mean classical shadow of random settings, as a Pauli tensor."""
    assert isinstance(record.settings, LocalSettings)
    tensor, outcomes = np.zeros(4 ** len(qubits)), kernels.gather(record.words, np.array(qubits))
    axes, matrices = record.settings.axes_on(qubits), spin_matrices(spins, qubits)
    kernels.add_shadows(outcomes, record.offsets, axes, matrices, tensor)
    return tensor / len(record)


def within(tensors: np.ndarray, mask: int) -> np.ndarray:
    """The entries of Pauli tensors (..., 4^k) that belong to the qubits of ``mask``."""
    width, lead = tensors.shape[-1].bit_length() // 2, tensors.shape[:-1]
    index: tuple = (..., *(slice(4 if mask >> q & 1 else 1) for q in reversed(range(width))))
    return tensors.reshape(*lead, *[4] * width)[index].reshape(*lead, -1)


def shadow_grams(a: np.ndarray, b: np.ndarray, served: Sequence[int]) -> np.ndarray:
    """(batches, batches, masks): the overlaps of two stacks of Pauli tensors."""
    grams = [within(a, mask) @ within(b, mask).T / 2 ** mask.bit_count() for mask in served]
    return np.stack(grams, axis=-1)
