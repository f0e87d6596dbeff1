"""``qmlcp schedule``: the settings for observables or a target state, and their cost."""

import re
import shlex
from pathlib import Path
from typing import Annotated

import typer

from qmlcp.cli import noise_options, runs
from qmlcp.cli.options import option, output_option
from qmlcp.cli.terminal import say
from qmlcp.errors import InputError
from qmlcp.inputs import STATE_FILES, read_observable, read_state

_STATE_SUFFIXES = (".qasm", ".qasm2", ".qasm3", ".qpy", ".npy")


def command(
    goals: Annotated[
        list[str],
        typer.Argument(
            help="Observables, each a file of Pauli labels and coefficients or a label such as "
            "IXZ; or one target state, as .qasm, .qpy or .npy."
        ),
    ],
    guess: Annotated[
        str | None, option("STATE", f"Bits such as 0011, qubit 0 rightmost; or {STATE_FILES}.")
    ] = None,
    depth: Annotated[str, option("N", "The most layers of two-qubit gates, or any.")] = "0",
    error_rate: noise_options.ErrorRate = None,
    backend: noise_options.Backend = None,
    stderr: noise_options.Stderr = 0.01,
    output: Annotated[Path | None, output_option("FILE", "Save the schedule, as .json.")] = None,
    overwrite: runs.Overwrite = False,
) -> None:
    """Choose the settings for observables or a target state, and count their shots."""
    from qmlcp.protocols.schedules import schedule

    noise = noise_options.noise(error_rate, backend)
    if not re.fullmatch(r"\d{1,9}|any|none", depth := depth.strip().lower()):
        raise InputError(f"--depth must be a whole number or any, got {depth!r:.40}")
    if not 1e-100 < stderr < 1e100:
        raise InputError(f"--stderr must be above 0, got {stderr:g}")
    if output is not None:
        if output.suffix.lower() != ".json":
            raise InputError(f"a schedule is saved as JSON, so {output} must end in .json")
        runs.check_output(output, overwrite)
    is_state = any(Path(goal).suffix.lower() in _STATE_SUFFIXES for goal in goals)
    if is_state and len(goals) > 1:
        raise InputError("give either one target state or any number of observables")
    is_label = guess is None or re.fullmatch("[01+rl-]+", guess)
    chosen = schedule(
        read_state(Path(goals[0])) if is_state else [read_observable(goal) for goal in goals],
        guess=guess if is_label else read_state(Path(str(guess))),
        depth=int(depth) if depth.isdigit() else None,
        noise=noise,
    )
    say(chosen.table(stderr))
    if output is not None:
        chosen.save(output)
        ensemble = shlex.quote(str(output))
        say(f"Next: qmlcp measure CIRCUIT --ensemble {ensemble} --total-shots N", err=True)
