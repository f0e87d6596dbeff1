"""What the user says about a file that the file does not say itself."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from qmlcp.errors import InputError, positive_integer
from qmlcp.files import MAX_BYTES, Json
from qmlcp.records.outcomes import LEFT, RIGHT
from qmlcp.records.settings import Settings

Clbits = str | Sequence[int | str]
"""Classical bits by index and registers by name, in the order of the qubits."""


def named(option: str) -> str:
    """An option as both Python and the command line spell it."""
    return f"{option} (--{option.replace('_', '-')})"


@dataclass(frozen=True)
class LoadOptions:
    """The options of ``load``. ``settings`` are those of the separate file."""

    bit_order: str | None = None
    num_qubits: int | None = None
    cells: str | None = None
    header: bool | None = None
    index_column: bool | None = None
    variable: str | None = None
    clbits: Clbits | None = None
    max_bytes: int = MAX_BYTES
    settings: Settings | None = None

    def __post_init__(self) -> None:
        for name, choices in (
            ("bit_order", (LEFT, RIGHT)),
            ("cells", ("integers", "bits")),
            ("header", (True, False)),
            ("index_column", (True, False)),
        ):
            if (value := getattr(self, name)) not in (None, *choices):
                raise InputError(
                    f"{named(name)} must be {choices[0]} or {choices[1]}, got {value!r:.40}"
                )
        if self.num_qubits is not None:
            positive_integer(self.num_qubits, named("num_qubits"))

    @property
    def given(self) -> dict[str, Json]:
        """The options that the user chose and that say how to read the shots, as JSON values."""
        chosen = {name: value for name, value in vars(self).items() if value is not None}
        kept = chosen.keys() - {"max_bytes", "settings"}
        return {name: np.asarray(chosen[name]).tolist() for name in sorted(kept)}

    @property
    def width(self) -> int | None:
        """The number of bits in an outcome, as far as the user or the settings tell it."""
        if self.num_qubits is not None:
            return int(self.num_qubits)
        return None if self.settings is None or self.clbits is not None else self.settings.shape[1]

    def expect_order(self, order: object) -> None:
        """Refuse a bit order that contradicts the format's own."""
        if self.bit_order not in (None, order):
            raise InputError(f"this file is {order}, but {named('bit_order')} is {self.bit_order}")

    def require_layout(self, width: int | None) -> int:
        """Return the width, or ask at once for all that is unknown of it and the bit order."""
        wanted = []
        if self.bit_order is None and width != 1:
            wanted.append(
                f"{named('bit_order')}, {LEFT} if qubit 0 is the leftmost, most significant bit, "
                f"or {RIGHT} if it is the rightmost, as in Qiskit"
            )
        if width is None:
            wanted.append(f"{named('num_qubits')}, the number of qubits")
        elif not wanted:
            return width
        raise InputError(f"the file does not tell how to read it; give {'; and '.join(wanted)}")
