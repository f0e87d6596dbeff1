"""Draw one instance of a class: its chain, its noise, and those of its partner."""

from typing import Any, NamedTuple

import numpy as np

from qmlcp.models.datasets.draws import Draw
from qmlcp.models.datasets.recipe import ClassRecipe, DataRecipe, NoiseRecipe, PairRecipe
from qmlcp.simulation import HeisenbergChain, Noise, XYChain
from qmlcp.simulation.chains import power_law_matrix
from qmlcp.simulation.quench import Quench

Parameters = dict[str, Any]


class Device(NamedTuple):
    """A quench, and the values that were drawn for it."""

    quench: Quench
    parameters: Parameters


def draw_devices(recipe: DataRecipe, group: ClassRecipe, rng: np.random.Generator) -> list[Device]:
    """One device, or the two of a pair."""
    chains = [_chain(group, recipe.num_qubits, rng)]
    if group.pair is not None and rng.random() < group.pair.independent_probability:
        chains.append(_chain(group, recipe.num_qubits, rng))
    elif group.pair is not None:
        chains.append(_mismatched(chains[0], group.pair, rng))
    devices = []
    for values in chains:
        chain = (
            XYChain(values["couplings"], values["fields"])
            if group.model == "xy"
            else HeisenbergChain(
                values["couplings"], values["fields"], anisotropy=values["anisotropy"]
            )
        )
        noise = _noise(recipe.noise_for(group), recipe.num_qubits, rng)
        devices.append(Device(Quench(chain, Noise(**noise), group.initial), values | noise))
    return devices


def _chain(group: ClassRecipe, num_qubits: int, rng: np.random.Generator) -> Parameters:
    names = ("cutoff", "taper", "coupling_jitter", "anisotropy", "disorder")
    values: Parameters = {name: getattr(group, name)(rng) for name in names}
    values["alpha"] = np.inf if group.alpha is None else group.alpha(rng)
    if group.coupling is None:
        couplings = XYChain(group.couplings).couplings
        values["coupling"] = abs(couplings).max()
    else:
        values["coupling"] = group.coupling(rng)
        couplings = values["coupling"] * power_law_matrix(num_qubits, values["alpha"])
    sites = np.arange(num_qubits)
    strengths = 1 - values["taper"] * np.linspace(-1, 1, num_qubits) ** 2
    beyond_neighbours = np.maximum(abs(sites[:, None] - sites) - 1, 0)
    shape = np.outer(strengths, strengths) * np.exp(-values["cutoff"] * beyond_neighbours)
    values["couplings"] = couplings * shape
    values["fields"] = _by_qubit(group.field, num_qubits, rng)
    return _scattered(values, values["coupling_jitter"], values["disorder"], rng)


def _mismatched(values: Parameters, pair: PairRecipe, rng: np.random.Generator) -> Parameters:
    scale = pair.coupling_scale(rng)
    scaled = values | {name: scale * values[name] for name in ("coupling", "couplings")}
    return _scattered(scaled, pair.coupling_jitter(rng), pair.disorder(rng), rng)


def _scattered(
    values: Parameters, jitter: float, disorder: float, rng: np.random.Generator
) -> Parameters:
    size = len(values["fields"])
    factors = np.triu(1 - jitter * rng.uniform(-1, 1, (size, size)), 1)
    return values | {
        "couplings": values["couplings"] * (factors + factors.T),
        "fields": values["fields"] + disorder * values["coupling"] * rng.uniform(-1, 1, size),
    }


def _noise(recipe: NoiseRecipe, num_qubits: int, rng: np.random.Generator) -> Parameters:
    def spread(errors: np.ndarray, width: Draw) -> np.ndarray:
        return np.minimum(errors * (1 + width(rng) * rng.uniform(-1, 1, num_qubits)), 1)

    scale = recipe.rate_scale(rng)
    errors = _by_qubit(recipe.preparation_error, num_qubits, rng)
    losses = 1 - _by_qubit(recipe.measurement_shrink, num_qubits, rng)
    return {
        "preparation_error": spread(errors, recipe.preparation_spread),
        "flip_rate": scale * recipe.flip_rate(rng),
        "decay_rate": scale * recipe.decay_rate(rng),
        "dephasing_rate": recipe.dephasing_rate(rng),
        "measurement_shrink": 1 - spread(losses, recipe.shrink_spread),
    }


def _by_qubit(
    value: Draw | tuple[float, ...], num_qubits: int, rng: np.random.Generator
) -> np.ndarray:
    return np.full(num_qubits, value(rng) if isinstance(value, Draw) else value)
