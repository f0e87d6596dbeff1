"""A trained certifier: its file, and its predictions behind the domain guard."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import torch
from pydantic import Field, JsonValue, PositiveInt

from qmlcp import files
from qmlcp.errors import InputError
from qmlcp.estimators.assumptions import Assumptions, assumed
from qmlcp.estimators.checks.replays import check_independent
from qmlcp.models import storage
from qmlcp.models.certifier import guard, widening
from qmlcp.models.certifier.calibration import CalibrationRow, Widths, interpolate
from qmlcp.models.certifier.features import Batch
from qmlcp.models.certifier.neighbours import NeighbourHead, evidence
from qmlcp.models.certifier.network import LTL, Gaussian, Output
from qmlcp.models.certifier.scope import Case, Scope
from qmlcp.models.networks import seeded
from qmlcp.models.prediction import SHIPPED, Prediction, purity_of
from qmlcp.progress import task
from qmlcp.records import Estimate, LocalSettings, Record
from qmlcp.records.record import require_record
from qmlcp.schema import Table

FORMAT = "qmlcp.certifier"
_VERSION = 2
_HEAD = "neighbours."

_IN_FAMILY = "These numbers hold only if the state is of the model's family ({})."
_NEAR_FAMILY = (
    "These numbers hold only if the state is of the model's family ({}), or departs from it by "
    "faults like those that the model was trained on."
)
_ANY_STATE = (
    "The intervals span the model-free ones, and hold wherever those do. The values hold only if "
    "the state is of the model's family ({})."
)


class NeighbourFit(Table):
    """The calibration of the neighbours' head, and the most settings that it was trained on."""

    entropy: Widths
    max_settings: PositiveInt


class Header(Table):
    """What a model file holds beside its weights.

    Attributes:
        name: the model's name in certificates.
        calibration: a row for each size of record on a grid.
        neighbours: None if the model knows nothing but its family.
        recipe: the table of the recipe that trained it.
        history: the scores at each validation during training.
    """

    name: str
    scope: Scope
    calibration: tuple[CalibrationRow, ...] = Field(min_length=1)
    neighbours: NeighbourFit | None = None
    recipe: dict[str, JsonValue]
    history: tuple[dict[str, float], ...]


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """A trained LTL network with its calibration. Get one from ``load_model``."""

    header: Header
    network: LTL
    neighbour_head: NeighbourHead | None = None

    @property
    def name(self) -> str:
        """The model's name in certificates."""
        return self.header.name

    @property
    def num_qubits(self) -> int:
        """The width of the records that it reads."""
        return self.header.scope.num_qubits

    def __repr__(self) -> str:
        return f"<Model {self.name}: {self.header.scope.family}>"

    @task("Asking the model")
    def predict(self, record: Record, *, assume: Assumptions = ()) -> Prediction:
        """Predict S2 of every prefix as measured, readout error included, and identify the system.

        The settings are pooled in any order, with their unitaries if the record has them. Of a
        record larger than any that it was calibrated on, the model reads a random part, the same
        each time.

        The intervals allow for a state outside the model's family: they are widened by what the
        model learned of its neighbours, or else to the model-free intervals. A model
        that knows no neighbours gives no probabilities. With ``assume="family"`` every model gives
        them, and narrower intervals, which hold only within the family. The prediction's
        ``condition`` says which of these applies.
        """
        trusted = "family" in assumed(assume)
        if reason := self._unsuitable(record):
            return Prediction(self.name, reason=reason)
        output, calibration = self._run([record])
        purities = widening.measured_purities(record)
        if reason := self._doubt(purities, output, calibration, 0):
            return Prediction(self.name, reason=reason)
        entropy = self._estimate(output.entropy, calibration.entropy)
        family = self.header.scope.family
        log_odds, most_bits = output.answers, np.arange(1, self.num_qubits + 1)
        if not trusted and self.neighbour_head and (fit := self.header.neighbours):
            with torch.inference_mode():
                head, log_odds = self.neighbour_head(evidence(output, fit.max_settings))
            second = self._estimate(head, fit.entropy)
            if reason := guard.near_miss(entropy, second):
                return Prediction(self.name, reason=reason)
            entropy = widening.to_neighbours(entropy, second, purities.log2(-1), most_bits)
        elif not trusted:
            entropy = widening.to_measured(entropy, purities.log2(-1), most_bits)
            return Prediction(self.name, entropy, condition=_ANY_STATE.format(family))
        probabilities: dict[str, float] = {}
        chances = log_odds[0].double().sigmoid().tolist()
        for question, yes in zip(self.header.scope.questions, chances, strict=True):
            probabilities |= {question.no: 1 - yes, question.yes: yes}
        condition = (_IN_FAMILY if trusted else _NEAR_FAMILY).format(family)
        return Prediction(self.name, entropy, probabilities, condition=condition)

    @task("Asking the model")
    def predict_pair(self, a: Record, b: Record, *, assume: Assumptions = ()) -> Prediction:
        """Predict F_max of every prefix between two records of the same settings.

        The intervals are widened to the model-free ones, unless ``assume="family"``.
        """
        trusted = "family" in assumed(assume)
        if reason := self._unsuitable(a) or self._unsuitable(b):
            return Prediction(self.name, reason=reason)
        if len(a) != len(b) or (a.settings and b.settings and not a.settings.matches(b.settings)):
            raise InputError("the two records must have the same settings, in the same order")
        check_independent(a, b, (1 << self.num_qubits) - 1)
        if not self.header.scope.paired:
            return Prediction(self.name, reason="the model was not trained on pairs of states")
        if np.minimum(a.shots, b.shots).max() < self.header.scope.shots[0]:
            return Prediction(self.name, reason="no setting has enough shots in both records")
        output, calibration = self._run([a, b])
        assert output.max_fidelity is not None and calibration.max_fidelity is not None
        learned = self._estimate(output.max_fidelity, calibration.max_fidelity)
        for row, record in enumerate((a, b)):
            if reason := self._doubt(widening.measured_purities(record), output, calibration, row):
                return Prediction(self.name, reason=reason)
        measured = widening.measured_max_fidelities(a, b)
        if reason := guard.contradicted(learned, measured, "F_max"):
            return Prediction(self.name, reason=reason)
        shown = learned if trusted else widening.to_measured(learned, measured, 1)
        condition = (_IN_FAMILY if trusted else _ANY_STATE).format(self.header.scope.family)
        return Prediction(self.name, max_fidelity=shown, condition=condition)

    def save(self, path: files.PathLike) -> None:
        """Write the model as a safetensors file, whole or not at all."""
        header, tensors = self.header.model_dump(mode="json"), self.network.state_dict()
        if self.neighbour_head:
            tensors.update(self.neighbour_head.state_dict(prefix=_HEAD))
        storage.write_weights(path, FORMAT, _VERSION, header, tensors)

    def _unsuitable(self, record: Record) -> str:
        if require_record(record).num_qubits != self.num_qubits:
            raise InputError(
                f"model {self.name} reads records of {self.num_qubits} qubits, but this one has "
                f"{record.num_qubits}; train a model for that size, or certify without one"
            )
        return guard.unsuitable(record, self.header.scope)

    def _run(self, records: Sequence[Record]) -> tuple[Output, CalibrationRow]:
        batch = _batch(records, self.header.scope)
        case = Case(
            settings=batch.shots.shape[1],
            shots=round(batch.shots.mean(1).min()),
            unitaries=bool(batch.axes.any()),
        )
        with torch.inference_mode():
            output = self.network(batch, pairs=len(records) == 2)
        return output, interpolate(self.header.calibration, case)

    def _estimate(self, head: Gaussian, widths: Widths, row: int = 0) -> Estimate[np.ndarray]:
        mean, spread = (tensor[row].double().numpy() for tensor in head)
        return widths.estimate(mean, spread, f"LTL model {self.name} for its family")

    def _doubt(
        self, purities: Estimate[np.ndarray], output: Output, calibration: CalibrationRow, row: int
    ) -> str:
        entropy = self._estimate(output.entropy, calibration.entropy, row)
        return guard.foreign(
            output.foreign[row].item(), calibration.foreign_limit, self.header.scope.family
        ) or guard.contradicted(purity_of(entropy), purities, "purity")


