"""The choice of a learned model, and its part in a document."""

import os
from typing import TYPE_CHECKING, Union

from qmlcp.errors import InputError
from qmlcp.models.prediction import Prediction, default_model
from qmlcp.report.document import Document

if TYPE_CHECKING:
    from qmlcp.models.certifier.model import Model

ModelChoice = Union["Model", str, os.PathLike[str], None]
"""The word auto for the shipped model of the record's width, a name, a path, a Model, or None."""


def choose_model(choice: ModelChoice, num_qubits: int) -> "Model | None":
    """The model asked for. Torch is imported only if there is one."""
    if choice == "auto":
        choice = default_model(num_qubits)
    if choice is None or choice == "none":
        return None
    from qmlcp.models.certifier.model import Model, load_model

    if isinstance(choice, str | os.PathLike):
        return load_model(choice)
    if not isinstance(choice, Model):
        raise InputError(f"model must be 'auto', a name, a path, a Model or None, got {choice!r}")
    return choice


def model_entry(answer: Prediction) -> Document:
    """The model's name, and its probabilities or why it withholds everything."""
    entry = {"name": answer.model, "in_domain": answer.in_domain}
    if answer.in_domain:
        return entry | {"probabilities": dict(answer.probabilities)}
    return entry | {"reason": answer.reason}
