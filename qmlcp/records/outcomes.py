"""Outcomes written as integers or strings of digits, packed with the lowest bit as qubit 0."""

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from qmlcp.errors import InputError
from qmlcp.records import arrays

_UINT64_DIGITS = 19


def words_from_integers(values: np.ndarray | Sequence[int], num_qubits: int) -> np.ndarray:
    """Pack a flat array of whole numbers, or a list of Python integers of any size."""
    arrays.check_shots(len(values), num_qubits)
    is_array = isinstance(values, np.ndarray)
    low, high = (np.min(values), np.max(values)) if is_array else (min(values), max(values))
    if low < 0:
        raise InputError(f"outcomes cannot be negative, got {low}")
    _check_fit(int(high), num_qubits)
    width = arrays.num_words(num_qubits)
    if int(high) >> 64:
        packed = b"".join(int(value).to_bytes(8 * width, "little") for value in values)
        return np.frombuffer(packed, "<u8").reshape(-1, width)
    words = arrays.zero_words(len(values), num_qubits)
    words[:, 0] = values if is_array else np.array(values, np.uint64)
    return words


class Numerals:
    """Non-empty strings of ASCII digits, given as one text with a comma between them."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._chars = np.frombuffer(f"{text},".encode("ascii"), np.uint8)
        self._ends = np.flatnonzero(self._chars == ord(","))
        self.lengths = self._ends.astype(np.int32)
        self.lengths[1:] -= self.lengths[:-1] + 1
        self.longest = int(self.lengths.max())

    def __len__(self) -> int:
        return len(self._ends)

    def __getitem__(self, index: int | np.integer) -> str:
        end = self._ends[index]
        return self._text[end - self.lengths[index] : end]

    @cached_property
    def zero_led(self) -> np.ndarray:
        """Which strings have a leading zero, as no plain number has."""
        firsts = np.append(self._chars[0], self._chars[1:][self._ends[:-1]])
        return (firsts == ord("0")) & (self.lengths > 1)

    def first_non_binary(self) -> int | None:
        """The index of the first string with a digit other than 0 or 1."""
        found = [place for place in map(self._text.find, "23456789") if place >= 0]
        return int(np.searchsorted(self._ends, min(found))) if found else None

    def first_misfit(self, num_qubits: int) -> int | None:
        """The first string that is not ``num_qubits`` bits, with or without its leading zeros."""
        wrong = (self.lengths > num_qubits) | (self.zero_led & (self.lengths < num_qubits))
        return int(wrong.argmax()) if wrong.any() else None

    def _digits(self, width: int) -> Iterator[tuple[slice, np.ndarray]]:
        """Blocks of (strings, width) digits, aligned to the right and padded with zeros."""
        # Row n of the masks keeps the value, which is the low four bits, of the last n digits.
        masks = sliding_window_view(np.repeat(np.array([0, 15], np.uint8), width), width)
        for block in arrays.blocks(len(self), width):
            ends, lengths = self._ends[block], self.lengths[block]
            start = ends[0] - lengths[0]
            chars = np.concatenate([np.zeros(width, np.uint8), self._chars[start : ends[-1]]])
            digits = _rows(sliding_window_view(chars, width), ends - start)
            yield block, digits & _rows(masks, lengths)

    def read_as_bits(self, num_qubits: int) -> np.ndarray:
        """Pack binary strings of at most ``num_qubits`` digits."""
        words = arrays.zero_words(len(self), num_qubits)
        num_bytes = -(-self.longest // 8)
        for block, digits in self._digits(8 * num_bytes):
            packed = np.packbits(digits.ravel()).reshape(-1, num_bytes)
            words.view(np.uint8)[block, :num_bytes] = packed[:, ::-1]
        return words

    def read_as_integers(self, num_qubits: int) -> np.ndarray:
        """Pack decimal numbers below 2**num_qubits."""
        if self.longest > _UINT64_DIGITS:
            try:
                values = list(map(int, self._text.split(",")))
            except ValueError as error:
                raise InputError(f"{self.longest} digits are too many to read") from error
            return words_from_integers(values, num_qubits)
        words = arrays.zero_words(len(self), num_qubits)
        for block, digits in self._digits(self.longest):
            numbers = words[block, 0]
            for column in digits.T:
                numbers *= 10
                numbers += column
        _check_fit(int(words[:, 0].max()), num_qubits)
        return words


def _rows(table: np.ndarray, index: np.ndarray) -> np.ndarray:
    """``table[index]`` for rows of bytes, which is several times faster with a row as one item."""
    return table.view(f"V{table.shape[1]}")[:, 0][index].view(np.uint8).reshape(len(index), -1)


def _check_fit(largest: int, num_qubits: int) -> None:
    if largest >> num_qubits:
        raise InputError(
            f"an outcome needs {largest.bit_length()} bits, but there are {num_qubits} qubits"
        )
