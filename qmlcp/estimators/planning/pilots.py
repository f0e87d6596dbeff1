"""Pilot runs: simulating one, and the variance of a setting that it shows."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from qmlcp.errors import InputError
from qmlcp.estimators.checks.screening import split_shots
from qmlcp.estimators.entropies import purity
from qmlcp.estimators.fidelities.to_target import TargetShadows
from qmlcp.estimators.observables.expectations import setting_expectations
from qmlcp.estimators.pairs.experiment import Experiment
from qmlcp.estimators.pairs.hamming import SpinShots, setting_overlaps
from qmlcp.records import LocalSettings, Record, Seed
from qmlcp.records.pauli_strings import Strings
from qmlcp.records.seeds import settings_and_shots
from qmlcp.records.subsystems import qubits_of
from qmlcp.states.dense import MixedState
from qmlcp.states.limits import NotExact
from qmlcp.states.state import State

if TYPE_CHECKING:
    from qmlcp.records.pauli_strings import Observable

# A pilot says little about the scatter between settings that its own shot noise hides.
_MAX_GROWTH = 4

_MIN_PILOT_SETTINGS, MIN_PILOT_SHOTS = 20, 8


def shot_options(
    pilot: Record, num_shots: int | None, quadratic: bool, snapshots: bool
) -> np.ndarray:
    """The numbers of shots per setting that the pilot can speak for."""
    shots = int(pilot.shots.min())
    if (
        shots < (1 if snapshots and shots == 1 else MIN_PILOT_SHOTS)
        or len(pilot) < _MIN_PILOT_SETTINGS
    ):
        raise InputError(
            f"the pilot has {len(pilot)} settings of {shots} shots; a plan needs at least "
            f"{_MIN_PILOT_SETTINGS} settings of {MIN_PILOT_SHOTS}, or a simulated state"
        )
    if num_shots is not None:
        return np.array([float(num_shots)])
    return np.arange(1 + quadratic, _MAX_GROWTH * shots + 1.0)


def setting_rows(
    run: Experiment, quantity: str, target: State | None, observable: Observable | None
) -> tuple[Callable[[Record], np.ndarray], float]:
    """Each setting's estimate, and the fewest settings that leave the quantity resolved."""
    if observable is not None:
        strings = Strings.of([observable], run.record.num_qubits)

        def rows(record: Record) -> np.ndarray:
            return np.vstack([table for _, table in setting_expectations(record, strings)])

        return rows, 4 * strings.rarities.max(initial=0)
    width = run.widths[0]
    if width > (run.widest if target is None else width * target.has_reduced(width)):
        raise InputError(f"the {quantity} of {width} qubits is out of reach; name fewer qubits")
    least = 10 * (1.5 if run.screened[0].pauli else 1.2) ** width
    if target is not None:
        shadows = TargetShadows(run, target)
        return lambda record: shadows.rows(record)[:, :1], least
    return lambda record: setting_overlaps(SpinShots(record), None, run.masks), least


def fitted_variances(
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


def pilot_purity(pilot: Record, mask: int) -> float:
    value = purity(pilot, qubits_of(mask))
    if not value.resolved:
        raise InputError(
            f"the pilot does not resolve this entropy ({value.reason}); plan for the purity, or "
            "from a simulated state"
        )
    return value.value


def simulated_pilot(
    state: State, mask: int | None, ensemble: str, shots: int, seed: Seed
) -> Record:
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
