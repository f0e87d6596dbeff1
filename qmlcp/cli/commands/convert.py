"""``qmlcp convert``: save measurements in another format."""

from pathlib import Path
from typing import Annotated

import typer

from qmlcp.cli import runs
from qmlcp.cli.options import option
from qmlcp.cli.record_options import Load, RecordFile, reads_records
from qmlcp.errors import InputError


@reads_records
def command(
    file: RecordFile,
    output: Annotated[Path, typer.Argument(help="The .npz file to write.")],
    load: Load,
    to: Annotated[str, option("FORMAT", "qmlcp or randommeas.")] = "qmlcp",
    overwrite: runs.Overwrite = False,
) -> None:
    """Save measurements as a qmlcp record, or for RandomMeas.jl."""
    if output.suffix.lower() != ".npz":
        raise InputError(f"the output is an npz file, so its name must end in .npz, got {output}")
    if output.exists() and output.samefile(file):
        raise InputError(f"{output} is the input itself; choose another name for the output")
    runs.check_output(output, overwrite)
    record = load(file)
    record.save(output, format=to)
    typer.echo(f"{output}: {record!r}")
