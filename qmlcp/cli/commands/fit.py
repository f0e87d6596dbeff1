"""``qmlcp fit``."""

from pathlib import Path
from typing import Annotated

import typer

from qmlcp.cli import fit_options, reports
from qmlcp.cli.options import option
from qmlcp.cli.record_options import Load, reads_records


@reads_records
def command(
    files: Annotated[
        list[Path], typer.Argument(help="Measurements of one quench, at known times.")
    ],
    load: Load,
    chain: Annotated[
        Path, option("FILE", "The nominal chain and its noise: a TOML file, or a fit's JSON.")
    ],
    times: fit_options.Seconds = None,
    free: fit_options.Free = None,
    json: reports.JsonFile = None,
    html: reports.HtmlFile = None,
) -> None:
    """Fit a simulator's Hamiltonian and noise, and say where it departs from nominal."""
    outputs = reports.Outputs(json, html)
    outputs.check([*files, chain])
    seconds = fit_options.parse_times(times)
    outputs.deliver(fit_options.fit_chain([load(file) for file in files], seconds, chain, free))
