"""The settings and shots that a fidelity takes in settings chosen for the target."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from qmlcp.design.target_schedule import TargetSchedule
from qmlcp.errors import InputError
from qmlcp.estimators.chosen.direct import own_signs, parity_means, setting_fidelities
from qmlcp.estimators.readout import RAW
from qmlcp.records import Record
from qmlcp.records.target_settings import TargetSettings
from qmlcp.states.forms import cat_state
from qmlcp.states.state import State

MIN_PLANNED_SETTINGS = 50
"""The fewest settings at which the intervals have been checked."""


class RunSize(NamedTuple):
    """An experiment, and the standard error that it should give."""

    num_settings: int
    num_shots: int
    stderr: float


def target_size(target: State, stderr: float, num_shots: int | None) -> RunSize:
    """For direct fidelity estimation at any fidelity, if no single error is likely."""
    schedule = TargetSchedule.of(target)
    total = schedule.shots(stderr)
    num_shots = num_shots or schedule.shots_per_setting(total)
    num_settings = max(math.ceil(total / num_shots), MIN_PLANNED_SETTINGS)
    return RunSize(num_settings, num_shots, (schedule.cost / num_settings / num_shots) ** 0.5)


def parity_size(target: State, stderr: float, num_shots: int | None) -> RunSize:
    """For N phases at the extremes of a GHZ state's parity, and half as many settings in Z.

    A shot then has a variance of at most 1/16 in Z and of 1/4 on the equator.
    """
    if (size := target.num_qubits) < 2 or cat_state(target) is None:
        raise InputError(
            "parity oscillations give the fidelity only to a GHZ state; use the ensemble 'target'"
        )
    in_z = math.ceil(size / 2)
    variance = 1 / 16 / in_z + 1 / 4 / size
    rounds = 1 if num_shots is None else math.ceil(variance / stderr**2 / num_shots)
    num_shots = num_shots or math.ceil(variance / stderr**2)
    return RunSize(rounds * (size + in_z), num_shots, (variance / rounds / num_shots) ** 0.5)


SIZES = {"target": target_size, "parity": parity_size}
"""By ensemble, the size that needs no pilot."""


def pilot_variances(pilot: Record, target: State, shots: np.ndarray) -> np.ndarray:
    """The variance of one setting of direct fidelity estimation, for each number of ``shots``."""
    settings = pilot.settings
    assert isinstance(settings, TargetSettings)
    if (signs := own_signs(settings, target)) is None:
        raise InputError("the pilot's settings were chosen for another target; give that one")
    means = parity_means(pilot, RAW)
    # One shot more, against the mean, keeps a flawless pilot from promising no error at all.
    spread = (1 - means[:, 0] ** 2) * pilot.shots / (pilot.shots - 1)
    noise = settings.distribution.norm**2 * (spread.mean() + 4 / pilot.total_shots)
    total = setting_fidelities(settings, signs[:, None] * means).var(ddof=1)
    return max(total - noise * np.mean(1 / pilot.shots), 0) + noise / shots
