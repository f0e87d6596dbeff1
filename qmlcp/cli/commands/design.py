"""``qmlcp design``: measurement circuits for the supports of observables."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from qmlcp.cli import noise_options, runs
from qmlcp.cli.options import option, output_option
from qmlcp.cli.terminal import say
from qmlcp.errors import InputError
from qmlcp.inputs import parse_qubits

if TYPE_CHECKING:
    from qiskit.quantum_info import SparsePauliOp

    from qmlcp.design.shadow import ShadowDesign

_MAX_EXPORTED = 100_000


def command(
    supports: Annotated[
        list[str],
        typer.Argument(help="Each as qubits, such as 0-3,7, or as a Pauli label, such as IXXZ."),
    ],
    num_qubits: Annotated[
        int | None, option("N", "The line's length; by default up to the last qubit named.")
    ] = None,
    method: Annotated[str, option("NAME", "auto, pinned, search, rnn or pauli.")] = "auto",
    depth: Annotated[int, option("N", "The most layers of two-qubit gates.")] = 8,
    error_rate: noise_options.ErrorRate = None,
    backend: noise_options.Backend = None,
    stderr: noise_options.Stderr = 0.01,
    output: Annotated[
        list[Path] | None,
        output_option(
            "FILE",
            "Save the design (.json), or drawn circuits as QPY (.qpy) or OpenQASM 3 (.qasm). "
            "It may be repeated.",
        ),
    ] = None,
    num_settings: Annotated[
        int, option("N", "How many circuits a .qpy file holds.", min=1, max=_MAX_EXPORTED)
    ] = 1,
    seed: Annotated[int, option("N", "Fixes the drawn circuits.", min=0)] = 0,
    overwrite: runs.Overwrite = False,
) -> None:
    """Design a shadow measurement, draw it, and count its shots."""
    from qmlcp.protocols.shadows import design_shadow

    noise = noise_options.noise(error_rate, backend)
    if not 0 < stderr <= 1:
        raise InputError(f"--stderr must be above 0 and at most 1, got {stderr:g}")
    for path in output or []:
        if path.suffix.lower() not in (".json", ".qpy", ".qasm"):
            raise InputError(f"{path}: the name must end in .json, .qpy or .qasm")
        if path.suffix.lower() == ".qasm" and num_settings > 1:
            raise InputError(f"{path}: OpenQASM holds one circuit; save several as .qpy")
        runs.check_output(path, overwrite)
    parsed, widths = zip(*map(_support, supports), strict=True)
    design = design_shadow(
        parsed,
        max(widths) if num_qubits is None else num_qubits,
        depth=depth,
        method=method.lower(),
        noise=noise,
    )
    for path in output or []:
        _save(design, path, num_settings, seed)
        say(f"Saved {path}", err=True)
    say(design.table(stderr))


def _support(text: str) -> tuple["list[int] | SparsePauliOp", int]:
    """A support or an operator, and the least number of qubits that holds it."""
    if re.fullmatch("[IXYZ]+", text.upper()):
        from qiskit.quantum_info import SparsePauliOp

        return SparsePauliOp(text.upper()), len(text)
    qubits = parse_qubits(text) or []
    return qubits, max(qubits) + 1


def _save(design: "ShadowDesign", path: Path, num_settings: int, seed: int) -> None:
    if path.suffix.lower() == ".json":
        return design.save(path)
    from qiskit import qasm3, qpy

    from qmlcp import files

    circuits = design.drawn_circuits(design.draw(num_settings, seed))
    with files.atomic_write(path) as file:
        if path.suffix.lower() == ".qpy":
            qpy.dump(circuits, file)
        else:
            file.write(qasm3.dumps(circuits[0]).encode())
