"""The arguments of ``schedule`` for observables, checked and turned into a planning problem."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from numbers import Integral
from typing import TYPE_CHECKING

import numpy as np
from qiskit import QuantumCircuit
from qiskit.quantum_info import SparsePauliOp

from qmlcp.design.circuits import native_damping
from qmlcp.design.supports import checked_width
from qmlcp.errors import InputError
from qmlcp.protocols.noise import line_errors
from qmlcp.records.pauli_strings import Strings

if TYPE_CHECKING:
    from qmlcp.design.observables.schedule import ObservableSchedule
    from qmlcp.protocols.noise import NoiseLike
    from qmlcp.records.pauli_strings import Observable
    from qmlcp.states.targets import StateLike

_ANY_DEPTH = 10**6

# A part that is out of order is avoided, without making any variance infinite.
_LEAST_SIGNAL = 0.05

# Up to this width, a noisy preparation is simulated in about a second.
_SIMULATED_QUBITS = 10


def schedule_observables(
    observables: Sequence[Observable],
    guess: StateLike | str | None,
    depth: int | None,
    noise: NoiseLike | None,
) -> ObservableSchedule:
    """``schedule``, for a list of observables."""
    from qmlcp.design.observables import planning
    from qmlcp.design.observables.allocation import LineNoise

    if depth is not None and (not isinstance(depth, Integral) or depth < 0):
        raise InputError(f"depth must be a whole number of at least 0, or None, got {depth!r:.40}")
    widths = {len(o.lstrip("+-i")) if isinstance(o, str) else o.num_qubits for o in observables}
    if len(widths) != 1:
        raise InputError(
            "give at least one observable, and all on the same number of qubits; got the widths "
            f"{sorted(widths)}"
        )
    width = checked_width(widths.pop())
    planning.check_terms(sum(len(o) if isinstance(o, SparsePauliOp) else 1 for o in observables))
    strings = Strings.of(observables, width)
    layers = _ANY_DEPTH if depth is None else min(int(depth), _ANY_DEPTH)
    if noise is None:
        return planning.planned(strings, width, guess, layers)
    errors = line_errors(noise, width)
    kept = native_damping(errors.gates), 1 - 2 * errors.readout
    signal = LineNoise(*(np.maximum(part, _LEAST_SIGNAL) for part in kept))
    if isinstance(guess, QuantumCircuit) and guess.num_qubits == width <= _SIMULATED_QUBITS:
        from qmlcp.hardware.measurement import prepared_state

        # Only a simulated backend can show what its own noise makes of the guess.
        with suppress(InputError):
            guess = prepared_state(guess, noise, layout=errors.line)
    return planning.planned(strings, width, guess, layers, signal, errors.line)
