"""What the commands that take or save measurements share."""

from collections.abc import Callable, Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from qmlcp.cli.options import option
from qmlcp.cli.terminal import confirm, say
from qmlcp.errors import InputError

if TYPE_CHECKING:
    from qmlcp.design.schedule import Schedule
    from qmlcp.design.shadow import ShadowDesign
    from qmlcp.hardware import Cost
    from qmlcp.records import Record

NUM_SETTINGS = 500

Account = Annotated[str | None, option("NAME", "The saved IBM account, if not the default.")]
Timeout = Annotated[
    float | None, option("SECONDS", "Stop waiting after this long; 0 submits and leaves.", min=0)
]
MaxAttempts = Annotated[int, option("N", "How often a failing job may be submitted.", min=1)]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Submit to a paid device without asking.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace an existing output file.")]


reservations = ExitStack()
"""What the command in progress holds, such as its outputs, which ``main`` releases when it ends."""


def check_output(path: Path, overwrite: bool) -> None:
    """Refuse a path where the result could not or must not go, and keep other runs off it."""
    from qmlcp.locks import reserved_file

    if path.is_dir():
        raise InputError(f"{path} is a folder; name a file in it")
    reservations.enter_context(reserved_file(path))
    if path.exists() and not overwrite:
        raise InputError(f"{path} already exists; name another output, or pass --overwrite")


def check_npz_output(path: Path, overwrite: bool) -> None:
    """As ``check_output``, and refuse a name that would hide the format."""
    if path.suffix.lower() != ".npz":
        raise InputError(f"the output is an npz file, so its name must end in .npz, got {path}")
    check_output(path, overwrite)


def read_ensemble(text: str) -> "str | Schedule | ShadowDesign | Record":
    """What ``--ensemble`` names."""
    from qmlcp.design.schedule import SCHEDULE_FORMAT, Schedule
    from qmlcp.design.shadow import ShadowDesign
    from qmlcp.records import load

    if text.lower() in ("cue", "pauli", "target"):
        return text.lower()
    if not Path(text).is_file():
        raise InputError(
            f"--ensemble must be cue, pauli, target or a file, and there is no file {text}"
        )
    if not text.lower().endswith(".json"):
        return load(text)
    scheduled = SCHEDULE_FORMAT.encode() in Path(text).read_bytes()
    return Schedule.load(text) if scheduled else ShadowDesign.load(text)


def ask(costs: Iterable["Cost"], yes: bool) -> None:
    """Show what would be paid for, and go on only if the user agrees."""
    for cost in costs:
        say(f"To submit: {cost}", err=True)
    if not yes:
        confirm("Submit?")


def save_record(take: Callable[[], "Record"], path: Path) -> bool:
    """Save the record from ``take`` and return True, or say why the run stopped."""
    from qmlcp.hardware import RunStopped

    try:
        record = take()
    except RunStopped as stop:
        say(f"qmlcp: {stop}", err=True)
        return False
    record.save(path)
    show_saved(record, path)
    return True


def show_saved(record: "Record", path: Path) -> None:
    """Say what a new file holds."""
    say(f"{path}: {repr(record).removeprefix('<Record: ').removesuffix('>')}")
