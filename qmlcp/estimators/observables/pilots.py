"""A pilot: the first shots of a schedule's run, which choose the shares of the later ones.

Simply pooling both stages would be biased, as a setting whose pilot happened to scatter little
would get few later shots, and so give that pilot more weight. So the pilot is cut into halves, and
a shot counts as one in as many as its setting would get by the other half. The mean is then exact,
and hardly a shot is wasted.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy import sparse

from qmlcp.design.observables.schedule import OWN, PILOT_PART, ObservableSchedule
from qmlcp.design.observables.settings import ScheduledSettings
from qmlcp.design.observables.shares import apportioned, neyman_shares
from qmlcp.estimators.observables.scheduled import scheduled_mean
from qmlcp.estimators.observables.scheduled_shots import setting_scatter
from qmlcp.records import Record

# What the schedule expected of a setting counts as much as this many of its shots: without a guess,
# and with one.
_PRIOR_SHOTS = 2, 10


def rebalanced(pilot: Record) -> ObservableSchedule:
    """The record's schedule, with the shares that its shots call for, and their cost."""
    schedule, variances = _parts(pilot)[1], pilot.derived(_variances)
    table, shares = schedule.setting_table, neyman_shares(variances)
    before, after = ((1 / each) @ variances for each in (table.shares, shares))
    # The pilot's own error also holds that of its calibration, which the shares do not change.
    moments = scheduled_mean(pilot, table.strings, pilot.calibration).moments
    whole = pilot.total_shots * moments.variance
    cost = (whole + (after / np.maximum(before, 1e-300) - 1) * np.minimum(before, whole)).max()
    costs = {OWN: float(cost * schedule.overhead)}
    return replace(schedule.with_shares(shares), predictions=costs, guessed=True)


def weighted(
    pilot: Record, total_shots: Callable[[Record], float]
) -> tuple[ScheduledSettings, np.ndarray]:
    """The pilot's settings with their weights and the new shares, and the shots still to take.

    Those are for each setting of the table. ``total_shots`` gives the size of the whole run, pilot
    included, judging by some of the pilot.
    """
    settings, schedule = _parts(pilot)
    rows = settings.table_rows
    taken = np.bincount(rows, pilot.shots, len(schedule.shares))

    def judged_by(part: Record) -> tuple[np.ndarray, np.ndarray]:
        shares, least = neyman_shares(part.derived(_variances)), taken + 1
        return shares, apportioned(shares, int(max(total_shots(part), least.sum())), least)

    first = np.argsort(np.argsort(rows, kind="stable")) % 2 == 0
    by_second, by_first = (judged_by(pilot[half])[1][rows] for half in (~first, first))
    weights, (shares, shots) = pilot.shots / np.where(first, by_second, by_first), judged_by(pilot)
    changed = replace(settings, schedule=schedule.with_shares(shares), pilot_weights=weights)
    return changed, shots - taken


def continued(pilot: Record, num_settings: int, rng: np.random.Generator) -> ScheduledSettings:
    """The ``num_settings`` settings of a run of equal shots that began with ``pilot``."""
    settings, shots = weighted(pilot, lambda _: num_settings * pilot.shots.mean())
    counts = apportioned(shots, num_settings - len(pilot), np.ones(len(shots)))
    return settings.followed_by(settings.redrawn(counts, rng))


def joined(pilot: Record, later: Record) -> Record:
    """One record of two runs of the same table, with both their calibrations."""
    settings = _parts(pilot)[0].followed_by(_parts(later)[0])
    words, shots = np.concatenate([pilot.words, later.words]), np.append(pilot.shots, later.shots)
    calibration = (
        pilot.calibration and later.calibration and joined(pilot.calibration, later.calibration)
    )
    return Record.from_words(words, shots, pilot.num_qubits, settings, calibration=calibration)


def _variances(pilot: Record) -> sparse.csr_array:
    """(settings, observables), the variance of a shot: as seen, and else as was expected."""
    schedule, (seen, jumps, freedom) = _parts(pilot)[1], setting_scatter(pilot)
    table, owners = schedule.setting_table, schedule.setting_table.strings.owners
    prior = table.splits**2 @ sparse.eye_array(seen.shape[1], format="csr")[owners]
    if schedule.guessed and seen.sum():
        # A guess has set the shares by the variances, so only their scale is to be learned.
        scale = (seen.sum(axis=1) / table.shares).sum() / table.shares[freedom > 0].sum()
        prior = prior * (scale * table.shares**2 / np.maximum(prior.sum(axis=1), 1e-300))[:, None]
    trust = (freedom / (freedom + _PRIOR_SHOTS[schedule.guessed]))[:, None]
    # Terms that never varied may all flip together twice in the run. Their setting keeps the shots
    # to see that, or else the run would miss both the jump and its error.
    hidden = 2 * jumps**2 * PILOT_PART / pilot.total_shots
    return (seen * trust + prior * (1 - trust) + hidden).tocsr()


def _parts(pilot: Record) -> tuple[ScheduledSettings, ObservableSchedule]:
    settings = pilot.settings
    assert isinstance(settings, ScheduledSettings)
    assert isinstance(settings.schedule, ObservableSchedule)
    return settings, settings.schedule
