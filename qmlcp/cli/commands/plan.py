"""``qmlcp plan``: the settings and shots that a wanted precision takes."""

import json
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from qmlcp.cli.options import option
from qmlcp.cli.record_options import Load, reads_records
from qmlcp.cli.terminal import say
from qmlcp.errors import InputError
from qmlcp.inputs import STATE_FILES, parse_qubits, read_state

if TYPE_CHECKING:
    from qmlcp.estimators import Plan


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
        str | None,
        option("KIND", "For --state: cue or pauli; for a fidelity also target or parity."),
    ] = None,
    assume: Annotated[
        list[str] | None, option("NAME", "short-range, to plan for a factorised value.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the plan as JSON.")] = False,
) -> None:
    """Find the settings and shots that reach a wanted precision."""
    from qmlcp.estimators import plan

    ensemble = ensemble and ensemble.lower()
    if pilot and not state:
        source: object = load(pilot)
    elif state and not pilot:
        source = read_state(state)
    else:
        raise InputError("give either a pilot record, or --state FILE to simulate one")
    goal = read_state(target) if target else None
    result = plan(
        source,
        stderr,
        quantity=quantity,
        subsystem=parse_qubits(subsystem),
        target=goal,
        observable=observable,
        num_shots=num_shots,
        setting_cost=setting_cost,
        ensemble=ensemble,
        assume=assume or (),
    )
    say(json.dumps(asdict(result)) if as_json else str(result))
    if result.ensemble == "target":
        say(f"Next: {_measuring(result)}", err=True)
    elif result.quantity == "fidelity" and subsystem is None and ensemble is None:
        with suppress(InputError):
            known = source if goal is None else goal
            chosen = plan(known, stderr, ensemble="target")
            if 2 * chosen.total_shots < result.total_shots:
                saving = f"Settings chosen for the target need {chosen.total_shots:,} shots"
                say(f"{saving}: {_measuring(chosen)}", err=True)


def _measuring(found: "Plan") -> str:
    return (
        f"qmlcp measure CIRCUIT --ensemble target --num-settings {found.num_settings} "
        f"--num-shots {found.num_shots}"
    )
