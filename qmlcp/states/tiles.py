"""Many two-qubit matrices applied in place to a large array, in single precision.

A pass over the array for each gate would wait on memory. So the gates are grouped by windows of a
few qubits, and all of a group act on one tile of the array while it is in the processor's cache
(Haener and Steiger, arXiv:1704.01127). A Pauli tensor (``size`` 4) has two bits of the index for
each qubit. A vector (``size`` 2) has one, and a top bit for the real and the imaginary part.
"""

from collections.abc import Callable, Collection, Iterable, Sequence
from itertools import accumulate, pairwise
from typing import cast

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.typing import Signature
from numba.extending import intrinsic

from qmlcp.jit import njit

Pair = tuple[int, ...]

# The qubits of a window, by size. A tile then fits the second level of the cache.
_WINDOW = {2: 11, 4: 7}

# One instruction takes so many entries, which differ in the three lowest bits outside the window.
_LANES = 8


class TiledGates:
    """Gates on ``pairs`` among five or more qubits, numbered from 0, that lie along ``chain``.

    Attributes:
        order: the gates in the order in which they are applied, which has the same effect.
        groups: the start and the stop, in that order, of the gates that share each pass.
    """

    def __init__(self, pairs: Sequence[Pair], chain: Sequence[int], size: int) -> None:
        self._size, self._num_qubits = size, len(chain)
        groups = _grouped(pairs, chain, min(_WINDOW[size], len(chain) - 3))
        self.order = [gate for group in groups for gate in group]
        self.groups = list(pairwise([0, *accumulate(map(len, groups))]))
        everything, reached = set(self._bits(chain)), set[int]()
        offsets, layouts = [], []
        for group in groups:
            window = {bit for gate in group for bit in self._bits(pairs[gate])}
            rows, lanes = sorted(window), sorted(everything - window)[:3]
            reached |= window
            for gate in group:
                offsets.append(_LANES * _indices(map(rows.index, self._bits(pairs[gate]))))
            # The array is still zero wherever a bit is set that no gate has reached.
            tiles = reached.difference(rows, lanes)
            layout = [len(offsets), *_counter(rows), *_counter(tiles), *_indices(lanes)]
            layouts += [layout] * len(group)
        self._offsets, self._layouts = np.array(offsets), np.array(layouts)
        self._tile = _aligned(_LANES << len(self._bits(range(_WINDOW[size]))))

    def blank(self) -> np.ndarray:
        """The array from which the gates start: 1 at index 0, and zeros."""
        array = _aligned(2 ** len(self._bits(range(self._num_qubits))))
        array[0] = 1
        return array

    def apply(self, array: np.ndarray, matrices: np.ndarray, start: int, stop: int) -> None:
        """Apply the real float32 ``matrices[start:stop]``, which are listed in ``order``."""
        _apply(array, self._tile, matrices, self._offsets, self._layouts, start, stop)

    def _bits(self, qubits: Iterable[int]) -> list[int]:
        if self._size == 2:
            return [*qubits, self._num_qubits]
        return [2 * qubit + half for qubit in qubits for half in (0, 1)]


def _grouped(pairs: Sequence[Pair], chain: Sequence[int], width: int) -> list[list[int]]:
    """Groups of gates on ``width`` qubits, each the largest that a stretch of the chain allows."""
    left, groups = list(range(len(pairs))), []
    stretches = [chain[first : first + width] for first in range(len(chain) - width + 1)]

    def within(qubits: Sequence[int]) -> list[int]:
        """The gates that can go next. A window that has room takes in the qubits of the first."""
        window, waiting, group = set(qubits), set[int](), []
        for gate in left:
            if waiting.isdisjoint(pairs[gate]) and len(window.union(pairs[gate])) <= width:
                window.update(pairs[gate])
                group.append(gate)
                continue
            waiting.update(pairs[gate])
            if len(window) == width and window <= waiting:
                break
        return group

    while left:
        groups.append(group := max(map(within, [(), *stretches]), key=len))
        left = [gate for gate in left if gate not in group]
    return groups


