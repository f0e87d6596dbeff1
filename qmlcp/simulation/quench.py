"""A quench: the checked description of what an engine has to compute."""

import hashlib
from functools import reduce

import numpy as np
from numpy.typing import ArrayLike

from qmlcp.errors import InputError
from qmlcp.records.arrays import numeric_array
from qmlcp.records.seeds import rounded_bytes
from qmlcp.simulation.hamiltonians import Hamiltonian
from qmlcp.simulation.noise import Noise

_LABELS = {"0": (1, 0), "1": (0, 1), "+": (1, 1), "-": (1, -1), "r": (1, 1j), "l": (1, -1j)}


def product_state(initial: ArrayLike, num_qubits: int) -> np.ndarray:
    """The normalised amplitudes (N, 2) of each qubit.

    ``initial`` is "neel" (qubit 0 in |1>), a list with the bit of each qubit, the amplitudes
    themselves, or a Qiskit label of 0, 1, +, -, r and l, in which qubit 0 is the rightmost.

    >>> product_state("neel", 2).real.tolist()
    [[0.0, 1.0], [1.0, 0.0]]
    """
    if isinstance(initial, str):
        label = ("10" * num_qubits)[:num_qubits] if initial.lower() == "neel" else initial[::-1]
        initial = [_LABELS.get(letter, (0, 0)) for letter in label]
    array = numeric_array(initial, "initial")
    if array.ndim == 1 and np.isin(array, (0, 1)).all():
        array = np.eye(2)[array.real.astype(int)]
    if array.shape != (num_qubits, 2) or not (np.isfinite(array).all() and array.any(axis=1).all()):
        raise InputError(
            f"initial must be 'neel', {num_qubits} bits, a label of {num_qubits} letters from "
            f"01+-rl, or non-zero amplitudes shaped ({num_qubits}, 2)"
        )
    return array.astype(complex) / np.linalg.norm(array, axis=1, keepdims=True)


def product_label(amplitudes: np.ndarray) -> str | None:
    """The Qiskit label of a ``product_state``, if it has one."""
    known = np.array([product_state(letter, 1)[0] for letter in _LABELS])
    overlaps = abs(amplitudes.conj() @ known.T)
    if (overlaps.max(axis=1) < 1 - 1e-12).any():
        return None
    return "".join(np.array([*_LABELS])[overlaps.argmax(axis=1)[::-1]])


class Quench:
    """A chain, its noise and its initial product state.

    Attributes:
        exchange: the chain's matrices if it conserves the magnetisation, and otherwise None.
        amplitudes: (N, 2), the intended state of each qubit.
        down_rates, up_rates: (N,), the rates of the jumps from |0> to |1>, and back.
        digest: a hash of all of it, which keeps the shots of different quenches independent.
    """

    def __init__(self, chain: Hamiltonian, noise: Noise | None, initial: ArrayLike) -> None:
        if not isinstance(noise, Noise | None):
            raise InputError(f"noise must be a simulation.Noise or None, got {noise!r}")
        self.chain = chain
        self.exchange = chain.exchange
        self.num_qubits = chain.num_qubits
        self.noise = noise or Noise()
        self.amplitudes = product_state(initial, self.num_qubits)
        values = self.noise.on(self.num_qubits)
        self.preparation_errors = values["preparation_error"]
        self.up_rates = values["flip_rate"]
        self.down_rates = values["flip_rate"] + values["decay_rate"]
        self.dephasing_rates = values["dephasing_rate"]
        self.shrink = values["measurement_shrink"]
        terms = [] if self.exchange else chain.terms
        operator = self.exchange or [np.array([term.coefficient for term in terms])]
        parts = (*operator, self.amplitudes, *values.values())
        labels = ",".join(term.label for term in terms).encode()
        self.digest = hashlib.sha256(labels + b"".join(map(rounded_bytes, parts))).hexdigest()

    @property
    def classical(self) -> bool:
        """Whether the magnetisation is conserved, and definite as every qubit starts in 0 or 1."""
        return self.exchange is not None and not self.amplitudes.all(axis=1).any()

    def initial_vector(self) -> np.ndarray:
        """(2^N,), the intended state."""
        return reduce(np.kron, self.amplitudes[::-1])

    def initial_matrices(self) -> np.ndarray:
        """(N, 2, 2), each qubit's density matrix with its preparation error."""
        pure = self.amplitudes[:, :, None] * self.amplitudes[:, None].conj()
        error = self.preparation_errors[:, None, None]
        return (1 - error) * pure + error * (np.eye(2) - pure)
