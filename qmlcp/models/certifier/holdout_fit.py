"""Set a network's intervals and guard limits on held-out instances."""

import itertools
from collections.abc import Sequence

import numpy as np

from qmlcp.models.certifier import sampling, scoring
from qmlcp.models.certifier.calibration import LEVELS, CalibrationRow, Widths, normal_quantile
from qmlcp.models.certifier.network import LTL
from qmlcp.models.certifier.recipe import CertifierRecipe
from qmlcp.models.certifier.scope import Case
from qmlcp.models.certifier.scoring import Guesses, Results
from qmlcp.models.certifier.state_sets import StateSet
from qmlcp.progress import StagedProgress

# An interval may miss this much more often in one band of noise than it does overall.
_BAND_SLACK = 1.4

# The share of held-out records that the network's own test of the domain lets through.
_PASS_RATE = 0.975

# A validation, or a row of the calibration, reads at most about this many qubits times settings.
_SITES = 2 * 10**6


def calibrate(
    recipe: CertifierRecipe, network: LTL, sets: Sequence[StateSet], progress: StagedProgress
) -> tuple[CalibrationRow, ...]:
    """Fit the intervals and the guard on a grid of sizes that spans all that the model reads."""
    most, (fewest_shots, most_shots) = recipe.held_out_settings, recipe.sampling.shots
    settings = sorted({min(count, most) for count in (1, 4, 16, 64)} | {most})
    shots = sorted({fewest_shots, round((fewest_shots * most_shots) ** 0.5), most_shots})
    cases = [
        Case(settings=size[0], shots=size[1], unitaries=unitaries)
        for unitaries, *size in itertools.product(recipe.unitaries, settings, shots)
    ]
    rows = []
    for index, case in enumerate(cases):
        progress(index, len(cases), "Calibrating")
        rows.append(_row(recipe, case, held_out(recipe, network, sets, case, 2000)))
    progress(len(cases), len(cases), "Calibrating")
    return tuple(rows)


def held_out(
    recipe: CertifierRecipe, network: LTL, sets: Sequence[StateSet], case: Case, most: int
) -> Results:
    """The network's outputs on up to ``most`` records, the same ones each time."""
    count = min(most, sampling.case_count(recipe, sets, case, _SITES, per_state=8))
    return scoring.run(network, sampling.draw_case(recipe, sets, case, count, 0), recipe.paired)


def _row(recipe: CertifierRecipe, case: Case, results: Results) -> CalibrationRow:
    bands, share = (
        scoring.noise_bands(results.labels.entropy),
        max(recipe.sampling.foreign_share, 1e-3),
    )
    # The log-odds before any data. Above it, the shots are likelier from a foreign record.
    prior = np.log(share / (1 - share))
    return CalibrationRow(
        case=case,
        entropy=fitted_widths(results.entropy, bands),
        max_fidelity=None
        if results.max_fidelity is None
        else fitted_widths(results.max_fidelity, bands),
        foreign_limit=max(float(np.quantile(results.foreign, _PASS_RATE)), prior),
    )


def fitted_widths(guesses: Guesses, bands: Sequence[np.ndarray]) -> Widths:
    """Widths that cover at each level overall, and nearly so in each band of records."""
    scores = abs(guesses.errors) / guesses.spread + 1e-9
    quantiles = [np.quantile(scores[band], 1 - _BAND_SLACK * (1 - LEVELS)) for band in bands]
    widest = np.max([np.quantile(scores, LEVELS), *quantiles], axis=0)
    factors = widest / [normal_quantile(level) for level in LEVELS]
    return Widths(scale=scoring.rms(scores), factors=factors.tolist())
