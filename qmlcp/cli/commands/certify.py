"""``qmlcp certify``."""

from pathlib import Path
from typing import Annotated, Any

import typer

from qmlcp.cli import fit_options, reports
from qmlcp.cli.options import option
from qmlcp.cli.record_options import Load, reads_records
from qmlcp.errors import InputError
from qmlcp.inputs import STATE_FILES, parse_qubits, read_target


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
    times: fit_options.Seconds = None,
    chain: Annotated[
        Path | None, option("FILE", "Include a fit of this chain, as `qmlcp fit` does.")
    ] = None,
    free: fit_options.Free = None,
    json: reports.JsonFile = None,
    html: reports.HtmlFile = None,
) -> None:
    """Estimate purities, entropies and the fidelity to a target."""
    from qmlcp.certificates import certify, certify_series

    outputs = reports.Outputs(json, html)
    outputs.check([*files, *(target or []), *([chain] if chain else [])])
    if free and not chain:
        raise InputError("--free names what to fit, so it needs --chain")
    options: dict[str, Any] = {
        "min_fidelity": min_fidelity,
        "confidence": confidence,
        "subsystem": parse_qubits(subsystem),
        "assume": assume or (),
        "raw": raw,
        "model": model,
    }
    seconds, labels = fit_options.parse_times(times), reports.file_labels(files)
    records = [load(file) for file in files]
    targets = [read_target(path) for path in target or []]
    if len(targets) == 1:
        options["target"] = targets.pop()
    fit = fit_options.fit_chain(records, seconds, chain, free) if chain else None
    result = (
        certify_series(records, seconds, targets=targets or None, labels=labels, fit=fit, **options)
        if files[1:] or seconds or targets or fit
        else certify(records[0], label=labels[0], **options)
    )
    outputs.deliver(result)
