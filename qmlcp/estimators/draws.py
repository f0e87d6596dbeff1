"""The one check of a record's settings, and the independent draws that its errors resample."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from qmlcp.errors import InputError
from qmlcp.estimators.kernels import row_hashes, shot_hashes
from qmlcp.estimators.replays import check_fresh
from qmlcp.estimators.spread import Sample, split
from qmlcp.records import Record, Settings

NUM_BATCHES = 64

# Random settings fail a test of their randomness with a chance below exp(-16), or 1e-7.
_SURPRISE = 16


@dataclass(frozen=True)
class Draws:
    """A record that is fit for the estimators, with any repeated settings merged.

    Attributes:
        record: the shots.
        pauli: whether every axis is X, Y or Z, up to its sign.
        complete: whether the settings are all 3^N Pauli bases, once each.
    """

    record: Record
    pauli: bool = False
    complete: bool = False

    @property
    def by_shots(self) -> bool:
        """Whether errors resample shots: the settings of a complete set are not random."""
        return self.complete and bool(self.record.shots.min() >= 4)

    def select(self, index: np.ndarray) -> Draws:
        """Only the settings where ``index`` is true."""
        return self if index.all() else replace(self, record=self.record[index], complete=False)

    def batches(self, most: int = NUM_BATCHES) -> list[Record]:
        """Independent parts of the record, each of which gives an unbiased estimate."""
        record = self.record
        if not self.by_shots:
            return [record[part] for part in split(len(record), min(most, len(record)))]
        return split_shots(record, min(most, int(record.shots.min())))

    def mean(self, rows: Callable[[Record], np.ndarray], most: int | None = None) -> Sample:
        """The mean of ``rows(record)``, (settings, values), with errors from ``most`` batches.

        Without ``most``, each random setting is a batch of its own.
        """
        table = rows(self.record)
        if self.by_shots:
            means = [rows(batch).mean(axis=0) for batch in self.batches(most or NUM_BATCHES)]
        elif most:
            means = [table[part].mean(axis=0) for part in split(len(table), min(most, len(table)))]
        else:
            return Sample.of_mean(table)
        return Sample.of_mean(np.array(means), table.mean(axis=0))


def checked(record: Record, qubits: Sequence[int], purpose: str | None = None) -> Draws:
    """Refuse settings that are not locally random on ``qubits``.

    ``purpose`` names a quantity that cannot be estimated without the unitaries.
    """
    require_record(record).require_local(purpose or "this estimate")
    check_fresh(record)
    settings = record.settings
    if settings is None:
        if purpose is not None:
            raise InputError(
                f"{purpose} needs the unitaries or Pauli bases of the settings, and this record "
                "has none; load it together with its settings"
            )
        return Draws(record, pauli=record.provenance.get("ensemble") == "pauli")
    merged, complete = _merge_repeats(record, settings)
    if complete:
        return Draws(merged, pauli=True, complete=True)
    rows = np.arange(len(merged))
    if len(rows) > 1024:
        rows = np.random.default_rng(0).choice(len(rows), 1024, replace=False)
    sample = axes_of(merged, qubits, rows)
    _check_random(sample, qubits)
    return Draws(merged, pauli=bool((sample**2).max(initial=0, axis=-1).min(initial=1) > 0.999))


def check_hits(hits: np.ndarray, weights: np.ndarray, num_settings: int) -> None:
    """Refuse Pauli settings that were chosen for the strings, as derandomized ones are."""
    chances = 3.0 ** -np.minimum(weights, 30)
    surprises = _surprise(hits, num_settings, chances)
    if surprises.max(initial=0) > _SURPRISE + np.log(2 * len(hits) + 1):
        worst = surprises.argmax()
        raise InputError(
            f"the settings are not random: {hits[worst]:,.0f} of {num_settings:,} measure a string "
            f"of weight {weights[worst]}, where chance gives {num_settings * chances[worst]:.3g}; "
            "classical shadows need each basis drawn evenly from X, Y and Z"
        )


def require_record(record: Record) -> Record:
    """Return ``record``, refusing anything else."""
    if not isinstance(record, Record):
        raise InputError(
            f"expected a Record, got {type(record).__name__}; build one with Record(bits) or "
            "read one with load(path)"
        )
    return record


def axes_of(
    record: Record, qubits: Sequence[int], rows: slice | np.ndarray = slice(None)
) -> np.ndarray:
    """(settings, qubits, 3): the measurement axes of a checked record that has its settings."""
    assert record.settings is not None
    if record.bases is None:
        return record.settings.axes[rows].take(qubits, axis=1)
    return np.eye(3).take(record.bases[rows].take(qubits, axis=1), axis=0)


def split_shots(record: Record, number: int) -> list[Record]:
    """Deal the shots of each setting into ``number`` records, at random: they may be sorted."""
    settings = np.repeat(np.arange(len(record)), record.shots)
    shuffled = np.argsort(settings + np.random.default_rng(0).random(len(settings)) / 2)
    return [
        Record.from_words(
            record.words[shuffled[start::number]],
            np.bincount(settings[start::number]),
            record.num_qubits,
            record.settings,
        )
        for start in range(number)
    ]


def _merge_repeats(record: Record, settings: Settings) -> tuple[Record, bool]:
    """Join the copies of a setting where chance cannot explain them, or the set is complete."""
    count = len(record)
    rows = np.ascontiguousarray(settings.axes if settings.bases is None else settings.bases)
    rows = rows.view(np.uint8).reshape(count, -1)
    multipliers = np.random.default_rng(0).integers(2**64, size=rows.shape[1], dtype=np.uint64)
    keys = row_hashes(rows, multipliers)
    ordered = np.sort(keys)
    copies = np.diff(np.flatnonzero(np.r_[True, ordered[1:] != ordered[:-1], True]))
    every_basis = settings.bases is not None and len(copies) == 3**record.num_qubits
    complete = every_basis and bool(copies.min() == copies.max())
    twins, pairs = (copies * (copies - 1)).sum() / 2, count * (count - 1) / 2
    # So few copies change an error by under 5%.
    if twins < 0.05 * count:
        return record, complete
    # Each qubit draws from at least as many axes as the first is seen to.
    choices = 3 if settings.bases is not None else len(np.unique(settings.axes[:, 0], axis=0))
    chance = max(max(choices, 3.0) ** -record.num_qubits, 1e-50)
    follows = keys[1:] == keys[:-1]
    if complete or (twins > 1.5 * chance * pairs and _surprise(twins, pairs, chance) > _SURPRISE):
        _, first, labels = np.unique(keys, return_index=True, return_inverse=True)
        labels, complete = first[labels], every_basis
    elif follows.mean() > chance and _surprise(follows.sum(), count - 1, chance) > _SURPRISE:
        labels = np.r_[0, np.cumsum(~follows)]
        complete = every_basis and labels[-1] + 1 == len(copies)
    else:
        return record, False
    order = np.argsort(labels, kind="stable")
    starts = np.flatnonzero(np.diff(labels[order], prepend=-1))
    _check_copies(record, order, starts)
    shots = np.add.reduceat(record.shots[order], starts)
    kept = settings[order[starts]]
    return Record.from_words(record[order].words, shots, record.num_qubits, kept), bool(complete)


def _check_copies(record: Record, order: np.ndarray, starts: np.ndarray) -> None:
    """Copies of a setting, next to each other in ``order``, must not share their shots too."""
    hashes = shot_hashes(record.words, record.offsets)[0][order]
    same = np.delete(hashes[1:] == hashes[:-1], starts[1:] - 1)
    # Even on one qubit, four shots come out the same in only about half of the settings.
    likely = 0.6
    often = record.shots.min() >= 4 and same.mean() > likely
    if often and _surprise(same.sum(), len(same), likely) > _SURPRISE:
        raise InputError(
            "the record repeats its settings with identical shots; keep each setting once, and "
            "give each job a seed of its own"
        )


def _check_random(axes: np.ndarray, qubits: Sequence[int]) -> None:
    """The estimators need E (n . m)^2 = 1/3, for a fixed axis m and for another qubit's."""
    count, width = axes.shape[:2]
    x, y, z = axes.T
    products = np.concatenate([x * x, y * y, z * z, 2**0.5 * x * y, 2**0.5 * y * z], axis=1)
    products = np.concatenate([products, 2**0.5 * z * x], axis=1)
    along = products.reshape(width, 6, count)[:, :3].sum(axis=-1)
    aligned = products @ products.T
    np.fill_diagonal(aligned, count / 3)
    limit = _SURPRISE + 2 * np.log(width + 3)
    single, pooled = _surprise(along, count, 1 / 3), _surprise(along.sum(0), count * width, 1 / 3)
    paired = _surprise(aligned, count, 1 / 3)
    chain = _surprise(np.trace(aligned, 1), count * (width - 1), 1 / 3) if width > 1 else 0
    if max(single.max(initial=0), pooled.max()) > limit:
        qubit, axis = divmod(int(single.argmax()), 3)
        fault = (
            f"qubit {qubits[qubit]} is measured along {'XYZ'[axis]} with weight "
            f"{along[qubit, axis] / count:.0%} instead of 33%"
        )
    elif max(paired.max(initial=0), chain) > limit:
        first, second = divmod(int(paired.argmax()), width)
        fault = f"the axes of qubits {qubits[first]} and {qubits[second]} depend on each other"
    else:
        return
    raise InputError(
        f"the settings are not random: {fault}; draw each qubit's unitary on its own, from the "
        "Haar measure or from X, Y and Z, or measure all 3^N Pauli bases"
    )


def _surprise(total: np.ndarray | float, count: float, mean: np.ndarray | float) -> np.ndarray:
    """Chernoff's exponent for a sum of ``count`` values between 0 and 1 with the given mean."""
    share = np.clip(total / max(count, 1), 1e-15, 1 - 1e-15)
    return count * (share * np.log(share / mean) + (1 - share) * np.log((1 - share) / (1 - mean)))
