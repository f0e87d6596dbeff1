"""How many shots designed shadows save: by their norms, and by their errors on noisy Aer.

OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 python benchmarks/design.py
"""

from itertools import combinations
from typing import NamedTuple

import numpy as np
from qiskit import QuantumCircuit
from qiskit.quantum_info import SparsePauliOp
from qiskit_aer import AerSimulator
from qiskit_aer.noise import NoiseModel, depolarizing_error

from qmlcp import design_shadow, expectation, measure
from qmlcp.hardware import prepared_state

CZ_ERROR = 0.003
COLOUR_CODE = [[0, 1, 2, 3], [0, 1, 4, 5], [0, 2, 4, 6], [0, 4], [0, 2], [0, 1]]


class Comparison(NamedTuple):
    """The errors of both kinds of shadow, each over the same number of independent runs."""

    truth: float
    pauli_shots: int
    pauli_rmse: float
    designed_shots: int
    designed_rmse: float
    designed_bias: float


def shots_ratio(repeats: int, pauli_settings: int, fewer: int, engine: str) -> Comparison:
    """Estimate a weight-6 string of value 0.5, giving the design ``fewer`` times fewer shots.

    Each setting has one shot. A fifth of the design's shots are its calibration; Pauli shadows
    need none, as only the CZs are noisy. ``engine`` is that of the design's shots.
    """
    model = NoiseModel(basis_gates=["rz", "sx", "x", "cz"])
    # Qiskit's parameter is 4/3 of the average gate infidelity.
    model.add_all_qubit_quantum_error(depolarizing_error(4 / 3 * CZ_ERROR, 2), "cz")
    backend = AerSimulator(noise_model=model)
    circuit = QuantumCircuit(6)
    circuit.ry(0.54, 0)
    circuit.cx(range(5), range(1, 6))
    circuit.s(2)
    string = SparsePauliOp("XXXYXX")
    truth = prepared_state(circuit, backend).expectation_value(string).real

    def errors(settings: int, calibration: int, **options: object) -> np.ndarray:
        sizes = {"num_settings": settings * repeats, "calibration_settings": calibration * repeats}
        record = measure(circuit, backend, num_shots=1, seed=1, **sizes, **options)
        values = []
        for run in range(repeats):
            own = record.calibration[run::repeats] if calibration else False
            values.append(expectation(record[run::repeats], string, calibration=own).value)
        return np.array(values) - truth

    shots = pauli_settings // fewer
    design = design_shadow([range(6)], 6, noise=backend)
    ours = errors(shots - shots // 5, shots // 5, ensemble=design, engine=engine)
    theirs = errors(pauli_settings, 0, ensemble="pauli")
    rmse = [float(np.sqrt(np.mean(e**2))) for e in (theirs, ours)]
    return Comparison(truth, pauli_settings, rmse[0], shots, rmse[1], float(ours.mean()))


def print_norms() -> None:
    """Each method's mean norm over the supports of nine qubits, for each size."""
    print("| k | Supports | Pauli | Random Clifford | search | pinned | Layers |")
    print("| --- " * 7 + "|")
    gains = []
    for k in range(2, 10):
        supports, means = list(combinations(range(9), k)), []
        for method in "search", "pinned":
            designs = [design_shadow([support], 9, method=method) for support in supports]
            means.append(np.mean([d.shadow_norm(d.supports[0]) for d in designs]))
        gains.append(means[0] / means[1])
        cells = k, len(supports), 3**k, 2**k + 1, *(f"{mean:.4g}" for mean in means)
        print("|", " | ".join(map(str, [*cells, max(d.depth for d in designs)])), "|", flush=True)
    gain = np.exp(np.log(gains).mean())
    print(f"\nPinning takes {gain:.3f} times fewer shots, as a geometric mean (target: 2.7).")
    worst = max(map(design_shadow(COLOUR_CODE, 8).shadow_norm, COLOUR_CODE))
    print(f"The colour code's mixture takes {worst / 81:.3f} of Pauli's shots (target: 0.25).")


def main() -> None:
    print_norms()
    found = shots_ratio(repeats=100, pauli_settings=5000, fewer=10, engine="sampler")
    ratio = found.pauli_shots / found.designed_shots * (found.pauli_rmse / found.designed_rmse) ** 2
    print(
        f"A weight-6 string of value {found.truth:.3f}, at {CZ_ERROR:.1%} a CZ: RMSE "
        f"{found.pauli_rmse:.3f} from {found.pauli_shots:,} Pauli shots, and "
        f"{found.designed_rmse:.3f} (mean error {found.designed_bias:+.3f}) from "
        f"{found.designed_shots:,} designed ones on Aer's sampler, calibration included: "
        f"{ratio:.1f} times fewer shots at equal error (target: 10)."
    )


if __name__ == "__main__":
    main()
