"""The former place of ``qmlcp.inputs``."""

from qmlcp.inputs import STATE_FILES, parse_qubits, read_state

__all__ = ["STATE_FILES", "parse_qubits", "read_state"]
