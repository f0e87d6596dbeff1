"""Reduced density matrices, and the p3-PPT test of entanglement, from batches of shadows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from qmlcp.errors import InputError
from qmlcp.estimators.pairs.experiment import POOLED_METHOD, SHADOWS_METHOD, Experiment
from qmlcp.estimators.pairs.shadows import mean_shadow
from qmlcp.estimators.readout import Calibration, Spins
from qmlcp.estimators.uncertainty.intervals import estimate
from qmlcp.estimators.uncertainty.resampling import Moments, Sample, jackknife
from qmlcp.estimators.uncertainty.resolution import missing_from_tensor
from qmlcp.progress import task
from qmlcp.records import Estimate, Record, Subsystem, subsystem_qubits
from qmlcp.records.record import require_record
from qmlcp.records.subsystems import disjoint_masks, mask_of, qubits_of
from qmlcp.states import paulis

MAX_TOMOGRAPHY_QUBITS = 8


@dataclass(frozen=True)
class MatrixEstimate:
    """A complex matrix, as estimates of its real and imaginary parts."""

    real: Estimate[np.ndarray]
    imag: Estimate[np.ndarray]

    @property
    def value(self) -> np.ndarray:
        """The complex matrix."""
        return self.real.value + 1j * self.imag.value

    @property
    def stderr(self) -> np.ndarray:
        """The root-mean-square distance of each entry from the truth."""
        return np.hypot(self.real.stderr, self.imag.stderr)


@task("Estimating the density matrix")
def density_matrix(
    record: Record, subsystem: Subsystem = None, *, calibration: Calibration = None
) -> MatrixEstimate:
    """The state of up to 8 qubits, by linear inversion; ``subsystem[j]`` is bit j of the index.

    It is unbiased, Hermitian and of trace 1, and so it may have negative eigenvalues.

    >>> bases = [[0], [0], [1], [1], [2]]
    >>> density_matrix(Record.from_paulis([[0], [1], [0], [1], [0]], bases)).value.real.round(6)
    array([[1., 0.],
           [0., 0.]])
    """
    qubits = subsystem_qubits(subsystem, require_record(record).num_qubits)
    run = _experiment(record, qubits, calibration, "a density matrix")
    (batches,) = run.batches

    def entries(tensors: np.ndarray) -> np.ndarray:
        matrices = [paulis.density_matrix(tensor) for tensor in tensors]
        return np.array(matrices).reshape(len(tensors), -1).view(float)

    def value(spins: Spins) -> np.ndarray:
        if run.pooled:
            return entries(batches.tensors(qubits, spins).mean(axis=0)[None])[0]
        return entries(mean_shadow(run.record, qubits, spins)[None])[0]

    spins = run.corrections[0].spins
    sample = Sample.of_mean(entries(batches.tensors(qubits, spins)), value(spins))
    sample = sample.inflated(run.screened[0].error_scale)
    result = _estimate(run, sample.with_errors(run.measurement_errors(value)).moments())
    if (unseen := _unseen(run, qubits, 1)) is not None:
        slack = _entry_bounds(unseen)
        reason = missing_from_tensor(unseen, qubits, record.num_qubits)
        reasons = np.where(slack > 2 * result.stderr, reason, result.reasons)
        result = result.replace(reason=reasons, slack=(slack, slack))
    result = run.vetted(result)
    index = np.arange(len(result.value)).reshape(1 << len(qubits), -1, 2)
    return MatrixEstimate(result[index[..., 0]], result[index[..., 1]])


@task("Testing for entanglement")
def ppt_violation(
    record: Record, first: Subsystem, second: Subsystem, *, calibration: Calibration = None
) -> Estimate[float]:
    """Unbiased p2^2 - p3, where p_n = Tr[(rho_AB^T_A)^n] and AB has up to 8 qubits.

    It is at most 0 for every state with a positive partial transpose, so an interval that lies
    above 0 shows that A and B are entangled. A Bell pair gives 3/4.
    """
    a, b = disjoint_masks(first, second, require_record(record).num_qubits)
    qubits = qubits_of(a, b)
    run = _experiment(record, qubits, calibration, "the p3-PPT test")
    if run.num_batches < 5:
        raise InputError("the p3-PPT test needs at least 5 settings, or 5 shots in Pauli bases")
    # Transposing a qubit turns Y into -Y.
    signs: np.ndarray = np.ones(1)
    for qubit in qubits:
        signs = np.kron([1, 1, -1 if a >> qubit & 1 else 1, 1], signs)

    def violations(spins: Spins) -> np.ndarray:
        tensors = run.batches[0].tensors(qubits, spins) * signs
        return _violations(np.array([paulis.density_matrix(t) for t in tensors]))

    values = violations(run.corrections[0].spins)
    errors = run.measurement_errors(lambda spins: violations(spins)[0])
    own = run.screened[0].error_scale * jackknife(values[1:])
    both = Sample(values[0], (own, *errors), values[:0]).moments()
    # The value is convex in p2, so a sample that finds p2 too low also finds too small an error.
    third = both.third[:1] + 3 * both.variance[0] * both.variance[1]
    result = _estimate(run, Moments(both.value[:1], both.variance[:1], third, np.min(both.dof)))[0]
    if (unseen := _unseen(run, qubits, 3)) is not None:
        result = result.discredited(missing_from_tensor(unseen, qubits, record.num_qubits))
    return run.vetted(result)


def _estimate(run: Experiment, moments: Moments) -> Estimate[np.ndarray]:
    tails = run.setting_tails()
    reasons = run.reasons(moments.value, tails.stderr(moments), tails)
    method = run.method(POOLED_METHOD if run.pooled else SHADOWS_METHOD)
    return estimate(moments, tails, method, reasons)


def _unseen(run: Experiment, qubits: tuple[int, ...], least: int) -> np.ndarray | None:
    """(4^k,): the strings that have fewer than ``least`` shots, or None if there are none."""
    counts = run.batches[0].shots_per_string(qubits)
    return None if counts is None or counts.min() >= least else counts < least


def _entry_bounds(unseen: np.ndarray) -> np.ndarray:
    """The most that the strings can add to the real and imaginary part of each entry, flat."""
    width = len(unseen).bit_length() // 2
    digits = np.flatnonzero(unseen)[:, None] >> 2 * np.arange(width) & 3
    # A string joins the rows and columns that differ in its Xs and Ys; an odd Y makes it imaginary.
    flipped = (digits % 3 > 0) @ (1 << np.arange(width))
    counts = np.bincount(2 * flipped + (digits == 2).sum(axis=1) % 2, minlength=2 << width)
    index = np.arange(1 << width)
    return counts.reshape(-1, 2)[index[:, None] ^ index].ravel() / len(index)


def _experiment(
    record: Record, qubits: Sequence[int], calibration: Calibration, purpose: str
) -> Experiment:
    if len(qubits) > MAX_TOMOGRAPHY_QUBITS:
        raise InputError(
            f"{purpose} is limited to {MAX_TOMOGRAPHY_QUBITS} qubits, got {len(qubits)}; "
            "name a smaller subsystem"
        )
    run = Experiment.of([record], [mask_of(qubits)], None, calibration, purpose)
    return replace(run, across=True)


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
