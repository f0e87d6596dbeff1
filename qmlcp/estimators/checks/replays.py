"""Shots that are not independent, as when a simulator restarts from one seed.

Such shots agree too well. They bias purities and overlaps, and the errors do not show it.
"""

from collections.abc import Sequence

import numpy as np

from qmlcp.errors import InputError
from qmlcp.estimators import kernels
from qmlcp.estimators.checks.randomness import SURPRISE, excess
from qmlcp.records import Record
from qmlcp.records.subsystems import qubits_of

# The first settings and shots are enough to tell.
_NUM_SETTINGS, _NUM_SHOTS = 128, 64

# In fewer shots, sorting by outcome looks like a replay.
_MIN_REPLAYED_SHOTS = 16


def check_fresh(record: Record) -> None:
    """Refuse a record that repeats a setting's shots, or drew each setting from one stream."""
    if record.shots.min() < _MIN_REPLAYED_SHOTS:
        return
    hashes, changes = kernels.shot_hashes(record.words, record.offsets)
    varied = np.flatnonzero(changes >= 48)
    varied = varied[np.argsort(hashes[varied], kind="stable")]
    for i in np.flatnonzero(np.diff(hashes[varied]) == 0)[:1]:
        raise InputError(
            f"settings {varied[i]} and {varied[i + 1]} hold identical shots, so one is a copy or "
            "a replay of the other; keep each setting once, and give each job a seed of its own"
        )
    offsets = record.offsets[: _NUM_SETTINGS + 1]
    # A sampler that inverts the distribution decides the qubit at one end first.
    for qubit in {0, record.num_qubits - 1}:
        bits = kernels.gather(record.words[: offsets[-1]], np.array([qubit])).view(np.int64)
        if _follows_one_stream(bits, offsets) or _scatters_too_little(bits, offsets):
            raise InputError(
                f"the shots of qubit {qubit} are replayed from one setting to the next, or a table "
                "has a column for each setting; transpose such a table, and give a sampler a numpy "
                "Generator as its seed, since an integer restarts for each setting"
            )


def check_copies(record: Record, labels: np.ndarray) -> None:
    """Refuse a record whose repeated settings, which share a label, share their shots too."""
    order = np.argsort(labels, kind="stable")
    hashes, changes = (a[order] for a in kernels.shot_hashes(record.words, record.offsets))
    # A setting with one certain outcome repeats itself honestly.
    same = (hashes[1:] == hashes[:-1])[(np.diff(labels[order]) == 0) & (changes[1:] > 0)]
    # Even on one qubit, four shots come out the same in only about half of the settings.
    if record.shots.min() >= 4 and excess(same.sum(), len(same), 0.6) > SURPRISE:
        raise InputError(
            "the record repeats its settings with identical shots; keep each setting once, and "
            "give each job a seed of its own"
        )


def check_independent(a: Record, b: Record, mask: int) -> None:
    """Refuse two records of the same settings whose shots came from one seed."""
    same = np.array_equal(a.words, b.words)
    masks = {mask, (1 << a.num_qubits) - 1}
    if same or any(_agreement(a, b, qubits_of(mask)[-64:]) > 5 for mask in masks):
        raise InputError(
            f"the two records hold {'identical' if same else 'replayed'} shots, which inflate an "
            "overlap; take each record's shots with a seed of its own"
        )


def _follows_one_stream(bits: np.ndarray, offsets: np.ndarray) -> bool:
    """Whether a shot's place in its setting predicts it, more abruptly than drift or sorting do."""
    places = np.arange(min(np.diff(offsets).min(), _NUM_SHOTS))
    steps = np.diff(bits[offsets[:-1, None] + places].mean(axis=0))
    return np.mean(abs(steps) > max(0.25, 2.5 / np.sqrt(len(offsets) - 1))) > 0.25


def _scatters_too_little(bits: np.ndarray, offsets: np.ndarray) -> bool:
    """Whether the settings differ by less than shot noise alone, which counts still show."""
    shots = np.diff(offsets)
    shares = np.add.reduceat(bits, offsets[:-1]) / shots
    mean = np.average(shares, weights=shots)
    # Exact frequencies of an unpolarised qubit do not scatter either, and they add no bias.
    if len(shots) < 16 or not 0.5 / shots.min() < abs(mean - 0.5) < 0.25:
        return False
    ratio = shots @ (shares - mean) ** 2 / (mean * (1 - mean) * (len(shots) - 1)) + 1e-12
    # Chernoff's exponent for the lower tail of a chi-square.
    return bool(ratio < 0.5 and (len(shots) - 1) / 2 * (ratio - 1 - np.log(ratio)) > 20)


def _agreement(a: Record, b: Record, qubits: Sequence[int]) -> float:
    """By how many standard deviations the histograms lie closer than independent ones can."""
    count = min(len(a), _NUM_SETTINGS)
    tables = []
    for record in (a, b):
        outcomes = kernels.gather(record.words[: record.offsets[count]], np.array(qubits))
        cells = outcomes * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(58)
        tables.append(kernels.frequencies(cells, record.offsets[: count + 1], 64))
    (p, q), m, n = tables, a.shots[:count], b.shots[:count]
    # The squared distance, less what it would be if the pooled shots were dealt out at random.
    pooled = (m * p + n * q) / (m + n)
    squares, cubes = (pooled**2).sum(axis=0), (pooled**3).sum(axis=0)
    excess = ((p - q) ** 2).sum(axis=0) / (1 / m + 1 / n) - (1 - squares) * (m + n) / (m + n - 1)
    variance = 2 * (squares - 2 * cubes + squares**2)
    return -excess.sum() / np.sqrt(variance.sum() + 1e-9)
