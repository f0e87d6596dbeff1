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


def test_the_intervals_of_every_estimator_cover_the_truth():
    studies = [coverage(case, 70) for case in SMALL]
    # 210 experiments give each estimator a standard error of 1.5 points.
    covered = {name: 1 - np.mean([s[name][:2].sum() for s in studies]) for name in studies[0]}
    assert min(covered.values()) > 0.91, covered
    assert 0.93 < np.mean(list(covered.values())) < 0.99


def test_pure_shot_noise_on_many_qubits_does_not_pass_for_a_purity():
    covered = []
    for seed in range(40):
        record = Record(np.random.default_rng(seed).integers(2, size=(50, 40, 64)))
        low, high = qmlcp.purities(record, "prefixes").interval()
        truth = 0.5 ** np.arange(1, 65)
        covered.append((low <= truth) & (truth <= high))
    assert np.reshape(covered, (40, 4, 16)).mean(axis=(0, 2)).min() > 0.92


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES, ids=str)
def test_no_interval_under_covers_in_500_experiments(case):
    misses = {name: shares[:2].sum() for name, shares in coverage(case, 500).items()}
    assert max(misses.values()) < 0.0801, misses
