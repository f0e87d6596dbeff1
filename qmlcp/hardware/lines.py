"""Connected lines of a device's qubits, and the error rates along them."""

import math
from collections.abc import Callable, Sequence
from functools import cache
from itertools import pairwise

import numpy as np
from qiskit import QuantumCircuit
from qiskit.quantum_info import average_gate_fidelity
from qiskit.transpiler import Target
from qiskit_aer import AerSimulator
from qiskit_aer.noise import NoiseModel

from qmlcp.errors import InputError
from qmlcp.hardware.aer_tables import EVERYWHERE, gate_errors
from qmlcp.hardware.devices import BackendLike, Device, resolve
from qmlcp.hardware.gate_sets import entanglers, pair_errors, qubit_error

Line = tuple[int, ...]

# Finding the longest path is hard, so each search stops after this many steps in all.
_STEPS = 200_000


def noisy_device(backend: "BackendLike | Target | NoiseModel") -> Device:
    """The Device behind a backend, a Target or a NoiseModel."""
    if isinstance(backend, NoiseModel):
        backend = AerSimulator(noise_model=backend)
    return Device("the target", backend) if isinstance(backend, Target) else resolve(backend)


def line_and_error_rates(device: Device, length: int) -> tuple[Line | None, np.ndarray]:
    """The best line of a device, if it has a map, and the errors of its bonds."""
    line = find_line(device.target, length, device.name)
    errors, modelled = _bond_errors(device.target), _modelled_errors(device.noise)
    bonds = pairwise(line or range(length))
    return line, np.array([errors.get(bond) or modelled(bond) for bond in bonds])


def find_line(
    target: Target, length: int, name: str, preferred: Sequence[int] | None = None
) -> Line | None:
    """``preferred`` if it is connected, or else a line with low gate and readout errors.

    It is None for a target that couples any qubit to any other, without naming them.
    """
    if target.num_qubits and length > target.num_qubits:
        raise InputError(f"a line of {length} qubits is needed, {name} has {target.num_qubits}")
    errors = _bond_errors(target)
    if not errors and (not target.num_qubits or target.build_coupling_map() is None):
        return None
    errors = {bond: error for bond, error in errors.items() if error < 1}
    if preferred and max(preferred) < target.num_qubits and errors.keys() >= {*pairwise(preferred)}:
        return tuple(preferred)
    costs = [_cost(qubit_error(target, "measure", q)) for q in range(target.num_qubits)]
    neighbours: list[dict[int, float]] = [{} for _ in costs]
    for (a, b), error in errors.items():
        neighbours[a][b] = 3 * _cost(error) + costs[b]
    line = _cheapest_path(neighbours, costs, length)
    if len(line) < length:
        raise InputError(
            f"a line of {length} connected qubits is needed, and the longest working one found "
            f"on {name} has {len(line)}; measure fewer qubits, or use ensemble='pauli', which "
            "needs no line"
        )
    return line


def couplers(target: Target) -> list[list[int]]:
    """The pairs that have a gate, each once, or none if the target couples all qubits."""
    pairs = sorted([a, b] for a, b in _bond_errors(target) if a < b)
    return pairs if len(pairs) < math.comb(target.num_qubits or 0, 2) else []


def chain_order(circuit: QuantumCircuit) -> list[int] | None:
    """An order of the qubits in which every gate acts on neighbours, if there is one."""
    groups = {frozenset(on) for _, on in entanglers(circuit, range(circuit.num_qubits))}
    neighbours: list[set[int]] = [set() for _ in circuit.qubits]
    for group in groups:
        for qubit in group:
            neighbours[qubit] |= group - {qubit}
    if max(map(len, neighbours)) > 2:
        return None
    order: dict[int, None] = {}
    for end in (qubit for qubit, near in enumerate(neighbours) if len(near) < 2):
        ahead = {end}
        while ahead := ahead - order.keys():
            order[qubit := ahead.pop()] = None
            ahead = neighbours[qubit]
    return list(order) if len(order) == circuit.num_qubits else None


def _cost(error: float) -> float:
    return -math.log(max(1 - error, 1e-9))


def _bond_errors(target: Target) -> dict[tuple[int, int], float]:
    """For each coupled pair, both ways round: the least error of its gates, or 0 if unknown."""
    known: dict[tuple[int, int], list[float]] = {}
    for (_, (a, b)), error in pair_errors(target).items():
        for bond in (a, b), (b, a):
            known.setdefault(bond, []).extend([] if error is None else [error])
    return {bond: min(errors, default=0.0) for bond, errors in known.items()}


def _modelled_errors(noise: NoiseModel | None) -> Callable[[tuple[int, int]], float]:
    """The least infidelity of the two-qubit errors that an Aer model puts on a bond."""
    local = gate_errors(noise).values()
    errors = {error.id: error for on in local for error in on.values() if error.num_qubits == 2}
    everywhere = [
        on[EVERYWHERE] for on in local if EVERYWHERE in on and on[EVERYWHERE].id in errors
    ]
    infidelity = cache(lambda key: 1 - average_gate_fidelity(errors[key].to_quantumchannel()))

    def on_bond(bond: tuple[int, int]) -> float:
        found = [on[pair] for on in local for pair in (bond, bond[::-1]) if pair in on]
        return max(min((infidelity(error.id) for error in found or everywhere), default=0), 0.0)

    return on_bond


def _cheapest_path(neighbours: list[dict[int, float]], costs: list[float], length: int) -> Line:
    """The cheapest path of ``length`` found by branch and bound, or else the longest."""
    best: Line = ()
    bound = math.inf
    least = min((cost for near in neighbours for cost in near.values()), default=0)
    # Cheap steps first find good short lines. Hugging the qubits already used finds long ones.
    for hugging in False, True:
        for start, first in enumerate(costs):
            stack: list[tuple[Line, float]] = [((start,), first)]
            for _ in range(max(_STEPS // len(costs), 2 * length)):
                if not stack:
                    break
                path, cost = stack.pop()
                if cost + (length - len(path)) * least >= bound - 1e-12:
                    continue
                if len(path) == length:
                    best, bound = path, cost
                    continue
                best = max(best, path, key=len)
                near, used = neighbours[path[-1]], set(path)
                steps = [(hugging and -abs(q - start), -near[q], -q) for q in near if q not in used]
                stack += [((*path, -q), cost - step) for _, step, q in sorted(steps)]
    return best
