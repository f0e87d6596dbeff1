"""Where a state goes wrong: an error for each qubit, and the bounds on the fidelity they give."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from statistics import NormalDist
from typing import TYPE_CHECKING

import numpy as np

from qmlcp.errors import InputError
from qmlcp.estimators.assumptions import Assumptions, granted
from qmlcp.estimators.observables.expectations import expectation
from qmlcp.estimators.pairs.experiment import SHADOWS_METHOD, Experiment
from qmlcp.estimators.readout import Calibration, calibration_record
from qmlcp.estimators.uncertainty.bounds import between
from qmlcp.estimators.uncertainty.intervals import Tails, estimate
from qmlcp.estimators.uncertainty.resampling import Sample
from qmlcp.estimators.uncertainty.resolution import MAX_STDERR, rounded_up, too_few
from qmlcp.estimators.wide.centred_shadows import LocalOperators
from qmlcp.estimators.wide.windows import has_cheap_parts, local_tensor
from qmlcp.progress import task
from qmlcp.records import Estimate, LocalSettings, Record, Settings
from qmlcp.records.record import require_record
from qmlcp.records.settings import AXIS_CHANGES
from qmlcp.records.subsystems import subsystem_masks
from qmlcp.states.limits import NotExact
from qmlcp.states.memo import per_state
from qmlcp.states.parents import ParentTerm, gates_of, parent_terms
from qmlcp.states.state import State
from qmlcp.states.steps import Process, Step
from qmlcp.states.targets import target_for

if TYPE_CHECKING:
    from qmlcp.states.targets import StateLike

BOUNDS_METHOD = "bounds from local errors"

# Under Haar settings, a string on more qubits needs millions of shots.
_MAX_HAAR_QUBITS = 8

_AXIS_TOLERANCE = 1e-5

_TOO_DEEP = "its light cone holds too many Pauli strings; local errors need a shallower circuit"
_TOO_WIDE = (
    f"its light cone spans more than {_MAX_HAAR_QUBITS} qubits, which is too many for Haar "
    "settings; measure Pauli bases that are chosen for it"
)


@task("Estimating local errors")
def local_errors(
    record: Record, circuit: StateLike, *, calibration: Calibration = None, assume: Assumptions = ()
) -> Estimate[np.ndarray]:
    """For each qubit q, the chance e_q that it would read 1 if the circuit U were undone perfectly.

    That is e_q = (1 - <U Z_q U^dagger>) / 2, which needs only the light cone of q, on any geometry.
    An error in a gate raises e_q for the qubits whose light cones hold that gate. Whatever the
    noise, 1 - sum of e_q <= F <= 1 - max of e_q.

    The settings may be random, chosen Pauli bases, or those of ``schedule(circuit)``. The options
    are those of ``purities``.

    >>> from qiskit import QuantumCircuit
    >>> record = Record.from_paulis([[[0, 1], [0, 0], [0, 0], [0, 0]]], [["Z", "Z"]])
    >>> local_errors(record, QuantumCircuit(2)).value.tolist()
    [0.0, 0.25]
    """
    target = target_for(circuit, require_record(record))
    found = error_map(record, target, granted(calibration, assume))
    if found is None:
        raise InputError(
            "local errors need the circuit that prepares the state from |0...0>, made of gates on "
            "a few qubits each, with no noise or reset, and on the measured qubits alone; give a "
            "routed circuit as it was before transpiling"
        )
    return found.errors


@dataclass(frozen=True)
class ErrorMap:
    """A record's local errors.

    Attributes:
        errors: (qubits,), and ``total`` their sum.
        terms: the operator behind each.
    """

    errors: Estimate[np.ndarray]
    total: Estimate[float]
    terms: Sequence[ParentTerm]

    @property
    def bounds(self) -> Estimate[float]:
        """The fidelity, as far as the errors bound it: the union bound, and the worst qubit."""
        total, errors = self.total, self.errors
        # What was not measured counts against the lower bound, and not against the upper one.
        most, least = total.limits[1], errors.limits[0]
        worst = int(np.argmax(least - 2 * errors.stderr))
        lower = Estimate(1 - most, total.stderr, "", bounds=partial(_one_minus, total))
        ceiling = partial(_ceiling, errors)
        upper = Estimate(1 - least[worst], errors.stderr[worst], "", bounds=ceiling)
        method = f"{BOUNDS_METHOD}, {errors.methods[0]}"
        return between(lower, upper, method, "the errors of its qubits give only bounds")

    def suspect(self, level: float) -> tuple[int, ...] | None:
        """The qubit, or the gate's qubits, that best explain any clear excess over the median.

        It is a matched filter: a place's pattern is the share of each operator that passes it.
        """
        known = np.flatnonzero(self.errors.resolved).tolist()
        places = sorted({qubits for q in known for qubits in self.terms[q].exposure})
        if not places:
            return None
        patterns = np.array([[self.terms[q].exposure.get(g, 0) for q in known] for g in places])
        # A fault in a qubit's own gates may raise its error alone.
        places, patterns = places + [(q,) for q in known], np.r_[patterns, np.eye(len(known))]
        values, stderrs = self.errors.value[known], self.errors.stderr[known]
        excess = patterns @ (values - np.median(values))
        best = np.argmax(excess / np.linalg.norm(patterns, axis=1))
        # The errors of a pattern share their shots, so their noise may add up in full.
        limit = NormalDist().inv_cdf(1 - (1 - level) / len(places)) * patterns[best] @ stderrs
        return places[best] if excess[best] > limit / 2**0.5 else None


def error_map(record: Record, target: State, calibration: Calibration) -> ErrorMap | None:
    """The local errors, or None unless a unitary circuit on the record's qubits is the target."""
    return record.derived(_error_map, target, calibration_record(calibration, record))


