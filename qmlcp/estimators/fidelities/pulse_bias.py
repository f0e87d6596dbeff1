"""How much of a fidelity is due to measuring pulses that are off, however slightly.

Each function gives the first-order bias of an uncorrected estimate ``found`` on ``qubits``, or None
unless the settings show it.
"""

from collections.abc import Sequence

import numpy as np

from qmlcp.estimators.checks import pulse_errors
from qmlcp.estimators.checks.consistency import spin_products
from qmlcp.estimators.checks.screening import Screened, screen
from qmlcp.estimators.entropies import purity
from qmlcp.estimators.fidelities.overlaps import compared
from qmlcp.estimators.fidelities.to_target import TargetShadows
from qmlcp.estimators.pairs.experiment import SHADOWS_METHOD, Experiment
from qmlcp.estimators.wide.error_maps import BOUNDS_METHOD, error_operators
from qmlcp.records import Estimate, Record
from qmlcp.records.subsystems import mask_of
from qmlcp.states.state import State
from qmlcp.states.targets import PURE

# The share by which a qubit's pulses may be off, if it is too disordered to tell.
_PRIOR = 0.05


def target_bias(
    record: Record, target: State, qubits: Sequence[int], found: Estimate[float]
) -> Estimate[float] | None:
    """That of the fidelity or F_max to a target. For bounds it is that of the lower one."""
    run = Experiment.of([record], [mask_of(qubits)], None, None)
    if (screened := run.screened[0]).overrotation is None:
        return None
    if BOUNDS_METHOD in found.method:
        return _bound_bias(screened, target)
    if not found.method.startswith(SHADOWS_METHOD):
        return _bias([(screened, found.value * _bloch_slopes(screened))])
    slopes, exact = TargetShadows(run, target).pulse_slopes(), target.purities([qubits])[0]
    own = 0 if exact > PURE else purity(record, qubits).value
    # A purity's bias is twice the overlap's, so dividing by it turns the sign.
    return _bias([(screened, slopes / (exact if exact >= own else -own))])


def pair_bias(
    a: Record, b: Record, qubits: Sequence[int], found: Estimate[float]
) -> Estimate[float] | None:
    """That of F_max between two records. The purer one's pulses lower it, as they divide it."""
    both = [screen(record, sorted(qubits)) for record in (a, b)]
    if any(each.overrotation is None for each in both):
        return None
    run, purities = compared([a, b], qubits), [purity(record, qubits).value for record in (a, b)]
    if run.across:
        slopes = found.value * _bloch_slopes(both[0])
    else:
        axes = run.screened[0].settings.axes_on(sorted(qubits))
        slopes = pulse_errors.slopes(run.rows([(0, 1)], [None] * 2)[:, 0], axes) / max(purities)
    sign = 1 if purities[0] < purities[1] else -1
    return _bias([(both[0], sign * slopes), (both[1], -sign * slopes)])


def _bound_bias(screened: Screened, target: State) -> Estimate[float]:
    """From the fitted pulses, or from the bound's own strings where those tell more."""
    operators, slopes = error_operators(screened.source, target), np.zeros(len(screened.qubits))
    for each in operators:
        slopes[list(each.qubits)] -= each.pulse_slopes()
    rows = -np.sum([each.pulse_bias(screened.record)[:, 0] for each in operators], axis=0)
    direct = Estimate(rows.mean(), rows.std(ddof=1) / len(rows) ** 0.5, pulse_errors.METHOD)
    return min(_bias([(screened, slopes)], np.inf), direct, key=lambda each: each.stderr)


def _bias(parts: Sequence[tuple[Screened, np.ndarray]], prior: float = _PRIOR) -> Estimate[float]:
    """From the derivatives by the pulses of each record's qubits."""
    value = variance = 0.0
    for screened, slopes in parts:
        assert screened.overrotation is not None
        fitted = screened.overrotation[list(screened.qubits)]
        trust = 1 / (1 + (fitted.stderr / prior) ** 2)
        value += slopes @ (trust * fitted.value)
        variance += slopes**2 @ (trust * fitted.stderr**2)
    return Estimate(value, variance**0.5, pulse_errors.METHOD)


def _bloch_slopes(screened: Screened) -> np.ndarray:
    """Near a pure state, the logarithm of an overlap feels the pulses through its Bloch vectors."""
    record, axes = screened.record, screened.settings.axes_on(screened.qubits)
    spins = [spin_products(record, [qubit], record.offsets) for qubit in screened.qubits]
    vectors = 3 * np.einsum("qs,sqp->qp", spins, axes) / len(axes)
    return vectors**2 @ pulse_errors.GAINS / 2
