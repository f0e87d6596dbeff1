"""The numeric variables of a MATLAB level-5 file.

SciPy's reader inflates without a limit, and crashes the interpreter on some damaged files.
"""

import math
import struct
import zlib
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from qmlcp.errors import InputError
from qmlcp.files import check_size

_HEADER_BYTES = 128
_TAG_BYTES = 8
_ENDIANS = {b"\x00\x01IM": "<", b"\x01\x00MI": ">"}

_MATRIX, _COMPRESSED = 14, 15
_DTYPES = {
    1: "i1",
    2: "u1",
    3: "i2",
    4: "u2",
    5: "i4",
    6: "u4",
    7: "f4",
    9: "f8",
    12: "i8",
    13: "u8",
}
_CELL_CLASS, _NUMERIC_CLASSES, _OPAQUE_CLASS = 1, range(6, 16), 17
_COMPLEX_FLAG = 0x800

_NOT_NUMERIC = np.empty(0, object)


class _Element(NamedTuple):
    kind: int
    span: slice


def read_variables(data: bytes) -> dict[str, np.ndarray]:
    """Every variable by name. Any that is not numeric is an empty array of objects.

    A cell array of equally shaped matrices becomes one array, with the axes of the cells first.
    """
    if data.startswith(b"MATLAB 7.3"):
        raise InputError("MATLAB's version 7.3 format is not read; save the file with '-v7'")
    try:
        endian = _ENDIANS[data[_HEADER_BYTES - 4 : _HEADER_BYTES]]
        return dict(_variable(matrix, endian) for matrix in _matrices(memoryview(data), endian))
    except InputError:
        raise
    except (LookupError, ValueError, struct.error, zlib.error) as error:
        raise InputError(f"truncated or damaged .mat file ({error})") from error


def _elements(data: memoryview, endian: str, start: int = 0) -> Iterator[_Element]:
    while start < len(data):
        kind, size = struct.unpack_from(endian + "II", data, start)
        if kind >> 16:
            # Up to four bytes share the tag with their type and size.
            yield _Element(kind & 0xFFFF, slice(start + 4, start + 4 + min(kind >> 16, 4)))
            start += _TAG_BYTES
            continue
        end = start + _TAG_BYTES + size
        if end > len(data):
            raise ValueError("it ends within a variable")
        yield _Element(kind, slice(start + _TAG_BYTES, end))
        start = end if kind == _COMPRESSED else end + -size % 8


def _matrices(data: memoryview, endian: str) -> Iterator[memoryview]:
    """The body of each variable, inflated only once the sizes that all state are within limits."""
    elements, sizes = list(_elements(data, endian, _HEADER_BYTES)), []
    for kind, span in elements:
        if kind == _COMPRESSED:
            tag = zlib.decompressobj().decompress(data[span][:4096], _TAG_BYTES)
            sizes.append(struct.unpack(endian + "II", tag)[1])
        elif kind == _MATRIX:
            sizes.append(len(data[span]))
        else:
            raise ValueError("it holds something other than variables")
    check_size(sum(sizes), "the inflated file")
    for (kind, span), size in zip(elements, sizes, strict=True):
        if kind == _MATRIX:
            yield data[span]
            continue
        inflater = zlib.decompressobj()
        inflated = inflater.decompress(data[span], _TAG_BYTES + size + 1)
        if not inflater.eof or len(inflated) > _TAG_BYTES + size:
            raise ValueError("a variable does not have the size that it states")
        yield memoryview(inflated)[_TAG_BYTES:]


def _description(
    matrix: memoryview, endian: str
) -> tuple[int, tuple[int, ...], str, Iterator[_Element]]:
    """A matrix's flags, shape and name, and the elements that follow them."""
    elements = _elements(matrix, endian)
    first, second, third = (matrix[element.span] for element in islice(elements, 3))
    (flags,) = struct.unpack_from(endian + "I", first)
    if flags & 0xFF == _OPAQUE_CLASS:
        return flags, (), bytes(second).decode("latin-1"), elements
    shape = struct.unpack(f"{endian}{len(second) // 4}I", second)
    return flags, shape, bytes(third).decode("latin-1"), elements


def _variable(matrix: memoryview, endian: str) -> tuple[str, np.ndarray]:
    flags, shape, name, elements = _description(matrix, endian)
    if flags & 0xFF != _CELL_CLASS:
        values = _numbers(np.asarray(matrix)[None], endian)
        return name, _NOT_NUMERIC if values is None else values[0]
    first = next(elements, None)
    if first is None:
        return name, _NOT_NUMERIC
    # Cells that are stored alike are read together, as the rows of one table of bytes.
    stride = _TAG_BYTES + len(matrix[first.span])
    body = np.asarray(matrix)[first.span.start - _TAG_BYTES :]
    values = None
    if len(body) == stride * math.prod(shape):
        values = _numbers(body.reshape(-1, stride)[:, _TAG_BYTES:], endian)
    if values is None:
        cells = [
            _numbers(np.asarray(matrix)[None, cell.span], endian) for cell in (first, *elements)
        ]
        numeric = [cell for cell in cells if cell is not None]
        if len(numeric) < len(cells) or len({cell.shape for cell in numeric}) > 1:
            return name, _NOT_NUMERIC
        values = np.concatenate(numeric)
    return name, values.reshape(shape + values.shape[1:], order="F")


def _numbers(rows: np.ndarray, endian: str) -> np.ndarray | None:
    """The matrices in rows of bytes, or None unless all are numeric and stored like the first."""
    if not rows.size:
        return None
    flags, shape, _, elements = _description(rows[0].data, endian)
    if flags & 0xFF not in _NUMERIC_CLASSES:
        return None
    parts, checked = list(elements), 0
    if len(parts) != (2 if flags & _COMPLEX_FLAG else 1):
        raise ValueError("a matrix lacks its numbers")
    for _, span in parts:
        if (rows[:, checked : span.start] != rows[0, checked : span.start]).any():
            return None
        checked = span.stop
    real, *imaginary = (rows[:, span].view(endian + _DTYPES[kind]) for kind, span in parts)
    with np.errstate(invalid="ignore"):
        values = real + 1j * imaginary[0] if imaginary else real
    return values.reshape((len(rows), *shape), order="F")
