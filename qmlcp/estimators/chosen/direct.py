"""Direct fidelity estimation (Flammia and Liu, arXiv:1104.4695).

F is the sum of <P>_target <P>_rho / 2^N over the Pauli strings P. With strings drawn in proportion
to |<P>_target|, it is a norm times the mean of the measured parities, each with the target's sign.
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial, reduce

import numpy as np

from qmlcp.estimators.chosen.spins import calibration_errors, parities, shot_blocks
from qmlcp.estimators.pairs.experiment import Experiment
from qmlcp.estimators.readout import Correction
from qmlcp.estimators.uncertainty.bounds import between
from qmlcp.estimators.uncertainty.intervals import Tails, estimate
from qmlcp.estimators.uncertainty.resampling import Moments, Sample, controlled
from qmlcp.estimators.uncertainty.resolution import MAX_STDERR, in_figures, rounded_up
from qmlcp.records import Estimate, Record, arrays
from qmlcp.records.target_settings import TargetSettings
from qmlcp.states.forms import product_values
from qmlcp.states.state import State

METHOD = "direct fidelity estimation"

_ANOTHER_TARGET = "the settings were chosen for another target, and give only bounds for this one"


def direct_fidelity(run: Experiment, target: State) -> Estimate[float] | None:
    """The fidelity to the target that the settings were drawn for, or bounds for another."""
    record = run.screened[0].source
    if not isinstance(settings := record.settings, TargetSettings):
        return None
    means, method = parity_means(record, run.corrections[0]), run.method(METHOD)
    step = 2 * abs(means).max(initial=1) / record.total_shots
    if (signs := own_signs(settings, target)) is not None:
        return _overlap(settings, signs[:, None] * means, step, method)
    if (values := product_values(target, settings.axes, settings.supports)) is None:
        return None
    signs = np.sign(settings.values)[:, None]
    own = _overlap(settings, signs * means, step, method)
    apart = _overlap(settings, signs * values[:, None], 2 / len(settings), method)
    return between(_triangle(own, apart, 1), _triangle(own, apart, -1), method, _ANOTHER_TARGET)


def own_signs(settings: TargetSettings, target: State) -> np.ndarray | None:
    """The sign of each string in the target, if the strings are a fair draw for it.

    Only their sizes decide the chances, so a draw also serves a target that differs by Pauli gates.
    """
    values = product_values(target, settings.axes, settings.supports)
    if values is None or not np.allclose(abs(values), abs(settings.values), rtol=1e-4, atol=1e-6):
        return None
    return np.sign(values)


def parity_means(record: Record, correction: Correction) -> np.ndarray:
    """(settings, variants): the mean of each setting's string."""
    assert isinstance(record.settings, TargetSettings)
    supports = record.settings.supports
    if correction.spins is None:
        words = record.words & np.repeat(arrays.pack(supports), record.shots, axis=0)
        shots = 1.0 - 2 * (np.bitwise_count(reduce(np.bitwise_xor, words.T))[:, None] & 1)
    else:
        blocks = shot_blocks(record, np.arange(len(record)))
        shots = np.vstack([parities(bits, supports[rows], correction) for rows, bits in blocks])
    return np.add.reduceat(shots, record.offsets[:-1]) / record.shots[:, None]


def setting_fidelities(settings: TargetSettings, means: np.ndarray) -> np.ndarray:
    """Each setting's estimate, from its signed ``means``, less the scatter that is foreseen.

    The two control variates are what a perfect copy would give, and the string's weight, with
    which errors on single qubits grow.
    """
    norm, mean_weight, _ = settings.distribution
    identity = 0.5 ** settings.shape[1]
    rows = controlled(identity + norm * means, identity + norm * abs(settings.values)[:, None] - 1)
    if mean_weight:
        rows = controlled(rows, mean_weight - settings.supports.sum(axis=1, keepdims=True))
    return rows


def _overlap(
    settings: TargetSettings, means: np.ndarray, step: float, method: str
) -> Estimate[float]:
    """``step`` is how far one outcome can move the mean of ``means``."""
    norm, _, sampling = settings.distribution
    rows = setting_fidelities(settings, means)
    moments = Sample.of_mean(rows[:, :1]).moments()
    moments = replace(moments, variance=moments.variance + sampling)
    moments = moments.with_errors(calibration_errors(rows.mean(axis=0)))
    # An error of chance d that turns half of the strings makes the settings scatter by d.
    tails = Tails(2 * norm / len(rows), rarity=norm**2 / len(rows), floor=2 * norm * step)
    return estimate(moments, tails, method, _reason(moments, tails, len(rows)))[0]


def _reason(moments: Moments, tails: Tails, num_settings: int) -> str:
    stderr = float(tails.stderr(moments)[0])
    if stderr <= MAX_STDERR and tails.blind_spot() <= 2 * MAX_STDERR:
        return ""
    factor = max((stderr / 0.1) ** 2 if stderr < np.inf else 0, 100 * tails.rarity, 2)
    needed = in_figures(float(rounded_up(np.array(factor * num_settings))))
    return f"too few settings: about {needed} like these would bring the error to 0.1"


def _triangle(own: Estimate[float], apart: Estimate[float], side: int) -> Estimate[float]:
    """A bound on the fidelity to one target, from that to another and the overlap of the two.

    The Bures angle arccos sqrt(F) is a distance, so the wanted angle lies between the difference
    (``side`` -1) and the sum (1) of the other two.
    """
    value = _bound(own.value, own.value, apart.value, apart.value, side)
    limits = partial(_triangle_ends, own, apart, side)
    return Estimate(value, np.hypot(own.stderr, apart.stderr), own.method, bounds=limits)


def _triangle_ends(
    own: Estimate[float], apart: Estimate[float], side: int, level: float
) -> tuple[float, float]:
    # The two intervals share the risk.
    end = _bound(*own.interval(level**0.5), *apart.interval(level**0.5), side)
    return end, end


def _bound(low: float, high: float, other_low: float, other_high: float, side: int) -> float:
    far, near, other_far, other_near = np.arccos(
        np.clip([low, high, other_low, other_high], 0, 1) ** 0.5
    )
    angle = far + other_far if side > 0 else max(other_near - far, near - other_far, 0)
    return float(np.cos(min(angle, np.pi / 2)) ** 2)
