"""``qmlcp certify``."""

from pathlib import Path
from typing import Annotated, Any

import typer

from qmlcp.cli import reports
from qmlcp.cli.record_options import Load, reads_records
from qmlcp.errors import InputError
from qmlcp.inputs import STATE_FILES, parse_qubits, read_state


@reads_records
def command(
    files: Annotated[
        list[Path], typer.Argument(help="Measurements. Several files make a series in time.")
    ],
    load: Load,
    target: Annotated[
        list[Path] | None,
        typer.Option(
            metavar="FILE",
            help=f"The intended state: {STATE_FILES}. Give one for all files, or one for each.",
        ),
    ] = None,
    min_fidelity: reports.MinFidelity = None,
    confidence: reports.Confidence = 0.95,
    subsystem: reports.Qubits = None,
    assume: reports.Assume = None,
    raw: reports.Raw = False,
    model: reports.ModelName = "auto",
    times: Annotated[
        str | None,
        typer.Option(metavar="SECONDS", help="The time of each file, such as 0,1e-3,3e-3."),
    ] = None,
    json: reports.Json = None,
    html: reports.Html = None,
) -> None:
    """Estimate purities, entropies and the fidelity to a target."""
    from qmlcp.certificates import certify, certify_series

    outputs = reports.Outputs(json, html)
    outputs.check([*files, *(target or [])])
    options: dict[str, Any] = {
        "min_fidelity": min_fidelity,
        "confidence": confidence,
        "subsystem": parse_qubits(subsystem),
        "assume": assume or (),
        "raw": raw,
        "model": model,
    }
    seconds, labels = _seconds(times), reports.file_labels(files)
    with reports.spinner("Certifying"):
        records = [load(file) for file in files]
        targets = [read_state(path) for path in target or []]
        if len(targets) == 1:
            options["target"] = targets.pop()
        result = (
            certify_series(records, seconds, targets=targets or None, labels=labels, **options)
            if files[1:] or seconds or targets
            else certify(records[0], label=labels[0], **options)
        )
    outputs.deliver(result)


def _seconds(text: str | None) -> list[float] | None:
    try:
        return None if text is None else [float(part) for part in text.split(",")]
    except ValueError as error:
        raise InputError(f"--times must list seconds, as in 0,1e-3,3e-3, got {text!r}") from error
