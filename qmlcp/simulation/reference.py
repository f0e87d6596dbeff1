"""The ``qutip`` engine: QuTiP's own solvers, used as plainly as possible."""

from collections.abc import Iterator

import numpy as np
import qutip

from qmlcp.simulation.quench import Quench
from qmlcp.simulation.states import EvolvedState, mixed_state, vector_state


def evolve(quench: Quench, times: np.ndarray, tolerance: float) -> Iterator[EvolvedState]:
    """The states at increasing ``times``."""
    options = {"atol": 1e-6 * tolerance, "rtol": 1e-4 * tolerance, "nsteps": 10**8}
    hamiltonian, initial, jumps = problem(quench)
    if quench.noise.mixes:
        solver = qutip.MESolver(hamiltonian, jumps, options=options | {"matrix_form": True})
    else:
        solver = qutip.SESolver(hamiltonian, options=options)
    solver.start(initial, 0.0)
    for time in times:
        state = solver.step(time)
        array = state.full()
        if state.isket:
            yield vector_state(quench, time, "qutip", array[:, 0])
        else:
            yield mixed_state(quench, time, "qutip", (array.real + array.imag).view)


def problem(quench: Quench) -> tuple[qutip.Qobj, qutip.Qobj, list[qutip.Qobj]]:
    """The Hamiltonian, the initial state and the jump operators.

    QuTiP's first factor is the highest bit, so every product lists the qubits in reverse.
    """

    def embed(operators: dict[int, qutip.Qobj]) -> qutip.Qobj:
        qubits = reversed(range(quench.num_qubits))
        return qutip.tensor([operators.get(q, qutip.qeye(2)) for q in qubits]).to("csr")

    pauli = {"X": qutip.sigmax(), "Y": qutip.sigmay(), "Z": qutip.sigmaz()}
    hamiltonian = 0 * embed({})
    for letters, qubits, coefficient in quench.chain.terms:
        hamiltonian += coefficient * embed(dict(zip(qubits, map(pauli.get, letters), strict=True)))
    jumps = [
        np.sqrt(rate) * embed({qubit: operator})
        for operator, rates in (
            (qutip.sigmap(), quench.up_rates),
            (qutip.sigmam(), quench.down_rates),
            (qutip.sigmaz(), quench.dephasing_rates / 2),
        )
        for qubit, rate in enumerate(rates)
        if rate
    ]
    factors = quench.initial_matrices() if quench.noise.mixes else quench.amplitudes
    return hamiltonian, qutip.tensor([qutip.Qobj(factor) for factor in factors[::-1]]), jumps
