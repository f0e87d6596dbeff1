"""The variants of an estimate: raw, with the target as a control variate, and corrected."""

from collections.abc import Mapping
from typing import TypeVar

from qmlcp.certificates.verdict import Question
from qmlcp.errors import InputError
from qmlcp.estimators.readout import fit_readout
from qmlcp.records import Estimate, Record
from qmlcp.report.document import Document, estimate_entries

_Entry = TypeVar("_Entry")


def usable_calibration(record: Record, raw: bool) -> tuple[bool, list[str]]:
    """Whether readout errors can be corrected, and a warning if the calibration is no use."""
    if raw or record.calibration is None:
        return False, []
    try:
        fit_readout(True, record, list(range(record.num_qubits)))
    except InputError as error:
        return False, [f"Readout errors are not corrected: {error}."]
    return True, []


def distinct(variants: Mapping[str, Estimate | None]) -> dict[str, Estimate]:
    """Without those that are absent, or whose option the estimator ignored, as a theory can be."""
    by_method: dict[str, tuple[str, Estimate]] = {}
    for variant, estimate in variants.items():
        if estimate is not None:
            by_method.setdefault(estimate.method, (variant, estimate))
    return dict(by_method.values())


def trusted(variants: Mapping[str, _Entry], question: Question) -> _Entry:
    """The best variant that rests on no more than the user has assumed."""
    names = [name for name in variants if name != "corrected" or question.trusts_calibration]
    return variants[names[-1]]


def variant_entries(name: str, variants: Mapping[str, Estimate], question: Question) -> Document:
    """The JSON of each variant, under ``name`` with the variant's suffix."""
    return {
        name if variant == "raw" else f"{name}_{variant}": estimate_entries(
            estimate,
            question.confidence,
            conditional=variant == "corrected" and not question.trusts_calibration,
        )
        for variant, estimate in variants.items()
    }
