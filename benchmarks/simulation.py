"""The noisy engine and the two samplers, against QuTiP and Aer.

    OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 python benchmarks/simulation.py

Both solvers run to 10 ms at their default tolerances and keep the state at every millisecond.
The time of one setting includes its 300 shots, and for qmlcp its share of building the Pauli
tensor. The time of one shot is for Aer the marginal one, and for qmlcp the mean over 200 x 500.
"""

from collections.abc import Iterator

import numpy as np
import qutip
from qiskit import QuantumCircuit
from qiskit_aer import AerSimulator
from timing import Row, print_ratios, seconds

from qmlcp.hardware import trotter_circuit
from qmlcp.records import Settings
from qmlcp.simulation import HeisenbergChain, Noise, XYChain, evolve
from qmlcp.simulation.quench import Quench
from qmlcp.simulation.reference import problem
from qmlcp.states.sampler import sample

RNG = np.random.default_rng(0)
NOTES: list[str] = []


def noisy_chain() -> Iterator[Row]:
    chain = XYChain.power_law(10, 420, 1.24)
    noise = Noise(preparation_error=0.005, flip_rate=0.7, decay_rate=1 / 1.5)
    times = np.linspace(0, 0.01, 11)
    hamiltonian, initial, jumps = problem(Quench(chain, noise, "neel"))
    options = {"matrix_form": True}
    states = []

    def mesolve():
        states.extend(qutip.mesolve(hamiltonian, initial, times, jumps, options=options).states)

    ours = seconds(lambda: evolve(chain, times, noise=noise))
    theirs = seconds(mesolve, 1, warm_up=False)
    yield Row("noisy evolution, 10 qubits", ours, "QuTiP mesolve, matrix_form", theirs, 200)
    rho, state = states[-1], evolve(chain, times, noise=noise)[-1]
    gap = max(
        abs(state.renyi_entropy(range(k)) + np.log2(rho.ptrace(range(10 - k, 10)).purity()))
        for k in range(1, 11)
    )
    NOTES.append(f"At 10 ms the two solvers' prefix entropies differ by up to {gap:.1e} bit.")

    settings, matrix = Settings.draw("cue", 1024, 10, RNG), rho.full().astype(np.complex64)

    def rotate():
        unitary = qutip.tensor([qutip.Qobj(u) for u in settings.unitaries[0, ::-1]])
        chances = (unitary * rho * unitary.dag()).diag().real.clip(0)
        return RNG.choice(len(chances), 300, p=chances / chances.sum())

    ours = seconds(lambda: sample(matrix, settings.axes, 300, RNG)) / len(settings)
    yield Row("outcomes of one setting", ours, "QuTiP, rotating rho", seconds(rotate, 3), 2000)


def mps_shot() -> Row:
    chain, time = HeisenbergChain(np.ones(19)), 3.0
    (state,) = evolve(chain, [time], engine="mps", tolerance=1e-3)
    ours = seconds(lambda: state.measure(num_settings=200, num_shots=500, seed=0)) / 100_000

    # Aer gets a state of like bond dimension ready made, so that it times little but the shots.
    backend = AerSimulator(
        method="matrix_product_state", matrix_product_state_max_bond_dimension=state.bond_dimension
    )
    preparation = trotter_circuit(chain, time, num_steps=10).decompose("xx_plus_yy")
    preparation.save_matrix_product_state()
    circuit = QuantumCircuit(20)
    circuit.set_matrix_product_state(
        backend.run(preparation).result().data()["matrix_product_state"]
    )
    for qubit, unitary in enumerate(Settings.draw("cue", 1, 20, RNG).unitaries[0]):
        circuit.unitary(unitary, qubit)
    circuit.measure_all()
    few, many = (
        seconds(lambda shots=shots: backend.run(circuit, shots=shots).result(), 3)
        for shots in (500, 2500)
    )
    job = f"one shot of a 20-site MPS, bond {state.bond_dimension}"
    return Row(job, ours, "Aer matrix_product_state", (many - few) / 2000, 50)


def rows() -> Iterator[Row]:
    yield from noisy_chain()
    yield mps_shot()


if __name__ == "__main__":
    print_ratios(rows())
    print("", *NOTES, sep="\n")
