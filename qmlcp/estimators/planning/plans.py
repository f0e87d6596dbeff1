"""``plan``: the cheapest experiment that reaches a wanted precision."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from numbers import Real
from typing import TYPE_CHECKING

import numpy as np

from qmlcp.errors import InputError, positive_integer
from qmlcp.estimators.assumptions import SHORT_RANGE, Assumptions, assumed
from qmlcp.estimators.checks.screening import screen, shot_batches
from qmlcp.estimators.entropies import purity, renyi_entropy
from qmlcp.estimators.fidelities.to_target import fidelity
from qmlcp.estimators.observables.expectations import expectation
from qmlcp.estimators.pairs.experiment import Experiment
from qmlcp.estimators.planning.pilots import (
    MIN_PILOT_SHOTS,
    fitted_variances,
    pilot_purity,
    setting_rows,
    shot_options,
    simulated_pilot,
)
from qmlcp.estimators.planning.sizing import MIN_PLANNED_SETTINGS, SIZES, RunSize, pilot_variances
from qmlcp.estimators.wide import short_range
from qmlcp.progress import task
from qmlcp.records import Estimate, Record, Seed, Subsystem
from qmlcp.records.pauli_strings import Strings
from qmlcp.records.subsystems import qubits_of, subsystem_masks
from qmlcp.states.limits import MAX_ROTATED_QUBITS
from qmlcp.states.state import State
from qmlcp.states.targets import as_target, target_for

if TYPE_CHECKING:
    from qmlcp.records.pauli_strings import Observable
    from qmlcp.states.targets import StateLike

QUANTITIES = ("entropy", "purity", "fidelity", "expectation")

_MAX_SIMULATED_SHOTS = 4096
_FACTORISED_SHOTS = 150


@dataclass(frozen=True)
class Plan:
    """An experiment, and the standard error that it should give for the raw ``quantity``."""

    quantity: str
    ensemble: str
    num_settings: int
    num_shots: int
    stderr: float

    @property
    def total_shots(self) -> int:
        """The shots over all settings."""
        return self.num_settings * self.num_shots

    def __str__(self) -> str:
        return (
            f"{self.num_settings:,} {self.ensemble} settings x {self.num_shots:,} shots "
            f"({self.total_shots:,} in all) should give the {self.quantity} "
            f"to +/- {self.stderr:.2g}{' bits' if self.quantity == 'entropy' else ''}"
        )


@task("Planning")
def plan(
    source: Record | StateLike,
    stderr: float,
    *,
    quantity: str | None = None,
    subsystem: Subsystem = None,
    target: StateLike | None = None,
    observable: Observable | None = None,
    num_shots: int | None = None,
    setting_cost: float = 100,
    ensemble: str | None = None,
    assume: Assumptions = (),
    seed: Seed = 0,
) -> Plan:
    """The cheapest experiment that estimates a quantity with the standard error ``stderr``.

    One setting of M shots has the variance V0 + V1 / M + V2 / (M (M - 1)), and the three terms are
    fitted by splitting the shots of a pilot.

    Args:
        source: a pilot record, or a state as for ``as_target``, from which a pilot is simulated.
        quantity: "entropy", "purity", "fidelity" or "expectation". By default it is the fidelity
            if there is a ``target`` or its ensemble, the expectation value if an ``observable``,
            and else the entropy.
        target: for a fidelity; by default a simulated state is its own target.
        num_shots: fixes the shots per setting, which are otherwise chosen.
        setting_cost: the time that a change of setting takes, counted in shots.
        ensemble: for a state, "cue" or "pauli"; for its fidelity also "target", or "parity" for
            a GHZ state. The default is "cue" while that can give it. A record sets its own.
        assume: with "short-range", plan for the value that is factorised from random settings.

    >>> plan([1, 0], 0.01, quantity="purity", num_shots=100).num_settings // 500 * 500
    2000
    """
    quantity = _quantity(
        quantity or ("fidelity" if ensemble in SIZES else None), target, observable
    )
    if not isinstance(stderr, Real) or not 1e-9 <= stderr < np.inf:
        raise InputError(f"stderr must be a positive number such as 0.01, got {stderr!r}")
    if not 0 <= setting_cost < np.inf:
        raise InputError(f"setting_cost must be a number of shots, at least 0, got {setting_cost}")
    quadratic = quantity in ("entropy", "purity")
    if num_shots is not None and positive_integer(num_shots, "num_shots") <= quadratic:
        raise InputError(f"a plan for the {quantity} needs num_shots of at least 2")
    given = source if isinstance(source, Record) else as_target(source)
    (mask,) = subsystem_masks([subsystem], given.num_qubits)
    goal = _goal(given, target) if quantity == "fidelity" else None

    def estimator(pilot: Record, mask: int) -> Estimate[float]:
        if observable is not None:
            return expectation(pilot, observable)
        if goal is not None:
            return fidelity(pilot, goal, qubits_of(mask), assume=assume)
        function = renyi_entropy if quantity == "entropy" else purity
        return function(pilot, qubits_of(mask), assume=assume)

    if isinstance(given, Record) and ensemble is not None:
        raise InputError("a pilot record is planned with its own ensemble; leave ensemble out")
    if set(assumed(assume)) - {SHORT_RANGE}:
        raise InputError(f"a plan is for the raw value, and can assume only {SHORT_RANGE!r}")
    whole = goal if mask.bit_count() == given.num_qubits else None
    if whole and isinstance(given, Record) and (protocol := screen(given, ()).protocol):
        size = _from_chosen_pilot(given, whole, protocol, stderr, num_shots, setting_cost)
        return Plan(quantity, protocol, *size)
    factorised = assume and observable is None and short_range.applies(mask.bit_count())
    if factorised and ensemble not in SIZES:
        shots = num_shots or _FACTORISED_SHOTS
        if isinstance(given, State):
            given = simulated_pilot(given, None, ensemble or "cue", shots, seed)
        return _repeated(quantity, given, estimator(given, mask), stderr, num_shots)
    too_wide = isinstance(given, State) and given.num_qubits > MAX_ROTATED_QUBITS
    if whole and ensemble is None and too_wide:
        ensemble = "target"
    if ensemble in SIZES:
        if not whole:
            raise InputError(f"the ensemble {ensemble!r} is for the fidelity of all the qubits")
        return Plan(quantity, ensemble, *SIZES[ensemble](whole, stderr, num_shots))

    def planned(pilot: Record, mask: int, exact_purity: float | None) -> Plan:
        run = Experiment.of([pilot], [mask], None, None, None if quadratic else "this plan")
        if not run.screened[0].random:
            raise InputError("a plan needs a pilot of random settings, and these bases were chosen")
        options = shot_options(run.record, num_shots, quadratic, snapshots=num_shots == 1)
        rows, least = setting_rows(run, quantity, goal, observable)
        variances = fitted_variances(rows, run.record, options, quadratic)
        if quantity == "entropy":
            variances /= ((exact_purity or pilot_purity(pilot, mask)) * np.log(2)) ** 2
        size = _cheapest(variances, options, stderr, least, setting_cost)
        found = Plan(quantity, "pauli" if run.screened[0].pauli else "cue", *size)
        if not run.screened[0].has_bases:
            return found
        # A drawn record pools a purity only once it holds every basis of all its qubits.
        width = given.num_qubits if quadratic else mask.bit_count()
        if observable is not None:
            width = Strings.of([observable], pilot.num_qubits).weights.max(initial=1)
        pooled = _pooled_plan(found, pilot, partial(estimator, mask=mask), width, stderr, num_shots)
        if pooled is None:
            return found
        costs = [each.num_settings * (setting_cost + each.num_shots) for each in (pooled, found)]
        return pooled if pooled.num_settings <= found.num_settings or costs[0] < costs[1] else found

    if isinstance(given, Record):
        return planned(given, mask, None)
    exact = float(given.mask_purities([mask])[0]) if quadratic else None
    shots = min(max(num_shots or 256, 4 * MIN_PILOT_SHOTS), _MAX_SIMULATED_SHOTS)
    while True:
        pilot = simulated_pilot(given, mask if quadratic else None, ensemble or "cue", shots, seed)
        every = pilot.num_qubits == given.num_qubits
        result = planned(pilot, mask if every else (1 << pilot.num_qubits) - 1, exact)
        if num_shots or result.num_shots <= 2 * shots or shots == _MAX_SIMULATED_SHOTS:
            return result
        shots *= 4


def _goal(source: Record | State, target: StateLike | None) -> State:
    """The target of a fidelity. A state is by default its own."""
    if isinstance(source, State):
        return as_target(source if target is None else target, source.num_qubits)
    if target is None:
        raise InputError("a plan for the fidelity of a pilot record needs a target")
    return target_for(target, source)


def _cheapest(
    variances: np.ndarray, shots: np.ndarray, stderr: float, least: float, setting_cost: float
) -> RunSize:
    """The best of the numbers of ``shots``, from the variance of one setting with each."""
    settings = np.ceil(np.maximum(variances / stderr**2, max(least, MIN_PLANNED_SETTINGS)))
    best = np.argmin(settings * (setting_cost + shots))
    return RunSize(
        int(settings[best]), int(shots[best]), float(variances[best] / settings[best]) ** 0.5
    )


def _repeated(
    quantity: str, pilot: Record, found: Estimate[float], stderr: float, num_shots: int | None
) -> Plan:
    """As many settings like the pilot's as bring the error that it ``found`` to ``stderr``."""
    shots = round(pilot.shots.mean())
    if num_shots not in (None, shots):
        raise InputError(
            f"this plan keeps the pilot's {shots} shots a setting; leave num_shots out"
        )
    if not found.resolved:
        raise InputError(f"the pilot does not resolve the {quantity}: {found.reason}")
    floor = short_range.WINDOW_ERROR if found.method.startswith(short_range.METHOD) else 0.0
    floor *= 1 / np.log(2) if quantity == "entropy" else found.value
    if stderr <= floor:
        raise InputError(
            f"the windows of a factorised {quantity} leave it a standard error of {floor:.2g}, "
            "however many shots are taken; plan for a larger one"
        )
    variance = np.array([len(pilot) * (found.stderr**2 - floor**2)])
    size = _cheapest(variance, np.array([shots]), (stderr**2 - floor**2) ** 0.5, 0, 0)
    size = size._replace(stderr=float(np.hypot(size.stderr, floor)))
    return Plan(quantity, "pauli" if screen(pilot, ()).pauli else "cue", *size)


