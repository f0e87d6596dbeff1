"""Whether one state fits all settings: those that share a Pauli string must agree on it."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from qmlcp.estimators.kernels import parity_means
from qmlcp.records import LocalSettings, Record, arrays
from qmlcp.records.subsystems import qubits_of

FALSE_ALARMS = 1e-3
"""How often the shots of one state are said not to fit it."""

MIN_SHOTS = 8
"""A setting with fewer shots says too little of its own mean."""

# Up to this width every string is tested, and beyond it those of one qubit or two neighbours.
_ALL_STRINGS = 5


class Disagreement(NamedTuple):
    """Pearson's chi-square of the settings' mean product of the spins on ``qubits``.

    Attributes:
        worst: the largest ``scale`` among its Pauli strings that fail the test on their own. A
            state that varies moves only the strings that are not 0, so the others dilute a misfit.
    """

    qubits: tuple[int, ...]
    chi_square: float
    dof: int
    worst: float = 1.0

    @property
    def scale(self) -> float:
        """Birge's ratio: how many times shot noise the settings scatter."""
        return (self.chi_square / self.dof) ** 0.5


def misfits(record: Record) -> list[Disagreement]:
    """The sets of qubits on which the settings disagree beyond shot noise, the worst first."""
    from scipy.special import chdtrc

    rows = np.flatnonzero(record.shots >= MIN_SHOTS)
    settings, size = record.settings, record.num_qubits
    if not isinstance(settings, LocalSettings) or len(rows) < 2:
        return []
    supports = neighbourhoods(size)
    if settings.codes is not None:
        every = size <= _ALL_STRINGS
        supports = [*map(qubits_of, range(1, 1 << size))] if every else [*supports, (*range(size),)]
    shots, found, level = record.shots[rows], [], FALSE_ALARMS / len(supports)
    for qubits in supports:
        means = spin_products(record, qubits, record.offsets)[rows]
        fitted, rank, strings = _fit(settings, qubits, rows, means, shots)
        terms, dof = pearson_terms(means, fitted, shots), len(rows) - rank
        if dof and chdtrc(dof, terms.sum()) < level:
            squares, dofs = np.bincount(strings, terms), np.maximum(np.bincount(strings) - 1, 1)
            failing = chdtrc(dofs, squares) < level / len(dofs)
            worst = np.sqrt(np.max(squares / dofs, where=failing, initial=1))
            found.append(Disagreement(qubits, float(terms.sum()), dof, float(worst)))
    return sorted(found, key=lambda misfit: -misfit.scale)


def pearson_terms(means: np.ndarray, fitted: np.ndarray, shots: np.ndarray) -> np.ndarray:
    """Each setting's part of the chi-square of its mean product of spins."""
    # Cochran's rule: a chi-square needs the rarer outcome to be expected five times.
    return shots * (means - fitted) ** 2 / np.maximum(1 - fitted**2, np.minimum(20 / shots, 1))


def error_scale(found: Iterable[Disagreement], qubits: Sequence[int]) -> float:
    """The factor on the shot-noise errors of a quantity on ``qubits``: 1, or the worst misfit's."""
    touched = [misfit for misfit in found if not set(misfit.qubits).isdisjoint(qubits)]
    return max((max(misfit.scale, misfit.worst) for misfit in touched), default=1.0)


def neighbourhoods(num_qubits: int) -> list[tuple[int, ...]]:
    """Each qubit, then each pair of neighbours."""
    return [(q,) for q in range(num_qubits)] + [(q, q + 1) for q in range(num_qubits - 1)]


def spin_products(record: Record, qubits: Sequence[int], edges: np.ndarray) -> np.ndarray:
    """The mean product of the raw spins of ``qubits``, over the shots between ``edges``."""
    mask = np.isin(np.arange(record.num_qubits), qubits)
    # A record's own offsets are read-only, which would compile the kernel a second time.
    return parity_means(record.words, edges.copy(), arrays.pack(mask[None])[0])


def axis_products(axes: np.ndarray) -> np.ndarray:
    """(settings, d^k): all products of one component from each of k vectors (settings, k, d)."""
    products = np.ones((len(axes), 1))
    for axis in axes.swapaxes(0, 1):
        products = (products[:, :, None] * axis[:, None]).reshape(len(axes), -1)
    return products


def fitted_means(axes: np.ndarray, means: np.ndarray, shots: np.ndarray) -> tuple[np.ndarray, int]:
    """The mean spin products of the state that fits best, and its number of parameters."""
    # The constant beside each axis takes up a lopsided readout.
    terms = axis_products(np.insert(axes, 0, 1, axis=2))
    weighted = terms.T * shots
    solution, _, rank, _ = np.linalg.lstsq(weighted @ terms, weighted @ means)
    return terms @ solution, int(rank)


def _fit(
    settings: LocalSettings,
    qubits: Sequence[int],
    rows: np.ndarray,
    means: np.ndarray,
    shots: np.ndarray,
) -> tuple[np.ndarray, int, np.ndarray]:
    """The means of the state that fits best, its number of parameters, and each row's string."""
    if settings.codes is not None:
        codes = np.ascontiguousarray(settings.codes[rows][:, qubits])
        labels = np.unique(codes.view(f"V{len(qubits)}")[:, 0], return_inverse=True)[1]
        pooled = np.bincount(labels, shots * means) / np.bincount(labels, shots)
        return pooled[labels], len(pooled), labels
    return *fitted_means(settings.axes_on(qubits, rows), means, shots), np.zeros(len(rows), int)
