"""What a trained certifier reads and answers: all that prediction needs to know of its recipe."""

from pydantic import Field, PositiveInt

from qmlcp.models.certifier.network import Architecture
from qmlcp.schema import Table

MAX_CERTIFIER_QUBITS = 64


class LearnedQuestion(Table):
    """A binary identification. Classes in neither list take no part in it.

    Attributes:
        yes, no: the names of the two answers in ``Prediction.probabilities``.
    """

    yes: str = Field(min_length=1)
    no: str = Field(min_length=1)
    yes_classes: tuple[str, ...] = Field(min_length=1)
    no_classes: tuple[str, ...] = Field(min_length=1)


class Case(Table):
    """A size of record to score. The first case of a recipe is also its validation."""

    settings: PositiveInt
    shots: PositiveInt
    unitaries: bool = True


class Scope(Table):
    """The reach of a model.

    Attributes:
        family: its states, in a few words.
        shots: the fewest and the most shots per setting that it was trained on.
        trained_settings: the most settings in a training record.
        max_settings: the most settings on which it was calibrated.
        unitaries: whether it reads records with unitaries, without them, or both.
        paired: whether its Siamese head was trained.
    """

    family: str
    num_qubits: int = Field(ge=2, le=MAX_CERTIFIER_QUBITS)
    architecture: Architecture
    questions: tuple[LearnedQuestion, ...]
    shots: tuple[PositiveInt, PositiveInt]
    trained_settings: PositiveInt
    max_settings: PositiveInt
    unitaries: tuple[bool, ...] = Field(min_length=1)
    paired: bool
