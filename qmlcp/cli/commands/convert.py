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
    calibration: Annotated[
        Path | None, option("FILE", "Attach these shots of |0...0>, read with the same options.")
    ] = None,
    calibration_settings_file: Annotated[
        Path | None, option("FILE", "The calibration's settings, if its file has none.")
    ] = None,
    overwrite: runs.Overwrite = False,
) -> None:
    """Save measurements as a qmlcp record, or for RandomMeas.jl."""
    if calibration is None and calibration_settings_file is not None:
        raise InputError("--calibration-settings-file needs the shots too; give --calibration")
    if calibration is not None and to == "randommeas":
        raise InputError("RandomMeas.jl's format holds no calibration; convert it on its own")
    if output.exists() and any(map(output.samefile, filter(None, (file, calibration)))):
        raise InputError(f"{output} is the input itself; choose another name for the output")
    runs.check_npz_output(output, overwrite)
    record = load(file)
    if calibration is not None:
        zeros = load(calibration, settings_file=calibration_settings_file)
        if zeros.settings is None:
            raise InputError(f"{calibration} has no settings; give --calibration-settings-file")
        record = record.replace(calibration=zeros)
    record.save(output, format=to)
    runs.show_saved(record, output)
