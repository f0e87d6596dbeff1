"""How much of a fidelity is due to measuring pulses that are off, however slightly."""

from collections.abc import Sequence

import numpy as np

from qmlcp.estimators.checks.consistency import spin_products
from qmlcp.estimators.checks.pulse_errors import GAINS
from qmlcp.estimators.fidelities.to_target import TargetShadows
from qmlcp.estimators.pairs.experiment import SHADOWS_METHOD, Experiment
from qmlcp.records import Estimate, Record
from qmlcp.records.subsystems import mask_of
from qmlcp.states.state import State
from qmlcp.states.targets import PURE

# The share by which pulses may be off, where no qubit or pair is ordered enough to tell.
_PRIOR = 0.1


def pulse_bias(
    record: Record, target: State, qubits: Sequence[int], found: Estimate[float]
) -> Estimate[float] | None:
    """The first-order bias of ``found``, the record's uncorrected fidelity or F_max to the target.

    It is None unless the settings show the error that the pulses of ``qubits`` have in common.
    """
    run = Experiment.of([record], [mask_of(qubits)], None, None)
    if (fitted := run.screened[0].overrotation) is None:
        return None
    if found.method.startswith(SHADOWS_METHOD):
        slope = TargetShadows(run, target).pulse_slopes().sum()
    else:
        # Near a pure state, the overlap feels the pulses only through the qubits' Bloch vectors.
        spins = [spin_products(run.record, [qubit], run.record.offsets) for qubit in qubits]
        axes = run.screened[0].settings.axes_on(qubits)
        vectors = 3 * np.einsum("qs,sqp->qp", spins, axes) / len(axes)
        slope = np.clip(found.limits[1], 0, 1) * (vectors**2 @ GAINS).sum() / 2
    trust = 1 / (1 + (fitted.stderr[-1] / _PRIOR) ** 2)
    bias, stderr = slope * trust * fitted.value[-1], abs(slope) * trust**0.5 * fitted.stderr[-1]
    if (purity := target.purities([qubits])[0]) > PURE:
        return Estimate(bias, stderr, fitted.method)
    # F_max may be divided by the record's own purity, whose bias is twice as large.
    return Estimate(0.0, stderr / purity, fitted.method, slack=(abs(bias) / purity,) * 2)
