"""Shots that no randomized measurement can give, and the likely cause."""

from typing import NamedTuple

import numpy as np

from qmlcp.estimators import kernels
from qmlcp.estimators.checks.randomness import SURPRISE, excess
from qmlcp.records import LocalSettings, Record, arrays

# The faults are gross, so a part of the record shows them.
_NUM_SHOTS, _NUM_ROWS, _NUM_COLUMNS = 2048, 96, 512

# A Bloch vector's squared length is at most 1, and a stuck qubit's reads 3. The limit lies
# between them, so that a lopsided readout is no fault.
_LONGEST = 1.5


class Fault(NamedTuple):
    """Why estimates on the qubits of ``mask`` cannot be trusted. A mask of -1 is all of them."""

    mask: int
    cause: str


def find_faults(record: Record) -> list[Fault]:
    """Stuck qubits, rows padded with zeros, and a table with a column for each setting."""
    faults = _stuck_qubits(record)
    if _padded(record):
        cause = (
            "the settings end in shots of all zeros far more often than chance allows, as if short "
            "rows had been padded; leave those cells empty"
        )
        faults.append(Fault(-1, cause))
    elif _transposed(record):
        cause = (
            "a shot's column predicts it, as in a table with a column for each setting; transpose "
            "it to a row for each setting, or, if a simulator replayed one seed, give it new ones"
        )
        faults.append(Fault(-1, cause))
    return faults


def keeps_shot_order(record: Record) -> bool:
    """Whether the shots of a setting can be in the order of time. Counts come sorted or grouped."""
    rows = [record.words[record.offsets[i] : record.offsets[i + 1]] for i in _rows(record)[:32]]
    bits = [arrays.unpack(row, record.num_qubits) for row in rows]
    changes = [np.count_nonzero(np.diff(each[:, [0, -1]], axis=0), axis=0) for each in bits]
    if (np.max(changes, axis=0) <= 1).any() or _mostly_rises(bits):
        return False
    runs = sum(1 + np.count_nonzero(np.diff(row, axis=0).any(axis=1)) for row in rows)
    distinct = sum(len(np.unique(row, axis=0)) for row in rows)
    return bool(runs > distinct) or distinct == sum(map(len, rows))


def sampled_spins(record: Record) -> tuple[np.ndarray, np.ndarray]:
    """The places of some shots from all over the record, and their spins (shots, qubits)."""
    shots = np.arange(0, record.total_shots, -(-record.total_shots // _NUM_SHOTS) | 1)
    return shots, 1 - 2 * arrays.unpack(record.words[shots], record.num_qubits).view(np.int8)


def _mostly_rises(bits: list[np.ndarray]) -> bool:
    """Moore and Wallis's difference-sign test, in either bit order.

    Sorted shots still rise in most steps once their leading qubits are dropped. Shots in the order
    of time fall as often, even if the device drifts.
    """
    weights = 0.5 ** np.arange(bits[0].shape[1])
    orders = np.column_stack([weights, weights[::-1]])
    signs = np.sign(np.vstack([np.diff(each[:_NUM_COLUMNS] @ orders, axis=0) for each in bits]))
    steps = np.count_nonzero(signs, axis=0)
    return bool((signs.sum(axis=0) > np.maximum(steps / 5, 4 * steps**0.5)).any())


def _rows(record: Record) -> np.ndarray:
    return np.arange(0, len(record), -(-len(record) // _NUM_ROWS))


def _stuck_qubits(record: Record) -> list[Fault]:
    shots, spins = sampled_spins(record)
    means = np.ones(len(spins), np.float32) @ spins / len(spins)
    stuck = np.zeros(record.num_qubits, bool)
    if isinstance(record.settings, LocalSettings) and record.settings.codes is not None:
        letters = record.settings.codes[np.searchsorted(record.offsets, shots, "right") - 1] % 3
        length = np.zeros(record.num_qubits)
        for letter in range(3):
            chosen = letters == letter
            count = np.maximum(chosen.sum(axis=0), 1)
            total = abs((spins * chosen).sum(axis=0))
            # The lower end of Wilson's interval for the mean spin, at three standard errors.
            least = (total - 3 * np.sqrt(count - total**2 / count + 9)) / (count + 9)
            length += np.maximum(least, 0) ** 2
        stuck = length > _LONGEST
    elif len(shots) >= 100:
        # Over random settings, a qubit's squared mean spin averages a third of that length.
        count = min(len(record), len(shots))
        stuck = excess(count * means.astype(float) ** 2, count, _LONGEST / 3) > SURPRISE
    return [
        Fault(
            1 << q,
            f"qubit {q} reads {int(means[q] < 0)} in {(1 + abs(means[q])) / 2:.0%} of the shots, "
            "whatever the setting, which no state does; it is stuck, or its rotations were not "
            "applied",
        )
        for q in np.flatnonzero(stuck).tolist()
    ]


def _padded(record: Record) -> bool:
    last = ~record.words[record.offsets[1:] - 1].any(axis=1)
    if record.shots.max() < 8 or not last.any():
        return False
    zero = ~record.words.any(axis=1) if record.words.shape[1] > 1 else record.words[:, 0] == 0
    shares = np.add.reduceat(zero, record.offsets[:-1], dtype=np.int32) / record.shots
    often = excess(last.sum(), len(record), min(shares.mean(), 1 - 1e-9))
    if often <= SURPRISE and not np.any(last & np.take(zero, record.offsets[1:] - 2)):
        return False
    # A few long runs of zeros are as telling as many short ones.
    others = np.r_[-1, np.flatnonzero(~zero)]
    ends = record.offsets[1:][last]
    runs = np.minimum(ends - 1 - others[np.searchsorted(others, ends) - 1], record.shots[last])
    longest = np.max(-runs * np.log(shares[last])) - np.log(len(record))
    return bool(max(often, longest) > SURPRISE) and keeps_shot_order(record)


def _transposed(record: Record) -> bool:
    rows, width = _rows(record), min(int(record.shots.min()), _NUM_COLUMNS)
    if width < 16 or len(rows) < 8:
        return False
    table = record.words[record.offsets[rows, None] + np.arange(width), 0]
    agreement = kernels.likeness(table)
    error = agreement.std(axis=0, ddof=1) / np.sqrt(len(agreement))
    # Student's t has long tails where the columns are few.
    sigmas = 6 + 64 / len(agreement)
    return bool((agreement.mean(axis=0) > sigmas * error + 1).any()) and keeps_shot_order(record)
