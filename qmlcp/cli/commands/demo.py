"""``qmlcp demo``: the main job from end to end, on a simulated ion trap."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from qmlcp.cli.options import option, output_option
from qmlcp.cli.progress import progress_bar
from qmlcp.cli.reports import Outputs

_TIME = 2e-3
_MIN_FIDELITY = 0.5


def command(
    output: Annotated[Path, output_option("FOLDER", "Where to put the files.")] = Path(
        "qmlcp-demo"
    ),
    seed: Annotated[int, option("N", "Fixes settings and shots.", min=0)] = 1,
) -> None:
    """Measure a 10-qubit XY quench on a noisy simulator, and certify it."""
    output.mkdir(parents=True, exist_ok=True)
    outputs = Outputs(output / "certificate.json", output / "certificate.html")
    outputs.check([])
    record_file, target_file = output / "demo-record.npz", output / "demo-reference.npy"
    with progress_bar("Loading Qiskit and QuTiP") as report:
        report(0, 100)
        import numpy as np

        from qmlcp import files
        from qmlcp.certificates import certify
        from qmlcp.hardware import measure, trotter_circuit
        from qmlcp.simulation import XYChain, evolve

        chain = XYChain.power_law(10, coupling=420, alpha=1.24)
        (state,) = evolve(chain, [_TIME], engine="qutip")
        reference = state.to_qiskit().data
        report(15, 100, "Measuring the Trotter circuit on noisy Aer")
        record = measure(
            trotter_circuit(chain, _TIME, num_steps=3, order=2),
            "ion_trap",
            num_settings=500,
            num_shots=150,
            seed=seed,
            progress=lambda done, total: report(15 + 65 * done / total, 100),
        )
        record.save(record_file)
        with files.atomic_write(target_file) as file:
            np.save(file, reference)
        report(80, 100, "Certifying")
        label = "XY quench at 2 ms on a simulated ion trap, against QuTiP"
        certificate = certify(record, target=reference, min_fidelity=_MIN_FIDELITY, label=label)
        report(100, 100, "Done")
    again = ["qmlcp", "certify", record_file, "--target", target_file, "--min-fidelity", 0.9]
    outputs.deliver(certificate)
    typer.echo(f"Try a stricter bar: {shlex.join(map(str, again))}", err=True)
