"""``qmlcp expectation``: Pauli strings from a record, designed or not."""

import json
from typing import Annotated

import typer

from qmlcp.cli.record_options import Load, RecordFile, reads_records
from qmlcp.cli.reports import Assume, Raw


@reads_records
def command(
    file: RecordFile,
    labels: Annotated[
        list[str], typer.Argument(help="Pauli strings such as IXZ; qubit 0 is rightmost.")
    ],
    load: Load,
    confidence: Annotated[float, typer.Option(metavar="LEVEL", help="Of the intervals.")] = 0.95,
    assume: Assume = None,
    raw: Raw = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print the estimates as JSON.")] = False,
) -> None:
    """Estimate the expectation values of Pauli strings."""
    from qmlcp.estimators import expectation
    from qmlcp.report import notation
    from qmlcp.report.document import estimate_entries

    record = load(file)
    estimate = expectation(record, labels, calibration=False if raw else None, assume=assume or ())
    entries = dict(zip(labels, estimate_entries(estimate, confidence), strict=True))
    if as_json:
        typer.echo(json.dumps(entries, indent=2, allow_nan=False))
        return
    for label, entry in entries.items():
        interval = f"{notation.percent(confidence)} interval {notation.interval(entry)}"
        detail = interval if entry["resolved"] else entry["reason"]
        typer.echo(f"{label}  {notation.concise(entry):>11}  {detail}")
    typer.echo(f"Method: {estimate.method}.")
