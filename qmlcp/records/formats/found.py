"""What a reader finds in another tool's file, and what is said where it finds nothing."""

import re
import reprlib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime

import numpy as np

from qmlcp.errors import InputError
from qmlcp.files import Json
from qmlcp.records import arrays
from qmlcp.records.counts import PackedShots
from qmlcp.records.formats.options import Clbits, named
from qmlcp.records.outcomes import in_qubit_order
from qmlcp.records.record import Record
from qmlcp.records.settings import Settings

COUNTS_LAYOUT = (
    'JSON such as {"counts": [{"00": 241, "11": 259}, ...], "bases": [["X", "Z"], ...]}, with '
    "qubit 0 rightmost in each key and first in each list of bases"
)
SNAPSHOT_LAYOUT = (
    'JSON or npz such as {"bits": [[0, 1], ...], "recipes": [[0, 2], ...]}, with a row for each '
    "shot, qubit 0 first, and 0, 1, 2 for X, Y, Z"
)

# A date is a member of the file or of its metadata, or the start of Runtime's first span.
_WAY_TO_DATE = ("date", "timestamp", "metadata", "execution", "execution_spans", "spans", "start")

# Shots of three or more qubits in random bases do not keep to six outcomes for so long.
_CODES_EVIDENCE = 24


@dataclass(frozen=True)
class Found:
    """All classical bits of a file's shots, the file's own settings, and its registers' bits."""

    shots: Record
    settings: Settings | None = None
    registers: Mapping[str, Sequence[int]] = field(default_factory=dict)

    def chosen(self, clbits: Clbits | None) -> Record:
        """The shots of those bits and registers, of which the first bit becomes qubit 0."""
        if clbits is None:
            return self.shots
        width = self.shots.num_qubits
        columns: list[int] = []
        for item in [clbits] if isinstance(clbits, str | int) else clbits:
            if item in self.registers:
                columns += self.registers[str(item)]
            elif isinstance(item, int | np.integer) and 0 <= item < width:
                columns.append(int(item))
            else:
                raise InputError(f"{named('clbits')} names {item!r:.40}, but {self.contents}")
        if not columns or len(set(columns)) < len(columns):
            raise InputError(f"{named('clbits')} must name at least one bit, and none twice")
        words = self.shots.words
        index = np.array(columns)
        bits = words.view(np.uint8)[:, index // 8] >> (index % 8).astype(np.uint8) & 1
        packed = arrays.pack(np.ascontiguousarray(bits))
        return Record.from_words(packed, self.shots.shots, len(columns))

    @property
    def contents(self) -> str:
        """The bits and registers, in words."""
        registers = f", in the registers {', '.join(self.registers):.200}" if self.registers else ""
        return f"the file has the bits 0 to {self.shots.num_qubits - 1}{registers}"


def ordered_shots(packed: PackedShots, bit_order: object) -> Record:
    """Outcomes that were packed as numbers, as a record without settings."""
    words = in_qubit_order(packed.words, packed.num_qubits, bit_order)
    return Record.from_words(words, packed.shots, packed.num_qubits)


def register_bits(sizes: Mapping[str, int]) -> dict[str, range]:
    """The bits of each register once they are joined, the first on the lowest bits."""
    ends = np.cumsum(list(sizes.values())).tolist()
    return {name: range(end - sizes[name], end) for name, end in zip(sizes, ends, strict=True)}


def stated_date(content: Json) -> dict[str, str]:
    """The provenance ``date``, if the file says in ISO 8601 when its first shots were taken."""
    match content:
        case str(text) if re.match(r"\d{4}-", text):
            with suppress(ValueError):
                return {"date": datetime.fromisoformat(text).isoformat()}
        case [inner, *_] | {"__value__": inner}:
            return stated_date(inner)
        case dict():
            return next(filter(None, (stated_date(content.get(key)) for key in _WAY_TO_DATE)), {})
    return {}


def unknown_layout(problem: str, content: object) -> InputError:
    """The refusal of a lab's own layout, which shows the nearest that is read."""
    sample = content[:2000] if isinstance(content, str) else reprlib.repr(content)
    has_counts = re.search(r"""[\w)]['"]\s*:\s*\d|counts""", sample)
    nearest = COUNTS_LAYOUT if has_counts else SNAPSHOT_LAYOUT
    return InputError(f"{problem}; the nearest layout that qmlcp reads is {nearest}")


def refuse_state_codes(values: np.ndarray, num_columns: int, width: int | None) -> None:
    """Refuse a table with a code for each qubit's basis and sign, which labs number differently."""
    low, high = values.min(), values.max()
    if values.size < _CODES_EVIDENCE or high < 2 or not (high <= 5 or 0 < low <= high <= 6):
        return
    if len(np.unique(values)) == 6 or num_columns == width != 2:
        raise InputError(
            f"every cell is {low} to {high}, as if each column were a qubit and each cell the "
            f"code of its state; write the table as {SNAPSHOT_LAYOUT}; or, if each cell is one "
            f"shot of all qubits, set {named('cells')} to integers"
        )