def _from_chosen_pilot(
    pilot: Record,
    target: State,
    protocol: str,
    stderr: float,
    num_shots: int | None,
    setting_cost: float,
) -> RunSize:
    if protocol == "target":
        options = shot_options(pilot, num_shots, quadratic=False, snapshots=False)
        return _cheapest(pilot_variances(pilot, target, options), options, stderr, 0, setting_cost)
    if not (found := fidelity(pilot, target)).resolved:
        raise InputError(f"the pilot does not resolve the fidelity: {found.reason}")
    # The same scan has nothing but shot noise.
    total = pilot.total_shots * (found.stderr / stderr) ** 2
    shots = num_shots or math.ceil(total / len(pilot))
    settings = len(pilot) * math.ceil(total / shots / len(pilot))
    return RunSize(settings, shots, stderr * (total / settings / shots) ** 0.5)


def _pooled_plan(
    plan: Plan,
    pilot: Record,
    estimator: Callable[[Record], Estimate[float]],
    width: int,
    stderr: float,
    num_shots: int | None,
) -> Plan | None:
    """Enough Pauli settings to draw every basis of ``width`` qubits, which leaves only shot noise.

    Its variance falls about as 1 / shots, and is measured on parts of the pilot of the planned
    size. There is no such plan if the pilot itself has too few settings.
    """
    # The coupon collector misses a basis in 1 run of e^7, and such a run is far less precise.
    least = max(int(3.0 ** min(width, 30) * (width * np.log(3) + 7)), MIN_PLANNED_SETTINGS)
    if least > 2 * len(pilot) or not (found := estimator(pilot)).resolved:
        return None

    def sized(unit: float) -> tuple[int, int]:
        shots = num_shots or max(math.ceil(unit / stderr**2 / least), 4)
        return max(math.ceil(unit / stderr**2 / shots), least), shots

    unit = found.stderr**2 * pilot.total_shots
    for _ in range(2):
        settings, shots = sized(unit)
        if settings <= len(pilot) and (number := pilot.shots.min() // shots):
            starts = settings * np.arange(min(len(pilot) // settings, 32))
            parts = [pilot[start : start + settings] for start in starts]
            parts = [part.keep_shots(shot_batches(part, number) == 0) for part in parts]
            units = [estimator(part).stderr ** 2 * part.total_shots for part in parts]
            # A part that lacks a basis has another method, and would outweigh the rest.
            unit = float(np.minimum(units, 3 * np.median(units)).mean())
    settings, shots = sized(unit)
    error = (unit / settings / shots) ** 0.5
    return replace(plan, num_settings=settings, num_shots=shots, stderr=error)


def _quantity(quantity: str | None, target: object, observable: object) -> str:
    needed = {"fidelity": target is not None, "expectation": observable is not None}
    quantity = quantity or next((name for name, given in needed.items() if given), "entropy")
    if quantity not in QUANTITIES:
        raise InputError(f"quantity must be one of {', '.join(QUANTITIES)}, got {quantity!r}")
    if needed["expectation"] != (quantity == "expectation"):
        raise InputError("an observable goes with the quantity 'expectation', and only with it")
    if needed["fidelity"] and quantity != "fidelity":
        raise InputError("a target goes only with the quantity 'fidelity'")
    return quantity
