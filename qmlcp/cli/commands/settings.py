"""``qmlcp settings``: draw settings for a lab's own control system."""

import csv
import io
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from qmlcp.cli import runs
from qmlcp.cli.options import option

if TYPE_CHECKING:
    from qmlcp.records import Settings


def command(
    output: Annotated[
        Path, typer.Argument(help="The .npz file to write. The angles go beside it, as .csv.")
    ],
    num_qubits: Annotated[int, option("N", "How many qubits are measured.")],
    num_settings: Annotated[int, option("N", "How many settings.")] = runs.NUM_SETTINGS,
    ensemble: Annotated[str, option("KIND", "cue or pauli.")] = "cue",
    seed: Annotated[int | None, option("N", "Fixes the settings.", min=0)] = None,
    overwrite: runs.Overwrite = False,
) -> None:
    """Draw settings, and save them with the angles of one pulse for each qubit."""
    from qmlcp import files
    from qmlcp.records import Settings
    from qmlcp.records.formats.settings_files import write_settings

    runs.check_npz_output(output, overwrite)
    runs.check_output(angles := output.with_suffix(".csv"), overwrite)
    settings = Settings.draw(ensemble.lower(), num_settings, num_qubits, seed)
    with files.atomic_write(angles) as file:
        file.write(_pulse_table(settings).encode())
        write_settings(settings, output)
    typer.echo(f"{output}: {num_settings} settings of {num_qubits} qubits, with angles in {angles}")
    typer.echo(f"Next: qmlcp convert SHOTS RECORD --settings-file {output}", err=True)


def _pulse_table(settings: "Settings") -> str:
    """The pulse exp(-i theta (X cos phi + Y sin phi) / 2) turns each measured axis onto Z."""
    import numpy as np

    x, y, z = np.moveaxis(settings.axes, -1, 0)
    setting, qubit = np.indices(settings.shape)
    # Adding zero turns -0.0 into 0.0, which gives a qubit that needs no pulse the phase 0.
    theta, phi = np.arctan2(np.hypot(x, y), z), np.arctan2(0.0 - x, y + 0.0)
    table = io.StringIO()
    writer = csv.writer(table, lineterminator="\n")
    writer.writerow(["setting", "qubit", "theta", "phi"])
    writer.writerows(zip(*(a.ravel().tolist() for a in (setting, qubit, theta, phi)), strict=True))
    return table.getvalue()
