"""The recipe of a certifier: its data, its network, and how it is trained and scored."""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, PositiveInt, model_validator

from qmlcp.errors import InputError
from qmlcp.models.certifier.network import Architecture
from qmlcp.models.certifier.scope import MAX_CERTIFIER_QUBITS, Case, LearnedQuestion, Scope
from qmlcp.models.certifier.sources import Holdout, Source
from qmlcp.models.datasets.distributions import Fraction, Probability, fixed
from qmlcp.models.datasets.recipe import ClassRecipe, DataRecipe
from qmlcp.schema import Table

ForeignKind = Literal[
    "shuffled qubits",
    "uniform bits",
    "wrong unitaries",
    "product state",
    "random circuit",
    "Heisenberg quench",
    "Ising quench",
    "GHZ state",
    "graph state",
]


def _rising(ends: tuple[int, int]) -> tuple[int, int]:
    if ends[0] > ends[1]:
        raise ValueError("a range is [low, high]")
    return ends


_Range = Annotated[tuple[PositiveInt, PositiveInt], AfterValidator(_rising)]


class Size(Table):
    """A share of the training batches, whose settings and shots are log-uniform in these ranges."""

    settings: _Range
    shots: _Range
    weight: float = Field(1, gt=0)


class Sampling(Table):
    """How a training record is made from a stored state.

    Attributes:
        unitaries: the share of records that keep their unitaries.
        readout_error: the chance of a further misread bit, which the labels follow. It varies
            between qubits and between 0 and 1; the labels omit that asymmetry, which is small.
        faulty_qubit: a further such chance, on one qubit taken at random.
        junk_shots: the share of a record's shots that are random bits, which the labels follow.
        axis_error: the standard deviation, in radians, of an error in each recorded axis.
        frame_error: the same for a rotation of each qubit that is the same in all settings, such
            as a coherent error of its preparation. It leaves every entropy as it is.
        mirror: whether half of the states are reflected and spin-flipped, which keeps a Neel state.
        foreign: the kinds of record from which the guard learns what the family is not. A kind
            that is listed twice is drawn twice as often.
        foreign_share: their share of each batch.
    """

    sizes: tuple[Size, ...] = Field(min_length=1)
    unitaries: Probability = 0.75
    readout_error: Fraction = fixed(0)
    faulty_qubit: Fraction = fixed(0)
    junk_shots: Fraction = fixed(0)
    axis_error: Fraction = fixed(0)
    frame_error: Fraction = fixed(0)
    mirror: bool = False
    foreign: tuple[ForeignKind, ...] = ("shuffled qubits", "uniform bits", "wrong unitaries")
    foreign_share: float = Field(0.1, ge=0, le=0.5)

    @property
    def max_settings(self) -> int:
        """The most settings in a training record."""
        return max(size.settings[1] for size in self.sizes)

    @property
    def shots(self) -> tuple[int, int]:
        """The fewest and the most shots in a training setting."""
        return min(size.shots[0] for size in self.sizes), max(size.shots[1] for size in self.sizes)


class Training(Table):
    """The optimiser's schedule.

    Attributes:
        pretraining_steps: steps on the questions alone, before the ``steps`` on all heads.
        answer_weight: the weight of the questions in the loss, beside 1 for S2.
        start_from: a model whose weights are the start, wherever their shapes fit.
        check_every: the steps between validations, each of which writes a checkpoint.
    """

    steps: PositiveInt
    pretraining_steps: int = Field(0, ge=0)
    batch_size: int = Field(96, ge=4, le=4096, multiple_of=2)
    learning_rate: float = Field(3e-3, gt=0, le=1)
    weight_decay: float = Field(0.03, ge=0, le=10)
    answer_weight: float = Field(0.3, ge=0)
    start_from: str | None = None
    check_every: PositiveInt = 500
    seed: int = Field(0, ge=0)


class Neighbours(Table):
    """States in and around the family, from which a trained model learns how wrong it can be.

    Attributes:
        answers: for each answer to a question, the classes of ``data`` of which it is true.
        records: how many records are drawn from the states.
    """

    data: tuple[Source, ...] = Field(min_length=1)
    holdout: Holdout = Holdout()
    sampling: Sampling
    answers: dict[str, tuple[str, ...]] = Field(default_factory=dict)
    records: int = Field(30_000, ge=100, le=10**6)
    steps: PositiveInt = 2000


