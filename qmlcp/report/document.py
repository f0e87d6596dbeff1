"""The JSON document of a result."""

import math
from typing import Protocol, runtime_checkable

import numpy as np

import qmlcp
from qmlcp.files import Json
from qmlcp.records import Estimate, Record

Document = dict[str, Json]

_VERSION = 1


@runtime_checkable
class Documented(Protocol):
    """A certificate, a comparison or a series."""

    @property
    def document(self) -> Document: ...


def header(kind: str, confidence: float) -> Document:
    """The fields with which every document starts."""
    return {
        "format": f"qmlcp.{kind}",
        "version": _VERSION,
        "qmlcp_version": qmlcp.__version__,
        "confidence": confidence,
    }


def estimate_entries(estimate: Estimate, confidence: float, conditional: bool = False) -> Json:
    """An estimate as a JSON object, or an array of estimates as nested lists of them.

    A ``conditional`` one rests on an assumption that the user has not made.
    """

    def entry(
        value: float, stderr: float, low: float, high: float, method: str, reason: str
    ) -> Document:
        return (
            {
                "value": _finite(value),
                "stderr": _finite(stderr),
                "interval": [_finite(low), _finite(high)],
                "method": method,
                "resolved": not reason,
            }
            | ({"reason": reason} if reason else {})
            | ({"conditional": True} if conditional else {})
        )

    parts: tuple = (estimate.value, estimate.stderr, *estimate.interval(confidence))
    parts += (estimate.methods, estimate.reasons)
    return np.asarray(np.frompyfunc(entry, len(parts), 1)(*parts)).tolist()


def record_entry(record: Record) -> Document:
    """What a document says of the record behind it."""
    return {
        "file": record.file,
        "num_qubits": record.num_qubits,
        "num_settings": record.num_settings,
        "min_shots": int(record.shots.min()),
        "max_shots": int(record.shots.max()),
        "total_shots": record.total_shots,
        "ensemble": None if record.settings is None else record.settings.ensemble,
        "origin": None if record.settings is None else record.settings.origin,
        "calibration_settings": 0 if record.calibration is None else len(record.calibration),
        "sha256": record.digest,
        "shots_sha256": record.shots_digest,
        "provenance": record.provenance,
    }


def measured(part: Document, key: str) -> Document:
    """The most precise estimate of ``key`` that assumes nothing."""
    return part.get(f"{key}_with_theory") or part[key]


def best(part: Document, key: str) -> Document:
    """The model-free estimate of ``key`` with the most corrections that the user has assumed."""
    corrected = part.get(f"{key}_corrected")
    return corrected if corrected and not corrected.get("conditional") else measured(part, key)


def chosen_row(certificate: Document) -> Document:
    """The row of the qubits that a certificate is about."""
    return next(row for row in certificate["subsystems"] if row["qubits"] == certificate["qubits"])


def plotted_row(certificate: Document) -> Document:
    """The row that a series follows: the chosen subsystem, or else the first half of the chain."""
    size = certificate["record"]["num_qubits"]
    if len(certificate["qubits"]) < size:
        return chosen_row(certificate)
    return certificate["subsystems"][max(size // 2 - 1, 0)]


def judged_fidelity(certificate: Document) -> Json:
    """The fidelity to a pure target, F_max to a mixed one, or None."""
    target = certificate["target"]
    return target and best(target, "max_fidelity")


def _finite(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None
