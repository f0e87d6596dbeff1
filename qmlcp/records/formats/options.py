"""What the user says about a file that the file does not say itself."""

from dataclasses import dataclass

import numpy as np

from qmlcp.errors import InputError, positive_integer
from qmlcp.records import arrays
from qmlcp.records.settings import Settings

LEFT, RIGHT = "q0-left", "q0-right"

_QUESTIONS = {
    "bit_order": f"{LEFT} if qubit 0 is the leftmost, most significant bit, or {RIGHT} if it is "
    "the rightmost, as in Qiskit",
    "num_qubits": "the number of qubits",
}


def named(option: str) -> str:
    """An option as both Python and the command line spell it."""
    return f"{option} (--{option.replace('_', '-')})"


@dataclass(frozen=True)
class Options:
    """The options of ``load``. ``settings`` are those of the separate file."""

    bit_order: str | None = None
    num_qubits: int | None = None
    cells: str | None = None
    header: bool | None = None
    index_column: bool | None = None
    variable: str | None = None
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
    def width(self) -> int | None:
        """The number of qubits, as far as the user has told it."""
        if self.num_qubits is not None:
            return int(self.num_qubits)
        return None if self.settings is None else self.settings.shape[1]

    def expect_order(self, order: str) -> None:
        """Refuse a bit order that contradicts the format's own."""
        if self.bit_order not in (None, order):
            raise InputError(
                f"this file is {order}, but {named('bit_order')} is {self.bit_order}; leave it "
                "out, and use `qmlcp convert` on any other file that needs it"
            )


def require_layout(bit_order: str | None, width: int | None) -> int:
    """Return the width, or ask in one message for all that is unknown of it and the bit order."""
    missing = ["bit_order"] if bit_order is None and width != 1 else []
    missing += ["num_qubits"] if width is None else []
    if missing or width is None:
        wanted = "; and ".join(f"{named(name)}, {_QUESTIONS[name]}" for name in missing)
        raise InputError(f"the file does not tell how to read its outcomes; give {wanted}")
    return width


def in_qubit_order(words: np.ndarray, width: int, bit_order: str | None) -> np.ndarray:
    """Turn outcomes that were packed as numbers into a record's words."""
    return arrays.mirror(words, width) if bit_order == LEFT else words
