"""Prediction: what a learned model says of a record, or why it says nothing."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from qmlcp.records import Estimate


@dataclass(frozen=True, eq=False)
class Prediction:
    """A model's answer. A withheld one has a reason and no numbers.

    Attributes:
        model: the model's name.
        entropy: S2 in bits of qubits 0 to k - 1, for k = 1, ..., N; None when withheld.
        probabilities: that the chain is "clean" and that it is "disordered"; empty when withheld.
        reason: why the prediction is withheld, or "".
    """

    model: str
    entropy: Estimate | None = None
    probabilities: Mapping[str, float] = field(default_factory=dict)
    reason: str = ""

    @property
    def in_domain(self) -> bool:
        """Whether the record passed the domain guard."""
        return not self.reason
