"""``qmlcp measure``."""

import shlex
from dataclasses import fields
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from qmlcp.cli import runs
from qmlcp.cli.options import PAIR, limit_changes, named_values, option, output_option
from qmlcp.cli.terminal import say
from qmlcp.errors import InputError
from qmlcp.hardware.jobs.limits import MAX_ATTEMPTS
from qmlcp.inputs import parse_qubits

if TYPE_CHECKING:
    from qmlcp.hardware import Run

_NUM_SHOTS = 150


def command(
    circuit: Annotated[Path, typer.Argument(help="The preparation: OpenQASM 2 or 3, or QPY.")],
    backend: Annotated[
        list[str] | None,
        option(
            "NAME",
            "aer (the default), ion_trap, superconducting_chain, a profile's path, fake_fez, "
            "ibm_fez, ... Repeat it to use the same settings on each.",
            "--backend",
            "-b",
        ),
    ] = None,
    output: Annotated[
        Path | None, output_option("FILE", "The record; by default named after the circuit.")
    ] = None,
    num_settings: Annotated[
        int | None, option("N", f"How many settings; {runs.NUM_SETTINGS} by default.")
    ] = None,
    num_shots: Annotated[
        int | None, option("N", f"The shots in each setting; {_NUM_SHOTS} by default.")
    ] = None,
    total_shots: Annotated[
        int | None, option("N", "For target or a schedule, in place of those two options.")
    ] = None,
    ensemble: Annotated[
        str, option("KIND", "cue, pauli, target, a schedule's or design's .json, or a record.")
    ] = "cue",
    seed: Annotated[int | None, option("N", "Fixes the settings, and a simulator's shots.")] = None,
    parameter: Annotated[list[str] | None, option(PAIR, "A parameter of the circuit.")] = None,
    qubits: Annotated[str | None, option("LIST", "Measure only these, such as 0-3,7.")] = None,
    layout: Annotated[str | None, option("LIST", "The physical qubit of each qubit.")] = None,
    optimization_level: Annotated[int | None, option("N", "The transpiler's, 0 to 3.")] = None,
    calibration_settings: Annotated[
        int | None, option("N", "Settings that measure |0...0>; by default a quarter as many.")
    ] = None,
    pilot: Annotated[
        bool | None,
        typer.Option(help="Let the first shots set a schedule's shares; by default with no guess."),
    ] = None,
    engine: Annotated[str, option("NAME", "auto, or sampler to simulate every setting.")] = "auto",
    mode: Annotated[
        str | None, option("KIND", "Runtime's batch (default), session or job.")
    ] = None,
    sampler_option: Annotated[
        list[str] | None,
        option(PAIR, "For Runtime's Sampler, such as dynamical_decoupling.enable=true."),
    ] = None,
    limit: Annotated[
        list[str] | None, option(PAIR, "A limit on each job, such as settings_per_job=300.")
    ] = None,
    journal: Annotated[
        Path | None,
        option("FOLDER", "Where to keep the run; for a paid one, by default beside the record."),
    ] = None,
    account: runs.Account = None,
    instance: Annotated[str | None, option("NAME", "The account's instance.")] = None,
    timeout: runs.Timeout = None,
    max_attempts: runs.MaxAttempts = MAX_ATTEMPTS,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Only show the jobs, shots and QPU time.")
    ] = False,
    yes: runs.Yes = False,
    overwrite: runs.Overwrite = False,
) -> None:
    """Take randomized measurements of a circuit, on a simulator or a device."""
    import numpy as np

    from qmlcp import hardware
    from qmlcp.design.schedule import Schedule
    from qmlcp.hardware.jobs.journal import check_unused
    from qmlcp.records import Record

    preparation = hardware.read_circuit(circuit, named_values(parameter, "--parameter"))
    names = backend or ["aer"]
    outputs = _one_each(output or Path(circuit.stem + ".npz"), names)
    for path in [] if dry_run else outputs:
        runs.check_output(path, overwrite)
    limits = limit_changes(limit, [field.name for field in fields(hardware.Limits)])
    options: dict[str, Any] = {
        "qubits": parse_qubits(qubits, "--qubits"),
        "layout": parse_qubits(layout, "--layout"),
        "optimization_level": optimization_level,
        "calibration_settings": calibration_settings,
        "pilot": pilot,
        "engine": engine.lower(),
        "mode": mode and mode.lower(),
        "sampler_options": _nested(named_values(sampler_option, "--sampler-option")) or None,
        "limits": hardware.Limits(**limits) if limits else None,
    }
    settings: object = runs.read_ensemble(ensemble)
    # Shots for a target without a number of settings are more likely meant as the total.
    unsized = settings == "target" and num_shots is not None and num_settings is None
    if not isinstance(settings, Schedule) and total_shots is None and not unsized:
        num_shots = _NUM_SHOTS if num_shots is None else num_shots
        if num_settings is None and not isinstance(settings, Record):
            num_settings = runs.NUM_SETTINGS
    options |= {"num_shots": num_shots, "total_shots": total_shots}
    prepared: list[Run] = []
    for name in names:
        device = hardware.get_backend(name, account=account, instance=instance)
        # Each further backend takes the first one's settings, or a pilot, and a seed of its own.
        given = np.random.default_rng(prepared[-1].plan.seed) if prepared else seed
        options |= {"ensemble": settings, "num_settings": num_settings, "seed": given}
        prepared.append(hardware.prepare_run(preparation, device, **options))
        if not (first := prepared[0].plan).pilot:
            settings = first.settings
            options |= {"num_shots": first.num_shots, "total_shots": None}
    if dry_run:
        say("\n".join(str(run.cost) for run in prepared))
        return

    journals: list[Path | None] = [
        path.with_suffix(".journal") if run.paid else None
        for run, path in zip(prepared, outputs, strict=True)
    ]
    if journal is not None:
        journals = list(_one_each(journal, names))
    for folder in filter(None, journals):
        check_unused(folder)
    if costs := [run.cost for run in prepared if run.paid]:
        runs.ask(costs, yes)
    saved = []
    for run, kept_in, path in zip(prepared, journals, outputs, strict=True):
        take = partial(run.execute, journal=kept_in, timeout=timeout, max_attempts=max_attempts)
        saved.append(runs.save_record(take, path))
    if not all(saved):
        raise typer.Exit(1)
    if prepared[0].plan.settings.ensemble in ("designed", "scheduled"):
        say(f"Next: qmlcp expectation {shlex.quote(str(outputs[0]))} LABEL...", err=True)
        return
    # A target cannot hold free parameters.
    target = [] if parameter else ["--target", circuit]
    words = ["compare", *outputs[:2]] if outputs[1:] else ["certify", *outputs, *target]
    say(f"Next: {shlex.join(['qmlcp', *map(str, words)])}", err=True)


def _one_each(path: Path, backends: list[str]) -> list[Path]:
    """``path`` for one backend, or else a name for each."""
    if len(backends) == 1 or not path.name:
        return [path] * len(backends)
    labels = [Path(name).stem.lower() for name in backends]
    if len(set(labels)) < len(labels):
        labels = [f"{i}-{label}" for i, label in enumerate(labels, 1)]
    return [path.with_stem(f"{path.stem}-{label}") for label in labels]


def _nested(pairs: dict[str, Any]) -> dict[str, Any]:
    tree: dict[str, Any] = {}
    for name, value in pairs.items():
        *groups, key = name.split(".")
        table = tree
        for group in groups:
            if not isinstance(table := table.setdefault(group, {}), dict):
                raise InputError(f"--sampler-option sets both {group} and {name}")
        table[key] = value
    return tree
