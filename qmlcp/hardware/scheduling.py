"""Schedules for observables: from a guess and a device's noise, or from a pilot run."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from numbers import Integral
from typing import TYPE_CHECKING

import numpy as np
from qiskit import QuantumCircuit
from qiskit.quantum_info import DensityMatrix, SparsePauliOp, Statevector

from qmlcp.design.circuits import native_damping
from qmlcp.design.observables import planning
from qmlcp.design.observables.allocation import LineNoise
from qmlcp.design.observables.schedule import OWN, ObservableSchedule
from qmlcp.design.observables.settings import ScheduledSettings
from qmlcp.design.supports import checked_width
from qmlcp.errors import InputError
from qmlcp.estimators.observables.pilots import rebalanced
from qmlcp.hardware.circuits import state_preparation
from qmlcp.hardware.compilation import compile_preparation
from qmlcp.hardware.devices import resolve
from qmlcp.hardware.line_errors import LineErrors, line_errors, unlined_errors
from qmlcp.hardware.line_layout import ending_on
from qmlcp.hardware.lines import noisy_device
from qmlcp.hardware.measurement import prepared_state
from qmlcp.records import Record
from qmlcp.records.pauli_strings import Strings

if TYPE_CHECKING:
    from qmlcp.hardware.line_errors import NoiseLike
    from qmlcp.records.pauli_strings import Observable
    from qmlcp.states.targets import StateLike

_ANY_DEPTH = 10**6

# A part that is out of order is avoided, without making any variance infinite.
_LEAST_SIGNAL = 0.05

# On a noisy device, gates must promise this factor on the shots to be worth their risk.
# The line that they need may add as much to the gates of the preparation.
_MARGIN = 0.9

# Up to this width, a noisy preparation is simulated in about a second.
_SIMULATED_QUBITS = 10


def checked_depth(depth: int | None) -> int:
    """The most layers of two-qubit gates, as a number."""
    if depth is not None and (not isinstance(depth, Integral) or depth < 0):
        raise InputError(f"depth must be a whole number of at least 0, or None, got {depth!r:.40}")
    return _ANY_DEPTH if depth is None else min(int(depth), _ANY_DEPTH)


def schedule_observables(
    observables: Sequence[Observable],
    guess: StateLike | str | Record | None,
    depth: int | None,
    noise: NoiseLike | None,
) -> ObservableSchedule:
    """``schedule``, for a list of observables."""
    layers = checked_depth(depth)
    widths = {len(o.lstrip("+-i")) if isinstance(o, str) else o.num_qubits for o in observables}
    if len(widths) != 1:
        raise InputError(
            "give at least one observable, and all on the same number of qubits; got the widths "
            f"{sorted(widths)}"
        )
    width = checked_width(widths.pop())
    planning.check_terms(sum(len(o) if isinstance(o, SparsePauliOp) else 1 for o in observables))
    strings = Strings.of(observables, width)
    if isinstance(guess, Record):
        _check_pilot(guess, strings, width)
        return rebalanced(guess)
    if noise is None:
        return planning.planned(strings, width, guess, layers)

    def on(errors: LineErrors, state: StateLike | str | None, layers: int) -> ObservableSchedule:
        kept = native_damping(errors.gates), 1 - 2 * errors.readout
        signal = LineNoise(*(np.maximum(part, _LEAST_SIGNAL) for part in kept))
        return planning.planned(strings, width, state, layers, signal, errors.line)

    # Without two-qubit gates no line is needed, and the preparation keeps its own best qubits.
    circuit = guess if isinstance(guess, QuantumCircuit) and guess.num_qubits == width else None
    shallow = on(unlined_errors(noise, width, circuit), _as_prepared(circuit, noise) or guess, 0)
    if not layers:
        return shallow
    errors = line_errors(noise, width)
    if circuit is not None and errors.line and _harmed_by_line(circuit, noise, errors.line):
        return shallow
    deep = on(errors, _as_prepared(circuit, noise, errors.line) or guess, layers)
    if not deep.depth or deep.own_cost >= _MARGIN * shallow.own_cost:
        return shallow
    return replace(deep, predictions=shallow.costs | {OWN: deep.own_cost})


def _harmed_by_line(circuit: QuantumCircuit, noise: NoiseLike, line: tuple[int, ...]) -> bool:
    """Whether ending on the line costs the preparation gates, whose noise nothing can correct."""
    if circuit.layout is not None:
        return False
    device, bare = noisy_device(noise), state_preparation(circuit)
    lined = compile_preparation(ending_on(bare, line, device), device, layout=line).circuit
    free = compile_preparation(bare, device).circuit
    return _MARGIN * lined.num_nonlocal_gates() > free.num_nonlocal_gates()


def _as_prepared(
    circuit: QuantumCircuit | None, noise: NoiseLike, line: tuple[int, ...] | None = None
) -> Statevector | DensityMatrix | None:
    """What the backend makes of a circuit, if it is a simulator that can tell quickly."""
    if circuit is not None and circuit.num_qubits <= _SIMULATED_QUBITS:
        with suppress(InputError):
            if line is None or circuit.layout is not None:
                return prepared_state(circuit, noise)
            return prepared_state(
                ending_on(state_preparation(circuit), line, resolve(noise)), noise, layout=line
            )
    return None


def _check_pilot(pilot: Record, strings: Strings, width: int) -> None:
    schedule = pilot.settings.schedule if isinstance(pilot.settings, ScheduledSettings) else None
    if isinstance(schedule, ObservableSchedule) and schedule.num_qubits == width:
        theirs = vars(schedule.setting_table.strings)
        if all(np.array_equal(part, theirs[name]) for name, part in vars(strings).items()):
            return
    raise InputError("a record given as the guess must come from a schedule of these observables")
