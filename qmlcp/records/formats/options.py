"""What the user says about a file that the file does not say itself."""

from dataclasses import dataclass

from qmlcp.errors import InputError, positive_integer
from qmlcp.files import MAX_BYTES
from qmlcp.records.outcomes import LEFT, RIGHT
from qmlcp.records.settings import Settings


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
    def width(self) -> int | None:
        """The number of qubits, as far as the user has told it."""
        if self.num_qubits is not None:
            return int(self.num_qubits)
        return None if self.settings is None else self.settings.shape[1]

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
