"""Qiskit's counts and sampler results, in which qubit 0 is the rightmost bit."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import chain
from numbers import Real
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

import numpy as np

from qmlcp.errors import InputError, positive_integer
from qmlcp.files import MAX_BYTES
from qmlcp.records import arrays
from qmlcp.records.outcomes import Numerals, words_from_integers

if TYPE_CHECKING:
    from qiskit.primitives import BitArray, SamplerPubResult
    from qiskit.result import Result

Sampled: TypeAlias = "BitArray | SamplerPubResult"
Counts: TypeAlias = "Iterable[Mapping[str, int] | Mapping[int, int] | Sampled] | Sampled | Result"

_DECIMAL = re.compile("0|[1-9][0-9]*")
_EXPECTED = "counts must be a list with one dictionary per setting, or a SamplerV2 result"


class PackedShots(NamedTuple):
    """The first arguments of ``Record.from_words``."""

    words: np.ndarray
    shots: np.ndarray
    num_qubits: int


def bit_array_shots(bit_array: BitArray) -> PackedShots:
    """The shots of a Qiskit ``BitArray``, with its settings in row-major order."""
    total_shots = bit_array.size * bit_array.num_shots
    packed = bit_array.array.reshape(total_shots, bit_array.array.shape[-1])
    words = arrays.words_from_bytes(packed[:, ::-1])
    if bit_array.num_bits % 64:
        # Qiskit leaves the padding of the first byte unspecified.
        words[:, -1] &= (1 << bit_array.num_bits % 64) - 1
    return PackedShots(words, np.full(bit_array.size, bit_array.num_shots), bit_array.num_bits)


def expand_counts(
    counts: object, num_qubits: object, settings_width: int | None, max_bytes: int = MAX_BYTES
) -> PackedShots:
    """The shots in dictionaries of counts, sampler results or a backend's ``Result``.

    Either width serves for numbers, but only ``num_qubits`` restores the zeros of bit strings.
    """
    if num_qubits is not None:
        num_qubits = positive_integer(num_qubits, "num_qubits")
    parts = _parts(counts)
    if any(isinstance(part, Mapping) for part in parts):
        shots = _counted_shots(parts, num_qubits, settings_width, max_bytes)
    else:
        shots = _sampled_shots(parts)
    if num_qubits not in (None, shots.num_qubits):
        raise InputError(
            f"the outcomes have {shots.num_qubits} bits, but num_qubits is {num_qubits}"
        )
    return shots


def _parts(counts: object) -> list[object]:
    # Reading a list of dictionaries does not import Qiskit.
    if not isinstance(counts, list | tuple):
        from qiskit.primitives import BitArray, SamplerPubResult
        from qiskit.result import Result

        if isinstance(counts, BitArray | SamplerPubResult):
            return [counts]
        if isinstance(counts, Result):
            counts = [counts.get_counts(index) for index in range(len(counts.results))]
    if isinstance(counts, Mapping):
        raise InputError(f"{_EXPECTED}, got one dictionary; keep the settings apart in a list")
    if isinstance(counts, str | bytes) or not isinstance(counts, Iterable):
        raise InputError(f"{_EXPECTED}, got {type(counts).__name__}")
    if not (parts := list(counts)):
        raise InputError(f"{_EXPECTED}, got an empty list")
    return parts


def _bit_array(index: int, part: object) -> BitArray:
    from qiskit.primitives import BitArray, SamplerPubResult

    if not isinstance(part, BitArray | SamplerPubResult):
        raise InputError(f"{_EXPECTED}; setting {index} is {type(part).__name__}")
    try:
        bits = part if isinstance(part, BitArray) else part.join_data()
    except (TypeError, ValueError) as error:
        raise InputError(f"result {index} holds no measured bits: {error}") from error
    if not isinstance(bits, BitArray):
        raise InputError(f"result {index} holds readout signals; run it for classified bits")
    return bits


def _sampled_shots(parts: list[object]) -> PackedShots:
    bit_arrays = [_bit_array(index, part) for index, part in enumerate(parts)]
    words, shots, widths = zip(*map(bit_array_shots, bit_arrays), strict=True)
    if min(widths) != max(widths):
        raise InputError(
            f"the results have {min(widths)} to {max(widths)} bits; all must be equally wide"
        )
    return PackedShots(np.concatenate(words), np.concatenate(shots), widths[0])


def _counted_shots(
    parts: list[object], num_qubits: int | None, settings_width: int | None, max_bytes: int
) -> PackedShots:
    tallies = []
    for setting, part in enumerate(parts):
        if not isinstance(part, Mapping):
            raise InputError(f"{_EXPECTED}; setting {setting} is {type(part).__name__}")
        if not part:
            raise InputError(f"setting {setting} has no shots; leave that setting out")
        tallies.append(part)
    repeats = _whole_counts(list(chain.from_iterable(tally.values() for tally in tallies)))
    words, width = pack_outcomes(list(chain.from_iterable(tallies)), num_qubits, settings_width)
    arrays.check_shots(int(repeats.sum()), width, max_bytes)
    # Sorting makes the record independent of the order of the keys.
    sizes = np.array(list(map(len, tallies)))
    owner = np.repeat(np.arange(len(sizes), dtype=np.uint64), sizes)
    if width + len(sizes).bit_length() <= 64:
        order = np.argsort(owner << width | words[:, 0])
    else:
        order = np.lexsort((*words.T, owner))
    repeats = repeats.astype(np.int64)
    shots = np.add.reduceat(repeats, np.cumsum(sizes) - sizes)
    return PackedShots(np.repeat(words[order], repeats[order], axis=0), shots, width)


def _whole_counts(values: list[object]) -> np.ndarray:
    """Counts as floats, whose sum cannot wrap round."""
    for kind in set(map(type, values)):
        if kind is bool or not issubclass(kind, Real):
            example = next(value for value in values if type(value) is kind)
            raise InputError(f"counts must be numbers, got {example!r:.40}")
    try:
        repeats = np.array(values, float)
    except OverflowError as error:
        raise InputError("a count is too large to be a number of shots") from error
    wrong = ~((repeats >= 0) & (repeats < 2.0**63) & (repeats == np.floor(repeats)))
    if wrong.any():
        raise InputError(f"counts must be whole numbers of shots, got {repeats[wrong.argmax()]:g}")
    return repeats


def pack_outcomes(
    keys: Sequence[str | int], num_qubits: int | None, settings_width: int | None
) -> tuple[np.ndarray, int]:
    """The words and the width of bit strings, or of numbers in any base that Qiskit writes."""
    if strings := _bit_strings(keys):
        width = _string_width(strings, num_qubits)
        return strings.read_as_bits(width), width
    distinct = dict.fromkeys(keys)
    # JSON turns the integer 3 into the key "3". No bit string has such a digit.
    decimal = all(isinstance(key, str) and _DECIMAL.fullmatch(key) for key in distinct)
    numbers = {key: _number(key, 10 if decimal else _base(key)) for key in distinct}
    if not decimal and (strings := _bit_strings([key for key in numbers if _base(key) == 2])):
        num_qubits = _string_width(strings, num_qubits)
    if not (width := num_qubits or settings_width or 0):
        raise InputError(
            f"a key such as {keys[0]!r:.40} does not tell the number of qubits; "
            "give num_qubits (--num-qubits)"
        )
    return words_from_integers([numbers[key] for key in keys], width), width


def _bit_strings(keys: Sequence[str | int]) -> Numerals | None:
    """The keys without the spaces between registers, or None unless all are bit strings."""
    try:
        text = ",".join(keys).replace(" ", "").replace("_", "")  # type: ignore[arg-type]
    except TypeError:
        return None
    others = text.encode("ascii", "replace").translate(None, b"01")
    return Numerals(text) if len(others) == len(keys) - 1 and ",," not in f",{text}," else None


def _base(key: str | int) -> int:
    """2 for a bit string, and 0 for a key that tells its own base."""
    return 2 if isinstance(key, str) and key[:2].lower() not in ("0x", "0b") else 0


def _number(key: str | int, base: int) -> int:
    with suppress(ValueError):
        return int(str(key).replace(" ", ""), base)
    raise InputError(
        f"the key {key!r:.40} is not an outcome: use 0s and 1s such as '0110', "
        "or hexadecimal such as '0x6'"
    )


def _string_width(keys: Numerals, num_qubits: int | None) -> int:
    if num_qubits is None and keys.lengths.min() < keys.longest:
        raise InputError(
            f"the keys have {keys.lengths.min()} to {keys.longest} bits; if they lost their "
            "leading zeros, give num_qubits (--num-qubits)"
        )
    width = num_qubits or keys.longest
    if (wrong := (keys.lengths > width) | (keys.zero_led & (keys.lengths < width))).any():
        key = keys[int(wrong.argmax())]
        raise InputError(f"the key {key!r:.40} has {len(key)} bits, but num_qubits is {width}")
    return width