def build_network(scope: Scope, seed: int = 0) -> LTL:
    """A network with its first weights."""
    with seeded(seed):
        sizes = scope.num_qubits, len(scope.questions), scope.trained_settings
        return LTL(scope.architecture, *sizes)


def build_head(scope: Scope) -> NeighbourHead:
    """The same for the head that learns the neighbours."""
    with seeded(0):
        return NeighbourHead(scope)


@task("Loading the model")
def load_model(name_or_path: files.PathLike) -> Model:
    """Load a model that ships with qmlcp, such as "xy10", or a file that ``qmlcp train`` wrote."""
    path = files.locate(name_or_path, SHIPPED, ".safetensors", "model")
    return _read_shipped(path) if path.parent == SHIPPED else _read(path)


def _read(path: Path) -> Model:
    with files.naming(path):
        stored, tensors = storage.read_weights(path, FORMAT, _VERSION)
        header = Header.checked(stored)
        network, head = build_network(header.scope), None
        if header.neighbours:
            head, names = build_head(header.scope), [n for n in tensors if n.startswith(_HEAD)]
            storage.fill(head, {name.removeprefix(_HEAD): tensors.pop(name) for name in names})
        storage.fill(network, tensors)
    return Model(header, network.eval(), head)


_read_shipped = cache(_read)


def _batch(records: Sequence[Record], scope: Scope) -> Batch:
    """The records, cut at random to the sizes on which the model was calibrated."""
    rng = np.random.default_rng(0)
    fewest, most = scope.shots
    usable = np.flatnonzero(np.min([record.shots for record in records], axis=0) >= fewest)
    chosen = rng.permutation(usable)[: scope.max_settings]
    shots = np.array([record.shots[chosen] for record in records]).clip(max=most)
    outcomes = np.zeros((*shots.shape, shots.max()), np.uint64)
    for record, rows in zip(records, outcomes, strict=True):
        for row, setting in zip(rows, chosen.tolist(), strict=True):
            words = record.words[record.offsets[setting] : record.offsets[setting + 1], 0]
            row[: len(words)] = words if len(words) <= most else rng.choice(words, most, False)
    axes = np.zeros((*shots.shape, scope.num_qubits, 3), np.float32)
    known = [record.settings for record in records if isinstance(record.settings, LocalSettings)]
    if known and True in scope.unitaries:
        axes[:] = known[0][chosen].axes
    return Batch(outcomes, shots, axes)
