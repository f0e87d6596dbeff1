"""Draw labelled records from stored states, each time with other settings, shots and errors."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from qmlcp.models.certifier import kernels
from qmlcp.models.certifier.features import Batch
from qmlcp.models.certifier.recipe import CertifierRecipe, Sampling
from qmlcp.models.certifier.scope import Case
from qmlcp.models.certifier.state_sets import StateSet
from qmlcp.models.datasets.distributions import Distribution
from qmlcp.states.paulis import after_shrink, prefix_masks

# Scoring goes in batches of about this many qubits times settings, which stay in cache.
_BATCH_SITES = 20_000


class Labels(NamedTuple):
    """The truth of B records: S2 and F_max (B, N) by prefix, answers (B, questions), time (B,)."""

    entropy: np.ndarray
    max_fidelity: np.ndarray
    answers: np.ndarray
    time: np.ndarray


def draw(
    recipe: CertifierRecipe,
    sets: Sequence[StateSet],
    count: int,
    num_settings: int,
    num_shots: int,
    rng: np.random.Generator,
) -> tuple[Batch, Labels]:
    """``count`` records with their unitaries. Of pairs, b and b + count / 2 are partners."""
    num_devices = 2 if recipe.paired else 1
    weights = np.array([states.weight for states in sets])
    numbers = rng.multinomial(count // num_devices, weights / weights.sum())
    parts = [
        _from_set(states, recipe.sampling, (num_devices, number), num_settings, num_shots, rng)
        for states, number in zip(sets, numbers, strict=True)
        if number
    ]
    order = rng.permutation(count // num_devices)
    outcomes, axes, *labels = (
        np.concatenate(arrays, 1)[:, order].reshape(count, *arrays[0].shape[2:])
        for arrays in zip(*parts, strict=True)
    )
    return Batch(outcomes, np.full(outcomes.shape[:2], num_shots), axes), Labels(*labels)


def draw_case(
    recipe: CertifierRecipe, sets: Sequence[StateSet], case: Case, count: int, seed: int
) -> Iterator[tuple[Batch, Labels]]:
    """At least ``count`` records of one size, in batches; the same ones for the same seed."""
    rng = np.random.default_rng(seed)
    size = 2 * max(1, min(count, 512, _BATCH_SITES // (case.settings * recipe.num_qubits)) // 2)
    for _ in range(0, count, size):
        batch, labels = draw(recipe, sets, size, case.settings, case.shots, rng)
        yield batch._replace(axes=batch.axes * case.unitaries), labels


def case_count(
    recipe: CertifierRecipe, sets: Sequence[StateSet], case: Case, sites: int, per_state: int
) -> int:
    """How many records make about ``sites`` qubits times settings, or ``per_state`` of each."""
    most = per_state * sum(len(states.rows) for states in sets)
    return max(6, min(most, sites // (case.settings * recipe.num_qubits)))


def training_size(sampling: Sampling, rng: np.random.Generator) -> tuple[int, int]:
    """The settings and shots of one training batch."""
    weights = np.array([size.weight for size in sampling.sizes])
    size = sampling.sizes[rng.choice(len(weights), p=weights / weights.sum())]
    settings, shots = (
        int(np.exp(rng.uniform(np.log(low), np.log(high + 1))).clip(low, high))
        for low, high in (size.settings, size.shots)
    )
    return settings, shots


def misread(outcomes: np.ndarray, chances: np.ndarray, rng: np.random.Generator) -> None:
    """Flip bits of (records, settings, shots) in place; ``chances`` is (records, qubits, 2)."""
    kernels.flip_bits(outcomes.reshape(len(outcomes), -1), chances, rng)


def reordered(
    outcomes: np.ndarray, axes: np.ndarray, orders: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The same records with qubit ``orders[record, q]`` in place q."""
    words = kernels.reorder_bits(outcomes.reshape(len(outcomes), -1), orders)
    return words.reshape(outcomes.shape), np.take_along_axis(axes, orders[:, None, :, None], 2)


