"""The domain guard: reasons to withhold a prediction. Each function returns one, or ""."""

from collections.abc import Callable, Iterable

import numpy as np

from qmlcp import estimators
from qmlcp.errors import InputError
from qmlcp.estimators.checks.randomness import DOUBT, bias
from qmlcp.estimators.checks.screening import screen
from qmlcp.models.certifier.scope import Scope
from qmlcp.models.prediction import purity_of
from qmlcp.records import Estimate, LocalSettings, Record

# The chance that a right prediction is taken for a contradicted one, shared among the prefixes.
_FALSE_ALARM = 2e-3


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
    return f"the record does not look like the model's family ({family})" * (log_odds > limit)


def contradicted_entropy(learned: Estimate, record: Record) -> str:
    """Whether the model-free purity of some prefix rules out the learned one."""
    level = 1 - _FALSE_ALARM / record.num_qubits
    return _apart(
        purity_of(learned).interval(level),
        lambda: estimators.purities(record, "prefixes").interval(level),
        "purity",
    )


def contradicted_max_fidelity(learned: Estimate, a: Record, b: Record) -> str:
    """The same for F_max between two records."""
    level = 1 - _FALSE_ALARM / a.num_qubits
    prefixes = [range(size + 1) for size in range(a.num_qubits)]
    return _apart(
        learned.interval(level),
        lambda: np.transpose([estimators.max_fidelity(a, b, p).interval(level) for p in prefixes]),
        "F_max",
    )


def _apart(
    learned: Iterable[np.ndarray], model_free: Callable[[], Iterable[np.ndarray]], what: str
) -> str:
    try:
        least, most = model_free()
    except InputError:  # too few settings or shots for an estimate, so nothing to contradict
        return ""
    low, high = learned
    apart = np.flatnonzero((high < least) | (most < low))
    if not apart.size:
        return ""
    return f"the model-free estimate contradicts the model's {what} of qubits 0 to {apart[0]}"