def error_operators(record: Record, target: State) -> list[LocalOperators]:
    """The operator of each qubit's error, as Haar settings measure it."""
    found = error_map(record, target, None)
    assert found is not None
    return [*_operators(target, found.terms)]


def _error_map(record: Record, target: State, calibration: Record | None) -> ErrorMap | None:
    settings, size = record.local_settings("local_errors"), record.num_qubits
    frames = None if settings is None else _frames(settings)
    if (terms := _terms(target, None if frames is None else frames.tobytes())) is None:
        return None
    causes = [_TOO_DEEP if term.dropped else _TOO_WIDE for term in terms]
    if settings is not None and frames is not None:
        found = _from_bases(
            record.replace(unitaries=_in_frames(settings, frames)), terms, calibration
        )
    elif settings is not None and settings.codes is not None:
        found = _from_bases(record, terms, calibration)
    else:
        terms = [term.narrowed(_MAX_HAAR_QUBITS) for term in terms]
        found = _from_shadows(record, target, terms, calibration)
    missed = np.array([term.dropped / 2 for term in terms])
    missed, causes = np.r_[missed, missed.sum()], [*causes, "some of the errors are unresolved"]
    reasons = np.where(missed > 2 * found.stderr, causes, found.reasons)
    slack = found.slack / 2 + missed
    found = found.replace(reason=reasons, slack=(slack, slack))
    return ErrorMap(found[:size], found[size], terms)


def _from_bases(
    record: Record, terms: Sequence[ParentTerm], calibration: Calibration
) -> Estimate[np.ndarray]:
    """The errors and then their sum, with each string the mean of the shots that measure it."""
    from qiskit.quantum_info import PauliList, SparsePauliOp

    operators = []
    for term in terms:
        letters = np.zeros((1 + len(term.strings), record.num_qubits), np.uint8)
        letters[1:, list(term.qubits)] = term.letters(term.qubits)
        strings = PauliList.from_symplectic(letters > 1, letters % 3 > 0)
        operators.append(SparsePauliOp(strings, np.array([-1, *term.strings.values()]) / -2))
    return expectation(record, [*operators, SparsePauliOp.sum(operators)], calibration=calibration)


