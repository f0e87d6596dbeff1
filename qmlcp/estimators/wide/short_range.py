"""Fidelities and purities at any width, as products over windows: ``assume="short-range"``."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from qmlcp.estimators.pairs import shadows
from qmlcp.estimators.pairs.experiment import OWN_PAIR, POOLED_METHOD, SHADOWS_METHOD, Experiment
from qmlcp.estimators.readout import RAW, Calibration, Spins, calibration_record
from qmlcp.estimators.uncertainty import resolution
from qmlcp.estimators.uncertainty.intervals import Tails, bounds
from qmlcp.estimators.uncertainty.resampling import Moments, Sample, controlled
from qmlcp.estimators.wide.centred_shadows import LocalOperators
from qmlcp.estimators.wide.windows import (
    MAX_WINDOW,
    TOLERANCE,
    Stretch,
    local_tensor,
    powers,
    target_window,
)
from qmlcp.records import Estimate, Record
from qmlcp.records.subsystems import hosts, mask_of, qubits_of
from qmlcp.states.state import State

METHOD = "factorised"

WINDOW_ERROR = TOLERANCE / 3**0.5
"""The relative error that no shots remove: a uniform one, within the window's tolerance."""

# A step in the window, or a correlation, counts once it passes so many standard errors.
_SIGMAS = 3.5

# A product with a larger relative error says little more than that it is positive.
_MAX_RELATIVE_ERROR = 0.5

_NOT_SHORT_RANGE = (
    f"the target is not short-range: no window of up to {MAX_WINDOW} qubits along its chain gives "
    "its own purity and converges"
)


@dataclass(frozen=True)
class _Overlaps:
    """The overlaps on some windows.

    Attributes:
        columns: each mask's place in ``sample``.
        gaps: for each window, the strings that chosen bases leave out of it, in words, or "".
    """

    columns: dict[int, int]
    sample: Sample
    gaps: np.ndarray
    method: str
    total_shots: int

    def log_product(self, exponents: Mapping[Stretch, int]) -> Moments | str:
        """The logarithm of a product of powers of the overlaps, or why there is none."""
        exponents = {window: power for window, power in exponents.items() if power}
        index = [self.columns[mask_of(window)] for window in exponents]
        if gap := next(filter(None, self.gaps[index]), ""):
            return gap
        chosen = self.sample[index]
        variance = chosen.moments().variance
        if not (chosen.value > 3 * np.sqrt(variance)).all():
            width = max(map(len, exponents))
            return f"too few settings or shots to resolve every window of {width} qubits"
        weights = np.array([*exponents.values()], float)[:, None]
        # Noise lowers the mean of a logarithm by half its variance, and there are hundreds.
        logs = np.log(chosen.value) + variance / chosen.value**2 / 2
        return replace(chosen @ (weights / chosen.value[:, None]), value=logs @ weights).moments()

    def step(self, chain: Stretch, narrow: int, wide: int) -> Moments | str:
        """The logarithm of what the wide windows give over what the narrow ones do."""
        change = powers(chain, wide)
        change.subtract(powers(chain, narrow))
        return self.log_product(change)

    def disagreement(self, chain: Stretch, narrow: int, wide: int) -> str:
        """Why the data do not show that the two windows agree, or ""."""
        found = self.step(chain, narrow, wide)
        if isinstance(found, str):
            return found
        if not _stands_out(found):
            return ""
        return (
            f"the data do not converge: windows of {wide} qubits give {np.exp(found.value[0]):.3g} "
            f"times what windows of {narrow} do, so the state or its errors are not short-range"
        )

    def product(self, chain: Stretch, width: int) -> Estimate[float]:
        """The factorised value, with an interval that is worked out on its logarithm."""
        found = self.log_product(powers(chain, width))
        if isinstance(found, str):
            return _withheld(found)
        if width < len(chain):
            found = replace(found, variance=found.variance + WINDOW_ERROR**2)
        tails = Tails(floor=2 * 1.5**width / self.total_shots)
        value, relative = float(np.exp(found.value[0])), tails.stderr(found)[0]
        reason = ""
        if relative > _MAX_RELATIVE_ERROR or value * relative > resolution.MAX_STDERR:
            factor = resolution.rounded_up(np.array((relative / 0.1) ** 2))
            reason = (
                f"too few settings: about {resolution.in_figures(float(factor))} times as many "
                "would bring the error to 10%"
            )
        method = f"{METHOD} over windows of {min(width, len(chain))} qubits, {self.method}"
        ends = partial(_exponential_bounds, found, tails)
        return resolution.at_most_one(
            Estimate(value, value * relative, method, reason, bounds=ends)
        )


