"""Draw one instance of a class: its chain or circuit, its noise, and those of its partner."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from qmlcp.models.datasets.circuit_recipe import CircuitClass
from qmlcp.models.datasets.distributions import Distribution, Parameters
from qmlcp.models.datasets.recipe import ClassRecipe, DataRecipe, NoiseRecipe, PairRecipe
from qmlcp.simulation import Hamiltonian, Noise, XYChain
from qmlcp.simulation.chains import named_chain, power_law_matrix
from qmlcp.simulation.engines import stream
from qmlcp.simulation.hamiltonians import parsed_terms
from qmlcp.simulation.quench import Quench, product_state
from qmlcp.simulation.states import EvolvedState

if TYPE_CHECKING:
    from qmlcp.models.datasets.circuits import DeviceState


class DrawnDevice(NamedTuple):
    """The states at a list of times, and the values that were drawn for them."""

    states: Callable[[np.ndarray], Iterable[EvolvedState | DeviceState]]
    parameters: Parameters


def draw_devices(
    recipe: DataRecipe, group: ClassRecipe | CircuitClass, rng: np.random.Generator
) -> list[DrawnDevice]:
    """One device, or the two of a pair."""
    if isinstance(group, CircuitClass):
        from qmlcp.models.datasets.circuits import draw_circuits

        drawn = draw_circuits(group, recipe.num_qubits, rng)
        return [DrawnDevice(partial(_always, state), values) for state, values in drawn]
    chains = [_chain(group, recipe.num_qubits, rng)]
    if group.pair is not None and rng.random() < group.pair.independent_probability:
        chains.append(_chain(group, recipe.num_qubits, rng))
    elif group.pair is not None:
        chains.append(_mismatched(chains[0], group.pair, rng))
    return [_chain_device(recipe, group, values, rng) for values in chains]


def blank_parameters(recipe: DataRecipe) -> dict[str, np.ndarray]:
    """NaN in the largest shape of each parameter that any class has. A bad circuit is refused."""
    blanks: dict[str, np.ndarray] = {}
    for group in recipe.classes:
        for name, value in draw_devices(recipe, group, np.random.default_rng(0))[0][1].items():
            if name not in blanks or np.size(value) > blanks[name].size:
                blanks[name] = np.full(np.shape(value), np.nan)
    return blanks


def _always(state: DeviceState, times: np.ndarray) -> list[DeviceState]:
    return [state] * len(times)


def _chain_device(
    recipe: DataRecipe, group: ClassRecipe, values: Parameters, rng: np.random.Generator
) -> DrawnDevice:
    chain = _hamiltonian(group, values)
    noise = _noise(recipe.noise_for(group), recipe.num_qubits, rng)
    spins = product_state(group.initial, recipe.num_qubits)
    if group.defects is not None:
        spins = np.where(
            np.reshape(values["defects"], (-1, 1)), spins[:, ::-1].conj() * [-1, 1], spins
        )
    quench = Quench(chain, Noise(**noise), spins)
    if group.trotter is None:
        options = (recipe.engine_for(group), recipe.tolerance, recipe.max_bond)
        return DrawnDevice(lambda times: stream(quench, times, *options), values | noise)
    from qmlcp.models.datasets.trotter import trotter_state

    error = group.trotter.gate_error(rng)
    formula = (int(values["trotter_steps"]), group.trotter.order, error)
    return DrawnDevice(
        lambda times: (trotter_state(quench, time, *formula) for time in times.tolist()),
        values | noise | {"gate_error": error},
    )


def _hamiltonian(group: ClassRecipe, values: Parameters) -> Hamiltonian:
    options = float(values["anisotropy"]), values.get("longitudinal", 0.0)
    chain = named_chain(group.model, values["couplings"], values["fields"], *options)
    if not group.terms:
        return chain
    terms = parsed_terms(
        dict(zip(group.terms, np.ravel(values["terms"]), strict=True)), chain.num_qubits
    )
    scaled = [
        (p, qubits, c * float(values["scale"]) if qubits[1:] else c) for p, qubits, c in terms
    ]
    return Hamiltonian(chain.num_qubits, [*chain.terms, *scaled])


def _chain(group: ClassRecipe, num_qubits: int, rng: np.random.Generator) -> Parameters:
    names = ("cutoff", "taper", "coupling_jitter", "anisotropy", "disorder")
    values: Parameters = {name: getattr(group, name)(rng) for name in names}
    values["alpha"] = np.inf if group.alpha is None else group.alpha(rng)
    if group.terms:
        values["terms"] = np.array([coefficient(rng) for coefficient in group.terms.values()])
    if group.coupling is None:
        couplings = XYChain(group.couplings or np.zeros(num_qubits - 1)).couplings
        values["coupling"] = np.abs(couplings if group.couplings else values["terms"]).max()
    else:
        values["coupling"] = group.coupling(rng)
        couplings = values["coupling"] * power_law_matrix(num_qubits, float(values["alpha"]))
    sites = np.arange(num_qubits)
    strengths = 1 - values["taper"] * np.linspace(-1, 1, num_qubits) ** 2
    beyond_neighbours = np.maximum(abs(sites[:, None] - sites) - 1, 0)
    shape = np.outer(strengths, strengths) * np.exp(-values["cutoff"] * beyond_neighbours)
    values["couplings"] = couplings * shape
    values["fields"] = _by_qubit(group.field, num_qubits, rng)
    if group.longitudinal is not None:
        values["longitudinal"] = _by_qubit(group.longitudinal, num_qubits, rng)
    if group.scale is not None or group.terms:
        values = _scaled(values | {"scale": 1.0}, group.scale(rng) if group.scale else 1.0)
    if group.weak_link is not None:
        left = sites < rng.integers(1, num_qubits)
        values["couplings"] *= np.where(left[:, None] != left, group.weak_link(rng), 1.0)
    if group.defects is not None:
        values["defects"] = rng.random(num_qubits) < group.defects(rng)
    if group.trotter is not None:
        values["trotter_steps"] = round(group.trotter.steps(rng))
    return _scattered(values, float(values["coupling_jitter"]), float(values["disorder"]), rng)


def _mismatched(values: Parameters, pair: PairRecipe, rng: np.random.Generator) -> Parameters:
    scaled = _scaled(values, pair.coupling_scale(rng))
    return _scattered(scaled, pair.coupling_jitter(rng), pair.disorder(rng), rng)


def _scaled(values: Parameters, factor: float) -> Parameters:
    names = ("coupling", "couplings", "scale")
    return values | {name: factor * values[name] for name in names if name in values}


def _scattered(
    values: Parameters, jitter: float, disorder: float, rng: np.random.Generator
) -> Parameters:
    size = np.size(values["fields"])
    factors = np.triu(1 - jitter * rng.uniform(-1, 1, (size, size)), 1)
    return values | {
        "couplings": values["couplings"] * (factors + factors.T),
        "fields": values["fields"] + disorder * values["coupling"] * rng.uniform(-1, 1, size),
    }


def _noise(recipe: NoiseRecipe, num_qubits: int, rng: np.random.Generator) -> Parameters:
    def spread(errors: np.ndarray, width: Distribution) -> np.ndarray:
        return np.minimum(errors * (1 + width(rng) * rng.uniform(-1, 1, num_qubits)), 1)

    def rate(value: Distribution | tuple[float, ...]) -> float | np.ndarray:
        return value(rng) if isinstance(value, Distribution) else np.array(value)

    scale = recipe.rate_scale(rng)
    errors = _by_qubit(recipe.preparation_error, num_qubits, rng)
    losses = 1 - _by_qubit(recipe.measurement_shrink, num_qubits, rng)
    return {
        "preparation_error": spread(errors, recipe.preparation_spread),
        "flip_rate": scale * rate(recipe.flip_rate),
        "decay_rate": scale * rate(recipe.decay_rate),
        "dephasing_rate": rate(recipe.dephasing_rate),
        "measurement_shrink": 1 - spread(losses, recipe.shrink_spread),
    }


def _by_qubit(
    value: Distribution | tuple[float, ...], num_qubits: int, rng: np.random.Generator
) -> np.ndarray:
    return np.full(num_qubits, value(rng) if isinstance(value, Distribution) else value)
