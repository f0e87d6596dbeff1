"""How many qubits each form of a state may hold."""

from qmlcp.errors import InputError

MAX_VECTOR_QUBITS = 24
MAX_MATRIX_QUBITS = 12

MAX_TENSOR_QUBITS = 13
"""The widest Pauli tensor that a circuit evolves. It is real, so half the size of a matrix."""

MAX_SAMPLED_TENSOR_QUBITS = 14
"""The widest that is evolved only to draw shots. In single precision it takes 1 GB."""

MAX_ROTATED_QUBITS = 20
"""The widest vector that is rotated into every setting. Each qubit doubles the time and memory."""

MAX_CHANNEL_QUBITS = 4

MAX_BOND = 256
"""The largest bond of a matrix product, unless the user asks for another."""


class NotExact(InputError):
    """This form cannot hold the state, or do what is asked. The message can follow "because"."""


def check_qubits(num_qubits: int, limit: int, what: str) -> None:
    """Refuse what would grow exponentially past ``limit`` qubits."""
    if num_qubits > limit:
        raise NotExact(f"{what} is limited to {limit} qubits, got {num_qubits}; use fewer")
