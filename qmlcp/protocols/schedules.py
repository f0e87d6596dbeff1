"""``schedule``: from a goal to the settings that reach it with few shots."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from qiskit.quantum_info import Pauli, SparsePauliOp

from qmlcp import files
from qmlcp.design.schedule import Schedule
from qmlcp.design.target_schedule import TargetSchedule
from qmlcp.errors import InputError
from qmlcp.progress import task
from qmlcp.states.targets import as_target

if TYPE_CHECKING:
    from qmlcp.hardware.line_errors import NoiseLike
    from qmlcp.records import Record
    from qmlcp.records.pauli_strings import Observable
    from qmlcp.states.targets import StateLike


@task("Scheduling")
def schedule(
    goal: Observable | Sequence[Observable] | StateLike,
    *,
    guess: StateLike | str | Record | None = None,
    depth: int | None = 0,
    noise: NoiseLike | None = None,
) -> Schedule:
    """Choose the settings, and their shares of the shots, for observables or a target state.

    Args:
        goal: a SparsePauliOp or a Pauli label, or a list of them; or a target state.
        guess: a state like the one to be measured, or a label such as "0011". It lowers the
            error and never moves the mean. Without one, ``measure`` fits the shares to its first
            shots. A Record of an earlier run keeps its settings, with the shares that it calls for.
        depth: the most layers of two-qubit gates before the readout. None allows any number.
        noise: as for ``design_shadow``. Gates are then used only where they pay.

    >>> energy = SparsePauliOp.from_list([("XX", 1.0), ("YY", 1.0), ("ZZ", 1.0)])
    >>> schedule(energy, depth=1)
    <Schedule: 2 qubits, 3 terms, 1 setting of depth 1, with no guess>
    """
    if (observables := _observables(goal)) is not None:
        from qmlcp.hardware.scheduling import schedule_observables

        return schedule_observables(observables, guess, depth, noise)
    if guess is not None or depth != 0 or noise is not None:
        raise InputError("guess, depth and noise go with observables, and the goal is a state")
    with files.naming("a goal that is no SparsePauliOp or Pauli label is taken for a state"):
        target = as_target(goal)
    return TargetSchedule.of(target)


def _observables(goal: object) -> list[Observable] | None:
    listed = list(goal) if isinstance(goal, list | tuple) else [goal]
    return listed if all(isinstance(o, str | Pauli | SparsePauliOp) for o in listed) else None
