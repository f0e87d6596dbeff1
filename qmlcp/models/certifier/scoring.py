"""Run a network over labelled batches, and hold its outputs beside the truth."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import torch

from qmlcp.models.certifier.features import Batch
from qmlcp.models.certifier.network import LTL
from qmlcp.models.certifier.sampling import Labels


class Guesses(NamedTuple):
    """Gaussian predictions and their labels, each (records, N)."""

    mean: np.ndarray
    spread: np.ndarray
    truth: np.ndarray

    @property
    def errors(self) -> np.ndarray:
        """The mean less the truth."""
        return self.mean - self.truth


class Results(NamedTuple):
    """A network's outputs on many records. Both records of a pair carry its F_max."""

    entropy: Guesses
    max_fidelity: Guesses | None
    log_odds: np.ndarray
    foreign: np.ndarray
    labels: Labels

    def accuracy(self, question: int, rows: np.ndarray | bool = True) -> float | None:
        """The share of right answers, among the chosen records that have one."""
        truth = self.labels.answers[:, question]
        right = ((self.log_odds[:, question] > 0) == truth)[rows & ~np.isnan(truth)]
        return float(right.mean()) if right.size else None


def run(network: LTL, examples: Iterable[tuple[Batch, Labels]], pairs: bool) -> Results:
    """Predict every batch."""
    columns, truths = [], []
    with torch.inference_mode():
        for batch, truth in examples:
            output = network(batch, pairs=pairs)
            both = [tensor.repeat(2, 1) for tensor in output.max_fidelity or ()]
            tensors = (output.answers, output.foreign, *output.entropy, *both)
            columns.append([tensor.cpu().double().numpy() for tensor in tensors])
            truths.append(truth)
    log_odds, foreign, mean, spread, *rest = map(np.concatenate, zip(*columns, strict=True))
    labels = Labels(*map(np.concatenate, zip(*truths, strict=True)))
    max_fidelity = Guesses(rest[0], rest[1], labels.max_fidelity) if pairs else None
    return Results(Guesses(mean, spread, labels.entropy), max_fidelity, log_odds, foreign, labels)


def noise_bands(entropy: np.ndarray) -> list[np.ndarray]:
    """The records in thirds by S2 of all their qubits, which is 0 without noise."""
    return np.array_split(entropy[:, -1].argsort(), 3)


def rms(values: np.ndarray) -> float:
    """The root mean square."""
    return float(np.sqrt(np.mean(np.square(values))))
