"""``certify_series``: the certificates of several records, against time."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from qmlcp import files, wording
from qmlcp.certificates.certificate import Certificate, answer
from qmlcp.certificates.comparison import distinct_labels
from qmlcp.certificates.sections.calibrated import calibrated_block
from qmlcp.certificates.sections.fidelities import target_facts
from qmlcp.certificates.sections.learned import (
    ModelChoice,
    band_note,
    choose_model,
    learned_block,
    model_notes,
)
from qmlcp.certificates.verdict import Question, Verdict, worst
from qmlcp.errors import InputError
from qmlcp.estimators.assumptions import Assumptions
from qmlcp.progress import counted, task
from qmlcp.records import Record, Subsystem
from qmlcp.report import notation
from qmlcp.report.document import (
    Document,
    best,
    chosen_row,
    header,
    judged_fidelity,
    measured,
    plotted_row,
)
from qmlcp.report.layout import (
    BRACKETS,
    Block,
    Layout,
    arranged,
    bars_note,
    measured_table,
    method_note,
    unresolved_note,
    with_column,
)
from qmlcp.report.notation import concise, printable
from qmlcp.report.result import Reportable
from qmlcp.simulation.chains import real_array

if TYPE_CHECKING:
    from qmlcp.fitting import Fit
    from qmlcp.states.targets import StateLike


@dataclass(frozen=True, eq=False, repr=False)
class Series(Reportable):
    """What ``certify_series`` found. Print it, or save it with ``to_json`` or ``to_html``.

    Attributes:
        certificates: one for each record, in the order given.
        times: in seconds, or None if they are not known.
        verdict: whether every record reaches ``min_fidelity``, or None if none was given.
        fit: the fit that it includes, if any.
    """

    certificates: list[Certificate]
    times: list[float] | None
    verdict: Verdict | None
    fit: Fit | None = None

    def _build_document(self) -> Document:
        return header("series", self.certificates[0].subject.question.confidence) | {
            "verdict": None if self.verdict is None else self.verdict.entry,
            "warnings": [f"{c.label}: {text}" for c in self.certificates for text in c.warnings],
            "options": self.certificates[0].document["options"],
            "times": self.times,
            "certificates": [certificate.document for certificate in self.certificates],
            "fit": self.fit and self.fit.document,
        }

    @staticmethod
    def arrange(document: Document) -> Layout:
        certificates, times = document["certificates"], document["times"]
        labels = [printable(certificate["label"]) for certificate in certificates]
        rows = [plotted_row(certificate) for certificate in certificates]
        names = with_column(
            [["Record"], *([label] for label in labels)],
            "Time (s)",
            [f"{time:g}" for time in times or []],
        )
        part, whole = (notation.named_qubits(d["qubits"]) for d in (rows[0], certificates[0]))
        entropies = [measured(row, "entropy") for row in rows]
        notes = [f"S2 is the Renyi-2 entropy in bits. {BRACKETS}", method_note(entropies)]
        notes += unresolved_note(zip(labels, entropies, strict=True))
        entropy = measured_table(
            names, rows, {"entropy": "S2", "entropy_target": "S2 of the target"}
        )
        calibrated = measured_table(names, rows, {"entropy_corrected": f"S2 of {part}"})
        learned = measured_table(names, rows, {"entropy_learned": f"S2 of {part}"})

        purities = [best(chosen_row(certificate), "purity") for certificate in certificates]
        fidelities = [judged_fidelity(certificate) for certificate in certificates]
        outcomes = [c["verdict"] and c["verdict"]["outcome"] for c in certificates]
        table = with_column(names, "Purity", [concise(entry) for entry in purities])
        table = with_column(
            table, "Fidelity", [e and concise(e, beside_interval=True) for e in fidelities]
        )
        level = f"{notation.percent(document['confidence'])} interval"
        table = with_column(
            table, level, [entry and notation.interval(entry) for entry in fidelities]
        )
        methods = [f"Purity: {entry['method']}." for entry in purities]
        methods += [f"Fidelity: {entry['method']}." for entry in fidelities if entry]
        if any(c["target"] and not c["target"]["pure"] for c in certificates):
            methods.append("Where the target is mixed, the fidelity is F_max.")
        entropy_plots = {
            "entropy_series": f"Entropy of {part}. {bars_note(document)}{band_note(certificates)}",
            "entropy_profiles": "Entropy along the chain in each record.",
        }
        plots = {"purity_series": f"Purity of {whole}. {bars_note(document)}"}
        if any(fidelities):
            plots["fidelity_series"] = "Fidelity to each record's target."
        return arranged(
            document,
            f"Series of {wording.count(len(certificates), 'record')}",
            "; ".join(dict.fromkeys(notation.size(c["record"]) for c in certificates)),
            f"The Renyi-2 entropy of {part}, in bits, is {concise(entropies[0])} in the first "
            f"record and {concise(entropies[-1])} in the last.",
            [
                Block(f"Entropy of {part}", [entropy], notes, entropy_plots),
                Block(
                    f"Purity{' and fidelity' if any(fidelities) else ''} of {whole}",
                    [with_column(table, "Verdict", outcomes)],
                    list(dict.fromkeys(methods)),
                    plots,
                ),
                calibrated_block([calibrated], [row.get("entropy_corrected") for row in rows]),
                learned_block(learned, model_notes(zip(labels, certificates, strict=True))),
                *_fit_blocks(document.get("fit")),
            ],
            [(certificate["label"], certificate["record"]) for certificate in certificates],
            target_facts(certificates),
        )


@task("Certifying the series")
def certify_series(
    records: Sequence[Record],
    times: Sequence[float] | None = None,
    *,
    target: StateLike | None = None,
    targets: Sequence[StateLike | None] | None = None,
    min_fidelity: float | None = None,
    confidence: float = 0.95,
    subsystem: Subsystem = None,
    assume: Assumptions = (),
    raw: bool = False,
    labels: Sequence[str] | None = None,
    model: ModelChoice = "auto",
    fit: Fit | None = None,
) -> Series:
    """Certify each of several records of the same qubits. The verdict passes if all do.

    The options that are not listed here are those of ``certify``.

    Args:
        times: in seconds. By default each record's ``provenance["time"]``, if all have one.
        targets: a target for each record, in place of one ``target`` for all.
        labels: a name for each record.
        fit: a fit to some or all of these records, to show. It has no part in the verdict.
    """
    if not isinstance(records, Sequence) or not records:
        raise InputError("a series needs a list of at least one record")
    names = distinct_labels(records, labels)
    if len(widths := {record.num_qubits for record in records}) > 1:
        raise InputError(
            f"the records of a series must be equally wide, but these have {min(widths)} to "
            f"{max(widths)} qubits; certify them one at a time"
        )
    question = replace(Question.checked(min_fidelity, confidence, assume, raw), among=len(records))
    seconds = _times(records, times)
    if fit is not None:
        _check_fit(fit, records, seconds)
    if targets is not None and (len(targets) != len(records) or target is not None):
        raise InputError(f"give one target for all {len(records)} records, or one for each")
    each = [target] * len(records) if targets is None else targets
    network = choose_model(model, records[0].num_qubits)
    certificates = []
    for record, own, name in zip(counted(records), each, names, strict=True):
        with files.naming(name):
            certificates.append(answer(question, record, own, subsystem, network, name))
    verdicts = {printable(c.label): c.verdict for c in certificates if c.verdict is not None}
    return Series(certificates, seconds, worst(verdicts, "records") if verdicts else None, fit)


def _check_fit(fit: Fit, records: Sequence[Record], times: list[float] | None) -> None:
    from qmlcp.fitting import Fit

    if not isinstance(fit, Fit):
        raise InputError(f"fit must be what qmlcp.fit returns, got {type(fit).__name__}")
    for fitted, time in zip(fit.records, fit.times, strict=True):
        same = [i for i, record in enumerate(records) if record.digest == fitted.digest]
        if not any(times is None or math.isclose(times[i], time) for i in same):
            raise InputError(
                f"the fit used a record at {time:g} s that this series does not have at that "
                "time; fit the series' own records"
            )


def _fit_blocks(fit: Document | None) -> list[Block]:
    if fit is None:
        return []
    from qmlcp.fitting.page import included

    return included(fit)


def _times(records: Sequence[Record], times: Sequence[float] | None) -> list[float] | None:
    if times is None:
        stored: list = [record.provenance.get("time") for record in records]
        return stored if all(isinstance(time, int | float) for time in stored) else None
    array = real_array(times, "times")
    if array.shape != (len(records),):
        raise InputError(f"got {array.size} times for {len(records)} records; give one for each")
    return array.tolist()
