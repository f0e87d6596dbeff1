"""The settings and shots that a wanted precision takes."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from numbers import Real
from typing import Any

import numpy as np

from qmlcp.errors import InputError, positive_integer
from qmlcp.estimators import short_range
from qmlcp.estimators.assumptions import SHORT_RANGE, Assumptions, assumed
from qmlcp.estimators.checks.screening import screen, shot_batches, split_shots
from qmlcp.estimators.chosen.sizing import MIN_SETTINGS, SIZES, Size, pilot_variances
from qmlcp.estimators.entropies import purity, renyi_entropy
from qmlcp.estimators.fidelities import TargetShadows, fidelity
from qmlcp.estimators.observables import expectation, setting_expectations
from qmlcp.estimators.pairs.experiment import Experiment
from qmlcp.estimators.pairs.hamming import SpinShots, setting_overlaps
from qmlcp.records import Estimate, LocalSettings, Record, Seed, Subsystem
from qmlcp.records.pauli_strings import Strings
from qmlcp.records.seeds import settings_and_shots
from qmlcp.records.subsystems import qubits_of, subsystem_masks
from qmlcp.states.dense import MixedState
from qmlcp.states.limits import MAX_ROTATED_QUBITS, NotExact
from qmlcp.states.state import State
from qmlcp.states.targets import as_target, target_for

QUANTITIES = ("entropy", "purity", "fidelity", "expectation")

# A pilot says little about the scatter between settings that its own shot noise hides.
_MAX_GROWTH = 4
_MIN_PILOT_SETTINGS, _MIN_PILOT_SHOTS, _MAX_SIMULATED_SHOTS = 20, 8, 4096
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
            f"to +/- {self.stderr:.2g}{' bits' * (self.quantity == 'entropy')}"
        )


def plan(
    source: Any,
    stderr: float,
    *,
    quantity: str | None = None,
    subsystem: Subsystem = None,
    target: Any = None,
    observable: Any = None,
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
    state = None if isinstance(source, Record) else as_target(source)
    (mask,) = subsystem_masks([subsystem], (state or source).num_qubits)
    if quantity == "fidelity":
        if target is None and state is None:
            raise InputError("a plan for the fidelity of a pilot record needs a target")
        if state is None:
            target = target_for(target, source)
        else:
            target = as_target(state if target is None else target, state.num_qubits)

    def estimator(pilot: Record, mask: int) -> Estimate[float]:
        if quantity == "expectation":
            return expectation(pilot, observable)
        options = {"entropy": renyi_entropy, "purity": purity}
        function = options.get(quantity) or partial(fidelity, target=target)
        return function(pilot, subsystem=qubits_of(mask), assume=assume)

    if state is None and ensemble is not None:
        raise InputError("a pilot record is planned with its own ensemble; leave ensemble out")
    if set(assumed(assume)) - {SHORT_RANGE}:
        raise InputError(f"a plan is for the raw value, and can assume only {SHORT_RANGE!r}")
    whole = quantity == "fidelity" and mask.bit_count() == (state or source).num_qubits
    if whole and state is None and (protocol := screen(source, ()).protocol):
        size = _from_chosen_pilot(source, target, protocol, stderr, num_shots, setting_cost)
        return Plan(quantity, protocol, *size)
    factorised = assume and observable is None and short_range.applies(mask.bit_count())
    if factorised and ensemble not in SIZES:
        shots = num_shots or _FACTORISED_SHOTS
        pilot = source if state is None else _simulate(state, None, ensemble or "cue", shots, seed)
        return _repeated(quantity, pilot, estimator(pilot, mask), stderr, num_shots)
    if whole and ensemble is None and state is not None and state.num_qubits > MAX_ROTATED_QUBITS:
        ensemble = "target"
    if ensemble in SIZES:
        if not whole:
            raise InputError(f"the ensemble {ensemble!r} is for the fidelity of all the qubits")
        return Plan(quantity, ensemble, *SIZES[ensemble](target, stderr, num_shots))

    def planned(pilot: Record, mask: int, exact_purity: float | None) -> Plan:
        run = Experiment.of([pilot], [mask], None, None, None if quadratic else "this plan")
        if not run.screened[0].random:
            raise InputError("a plan needs a pilot of random settings, and these bases were chosen")
        options = _options(run.record, num_shots, quadratic, snapshots=num_shots == 1)
        rows, least = _rows(run, quantity, target, observable)
        variances = _variances(rows, run.record, options, quadratic)
        if quantity == "entropy":
            variances /= ((exact_purity or _pilot_purity(pilot, mask)) * np.log(2)) ** 2
        size = _cheapest(variances, options, stderr, least, setting_cost)
        found = Plan(quantity, "pauli" if run.screened[0].pauli else "cue", *size)
        if not run.screened[0].has_bases:
            return found
        width = mask.bit_count()
        if observable is not None:
            width = Strings.of([observable], pilot.num_qubits).weights.max(initial=1)
        pooled = _pooled_plan(found, pilot, partial(estimator, mask=mask), width, stderr, num_shots)
        if pooled is None:
            return found
        costs = [each.num_settings * (setting_cost + each.num_shots) for each in (pooled, found)]
        return pooled if pooled.num_settings <= found.num_settings or costs[0] < costs[1] else found

    if state is None:
        return planned(source, mask, None)
    exact = float(state.mask_purities([mask])[0]) if quadratic else None
    shots = min(max(num_shots or 256, 4 * _MIN_PILOT_SHOTS), _MAX_SIMULATED_SHOTS)
    while True:
        pilot = _simulate(state, mask if quadratic else None, ensemble or "cue", shots, seed)
        every = pilot.num_qubits == state.num_qubits
        result = planned(pilot, mask if every else (1 << pilot.num_qubits) - 1, exact)
        if num_shots or result.num_shots <= 2 * shots or shots == _MAX_SIMULATED_SHOTS:
            return result
        shots *= 4


def _options(pilot: Record, num_shots: int | None, quadratic: bool, snapshots: bool) -> np.ndarray:
    """The numbers of shots per setting that the pilot can speak for."""
    shots = int(pilot.shots.min())
    if (
        shots < (1 if snapshots and shots == 1 else _MIN_PILOT_SHOTS)
        or len(pilot) < _MIN_PILOT_SETTINGS
    ):
        raise InputError(
            f"the pilot has {len(pilot)} settings of {shots} shots; a plan needs at least "
            f"{_MIN_PILOT_SETTINGS} settings of {_MIN_PILOT_SHOTS}, or a simulated state"
        )
    if num_shots is not None:
        return np.array([float(num_shots)])
    return np.arange(1 + quadratic, _MAX_GROWTH * shots + 1.0)


def _cheapest(
    variances: np.ndarray, shots: np.ndarray, stderr: float, least: float, setting_cost: float
) -> Size:
    """The best of the numbers of ``shots``, from the variance of one setting with each."""
    settings = np.ceil(np.maximum(variances / stderr**2, max(least, MIN_SETTINGS)))
    best = np.argmin(settings * (setting_cost + shots))
    return Size(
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
    variance = np.array([len(pilot) * found.stderr**2])
    size = _cheapest(variance, np.array([shots]), stderr, 0, 0)
    return Plan(quantity, "pauli" if screen(pilot, ()).pauli else "cue", *size)


def _from_chosen_pilot(
    pilot: Record,
    target: State,
    protocol: str,
    stderr: float,
    num_shots: int | None,
    setting_cost: float,
) -> Size:
    if protocol == "target":
        options = _options(pilot, num_shots, quadratic=False, snapshots=False)
        return _cheapest(pilot_variances(pilot, target, options), options, stderr, 0, setting_cost)
    if not (found := fidelity(pilot, target)).resolved:
        raise InputError(f"the pilot does not resolve the fidelity: {found.reason}")
    # The same scan has nothing but shot noise.
    total = pilot.total_shots * (found.stderr / stderr) ** 2
    shots = num_shots or math.ceil(total / len(pilot))
    settings = len(pilot) * math.ceil(total / shots / len(pilot))
    return Size(settings, shots, stderr * (total / settings / shots) ** 0.5)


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
    least = max(int(3.0 ** min(width, 30) * (width * np.log(3) + 7)), MIN_SETTINGS)
    if least > 2 * len(pilot) or not (found := estimator(pilot)).resolved:
        return None

    def sized(unit: float) -> tuple[int, int]:
        shots = num_shots or max(math.ceil(unit / stderr**2 / least), 4)
        return max(math.ceil(unit / stderr**2 / shots), least), shots

    unit = found.stderr**2 * pilot.total_shots
    for _ in range(2):
        settings, shots = sized(unit)
        if settings <= len(pilot) and (number := pilot.shots.min() // shots):
            starts = settings * np.arange(min(len(pilot) // settings, 8))
            parts = [pilot[start : start + settings] for start in starts]
            parts = [part.keep_shots(shot_batches(part, number) == 0) for part in parts]
            unit = float(np.median([estimator(p).stderr ** 2 * p.total_shots for p in parts]))
    settings, shots = sized(unit)
    error = (unit / settings / shots) ** 0.5
    return replace(plan, num_settings=settings, num_shots=shots, stderr=error)


def _quantity(quantity: str | None, target: Any, observable: Any) -> str:
    needed = {"fidelity": target is not None, "expectation": observable is not None}
    quantity = quantity or next((name for name, given in needed.items() if given), "entropy")
    if quantity not in QUANTITIES:
        raise InputError(f"quantity must be one of {', '.join(QUANTITIES)}, got {quantity!r}")
    if needed["expectation"] != (quantity == "expectation"):
        raise InputError("an observable goes with the quantity 'expectation', and only with it")
    if needed["fidelity"] and quantity != "fidelity":
        raise InputError("a target goes only with the quantity 'fidelity'")
    return quantity


def _rows(
    run: Experiment, quantity: str, target: State, observable: Any
) -> tuple[Callable[[Record], np.ndarray], float]:
    """Each setting's estimate, and the fewest settings that leave the quantity resolved."""
    if quantity == "expectation":
        strings = Strings.of([observable], run.record.num_qubits)

        def rows(record: Record) -> np.ndarray:
            return np.vstack([table for _, table in setting_expectations(record, strings)])

        return rows, 4 * strings.rarities.max(initial=0)
    width = run.widths[0]
    if width > (run.widest if target is None else width * target.has_reduced(width)):
        raise InputError(f"the {quantity} of {width} qubits is out of reach; name fewer qubits")
    least = 10 * (1.5 if run.screened[0].pauli else 1.2) ** width
    if quantity == "fidelity":
        shadows = TargetShadows(run, target)
        return lambda record: shadows.rows(record)[:, :1], least
    return lambda record: setting_overlaps(SpinShots(record), None, run.masks), least


