"""The fidelity to a GHZ state, from populations in Z and parity oscillations on the equator.

With every qubit measured at the azimuth phi, the parity is the sum of c_m exp(i m phi) over
m = -N, -N + 2, ..., N, and c_N is the coherence between |0...0> and |1...1>. Weights on the
settings pick out that harmonic. Where the phases cannot tell it from the others, those are bounded
by the population outside the two states, which they need.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from qmlcp.estimators.checks.consistency import FALSE_ALARMS, MIN_SHOTS, pearson_terms
from qmlcp.estimators.chosen.spins import parities, shot_blocks, spin_values, sum_of_means
from qmlcp.estimators.pairs.experiment import Experiment
from qmlcp.estimators.readout import RAW, Correction
from qmlcp.estimators.uncertainty.bounds import between
from qmlcp.estimators.uncertainty.resolution import MAX_STDERR
from qmlcp.records import Estimate, Record
from qmlcp.records.settings import POLAR_TOLERANCE
from qmlcp.states.forms import CatState, cat_state
from qmlcp.states.state import State

METHOD = "populations and parity oscillations"


class _Scan(NamedTuple):
    """The settings on the equator that differ only by one turn of all qubits.

    Attributes:
        phases: that turn, from the first of them.
        signs: -1 where an odd number of their axes are reversed.
        origin: the product of exp(i azimuth) over the qubits of the first.
    """

    settings: np.ndarray
    phases: np.ndarray
    signs: np.ndarray
    origin: complex


@dataclass(frozen=True)
class _Filter:
    """Weights on the parities of a scan, and what they get wrong.

    Attributes:
        miss: the error of the weight on c_N, and ``leak`` the largest weight on another harmonic.
        noise: the most that the standard error can be.
    """

    weights: np.ndarray
    miss: float
    leak: float
    noise: float

    def reach(self, outside: float) -> float:
        """About half of the interval, if the population ``outside`` lies in other states."""
        return 2 * self.noise + self.miss + self.leak * outside


def parity_fidelity(run: Experiment, target: State) -> Estimate[float] | None:
    """The fidelity to a|s> + b|not s>, if the record has Z on all qubits and a scan of phases."""
    cat = _scanned_cat(run, target)
    return cat and _cat_fidelity(run, cat)


def phase_offset(run: Experiment, target: State) -> tuple[float, Estimate[float]] | None:
    """The phase gate on the target's qubit 0 that fits a scan best, and the fidelity with it.

    None unless the scan resolves that fidelity, and it is clearly the higher one.
    """
    if (cat := _scanned_cat(run, target)) is None:
        return None

    def turned(angle: float) -> Estimate[float]:
        return _cat_fidelity(run, cat._replace(coherence=cat.coherence * np.exp(-1j * angle)))

    own, quarter, half = map(turned, (0, np.pi / 2, np.pi))
    angle = np.arctan2(2 * quarter.value - own.value - half.value, own.value - half.value)
    best = turned(angle)
    clear = best.resolved and quarter.resolved and best.value - own.value > 3 * best.stderr
    return (float(angle), best) if clear else None


def _scanned_cat(run: Experiment, target: State) -> CatState | None:
    polar, level = run.screened[0].settings.latitudes
    return cat_state(target) if polar.any() and level.any() else None


def _cat_fidelity(run: Experiment, cat: CatState) -> Estimate[float]:
    record, axes, correction = run.record, run.screened[0].settings.axes, run.corrections[0]
    polar, level = run.screened[0].settings.latitudes
    # X on the qubits that are 1 in s turns the target into a|0...0> + b|1...1>.
    axes = axes * np.where(cat.bits[:, None], [1, -1, -1], 1)
    scan = _scan(axes, np.flatnonzero(level))
    ends = _populations(record, np.flatnonzero(polar), axes[..., 2], correction)
    outside, shots = 1 - ends.sum(axis=0), record.shots[scan.settings]
    chosen = _filter(scan, shots, cat, record.num_qubits, max(outside[:, 0].mean(), 0))
    signed = _parities(record, scan, correction)
    groups = np.r_[np.full(len(outside), -1), np.repeat(scan.settings, shots)]
    coherence = np.repeat(chosen.weights, shots)[:, None] * signed
    method, scale = run.method(METHOD), _misfit(record, scan)
    populations = np.tensordot([cat.population, 1 - cat.population], ends, 1)
    step = max(1 / len(outside), (2 * abs(chosen.weights * abs(signed).max()) / shots).max())

    def bound(side: int) -> Estimate[float]:
        values = np.vstack([populations + side * chosen.leak * outside, coherence])
        miss = side * chosen.miss
        return sum_of_means(values, groups, method, constant=miss, step=step, scale=scale)

    if chosen.miss + chosen.leak > 1e-6:
        size = record.num_qubits
        reason = (
            f"the phases give only bounds; {size + 1} that are spaced by pi / {size + 1} would "
            "give the value"
        )
        return between(bound(-1), bound(1), method, reason)
    found = bound(0)
    return found.replace(reason="too few shots") if found.stderr > MAX_STDERR else found


def _scan(axes: np.ndarray, rows: np.ndarray) -> _Scan:
    azimuths = np.exp(1j * np.arctan2(axes[rows, :, 1], axes[rows, :, 0]))
    turns = azimuths / azimuths[0]
    relative = turns / turns[:, :1]
    kept = (abs(relative.imag) < POLAR_TOLERANCE).all(axis=1)
    signs = np.sign(relative.real[kept]).prod(axis=1)
    return _Scan(rows[kept], np.angle(turns[kept, 0]), signs, azimuths[0].prod())


def _populations(
    record: Record, rows: np.ndarray, heights: np.ndarray, correction: Correction
) -> np.ndarray:
    """(2, shots, variants): the projectors on |0...0> and on |1...1>."""
    spins, blocks = spin_values(correction, record.num_qubits), []
    for owners, bits in shot_blocks(record, rows):
        ends = np.ones((2, len(bits), spins.shape[-1]))
        for qubit, column in enumerate(bits.view(np.uint8).T):
            z = np.sign(heights[owners, qubit, None]) * spins[qubit, column]
            ends *= (1 + np.array([z, -z])) / 2
        blocks.append(ends)
    return np.concatenate(blocks, axis=1)


def _parities(record: Record, scan: _Scan, correction: Correction) -> np.ndarray:
    """(shots, variants): the parity of each shot of the scan, along its unreversed axes."""
    blocks = shot_blocks(record, scan.settings)
    found = np.vstack([parities(bits, np.ones_like(bits), correction) for _, bits in blocks])
    return np.repeat(scan.signs, record.shots[scan.settings])[:, None] * found


def _harmonics(phases: np.ndarray, num_qubits: int) -> np.ndarray:
    """(harmonics, 2, phases): cos m phi and sin m phi for m = N, N - 2, ..., down to 0 or 1."""
    angles = np.arange(num_qubits, -1, -2)[:, None] * phases
    return np.stack([np.cos(angles), np.sin(angles)], axis=1)


def _filter(scan: _Scan, shots: np.ndarray, cat: CatState, size: int, outside: float) -> _Filter:
    """The weights of least variance that remove all other harmonics, or else a sinusoid's."""
    harmonics, top = _harmonics(scan.phases, size), np.conj(scan.origin * cat.coherence)
    wanted = np.zeros((len(harmonics), 2))
    wanted[0] = top.real, top.imag

    def fitted(count: int) -> _Filter:
        rows = harmonics[:count].reshape(2 * count, -1) * np.sqrt(shots)
        scaled = np.linalg.lstsq(rows, wanted[:count].ravel(), rcond=1e-3)[0]
        weights = scaled * np.sqrt(shots)
        errors = np.linalg.norm(harmonics @ weights - wanted, axis=1)
        return _Filter(weights, errors[0], errors[1:].max(initial=0), float(np.linalg.norm(scaled)))

    exact, sinusoid = fitted(len(harmonics)), fitted(1)
    return exact if exact.reach(outside) <= 2 * sinusoid.reach(outside) else sinusoid


def _misfit(record: Record, scan: _Scan) -> float:
    """Birge's ratio if no state gives the scan's parities, as when the phase wanders, or else 1."""
    from scipy.special import chdtrc

    shots = record.shots[scan.settings]
    means = np.add.reduceat(_parities(record, scan, RAW)[:, 0], shots.cumsum() - shots) / shots
    terms = _harmonics(scan.phases, record.num_qubits).reshape(-1, len(shots)).T
    solution, _, rank, _ = np.linalg.lstsq(terms * shots[:, None] ** 0.5, means * shots**0.5)
    chi_square, dof = pearson_terms(means, terms @ solution, shots).sum(), len(shots) - rank
    found = dof and shots.min() >= MIN_SHOTS and chdtrc(dof, chi_square) < FALSE_ALARMS
    return (chi_square / dof) ** 0.5 if found else 1.0
