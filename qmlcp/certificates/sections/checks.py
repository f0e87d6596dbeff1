"""Checks on a run: faults in its shots, whether one state fits them, drift and convergence."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from qmlcp import estimators
from qmlcp.certificates.claims import with_bits_reversed
from qmlcp.certificates.sections.section import Section, Subject
from qmlcp.errors import InputError
from qmlcp.estimators.checks.consistency import Disagreement
from qmlcp.estimators.checks.screening import screen
from qmlcp.estimators.drift import Drift, drift
from qmlcp.records import Estimate, Record
from qmlcp.report.document import Document, estimate_entries
from qmlcp.report.layout import Block, bars_note
from qmlcp.report.notation import concise, named_qubits

_MIN_SETTINGS, _NUM_STEPS = 8, 6

# The errors of Haar settings come from their scatter, and so hold any misfit. Real rotations are
# imperfect enough to double shot noise, so only a misfit beyond that is worth a warning.
_HAAR_MISFIT = 3


@dataclass(frozen=True)
class Checks(Section):
    """What speaks for or against taking the run as one of a single, steady state.

    Attributes:
        followed: the subsystems whose convergence is shown.
        convergence: their raw purities from all settings, the first half, quarter, and so on.
    """

    misfits: list[Disagreement]
    drift: Drift | None
    followed: list[list[int]]
    convergence: Mapping[int, Estimate[np.ndarray]]

    @classmethod
    def of(cls, subject: Subject) -> Checks:
        record = subject.record
        found = drift(record) if subject.claim is None else subject.claim.drift
        followed = _followed(record, subject.qubits)
        return cls(screen(record, ()).misfits, found, followed, dict(_steps(record, followed)))

    def entries(self, subject: Subject) -> Document:
        level = subject.question.confidence
        return {
            "convergence": [
                {"num_settings": count, "qubits": qubits, "purity": entry}
                for count, values in self.convergence.items()
                for qubits, entry in zip(
                    self.followed, estimate_entries(values, level), strict=True
                )
            ],
            "drift": drift_entry(self.drift, level),
            "misfits": [m._asdict() | {"qubits": list(m.qubits)} for m in self.misfits],
        }

    def warnings(self, subject: Subject) -> list[str]:
        return [*record_warnings(subject.record), *drift_warnings(self.drift)]

    @staticmethod
    def block(document: Document) -> Block:
        captions = {
            "convergence": f"The estimates from the first so many settings. {bars_note(document)}",
            "drift": "The second half of the run against the first, on each qubit and neighbour.",
        }
        plots = {name: caption for name, caption in captions.items() if document[name]}
        notes = ["The run is too short, or its order in time is not known, to check for drift."]
        if found := document["drift"]:
            orders = " or of the ".join(found.get("tested", ["run"]))
            said = f"No drift was found between the halves of the {orders}"
            notes = [
                f"{'The device drifted' if found['detected'] else said} "
                f"(p = {found['p_value']:.2g}). The clearest change is that of "
                f"{found['quantity']}, {concise(found['change'])}."
            ]
        for misfit in document.get("misfits", [])[:1]:
            notes.insert(0, f"{_disagreement(Disagreement(**misfit))}.")
        return Block("Checks on the run", notes=notes, plots=plots)


def record_warnings(record: Record) -> Iterator[str]:
    """What a record's provenance and its own shots say against taking it at face value."""
    if record.provenance.get("twirled_noise"):
        yield (
            "The simulator twirled the device's noise into Pauli errors of the same gate fidelity, "
            "so relaxation does not favour 0 during the preparation. Measure with "
            "engine='sampler' (--engine sampler) for the exact noise, which is much slower."
        )
    if record.provenance.get("unfinished_jobs"):
        yield "The run is unfinished: this record holds only the jobs that had ended."
    screened = screen(record, ())
    for fault in screened.faults[:3]:
        yield f"These cannot be randomized measurements: {fault.cause}."
    if (errors := screened.pulse_errors).any():
        which = named_qubits(np.flatnonzero(errors > errors.max() / 2).tolist())
        yield (
            f"The pulses before the readout turn by other angles than were recorded. On {which} "
            f"they are off by up to {errors.max():.1%}. The errors allow for that."
        )
    misfits = screened.misfits
    if misfits and (screened.has_bases or misfits[0].scale > _HAAR_MISFIT):
        warning = (
            f"No single state fits these data. {_disagreement(misfits[0])}, and the errors allow "
            "for that."
        )
        other = screen(with_bits_reversed(record), ()).misfits
        if not other or other[0].scale < misfits[0].scale / 2:
            yield f"{warning} They agree better with the bit order reversed; check the bit order."
        else:
            yield f"{warning} Drift, crosstalk or mislabelled settings can cause it."


def drift_warnings(found: Drift | None) -> list[str]:
    """A warning if the device drifted."""
    if found is None or not found.detected:
        return []
    change = concise(estimate_entries(found.change, 0.95))
    return [
        f"The device drifted: {found.quantity} changed by {change} between the halves of the "
        f"{found.order}. Every figure averages over that drift."
    ]


def drift_entry(found: Drift | None, confidence: float) -> Document | None:
    """The test for drift in a JSON document."""
    if found is None:
        return None
    return {
        "detected": found.detected,
        "p_value": float(found.p_value),
        "method": "the first half of the run against the second",
        "tested": list(found.tested),
        "order": found.order,
        "quantity": found.quantity,
        "change": estimate_entries(found.change, confidence),
        "limit": found.limit,
        "scores": found.scores.round(2).tolist(),
    }


def _disagreement(misfit: Disagreement) -> str:
    return (
        f"Settings that measure the same on {named_qubits(list(misfit.qubits))} disagree by "
        f"{misfit.scale:.1f} times shot noise (chi-square {misfit.chi_square:,.0f} on "
        f"{misfit.dof:,} degrees of freedom)"
    )


def _followed(record: Record, qubits: list[int]) -> list[list[int]]:
    """``qubits`` or else the widest prefix that is resolved, after its first half."""
    if not estimators.purity(record, qubits).resolved:
        prefixes = [range(k + 1) for k in range(min(record.num_qubits, 16))]
        known = np.flatnonzero(estimators.purities(record, prefixes).resolved)
        qubits = list(prefixes[known[-1]]) if len(known) else qubits
    return [qubits[: len(qubits) // 2], qubits] if qubits[1:] else [qubits]


def _steps(record: Record, followed: list[list[int]]) -> Iterator[tuple[int, Estimate]]:
    whole = screen(record, followed[-1])
    if not whole.random or (whole.pooled and not whole.settings.drawn):
        return
    for count in [len(whole.record) >> step for step in reversed(range(_NUM_STEPS))]:
        part = whole.record[: max(count, 1)]
        try:
            if count >= _MIN_SETTINGS and screen(part, followed[-1]).random:
                yield count, estimators.purities(part, followed)
        except InputError:
            # The first settings of a sorted run are not random, and may hold no pair of shots.
            continue
