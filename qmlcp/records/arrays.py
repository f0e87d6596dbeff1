"""Checked conversion of users' arrays, and the packing of shots into 64-bit words."""

import numpy as np

from qmlcp.errors import InputError
from qmlcp.files import MAX_BYTES, check_size

_MIRRORED_BYTES = bytes(int(f"{byte:08b}"[::-1], 2) for byte in range(256))


def numeric_array(values: object, name: str) -> np.ndarray:
    """``values`` as a rectangular array of numbers."""
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise InputError(f"{name} must be a rectangular array; its rows differ in size") from error
    if array.dtype.kind not in "biufc":
        raise InputError(f"{name} must be an array of numbers, got values of type {array.dtype}")
    return array


def depth(values: object) -> int:
    """The number of axes of an array or of nested lists, whose rows may differ in size."""
    axes = 0
    while isinstance(values, list | tuple) and values:
        axes, values = axes + 1, values[0]
    return axes + np.asarray(values).ndim


def small_integers(array: np.ndarray, largest: int, expected: str) -> np.ndarray:
    """A uint8 copy of a non-empty array whose values must all be among 0, ..., ``largest``."""
    if array.dtype.kind in "biu" and array.min() >= 0 and array.max() <= largest:
        return array.astype(np.uint8, order="C")
    wrong = ~np.isin(array, np.arange(largest + 1))
    if wrong.any():
        where = tuple(int(i) for i in np.unravel_index(wrong.argmax(), array.shape))
        raise InputError(f"{expected}, got {array[where]} at index {where}")
    return array.real.astype(np.uint8, order="C")


def num_words(num_qubits: int) -> int:
    """How many 64-bit words hold one shot."""
    return -(-num_qubits // 64)


def check_shots(total_shots: int, num_qubits: int, max_bytes: int = MAX_BYTES) -> None:
    """Refuse more shots than one record may hold, before they are allocated."""
    check_size(8 * num_words(num_qubits) * total_shots, "the shots", max_bytes)


def zero_words(total_shots: int, num_qubits: int) -> np.ndarray:
    """Packed shots with every bit 0."""
    check_shots(total_shots, num_qubits)
    return np.zeros((total_shots, num_words(num_qubits)), "<u8")


def slices(count: int, width: int, entries: int = 2**22) -> list[slice]:
    """Nearly equal slices of ``count`` rows of ``width`` values, each of about ``entries``."""
    return split(count, min(count, max(1, -(-count * width // entries))))


def split(count: int, number: int) -> list[slice]:
    """``number`` nearly equal slices that cover ``count`` rows."""
    return [slice(i * count // number, (i + 1) * count // number) for i in range(number)]


def pack(bits: np.ndarray) -> np.ndarray:
    """Pack (shots, qubits) bits into (shots, words): qubit q is bit q % 64 of word q // 64."""
    width = bits.shape[1]
    if width > 56:
        return words_from_bytes(np.packbits(bits, axis=1, bitorder="little"))
    # packbits is slow on short rows, so pack one stream. Every eighth shot starts at the same bit
    # of a byte, and one unaligned word holds all of it.
    stream = np.append(np.packbits(bits, bitorder="little"), np.zeros(16 + width, np.uint8))
    words = zero_words(len(bits), width)
    for first in range(8):
        shots = words[first::8, 0]
        start, shift = divmod(first * width, 8)
        shots[:] = np.ndarray(len(shots), "<u8", stream, start, width) >> shift & (1 << width) - 1
    return words


def words_from_bytes(packed: np.ndarray) -> np.ndarray:
    """Widen (shots, bytes) of little-endian packed bits to whole words."""
    words = zero_words(len(packed), 8 * packed.shape[1])
    words.view(np.uint8)[:, : packed.shape[1]] = packed
    return words


def unpack(words: np.ndarray, num_qubits: int) -> np.ndarray:
    """The inverse of ``pack``."""
    return np.unpackbits(words.view(np.uint8), axis=1, count=num_qubits, bitorder="little")


def mirror(words: np.ndarray, num_qubits: int) -> np.ndarray:
    """Packed shots with the qubits in the opposite order."""
    flipped = words[:, ::-1].byteswap().tobytes().translate(_MIRRORED_BYTES)
    whole, spare = np.frombuffer(flipped, "<u8").reshape(words.shape), -num_qubits % 64
    mirrored = whole >> spare
    if spare:
        mirrored[:, :-1] |= whole[:, 1:] << (64 - spare)
    return mirrored


def read_only(array: np.ndarray) -> np.ndarray:
    """Lock an array that is shared between objects, and return it."""
    array.flags.writeable = False
    return array