def _from_shadows(
    record: Record, target: State, terms: Sequence[ParentTerm], calibration: Calibration
) -> Estimate[np.ndarray]:
    """The errors and then their sum, from Haar settings."""
    supports = [term.qubits or (q,) for q, term in enumerate(terms)]
    masks = subsystem_masks([*supports, None], record.num_qubits)
    run = Experiment.of([record], masks, None, calibration, "local_errors")
    each = Sample.joined(*(operator.sample(run) for operator in _operators(target, terms)))
    moments = Sample.joined(each, each @ np.ones((len(terms), 1))).moments()
    reasons = np.full(len(masks), "", object)
    for q in np.flatnonzero(moments.variance[:-1] > MAX_STDERR**2):
        needed = float(rounded_up(len(record) * np.minimum(moments.variance[q], 1e6) / 0.02**2))
        reasons[q] = too_few(len(supports[q]), False, needed, 0.02)
    method = run.method(SHADOWS_METHOD, with_theory=True)
    return run.vetted(estimate(moments, Tails(floor=2 / record.total_shots), method, reasons))


def _operators(target: State, terms: Sequence[ParentTerm]) -> Iterator[LocalOperators]:
    """Each qubit's error as an operator."""
    for q, term in enumerate(terms):
        qubits = term.qubits or (q,)
        coefficients = np.eye(1, 4 ** len(qubits))[0] / 2
        places = term.letters(qubits) @ 4 ** np.arange(len(qubits))
        coefficients[places] = np.array([*term.strings.values()]) / -2
        operator = {2 ** len(qubits) - 1: coefficients}
        yield LocalOperators(qubits, _guess(target, qubits, coefficients), operator)


def _guess(target: State, qubits: tuple[int, ...], error: np.ndarray) -> np.ndarray:
    """The target's Pauli tensor, or failing that the even mixture of all states without the error.

    A guess only lowers the variance.
    """
    with suppress(NotExact):
        if has_cheap_parts(target):
            return local_tensor(target, qubits)
    return np.r_[1, -2 * error[1:]]


@per_state
def _terms(target: State, frames: bytes | None) -> list[ParentTerm] | None:
    """``frames`` are those of ``_frames``, along whose axes the letters are then counted."""
    if (steps := gates_of(target)) is None:
        return None
    if frames is not None:
        transfers = np.tile(np.eye(4), (target.num_qubits, 1, 1))
        transfers[:, 1:, 1:] = np.frombuffer(frames).reshape(-1, 3, 3)
        steps = [*steps, *(Step(Process(None, each), (q,)) for q, each in enumerate(transfers))]
    try:
        return parent_terms(steps, target.num_qubits)
    except NotExact:
        return None


def _frames(settings: LocalSettings) -> np.ndarray | None:
    """(qubits, 3, 3): if the settings are Pauli bases behind one-qubit gates, each one's axes."""
    if settings.codes is not None or settings.drawn:
        return None
    axes, qubits = settings.axes, np.arange(settings.shape[1])
    first = axes[0]
    # The coordinate axes stand in where a qubit is measured along one axis only.
    others = np.concatenate([axes, np.cross(first, np.eye(3)[abs(first).argmin(axis=1)])[None]])
    second = others[(abs((others * first).sum(axis=2)) < 0.5).argmax(axis=0), qubits]
    second /= np.linalg.norm(second, axis=1, keepdims=True)
    frames = np.stack([first, second, np.cross(first, second)], axis=1)
    along = np.sort(abs(np.einsum("qap,sqp->sqa", frames, axes)), axis=2)
    return frames if along[..., 1].max() < _AXIS_TOLERANCE else None


def _in_frames(settings: LocalSettings, frames: np.ndarray) -> LocalSettings:
    along = np.einsum("qap,sqp->sqa", frames, settings.axes)
    codes = abs(along).argmax(axis=2) + 3 * (along.sum(axis=2) < 0)
    return Settings.from_unitaries(AXIS_CHANGES[codes])


def _one_minus(total: Estimate[float], level: float) -> tuple[float, float]:
    low, high = total.interval(level)
    return 1 - high, 1 - low


def _ceiling(errors: Estimate[np.ndarray], level: float) -> tuple[float, float]:
    """The qubits share the risk that one of them looks too bad, by Bonferroni's rule."""
    return 0.0, 1 - max(errors.interval(1 - (1 - level) / len(errors.value))[0].max(), 0)
