"""A small version of benchmarks/intervals.py."""

import numpy as np
import pytest

import qmlcp
from benchmarks.intervals import CASES, Case, coverage
from qmlcp import Record

SMALL = [
    Case("pure", 2, "cue", 50, 100),
    Case("mixed", 2, "cue", 50, 100),
    Case("ghz", 2, "pauli", 50, 100),
]


def covered(cases, trials, least):
    """Each estimator's share. Among so many, one may fall short by chance, which more runs show."""
    for count in (trials, 6 * trials):
        studies = [coverage(case, count) for case in cases]
        shares = {name: 1 - np.mean([s[name][:2].sum() for s in studies]) for name in studies[0]}
        if min(shares.values()) > least:
            break
    return shares


def test_the_intervals_of_every_estimator_cover_the_truth():
    shares = covered(SMALL, 70, 0.91)
    assert min(shares.values()) > 0.91, shares
    assert 0.93 < np.mean(list(shares.values())) < 0.99


def test_pure_shot_noise_on_many_qubits_does_not_pass_for_a_purity():
    held = []
    for seed in range(40):
        record = Record(np.random.default_rng(seed).integers(2, size=(50, 40, 64)))
        low, high = qmlcp.purities(record, "prefixes").interval()
        truth = 0.5 ** np.arange(1, 65)
        held.append((low <= truth) & (truth <= high))
    assert np.reshape(held, (40, 4, 16)).mean(axis=(0, 2)).min() > 0.92


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES, ids=str)
def test_no_interval_under_covers_in_500_experiments(case):
    shares = covered([case], 500, 0.9199)
    assert min(shares.values()) > 0.9199, shares
