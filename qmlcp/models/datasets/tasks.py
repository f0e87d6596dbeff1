"""Split a recipe into shards, and compute one. Neither depends on who runs it, or when."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from qmlcp.models.datasets.distributions import Parameters
from qmlcp.models.datasets.instances import blank_parameters, draw_devices
from qmlcp.models.datasets.recipe import DataRecipe
from qmlcp.models.datasets.shards import PARAMETER, compact, outcome_bytes
from qmlcp.records import Settings

# A shard is what a reader holds and what a killed run loses. It ends at either limit, though
# only the limit in bytes splits an instance, whose later parts must evolve from the start again.
SHARD_BYTES = 2**24
SHARD_STATES = 64


class Part(NamedTuple):
    """The times ``start:stop`` of one instance."""

    instance: int
    group: int
    start: int
    stop: int


def plan(recipe: DataRecipe) -> list[list[Part]]:
    """The parts of each shard. Classes alternate, so any run of shards is a fair sample."""
    n = recipe.num_qubits
    per_setting = recipe.num_shots * outcome_bytes(n) + 12 * n
    per_state = recipe.num_settings * per_setting + 8 * n**2 + recipe.all_subsets * 2 ** (n + 3)
    capacity = SHARD_BYTES // per_state
    order = sorted(
        ((index + 0.5) / group.num_instances, number)
        for number, group in enumerate(recipe.classes)
        for index in range(group.num_instances)
    )
    shards: list[list[Part]] = []
    room = 0
    for instance, (_, number) in enumerate(order):
        group = recipe.classes[number]
        length = max(1, capacity // group.num_devices)
        for start in range(0, len(group.times), length):
            part = Part(instance, number, start, min(start + length, len(group.times)))
            size = num_states(recipe, [part])
            if size > room:
                shards.append([])
                room = min(capacity, SHARD_STATES)
            shards[-1].append(part)
            room -= size
    return shards


def num_states(recipe: DataRecipe, parts: list[Part]) -> int:
    """How many states the parts hold."""
    return sum((part.stop - part.start) * recipe.classes[part.group].num_devices for part in parts)


def compute(recipe: DataRecipe, parts: list[Part]) -> dict[str, np.ndarray]:
    """The arrays of one shard."""
    # SciPy has a BLAS of its own, which the limit reaches only if it is loaded by then.
    import scipy.linalg  # noqa: F401

    with threadpool_limits(1):
        blanks = blank_parameters(recipe)
        rows = [row for part in parts for row in _rows(recipe, part, blanks)]
    arrays = {name: np.array([row[name] for row in rows]) for name in rows[0]}
    arrays["partner"] += np.arange(len(rows))
    return arrays


def _rows(recipe: DataRecipe, part: Part, blanks: dict[str, np.ndarray]) -> Iterator[Parameters]:
    def generator(*key: int) -> np.random.Generator:
        sequence = np.random.SeedSequence(recipe.seed, spawn_key=(part.instance, *key))
        return np.random.default_rng(sequence)

    group, rng = recipe.classes[part.group], generator()
    devices = draw_devices(recipe, group, rng)
    times = group.times(rng)[part.start : part.stop]
    ensemble = ("cue", "pauli")[rng.integers(2)] if recipe.ensemble == "both" else recipe.ensemble
    streams = [device.states(times) for device in devices]
    drawn = [_filled(blanks, device.parameters) for device in devices]
    for step, measured in enumerate(zip(*streams, strict=True), part.start):
        states = measured if recipe.labels == "measured" else [s.before_readout() for s in measured]
        rng = generator(step)
        axes = Settings.draw(ensemble, recipe.num_settings, recipe.num_qubits, rng).axes
        purities = [state.prefix_overlaps(state) for state in states]
        overlaps = states[0].prefix_overlaps(states[1]) if group.pair else purities[0]
        for index, state in enumerate(states):
            words = measured[index].sample(axes, recipe.num_shots, rng)
            row = {
                "instance": part.instance,
                "group": part.group,
                "time": state.time,
                "outcomes": compact(words, recipe.num_settings, recipe.num_qubits),
                "axes": axes.astype(np.float32),
                "purities": purities[index],
                "partner": len(states) - 1 - 2 * index,
                "max_fidelity": overlaps / np.max(purities, axis=0),
                "truncation_error": state.truncation_error,
            }
            if recipe.all_subsets:
                both = states[0].subset_overlaps(states[1]) if group.pair else state.subset_purities
                row["subset_purities"] = state.subset_purities.astype(np.float32)
                row["subset_overlaps"] = both.astype(np.float32)
            yield row | drawn[index]


def _filled(blanks: dict[str, np.ndarray], values: Parameters) -> dict[str, np.ndarray]:
    columns = {name: blank.copy() for name, blank in blanks.items()}
    for name, value in values.items():
        columns[name].flat[: np.size(value)] = value
    return {PARAMETER + name: column for name, column in columns.items()}
