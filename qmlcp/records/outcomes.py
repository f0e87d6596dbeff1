"""Outcomes written as integers or strings of digits, packed with the lowest bit as qubit 0."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from qmlcp.errors import InputError
from qmlcp.files import check_size
from qmlcp.records import arrays

_UINT64_DIGITS = 19


def words_from_integers(values: np.ndarray | Sequence[int], num_qubits: int) -> np.ndarray:
    """Pack a flat array of whole numbers, or a list of Python integers of any size."""
    arrays.check_shots(len(values), num_qubits)
    is_array = isinstance(values, np.ndarray)
    low, high = (np.min(values), np.max(values)) if is_array else (min(values), max(values))
    if low < 0:
        raise InputError(f"outcomes cannot be negative, got {low}")
    if int(high) >> num_qubits:
        raise InputError(
            f"an outcome needs {int(high).bit_length()} bits, but there are {num_qubits} qubits"
        )
    width = arrays.num_words(num_qubits)
    if int(high) >> 64:
        packed = b"".join(int(value).to_bytes(8 * width, "little") for value in values)
        return np.frombuffer(packed, "<u8").reshape(-1, width)
    words = np.zeros((len(values), width), "<u8")
    words[:, 0] = np.asarray(values, np.uint64)
    return words


class Numerals:
    """Non-empty strings of ASCII digits, given as one text with a comma between them."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._chars = np.frombuffer(f"{text},".encode("ascii"), np.uint8)
        self._ends = np.flatnonzero(self._chars == ord(","))
        self.lengths = np.diff(self._ends, prepend=-1) - 1
        self.longest = int(self.lengths.max())

    def __len__(self) -> int:
        return len(self._ends)

    def __getitem__(self, index: int | np.integer) -> str:
        end = self._ends[index]
        return self._text[end - self.lengths[index] : end]

    @cached_property
    def zero_led(self) -> np.ndarray:
        """Which strings have a leading zero, as no plain number has."""
        return (self._chars[self._ends - self.lengths] == ord("0")) & (self.lengths > 1)

    def first_non_binary(self) -> int | None:
        """The index of the first string with a digit other than 0 or 1."""
        beyond = self._chars > ord("1")
        position = beyond.argmax()
        return int(np.searchsorted(self._ends, position)) if beyond[position] else None

    def first_misfit(self, num_qubits: int) -> int | None:
        """The first string that is not ``num_qubits`` bits, with or without its leading zeros."""
        wrong = (self.lengths > num_qubits) | (self.zero_led & (self.lengths < num_qubits))
        return int(wrong.argmax()) if wrong.any() else None

    def digits(self, width: int) -> np.ndarray:
        """(strings, width) digits, aligned to the right and padded with zeros."""
        check_size(len(self) * width, "the outcomes as a table")
        padded = np.concatenate([np.zeros(width, np.uint8), self._chars])
        table = sliding_window_view(padded, width)[self._ends]
        # Row n of the masks keeps the value, which is the low four bits, of the last n digits.
        masks = sliding_window_view(np.repeat(np.array([0, 15], np.uint8), width), width)
        table &= (
            masks[self.longest] if (self.lengths == self.longest).all() else masks[self.lengths]
        )
        return table

    def read_as_bits(self, num_qubits: int) -> np.ndarray:
        """Pack binary strings of at most ``num_qubits`` digits."""
        packed = np.packbits(self.digits(-(-num_qubits // 8) * 8).ravel())
        return arrays.words_from_bytes(packed.reshape(len(self), -1)[:, ::-1])

    def read_as_integers(self, num_qubits: int) -> np.ndarray:
        """Pack decimal numbers below 2**num_qubits."""
        if self.longest <= _UINT64_DIGITS:
            return words_from_integers(np.fromstring(self._text, np.uint64, sep=","), num_qubits)
        try:
            values = list(map(int, self._text.split(",")))
        except ValueError as error:
            raise InputError(f"an integer of {self.longest} digits is too long to read") from error
        return words_from_integers(values, num_qubits)
