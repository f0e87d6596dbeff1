"""Supports and error rates, checked at the boundary."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, TypeGuard

import numpy as np

from qmlcp.errors import InputError, positive_integer
from qmlcp.records import subsystem_qubits
from qmlcp.records.arrays import numeric_array

if TYPE_CHECKING:
    from qiskit.quantum_info import SparsePauliOp

Support = tuple[int, ...]
"""The qubits on which a Pauli string acts, in rising order."""

MAX_LINE_QUBITS = 2048
MAX_SUPPORTS = 5000
MAX_SUPPORT_QUBITS = 300
"""The most qubits in a support: beyond it the squares of shadow norms overflow."""


def checked_width(num_qubits: int) -> int:
    """The length of a line that a design can have."""
    if positive_integer(num_qubits, "num_qubits") > MAX_LINE_QUBITS:
        raise InputError(f"a design takes up to {MAX_LINE_QUBITS} qubits, got {num_qubits}")
    return int(num_qubits)


def checked_support(support: object, num_qubits: int) -> Support:
    """One list of distinct qubits of the line."""
    if isinstance(support, str) or not isinstance(support, Iterable):
        raise InputError(f"a support must be a list of qubits such as [0, 1], got {support!r:.60}")
    if not (qubits := list(support)):
        raise InputError("a support is empty; name at least one qubit in each")
    try:
        qubits = sorted(subsystem_qubits(qubits, num_qubits))
    except InputError as error:
        raise InputError(str(error).replace("subsystem", "a support")) from error
    if len(qubits) > MAX_SUPPORT_QUBITS:
        raise InputError(f"a support takes up to {MAX_SUPPORT_QUBITS} qubits, got {len(qubits)}")
    return tuple(qubits)


def checked_supports(supports: object, num_qubits: int) -> tuple[Support, ...]:
    """From lists of qubits, each given once, or from the terms of SparsePauliOps."""
    if is_operator(supports):
        supports = [supports]
    if isinstance(supports, str) or not isinstance(supports, Iterable):
        raise InputError(f"supports must be lists of qubits, as in [[0, 1]], got {supports!r:.60}")
    found: dict[Support, None] = {}
    listed: set[Support] = set()
    for item in supports:
        if is_operator(item):
            found |= dict.fromkeys(_terms(item, num_qubits))
        elif not isinstance(item, Iterable):
            raise InputError(
                f"supports must be lists of qubits, as in [[0, 1]], but one of them is {item!r:.60}"
            )
        elif (support := checked_support(item, num_qubits)) in listed:
            raise InputError(
                f"the support {list(support)} is repeated; give each once, as one design serves "
                "all Pauli strings on it, or pass the SparsePauliOp itself"
            )
        else:
            listed.add(support)
            found[support] = None
        if len(found) > MAX_SUPPORTS:
            raise InputError(f"a design takes up to {MAX_SUPPORTS:,} supports; split them up")
    if not found:
        raise InputError("supports is empty; name at least one, as in [[0, 1]]")
    return tuple(found)


def checked_error_rates(error_rates: object, num_qubits: int) -> np.ndarray:
    """(bonds,), from one average gate infidelity or one for each bond."""
    rates = numeric_array(error_rates, "the error rates")
    if rates.shape not in ((), (num_qubits - 1,)):
        raise InputError(
            f"give one two-qubit error rate, or one for each of the line's {num_qubits - 1} "
            f"bonds, got shape {rates.shape}"
        )
    if rates.dtype.kind in "bc" or not ((rates >= 0) & (rates <= 1)).all():
        raise InputError(f"an error rate must lie between 0 and 1, got {error_rates!r:.60}")
    return np.full(num_qubits - 1, rates, float)


def masks_of(supports: Sequence[Support], num_qubits: int) -> np.ndarray:
    """(supports, qubits), true on each support."""
    masks = np.zeros((len(supports), num_qubits), bool)
    for mask, support in zip(masks, supports, strict=True):
        mask[list(support)] = True
    return masks


def is_operator(value: object) -> TypeGuard[SparsePauliOp]:
    """Whether it is a SparsePauliOp, without importing Qiskit."""
    return hasattr(value, "paulis") and hasattr(value, "coeffs")


def _terms(operator: SparsePauliOp, num_qubits: int) -> list[Support]:
    if operator.num_qubits != num_qubits:
        raise InputError(
            f"an operator acts on {operator.num_qubits} qubits, but num_qubits is {num_qubits}"
        )
    masks = (operator.paulis.x | operator.paulis.z)[operator.coeffs != 0]
    return [checked_support(np.flatnonzero(mask), num_qubits) for mask in masks if mask.any()]
