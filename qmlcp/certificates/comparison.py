"""``compare``: F_max between records of the same settings, as from different devices."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from itertools import combinations
from typing import Any

from qmlcp import estimators
from qmlcp.certificates.certificate import default_label, provenance_warnings
from qmlcp.certificates.learned import ModelChoice, choose_model, model_entry
from qmlcp.certificates.variants import usable_calibration
from qmlcp.certificates.verdict import Verdict, check_question, judge, worst
from qmlcp.errors import InputError
from qmlcp.estimators.draws import require_record
from qmlcp.models.prediction import Prediction
from qmlcp.records import Estimate, Record, Subsystem, subsystem_qubits
from qmlcp.report.document import Document, Reportable, estimate_entries, header, record_entry
from qmlcp.report.notation import printable, qubit_ranges

Pair = tuple[int, int]


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Reportable):
    """What ``compare`` found. Print it, or save it with ``to_json`` or ``to_html``.

    Attributes:
        verdict: whether every pair reaches ``min_fidelity``, or None if none was given.
        verdicts: the verdict on each pair (i, j) with i < j.
        qubits: the qubits compared.
        max_fidelity: (records, records), corrected for readout errors where that is possible.
        raw_max_fidelity: the same without corrections, or None if none was made.
        purities: of ``qubits`` in each record, corrected like ``max_fidelity``.
        predictions: the learned model's answer for each pair; empty if there was no model.
    """

    records: Sequence[Record]
    labels: list[str]
    confidence: float
    verdict: Verdict | None
    verdicts: Mapping[Pair, Verdict]
    qubits: list[int]
    max_fidelity: Estimate
    raw_max_fidelity: Estimate | None
    purities: list[Estimate]
    predictions: Mapping[Pair, Prediction]
    warnings: list[str]

    def _build_document(self) -> Document:
        return header("comparison", self.confidence) | {
            "verdict": None if self.verdict is None else asdict(self.verdict),
            "warnings": self.warnings,
            "qubits": self.qubits,
            "pairs": [self._pair(pair) for pair in combinations(range(len(self.records)), 2)],
            "records": [
                {"label": label, "purity": estimate_entries(purity, self.confidence)}
                | record_entry(record)
                for label, purity, record in zip(
                    self.labels, self.purities, self.records, strict=True
                )
            ],
        }

    def _pair(self, pair: Pair) -> Document:
        values = {"max_fidelity": self.max_fidelity[pair]}
        if self.raw_max_fidelity is not None:
            values = {
                "max_fidelity": self.raw_max_fidelity[pair],
                "max_fidelity_corrected": self.max_fidelity[pair],
            }
        answer = self.predictions.get(pair)
        if answer is not None and answer.max_fidelity is not None:
            values["max_fidelity_learned"] = answer.max_fidelity[len(self.qubits) - 1]
        return {
            "records": list(pair),
            "outcome": self.verdicts[pair].outcome if self.verdicts else None,
            **{key: estimate_entries(value, self.confidence) for key, value in values.items()},
            "model": answer and model_entry(answer),
        }


def compare(
    *records: Any,
    min_fidelity: float | None = None,
    confidence: float = 0.95,
    subsystem: Subsystem = None,
    raw: bool = False,
    model: ModelChoice = "auto",
    labels: Sequence[str] | None = None,
) -> Comparison:
    """Estimate F_max = Tr(rho sigma) / max(Tr rho^2, Tr sigma^2) for every pair of records.

    The records, given one by one or in a list, must share their settings. With ``min_fidelity``,
    the verdict passes if every pair does. ``labels`` name the records, and the other options are
    those of ``certify``.

    >>> from qmlcp.simulation import XYChain, evolve
    >>> early, late = evolve(XYChain([400.0, 400.0]), [0, 2e-3])
    >>> a = early.measure(num_settings=200, num_shots=100, seed=1)
    >>> compare(a, late.measure(ensemble=a, num_shots=100), min_fidelity=0.8).verdict.outcome
    'fail'
    """
    if len(records) == 1 and isinstance(records[0], list | tuple):
        records = tuple(records[0])
    if len(records) < 2:
        raise InputError(f"a comparison needs at least 2 records, got {len(records)}")
    names = distinct_labels(records, labels)
    for record in records:
        record.require_local("a comparison")
    size = records[0].num_qubits
    qubits = sorted(subsystem_qubits(subsystem, size))
    check_question(min_fidelity, confidence)

    matrix, uncorrected = estimators.max_fidelity_matrix(records, qubits), None
    corrects, warnings = [], []
    for name, record in zip(names, records, strict=True):
        usable, own = usable_calibration(record, raw)
        corrects.append(usable)
        warnings += [f"{name}: {text}" for text in (*provenance_warnings(record), *own)]
    if any(corrects):
        uncorrected = matrix
        matrix = estimators.max_fidelity_matrix(records, qubits, calibration=corrects)
        each = zip(names, records, corrects, strict=True)
        if left := ", ".join(n for n, record, done in each if not (done or _is_ideal(record))):
            warnings.append(f"The corrected F_max still holds the readout errors of {left}.")

    pairs = list(combinations(range(len(records)), 2))
    verdicts: dict[Pair, Verdict] = {}
    verdict = None
    if min_fidelity is not None:
        name = "F_max" + ("" if len(qubits) == size else f" on qubits {qubit_ranges(qubits)}")
        verdicts = {pair: judge(name, matrix[pair], min_fidelity, confidence) for pair in pairs}
        named = {printable(f"{names[i]} and {names[j]}"): v for (i, j), v in verdicts.items()}
        verdict = worst(named, "pairs")
    return Comparison(
        records=records,
        labels=names,
        confidence=float(confidence),
        verdict=verdict,
        verdicts=verdicts,
        qubits=qubits,
        max_fidelity=matrix,
        raw_max_fidelity=uncorrected,
        purities=[
            estimators.purity(record, qubits, calibration=calibrated)
            for record, calibrated in zip(records, corrects, strict=True)
        ],
        predictions=_predictions(model, records, pairs, qubits),
        warnings=warnings,
    )


def distinct_labels(records: Sequence[Record], labels: Sequence[str] | None) -> list[str]:
    """A name for each record, numbered if two would be the same."""
    defaults = [default_label(require_record(record)) or "record" for record in records]
    names = defaults if labels is None else [str(label) for label in labels]
    if isinstance(labels, str) or len(names) != len(records):
        raise InputError(f"labels must be a list of {len(records)} names, got {labels!r}")
    if len(set(names)) == len(names):
        return names
    return [f"{name} {number}" for number, name in enumerate(names, 1)]


def _is_ideal(record: Record) -> bool:
    """Whether ``measure`` took it on a simulator without noise."""
    return record.provenance.get("simulated") is True and "noise_digest" not in record.provenance


def _predictions(
    model: ModelChoice, records: Sequence[Record], pairs: list[Pair], qubits: list[int]
) -> dict[Pair, Prediction]:
    network = choose_model(model, records[0].num_qubits)
    if network is None:
        return {}
    if qubits[-1] >= len(qubits):
        reason = f"it predicts only for qubits 0 to k, not for {qubit_ranges(qubits)}"
        return dict.fromkeys(pairs, Prediction(network.name, reason=reason))
    return {(i, j): network.predict_pair(records[i], records[j]) for i, j in pairs}
