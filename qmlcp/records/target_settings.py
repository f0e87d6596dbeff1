"""Settings that were drawn for one target, each to measure one of its Pauli strings."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from qmlcp.errors import InputError
from qmlcp.records.arrays import numeric_array, read_only, small_integers
from qmlcp.records.settings import LocalSettings, Seed, Settings, chosen_rows


class StringDistribution(NamedTuple):
    """What an estimate needs to know of the chances |<P>| / (2^N norm) of the strings P.

    Attributes:
        norm: the sum of |<P>| / 2^N over all strings but the identity.
        mean_weight: the mean number of qubits on which a string acts, or 0 if that is not known.
        variance: the most that a fidelity's variance gains because the chances were sampled.
    """

    norm: float
    mean_weight: float = 0.0
    variance: float = 0.0


class TargetSettings(LocalSettings):
    """Settings for direct fidelity estimation, drawn independently by ``schedule(target)``.

    They are not ``drawn`` in the sense of random settings: for any other purpose they are chosen.

    Attributes:
        supports: (settings, qubits), the qubits whose product of spins is the setting's string.
        values: (settings,), the mean of that product in the target.
    """

    def __init__(
        self,
        local: LocalSettings,
        supports: np.ndarray,
        values: np.ndarray,
        distribution: StringDistribution,
    ) -> None:
        super().__init__(local._unitaries, local.codes, chosen=True)
        self.supports, self.values = read_only(supports), read_only(values)
        self.distribution = distribution

    @classmethod
    def restored(cls, stored: Mapping[str, np.ndarray]) -> TargetSettings:
        local = LocalSettings.restored(stored)
        supports, values, numbers = (
            numeric_array(stored[f"target_{name}"], f"the target's {name}")
            for name in ("supports", "values", "distribution")
        )
        shapes = supports.shape, values.shape, numbers.shape
        real = "c" not in (values.dtype.kind, numbers.dtype.kind)
        if not (
            real
            and shapes == (local.shape, local.shape[:1], (3,))
            and ((abs(values) > 0) & (abs(values) < 1.001)).all()
            and ((numbers >= 0) & (numbers < np.inf)).all()
            and numbers[0] > 0
        ):
            raise InputError("the settings are damaged: their target's strings do not fit them")
        supports = small_integers(supports, 1, "the target's supports must be 0 or 1").view(bool)
        return cls(local, supports, values.astype(float), StringDistribution(*map(float, numbers)))

    @property
    def stored(self) -> dict[str, np.ndarray]:
        return super().stored | {
            "target_supports": self.supports.view(np.uint8),
            "target_values": self.values,
            "target_distribution": np.array(self.distribution),
        }

    @property
    def origin(self) -> str:
        return "target"

    def calibration(self, num_settings: int, seed: Seed) -> Settings:
        """Z with random flips, so that every shot tells of every qubit's readout."""
        flipped = np.random.default_rng(seed).random((num_settings, self.shape[1], 1, 1)) < 0.5
        return Settings.from_unitaries(np.where(flipped, np.eye(2)[::-1], np.eye(2)))

    def __getitem__(self, index: int | slice | np.ndarray | tuple) -> LocalSettings:  # type: ignore[override]
        """A stretch of the settings is still a draw for the target, and no other choice is."""
        local = super().__getitem__(index)
        if isinstance(index, tuple):
            return local
        rows = chosen_rows(self, index)[0]
        if (np.diff(rows) != 1).any():
            return local
        return TargetSettings(local, self.supports[rows], self.values[rows], self.distribution)
