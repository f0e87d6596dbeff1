"""The log-likelihood to second order, unit by unit: steps, held-out scores and the jackknife."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.optimize import lsq_linear

from qmlcp.estimators.uncertainty.resampling import jackknife

# Information below this share of its natural size is the rounding of the slopes.
_ROUNDING = 2e-5


@dataclass(frozen=True)
class Quadratic:
    """At a step d, each unit's log-likelihood is level + score . d - d . information . d / 2.

    Attributes:
        levels, scores, information: shaped (units,), (units, size) and (units, size, size).
    """

    levels: np.ndarray
    scores: np.ndarray
    information: np.ndarray
    num_shots: int

    def along(self, directions: np.ndarray, start: np.ndarray | None = None) -> Quadratic:
        """The expansion in e at the step ``start + directions @ e``."""
        levels, scores = self.levels, self.scores
        if start is not None:
            pull = self.information @ start
            levels, scores = levels + (scores - pull / 2) @ start, scores - pull
        information = directions.T @ self.information @ directions
        return Quadratic(levels, scores @ directions, information, self.num_shots)

    @cached_property
    def total(self) -> np.ndarray:
        """The Fisher information of all units."""
        return self.information.sum(axis=0)

    @cached_property
    def spaces(self) -> tuple[np.ndarray, np.ndarray]:
        """Directions that the data determine, each one standard error long, and the others."""
        scales = 1 / np.sqrt(self.total.diagonal() + self.num_shots)
        values, vectors = np.linalg.eigh(self.total * np.outer(scales, scales))
        seen, vectors = values > _ROUNDING, scales[:, None] * vectors
        return vectors[:, seen] / np.sqrt(values[seen]), np.linalg.qr(vectors[:, ~seen])[0]

    def step(self, bounds: np.ndarray) -> np.ndarray:
        """The best step within ``bounds`` (2, size), which avoids undetermined directions."""
        seen, unseen = self.spaces
        if not len(seen):
            return np.zeros(0)
        # The identity damps steps of over a radian, where the expansion fails.
        damping = np.eye(len(seen)) + self.num_shots * unseen @ unseen.T
        root = np.linalg.cholesky(self.total + damping, upper=True)
        score = self.scores.sum(axis=0)
        target = np.linalg.solve(root.T, score - unseen @ (score @ unseen))
        return lsq_linear(root, target, tuple(bounds), method="bvls").x.clip(*bounds)

    def gain(self, step: np.ndarray) -> float:
        """The rise of the log-likelihood that a step promises."""
        return float((self.scores.sum(axis=0) - self.total @ step / 2) @ step)

    def left_out(self) -> np.ndarray:
        """(units, size): the best step when each unit is left out."""
        seen = self.spaces[0]
        own = self.along(seen)
        rest = (1 + 1e-9) * np.eye(seen.shape[1]) - own.information
        scores = own.scores.sum(axis=0) - own.scores
        return np.linalg.solve(rest, scores[..., None])[..., 0] @ seen.T

    def held_out(self, bounds: np.ndarray) -> float:
        """The sum of each unit's log-likelihood at the step that is best for the others."""
        step = self.step(bounds)
        inside = (bounds[0] < step) & (step < bounds[1])
        own = self.along(np.eye(len(step))[:, inside], step)
        steps = own.left_out()
        pull = (own.information @ steps[..., None])[..., 0]
        return float(own.levels.sum() + np.sum((own.scores - pull / 2) * steps))

    @cached_property
    def deviations(self) -> np.ndarray:
        """(units, size): the jackknife's deviations, whose squares sum to the covariance."""
        return jackknife(self.left_out())
