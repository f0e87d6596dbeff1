"""The domain guard: reasons to withhold a prediction. Each function returns one, or ""."""

import numpy as np

from qmlcp.errors import InputError
from qmlcp.estimators.checks.randomness import DOUBT, bias
from qmlcp.estimators.checks.screening import screen
from qmlcp.models.certifier.scope import Scope
from qmlcp.records import Estimate, LocalSettings, Record

# The chance that a right prediction is taken for a contradicted one, shared among the prefixes.
_FALSE_ALARM = 2e-3

# In the network's standard errors.
_FAR = 4


def unsuitable(record: Record, scope: Scope) -> str:
    """Whether the record was measured in a way that the model never saw."""
    if not isinstance(record.settings, LocalSettings | None):
        return "the record was measured with a shadow design, not with one-qubit settings"
    fewest = scope.shots[0]
    if record.shots.max() < fewest:
        return f"the model needs at least {fewest} shots in a setting"
    if record.settings is None and False not in scope.unitaries:
        return "the model needs the unitaries of the settings, and the record has none"
    try:
        screened = screen(record, range(record.num_qubits))
    except InputError as error:
        return str(error)
    if screened.faults:
        return screened.faults[0].cause
    if screened.has_bases and not screened.settings.drawn:
        fault = bias(screened.settings, screened.qubits, DOUBT)
        return fault and f"the settings are not random: {fault}"
    return ""


def foreign(log_odds: float, limit: float, family: str) -> str:
    """Whether the network itself tells the record from those that it was trained on."""
    reason = f"the record does not look like the model's family ({family})"
    return reason if log_odds > limit else ""


def contradicted(learned: Estimate[np.ndarray], measured: Estimate[np.ndarray], what: str) -> str:
    """Whether the model-free value of some prefix rules out the learned one."""
    level = 1 - _FALSE_ALARM / len(learned.value)
    (low, high), (least, most) = learned.interval(level), measured.interval(level)
    apart = np.flatnonzero((high < least) | (most < low))
    if not apart.size:
        return ""
    return f"the model-free estimate contradicts the model's {what} of qubits 0 to {apart[0]}"


def near_miss(learned: Estimate[np.ndarray], second: Estimate[np.ndarray]) -> str:
    """Whether the head that knows the neighbours puts some prefix far from the network's value."""
    far = np.flatnonzero(abs(second.value - learned.value) > _FAR * learned.stderr)
    if not far.size:
        return ""
    return (
        "the record looks like a faulty neighbour of the model's family, for which its entropy of "
        f"qubits 0 to {far[-1]} would be wrong"
    )
