"""The ``mps`` engine: TEBD on TeNPy, with its step and its cutoff set by the tolerance."""

import math
from collections.abc import Iterator
from copy import copy
from functools import partial

import numpy as np
from tenpy.algorithms.tebd import TEBDEngine
from tenpy.models.lattice import Chain as Lattice
from tenpy.models.model import CouplingModel, NearestNeighborModel
from tenpy.networks.mps import MPS
from tenpy.networks.site import SpinHalfSite
from tenpy.tools.optimization import temporary_level

from qmlcp.errors import InputError
from qmlcp.simulation.hamiltonians import Term
from qmlcp.simulation.quench import Quench
from qmlcp.simulation.states import EvolvedState
from qmlcp.states.mps import MatrixProductState

MAX_STEPS = 10**5

# For each order of the product formula: its layers of gates per step, and the scale of its error
# in S2 for each site, set above the worst seen on random chains.
_FORMULAS = {2: (3, 0.05), 4: (11, 0.003)}
# The error in S2 for each unit of discarded weight, likewise.
_BITS_PER_WEIGHT = 20.0


def evolve(
    quench: Quench, times: np.ndarray, tolerance: float, max_bond: int
) -> Iterator[EvolvedState]:
    """The states at increasing ``times``."""
    exchange, num_qubits = quench.exchange, quench.num_qubits
    if exchange is None:
        mean_field, speed = 0.0, quench.chain.speed
    else:
        # The mean field commutes with H, so it is applied afterwards and costs no steps.
        mean_field = exchange.fields.mean()
        fields = exchange.fields - mean_field
        hopping, zz = exchange.hopping.diagonal(1), exchange.zz.diagonal(1)
        speed = max(abs(hopping) + 2 * abs(zz) + abs(fields[1:]) + abs(fields[:-1]), default=0.0)
    steps = _steps(speed * times, num_qubits, tolerance / 2)
    num_steps = sum(count for _, count, _ in steps)
    allowed = tolerance / (2 * _BITS_PER_WEIGHT)
    # The weights that successive steps discard may add up as amplitudes.
    cutoff = math.sqrt(allowed / (12 * num_qubits)) / max(num_steps, 1)

    site = SpinHalfSite(conserve="Sz" if quench.classical else None)
    lattice = Lattice(num_qubits, site, bc="open", bc_MPS="finite")
    psi = MPS.from_product_state(
        lattice.mps_sites(), quench.amplitudes, dtype=complex, unit_cell_width=num_qubits
    )
    if num_steps:
        limits = {"chi_max": max_bond, "svd_min": None, "trunc_cut": cutoff}
        if exchange is None:
            couplings = _pauli_model(lattice, quench.chain.terms, speed)
        else:
            couplings = _exchange_model(lattice, hopping / speed, zz / speed, fields / speed)
        model = NearestNeighborModel(lattice, couplings.calc_H_bond())
        engine = TEBDEngine(psi, model, {"trunc_params": limits, "max_delta_t": None})
    discarded = distance = 0.0
    for time, (order, count, step) in zip(times, steps, strict=True):
        for _ in range(count):
            engine.calc_U(order, step, type_evo="real")
            with temporary_level("skip_arg_checks"):
                weight = engine.evolve(1, step).eps
            discarded, distance = discarded + weight, distance + math.sqrt(weight)
            if distance**2 > allowed:
                raise InputError(
                    f"max_bond = {max_bond} spoils the result before t = {time:g}: the discarded "
                    f"weight of {discarded:.2g} could move S2 by more than the tolerance of "
                    f"{tolerance:g} bit; raise max_bond or the tolerance, or stop earlier"
                )
        tensors, trimmed = _tensors(psi, allowed / (10 * num_qubits))
        phases = np.exp(-1j * mean_field * time * np.array([[1], [-1]]))
        held = MatrixProductState([phases * tensor for tensor in tensors])
        state = EvolvedState(quench, time, "mps", partial(copy, held), pure=True)
        state.truncation_error = discarded + trimmed
        state.tensor_bytes = sum(tensor.nbytes for tensor in tensors)
        yield state


def _steps(angles: np.ndarray, num_qubits: int, tolerance: float) -> list[tuple[int, int, float]]:
    """The cheapest (order, number of steps, step) to reach each angle from the one before."""
    exposure = num_qubits * (1 + angles[-1])
    steps = []
    for angle in np.diff(angles, prepend=0.0):
        counts = {
            order: math.ceil(angle * max(1, (scale * exposure / tolerance) ** (1 / order)))
            for order, (_, scale) in _FORMULAS.items()
        }
        order = min(counts, key=lambda order: counts[order] * _FORMULAS[order][0])
        # Equal steps must be equal to the last bit, or TeNPy builds its gates again.
        steps.append((order, counts[order], float(f"{angle / max(counts[order], 1):.11e}")))
    if sum(count for _, count, _ in steps) > MAX_STEPS:
        raise InputError(
            f"these times take over {MAX_STEPS:,} steps of TEBD; check that times are in seconds "
            "and couplings in rad/s, or raise the tolerance"
        )
    return steps


def _pauli_model(lattice: Lattice, terms: list[Term], unit: float) -> CouplingModel:
    model = CouplingModel(lattice)
    for paulis, qubits, coefficient in terms:
        add = model.add_onsite_term if len(qubits) == 1 else model.add_coupling_term
        add(coefficient / unit, *qubits, *(f"Sigma{letter.lower()}" for letter in paulis))
    return model


def _exchange_model(
    lattice: Lattice, hopping: np.ndarray, zz: np.ndarray, fields: np.ndarray
) -> CouplingModel:
    model = CouplingModel(lattice)
    model.add_onsite(fields, 0, "Sigmaz")
    model.add_coupling(hopping, 0, "Sp", 0, "Sm", 1, plus_hc=True)
    model.add_coupling(zz, 0, "Sigmaz", 0, "Sigmaz", 1)
    return model


def _tensors(psi: MPS, negligible: float) -> tuple[list[np.ndarray], float]:
    """Plain right-canonical tensors, and the weight trimmed from them.

    The smallest Schmidt values matter for what they grow into, so a snapshot can do without them.
    """
    kept, trimmed = [np.zeros(1, int)], 0.0
    for bond in range(psi.L):
        weights = psi.get_SR(bond) ** 2
        order = np.argsort(weights, kind="stable")
        count = np.searchsorted(weights[order].cumsum(), negligible)
        kept.append(order[count:])
        trimmed += weights[order[:count]].sum()
    spins = [psi.sites[0].state_labels[label] for label in ("up", "down")]
    arrays = (psi.get_B(i).transpose(["vL", "p", "vR"]).to_ndarray() for i in range(psi.L))
    return [a[np.ix_(kept[i], spins, kept[i + 1])] for i, a in enumerate(arrays)], float(trimmed)
