"""The compiled loop of ``pinning.Annealer``."""

import numpy as np

from qmlcp.jit import njit


@njit(cache=True)
def anneal(
    worth: np.ndarray,
    picks: np.ndarray,
    thresholds: np.ndarray,
    support_starts: np.ndarray,
    support_qubits: np.ndarray,
    qubit_starts: np.ndarray,
    qubit_supports: np.ndarray,
    move_starts: np.ndarray,
    move_qubits: np.ndarray,
    move_labels: np.ndarray,
) -> np.ndarray:
    """The label of each qubit's block, after trying the moves ``picks`` from no blocks at all.

    The score sums ``worth`` times the number of strings measured on each support. A move is kept
    if it raises the score by more than its threshold.
    """
    labels = np.arange(len(qubit_starts) - 1)
    sizes = np.zeros(move_labels[-1] + 1, np.int64)
    counts, former = np.zeros_like(sizes), np.zeros_like(labels)
    sizes[: len(labels)] = 1
    scores, trial = worth.copy(), worth.copy()
    visited, changed = np.full(len(worth), -1), np.zeros(len(worth), np.int64)
    left = np.full(len(sizes), -1)
    for step, move in enumerate(picks):
        entries = range(move_starts[move], move_starts[move + 1])
        for entry in entries:
            qubit, label = move_qubits[entry], move_labels[entry]
            former[qubit], left[labels[qubit]], left[label] = labels[qubit], step, step
            sizes[labels[qubit]] -= 1
            sizes[label] += 1
            labels[qubit] = label
        gain, num_changed = 0.0, 0
        for qubit in range(len(labels)):
            if left[labels[qubit]] != step:
                continue
            for support in qubit_supports[qubit_starts[qubit] : qubit_starts[qubit + 1]]:
                if visited[support] != step:
                    qubits = support_qubits[support_starts[support] : support_starts[support + 1]]
                    trial[support] = worth[support] * _strings(qubits, labels, sizes, counts)
                    gain += trial[support] - scores[support]
                    visited[support], changed[num_changed] = step, support
                    num_changed += 1
        if gain > thresholds[step]:
            for support in changed[:num_changed]:
                scores[support] = trial[support]
            continue
        for entry in entries:
            qubit = move_qubits[entry]
            sizes[labels[qubit]] -= 1
            sizes[former[qubit]] += 1
            labels[qubit] = former[qubit]
    return labels


@njit(cache=True, inline="always")
def _strings(
    qubits: np.ndarray, labels: np.ndarray, sizes: np.ndarray, counts: np.ndarray
) -> float:
    """The product of ``circuits.ghz_strings`` over the blocks. ``counts`` is left all zero."""
    for qubit in qubits:
        counts[labels[qubit]] += 1
    product = 1.0
    for qubit in qubits:
        count, counts[labels[qubit]] = counts[labels[qubit]], 0
        whole = 2.0 ** (count - 1) if count == sizes[labels[qubit]] else 0.0
        product *= whole + 1 - count % 2
    return product
