"""``qmlcp compare``."""

from pathlib import Path
from typing import Annotated

import typer

from qmlcp.cli import reports
from qmlcp.cli.record_options import Load, reads_records
from qmlcp.inputs import parse_qubits


@reads_records
def command(
    files: Annotated[
        list[Path], typer.Argument(help="Two or more records, best of the same settings.")
    ],
    load: Load,
    min_fidelity: reports.MinFidelity = None,
    confidence: reports.Confidence = 0.95,
    subsystem: reports.Qubits = None,
    assume: reports.Assume = None,
    raw: reports.Raw = False,
    model: reports.ModelName = "auto",
    json: reports.JsonFile = None,
    html: reports.HtmlFile = None,
) -> None:
    """Estimate F_max between devices, or between runs of one."""
    from qmlcp.certificates import compare

    outputs = reports.Outputs(json, html)
    outputs.check(files)
    comparison = compare(
        [load(file) for file in files],
        min_fidelity=min_fidelity,
        confidence=confidence,
        subsystem=parse_qubits(subsystem),
        assume=assume or (),
        raw=raw,
        model=model,
        labels=reports.file_labels(files),
    )
    outputs.deliver(comparison)
