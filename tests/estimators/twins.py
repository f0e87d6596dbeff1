"""Slow and obvious versions of the estimators, and the records that they are tried on."""

from itertools import permutations, product

import numpy as np
from qiskit.quantum_info import DensityMatrix, Pauli, partial_trace

from qmlcp.records import Record, Settings
from qmlcp.states.sampler import sample
from tests.states.twins import kron


def ghz(num_qubits):
    state = np.zeros(2**num_qubits)
    state[[0, -1]] = 0.5**0.5
    return state


def reduced(state, qubits):
    rho = DensityMatrix(state)
    rest = [q for q in range(rho.num_qubits) if q not in qubits]
    return (partial_trace(rho, rest) if rest else rho).data


def exact_overlap(a, b, qubits):
    return np.trace(reduced(a, qubits) @ reduced(b, qubits)).real


def all_bases(num_qubits):
    return Settings.from_bases(list(product(range(3), repeat=num_qubits)))


def measured(state, settings, num_shots, seed=0, *, ensemble="cue", flips=(0, 0)):
    """A record of given settings, or of so many random ones; ``flips`` misread 0 and 1."""
    rng, width = np.random.default_rng(seed), len(state).bit_length() - 1
    if isinstance(settings, int):
        settings = Settings.draw(ensemble, settings, width, rng)
    words = sample(np.asarray(state, complex), settings.axes, num_shots, rng)
    record = Record.from_words(words, [num_shots] * len(settings), width, settings)
    if flips == (0, 0):
        return record
    return Record(
        record.bits ^ (rng.random(record.bits.shape) < np.take(flips, record.bits)), settings
    )


def ragged(record, least, seed=0):
    """The same settings with unequal numbers of shots."""
    rng = np.random.default_rng(seed)
    return Record([b[: rng.integers(least, len(b) + 1)] for b in record.bits], record.settings)


def hamming_rows(a, b, qubits):
    """Each setting's 2^k mean (-2)^-D; without ``b``, over distinct shots of ``a``."""
    rows = []
    for x, y in zip(a.bits, (a if b is None else b).bits, strict=True):
        terms = (-0.5) ** (x[:, None, qubits] != y[None, :, qubits]).sum(axis=-1)
        rows.append(terms[~np.eye(len(x), dtype=bool)].mean() if b is None else terms.mean())
    return 2.0 ** len(qubits) * np.array(rows)


def shadows(record, qubits):
    """Each setting's mean over shots of the product of 3 U^dagger |s><s| U - 1."""

    def snapshot(unitaries, shot):
        rows = [unitaries[q, shot[q]] for q in qubits]
        return kron(3 * np.outer(row.conj(), row) - np.eye(2) for row in rows)

    settings = zip(record.unitaries, record.bits, strict=True)
    return np.array([np.mean([snapshot(u, shot) for shot in bits], axis=0) for u, bits in settings])


def pooled_state(record, qubits):
    """The matrix whose Pauli values are the means of the shots that measure them, or else 0."""
    qubits = list(qubits)
    spins = 1.0 - 2 * np.concatenate(list(record.bits))[:, qubits]
    bases = record.bases.repeat(record.shots, axis=0)[:, qubits]
    rho = 0
    for string in map(np.array, product(range(-1, 3), repeat=len(qubits))):
        hits = ((bases == string) | (string < 0)).all(axis=1)
        matrix = Pauli("".join("XYZI"[letter] for letter in string[::-1])).to_matrix()
        rho += matrix * spins[hits][:, string >= 0].prod(axis=1).sum() / max(hits.sum(), 1)
    return rho / 2 ** len(qubits)


def traces(matrices, operator):
    return np.einsum("iab,ba->i", matrices, operator).real


def over_distinct(function, items, count):
    """The mean of ``function`` over every choice of ``count`` distinct items."""
    return np.mean([function(*chosen) for chosen in permutations(items, count)])


def sem(rows):
    return np.std(rows, ddof=1, axis=0) / np.sqrt(len(rows))


def jackknife(statistic, rows):
    left_out = [statistic(np.delete(rows, i, axis=0)) for i in range(len(rows))]
    return np.sqrt((len(rows) - 1) * np.var(left_out))


def assert_covers(estimate, truth, *, error_below=np.inf):
    """For many values, or skewed ones: all the intervals together miss once in 10,000 runs."""
    low, high = estimate.interval(1 - 1e-4 / np.size(truth))
    assert np.all(low <= truth) and np.all(truth <= high), (estimate, truth)
    assert np.all(estimate.stderr < error_below), estimate


def assert_within(estimate, truth, sigmas=4, *, error_below=np.inf):
    assert np.all(abs(estimate.value - truth) <= sigmas * estimate.stderr), (estimate, truth)
    assert np.all(estimate.stderr < error_below), estimate
