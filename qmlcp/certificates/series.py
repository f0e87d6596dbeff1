"""``certify_series``: the certificates of several records, against time."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

from qmlcp import files
from qmlcp.certificates.certificate import Certificate, certify
from qmlcp.certificates.comparison import distinct_labels
from qmlcp.certificates.learned import ModelChoice, choose_model
from qmlcp.certificates.verdict import Verdict, check_question, worst
from qmlcp.errors import InputError
from qmlcp.records import Record
from qmlcp.report.document import Document, Reportable, header
from qmlcp.report.notation import printable
from qmlcp.simulation.chains import real_array


@dataclass(frozen=True, eq=False, repr=False)
class Series(Reportable):
    """What ``certify_series`` found. Print it, or save it with ``to_json`` or ``to_html``.

    Attributes:
        certificates: one for each record, in the order given.
        times: in seconds, or None if they are not known.
        verdict: whether every record reaches ``min_fidelity``, or None if none was given.
    """

    certificates: list[Certificate]
    times: list[float] | None
    verdict: Verdict | None

    def _build_document(self) -> Document:
        return header("series", self.certificates[0].confidence) | {
            "verdict": None if self.verdict is None else asdict(self.verdict),
            "warnings": [f"{c.label}: {text}" for c in self.certificates for text in c.warnings],
            "times": self.times,
            "certificates": [certificate.document for certificate in self.certificates],
        }


def certify_series(
    records: Sequence[Record],
    times: Sequence[float] | None = None,
    *,
    targets: Sequence[Any] | None = None,
    labels: Sequence[str] | None = None,
    model: ModelChoice = "auto",
    **options: Any,
) -> Series:
    """Certify each of several records of the same qubits.

    Args:
        times: in seconds. By default each record's ``provenance["time"]``, if all have one.
        targets: a target for each record.
        labels: a name for each record.
        options: ``min_fidelity``, ``confidence``, ``subsystem``, ``raw``, or one ``target`` for
            all, as in ``certify``. The verdict passes if every record does.
    """
    if not isinstance(records, Sequence) or not records:
        raise InputError("a series needs a list of at least one record")
    names = distinct_labels(records, labels)
    if len(widths := {record.num_qubits for record in records}) > 1:
        raise InputError(
            f"the records of a series must be equally wide, but these have {min(widths)} to "
            f"{max(widths)} qubits; certify them one at a time"
        )
    check_question(options.get("min_fidelity"), options.get("confidence", 0.95))
    seconds = _times(records, times)
    if targets is None:
        targets = [options.pop("target", None)] * len(records)
    if len(targets) != len(records) or "target" in options:
        raise InputError(f"give one target for all {len(records)} records, or one for each")
    network = choose_model(model, records[0].num_qubits)
    certificates = []
    for record, target, name in zip(records, targets, names, strict=True):
        with files.naming(name):
            certificates.append(
                certify(record, target=target, model=network, label=name, **options)
            )
    verdicts = {printable(c.label): c.verdict for c in certificates if c.verdict is not None}
    return Series(certificates, seconds, worst(verdicts, "records") if verdicts else None)


def _times(records: Sequence[Record], times: Sequence[float] | None) -> list[float] | None:
    if times is None:
        stored: list[Any] = [record.provenance.get("time") for record in records]
        return stored if all(isinstance(time, int | float) for time in stored) else None
    array = real_array(times, "times")
    if array.shape != (len(records),):
        raise InputError(f"got {array.size} times for {len(records)} records; give one for each")
    return array.tolist()
