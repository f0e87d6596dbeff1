"""A density matrix as the real matrix Re(rho) + Im(rho), in blocks of fixed magnetisation."""

from functools import reduce

import numpy as np

from qmlcp.jit import njit
from qmlcp.simulation.quench import Quench
from qmlcp.simulation.sectors import sectors


class Blocks:
    """The layout of the blocks (k, l) of a matrix in one flat array, and operations on them."""

    def __init__(self, quench: Quench, dtype: type[np.floating]) -> None:
        self.dtype = dtype
        self.conserved = quench.exchange is not None
        self.members, self.places = sectors(quench.num_qubits, self.conserved)
        sizes = [len(states) for states in self.members]
        self.spans, self.size = {}, 0
        for row in range(len(sizes)):
            for column in [row] if quench.classical else range(len(sizes)):
                start, self.size = self.size, self.size + sizes[row] * sizes[column]
                self.spans[row, column] = slice(start, self.size)

    def block(self, flat: np.ndarray, row: int, column: int) -> np.ndarray:
        return flat[self.spans[row, column]].reshape(len(self.members[row]), -1)

    def product(self, matrices: np.ndarray) -> np.ndarray:
        """The product of the qubits' density ``matrices``."""
        cut = len(matrices) // 2
        one = np.ones((1, 1), complex)
        low, high = (reduce(np.kron, part[::-1], one) for part in np.split(matrices, [cut]))
        flat = np.empty(self.size, self.dtype)
        for row, column in self.spans:
            i, j = self.members[row], self.members[column]
            values = high[i >> cut][:, j >> cut] * low[i % len(low)][:, j % len(low)]
            self.block(flat, row, column)[:] = values.real + values.imag
        return flat

    def expand(self, flat: np.ndarray) -> np.ndarray:
        """The whole matrix."""
        matrix = np.zeros((len(self.places),) * 2, self.dtype)
        for row, column in self.spans:
            _scatter(self.block(flat, row, column), self.members[row], self.members[column], matrix)
        return matrix

    def transform(self, flat: np.ndarray, bases: list[np.ndarray]) -> np.ndarray:
        """V rho V^dagger, for the block-diagonal V given by ``bases``."""
        if np.iscomplexobj(bases[0]):
            (basis,), matrix = bases, self.block(flat, 0, 0)
            # V turns Re(rho) into a Hermitian matrix, and Im(rho) into an anti-Hermitian one.
            turned = basis @ matrix @ basis.conj().T
            return (turned.real - turned.imag.T).ravel()
        result = np.empty_like(flat)
        for row, column in self.spans:
            half = np.dot(bases[row], self.block(flat, row, column))
            np.dot(half, bases[column].T, out=self.block(result, row, column))
        return result

    def rotate(self, flat: np.ndarray, energies: list[np.ndarray], delay: float) -> np.ndarray:
        """exp(-iHt) rho exp(iHt), in the eigenbasis of H."""
        angles = [values * delay for values in energies]
        phases = [np.array([np.cos(a), np.sin(a)], self.dtype) for a in angles]
        result = np.empty_like(flat)
        for row, column in self.spans:
            block, mirror = self.block(flat, row, column), self.block(flat, column, row)
            _rotate(block, mirror, phases[row], phases[column], self.block(result, row, column))
        return result

    def kick(self, flat: np.ndarray, quench: Quench, duration: float) -> np.ndarray:
        """The change that the noise alone makes in ``duration``, in the basis of spins."""
        total = quench.down_rates + quench.up_rates
        # The mean time before a spin forgets its state, or the whole duration if it never does.
        span = np.full(len(total), duration)
        np.divide(-np.expm1(-total * duration), total, out=span, where=total > 0)
        down, up = np.array([quench.down_rates * span, quench.up_rates * span], self.dtype)
        exponents = -(total / 2 + quench.dephasing_rates) * duration
        damping = np.expm1(
            reduce(lambda sums, e: np.append(sums, sums + e), exponents, np.zeros(1))
        )
        damping = damping.astype(self.dtype)
        result = flat.copy()
        for row, column in self.spans:
            _damp(self.block(result, row, column), self.members[row], self.members[column], damping)
        step = int(self.conserved)
        pairs = [
            (
                self.block(result, row, column),
                self.block(result, row + step, column + step),
                self.members[row],
                self.members[column],
            )
            for row, column in self.spans
            if (row + step, column + step) in self.spans
        ]
        for qubit in np.flatnonzero(total).tolist():
            jump = (self.places, 1 << qubit, down[qubit], up[qubit])
            for pair in pairs:
                _jump(*pair, *jump)
        result -= flat
        return result


@njit(cache=True)
def _scatter(block: np.ndarray, rows: np.ndarray, columns: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(rows)):
        for j in range(len(columns)):
            out[rows[i], columns[j]] = block[i, j]


@njit(cache=True, fastmath=True)
def _rotate(
    block: np.ndarray, mirror: np.ndarray, left: np.ndarray, right: np.ndarray, out: np.ndarray
) -> None:
    """The transpose of Re + Im is Re - Im, so a phase on rho mixes the matrix with it."""
    for i in range(block.shape[0]):
        for j in range(block.shape[1]):
            out[i, j] = mirror[j, i]
        cos, sin = left[0, i], left[1, i]
        for j in range(block.shape[1]):
            kept = cos * right[0, j] + sin * right[1, j]
            out[i, j] = kept * block[i, j] - (sin * right[0, j] - cos * right[1, j]) * out[i, j]


@njit(cache=True, fastmath=True)
def _damp(block: np.ndarray, rows: np.ndarray, columns: np.ndarray, damping: np.ndarray) -> None:
    """Damp each coherence by the qubits in which its two basis states differ."""
    for i in range(len(rows)):
        for j in range(len(columns)):
            block[i, j] += block[i, j] * damping[rows[i] ^ columns[j]]


@njit(cache=True, fastmath=True)
def _jump(
    lower: np.ndarray,
    upper: np.ndarray,
    rows: np.ndarray,
    columns: np.ndarray,
    places: np.ndarray,
    bit: int,
    down: float,
    up: float,
) -> None:
    """Move weight between the entries where one qubit is |0><0| and those where it is |1><1|."""
    sources = np.flatnonzero(columns & bit == 0).astype(np.uint32)
    targets = places[columns[sources] | bit]
    for i in range(len(rows)):
        if rows[i] & bit == 0:
            zero, one = lower[i], upper[places[rows[i] | bit]]
            for j in range(len(sources)):
                a, b = zero[sources[j]], one[targets[j]]
                flow = down * a - up * b
                zero[sources[j]], one[targets[j]] = a - flow, b + flow