def _variances(
    rows: Callable[[Record], np.ndarray], pilot: Record, shots: np.ndarray, quadratic: bool
) -> np.ndarray:
    """The variance of one setting's estimate, for each number of ``shots``."""

    def terms(m: np.ndarray) -> np.ndarray:
        return np.array([1 / m, 1 / (m * (m - 1))] if quadratic else [1 / m])

    total, least = rows(pilot).var(ddof=1), int(pilot.shots.min())
    if least == 1:
        return np.array([total])
    numbers = (4, min(32, least // 4)) if least >= 64 else (2, least // 2)
    noises, designs = [], []
    for number in numbers[-1 - quadratic :]:
        parts = split_shots(pilot, number)
        noises.append(np.var([rows(part) for part in parts], axis=0, ddof=1).mean())
        designs.append(terms(np.concatenate([part.shots for part in parts])).mean(axis=1))
    weights = np.linalg.solve(designs, noises)
    if weights.min() < 0:
        weights = (weights > 0) * noises[-1] / designs[-1]
    scatter = max(total - weights @ terms(pilot.shots).mean(axis=1), 0)
    return scatter + weights @ terms(shots)


def _pilot_purity(pilot: Record, mask: int) -> float:
    value = purity(pilot, qubits_of(mask))
    if not value.resolved:
        raise InputError(
            f"the pilot does not resolve this entropy ({value.reason}); plan for the purity, or "
            "from a simulated state"
        )
    return value.value


def _simulate(state: State, mask: int | None, ensemble: str, shots: int, seed: Seed) -> Record:
    """A pilot on the qubits of ``mask`` alone where that is cheaper, and otherwise on all."""
    qubits = qubits_of(mask or 0)
    if 0 < len(qubits) < state.num_qubits and state.has_reduced(len(qubits)):
        state = MixedState(state.pauli_tensor(qubits))
    count = max(200, min(2**21 // shots, 2**25 >> state.num_qubits))
    settings, rng = settings_and_shots(ensemble, count, state.num_qubits, seed)
    assert isinstance(settings, LocalSettings)
    try:
        words = state.sample(settings.axes, shots, rng)
    except NotExact as reason:
        raise InputError(
            f"a state of {state.num_qubits} qubits is too wide to simulate here; plan from a pilot "
            "record, or for the entropy of a small subsystem"
        ) from reason
    return Record.from_words(words, np.full(count, shots), state.num_qubits, settings)
