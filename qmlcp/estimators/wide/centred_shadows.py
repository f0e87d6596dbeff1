"""Classical shadows that measure only how far each spin departs from a target's Bloch vector.

A shot with spin s along the axis n stands for the Bloch vector r + 3 n (s - n . r), where r is the
target's. That is unbiased for any state, as 3 n n^T averages to the identity over random settings,
and it scatters less than 3 n s wherever the target's qubits are polarised.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from qmlcp.estimators.checks.pulse_errors import GAINS, telltales
from qmlcp.estimators.pairs.experiment import Experiment
from qmlcp.estimators.pairs.hamming import SpinShots, subset_sums
from qmlcp.estimators.pairs.shadows import within
from qmlcp.estimators.readout import Spins, spin_matrices
from qmlcp.estimators.uncertainty.resampling import Sample, controlled
from qmlcp.records import LocalSettings, Record
from qmlcp.records.arrays import slices
from qmlcp.records.subsystems import qubits_of
from qmlcp.states.paulis import spin_means

# More settings than this are resampled in groups, which bounds the memory.
_MAX_DEVIATIONS = 1024

_STEP = 1e-6


@dataclass(frozen=True)
class LocalOperators:
    """Operators on a few qubits, with the target's state there.

    Attributes:
        state: the target's Pauli tensor on ``qubits``.
        terms: by the mask of its qubits, counted within ``qubits``, the coefficients of an
            operator's Pauli strings.
    """

    qubits: Sequence[int]
    state: np.ndarray
    terms: dict[int, np.ndarray]

    @classmethod
    def reduced_states(
        cls, qubits: Sequence[int], state: np.ndarray, subsets: Sequence[int]
    ) -> LocalOperators:
        """The target's own density matrices on the subsets, whose means are overlaps."""
        return cls(qubits, state, {s: within(state, s) / 2 ** s.bit_count() for s in subsets})

    def sample(self, run: Experiment) -> Sample:
        """Their means. A perfect copy's miss in each setting is the control variate."""
        spins, rows, own = run.corrections[0].spins, [], []
        for part in self._parts(run.record):
            shadows = _Shadows(part, self)
            rows.append(shadows.values(shadows.means(spins)))
            own.append(shadows.values(shadows.exact))
        sample = Sample.of_mean(controlled(np.vstack(rows), np.vstack(own) - self._exact))
        groups = np.arange(0, len(run.record), -(-len(run.record) // _MAX_DEVIATIONS))
        sample = replace(sample, parts=(np.add.reduceat(sample.parts[0], groups),))
        few = cache(lambda: _Shadows(self._parts(run.thinned.record)[0], self))
        errors = run.measurement_errors(lambda spins: few().values(few().means(spins)).mean(axis=0))
        return sample.with_errors(errors)

    def pulse_slopes(self) -> np.ndarray:
        """(qubits,): how fast each one's wrong pulses raise the operators' sum, in the target."""
        slopes = np.zeros(len(self.qubits))
        for subset, terms in self.terms.items():
            parts = terms * within(self.state, subset)
            for place, qubit in enumerate(qubits_of(subset)):
                slopes[qubit] += parts.reshape(-1, 4, 4**place).sum(axis=(0, 2))[1:] @ GAINS
        return slopes

    def pulse_bias(self, record: Record) -> np.ndarray:
        """(settings, operators): rows whose mean is what slightly wrong pulses add to each."""
        rows = []
        for part in self._parts(record):
            shadows = _Shadows(part, self)
            misses = shadows.means(None) - shadows.exact
            # The weights are linear in each axis, so a small step sums over the qubits.
            stepped = _Shadows(part, self, _STEP).values(misses)
            rows.append((stepped - shadows.values(misses)) / _STEP)
        return np.vstack(rows)

    def purity_controls(self, record: Record, spins: Spins) -> np.ndarray:
        """(2, settings, subsets): two parts of the error of a purity, each with the mean 0.

        The first is a perfect copy's miss. The second is the shot noise that centred shadows avoid
        in the first term of Tr(rho^2) = 2 Tr(rho sigma) - Tr(sigma^2) + Tr((rho - sigma)^2).
        """
        subsets, rows = [*self.terms], []
        for part in self._parts(record):
            shadows = _Shadows(part, self)
            misses = shadows.means(spins) - shadows.exact
            own, plain = (
                subset_sums(shadows.exact * x)[subsets].T for x in (shadows.exact, misses)
            )
            rows.append([own - self._exact, 2 * (plain - shadows.values(misses))])
        return np.concatenate(rows, axis=1)

    @property
    def _exact(self) -> list[float]:
        return [terms @ within(self.state, subset) for subset, terms in self.terms.items()]

    def _parts(self, record: Record) -> list[Record]:
        """The record, cut so that a table of all outcomes in all settings stays small."""
        blocks = slices(len(record), 1 << len(self.qubits), 2**20)
        return [record[block] for block in blocks] if blocks[1:] else [record]


class _Shadows:
    """Tables (2^k, settings) hold the mean product of the spins on each subset.

    Attributes:
        exact: that table for a perfect copy of the target, with endless shots.
    """

    def __init__(self, record: Record, operators: LocalOperators, step: float = 0) -> None:
        """A ``step`` moves the shadows' axes so far along their ``telltales``."""
        assert isinstance(record.settings, LocalSettings)
        self._shots, self._qubits = SpinShots(record), operators.qubits
        self._outcomes = self._shots.outcomes(self._qubits)
        axes = record.settings.axes_on(self._qubits)
        blochs = operators.state[np.outer(4 ** np.arange(len(self._qubits)), [1, 2, 3])]
        polarised = np.flatnonzero(abs(blochs).max(axis=1) > 1e-12).tolist()
        self.exact, self._weights = spin_means(operators.state)(axes), {}
        duals = axes + step * telltales(axes) if step else axes
        for subset, terms in operators.terms.items():
            places, centred = list(qubits_of(subset)), terms.copy()
            own = [(1 << place, q) for place, q in enumerate(places) if q in polarised]
            for bit, q in own:
                letters = centred.reshape(-1, 4, bit * bit)
                letters[:, 0] += blochs[q] @ letters[:, 1:]
            weights = self._weights[subset] = spin_means(centred)(3 * duals[:, places])
            for bit, q in own:
                halves = weights.reshape(-1, 2, bit, len(axes))
                halves[:, 0] -= axes[:, q] @ blochs[q] * halves[:, 1]

    def means(self, spins: Spins) -> np.ndarray:
        """The table of the shots."""
        whole = slice(0, len(self._shots.record))
        return self._shots.means(self._outcomes, whole, spin_matrices(spins, self._qubits))

    def values(self, means: np.ndarray) -> np.ndarray:
        """(settings, operators): the estimates from a table."""
        values, width = [], len(self._qubits)
        for subset, weights in self._weights.items():
            index = tuple(slice(None) if subset >> q & 1 else 0 for q in reversed(range(width)))
            own = means.reshape(*[2] * width, -1)[index].reshape(weights.shape)
            values.append(np.einsum("as,as->s", weights, own))
        return np.column_stack(values)
