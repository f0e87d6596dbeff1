"""``qmlcp settings``: draw settings for a lab's own control system."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from qmlcp.cli import runs
from qmlcp.cli.options import option
from qmlcp.cli.terminal import say
from qmlcp.errors import InputError, positive_integer

if TYPE_CHECKING:
    import numpy as np

    from qmlcp.records import Settings


def command(
    output: Annotated[
        Path, typer.Argument(help="The .npz file to write. The other files go beside it.")
    ],
    ensemble: Annotated[
        str, option("KIND", "cue, pauli, a schedule's or design's .json, or a record to repeat.")
    ] = "cue",
    num_qubits: Annotated[int | None, option("N", "For cue and pauli: how many qubits.")] = None,
    num_settings: Annotated[
        int | None, option("N", f"How many settings; {runs.NUM_SETTINGS} by default.")
    ] = None,
    total_shots: Annotated[int | None, option("N", "For a schedule: the shots to spend.")] = None,
    calibration_settings: Annotated[
        int | None,
        option("N", "Settings that measure |0...0>; by default a quarter as many.", min=0),
    ] = None,
    seed: Annotated[int | None, option("N", "Fixes the settings.", min=0)] = None,
    overwrite: runs.Overwrite = False,
) -> None:
    """Draw settings for your own control system, and save them with their pulse angles."""
    from qmlcp import files
    from qmlcp.design.pulses import exported
    from qmlcp.records.formats.settings_files import write_settings

    runs.check_npz_output(output, overwrite)
    settings, num_shots, rng = _drawn(ensemble, num_qubits, num_settings, total_shots, seed)
    if num_qubits not in (None, width := settings.shape[1]):
        raise InputError(f"{ensemble} is for {width} qubits, but --num-qubits is {num_qubits}")
    drawn, convert = {output: settings}, ["--settings-file", str(output)]
    if calibration_settings is None:
        calibration_settings = settings.num_calibration_settings
    if calibration_settings:
        runs.check_output(zeros := output.with_stem(f"{output.stem}-calibration"), overwrite)
        drawn[zeros] = settings.calibration(calibration_settings, rng)
        convert += ["--calibration", "CALIBRATION_SHOTS", "--calibration-settings-file", str(zeros)]
    beside = {}
    for path, each in drawn.items():
        ending, text = exported(each)
        runs.check_output(table := path.with_name(f"{path.stem}-{ending}"), overwrite)
        beside[path] = table, text
    shots = "" if num_shots is None else f" x {num_shots} shots"
    for path, (table, text) in beside.items():
        with files.atomic_write(table) as file:
            file.write(text.encode())
            write_settings(drawn[path], path)
        say(f"{path}: {width} qubits, {len(drawn[path])} settings{shots}; run {table}")
    say(f"Next: qmlcp convert SHOTS RECORD.npz {shlex.join(convert)}", err=True)


def _drawn(
    ensemble: str,
    num_qubits: int | None,
    num_settings: int | None,
    total_shots: int | None,
    seed: int | None,
) -> "tuple[Settings, int | None, np.random.Generator]":
    """The settings that ``measure`` would take, any shots planned for each, and a fresh stream."""
    from qmlcp.design.ensembles import unscheduled_settings
    from qmlcp.design.schedule import Schedule
    from qmlcp.records import Record
    from qmlcp.records.seeds import split_seed

    source, rng = runs.read_ensemble(ensemble), split_seed(seed, "calibration")[1]
    if isinstance(source, Schedule):
        if total_shots is None or num_settings is not None:
            raise InputError("a schedule chooses the number of settings; give --total-shots alone")
        return *source.draw(total_shots, seed), rng
    if total_shots is not None or source == "target":
        raise InputError(
            "--total-shots and a target need a schedule's file as the --ensemble; write one with "
            "`qmlcp schedule CIRCUIT -o FILE.json`"
        )
    if num_settings is None and not isinstance(source, Record):
        num_settings = runs.NUM_SETTINGS
    width = num_qubits if isinstance(source, str) else source.num_qubits
    width = positive_integer(width, "--num-qubits")
    return unscheduled_settings(source, num_settings, width, seed)[0], None, rng
