"""``certify``: everything that one record says of the state behind it."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any

import numpy as np

from qmlcp import estimators
from qmlcp.certificates import checks
from qmlcp.certificates.learned import ModelChoice, choose_model, model_entry
from qmlcp.certificates.variants import (
    best,
    in_each,
    purities_in_each,
    usable_calibration,
    variants_for,
)
from qmlcp.certificates.verdict import Verdict, check_question, judge
from qmlcp.errors import InputError
from qmlcp.estimators.draws import require_record
from qmlcp.models.prediction import Prediction
from qmlcp.records import Estimate, Record, Subsystem, subsystem_qubits
from qmlcp.report.document import Document, Reportable, estimate_entries, header, record_entry
from qmlcp.report.notation import concise, named_qubits
from qmlcp.states.columns import ChosenQubits, circuit_qubits, target_for
from qmlcp.states.targets import PURE

MAX_MAPPED_QUBITS = 32
"""The mutual-information map covers at most the first so many qubits."""

# Past this width, reducing the target to each pair would cost more than the whole certificate.
_MAX_THEORY_QUBITS = 16

_NO_UNITARIES = "a fidelity needs the unitaries or Pauli bases, and the record has none"


@dataclass(frozen=True, eq=False, repr=False)
class Certificate(Reportable):
    """What ``certify`` found. Print it, or save it with ``to_json`` or ``to_html``.

    Attributes:
        verdict: the answer to ``min_fidelity``, or None if none was given.
        subsystems: the qubits of each entry in ``purities``: every prefix, then the chosen
            subsystem unless it is a prefix.
        qubits: the chosen subsystem, by default all qubits.
        purities: the estimates by variant: "raw", then "with_theory" if there is a target, then
            "corrected" if there is a calibration.
        fidelities: Tr(rho sigma) on ``qubits`` in the same variants; empty without a target.
        max_fidelities: F_max likewise; the same as ``fidelities`` if the target is pure there.
        target_purities: the target's exact purity for each of ``subsystems``.
        mutual_information: of each pair of qubits, in bits.
        followed: the subsystems whose convergence is shown.
        convergence: their raw purities, by number of settings.
        drift: the test for drift, or None if the settings are too few.
        prediction: the learned model's answer, or None if there was no model.
        warnings: what a reader must know before trusting the figures.
    """

    record: Record
    label: str | None
    confidence: float
    verdict: Verdict | None
    subsystems: list[list[int]]
    qubits: list[int]
    purities: Mapping[str, Estimate]
    fidelities: Mapping[str, Estimate]
    max_fidelities: Mapping[str, Estimate]
    target_purities: np.ndarray | None
    mutual_information: Estimate | None
    followed: list[list[int]]
    convergence: Mapping[int, Estimate]
    drift: checks.Drift | None
    prediction: Prediction | None
    warnings: list[str]

    @property
    def purity(self) -> Estimate:
        """The purities of ``subsystems``, with every correction that applies."""
        return best(self.purities)

    @property
    def entropy(self) -> Estimate:
        """The Renyi-2 entropies of ``subsystems`` in bits, with every correction that applies."""
        return estimators.entropy_of(self.purity)

    @property
    def fidelity(self) -> Estimate | None:
        """What a verdict judges: the fidelity to a pure target, or F_max to a mixed one."""
        return best(self.max_fidelities)

    def _build_document(self) -> Document:
        return header("certificate", self.confidence) | {
            "label": self.label,
            "verdict": None if self.verdict is None else asdict(self.verdict),
            "warnings": self.warnings,
            "record": record_entry(self.record),
            "qubits": self.qubits,
            "target": self._target_entry(),
            "subsystems": self._rows(),
            "model": self.prediction and model_entry(self.prediction),
            "mutual_information": list(self._pairs()),
            "convergence": [
                {"num_settings": count, "qubits": qubits, "purity": entry}
                for count, values in self.convergence.items()
                for qubits, entry in zip(self.followed, self._entries(values), strict=True)
            ],
            "drift": self.drift and self._drift_entry(self.drift),
        }

    def _entries(self, estimate: Estimate) -> Any:
        return estimate_entries(estimate, self.confidence)

    def _target_entry(self) -> Document | None:
        if not self.fidelities:
            return None
        return {"pure": self.fidelities is self.max_fidelities} | {
            _key(name, variant): self._entries(estimate)
            for name, each in (("fidelity", self.fidelities), ("max_fidelity", self.max_fidelities))
            for variant, estimate in each.items()
        }

    def _rows(self) -> list[Document]:
        columns: dict[str, list[Any]] = {"qubits": self.subsystems}
        for variant, values in self.purities.items():
            columns[_key("purity", variant)] = self._entries(values)
            columns[_key("entropy", variant)] = self._entries(estimators.entropy_of(values))
        for name in ("purity", "entropy"):
            if (learned := getattr(self.prediction, name, None)) is not None:
                columns[f"{name}_learned"] = self._entries(learned)
        if self.target_purities is not None:
            columns["purity_target"] = self.target_purities.tolist()
            columns["entropy_target"] = (0.0 - np.log2(self.target_purities)).tolist()
        return [
            {key: column[i] for key, column in columns.items() if i < len(column)}
            for i in range(len(self.subsystems))
        ]

    def _pairs(self) -> Iterator[Document]:
        if self.mutual_information is not None:
            first, second = np.triu_indices(len(self.mutual_information.value), 1)
            entries = self._entries(self.mutual_information[first, second])
            for i, j, entry in zip(first.tolist(), second.tolist(), entries, strict=True):
                yield {"qubits": [i, j]} | entry

    def _drift_entry(self, drift: checks.Drift) -> Document:
        return {
            "detected": drift.detected,
            "p_value": drift.p_value,
            "method": "permutation test of the first half of the settings against the second",
            "quantity": drift.quantity,
            "change": self._entries(drift.change),
            "limit": drift.limit,
            "scores": drift.scores.round(2).tolist(),
        }


def certify(
    record: Record,
    *,
    target: Any = None,
    min_fidelity: float | None = None,
    confidence: float = 0.95,
    subsystem: Subsystem = None,
    raw: bool = False,
    model: ModelChoice = "auto",
    label: str | None = None,
) -> Certificate:
    """Estimate how mixed and how entangled a record's state is, and how close to a target.

    Args:
        target: the intended state of all the record's qubits: a circuit, a Qiskit state, an array
            or a simulated state. It also lowers the variance of the estimates, and adds no bias.
        min_fidelity: ask for a verdict: is the fidelity to the target at least this?
        confidence: the level of every two-sided interval, and so of the verdict.
        subsystem: the qubits that the fidelity and the verdict concern, by default all.
        raw: leave readout errors uncorrected, though the record has a calibration.
        model: "auto" for the shipped model of the record's width, if there is one; a model, its
            name or its path; or None. Its numbers never enter the verdict.
        label: the name in the title; by default the record's file or circuit.

    >>> from qmlcp.simulation import XYChain, evolve
    >>> (state,) = evolve(XYChain([400.0, 400.0]), [1e-3])
    >>> record = state.measure(num_settings=200, num_shots=100, seed=1)
    >>> certify(record, target=state, min_fidelity=0.8).verdict.outcome
    'pass'
    """
    require_record(record).require_local("a certificate")
    size = record.num_qubits
    qubits = sorted(subsystem_qubits(subsystem, size))
    check_question(min_fidelity, confidence)
    if min_fidelity is not None and target is None:
        raise InputError("a minimum fidelity needs a target state to compare with; give one")
    if min_fidelity is not None and record.settings is None:
        raise InputError(f"there can be no verdict: {_NO_UNITARIES}; load it with its settings")
    exact = None if target is None else target_for(target, record)
    network = choose_model(model, size)
    prediction = None if network is None else network.predict(record)
    theory = None if record.settings is None else exact
    corrected, warnings = usable_calibration(record, raw)
    if theory is not exact:
        warnings.append(f"Only the target's entropies are shown: {_NO_UNITARIES}.")
    columns = circuit_qubits(record) or []
    if exact is not None and not isinstance(exact, ChosenQubits) and columns != sorted(columns):
        warnings.append(
            f"The record's qubits are the circuit's {columns}, and the target is taken to be in "
            "that order. Pass the circuit itself to have it reordered."
        )
    variants = variants_for(theory, corrected)
    subsystems = [list(range(k + 1)) for k in range(size)]
    subsystems += [qubits] * (qubits not in subsystems)

    purities = purities_in_each(variants, record, subsystems)
    fidelities: dict[str, Estimate] = {}
    max_fidelities = fidelities
    if theory is not None:
        fidelities = in_each(variants, partial(estimators.fidelity, record, theory, qubits))
        max_fidelities = fidelities
        if theory.purities([qubits])[0] <= PURE:
            max_fidelities = in_each(
                variants, partial(estimators.max_fidelity, record, theory, qubits)
            )
    verdict = None
    if min_fidelity is not None:
        name = f"{'The fidelity' if max_fidelities is fidelities else 'F_max'} to the target"
        name += f" on {named_qubits(qubits)}" * (len(qubits) < size)
        verdict = judge(name, best(max_fidelities), min_fidelity, confidence)
    followed = _followed(qubits, subsystems, purities["raw"])
    drift = checks.drift(record)
    if drift is not None and drift.detected:
        change = concise(estimate_entries(drift.change, confidence))
        warnings.append(
            f"The device drifted: {drift.quantity} changed by {change} between the halves of the "
            "run. Every figure averages over that drift."
        )
    return Certificate(
        record=record,
        label=default_label(record) if label is None else str(label),
        confidence=float(confidence),
        verdict=verdict,
        subsystems=subsystems,
        qubits=qubits,
        purities=purities,
        fidelities=fidelities,
        max_fidelities=max_fidelities,
        target_purities=None if exact is None else exact.purities(subsystems),
        mutual_information=_mutual_information(record, best(variants)),
        followed=followed,
        convergence=checks.convergence(record, followed),
        drift=drift,
        prediction=prediction,
        warnings=[*provenance_warnings(record), *warnings],
    )


def default_label(record: Record) -> str | None:
    """The name that a record's provenance gives it, if any."""
    names = [record.provenance.get(key) for key in ("file", "circuit", "backend")]
    return str(names[0] or " on ".join(map(str, filter(None, names[1:])))) or None


def provenance_warnings(record: Record) -> Iterator[str]:
    """What a record's own provenance says against taking it at face value."""
    if record.provenance.get("unfinished_jobs"):
        yield "The run is unfinished: this record holds only the jobs that had ended."


def _mutual_information(record: Record, options: Mapping[str, Any]) -> Estimate | None:
    if record.num_qubits < 2:
        return None
    if record.num_qubits > _MAX_THEORY_QUBITS:
        options = {**options, "theory": None}
    mapped = range(min(record.num_qubits, MAX_MAPPED_QUBITS))
    return estimators.mutual_information_matrix(record, mapped, **options)


def _followed(qubits: list[int], subsystems: list[list[int]], raw: Estimate) -> list[list[int]]:
    """``qubits`` or else the widest prefix that is resolved, after its first half."""
    resolved = [each for each, known in zip(subsystems, raw.resolved, strict=True) if known]
    if qubits not in resolved:
        qubits = max(resolved, key=len, default=qubits)
    return [qubits[: len(qubits) // 2], qubits] if qubits[1:] else [qubits]


def _key(name: str, variant: str) -> str:
    return name if variant == "raw" else f"{name}_{variant}"
