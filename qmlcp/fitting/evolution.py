"""The states of a window, from the engines' own steps and without a State's bookkeeping."""

from collections.abc import Iterator
from functools import lru_cache

import numpy as np

from qmlcp.fitting.parameters import QuenchModel
from qmlcp.fitting.windows import Window
from qmlcp.simulation import Hamiltonian, kicks, lindblad, unitary
from qmlcp.simulation.blocks import Blocks
from qmlcp.simulation.hamiltonians import Term
from qmlcp.simulation.quench import Quench
from qmlcp.states import paulis

# The error that the noise's time steps may cause, in bits of S2 for each jump.
_TOLERANCE = 0.05
# Such rough steps change a slope along the Hamiltonian or the preparation by about 1%.
_ROUGH_TOLERANCE = 1.0
# The steps suit at least this many dephasing times, so that a slope at zero noise has them too.
_LEAST_DEPHASING = 0.02


def noise_steps(
    model: QuenchModel, values: np.ndarray, times: np.ndarray, rough: bool = False
) -> list[np.ndarray]:
    """The kicks of noise before each time, for every model near ``values``."""
    least = np.where(model.groups == "dephasing", _LEAST_DEPHASING * model.units, -np.inf)
    quench = model.quench(np.maximum(values, least), range(model.num_qubits))
    jumps = (quench.down_rates + quench.up_rates + 2 * quench.dephasing_rates).sum() * times[-1]
    tolerance = _ROUGH_TOLERANCE if rough else _TOLERANCE
    return kicks.plan_kicks(quench, times, tolerance * min(jumps, 1.0) or 1.0)


def region_states(
    quench: Quench, times: np.ndarray, steps: list[np.ndarray] | None
) -> Iterator[np.ndarray]:
    """At each time, Re(rho) + Im(rho) if there are ``steps``, and otherwise a vector."""
    if steps is None:
        return unitary.whole_vectors(quench, times)
    if not (quench.down_rates.any() or quench.dephasing_rates.any()):
        steps = [rows[:0] for rows in steps]
    blocks = Blocks(quench, np.float32)
    system = _eigensystem(quench.num_qubits, tuple(quench.chain.terms))
    return map(blocks.expand, lindblad.propagate(quench, times, steps, blocks, system))


def window_tensor(state: np.ndarray, window: Window) -> np.ndarray:
    """The Pauli tensor of a window's qubits, from one of the ``region_states``."""
    if state.ndim == 1:
        return paulis.pauli_tensor(window.reduced(state))
    tensor = paulis.pauli_tensor(state)[:: 4 ** window.places[0]][: 4 ** len(window.qubits)]
    return tensor / tensor[0]


# All the slopes along the noise share one Hamiltonian.
@lru_cache(maxsize=2)
def _eigensystem(num_qubits: int, terms: tuple[Term, ...]) -> lindblad.Eigensystem:
    return lindblad.eigensystem(Quench(Hamiltonian(num_qubits, terms), None, "neel"), np.float32)
