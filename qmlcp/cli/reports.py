"""What the commands ``certify`` and ``compare`` share: options, outputs and exit statuses."""

from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from qmlcp.cli import runs
from qmlcp.cli.terminal import say
from qmlcp.errors import InputError

if TYPE_CHECKING:
    from qmlcp.report.result import Reportable

_EXIT_STATUS = {"fail": 3, "unresolved": 4}

_STDOUT = Path("-")

JsonFile = Annotated[
    Path | None,
    typer.Option("--json", metavar="FILE", help="Save as JSON; - is standard output."),
]
HtmlFile = Annotated[
    Path | None,
    typer.Option("--html", metavar="FILE", help="Save as one HTML page; - is standard output."),
]
MinFidelity = Annotated[
    float | None,
    typer.Option(
        metavar="F", help="Ask for a verdict. Exit status 0 is pass, 3 fail and 4 unresolved."
    ),
]
Confidence = Annotated[
    float, typer.Option(metavar="LEVEL", help="Of every interval, and so of the verdict.")
]
Qubits = Annotated[
    str | None,
    typer.Option(metavar="QUBITS", help="The qubits to judge, such as 0-3,7; by default all."),
]
Raw = Annotated[bool, typer.Option("--raw", help="Ignore the record's calibration.")]
Assume = Annotated[
    list[str] | None,
    typer.Option(
        metavar="NAME",
        help=(
            "Take for granted: calibration, to go by corrected values; short-range, to go by "
            "products over windows; or family, for narrower learned intervals."
        ),
    ),
]
ModelName = Annotated[
    str, typer.Option(metavar="NAME", help="The learned model: auto, none, a name or a file.")
]


@dataclass(frozen=True)
class Outputs:
    """Where a result goes, besides the terminal."""

    json: Path | None
    html: Path | None

    def check(self, inputs: Iterable[Path]) -> None:
        """Refuse, before any work, a path that cannot be written or that holds someone's data."""
        from qmlcp.report.result import check_replaceable

        if self.json and self.html and self.json.resolve() == self.html.resolve():
            raise InputError(f"--json and --html both name {self.json}; give each its own")
        sources = [path for path in inputs if path.exists()]
        for path in (self.json, self.html):
            if path is None or path == _STDOUT:
                continue
            runs.check_output(path, overwrite=True)
            if path.exists() and any(map(path.samefile, sources)):
                raise InputError(f"{path} is one of the inputs; choose another name for the output")
            # In `qmlcp certify --json *.npz`, the first record would be taken for the output.
            check_replaceable(path)

    def deliver(self, result: "Reportable") -> None:
        """Write every file or none, print the result, and exit with the verdict's status."""
        from qmlcp import files

        formats = ((self.json, result.to_json), (self.html, result.to_html))
        texts = {path: str(render()) for path, render in formats if path is not None}
        printed = texts.pop(_STDOUT, None) or f"{result!r}\n"
        with ExitStack() as stack:
            for path, text in texts.items():
                stack.enter_context(files.atomic_write(path)).write(text.encode())
        say(printed, nl=False)
        for path in texts:
            say(f"Saved {path}", err=True)
        verdict = result.document["verdict"]
        if verdict and verdict["outcome"] != "pass":
            raise typer.Exit(_EXIT_STATUS[verdict["outcome"]])


def file_labels(paths: Sequence[Path]) -> list[str]:
    """The files' names, or their whole paths if two names are the same."""
    names = [path.name for path in paths]
    return names if len(set(names)) == len(names) else [str(path) for path in paths]
