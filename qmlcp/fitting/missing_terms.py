"""Score tests for Pauli terms that a model may lack, all from one pass over the shots.

The slopes are those of the model's pure state. Any slopes that sum to zero over the outcomes give
a score of mean zero under the model, so leaving out the noise costs power and not validity.
"""

from collections.abc import Iterator
from itertools import product

import numpy as np

from qmlcp.fitting.likelihood import Likelihood, Point
from qmlcp.fitting.outcomes import misreadings
from qmlcp.fitting.shots import ShotBatch
from qmlcp.fitting.windows import MAX_NOISY_QUBITS
from qmlcp.records.subsystems import mask_of
from qmlcp.simulation import lindblad, unitary
from qmlcp.simulation.hamiltonians import Term
from qmlcp.simulation.quench import Quench
from qmlcp.simulation.sectors import sectors
from qmlcp.states.kernels import apply_local
from qmlcp.states.readout import rotations

_MAX_NODES = 32


def term_scores(likelihood: Likelihood, point: Point) -> dict[str, float]:
    """For each term on a qubit or a bond, and its sum along the chain, how much the shots want it.

    The value is |sum of g| / sqrt(sum of g^2) over the units' scores g, whose tail is no heavier
    than a normal one. Wide chains and records of few settings are not tested.
    """
    model, shots, size = likelihood.model, likelihood.shots, likelihood.model.num_qubits
    if size > MAX_NOISY_QUBITS or not shots.by_setting:
        return {}
    kinds = ["".join(letters) for k in (1, 2)[:size] for letters in product("XYZ", repeat=k)]
    terms = [
        Term(kind, tuple(range(first, first + len(kind))), 1.0)
        for kind in kinds
        for first in range(size - len(kind) + 1)
    ]
    quench = model.quench(point.values, range(size))
    scores = np.zeros((len(terms), shots.num_units))
    for time, vector, slopes in _slopes(quench, shots.times, terms):
        for batch, chances in zip(likelihood.batches[0], point.probabilities, strict=True):
            if time and batch.time == time:
                pulls = _pulls(batch, chances, vector, quench.shrink, shots.num_units)
                scores += 2 * (slopes.T @ pulls.conj().T).real / shots.times[-1]
    named = {term.label: row for term, row in zip(terms, scores, strict=True)}
    for kind in kinds:
        labels = [term.label for term in terms if term.paulis == kind]
        named[" + ".join(labels)] = np.sum([named[label] for label in labels], axis=0)
    # The 1 keeps a term with no effect from being judged by its rounding errors.
    return {label: float(abs(g.sum()) / np.sqrt(g @ g + 1)) for label, g in named.items()}


def _slopes(
    quench: Quench, times: np.ndarray, terms: list[Term]
) -> Iterator[tuple[float, np.ndarray, np.ndarray]]:
    """Each time, its state, and that state's slope (2^N, terms) in each term's coefficient.

    The slope is the integral of -i exp(-iH(t - s)) P psi(s), at Gauss-Legendre nodes.
    """
    members = sectors(quench.num_qubits, quench.exchange is not None)[0]
    blocks = list(zip(members, *lindblad.eigensystem(quench, np.float32), strict=True))
    sources, phases = _actions(terms, quench.num_qubits)
    sums = np.zeros(phases.shape, np.complex64)
    for start, end in zip([0.0, *times[:-1]], times, strict=True):
        count = min(int(2 * quench.chain.speed * (end - start)) + 2, _MAX_NODES)
        nodes, weights = np.polynomial.legendre.leggauss(count)
        moments = start + (end - start) * (nodes + 1) / 2
        *vectors, last = unitary.whole_vectors(quench, np.append(moments, end))
        for moment, weight, vector in zip(moments, weights, vectors, strict=True):
            pushed = phases * vector.astype(np.complex64)[sources]
            for states, energies, basis in blocks:
                factors = -0.5j * weight * (end - start) * np.exp(1j * energies * moment)
                sums[states] += factors[:, None] * (basis.conj().T @ pushed[states])
        slopes = np.empty_like(sums)
        for states, energies, basis in blocks:
            slopes[states] = basis @ (np.exp(-1j * energies * end)[:, None] * sums[states])
        yield end, last, slopes


def _actions(terms: list[Term], num_qubits: int) -> tuple[np.ndarray, np.ndarray]:
    """(2^N, terms) each: (P psi)[i] is ``phases[i] * psi[sources[i]]``."""

    def masks(letters: str) -> np.ndarray:
        factors = (zip(term.paulis, term.qubits, strict=True) for term in terms)
        return np.array([mask_of(q for letter, q in own if letter in letters) for own in factors])

    sources = np.arange(1 << num_qubits)[:, None] ^ masks("XY")
    quarters = np.bitwise_count(masks("Y")) + 2 * np.bitwise_count(sources & masks("YZ"))
    return sources, np.array([1, 1j, -1, -1j], np.complex64)[quarters % 4]


def _pulls(
    batch: ShotBatch, chances: np.ndarray, vector: np.ndarray, shrink: np.ndarray, num_units: int
) -> np.ndarray:
    """(units, 2^N): a change d of the state raises a unit's log-likelihood by 2 Re <pull|d>."""
    weights = np.zeros((len(vector), len(batch.axes)))
    weights[batch.outcomes, batch.settings] = batch.counts / chances
    apply_local(weights, misreadings(shrink))
    weights -= np.bincount(batch.settings, batch.counts)
    unitaries, pulls = rotations(batch.axes), np.zeros((num_units, len(vector)), complex)
    inverses = np.ascontiguousarray(unitaries.conj().swapaxes(2, 3))
    for unit, rows in batch.units:
        for setting in np.unique(batch.settings[rows]):
            column = vector[:, None].copy()
            apply_local(column, unitaries[setting])
            column[:, 0] *= weights[:, setting]
            apply_local(column, inverses[setting])
            pulls[unit] += column[:, 0]
    return pulls