class CertifierRecipe(Table):
    """Everything that ``qmlcp train`` needs. See docs/models.md.

    Attributes:
        family: the states, in a few words, for certificates and for the guard's reasons.
    """

    kind: Literal["certifier"] = "certifier"
    family: str = Field(min_length=1)
    data: tuple[Source, ...] = Field(min_length=1)
    holdout: Holdout = Holdout()
    questions: tuple[LearnedQuestion, ...] = ()
    architecture: Architecture = Architecture()
    sampling: Sampling
    training: Training
    cases: tuple[Case, ...] = Field(min_length=1)
    neighbours: Neighbours | None = None

    @property
    def num_qubits(self) -> int:
        """The width of the records."""
        return self.data[0].recipe.num_qubits

    @property
    def paired(self) -> bool:
        """Whether every state has a partner, so that the Siamese head is trained."""
        return all(group.pair for source in self.data for group in source.recipe.classes)

    @property
    def held_out_settings(self) -> int:
        """The most settings in a validation or test record."""
        recipes = (self.holdout.recipe_for(source.recipe, "test") for source in self.data)
        return min(recipe.num_settings for recipe in recipes)

    @property
    def unitaries(self) -> tuple[bool, ...]:
        """Whether the model reads records with unitaries, without them, or both."""
        share = self.sampling.unitaries
        return (True,) * (share > 0) + (False,) * (share < 1)

    @property
    def scope(self) -> Scope:
        """What the trained model will read and answer."""
        return Scope(
            family=self.family,
            num_qubits=self.num_qubits,
            architecture=self.architecture,
            questions=self.questions,
            shots=self.sampling.shots,
            trained_settings=self.sampling.max_settings,
            max_settings=self.held_out_settings,
            unitaries=self.unitaries,
            paired=self.paired,
        )

    @property
    def for_neighbours(self) -> "CertifierRecipe | None":
        """The recipe that draws labelled records of the neighbours, if there are any."""
        if (near := self.neighbours) is None:
            return None

        def relabelled(question: LearnedQuestion) -> LearnedQuestion:
            yes, no = (near.answers.get(answer, ()) for answer in (question.yes, question.no))
            return question.model_copy(update={"yes_classes": yes, "no_classes": no})

        case = Case(settings=1, shots=1, unitaries=near.sampling.unitaries > 0)
        changes = {"questions": tuple(map(relabelled, self.questions)), "cases": (case,)}
        own = {name: getattr(near, name) for name in ("data", "holdout", "sampling")}
        return CertifierRecipe.checked(dict(self) | own | changes | {"neighbours": None})

    @model_validator(mode="after")
    def _neighbours_cover_it(self) -> Self:
        try:
            around = self.for_neighbours
        except InputError as error:
            raise ValueError(f"neighbours: {error}") from error
        if around is None or self.neighbours is None:
            return self
        answers = {answer for question in self.questions for answer in (question.yes, question.no)}
        if unknown := sorted(self.neighbours.answers.keys() - answers):
            raise ValueError(f"neighbours.answers: no question has the answer {unknown[0]!r}")
        (fewest, most), sizes = self.sampling.shots, around.sampling.sizes
        if (
            (around.num_qubits, around.unitaries) != (self.num_qubits, self.unitaries)
            or not around.sampling.shots[0] <= fewest <= most <= around.sampling.shots[1]
            or min(size.settings[0] for size in sizes) > 1
        ):
            raise ValueError(
                "neighbours must have the model's num_qubits and kinds of unitaries, and sizes "
                f"that start at 1 setting and span {fewest} to {most} shots"
            )
        return self

    @model_validator(mode="after")
    def _fits_its_data(self) -> Self:
        sampling, recipes = self.sampling, [source.recipe for source in self.data]
        if {recipe.num_qubits for recipe in recipes} != {
            min(self.num_qubits, MAX_CERTIFIER_QUBITS)
        }:
            raise ValueError(
                f"all data must have the same num_qubits, at most {MAX_CERTIFIER_QUBITS}"
            )
        for what, needed, stored in (
            ("settings", sampling.max_settings, min(recipe.num_settings for recipe in recipes)),
            ("shots", sampling.shots[1], min(recipe.num_shots for recipe in recipes)),
            ("settings", max(case.settings for case in self.cases), self.held_out_settings),
            ("shots", max(case.shots for case in self.cases), sampling.shots[1]),
        ):
            if needed > stored:
                raise ValueError(f"sizes and cases can have at most {stored} {what}, not {needed}")
        misread = max(sampling.readout_error.extremes + sampling.faulty_qubit.extremes)
        junk = sampling.junk_shots.extremes[1]
        for recipe in recipes:
            mixed = self.paired or not _pure(recipe)
            if ((sampling.mirror and mixed) or misread or junk) and not recipe.all_subsets:
                raise ValueError("mirror, readout errors and junk_shots need all_subsets = true")
        if misread > 0.2:
            raise ValueError("sampling.readout_error and faulty_qubit are limited to 0.2")
        if sampling.unitaries and not self.architecture.statistics:
            raise ValueError("a network without statistics reads no unitaries; set unitaries = 0")
        if any(case.unitaries not in self.unitaries for case in self.cases):
            raise ValueError("a case's unitaries must be of a kind that sampling.unitaries draws")
        if self.training.pretraining_steps and not self.questions:
            raise ValueError("pretraining_steps needs a question to train on")
        return self

    @model_validator(mode="after")
    def _questions_name_classes(self) -> Self:
        classes = {group.name for source in self.data for group in source.recipe.classes}
        for question in self.questions:
            for name in question.yes_classes + question.no_classes:
                if name not in classes:
                    raise ValueError(f"no class is named {name!r}; there are {sorted(classes)}")
            if set(question.yes_classes) & set(question.no_classes):
                raise ValueError(f"a class cannot be both {question.yes!r} and {question.no!r}")
        answers = [answer for question in self.questions for answer in (question.yes, question.no)]
        if len(set(answers)) < len(answers):
            raise ValueError("each answer needs a name of its own")
        return self


def _pure(recipe: DataRecipe) -> bool:
    return all(
        isinstance(group, ClassRecipe) and not group.trotter and recipe.noise_for(group).perfect
        for group in recipe.classes
    )
