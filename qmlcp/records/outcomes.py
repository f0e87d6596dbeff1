"""Outcomes written as integers or strings of digits, packed with the lowest bit as qubit 0."""

from collections.abc import Sequence

import numpy as np

from qmlcp.errors import InputError
from qmlcp.records import arrays

LEFT, RIGHT = "q0-left", "q0-right"

_UINT64_DIGITS = 19


def in_qubit_order(words: np.ndarray, num_qubits: int, bit_order: object) -> np.ndarray:
    """Turn outcomes that were packed as numbers into a record's words."""
    if not isinstance(bit_order, str | None) or bit_order not in (LEFT, RIGHT, None):
        raise InputError(f"bit_order must be {LEFT} or {RIGHT}, got {bit_order!r:.40}")
    return arrays.mirror(words, num_qubits) if bit_order == LEFT else words


def words_from_integers(values: np.ndarray | Sequence[int], num_qubits: int) -> np.ndarray:
    """Pack a flat array of whole numbers, or a list of Python integers of any size."""
    words = arrays.zero_words(len(values), num_qubits)
    numbers = values if isinstance(values, np.ndarray) else np.array(values, object)
    low, high = int(numbers.min()), int(numbers.max())
    if low < 0:
        raise InputError(f"outcomes cannot be negative, got {low}")
    if high >> num_qubits:
        raise InputError(
            f"an outcome needs {high.bit_length()} bits, but there are {num_qubits} qubits"
        )
    if high >> 64:
        packed = b"".join(int(value).to_bytes(words[0].nbytes, "little") for value in values)
        return np.frombuffer(packed, "<u8").reshape(words.shape)
    words[:, 0] = numbers
    return words


class Numerals:
    """Non-empty strings of ASCII digits, given as one text with a comma between them.

    Attributes:
        zero_led: which strings have a leading zero, as no plain number has.
    """

    def __init__(self, text: str) -> None:
        self._text = text
        chars = np.frombuffer(f",{text},".encode("ascii"), np.uint8)
        commas = np.flatnonzero(chars == ord(","))
        self._starts, self.lengths = commas[:-1], np.diff(commas) - 1
        self.longest = int(self.lengths.max())
        self.zero_led = (chars[1:][self._starts] == ord("0")) & (self.lengths > 1)

    def __len__(self) -> int:
        return len(self._starts)

    def __getitem__(self, index: int) -> str:
        start = self._starts[index]
        return self._text[start : start + self.lengths[index]]

    def first_non_binary(self) -> int | None:
        """The index of the first string with a digit other than 0 or 1."""
        found = [place for place in map(self._text.find, "23456789") if place >= 0]
        return self._text.count(",", 0, min(found)) if found else None

    def read_as_bits(self, num_qubits: int) -> np.ndarray:
        """Pack binary strings of at most ``num_qubits`` digits."""
        words, text = arrays.zero_words(len(self), num_qubits), self._text
        if self.lengths.min() < self.longest:
            text = ",".join([string.zfill(self.longest) for string in text.split(",")])
        bits = np.frombuffer(f"{text},".encode(), np.uint8).reshape(len(self), -1) & 1
        # Each comma counts as a last bit of 0, which the mirror drops.
        packed = arrays.pack(bits)[:, : arrays.num_words(self.longest)]
        words[:, : packed.shape[1]] = arrays.mirror(packed, self.longest)
        return words

    def read_as_integers(self, num_qubits: int) -> np.ndarray:
        """Pack decimal numbers below 2**num_qubits."""
        if self.longest <= _UINT64_DIGITS:
            return words_from_integers(np.fromstring(self._text, np.uint64, sep=","), num_qubits)
        try:
            values = list(map(int, self._text.split(",")))
        except ValueError as error:
            raise InputError(f"{self.longest} digits are too many to read") from error
        return words_from_integers(values, num_qubits)
