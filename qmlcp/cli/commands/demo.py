"""``qmlcp demo``: the main job from end to end, on a simulated ion trap and a fake IBM chip."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from qmlcp.cli.options import option, output_option
from qmlcp.cli.reports import Outputs
from qmlcp.cli.terminal import say
from qmlcp.progress import task

if TYPE_CHECKING:
    from qmlcp.certificates import Certificate

_TIME = 2e-3
_MIN_FIDELITY = 0.5

_CHIP_QUBITS, _CHIP_SHOTS, _CHIP_MIN_FIDELITY = 100, 50_000, 0.3


def command(
    output: Annotated[Path, output_option("FOLDER", "Where to put the files.")] = Path(
        "qmlcp-demo"
    ),
    seed: Annotated[int, option("N", "Fixes settings and shots.", min=0)] = 1,
) -> None:
    """Measure and certify a 10-qubit XY quench and a 100-qubit cluster state, on simulators."""
    output.mkdir(parents=True, exist_ok=True)
    outputs = Outputs(output / "certificate.json", output / "certificate.html")
    chip_json, chip_html = output / "chip.json", output / "chip.html"
    outputs.check([])
    Outputs(chip_json, chip_html).check([])
    record_file, target_file = output / "demo-record.npz", output / "demo-reference.npy"
    with task("Loading Qiskit and QuTiP") as report:
        report(0, 100)
        import numpy as np

        from qmlcp import files
        from qmlcp.certificates import certify
        from qmlcp.hardware import measure, trotter_circuit
        from qmlcp.simulation import XYChain, evolve

        chain = XYChain.power_law(10, coupling=420, alpha=1.24)
        (state,) = evolve(chain, [_TIME], engine="qutip")
        reference = state.to_qiskit().data
        report(10, 100, "Measuring the Trotter circuit on noisy Aer")
        record = measure(
            trotter_circuit(chain, _TIME, num_steps=3, order=2),
            "ion_trap",
            num_settings=500,
            num_shots=150,
            seed=seed,
            progress=lambda done, total: report(10 + 30 * done / total, 100),
        )
        record.save(record_file)
        with files.atomic_write(target_file) as file:
            np.save(file, reference)
        report(40, 100, "Certifying")
        label = "XY quench at 2 ms on a simulated ion trap, against QuTiP"
        certificate = certify(record, target=reference, min_fidelity=_MIN_FIDELITY, label=label)
        report(55, 100, "Measuring and certifying 100 qubits on fake_fez")
        chip = _certified_chip(output / "chip-record.npz", seed)
        chip.to_json(chip_json)
        chip.to_html(chip_html)
        report(100, 100, "Done")
    again = ["qmlcp", "certify", record_file, "--target", target_file, "--min-fidelity", 0.9]
    outputs.deliver(certificate)
    title, verdict, facts, *_ = repr(chip).split("\n\n")
    say(f"\n{title}\n\n{verdict}\n\n{facts}")
    say(f"Saved {chip_html}, with a map of the chip's errors", err=True)
    say(f"Try a stricter bar: {shlex.join(map(str, again))}", err=True)


def _certified_chip(record_file: Path, seed: int) -> "Certificate":
    """A cluster state, measured in settings that are chosen for it."""
    from qiskit import QuantumCircuit

    from qmlcp.certificates import certify
    from qmlcp.hardware import measure

    circuit = QuantumCircuit(_CHIP_QUBITS, name="cluster state")
    circuit.h(circuit.qubits)
    for first in (0, 1):
        circuit.cz(circuit.qubits[first:-1:2], circuit.qubits[first + 1 :: 2])
    record = measure(circuit, "fake_fez", ensemble="target", total_shots=_CHIP_SHOTS, seed=seed)
    record.save(record_file)
    return certify(record, target=circuit, min_fidelity=_CHIP_MIN_FIDELITY, assume="calibration")