def applies(width: int) -> bool:
    """Whether so many qubits are more than one window with its check, and so worth factorising."""
    return width > MAX_WINDOW + 1


def factorised_fidelity(
    record: Record, target: State, mask: int, calibration: Calibration
) -> Estimate[float]:
    """Tr(rho sigma) on the qubits of ``mask``. The target is its own control variate."""
    return record.derived(_fidelity, target, mask, calibration_record(calibration, record))


def _fidelity(
    record: Record, target: State, mask: int, calibration: Record | None
) -> Estimate[float]:
    run = Experiment.of([record], [mask], target, calibration, "a fidelity")
    return _factorised(run, partial(_target_overlaps, target=target))[0]


def factorised_purities(
    record: Record, masks: Sequence[int], theory: State | None, calibration: Calibration
) -> Estimate[np.ndarray]:
    """Tr(rho_A^2) of each subsystem. Without a theory, the chain is the order of the qubits."""
    return _factorised(Experiment.of([record], masks, theory, calibration), _purities)


def chain_of(mask: int, state: State | None) -> Stretch:
    """The qubits of ``mask``, in their order along the state's chain."""
    order = qubits_of(mask) if state is None else state.chain
    return tuple(qubit for qubit in order if mask >> qubit & 1)


def _factorised(
    run: Experiment, overlaps_of: Callable[[Experiment], _Overlaps]
) -> Estimate[np.ndarray]:
    chains = [chain_of(mask, run.theory) for mask in run.masks]

    def measured(ladders: Sequence[tuple[Stretch, Sequence[int]]]) -> _Overlaps:
        windows = {each for chain, widths in ladders for w in widths for each in powers(chain, w)}
        return overlaps_of(replace(run, masks=sorted(map(mask_of, windows))))

    if run.theory is None:
        overlaps = measured([(chain, range(2, MAX_WINDOW + 1)) for chain in chains])
        found = [_by_data(overlaps, chain) for chain in chains]
    else:
        windows = {chain: w for chain in chains if (w := target_window(run.theory, chain))}
        values = _by_target(measured, windows)
        found = [values.get(chain) or _withheld(_NOT_SHORT_RANGE) for chain in chains]
    for index, chain in enumerate(chains):
        if np.isfinite(found[index].value) and (reason := _far_correlations(run, chain)):
            found[index] = _withheld(reason)
    return run.vetted(Estimate.joined(found))


def _by_target(
    measured: Callable[[Sequence[tuple[Stretch, Sequence[int]]]], _Overlaps],
    windows: dict[Stretch, int],
) -> dict[Stretch, Estimate[float]]:
    """The value from the target's window, or from the next if the data converge only there."""
    if not windows:
        return {}
    first, found, wider = measured([(c, (w, w + 1)) for c, w in windows.items()]), {}, {}
    for chain, width in windows.items():
        reason = first.disagreement(chain, width, width + 1)
        found[chain] = _withheld(reason) if reason else first.product(chain, width)
        if (
            reason
            and width < MAX_WINDOW
            and isinstance(first.step(chain, width, width + 1), Moments)
        ):
            wider[chain] = width + 1
    if wider:
        second = measured([(chain, (w, w + 1)) for chain, w in wider.items()])
        for chain, width in wider.items():
            steps = first.step(chain, width - 1, width), second.step(chain, width, width + 1)
            if _dies_out(*steps):
                found[chain] = second.product(chain, width)
    return found


def _dies_out(step: Moments | str, following: Moments | str) -> bool:
    """An error that hits the whole chain leaves steps that halve, and that noise soon hides."""
    if isinstance(step, str) or isinstance(following, str) or _stands_out(following):
        return False
    most = abs(following.value[0]) + 2 * np.sqrt(following.variance[0])
    return bool(most < abs(step.value[0]) / 3)


def _by_data(overlaps: _Overlaps, chain: Stretch) -> Estimate[float]:
    """Lepski's rule: the narrowest window that agrees with all wider ones, and then one more."""
    widths = range(2, MAX_WINDOW + 1)
    logs = [overlaps.log_product(powers(chain, w)) for w in widths]
    known = [w for w, found in zip(widths, logs, strict=True) if not isinstance(found, str)]
    reason = next((found for found in logs if isinstance(found, str)), "")
    for width in known[:-2]:
        steps = (overlaps.disagreement(chain, width, wider) for wider in known if wider > width)
        if not (reason := next(filter(None, steps), "")):
            return overlaps.product(chain, width + 1)
    return _withheld(reason)