def _from_set(
    states: StateSet,
    sampling: Sampling,
    shape: tuple[int, int],
    num_settings: int,
    num_shots: int,
    rng: np.random.Generator,
) -> list[np.ndarray]:
    """Outcomes, axes and the fields of ``Labels``, each led by the axes (devices, states)."""
    num_devices, count = shape
    first = rng.choice(states.rows, count)
    rows = np.concatenate([first, states.partner[first]][:num_devices])
    lots = rng.random((count, states.axes.shape[1]), np.float32)
    chosen = lots.argpartition(num_settings - 1)[:, :num_settings]
    settings = np.tile(chosen, (num_devices, 1))
    outcomes = kernels.draw_shots(states.outcomes, rows, settings, num_shots, rng)
    axes = np.concatenate(
        [_tilted(states.axes[first[:, None], chosen], sampling, rng)] * num_devices
    )
    purities, max_fidelity = states.purities[rows], states.max_fidelity[rows]
    num_qubits = axes.shape[2]
    backwards = np.arange(num_qubits)[::-1]
    mirrored = np.tile(sampling.mirror & (rng.random(count) < 0.5), num_devices)
    if states.subset_purities is None or states.subset_overlaps is None:
        # The recipe then mirrors only pure states, whose suffix is as pure as the prefix before it.
        purities[mirrored] = purities[mirrored][:, backwards - 1]
    else:
        chances = _readout_errors(sampling, len(rows), num_qubits, rng)
        misread(outcomes, chances, rng)
        masks = prefix_masks(num_qubits) << backwards * mirrored[:, None]
        shrinks = 1 - chances.sum(-1)
        purities = after_shrink(states.subset_purities[rows], shrinks**2)
        sound = _spoil(outcomes, sampling.junk_shots, num_qubits, rng)
        purities = _diluted(np.take_along_axis(purities, masks, 1), sound**2)
        if num_devices == 2:
            overlaps = after_shrink(
                states.subset_overlaps[first], np.multiply(*np.split(shrinks, 2))
            )
            overlaps = np.take_along_axis(overlaps, masks[:count], 1)
            overlaps = _diluted(overlaps, np.multiply(*np.split(sound, 2)))
            max_fidelity = np.tile(overlaps / np.maximum(*np.split(purities, 2)), (2, 1))
    if mirrored.any():
        orders = np.tile(backwards, (mirrored.sum(), 1))
        outcomes[mirrored], turned = reordered(outcomes[mirrored], axes[mirrored], orders)
        axes[mirrored] = turned * np.array([1, -1, -1], np.float32)
    fields = (
        outcomes,
        axes,
        -np.log2(purities),
        max_fidelity,
        states.answers[rows],
        states.time[rows],
    )
    return [field.reshape(*shape, *field.shape[1:]) for field in fields]


def _spoil(
    outcomes: np.ndarray, share: Distribution, num_qubits: int, rng: np.random.Generator
) -> np.ndarray:
    """Make some shots random in place. Returns (records, 1), the chance that a shot is kept."""
    sound = np.ones((len(outcomes), 1))
    for row, words in enumerate(outcomes if share.extremes[1] else ()):
        sound[row] -= share(rng)
        junk = rng.random(words.shape, np.float32) >= sound[row]
        words[junk] = rng.integers(2**num_qubits, size=junk.sum(), dtype=np.uint64)
    return sound


def _diluted(overlaps: np.ndarray, sound: np.ndarray) -> np.ndarray:
    """Overlaps by prefix, when only the share ``sound`` of the pairs of shots holds no junk."""
    return sound * overlaps + (1 - sound) * 0.5 ** np.arange(1, overlaps.shape[1] + 1)


def _tilted(axes: np.ndarray, sampling: Sampling, rng: np.random.Generator) -> np.ndarray:
    """(records, settings, qubits, 3) axes as a miscalibrated device would record them."""

    def errors(width: Distribution, shape: tuple[int, ...]) -> np.ndarray:
        widths = np.array([width(rng) for _ in axes], np.float32).reshape(-1, 1, 1, 1)
        return widths * rng.standard_normal((len(axes), *shape), np.float32)

    if sampling.frame_error.extremes[1]:
        turns = errors(sampling.frame_error, (1, *axes.shape[2:])).reshape(-1, 3)
        matrices = Rotation.from_rotvec(turns).as_matrix().reshape(len(axes), -1, 3, 3)
        axes = (axes.swapaxes(1, 2) @ matrices.astype(np.float32)).swapaxes(1, 2).copy()
    if sampling.axis_error.extremes[1]:
        axes = axes + errors(sampling.axis_error, axes.shape[1:])
        axes /= np.sqrt(np.einsum("...k,...k", axes, axes))[..., None]
    return axes


def _readout_errors(
    sampling: Sampling, count: int, num_qubits: int, rng: np.random.Generator
) -> np.ndarray:
    """(records, qubits, 2): the chances of misreading a 0 and a 1."""
    mean = np.array([sampling.readout_error(rng) for _ in range(count)])[:, None]
    spread, bias = rng.random((2, count, 1)) ** 2
    errors = mean * (1 + spread * rng.uniform(-1, 1, (count, num_qubits)))
    bias = bias * rng.choice([-0.8, 0.8], (count, 1))
    chances = np.stack([errors * (1 - bias), errors * (1 + bias)], -1)
    for row, qubit in zip(chances, rng.integers(num_qubits, size=count), strict=True):
        row[qubit] += sampling.faulty_qubit(rng)
    return chances
