"""The JSON document of a result, and the text and pages that follow from it."""

import json
import math
from abc import ABC, abstractmethod
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

import qmlcp
from qmlcp import files
from qmlcp.errors import InputError
from qmlcp.records import Estimate, Record

Document = dict[str, Any]

_VERSION = 1


class Reportable(ABC):
    """A result that prints as tables, and saves as JSON or as one self-contained page."""

    @abstractmethod
    def _build_document(self) -> Document: ...

    @cached_property
    def document(self) -> Document:
        """What ``to_json`` writes, as Python values."""
        return self._build_document()

    def to_json(self, path: files.PathLike | None = None) -> Any:
        """The result as JSON text, or None after writing it to ``path``."""
        return _written(json.dumps(self.document, indent=2, allow_nan=False) + "\n", path)

    def to_html(self, path: files.PathLike | None = None) -> Any:
        """The text of a page that needs no other file, or None after writing it to ``path``."""
        from qmlcp.report.html import page

        return _written(page(self), path)

    def __repr__(self) -> str:
        from qmlcp.report.terminal import text

        return text(self.document)

    def _repr_html_(self) -> str:
        from qmlcp.report.html import fragment

        return fragment(self)


def header(kind: str, confidence: float) -> Document:
    """The fields with which every document starts."""
    return {
        "format": f"qmlcp.{kind}",
        "version": _VERSION,
        "qmlcp_version": qmlcp.__version__,
        "confidence": confidence,
    }


def estimate_entries(estimate: Estimate, confidence: float) -> Any:
    """An estimate as a JSON object, or an array of estimates as nested lists of them."""

    def entry(value: float, stderr: float, low: float, high: float, reason: str) -> Document:
        return {
            "value": _finite(value),
            "stderr": _finite(stderr),
            "interval": [_finite(low), _finite(high)],
            "method": estimate.method,
            "resolved": not reason,
        } | ({"reason": reason} if reason else {})

    parts = (estimate.value, estimate.stderr, *estimate.interval(confidence), estimate.reason)
    return np.asarray(np.frompyfunc(entry, len(parts), 1)(*parts)).tolist()


def record_entry(record: Record) -> Document:
    """What a document says of the record behind it."""
    return {
        "num_qubits": record.num_qubits,
        "num_settings": record.num_settings,
        "min_shots": int(record.shots.min()),
        "max_shots": int(record.shots.max()),
        "total_shots": record.total_shots,
        "ensemble": None if record.settings is None else record.settings.ensemble,
        "calibration_settings": 0 if record.calibration is None else len(record.calibration),
        "sha256": record.digest,
        "provenance": record.provenance,
    }


def best(part: Document, key: str) -> Document:
    """The model-free estimate of ``key`` with the most corrections."""
    return part.get(f"{key}_corrected") or part.get(f"{key}_with_theory") or part[key]


def chosen_row(certificate: Document) -> Document:
    """The row of the qubits that a certificate is about."""
    return next(row for row in certificate["subsystems"] if row["qubits"] == certificate["qubits"])


def plotted_row(certificate: Document) -> Document:
    """The row that a series follows: the chosen subsystem, or else the first half of the chain."""
    size = certificate["record"]["num_qubits"]
    if len(certificate["qubits"]) < size:
        return chosen_row(certificate)
    return certificate["subsystems"][max(size // 2 - 1, 0)]


def judged_fidelity(certificate: Document) -> Any:
    """The fidelity to a pure target, F_max to a mixed one, or None."""
    target = certificate["target"]
    return target and best(target, "max_fidelity")


def check_replaceable(path: Path) -> None:
    """Refuse a file that is not empty, and does not start as the JSON and the pages do."""
    if not path.is_file():
        return
    with path.open("rb") as file:
        start = file.read(200)
    if start and b'"qmlcp_version"' not in start and b'content="qmlcp"' not in start:
        raise InputError(
            f"{path} exists and is no report of qmlcp's, so it is not overwritten; "
            "choose another name for the output, or delete it"
        )


def _finite(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None


def _written(text: str, path: files.PathLike | None) -> str | None:
    if path is None:
        return text
    check_replaceable(Path(path))
    with files.atomic_write(path) as file:
        file.write(text.encode())
    return None