def _far_correlations(run: Experiment, chain: Stretch) -> str:
    """A reason if qubits half a chain apart share information. A GHZ state converges, wrongly."""
    distance = max(len(chain) // 2, MAX_WINDOW + 1)
    pairs = list(zip(chain, chain[distance:], strict=False))
    if not pairs or not run.screened[0].random:
        return ""
    exponents = Counter[Stretch](pairs)
    exponents.subtract((qubit,) for pair in pairs for qubit in pair)
    plain = replace(run, masks=[*map(mask_of, exponents)], theory=None, corrections=(RAW,))
    found = _purities(plain).log_product(exponents)
    if isinstance(found, str) or found.value[0] < TOLERANCE / 2 * len(pairs):
        return ""
    bits = found.value[0] / len(pairs) / np.log(2)
    said = f"the state is not short-range: qubits {distance} apart share {bits:.2g} bits"
    return said if _stands_out(found) else ""


def _stands_out(found: Moments) -> bool:
    return bool(abs(found.value[0]) > max(_SIGMAS * np.sqrt(found.variance[0]), TOLERANCE))


def _purities(run: Experiment) -> _Overlaps:
    run = run.paired()
    run.check_rows()
    if run.theory is None:
        sample = run.corrected(OWN_PAIR)
    else:
        sample = _controlled_purities(run, run.theory).with_errors(run.overlap_errors(OWN_PAIR))
    each = run.overlap_estimate(sample.moments())
    gaps = np.where((each.slack > 0) | np.isinf(each.value), each.reasons, "")
    gaps[(each.slack > 0) & (gaps == "")] = "the bases leave out some strings of a window"
    columns = {mask: column for column, mask in enumerate(run.masks)}
    return _Overlaps(columns, sample, gaps, each.methods[-1], run.record.total_shots)


def _target_overlaps(run: Experiment, target: State) -> _Overlaps:
    pooled, samples, gaps, masks = run.pooled, [], [], []
    for qubits, positions, served in hosts(run.masks, MAX_WINDOW + 1):
        masks += [run.masks[position] for position in positions]
        if pooled:
            sample, gap = _pooled_overlaps(run, target, qubits, served)
        else:
            windows = LocalOperators.reduced_states(qubits, local_tensor(target, qubits), served)
            sample, gap = windows.sample(run), ""
        samples.append(sample)
        gaps += [gap] * len(served)
    method = run.method(POOLED_METHOD if pooled else SHADOWS_METHOD, with_theory=not pooled)
    columns = {mask: column for column, mask in enumerate(masks)}
    sample = Sample.joined(*samples)
    return _Overlaps(columns, sample, np.array(gaps, object), method, run.record.total_shots)


def _controlled_purities(run: Experiment, theory: State) -> Sample:
    spins = run.corrections[0].spins
    rows = replace(run, theory=None).rows(OWN_PAIR, [spins])
    for qubits, positions, served in hosts(run.masks, MAX_WINDOW + 1):
        windows = LocalOperators.reduced_states(qubits, local_tensor(theory, qubits), served)
        for control in windows.purity_controls(run.record, spins):
            rows[:, positions] = controlled(rows[:, positions], control)
    return Sample.of_mean(rows)


def _pooled_overlaps(
    run: Experiment, target: State, qubits: tuple[int, ...], served: list[int]
) -> tuple[Sample, str]:
    """Each string is the mean of the shots that measure it, so all of the target's must be."""
    batches, exact = run.batches[0], local_tensor(target, qubits)

    def rows(spins: Spins) -> np.ndarray:
        return shadows.shadow_grams(batches.tensors(qubits, spins), exact[None], served)[:, 0]

    errors = run.measurement_errors(lambda spins: rows(spins).mean(axis=0))
    sample = Sample.of_mean(rows(run.corrections[0].spins)).inflated(run.screened[0].error_scale)
    missing = abs(exact) * (batches.pool(qubits).counts == 0) * (abs(exact) > 1e-7)
    gap = ""
    if missing.any():
        gap = resolution.missing_from_tensor(missing, qubits, run.record.num_qubits)
    return sample.with_errors(errors), gap


def _withheld(reason: str) -> Estimate[float]:
    return Estimate(np.inf, np.inf, METHOD, reason)


def _exponential_bounds(found: Moments, tails: Tails, level: float) -> tuple[float, float]:
    low, high = np.exp(bounds(found, tails, level))[:, 0]
    return low, high
