"""The errors of a fit, from the jackknife over settings, and its parameters as estimates."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.special import stdtrit

from qmlcp.estimators.uncertainty.resolution import MAX_STDERR
from qmlcp.fitting.climbing import Summit
from qmlcp.fitting.parameters import Freedom
from qmlcp.fitting.shots import Shots
from qmlcp.records import Estimate

HELD = "held"
"""The method of a parameter that was not free."""

NOT_FREE = "it is held at its nominal value; name it in free to fit it"
UNDETERMINED = (
    "these shots do not determine it; measure at other times or in more settings, or free fewer "
    "parameters"
)
ASTRAY = "the fit did not converge; start from a closer chain, or add records at earlier times"

# A value that leans this much on an undetermined direction is undetermined too.
_LEAN = 0.03


@dataclass(frozen=True)
class Uncertainty:
    """How the ``shifts`` of a fit would scatter if it were repeated with other settings.

    Attributes:
        deviations: (units, parameters), whose squares sum to the covariance.
        seen, unseen: the directions of ``Quadratic.spaces``.
    """

    freedom: Freedom
    shifts: np.ndarray
    deviations: np.ndarray
    seen: np.ndarray
    unseen: np.ndarray
    converged: bool
    method: str

    @classmethod
    def at(cls, summit: Summit, softness: np.ndarray, shots: Shots, windowed: bool) -> Uncertainty:
        """The uncertainty where a climb ended, with each parameter's error times its softness."""
        own = summit.around(summit.freedom, summit.shifts)
        method = (
            f"maximum likelihood{' of windows' if windowed else ''}, "
            f"jackknife over {'settings' if shots.by_setting else 'shots'}"
        )
        return cls(
            summit.freedom,
            summit.shifts,
            own.deviations * softness,
            *own.spaces,
            summit.converged,
            method,
        )

    def estimate(
        self,
        value: np.ndarray,
        gradient: np.ndarray,
        unit: np.ndarray | float,
        ends: tuple[np.ndarray | float, np.ndarray | float] = (-np.inf, np.inf),
    ) -> Estimate:
        """Values with their ``gradient`` (..., parameters) in the shifts.

        One whose error is a good part of its natural ``unit`` is unresolved. Intervals stop at
        the ``ends`` of what is physical.
        """
        size, norm = np.linalg.norm(gradient, axis=-1), partial(np.linalg.norm, axis=-1)
        # Settings may agree by chance, so the error is at least half of what the shots imply.
        stderr = np.maximum(norm(gradient @ self.deviations.T), norm(gradient @ self.seen) / 2)
        blind = (size == 0) | (norm(gradient @ self.unseen) > _LEAN * size)
        stderr = np.where(blind, np.inf, stderr)
        reason = np.where(
            stderr > MAX_STDERR * unit, UNDETERMINED, "" if self.converged else ASTRAY
        )
        bounds = partial(student_bounds, value, stderr, len(self.deviations) - 1, *ends)
        return Estimate(
            value,
            stderr,
            np.where(size == 0, HELD, self.method),
            np.where(size == 0, NOT_FREE, reason),
            bounds=bounds,
        )

    def readings(self) -> dict[str, tuple[Estimate, np.ndarray, np.ndarray]]:
        """Each named parameter: its estimate, its nominal value, and its gradient in the shifts."""
        freedom, model = self.freedom, self.freedom.model
        values, slopes = freedom.values(self.shifts), freedom.slopes(self.shifts)

        def entries(at: np.ndarray | int) -> tuple[Estimate, np.ndarray, np.ndarray]:
            known = np.asarray(at) >= 0
            ends = model.lowest[at], np.where(np.isfinite(model.highest[at]), 1, np.inf)
            gradient = slopes[at] * known[..., None]
            estimate = self.estimate(values[at] * known, gradient, model.units[at], ends)
            return estimate, model.nominal[at] * known, gradient

        found = {name: self._collective(name, values, slopes) for name in model.collective}
        return found | {name: entries(at) for name, at in model.layout(freedom.names).items()}

    def _collective(
        self, name: str, values: np.ndarray, slopes: np.ndarray
    ) -> tuple[Estimate, np.ndarray, np.ndarray]:
        """Where its whole group is free, this is a summary of that by least squares."""
        own, shifts, model = self.freedom, self.shifts, self.freedom.model
        parameter, gradients = model.collective[name], np.eye(len(own))
        if parameter.group in own.whole:
            own = Freedom(
                model, [n for n, p in model.collective.items() if p.group == parameter.group]
            )
            shifts = own.nearest(values)
            gradients = np.linalg.pinv(own.slopes(shifts)) @ slopes
            gradients[abs(gradients) < 1e-12] = 0
        nominal = np.array(parameter.origin)
        if parameter not in own.parameters:
            return self.estimate(nominal, np.zeros(len(self.freedom)), 1), nominal, 0 * self.shifts
        index = own.parameters.index(parameter)
        value, slope = parameter.reading(shifts[index] * own.units[index])
        unit = slope * own.units[index]
        ends = (0.0 if model.is_noise[parameter.vector != 0].any() else -np.inf, np.inf)
        estimate = self.estimate(np.array(value), unit * gradients[index], unit, ends)
        if name == "uniform fields" and model.blind:
            estimate = estimate.replace(reason="a uniform field has no effect on this quench")
        return estimate, nominal, unit * gradients[index]


def student_bounds(
    value: np.ndarray,
    stderr: np.ndarray,
    dof: int,
    lowest: np.ndarray | float,
    highest: np.ndarray | float,
    level: float,
) -> tuple[np.ndarray, np.ndarray]:
    """Student's interval, cut to the range that the true value can have."""
    reach = stdtrit(max(dof, 1), 0.5 + level / 2) * stderr
    return np.maximum(value - reach, lowest), np.minimum(value + reach, highest)
