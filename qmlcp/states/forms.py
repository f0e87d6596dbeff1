"""What kind of pure state a target is: its Clifford forms, whether it is GHZ, and how entangled."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import numpy as np
import stim

from qmlcp.states.circuits import CircuitState
from qmlcp.states.clifford_form import CliffordForm
from qmlcp.states.disentangling import circuit_form, with_inputs
from qmlcp.states.limits import MAX_MATRIX_QUBITS, NotExact
from qmlcp.states.memo import per_state
from qmlcp.states.pauli_chains import MAX_LISTED_QUBITS, PauliChain
from qmlcp.states.state import State
from qmlcp.states.views import ChosenQubits

_Maker = Callable[[State], CliffordForm | None]


class CatState(NamedTuple):
    """a|s> + b|not s>, where qubit 0 of s is 0.

    Attributes:
        population: |a|^2, and ``coherence`` a b*.
    """

    bits: np.ndarray
    population: float
    coherence: complex


def is_pure(state: State) -> bool:
    """Whether it is pure by its form, even as a part of a larger circuit."""
    return _alone(state).pure


def forms(state: State) -> Iterator[CliffordForm]:
    """The Clifford forms of a pure state that are within reach, each worked out once."""
    makers = _MAKERS if is_pure(state) else ()
    return filter(None, (_form(state, make) for make in makers))


@per_state
def _form(state: State, make: _Maker) -> CliffordForm | None:
    with suppress(NotExact):
        return (form := make(_alone(state))) and form.simplified()
    return None


def stabilizer_form(state: State) -> CliffordForm | None:
    """The state as a stabilizer state behind one-qubit gates, if it is found to be one."""
    return next((form for form in forms(state) if form.is_stabilizer), None)


def cheapest_form(state: State) -> CliffordForm | None:
    """The form whose direct fidelity estimation takes the fewest shots, and no needless frame."""
    if (form := stabilizer_form(state)) is not None:
        return form

    def cost(form: CliffordForm) -> tuple[float, bool]:
        # A norm that is only estimated must not win by chance.
        return round(form.norm * (1.1 if form.is_sampled else 1), 6), form.frame is not None

    return min(forms(state), key=cost, default=None)


def product_values(state: State, axes: np.ndarray, supports: np.ndarray) -> np.ndarray | None:
    """``CliffordForm.values``, by the first form that gives them."""
    found = (form.values(axes, supports) for form in forms(state))
    return next((values for values in found if values is not None), None)


def cat_state(state: State) -> CatState | None:
    """The state as a superposition of two opposite bit strings, if it is one."""
    size, (x, y, z) = state.num_qubits, np.eye(3)
    supports = np.eye(size, dtype=bool) | (np.arange(size) == 0)
    spins = product_values(state, np.broadcast_to(z, (size, size, 3)), supports)
    if spins is None or abs(spins[1:]).min(initial=1) < 1 - 1e-6:
        return None
    axes = np.array([[x] * size, [y, *[x] * (size - 1)]])
    if (parities := product_values(state, axes, np.ones((2, size), bool))) is None:
        return None
    return CatState(np.r_[False, spins[1:] < 0], (1 + spins[0]) / 2, parities @ [0.5, -0.5j])


def largest_schmidt_weight(state: State) -> float | None:
    """The largest squared Schmidt coefficient over all cuts in two, or None if it is not known.

    No mixture of states that are products across some cut has a higher fidelity to the state
    (Bourennane et al., Phys. Rev. Lett. 92, 087902).
    """
    size = state.num_qubits
    if not is_pure(state) or size < 2:
        return None
    if size > MAX_MATRIX_QUBITS:
        if (form := stabilizer_form(state)) is not None:
            return 0.5 if form.is_connected else 1.0
        cat = cat_state(state)
        return cat and max(cat.population, 1 - cat.population)
    tensor, largest = _alone(state).reduced(range(size)).reshape((2,) * size), 0.0
    for mask in sorted(range(1, 2 ** (size - 1)), key=int.bit_count):
        axes = [axis for axis in range(size) if mask >> axis & 1]
        matrix = np.moveaxis(tensor, axes, range(len(axes))).reshape(2 ** len(axes), -1)
        matrix = min(matrix, matrix.T, key=len)
        # No eigenvalue exceeds the Frobenius norm.
        if np.linalg.norm(gram := matrix @ matrix.conj().T) > largest:
            largest = max(largest, float(np.linalg.eigvalsh(gram)[-1]))
    return largest


def _alone(state: State) -> State:
    """Some of a circuit's qubits as a circuit, which is pure if no gate ties them to the rest."""
    if isinstance(state, ChosenQubits) and isinstance(whole := state.whole, CircuitState):
        ancillas = whole.wires[whole.num_qubits :] if state.pure else ()
        return CircuitState(whole.steps, [whole.wires[q] for q in state.qubits], ancillas=ancillas)
    return state


def _of_gates(state: State, *, framed: bool) -> CliffordForm | None:
    if not isinstance(state, CircuitState):
        return None if state.tableau is None else CliffordForm(state.tableau)
    places = {wire: place for place, wire in enumerate(state.wires)}
    gates = [
        (np.asarray(action.unitary), [places[wire] for wire in wires])
        for action, wires in state.steps
    ]
    form = circuit_form(gates, len(places), framed=framed)
    return form if len(places) == state.num_qubits else form.simplified().on_first(state.num_qubits)


def _of_amplitudes(state: State) -> CliffordForm | None:
    size = state.num_qubits
    if isinstance(state, CircuitState) and state.cheaply_held is None:
        return None
    order = state.chain if size > MAX_LISTED_QUBITS else list(range(size))
    if state.has_reduced(size):
        core = PauliChain.of_vector(state.reduced(order))
    else:
        core = PauliChain(state.site_tensors(order))
    if order == sorted(order):
        return CliffordForm(None, core)
    return CliffordForm(with_inputs(stim.Tableau(size), order), core)


_MAKERS: list[_Maker] = [
    partial(_of_gates, framed=True),
    partial(_of_gates, framed=False),
    _of_amplitudes,
]
