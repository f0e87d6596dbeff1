"""Noisy circuits of gates that conserve the magnetisation, such as a Trotterized quench.

Depolarising noise favours no axis, so from a basis state the density matrix stays block-diagonal,
and each gate with its error is one pass over the blocks.
"""

from collections.abc import Iterable
from functools import partial
from itertools import groupby

import numpy as np

from qmlcp.jit import njit
from qmlcp.simulation.blocks import Blocks
from qmlcp.simulation.quench import Quench
from qmlcp.simulation.states import EvolvedState, mixed_state

Gate = tuple[str, tuple[int, ...], float]
"""Qiskit's name ("rz", "rzz" or "xx_plus_yy"), the qubits and the angle."""


def run_gates(quench: Quench, time: float, gates: Iterable[Gate], error: float) -> EvolvedState:
    """The state that ``gates`` make of the quench's initial basis state.

    After each two-qubit gate, its pair becomes maximally mixed with probability ``error``.
    """
    blocks = Blocks(quench, np.float32)
    flat = blocks.product(quench.initial_matrices())
    rows = np.empty_like(blocks.places)
    for ones, states in enumerate(blocks.members):
        rows[states] = blocks.spans[ones, ones].start + len(states) * np.arange(len(states))
    basis = np.concatenate(blocks.members)
    for pair, run in groupby(gates, key=lambda gate: gate[1] if len(gate[1]) == 2 else ()):
        if not pair:
            fields = np.zeros(quench.num_qubits)
            for _, (qubit,), angle in run:
                fields[qubit] -= angle
            energies = [(m[:, None] >> np.arange(len(fields)) & 1) @ fields for m in blocks.members]
            flat = blocks.rotate(flat, energies, 1.0)
            continue
        # Gates on one pair commute with each other and with their errors.
        angles, kept = {"xx_plus_yy": 0.0, "rzz": 0.0}, 1.0
        for name, _, angle in run:
            angles[name] += angle
            kept *= 1 - error
        bits = np.array([1 << qubit for qubit in pair], np.uint32)
        others = basis[basis & bits.sum() == 0]
        starts = np.searchsorted(np.bitwise_count(others), np.arange(quench.num_qubits + 2))
        states = others[:, None] + np.array([0, *bits, bits.sum()], np.uint32)
        hop, zz = angles.values()
        _apply(flat, rows[states], blocks.places[states], starts, hop, zz, kept)
    return mixed_state(quench, time, "gates", partial(blocks.expand, flat))


@njit(cache=True, fastmath=True)
def _apply(
    flat: np.ndarray,
    rows: np.ndarray,
    columns: np.ndarray,
    starts: np.ndarray,
    hop: float,
    zz: float,
    kept: float,
) -> None:
    """One gate and its error.

    ``rows`` and ``columns`` locate the pair's states 00, 01, 10 and 11 beside each state of the
    other qubits; those with k ones begin at ``starts[k]``. An entry and its mirror image make one
    complex number, (1 + i) conj(rho), on which the conjugate gate acts.
    """
    keep, mix, half = np.float32(kept), np.float32((1 - kept) / 4), np.float32(kept / 2)
    cos, sin = np.float32(np.cos(hop)), np.float32(np.sin(hop))
    phase = kept * np.exp(-1j * zz)
    stay, move = np.complex64(phase * np.cos(hop / 2)), np.complex64(1j * phase * np.sin(hop / 2))
    for ones in range(len(starts) - 3):
        for r in range(starts[ones], starts[ones + 1]):
            r0, r1, r2, r3 = rows[r, 0], rows[r, 1], rows[r, 2], rows[r, 3]
            p0, p1, p2, p3 = columns[r, 0], columns[r, 1], columns[r, 2], columns[r, 3]
            for c in range(np.uint64(r), np.uint64(starts[ones + 1])):
                c0, c1, c2, c3 = columns[c, 0], columns[c, 1], columns[c, 2], columns[c, 3]
                q0, q1, q2, q3 = rows[c, 0], rows[c, 1], rows[c, 2], rows[c, 3]
                a0, a1, a2, a3 = flat[r0 + c0], flat[r1 + c1], flat[r2 + c2], flat[r3 + c3]
                b0, b1, b2, b3 = flat[q0 + p0], flat[q1 + p1], flat[q2 + p2], flat[q3 + p3]
                a12, a21, b12, b21 = flat[r1 + c2], flat[r2 + c1], flat[q2 + p1], flat[q1 + p2]
                a, b = mix * (a0 + a1 + a2 + a3), mix * (b0 + b1 + b2 + b3)
                flat[r0 + c0], flat[r3 + c3] = keep * a0 + a, keep * a3 + a
                flat[q0 + p0], flat[q3 + p3] = keep * b0 + b, keep * b3 + b
                # Between 01 and 10 the gate is a rotation about x, which mixes only z and y.
                za, zb = half * (a1 - a2), half * (b1 - b2)
                ya, yb = half * (a12 - a21), half * (b12 - b21)
                za, zb, ya, yb = (
                    cos * za + sin * yb,
                    cos * zb - sin * ya,
                    cos * ya + sin * zb,
                    cos * yb - sin * za,
                )
                a, b = a + half * (a1 + a2), b + half * (b1 + b2)
                xa, xb = half * (a12 + a21), half * (b12 + b21)
                flat[r1 + c1], flat[r2 + c2] = a + za, a - za
                flat[q1 + p1], flat[q2 + p2] = b + zb, b - zb
                flat[r1 + c2], flat[r2 + c1] = xa + ya, xa - ya
                flat[q2 + p1], flat[q1 + p2] = xb + yb, xb - yb
            for c in range(np.uint64(starts[ones + 1]), np.uint64(starts[ones + 2])):
                c0, c1, c2 = columns[c, 0], columns[c, 1], columns[c, 2]
                q0, q1, q2 = rows[c, 0], rows[c, 1], rows[c, 2]
                _mix(flat, r1 + c0, q0 + p1, r2 + c0, q0 + p2, stay, move)
                _mix(flat, q1 + p3, r3 + c1, q2 + p3, r3 + c2, stay, move)
            for c in range(np.uint64(starts[ones + 2]), np.uint64(starts[ones + 3])):
                flat[r3 + columns[c, 0]] *= keep
                flat[rows[c, 0] + p3] *= keep


@njit(cache=True, fastmath=True, inline="always")
def _mix(
    flat: np.ndarray, i: int, j: int, k: int, m: int, stay: np.complex64, move: np.complex64
) -> None:
    """Mix the complex numbers whose parts are at (i, j) and at (k, m)."""
    x, y, u, v = flat[i], flat[j], flat[k], flat[m]
    flat[i] = stay.real * x - stay.imag * y + move.real * u - move.imag * v
    flat[j] = stay.real * y + stay.imag * x + move.real * v + move.imag * u
    flat[k] = stay.real * u - stay.imag * v + move.real * x - move.imag * y
    flat[m] = stay.real * v + stay.imag * u + move.real * y + move.imag * x
