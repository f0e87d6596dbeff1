"""Prediction: what a learned model says of a record, or why it says nothing."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np

from qmlcp.records import Estimate

SHIPPED = Path(__file__).with_name("weights")
"""The folder of the models that ship with qmlcp."""


@dataclass(frozen=True, eq=False)
class Prediction:
    """A model's answer. A withheld one has a reason and no numbers.

    Attributes:
        model: the model's name.
        entropy: S2 in bits of qubits 0 to k - 1, for k = 1, ..., N, from ``predict``.
        probabilities: of each answer that the model knows, such as "clean" and "disordered".
        max_fidelity: F_max of the same prefixes, from ``predict_pair``.
        reason: why the prediction is withheld, or "".
        condition: what must be true for its numbers to hold, as a sentence; "" if it is withheld.
    """

    model: str
    entropy: Estimate[np.ndarray] | None = None
    probabilities: Mapping[str, float] = field(default_factory=dict)
    max_fidelity: Estimate[np.ndarray] | None = None
    reason: str = ""
    condition: str = ""

    @property
    def in_domain(self) -> bool:
        """Whether the record passed the domain guard."""
        return not self.reason

    @property
    def purity(self) -> Estimate[np.ndarray] | None:
        """2^-S2 of the same prefixes."""
        return None if self.entropy is None else purity_of(self.entropy)


def default_model(num_qubits: int) -> str | None:
    """The shipped model that ``model="auto"`` tries on records of this width, if there is one."""
    # The other shipped models know families too narrow to try on an unknown device.
    return "xy10" if num_qubits == 10 else None


def purity_of(entropy: Estimate) -> Estimate:
    """The purities of learned entropies, with their intervals."""
    value = 2.0**-entropy.value
    stderr = np.log(2) * value * entropy.stderr
    return Estimate(value, stderr, entropy.method, bounds=partial(_purity_ends, entropy))


def _purity_ends(entropy: Estimate, level: float) -> tuple[np.ndarray, np.ndarray]:
    low, high = entropy.interval(level)
    return 2.0**-high, 2.0**-low