def _counter(bits: Collection[int]) -> tuple[int, int]:
    """The mask of these ``bits``, and the number of indices that have no others."""
    return sum(1 << bit for bit in bits), 2 ** len(bits)


def _indices(bits: Iterable[int]) -> np.ndarray:
    """The indices that have only these ``bits``, of which the first changes fastest."""
    indices = [0]
    for bit in bits:
        indices += [index | 1 << bit for index in indices]
    return np.array(indices)


def _aligned(count: int) -> np.ndarray:
    """Zeros that start on a line of the cache."""
    memory = np.zeros(count + 16, np.float32)
    return memory[-memory.ctypes.data % 64 // 4 :][:count]


@njit(cache=True)
def _apply(
    array: np.ndarray,
    tile: np.ndarray,
    matrices: np.ndarray,
    offsets: np.ndarray,
    layouts: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """A gate's layout is the end of its group, the counters of rows and tiles, and the lanes.

    ``(i - mask) & mask`` is the next index with only the bits of the mask, and 0 after the last.
    """
    while start < stop:
        end, rows, num_rows = min(layouts[start, 0], stop), layouts[start, 1], layouts[start, 2]
        tiles, num_tiles = layouts[start, 3], layouts[start, 4]
        lanes, corner, row = layouts[start, 5:], 0, 0
        count = _LANES * num_rows
        for _ in range(num_tiles):
            for first in range(0, count, _LANES):
                for lane in range(_LANES):
                    tile[np.uint64(first + lane)] = array[np.uint64(corner + row + lanes[lane])]
                row = (row - rows) & rows
            for gate in range(start, end):
                own, matrix = offsets[gate], matrices[gate]
                base, others = 0, count - _LANES - own[-1]
                for _ in range(count // _LANES // len(own)):
                    if len(own) == 8:
                        _multiply(tile, base, own, matrix, 8)
                    else:
                        _multiply(tile, base, own, matrix, 16)
                    base = (base - others) & others
            for first in range(0, count, _LANES):
                for lane in range(_LANES):
                    array[np.uint64(corner + row + lanes[lane])] = tile[np.uint64(first + lane)]
                row = (row - rows) & rows
            corner = (corner - tiles) & tiles
        start = end


@intrinsic(prefer_literal=True)
def _vector_code(
    _: object,
    tile: types.Array,
    base: types.Integer,
    offsets: types.Array,
    matrix: types.Array,
    size: types.IntegerLiteral,
) -> tuple[Signature, Callable[..., None]]:
    """Written out in vector instructions, since the compiler takes the rows to overlap."""
    count, lanes = size.literal_value, ir.VectorType(ir.FloatType(), _LANES)
    zero, first_lane = ir.IntType(32)(0), ir.VectorType(ir.IntType(32), _LANES)(None)

    def build(
        context: BaseContext, code: ir.IRBuilder, _: Signature, given: list[ir.Value]
    ) -> None:
        entries, places, factors = (
            context.make_array(kind)(context, code, given[i]).data
            for i, kind in ((0, tile), (2, offsets), (3, matrix))
        )

        def item(data: ir.Value, index: int) -> ir.Value:
            return code.load(cgutils.gep(code, data, index))

        starts = (code.gep(entries, [code.add(given[1], item(places, i))]) for i in range(count))
        rows = [code.bitcast(start, lanes.as_pointer()) for start in starts]
        sums = [lanes([-0.0] * _LANES)] * count
        for half in range(0, count, 8):
            for j, row in enumerate(rows):
                old = code.load(row, align=4)
                for i in range(half, half + 8):
                    one = code.insert_element(lanes(None), item(factors, i * count + j), zero)
                    term = code.fmul(
                        code.shuffle_vector(one, one, first_lane), old, flags=["contract"]
                    )
                    sums[i] = code.fadd(sums[i], term, flags=["contract"])
        for total, row in zip(sums, rows, strict=True):
            code.store(total, row, align=4)

    return types.void(tile, base, offsets, matrix, size), build


_multiply = cast("Callable[[np.ndarray, int, np.ndarray, np.ndarray, int], None]", _vector_code)
"""Multiply by ``matrix`` the ``size`` rows of lanes that start at ``base + offsets`` in a tile."""
