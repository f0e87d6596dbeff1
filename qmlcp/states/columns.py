"""Former home of these names, until their users have followed."""

from qmlcp.states.targets import circuit_qubits, target_for
from qmlcp.states.views import ChosenQubits

__all__ = ["ChosenQubits", "circuit_qubits", "target_for"]
