"""``qmlcp plan``: the settings and shots that a wanted precision takes."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from qmlcp.cli.options import option
from qmlcp.cli.record_options import Load, reads_records
from qmlcp.errors import InputError
from qmlcp.inputs import STATE_FILES, parse_qubits, read_state


@reads_records
def command(
    load: Load,
    stderr: Annotated[float, option("ERROR", "The standard error to reach, such as 0.02.")],
    pilot: Annotated[
        Path | None, typer.Argument(help="A small run: at least 20 settings of 8 shots.")
    ] = None,
    state: Annotated[
        Path | None, option("FILE", f"Simulate the pilot from this state: {STATE_FILES}.")
    ] = None,
    quantity: Annotated[
        str | None, option("NAME", "entropy (in bits, the default), purity or fidelity.")
    ] = None,
    subsystem: Annotated[
        str | None, option("QUBITS", "Such as 0-4 or 0,2; by default all.")
    ] = None,
    target: Annotated[
        Path | None, option("FILE", "Plan for the fidelity to this state, a file as for --state.")
    ] = None,
    observable: Annotated[
        str | None, option("LABEL", "Plan for a Pauli string such as IXZ; qubit 0 is rightmost.")
    ] = None,
    num_shots: Annotated[
        int | None, option("N", "The shots in each setting; by default the cheapest number.")
    ] = None,
    setting_cost: Annotated[
        float, option("SHOTS", "The time that a change of setting takes, counted in shots.")
    ] = 100,
    ensemble: Annotated[
        str | None, option("KIND", "For --state: cue (the default) or pauli.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the plan as JSON.")] = False,
) -> None:
    """Find the settings and shots that reach a wanted precision."""
    from qmlcp.estimators import plan

    if pilot and not state:
        source: object = load(pilot)
    elif state and not pilot:
        source = read_state(state)
    else:
        raise InputError("give either a pilot record, or --state FILE to simulate one")
    result = plan(
        source,
        stderr,
        quantity=quantity,
        subsystem=parse_qubits(subsystem),
        target=read_state(target) if target else None,
        observable=observable,
        num_shots=num_shots,
        setting_cost=setting_cost,
        ensemble=ensemble,
    )
    typer.echo(json.dumps(asdict(result)) if as_json else str(result))
