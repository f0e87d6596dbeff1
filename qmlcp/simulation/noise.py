"""Noise that acts on each spin independently."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from qmlcp.errors import InputError
from qmlcp.simulation.chains import per_qubit, real_array


@dataclass(frozen=True, kw_only=True)
class Noise:
    """Each field is one number for all qubits, or one for each. Rates are in 1/s.

    Attributes:
        preparation_error: the probability that a qubit starts in the orthogonal state.
        flip_rate: the rate of the jump from |0> to |1>, and of the jump back.
        decay_rate: a further rate from up (|0>) to down (|1>).
        dephasing_rate: 1 / T_phi; on its own it damps a qubit's coherence by exp(-rate t).
        measurement_shrink: the factor on each Bloch vector at measurement; 1 is perfect.

    >>> Noise(flip_rate=0.7, decay_rate=1 / 1.5).mixes
    True
    """

    preparation_error: ArrayLike = 0.0
    flip_rate: ArrayLike = 0.0
    decay_rate: ArrayLike = 0.0
    dephasing_rate: ArrayLike = 0.0
    measurement_shrink: ArrayLike = 1.0

    def __post_init__(self) -> None:
        for name, value in dict(vars(self)).items():
            array = real_array(value, name)
            rate = name.endswith("_rate")
            if array.ndim > 1 or (array < 0).any() or (not rate and (array > 1).any()):
                expected = "at least 0" if rate else "between 0 and 1"
                raise InputError(
                    f"{name} must be a number {expected}, or a list of them, got {array.tolist()}"
                )
            object.__setattr__(self, name, tuple(array.tolist()) if array.ndim else float(array))

    @property
    def mixes(self) -> bool:
        """Whether the state is mixed before it is measured."""
        before = (self.preparation_error, self.flip_rate, self.decay_rate, self.dephasing_rate)
        return any(np.any(value) for value in before)

    def on(self, num_qubits: int) -> dict[str, np.ndarray]:
        """Every field as an array with one value for each qubit."""
        return {name: per_qubit(value, num_qubits, name) for name, value in vars(self).items()}
