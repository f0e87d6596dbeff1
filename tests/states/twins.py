"""Slow and obvious versions of the dense tools."""

from functools import reduce

import numpy as np
from scipy.stats import chisquare

from tests.streams import fixed


def kron(matrices):
    """The product with qubit 0 as the lowest bit."""
    return reduce(np.kron, list(matrices)[::-1])


def random_state(num_qubits, rank, seed):
    """A complex vector for rank 1, and a density matrix otherwise."""
    rng = fixed(seed)
    columns = rng.standard_normal((2**num_qubits, 2 * rank)).view(complex)
    columns /= np.linalg.norm(columns)
    return columns[:, 0] if rank == 1 else columns @ columns.conj().T


def as_matrix(state):
    return np.outer(state, state.conj()) if state.ndim == 1 else state


def effects_of(unitaries):
    """U^dagger |0><0| U."""
    return unitaries[..., 0, :, None].conj() * unitaries[..., 0, None, :]


def probabilities(state, effects):
    """The distribution of one setting, given the effect of bit 0 on each qubit."""
    rho = as_matrix(state)
    outcomes = [
        kron(np.eye(2) - e if index >> q & 1 else e for q, e in enumerate(effects))
        for index in range(len(rho))
    ]
    return np.array([np.sum(rho * outcome.T).real for outcome in outcomes])


def assert_follows(outcomes, expected):
    """A chi-square test, with the rare outcomes pooled into the likeliest."""
    counts = np.bincount(outcomes.ravel().astype(int), minlength=len(expected))
    expected = expected / expected.sum() * counts.sum()
    bins = np.where(expected < 5, expected.argmax(), np.arange(len(expected)))
    kept = np.unique(bins)
    test = chisquare(np.bincount(bins, counts)[kept], np.bincount(bins, expected)[kept])
    assert test.pvalue > 1e-5
