"""``evolve``: choose an engine, refuse what it cannot hold, and run it."""

import importlib
import math
from collections.abc import Iterator
from numbers import Real
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from qmlcp.errors import InputError, positive_integer
from qmlcp.progress import task
from qmlcp.simulation.chains import real_array
from qmlcp.simulation.hamiltonians import Hamiltonian, as_hamiltonian
from qmlcp.simulation.noise import Noise
from qmlcp.simulation.quench import Quench
from qmlcp.states.limits import MAX_BOND, MAX_MATRIX_QUBITS

if TYPE_CHECKING:
    from qiskit.quantum_info import SparsePauliOp

    from qmlcp.simulation.states import EvolvedState

TOLERANCE = 1e-4
MAX_STORED_BYTES = 4 * 2**30
MAX_ANGLE = 1e6
"""The most radians that a chain's largest coupling or detuning may turn through."""


class _Widths(NamedTuple):
    noiseless: int
    noisy: int


# In the order in which "auto" tries them.
_ENGINES = {
    "exact": _Widths(20, MAX_MATRIX_QUBITS),
    "mps": _Widths(100, 0),
    "qutip": _Widths(16, 10),
}


@task("Simulating")
def evolve(
    chain: "Hamiltonian | SparsePauliOp",
    times: ArrayLike,
    *,
    noise: Noise | None = None,
    engine: str = "auto",
    initial: ArrayLike = "neel",
    tolerance: float = TOLERANCE,
    max_bond: int = MAX_BOND,
) -> list["EvolvedState"]:
    """Quench a product state, and return its state at each time, in the order given.

    Args:
        chain: a chain by name, or any Hamiltonian as a SparsePauliOp, in rad/s.
        times: in seconds, from 0.
        engine: "exact" (20 qubits, or 12 with noise), "mps" (100 qubits, nearest neighbours, no
            noise before the measurement), "qutip" (the slow reference), or "auto" for the first
            of these that fits.
        initial: "neel" (qubit 0 in |1>), a list with each qubit's bit, amplitudes (N, 2), or a
            Qiskit label such as "01+r".
        tolerance: the error allowed in the S2 of any subsystem, in bits.
        max_bond: the largest bond dimension of the "mps" engine.

    >>> from qmlcp.simulation import XYChain
    >>> (state,) = evolve(XYChain([1.0]), [np.pi / 4])
    >>> round(state.renyi_entropy([0]), 6)
    1.0
    """
    chain = as_hamiltonian(chain)
    quench = Quench(chain, noise, initial)
    grid, order = np.unique(checked_times(times), return_inverse=True)
    engine = choose_engine(engine, chain.num_qubits, quench.noise.mixes, chain.nearest_neighbour)
    _check_storage(len(grid) * _bytes_per_state(quench, engine))
    states, grown = [], 0
    for state in stream(quench, grid, engine, tolerance, max_bond):
        grown += state.tensor_bytes
        _check_storage(grown)
        states.append(state)
    return [states[index] for index in order]


def stream(
    quench: Quench, times: np.ndarray, engine: str, tolerance: float, max_bond: int
) -> Iterator["EvolvedState"]:
    """The states at increasing ``times``, one by one, from an engine that fits."""
    if not isinstance(tolerance, Real) or not 1e-9 <= float(tolerance) <= 0.1:
        raise InputError(f"tolerance must lie between 1e-9 and 0.1 bit, got {tolerance!r}")
    check_angle(quench, times[-1], MAX_ANGLE)
    exact = "lindblad" if quench.noise.mixes else "unitary"
    module = {"exact": exact, "mps": "tebd", "qutip": "reference"}[engine]
    options = {"max_bond": positive_integer(max_bond, "max_bond")} if engine == "mps" else {}
    run = importlib.import_module(f"qmlcp.simulation.{module}").evolve
    return run(quench, times, tolerance, **options)


def check_angle(quench: Quench, time: float, limit: float) -> None:
    """Refuse a chain whose largest coupling or detuning turns through over ``limit`` radians."""
    if quench.exchange is None:
        angle = quench.chain.speed * time
    else:
        hopping, zz, fields = quench.exchange
        angle = max(abs(hopping).max(), abs(zz).max(), np.ptp(fields)) * time
    if angle > limit:
        raise InputError(
            f"the chain turns through {angle:.3g} rad by t = {time:g}, over the limit of "
            f"{limit:g}; check that times are in seconds and couplings in rad/s"
        )


def choose_engine(engine: str, num_qubits: int, noisy: bool, nearest_neighbour: bool) -> str:
    """The engine to run. One that cannot hold the system is refused, naming one that can."""

    def objection(name: str) -> str:
        limit = _ENGINES[name].noisy if noisy else _ENGINES[name].noiseless
        if not limit:
            return f"'{name}' takes no noise but measurement_shrink"
        if name == "mps" and not nearest_neighbour:
            return "'mps' takes only couplings between neighbours"
        kind = "with" if noisy else "without"
        return f"'{name}' takes {limit} qubits {kind} noise" if num_qubits > limit else ""

    if engine not in ("auto", *_ENGINES):
        raise InputError(f"engine must be 'auto', 'exact', 'mps' or 'qutip', got {engine!r}")
    fitting = [name for name in _ENGINES if not objection(name)]
    if not fitting:
        raise InputError(
            f"no engine fits this chain of {num_qubits} qubits: "
            f"{objection('exact')}, and {objection('mps')}"
        )
    if engine not in ("auto", *fitting):
        raise InputError(
            f"engine {objection(engine)}; use engine='{fitting[0]}' for this chain of "
            f"{num_qubits} qubits"
        )
    return fitting[0] if engine == "auto" else engine


def checked_times(times: ArrayLike) -> np.ndarray:
    """A list of times from 0, as an array."""
    array = real_array(times, "times")
    if array.ndim != 1 or not array.size or array.min() < 0:
        raise InputError("times must be a list of one or more times of at least 0, such as [0.005]")
    return array + 0.0


def _check_storage(num_bytes: int) -> None:
    if num_bytes > MAX_STORED_BYTES:
        raise InputError(
            f"the states would take {num_bytes / 2**30:.3g} GiB or more, over the limit of "
            f"{MAX_STORED_BYTES / 2**30:g} GiB; ask for fewer times in one call"
        )


def _bytes_per_state(quench: Quench, engine: str) -> int:
    """An upper bound; a matrix product state is counted as it grows instead."""
    n, compact = quench.num_qubits, quench.classical and engine == "exact"
    if engine == "mps":
        return 0
    if not quench.noise.mixes:
        return 16 * (math.comb(n, n // 2) if compact else 2**n)
    return 8 * math.comb(2 * n, n) if compact else (8 if engine == "exact" else 24) * 4**n
