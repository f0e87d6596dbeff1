"""The variants of an estimate: raw, with the target as a control variate, and corrected."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from qmlcp import estimators
from qmlcp.errors import InputError
from qmlcp.estimators.calibration import fit_readout
from qmlcp.records import Estimate, Record

Variants = Mapping[str, Mapping[str, Any]]
"""The estimators' options for each variant, from the plainest to the best."""

_ALWAYS_CORRECTED = 10


def usable_calibration(record: Record, raw: bool) -> tuple[bool, list[str]]:
    """Whether to correct readout errors, and a warning if the record's calibration is no use."""
    if raw or record.calibration is None:
        return False, []
    try:
        fit_readout(True, record, list(range(record.num_qubits)))
    except InputError as error:
        return False, [f"Readout errors are not corrected: {error}."]
    return True, []


def variants_for(theory: estimators.Target | None, corrected: bool) -> Variants:
    """The variants that a theory and a calibration allow."""
    variants: dict[str, dict[str, Any]] = {"raw": {}}
    if theory is not None:
        variants["with_theory"] = {"theory": theory}
    if corrected:
        variants["corrected"] = variants.get("with_theory", {}) | {"calibration": True}
    return variants


def best(by_variant: Mapping[str, Any]) -> Any:
    """The entry with the most corrections, or None if there is none."""
    return next(reversed([*by_variant.values()]), None)


def in_each(variants: Variants, estimator: Callable[..., Estimate]) -> dict[str, Estimate]:
    """An estimate in each variant, but for one that the estimator ignores, as theory can be."""
    by_method: dict[str, tuple[str, Estimate]] = {}
    for variant, options in variants.items():
        estimate = estimator(**options)
        by_method.setdefault(estimate.method, (variant, estimate))
    return dict(by_method.values())


def purities_in_each(
    variants: Variants, record: Record, subsystems: list[list[int]]
) -> dict[str, Estimate]:
    """The purities in each variant.

    A correction only adds noise, and costs the most where it helps the least. So a wide subsystem
    that is unresolved without it stays unresolved, and has no corrected value.
    """
    uncorrected = {name: options for name, options in variants.items() if name != "corrected"}
    found = in_each(uncorrected, partial(estimators.purities, record, subsystems))
    if "corrected" in variants:
        before = best(found)
        kept = before.resolved | [len(qubits) <= _ALWAYS_CORRECTED for qubits in subsystems]
        chosen = [qubits for qubits, keep in zip(subsystems, kept, strict=True) if keep]
        after = estimators.purities(record, chosen, **variants["corrected"])
        found["corrected"] = Estimate(
            _spread(after.value, kept, np.inf),
            _spread(after.stderr, kept, np.inf),
            after.method,
            _spread(after.reason, kept, before.reason),
            bounds=partial(_spread_bounds, after, kept),
        )
    return found


def _spread(values: np.ndarray, kept: np.ndarray, others: Any) -> np.ndarray:
    return np.where(kept, values[kept.cumsum() - 1], others)


def _spread_bounds(estimate: Estimate, kept: np.ndarray, level: float) -> tuple[Any, Any]:
    low, high = estimate.interval(level)
    return _spread(low, kept, -np.inf), _spread(high, kept, np.inf)
