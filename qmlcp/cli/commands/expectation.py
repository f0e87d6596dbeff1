"""``qmlcp expectation``: Pauli strings and operators from a record of any settings."""

import json
import math
from typing import Annotated

import typer

from qmlcp.cli.record_options import Load, RecordFile, reads_records
from qmlcp.cli.reports import Assume, Raw
from qmlcp.cli.terminal import say
from qmlcp.inputs import read_observable


@reads_records
def command(
    file: RecordFile,
    labels: Annotated[
        list[str],
        typer.Argument(
            help="Pauli labels such as IXZ, with qubit 0 rightmost, or files of labels and their "
            "coefficients."
        ),
    ],
    load: Load,
    confidence: Annotated[float, typer.Option(metavar="LEVEL", help="Of the intervals.")] = 0.95,
    assume: Assume = None,
    raw: Raw = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print the estimates as JSON.")] = False,
) -> None:
    """Estimate the expectation values of Pauli strings, or of operators in files."""
    from qmlcp.estimators import expectation
    from qmlcp.report import notation
    from qmlcp.report.document import estimate_entries

    observables, record = [read_observable(label) for label in labels], load(file)
    calibration = False if raw else None
    estimate = expectation(record, observables, calibration=calibration, assume=assume or ())
    entries = dict(zip(labels, estimate_entries(estimate, confidence), strict=True))
    if as_json:
        say(json.dumps(entries, indent=2, allow_nan=False))
        return
    for label, entry in entries.items():
        digits = max(3, 1 - math.floor(math.log10(entry["stderr"] or 1)))
        interval = f"{notation.percent(confidence)} interval {notation.interval(entry, digits)}"
        detail = interval if entry["resolved"] else entry["reason"]
        say(f"{label}  {notation.concise(entry):>11}  {detail}")
    say(f"Method: {estimate.method}.")
