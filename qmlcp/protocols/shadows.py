"""``design_shadow``: from the supports of observables to the circuits that measure them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import TYPE_CHECKING

import numpy as np

from qmlcp.design.circuits import Circuit, Pinned, Scrambled, ghz_strings
from qmlcp.design.gates import pruned
from qmlcp.design.mixtures import CircuitPool, Mixture
from qmlcp.design.shadow import ShadowDesign
from qmlcp.design.supports import (
    MAX_LINE_QUBITS,
    checked_supports,
    checked_width,
    is_operator,
)
from qmlcp.errors import InputError, positive_integer
from qmlcp.hardware.line_errors import line_errors
from qmlcp.progress import task

if TYPE_CHECKING:
    from qiskit.quantum_info import SparsePauliOp

    from qmlcp.hardware.line_errors import NoiseLike

METHODS = ("auto", "pinned", "search", "rnn", "pauli")

# "auto" also tries the search on up to this many supports, of up to this weight and depth.
_SEARCHED, _SEARCHED_WEIGHT, _SEARCHED_DEPTH = 16, 9, 8
_MAX_SEARCH_DEPTH = 64


@task("Designing")
def design_shadow(
    supports: SparsePauliOp | Iterable[Iterable[int] | SparsePauliOp],
    num_qubits: int,
    *,
    depth: int = 8,
    method: str = "auto",
    noise: NoiseLike | None = None,
) -> ShadowDesign:
    """Design measurement circuits for all Pauli strings on ``supports``, on a line of qubits.

    For several supports, the result is a mixture that sees them all, weighted to minimise the
    worst shadow norm.

    Args:
        supports: lists of qubits, each list once; or SparsePauliOps, for their terms' supports.
        depth: the most layers of two-qubit gates.
        method: "pinned" measures in GHZ bases, with the least norm there is for k qubits,
            3^k / (2^(k-1) + [k even]), if the depth allows. "search" and "rnn" give the locally
            scrambled circuits of Wu et al., which see every support. "pauli" has no two-qubit
            gates. "auto" takes the cheapest.
        noise: makes the noisy norm the cost. It is the average infidelity of a two-qubit gate, or
            one for each bond; or Aer's NoiseModel; or a backend, its name or its Target, whose best
            line is then used.

    >>> design = design_shadow([[0, 1, 2, 5]], 6)
    >>> round(design.shadow_norm([0, 1, 2, 5]), 9), design.shadow_norm([0])
    (9.0, inf)
    """
    if not isinstance(method, str) or method not in METHODS:
        raise InputError(f"method must be one of {', '.join(METHODS)}, got {method!r:.60}")
    num_qubits = checked_width(num_qubits)
    depth = min(positive_integer(depth, "depth"), MAX_LINE_QUBITS)
    supports = list(supports) if isinstance(supports, Iterator) else supports
    wanted = checked_supports(supports, num_qubits)
    error_rates, readout, line = (None,) * 3 if noise is None else line_errors(noise, num_qubits)

    pool = CircuitPool(wanted, num_qubits, error_rates)
    if method in ("search", "rnn") and len(wanted) == 1:
        mixture = Mixture([_scrambled(pool.masks[0], depth, method)], np.ones(1), 0.0)
    else:
        mixture = _mixture(pool, depth, method)
    if method == "auto":
        kinds = {_kind(circuit) for circuit in mixture.circuits} - {"pauli"} or {"pauli"}
        method = kinds.pop() if len(kinds) == 1 else "mixed"
    return ShadowDesign(
        num_qubits,
        wanted,
        tuple(mixture.circuits),
        tuple(mixture.probabilities.tolist()),
        method,
        None if error_rates is None else tuple(error_rates.tolist()),
        line,
        tuple(readout.tolist()) if readout is not None and readout.any() else None,
        _direct_bases(supports),
    )


def _direct_bases(supports: SparsePauliOp | Iterable[Iterable[int] | SparsePauliOp]) -> int | None:
    """How many product bases hold all the strings, if ``supports`` are operators."""
    operators = [supports] if is_operator(supports) else list(supports)
    if not all(map(is_operator, operators)):
        return None
    from qmlcp.design.observables.growth import product_bases

    paulis = [each.paulis[each.coeffs != 0] for each in operators]  # type: ignore[union-attr]
    letters = np.concatenate([np.where(p.z, 3 - p.x, p.x) for p in paulis]).astype(np.uint8)
    return len(product_bases(letters[np.argsort(-np.count_nonzero(letters, axis=1))])[0])


def _mixture(pool: CircuitPool, depth: int, method: str) -> Mixture:
    pool.add(Pinned([], pool.masks.shape[1]))
    if method in ("search", "rnn"):
        for mask in pool.masks:
            pool.add(_scrambled(mask, depth, method))
    elif method != "pauli":
        pool.add_pinned(depth)
    mixture = pool.mixture()
    weight = int(pool.masks.sum(axis=1).max())
    if method != "auto" or len(pool.masks) > _SEARCHED or weight > _SEARCHED_WEIGHT:
        return mixture
    if mixture.worst > (1 - 1e-9) * ghz_strings(weight, weight) / 3.0**weight:
        return mixture
    for mask in pool.masks:
        # A circuit may spread another support too far for its weight to be followed.
        with suppress(InputError):
            pool.add(_scrambled(mask, min(depth, _SEARCHED_DEPTH), "search"))
    wider = pool.mixture()
    return wider if wider.worst > (1 + 1e-6) * mixture.worst else mixture


def _scrambled(mask: np.ndarray, depth: int, method: str) -> Scrambled:
    if mask.sum() == 1:
        gates = np.zeros((0, len(mask) - 1), np.uint8)
    elif method == "rnn":
        from qmlcp.models.generator.model import default_generator

        gates = default_generator().circuit(mask, depth)
    elif depth > _MAX_SEARCH_DEPTH:
        raise InputError(f"the search takes a depth of up to {_MAX_SEARCH_DEPTH}, got {depth}")
    else:
        from qmlcp.design.search import search_circuit

        gates = search_circuit(mask, depth)
    return Scrambled(pruned(gates, mask))


def _kind(circuit: Circuit) -> str:
    if not circuit.native_gates:
        return "pauli"
    return "pinned" if isinstance(circuit, Pinned) else "search"
