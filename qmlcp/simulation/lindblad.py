"""The ``exact`` engine with noise: exact evolution under H between exact kicks of noise.

The density matrix is held as the real matrix Re(rho) + Im(rho), in blocks between sectors of
fixed magnetisation. From a basis state only the diagonal blocks ever fill. For a real H, a kick
costs four real matrix products per block, into the basis of spins and back, and a step of any
length under H is a phase in its eigenbasis. If H does not conserve the magnetisation, the whole
matrix is one block.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np

from qmlcp.simulation.blocks import Blocks
from qmlcp.simulation.kicks import plan_kicks
from qmlcp.simulation.quench import Quench
from qmlcp.simulation.sectors import sector_hamiltonian
from qmlcp.simulation.states import EvolvedState, mixed_state

Eigensystem = tuple[list[np.ndarray], list[np.ndarray]]

# The error in S2 that one step in single precision adds, with a margin; steps add in quadrature.
_SINGLE_PRECISION_ERROR = 3e-6


def evolve(quench: Quench, times: np.ndarray, tolerance: float) -> Iterator[EvolvedState]:
    """The states at increasing ``times``, with S2 within ``tolerance`` bits."""
    intervals = plan_kicks(quench, times, tolerance)
    num_steps = sum(len(kicks) + 1 for kicks in intervals)
    single = _SINGLE_PRECISION_ERROR * num_steps**0.5 < tolerance
    blocks = Blocks(quench, np.float32 if single else np.float64)
    flats = propagate(quench, times, intervals, blocks, eigensystem(quench, blocks.dtype))
    for time, flat in zip(times, flats, strict=True):
        yield mixed_state(quench, time, "exact", partial(blocks.expand, flat))


def eigensystem(quench: Quench, dtype: type[np.floating]) -> Eigensystem:
    """The energies and the eigenvectors of each sector."""
    energies, bases = [], []
    for sector in range(quench.num_qubits + 1 if quench.exchange else 1):
        values, vectors = np.linalg.eigh(sector_hamiltonian(quench, sector).toarray())
        kind = np.promote_types(dtype, "F") if np.iscomplexobj(vectors) else dtype
        energies.append(values)
        bases.append(vectors.astype(kind))
    return energies, bases


def propagate(
    quench: Quench,
    times: np.ndarray,
    intervals: list[np.ndarray],
    blocks: Blocks,
    system: Eigensystem,
) -> Iterator[np.ndarray]:
    """The blocks at each time, with the kicks of ``plan_kicks``."""
    energies, bases = system
    inverses = [basis.conj().T for basis in bases]
    state, now = blocks.transform(blocks.product(quench.initial_matrices()), inverses), 0.0
    for time, kicks in zip(times, intervals, strict=True):
        for moment, duration in kicks:
            state, now = blocks.rotate(state, energies, moment - now), moment
            # Only the change goes back, which keeps the rounding of the bases from piling up.
            change = blocks.kick(blocks.transform(state, bases), quench, duration)
            state += blocks.transform(change, inverses)
        state, now = blocks.rotate(state, energies, time - now), time
        yield blocks.transform(state, bases)
