"""Reduced density matrices, and the p3-PPT test of entanglement, from batches of shadows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from qmlcp.errors import InputError
from qmlcp.estimators.calibration import Calibration, Spins, readout_errors
from qmlcp.estimators.draws import require_record
from qmlcp.estimators.experiment import SHADOWS_METHOD, Experiment
from qmlcp.estimators.intervals import Tails, estimate
from qmlcp.estimators.products import batch_shadows
from qmlcp.estimators.spread import Sample, Spread, jackknife
from qmlcp.records import Estimate, Record, Subsystem, subsystem_qubits
from qmlcp.records.subsystems import disjoint_masks, qubits_of
from qmlcp.states import paulis

MAX_QUBITS = 8


@dataclass(frozen=True)
class MatrixEstimate:
    """A complex matrix, as estimates of its real and imaginary parts."""

    real: Estimate
    imag: Estimate

    @property
    def value(self) -> np.ndarray:
        """The complex matrix."""
        return self.real.value + 1j * self.imag.value

    @property
    def stderr(self) -> np.ndarray:
        """The root-mean-square distance of each entry from the truth."""
        return np.hypot(self.real.stderr, self.imag.stderr)


def density_matrix(
    record: Record, subsystem: Subsystem = None, *, calibration: Calibration = None
) -> MatrixEstimate:
    """The mean classical shadow on up to 8 qubits; ``subsystem[j]`` is bit j of the index.

    It is unbiased, Hermitian and of trace 1, and so it may have negative eigenvalues.

    >>> density_matrix(Record.from_paulis([[0], [1], [0]], [[0], [0], [2]])).value.real
    array([[1., 0.],
           [0., 0.]])
    """
    qubits = subsystem_qubits(subsystem, require_record(record).num_qubits)
    run = _experiment(record, qubits, calibration, "a density matrix")

    def entries(batches: Sequence[Record], spins: Spins) -> np.ndarray:
        matrices = [paulis.density_matrix(t) for t in batch_shadows(batches, spins, qubits)]
        return np.array(matrices).reshape(len(batches), -1).view(float)

    spins = run.readouts[0].spins
    sample = Sample.of_mean(entries(run.draws[0].batches(), spins), entries([run.record], spins)[0])
    errors = readout_errors(lambda spins: entries([run.record], spins)[0], *run.readouts)
    spread = sample.with_errors(errors).spread()
    tails = Tails(**run.rare_settings())
    reasons = run.reasons(spread.value, tails.stderr(spread), tails)
    result = estimate(spread, tails, run.method(SHADOWS_METHOD), reasons)
    index = np.arange(len(spread.value)).reshape(1 << len(qubits), -1, 2)
    return MatrixEstimate(result[index[..., 0]], result[index[..., 1]])


def ppt_violation(
    record: Record, first: Subsystem, second: Subsystem, *, calibration: Calibration = None
) -> Estimate:
    """Unbiased p2^2 - p3, where p_n = Tr[(rho_AB^T_A)^n] and AB has up to 8 qubits.

    It is at most 0 for every state with a positive partial transpose, so an interval that lies
    above 0 shows that A and B are entangled. A Bell pair gives 3/4.
    """
    a, b = disjoint_masks(first, second, require_record(record).num_qubits)
    qubits = qubits_of(a, b)
    run = _experiment(record, qubits, calibration, "the p3-PPT test")
    batches = run.draws[0].batches()
    if len(batches) < 5:
        raise InputError("the p3-PPT test needs at least 5 settings, or 5 shots in each of all 3^N")
    # Transposing a qubit turns Y into -Y.
    signs: np.ndarray = np.ones(1)
    for qubit in qubits:
        signs = np.kron([1, 1, -1 if a >> qubit & 1 else 1, 1], signs)

    def violations(spins: Spins) -> np.ndarray:
        tensors = batch_shadows(batches, spins, qubits) * signs
        return _violations(np.array([paulis.density_matrix(t) for t in tensors]))

    values = violations(run.readouts[0].spins)
    errors = readout_errors(lambda spins: violations(spins)[0], *run.readouts)
    spread = Sample(values[0], (jackknife(values[1:]), *errors), values[:0]).spread()
    # The value is convex in p2, so a sample that finds p2 too low also finds too small an error.
    third = spread.third[:1] + 3 * spread.variance[0] * spread.variance[1]
    spread = Spread(spread.value[:1], spread.variance[:1], third, np.min(spread.dof))
    tails = Tails(**run.rare_settings())
    reasons = run.reasons(spread.value, tails.stderr(spread), tails)
    return estimate(spread, tails, run.method(SHADOWS_METHOD), reasons)[0]


def _experiment(
    record: Record, qubits: Sequence[int], calibration: Calibration, purpose: str
) -> Experiment:
    if len(qubits) > MAX_QUBITS:
        raise InputError(
            f"{purpose} is limited to {MAX_QUBITS} qubits, got {len(qubits)}; name a smaller "
            "subsystem"
        )
    return Experiment.of([record], [sum(1 << q for q in qubits)], None, calibration, purpose)


def _violations(shadows: np.ndarray) -> np.ndarray:
    """Rows of (p2^2 - p3, p2) over distinct batches: from all, then without each in turn."""
    count = len(shadows)

    def traces(stack: np.ndarray, matrix: np.ndarray) -> np.ndarray:
        return np.einsum("...ab,...ba->...", stack, matrix).real

    squares, total = shadows @ shadows, shadows.sum(axis=0)
    # The sum over triples of distinct batches that begin with each batch.
    rest = total @ total - squares.sum(axis=0)
    triples = traces(shadows, rest) - 2 * traces(squares, total) + 2 * traces(squares, shadows)
    flat = shadows.reshape(count, -1).view(float)
    gram = flat @ flat.T
    np.fill_diagonal(gram, 0)
    # The same for pairs of pairs: take out those that share one batch or both.
    sums = gram.sum(axis=1)
    quadruples = sums * sums.sum() - 2 * sums**2 - 2 * gram @ sums + 2 * (gram**2).sum(axis=1)
    n = np.append(count, np.full(count, count - 1.0))
    p3 = (triples.sum() - 3 * np.append(0, triples)) / (n * (n - 1) * (n - 2))
    p2_squared = (quadruples.sum() - 4 * np.append(0, quadruples)) / (n * (n - 1) * (n - 2))
    p2 = (sums.sum() - 2 * np.append(0, sums)) / (n * (n - 1))
    return np.column_stack([p2_squared / (n - 3) - p3, p2])
