"""Qiskit's counts and sampler results, in which qubit 0 is the rightmost bit.

Qiskit's objects are recognised by their attributes, so that reading counts does not import it.
"""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from itertools import chain
from numbers import Integral, Real
from typing import Any

import numpy as np

from qmlcp.errors import InputError, positive_integer
from qmlcp.records import arrays
from qmlcp.records.outcomes import Numerals, words_from_integers
from qmlcp.records.settings import Settings

Shots = tuple[np.ndarray, np.ndarray, int]
"""The packed shots, the shots per setting and the number of qubits, as ``from_words`` takes."""

_EXPECTED = "counts must be a list with one dictionary per setting, or a SamplerV2 result"


def bit_array_shots(bit_array: Any) -> Shots:
    """The shots of a Qiskit ``BitArray``, with its settings in row-major order."""
    total_shots = bit_array.size * bit_array.num_shots
    packed = bit_array.array.reshape(total_shots, bit_array.array.shape[-1])
    words = arrays.words_from_bytes(packed[:, ::-1])
    if bit_array.num_bits % 64:
        # Qiskit leaves the padding of the first byte unspecified.
        words[:, -1] &= (1 << bit_array.num_bits % 64) - 1
    return words, np.full(bit_array.size, bit_array.num_shots), bit_array.num_bits


def expand_counts(counts: Any, num_qubits: int | None, settings: Settings | None) -> Shots:
    """The shots in dictionaries of counts, sampler results or a backend's ``Result``."""
    if num_qubits is not None:
        num_qubits = positive_integer(num_qubits, "num_qubits")
    parts = _parts(counts)
    if all(_is_sampled(part) for part in parts):
        shots = _sampled_shots(parts)
    else:
        width = None if settings is None else settings.shape[1]
        shots = _counted_shots(parts, num_qubits or width, restore_zeros=num_qubits is not None)
    if num_qubits not in (None, shots[2]):
        raise InputError(f"the outcomes have {shots[2]} bits, but num_qubits is {num_qubits}")
    return shots


def _is_sampled(part: Any) -> bool:
    return hasattr(part, "join_data") or hasattr(part, "num_bits")


def _parts(counts: Any) -> list[Any]:
    if _is_sampled(counts):
        return [counts]
    if hasattr(counts, "get_counts") and hasattr(counts, "results"):
        counts = [counts.get_counts(index) for index in range(len(counts.results))]
    if isinstance(counts, Mapping):
        raise InputError(f"{_EXPECTED}, got one dictionary; keep the settings apart in a list")
    if isinstance(counts, str | bytes) or not isinstance(counts, Iterable):
        raise InputError(f"{_EXPECTED}, got {type(counts).__name__}")
    parts = list(counts)
    if not parts:
        raise InputError(f"{_EXPECTED}, got an empty list")
    return parts


def _sampled_shots(parts: list[Any]) -> Shots:
    for index, part in enumerate(parts):
        if hasattr(part, "join_data"):
            try:
                parts[index] = part.join_data()
            except (TypeError, ValueError) as error:
                raise InputError(f"result {index} holds no measured bits: {error}") from error
        if not hasattr(parts[index], "num_bits"):
            raise InputError(f"result {index} holds readout signals; run it for classified bits")
    words, shots, widths = zip(*map(bit_array_shots, parts), strict=True)
    if min(widths) != max(widths):
        raise InputError(
            f"the results have {min(widths)} to {max(widths)} bits; all must be equally wide"
        )
    return np.concatenate(words), np.concatenate(shots), widths[0]


def _counted_shots(parts: list[Any], width: int | None, restore_zeros: bool) -> Shots:
    for setting, part in enumerate(parts):
        if not isinstance(part, Mapping):
            raise InputError(f"{_EXPECTED}; setting {setting} is {type(part).__name__}")
        if not part:
            raise InputError(f"setting {setting} has no shots; leave that setting out")
    sizes = np.array([len(part) for part in parts])
    values = list(chain.from_iterable(part.values() for part in parts))
    repeats = _whole_counts(values)
    words, width = _packed_keys(list(chain.from_iterable(parts)), width, restore_zeros)
    arrays.check_shots(int(repeats.sum()), width)
    # Sorting makes the record independent of the order of the keys.
    owner = np.repeat(np.arange(len(parts), dtype=np.uint64), sizes)
    if width + len(parts).bit_length() <= 64:
        order = np.argsort(owner << width | words[:, 0])
    else:
        order = np.lexsort((*words.T, owner))
    repeats = repeats.astype(np.int64)
    shots = np.add.reduceat(repeats, np.cumsum(sizes) - sizes)
    return np.repeat(words[order], repeats[order], axis=0), shots, width


def _whole_counts(values: list[Any]) -> np.ndarray:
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


def _packed_keys(keys: list[Any], width: int | None, restore_zeros: bool) -> tuple[np.ndarray, int]:
    text = _joined_bit_strings(keys)
    if text is not None:
        return _packed_bit_strings(Numerals(text), width, restore_zeros)
    numbers = {key: _key_number(key) for key in dict.fromkeys(keys)}
    if strings := [key for key, number in numbers.items() if number is None]:
        text = _joined_bit_strings(strings)
        assert text is not None
        width = _packed_bit_strings(Numerals(text), width, restore_zeros)[1]
        numbers |= {key: int(bits, 2) for key, bits in zip(strings, text.split(","), strict=True)}
    if width is None:
        raise InputError(
            f"a key such as {keys[0]!r:.40} does not tell the number of qubits; "
            "give num_qubits (--num-qubits)"
        )
    values: list[Any] = [numbers[key] for key in keys]
    return words_from_integers(values, width), width


def _joined_bit_strings(keys: list[Any]) -> str | None:
    """The keys with commas between them, or None unless all are bit strings."""
    try:
        text = ",".join(keys).replace(" ", "").replace("_", "")
    except TypeError:
        return None
    others = text.encode("ascii", "replace").translate(None, b"01")
    return text if len(others) == len(keys) - 1 and ",," not in f",{text}," else None


def _key_number(key: Any) -> int | None:
    """The value of an integer, hexadecimal or 0b key; None for a bit string."""
    if isinstance(key, int | Integral) and not isinstance(key, bool):
        return int(key)
    if isinstance(key, str) and key[:2].lower() in ("0x", "0b"):
        with suppress(ValueError):
            return int(key, 0)
    if _joined_bit_strings([key]) is None:
        raise InputError(
            f"the key {key!r:.40} is not an outcome: use 0s and 1s such as '0110', "
            "or hexadecimal such as '0x6'"
        )
    return None


def _packed_bit_strings(
    keys: Numerals, width: int | None, restore_zeros: bool
) -> tuple[np.ndarray, int]:
    shortest = int(keys.lengths.min())
    if shortest < keys.longest and not restore_zeros:
        raise InputError(
            f"the keys have {shortest} to {keys.longest} bits; if they lost their leading zeros, "
            "give num_qubits (--num-qubits)"
        )
    if width is None or not restore_zeros:
        width = keys.longest
    if (misfit := keys.first_misfit(width)) is not None:
        key = keys[misfit]
        raise InputError(f"the key {key!r:.40} has {len(key)} bits, but num_qubits is {width}")
    return keys.read_as_bits(width), width
