"""Subsystems: sets of qubits, given by index or as a bit mask with bit q set for qubit q."""

import operator
from collections.abc import Iterable, Iterator, Sequence
from functools import reduce
from numbers import Integral

import numpy as np

from qmlcp.errors import InputError

Subsystem = Iterable[int] | None
"""Qubit indices; None is the whole system."""

Subsystems = str | Iterable[Subsystem]
"""A list of subsystems, "prefixes", or "all"."""

MAX_QUBITS_FOR_ALL = 16


def subsystem_qubits(subsystem: Subsystem, num_qubits: int) -> tuple[int, ...]:
    """The subsystem's qubits in the order given, checked against a system of ``num_qubits``."""
    if subsystem is None:
        return tuple(range(num_qubits))
    if isinstance(subsystem, str) or not isinstance(subsystem, Iterable):
        raise InputError(f"subsystem must be a list of qubits such as [0, 1], got {subsystem!r}")
    qubits: dict[int, None] = {}
    for qubit in subsystem:
        if isinstance(qubit, bool) or not isinstance(qubit, int | Integral):
            raise InputError(f"subsystem must hold whole qubit numbers, got {qubit!r}")
        if not 0 <= qubit < num_qubits:
            raise InputError(f"qubit {qubit} is out of range: the qubits are 0 to {num_qubits - 1}")
        if qubit in qubits:
            raise InputError(f"subsystem names qubit {qubit} twice; name each qubit once")
        qubits[int(qubit)] = None
    if not qubits:
        raise InputError("subsystem is empty; name at least one qubit, or pass None for all")
    return tuple(qubits)


def subsystem_list(subsystems: Subsystems, num_qubits: int) -> list[tuple[int, ...]]:
    """The subsystems that ``purities`` estimates, in its order.

    >>> subsystem_list("all", 2)
    [(0,), (1,), (0, 1)]
    """
    return [qubits_of(mask) for mask in subsystem_masks(subsystems, num_qubits)]


def subsystem_masks(subsystems: Subsystems, num_qubits: int) -> list[int]:
    """One checked mask for each subsystem."""
    if not isinstance(subsystems, str) and isinstance(subsystems, Iterable):
        masks = [mask_of(subsystem_qubits(part, num_qubits)) for part in subsystems]
        if masks:
            return masks
    elif subsystems == "prefixes":
        return [(2 << q) - 1 for q in range(num_qubits)]
    elif subsystems == "all":
        if num_qubits > MAX_QUBITS_FOR_ALL:
            raise InputError(
                f"{num_qubits} qubits have 2^{num_qubits} subsystems, and 'all' is limited to "
                f"{MAX_QUBITS_FOR_ALL} qubits; ask for 'prefixes' or list the subsystems"
            )
        return list(range(1, 1 << num_qubits))
    raise InputError(
        f"subsystems must be 'prefixes', 'all' or a list such as [[0], [0, 1]], got {subsystems!r}"
    )


def disjoint_masks(first: Subsystem, second: Subsystem, num_qubits: int) -> tuple[int, int]:
    """The masks of two subsystems that must share no qubit."""
    a, b = subsystem_masks([first, second], num_qubits)
    if a & b:
        raise InputError(f"both subsystems hold qubit {qubits_of(a & b)[0]}; they must be disjoint")
    return a, b


def mask_of(qubits: Iterable[int]) -> int:
    """The mask of some distinct qubits."""
    return sum(1 << qubit for qubit in qubits)


def qubits_of(*masks: int) -> tuple[int, ...]:
    """The qubits in any of the masks, in rising order."""
    union = reduce(operator.or_, masks, 0)
    return tuple(q for q, bit in enumerate(reversed(f"{union:b}")) if bit == "1")


def widths_of(masks: Sequence[int]) -> np.ndarray:
    """The number of qubits in each mask."""
    return np.array([mask.bit_count() for mask in masks])


def hosts(
    masks: Sequence[int], widest: int, *, join: bool = True
) -> Iterator[tuple[tuple[int, ...], list[int], list[int]]]:
    """Cover the masks of at most ``widest`` qubits by few sets, so that they share their work.

    Yields a set's qubits, the positions of the masks that it serves, and those masks counted
    within the set. With ``join``, their union serves them all if it is no wider than ``widest``.
    """
    by_width: dict[int, list[int]] = {}
    for position, mask in enumerate(masks):
        if mask.bit_count() <= widest:
            by_width.setdefault(mask.bit_count(), []).append(position)

    def served(qubits: tuple[int, ...], positions: list[int]) -> list[int]:
        if qubits[-1] == len(qubits) - 1:
            return [masks[i] for i in positions]
        return [sum((masks[i] >> q & 1) << j for j, q in enumerate(qubits)) for i in positions]

    positions = sorted(i for group in by_width.values() for i in group)
    union = qubits_of(*(masks[i] for i in positions))
    if join and 0 < len(union) <= widest:
        yield union, positions, served(union, positions)
        return
    while by_width:
        for position in by_width.pop(max(by_width)):
            positions, outside = [position], ~masks[position]
            for width, group in by_width.items():
                positions += [i for i in group if not masks[i] & outside]
                by_width[width] = [i for i in group if masks[i] & outside]
            qubits = qubits_of(masks[position])
            yield qubits, positions, served(qubits, positions)
