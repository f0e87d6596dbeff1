"""Which qubits are simulated together: all, or the light cones of windows along a long chain."""

from typing import NamedTuple

import numpy as np

from qmlcp.errors import InputError
from qmlcp.fitting.parameters import MIXING, QuenchModel
from qmlcp.simulation import unitary

MAX_NOISY_QUBITS = 10
MAX_PURE_QUBITS = 16
MAX_FITTED_QUBITS = 100

WIDTH, _STRIDE = 4, 2
# A wider light cone must move a window's state by less than this trace distance, which a fit
# resolves only from about a million shots.
_CUT_ERROR = 1e-3


class Window(NamedTuple):
    """The ``qubits`` whose shots are modelled together, and the ``region`` simulated for them."""

    qubits: range
    region: range

    @property
    def places(self) -> list[int]:
        """Where the qubits lie within the region."""
        return [qubit - self.region.start for qubit in self.qubits]

    def reduced(self, vector: np.ndarray) -> np.ndarray:
        """The density matrix of the qubits, from the region's state vector."""
        parts = vector.reshape(-1, 2 ** len(self.qubits), 2 ** self.places[0])
        return np.tensordot(parts, parts.conj(), ((0, 2), (0, 2)))


def choose_windows(
    model: QuenchModel, values: np.ndarray, duration: float, mixes: bool
) -> list[Window]:
    """One window of all qubits if they can be simulated, and otherwise overlapping small ones."""
    size, limit = model.num_qubits, MAX_NOISY_QUBITS if mixes else MAX_PURE_QUBITS
    if size <= limit:
        return [Window(range(size), range(size))]
    pure = np.where(np.isin(model.groups, MIXING), 0, values)
    starts = dict.fromkeys([*range(0, size - WIDTH, _STRIDE), size - WIDTH])
    windows = [_light_cone(model, pure, duration, range(s, s + WIDTH), limit) for s in starts]
    if None in windows:
        simpler = ", or give and free no noise but readout" if mixes else ""
        raise InputError(
            f"a fit {'with this noise ' if mixes else ''}simulates at most {limit} qubits "
            f"together, but by the last time more than that affect {WIDTH} neighbours "
            f"of these {size}; fit earlier times{simpler}"
        )
    return [window for window in windows if window]


def _light_cone(
    model: QuenchModel, values: np.ndarray, duration: float, qubits: range, limit: int
) -> Window | None:
    """The smallest region that gives ``qubits`` the same state as the next larger one."""

    def widened(margin: int) -> Window:
        ends = max(qubits.start - margin, 0), min(qubits.stop + margin, model.num_qubits)
        return Window(qubits, range(*ends))

    def state(window: Window) -> np.ndarray:
        quench = model.quench(values, window.region)
        (vector,) = unitary.whole_vectors(quench, np.array([duration]))
        return window.reduced(vector)

    # Every term that touches the window has to lie inside its region.
    touching = [t.qubits for e in model.entries for t in e.terms if set(t.qubits) & set(qubits)]
    margin = max([1, *(max(qubits.start - q[0], q[-1] + 1 - qubits.stop) for q in touching)])
    inner = None
    while len(widened(margin).region) <= limit:
        inner = state(widened(margin)) if inner is None else inner
        outer = state(widened(margin + 1))
        if abs(np.linalg.eigvalsh(outer - inner)).sum() / 2 < _CUT_ERROR:
            return widened(margin)
        margin, inner = margin + 1, outer
    return None
