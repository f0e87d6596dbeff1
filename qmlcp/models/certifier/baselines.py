"""What a learned score is shown beside: the textbook estimator, ridge regression, a control."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from qmlcp.estimators.pairs.hamming import SpinShots, setting_overlaps
from qmlcp.models.certifier.features import Batch, Features
from qmlcp.models.certifier.sampling import Labels
from qmlcp.records import Record
from qmlcp.states.paulis import prefix_masks

_PENALTIES = 10.0 ** np.arange(-4, 2)


def textbook(batch: Batch, num_prefixes: int, pairs: bool) -> tuple[np.ndarray, np.ndarray | None]:
    """S2 and F_max (B, prefixes) by the unbiased estimator, clipped to their physical ranges."""
    count, num_settings, num_qubits, _ = batch.axes.shape
    masks = prefix_masks(num_prefixes).tolist()

    def shots(rows: slice) -> SpinShots:
        words = batch.outcomes[rows].reshape(-1, 1)
        return SpinShots(Record.from_words(words, batch.shots[rows].ravel(), num_qubits))

    def means(a: SpinShots, b: SpinShots | None) -> np.ndarray:
        return setting_overlaps(a, b, masks).reshape(-1, num_settings, num_prefixes).mean(1)

    purities = means(shots(slice(None)), None).clip(0.5 ** np.arange(1, num_prefixes + 1), 1)
    if not pairs:
        return -np.log2(purities), None
    overlaps = means(shots(slice(count // 2)), shots(slice(count // 2, None)))
    max_fidelity = (overlaps / np.maximum(*np.split(purities, 2))).clip(0, 1)
    return -np.log2(purities), np.tile(max_fidelity, (2, 1))


def scrambled(batch: Batch, rng: np.random.Generator) -> Batch:
    """Each qubit's bits dealt anew over all shots of its record, so that only its mean is left."""
    words = batch.outcomes.reshape(len(batch.outcomes), -1)
    bits = 1 << np.arange(batch.axes.shape[2], dtype=np.uint64)
    mixed = sum(rng.permuted(words & bit, axis=1) for bit in bits)
    return batch._replace(outcomes=np.reshape(mixed, batch.outcomes.shape))


def simple_features(batch: Batch, window: int) -> np.ndarray:
    """(B, features): the means over settings of each qubit's and each pair's moments."""
    return Features(batch, window, 1).mean_site.reshape(len(batch.shots), -1)


class Ridge(NamedTuple):
    """A linear map from ``simple_features`` to S2 of each prefix and to +-1 for each question."""

    weights: np.ndarray
    offsets: np.ndarray
    means: np.ndarray
    """What it would guess with no features at all."""

    def __call__(self, features: np.ndarray) -> np.ndarray:
        return features @ self.weights + self.offsets


def fit_ridge(
    training: Iterable[tuple[Batch, Labels]],
    validation: Iterable[tuple[Batch, Labels]],
    window: int,
) -> Ridge:
    """Fit on ``training``, with the penalty that does best on ``validation``."""

    def table(examples: Iterable[tuple[Batch, Labels]]) -> list[np.ndarray]:
        rows = [
            (simple_features(batch, window), np.c_[y.entropy, np.nan_to_num(2 * y.answers - 1)])
            for batch, y in examples
        ]
        return [np.concatenate(column) for column in zip(*rows, strict=True)]

    (x, y), (held_x, held_y) = table(training), table(validation)
    centre, scale = x.mean(0), x.std(0) + 1e-6
    x = (x - centre) / scale
    values, vectors = np.linalg.eigh((x.T @ x).astype(float) / len(x))
    moments = vectors.T @ (x.T @ (y - y.mean(0))) / len(x)
    fits = []
    for penalty in _PENALTIES:
        weights = vectors @ (moments / (values + penalty)[:, None]) / scale[:, None]
        fits.append(Ridge(weights, y.mean(0) - centre @ weights, y.mean(0)))
    return min(fits, key=lambda fit: np.mean((fit(held_x) - held_y) ** 2))
