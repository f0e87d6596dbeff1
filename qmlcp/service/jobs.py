"""A request's work: from uploaded files to the text of a certificate or a comparison."""

import json
import re
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

import numpy as np

from qmlcp import files
from qmlcp.certificates import certify, compare
from qmlcp.certificates.certificate import checked_target
from qmlcp.certificates.verdict import Question
from qmlcp.errors import InputError
from qmlcp.inputs import parse_clbits, parse_qubits, read_target
from qmlcp.models.prediction import default_model
from qmlcp.records import Record, Settings, load, subsystem_qubits
from qmlcp.report.result import Reportable
from qmlcp.service.form import FileOptions, Job, Stored
from qmlcp.service.limits import MIB, Limits, too_large
from qmlcp.service.prompts import about
from qmlcp.states.state import State

if TYPE_CHECKING:
    from qmlcp.models.certifier.model import Model

Models = Mapping[str, "Model"]

# Only space or a comment can stand between OpenQASM's keyword and the path that it would open.
_INCLUDES_A_FILE = re.compile(rb"""include\s*(?!"(?:qelib1|stdgates|hqslib1)\.inc")["'/]""")


def load_models(choices: Iterable[files.PathLike]) -> Models:
    """Models by name. Among the choices, "auto" is every shipped default and "none" is nothing."""
    models: dict[str, Model] = {}
    for choice in dict.fromkeys(_expanded(choices)):
        from qmlcp.models.certifier.model import load_model

        model = load_model(choice)
        if model.name in (*models, "auto", "none"):
            raise InputError(f"{choice}: the name {model.name!r} is taken; serve it on its own")
        models[model.name] = model
    return models


def warm_up(models: Models) -> None:
    """Load the code and the compiled kernels that the first request would otherwise wait for."""
    rng = np.random.default_rng(0)
    loaded: list[Model | None] = list(models.values())
    for model in loaded or [None]:
        width = 4 if model is None else model.num_qubits
        settings = Settings.draw("cue", 32, width, rng)
        a, b = (Record(rng.integers(2, size=(32, 64, width)), settings) for _ in range(2))
        compare(a, b, model=model).to_json()
        certificate = certify(a, target=[1] + [0] * 15 if model is None else None, model=model)
    certificate.to_html()


def answer(job: Job, models: Models, limits: Limits) -> bytes:
    """The body of the reply. Input that cannot be used raises a ``Refusal``."""
    with about("form", job):
        result = _result(job, models, limits)
    texts = {"html": result.to_html, "json": result.to_json}
    if job.options.format == "both":
        return json.dumps({name: text() for name, text in texts.items()}).encode()
    return str(texts[job.options.format]()).encode(errors="replace")


def _expanded(choices: Iterable[files.PathLike]) -> Iterable[files.PathLike]:
    for choice in choices:
        if choice == "auto":
            from qmlcp.models.certifier.scope import MAX_CERTIFIER_QUBITS

            yield from filter(None, map(default_model, range(1, MAX_CERTIFIER_QUBITS + 1)))
        elif choice != "none":
            yield choice


def _result(job: Job, models: Models, limits: Limits) -> Reportable:
    options = job.options
    _check_options(job, models)
    records = []
    for field, upload in zip(("record", "second"), job.records, strict=False):
        with about(field, job):
            records.append(_record(upload, job, limits))
    with about("subsystem", job):
        subsystem = parse_qubits(options.subsystem)
        subsystem_qubits(subsystem, records[0].num_qubits)
    fitting = (model for model in models.values() if model.num_qubits == records[0].num_qubits)
    shared: dict = options.model_dump(include={"min_fidelity", "confidence", "assume", "raw"}) | {
        "subsystem": subsystem,
        "model": next(fitting, None) if options.model == "auto" else models.get(options.model),
    }
    names = [upload.name for upload in job.records]
    if records[1:]:
        return compare(records, labels=names, **shared)
    with about("target", job):
        given = _target(job.target) if job.target else None
        target = checked_target(given, records[0], options.min_fidelity)
    return certify(records[0], target=target, label=options.label or names[0], **shared)


def _check_options(job: Job, models: Models) -> None:
    """Check each option on its own, so that a refusal can point at its field."""
    options = job.options
    with about("min_fidelity", job):
        Question.checked(options.min_fidelity, 0.95, (), False)
    with about("confidence", job):
        Question.checked(None, options.confidence, (), False)
    with about("assume", job):
        Question.checked(None, 0.95, options.assume, options.raw)
    with about("target" if job.target else "label", job):
        if job.records[1:] and (job.target or options.label):
            raise InputError("two records are compared with each other; leave out target and label")
    if options.model not in ("auto", "none", *models):
        known = ", ".join(["auto", "none", *models])
        raise InputError(f"this service has no model {options.model!r}; choose among {known}")


def _record(upload: Stored, job: Job, limits: Limits) -> Record:
    options = job.options.model_dump(include=set(FileOptions.model_fields))
    options["clbits"] = parse_clbits(options["clbits"])
    settings_file = job.settings_file.path if job.settings_file else None
    max_bytes = round(limits.inflated_mib * MIB)
    record = load(upload.path, settings_file=settings_file, max_bytes=max_bytes, **options)
    record.file = upload.name
    if job.settings_file:
        record.provenance.get("read_with", {})["settings_file"] = job.settings_file.name
    if record.provenance.get("file") == upload.path.name:
        record.provenance["file"] = upload.name
    shots = sum(part.total_shots for part in (record, record.calibration) if part is not None)
    if (bits := shots * record.num_qubits) > limits.measured_bits:
        raise too_large(
            f"{upload.name} holds {bits:,} measured bits, over the limit of "
            f"{limits.measured_bits:,}"
        )
    return record


def _target(upload: Stored) -> State:
    if upload.path.suffix != ".npy":
        content = upload.path.read_bytes()
        # Qiskit's QPY reader builds the objects that a file names, so it needs a trusted sender.
        if content.startswith(b"QISKIT"):
            raise InputError(f"{upload.name}: QPY is not accepted here; send OpenQASM or .npy")
        if b"\0" in content or content.lstrip().startswith((b"[", b"{")):
            raise InputError(
                f"{upload.name}: this is no target state; give a circuit in OpenQASM or a state in "
                "an .npy file. A record to compare with goes in as the second record"
            )
        if _INCLUDES_A_FILE.search(content):
            raise InputError(
                f'{upload.name}: a circuit may include only "qelib1.inc", "stdgates.inc" or '
                '"hqslib1.inc"; paste any other definitions into it'
            )
    try:
        return read_target(upload.path, upload.name)
    except InputError as error:
        raise InputError(re.sub(r",? or QPY", "", str(error))) from None
