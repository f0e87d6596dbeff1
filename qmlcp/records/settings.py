"""Measurement settings: the one-qubit unitaries applied before measuring Z."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np

from qmlcp.errors import InputError, positive_integer
from qmlcp.files import check_size
from qmlcp.records.arrays import numeric_array, read_only, small_integers

Seed = int | np.random.Generator | None

PAULIS = read_only(
    np.array([[[1, 0], [0, 1]], [[0, 1], [1, 0]], [[0, -1j], [1j, 0]], [[1, 0], [0, -1]]])
)
"""The matrices I, X, Y, Z."""

# H, H S^dagger and the identity turn X, Y and Z into Z.
_BASIS_CHANGES = np.array([[[1, 1], [1, -1]], [[1, -1j], [1, 1j]], np.sqrt(2) * np.eye(2)])
_BASIS_CHANGES /= np.sqrt(2)

# Admits matrices stored in single precision or printed to six digits.
_TOLERANCE = 1e-5


class Settings:
    """For each setting and qubit, the unitary U of P(s) = <s| U rho U^dagger |s>.

    Build one with ``from_unitaries``, ``from_bases`` or ``draw``.

    Attributes:
        bases: (settings, qubits) of 0, 1, 2 for X, Y, Z, or None unless every unitary
            measures one of those.
    """

    def __init__(self, unitaries: np.ndarray | None, bases: np.ndarray | None) -> None:
        self._unitaries = None if unitaries is None else read_only(unitaries)
        self.bases = None if bases is None else read_only(bases)

    @classmethod
    def from_unitaries(cls, unitaries: Any) -> Settings:
        """Settings from an array shaped (settings, qubits, 2, 2)."""
        matrices = numeric_array(unitaries, "unitaries").astype(complex, order="C")
        if matrices.ndim != 4 or matrices.shape[2:] != (2, 2) or not matrices.size:
            raise InputError(
                f"unitaries must have shape (settings, qubits, 2, 2), got {matrices.shape}"
            )
        a, b, c, d = np.moveaxis(matrices.reshape(*matrices.shape[:2], 4), -1, 0)
        with np.errstate(invalid="ignore", over="ignore"):
            defect = np.maximum(
                abs(abs(a) ** 2 + abs(c) ** 2 - 1), abs(abs(b) ** 2 + abs(d) ** 2 - 1)
            )
            defect = np.maximum(defect, abs(a.conj() * b + c.conj() * d))
        if not (defect <= _TOLERANCE).all():
            setting, qubit = np.argwhere(~(defect <= _TOLERANCE))[0]
            raise InputError(
                f"the matrix of setting {setting}, qubit {qubit} is not unitary: U^dagger U is "
                f"{defect[setting, qubit]:.2g} away from the identity (allowed: {_TOLERANCE:g})"
            )
        axes = _axes(matrices)
        bases = axes.argmax(axis=-1).astype(np.uint8)
        return cls(matrices, bases if abs(axes - np.eye(3)[bases]).max() <= _TOLERANCE else None)

    @classmethod
    def from_bases(cls, bases: Any) -> Settings:
        """Pauli settings from an array shaped (settings, qubits) of 0, 1, 2 or of X, Y, Z."""
        array = numeric_array(_basis_codes(bases), "bases")
        if array.ndim != 2 or not array.size:
            raise InputError(f"bases must have shape (settings, qubits), got {array.shape}")
        return cls(None, small_integers(array, 2, "bases must be 0, 1 or 2 for X, Y or Z"))

    @classmethod
    def draw(cls, ensemble: str, num_settings: int, num_qubits: int, seed: Seed = None) -> Settings:
        """Draw independent settings from "cue" (Haar) or "pauli" (X, Y or Z) on each qubit."""
        shape = (
            positive_integer(num_settings, "num_settings"),
            positive_integer(num_qubits, "num_qubits"),
        )
        rng = np.random.default_rng(seed)
        if ensemble == "pauli":
            check_size(shape[0] * shape[1], "the settings")
            return cls(None, rng.integers(3, size=shape, dtype=np.uint8))
        if ensemble != "cue":
            raise InputError(
                "ensemble must be 'cue', 'pauli' or a Record, or for measuring a circuit a "
                f"ShadowDesign, got {ensemble!r:.60}"
            )
        check_size(64 * shape[0] * shape[1], "the settings")
        # SU(2) is the unit sphere in four dimensions, and its Haar measure is the uniform one.
        point = rng.standard_normal((*shape, 4))
        point /= np.linalg.norm(point, axis=-1, keepdims=True)
        a, b = np.moveaxis(point.view(complex), -1, 0)
        return cls(np.stack([a, b, -b.conj(), a.conj()], axis=-1).reshape(*shape, 2, 2), None)

    @property
    def stored(self) -> dict[str, np.ndarray]:
        """The array these settings were built from, under the name "unitaries" or "bases"."""
        if self._unitaries is not None:
            return {"unitaries": self._unitaries}
        assert self.bases is not None
        return {"bases": self.bases}

    @property
    def shape(self) -> tuple[int, int]:
        """(settings, qubits)."""
        (array,) = self.stored.values()
        return array.shape[0], array.shape[1]

    @property
    def ensemble(self) -> str:
        """The name of the ensemble: "pauli" or "cue"."""
        return "cue" if self.bases is None else "pauli"

    @cached_property
    def unitaries(self) -> np.ndarray:
        """(settings, qubits, 2, 2). Pauli settings build this on demand, at 64 bytes a basis."""
        if self._unitaries is not None:
            return self._unitaries
        return read_only(_BASIS_CHANGES[self.bases])

    @cached_property
    def axes(self) -> np.ndarray:
        """(settings, qubits, 3): the unit vector n with U^dagger Z U = n . sigma. Bit 0 is +n."""
        return read_only(_axes(self.unitaries) if self.bases is None else np.eye(3)[self.bases])

    def matches(self, other: Settings) -> bool:
        """Whether both measure along the same axes, in the same order."""
        if self.bases is not None and other.bases is not None:
            return np.array_equal(self.bases, other.bases)
        return self.shape == other.shape and abs(self.axes - other.axes).max() <= 10 * _TOLERANCE

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, index: Any) -> Settings:
        """Select settings with a slice or an index array, and qubits with a second one."""
        if isinstance(index, int | np.integer):
            index = [index]
        return Settings(*(None if a is None else a[index] for a in (self._unitaries, self.bases)))


def _basis_codes(bases: Any) -> Any:
    """Replace the letters X, Y, Z by 0, 1, 2, and leave anything else to the checks."""
    try:
        array = np.asarray(bases)
    except ValueError:
        return bases
    if array.dtype.kind != "U":
        return array
    codes = np.select([(array == b) | (array == b.lower()) for b in "XYZ"], [0, 1, 2], -1)
    if (codes < 0).any():
        raise InputError(
            "bases must hold one letter X, Y or Z per qubit, qubit 0 first, as in "
            f"[['X', 'Z'], ['Y', 'Y']]; got {str(array[codes < 0][0])!r:.40}"
        )
    return codes


def _axes(unitaries: np.ndarray) -> np.ndarray:
    up, down = unitaries[..., 0, 0], unitaries[..., 0, 1]
    coherence = 2 * up * down.conj()
    return np.stack([coherence.real, coherence.imag, abs(up) ** 2 - abs(down) ** 2], axis=-1)
