"""A trained certifier: its file, and its predictions behind the domain guard."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from pydantic import Field

from qmlcp import files
from qmlcp.errors import InputError
from qmlcp.models import storage
from qmlcp.models.certifier import guard
from qmlcp.models.certifier.calibration import Calibration, interpolate
from qmlcp.models.certifier.features import Batch
from qmlcp.models.certifier.network import LTL, Architecture
from qmlcp.models.prediction import Prediction
from qmlcp.records import Estimate, Record
from qmlcp.schema import Table

_FORMAT = "qmlcp.certifier"
_VERSION = 1


class Header(Table):
    """What a model file holds beside its weights.

    Attributes:
        name: the model's name in certificates.
        family: the states that it was trained on, in a few words.
        architecture: the sizes of its network.
        shots: the fewest and the most shots per setting that it was trained on.
        with_unitaries: its calibration for records that have their unitaries, by rising size.
        without_unitaries: the same for records that lack them.
        recipe: the recipe that trained it.
    """

    name: str
    family: str
    architecture: Architecture
    shots: tuple[int, int]
    with_unitaries: tuple[Calibration, ...] = Field(min_length=1)
    without_unitaries: tuple[Calibration, ...] = Field(min_length=1)
    recipe: dict[str, Any]


@dataclass(frozen=True, eq=False)
class Model:
    """A trained LTL network with its calibration. Get one from ``load_model``."""

    header: Header = field(repr=False)
    network: LTL = field(repr=False)

    @property
    def name(self) -> str:
        """The model's name in certificates."""
        return self.header.name

    @property
    def num_qubits(self) -> int:
        """The width of the records that it reads."""
        return self.header.architecture.num_qubits

    def __repr__(self) -> str:
        return f"<Model {self.name}: {self.header.family}>"

    def predict(self, record: Record) -> Prediction:
        """Predict S2 of every prefix, and whether the chain is disordered.

        The settings are pooled in any order, with their unitaries if the record has them. Of a
        record larger than any that it was calibrated on, the model reads a random part, the same
        each time.
        """
        if not isinstance(record, Record):
            raise InputError(f"predict needs a Record, got {type(record).__name__}")
        if record.num_qubits != self.num_qubits:
            raise InputError(
                f"model {self.name} reads records of {self.num_qubits} qubits, but this one has "
                f"{record.num_qubits}; train a model for that size, or certify without one"
            )
        reason = guard.unsuitable(record, self.header.shots[0])
        if reason:
            return Prediction(self.name, reason=reason)

        header = self.header
        table = header.without_unitaries if record.settings is None else header.with_unitaries
        batch = _batch(record, *header.shots, table[-1].num_settings)
        calibration = interpolate(table, batch.counts.shape[1])
        with torch.inference_mode():
            output = self.network(batch)
        value, spread = output.entropy[0].double().numpy(), output.spread[0].double().numpy()
        entropy = Estimate(
            value,
            calibration.scale * spread,
            f"LTL model {self.name}, calibrated on held-out simulations",
            bounds=partial(_bounds, value, spread, calibration),
        )
        reason = guard.foreign(output, calibration, header.family)
        reason = reason or guard.contradiction(record, entropy)
        if reason:
            return Prediction(self.name, reason=reason)
        return Prediction(self.name, entropy, _probabilities(output.disordered))

    def save(self, path: files.PathLike) -> None:
        """Write the model as a safetensors file, whole or not at all."""
        header = self.header.model_dump(mode="json")
        storage.write_weights(path, _FORMAT, _VERSION, header, self.network.state_dict())


def load_model(name_or_path: files.PathLike) -> Model:
    """Load a model that ships with qmlcp, such as "xy10", or a file that ``qmlcp train`` wrote."""
    path = files.locate(name_or_path, storage.SHIPPED, ".safetensors", "model")
    return _read_shipped(path) if path.parent == storage.SHIPPED else _read(path)


def _read(path: Path) -> Model:
    with files.naming(path):
        stored, tensors = storage.read_weights(path, _FORMAT, _VERSION)
        header = Header.checked({k: v for k, v in stored.items() if k not in ("format", "version")})
        # Building a network draws weights; the caller's random stream must not notice.
        with torch.random.fork_rng(devices=[]):
            network = LTL(header.architecture)
        storage.fill(network, tensors)
    return Model(header, network.eval())


_read_shipped = cache(_read)


def _batch(record: Record, min_shots: int, max_shots: int, max_settings: int) -> Batch:
    rng = np.random.default_rng(0)
    usable = np.flatnonzero(record.shots >= min_shots)
    record = record[rng.permutation(usable)[:max_settings]]
    shape = (len(record), record.num_qubits, 3)
    axes = np.zeros(shape) if record.settings is None else record.settings.axes
    batch = Batch.from_outcomes(record.words, record.shots[None], axes[None])
    for counts in (batch.counts[0, i].numpy() for i in np.flatnonzero(record.shots > max_shots)):
        counts[:] = rng.multivariate_hypergeometric(counts.astype(int), max_shots)
    return batch


def _bounds(
    value: np.ndarray, spread: np.ndarray, calibration: Calibration, level: float
) -> tuple[np.ndarray, np.ndarray]:
    width = calibration.half_width(level) * spread
    return value - width, value + width


def _probabilities(log_odds: torch.Tensor) -> Mapping[str, float]:
    disordered = log_odds.sigmoid().item()
    return {"clean": 1 - disordered, "disordered": disordered}
