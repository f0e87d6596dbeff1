"""Measurement settings: what is applied before measuring Z, and how it was chosen."""

from __future__ import annotations

import pkgutil
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from qmlcp.errors import InputError, positive_integer
from qmlcp.files import check_size
from qmlcp.records.arrays import numeric_array, pack, read_only, slices, small_integers
from qmlcp.records.pauli_strings import Strings

Seed = int | np.random.Generator | None

PAULIS = read_only(
    np.array([[[1, 0], [0, 1]], [[0, 1], [1, 0]], [[0, -1j], [1j, 0]], [[1, 0], [0, -1]]])
)
"""The matrices I, X, Y, Z."""

# H, H S^dagger and the identity turn X, Y and Z into Z.
_BASIS_CHANGES = np.array([[[1, 1], [1, -1]], [[1, -1j], [1, 1j]], np.sqrt(2) * np.eye(2)])
_BASIS_CHANGES /= np.sqrt(2)

AXIS_CHANGES = read_only(np.concatenate([_BASIS_CHANGES, _BASIS_CHANGES[:, ::-1]]))
"""The unitaries that measure X, Y, Z, -X, -Y and -Z."""

# Admits matrices stored in single precision or printed to six digits.
_TOLERANCE = 1e-5

POLAR_TOLERANCE = 1e-4
"""By how much an axis may miss a pole or the equator, in radians."""

# Chosen settings can look random. Their unitaries have this determinant, which is only a global
# phase, so that they are still known for what they are when they come back as a bare array.
_CHOSEN_MARK = np.exp(1j)

# The array by which a file shows each kind of settings, and the class that restores that kind.
_KINDS = {
    "target_supports": "qmlcp.records.target_settings:TargetSettings",
    "bases": "qmlcp.records.settings:LocalSettings",
    "unitaries": "qmlcp.records.settings:LocalSettings",
    "design": "qmlcp.design.shadow:DesignedSettings",
    "twirls": "qmlcp.design.observables.settings:ScheduledSettings",
}


class Readings(NamedTuple):
    """Where Clifford settings measure Pauli strings, sorted by setting and then by string.

    In setting ``settings[i]``, string ``strings[i]`` is ``signs[i]`` times the product of the
    spins in ``masks[i]``, which is packed like a shot.
    """

    settings: np.ndarray
    strings: np.ndarray
    masks: np.ndarray
    signs: np.ndarray


class Settings(ABC):
    """What each setting of a record applies before measuring Z, and how the settings were chosen.

    Build one with ``from_unitaries``, ``from_bases`` or ``draw``.

    Attributes:
        drawn: whether qmlcp itself drew these settings at random, in this order. Files keep that.
            Settings that are picked out or reordered lose it, as the choice may depend on them.
    """

    drawn = False

    @staticmethod
    def from_unitaries(unitaries: ArrayLike) -> LocalSettings:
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
        chosen = bool(abs(a * d - b * c - _CHOSEN_MARK).max() <= 10 * _TOLERANCE)
        return LocalSettings(matrices, _signed_letters(matrices), chosen=chosen)

    @staticmethod
    def from_bases(bases: ArrayLike) -> LocalSettings:
        """Pauli settings from an array shaped (settings, qubits) of 0, 1, 2 or of X, Y, Z."""
        array = numeric_array(_basis_codes(bases), "bases")
        if array.ndim != 2 or not array.size:
            raise InputError(f"bases must have shape (settings, qubits), got {array.shape}")
        return LocalSettings(
            None, small_integers(array, 2, "bases must be 0, 1 or 2 for X, Y or Z")
        )

    @staticmethod
    def draw(ensemble: str, num_settings: int, num_qubits: int, seed: Seed = None) -> LocalSettings:
        """Draw each qubit's axis from "cue" (Haar), "pauli" (X, Y, Z) or "clifford" (also -X, ...).

        >>> Settings.draw("pauli", 2, 3, seed=0).origin
        'pauli'
        """
        shape = (
            positive_integer(num_settings, "num_settings"),
            positive_integer(num_qubits, "num_qubits"),
        )
        if ensemble not in ("cue", "pauli", "clifford"):
            raise InputError(
                "ensemble must be 'cue', 'pauli', 'clifford' or a Record, or for measuring a "
                f"circuit 'target', a Schedule or a ShadowDesign, got {ensemble!r:.60}"
            )
        check_size(shape[0] * shape[1] * (1 if ensemble == "pauli" else 64), "the settings")
        rng = np.random.default_rng(seed)
        if ensemble == "pauli":
            return LocalSettings(None, rng.integers(3, size=shape, dtype=np.uint8), drawn=True)
        if ensemble == "clifford":
            codes = rng.integers(6, size=shape, dtype=np.uint8)
            return LocalSettings(AXIS_CHANGES[codes], codes, drawn=True)
        # SU(2) is the unit sphere in four dimensions, and its Haar measure is the uniform one.
        point = rng.standard_normal((*shape, 4))
        point /= np.linalg.norm(point, axis=-1, keepdims=True)
        a, b = np.moveaxis(point.view(complex), -1, 0)
        unitaries = np.stack([a, b, -b.conj(), a.conj()], axis=-1).reshape(*shape, 2, 2)
        return LocalSettings(unitaries, None, drawn=True)

    @classmethod
    @abstractmethod
    def restored(cls, stored: Mapping[str, np.ndarray]) -> Settings:
        """The inverse of ``stored``, for arrays that may be damaged."""

    @property
    @abstractmethod
    def stored(self) -> dict[str, np.ndarray]:
        """The arrays that a file keeps."""

    @property
    @abstractmethod
    def shape(self) -> tuple[int, int]:
        """(settings, qubits)."""

    @property
    @abstractmethod
    def ensemble(self) -> str:
        """The family to which the settings belong, however they were chosen from it."""

    @property
    def origin(self) -> str:
        """How the settings were chosen: the ensemble that they were drawn from, or "unknown"."""
        return self.ensemble if self.drawn else "unknown"

    @abstractmethod
    def chances(self, strings: Strings) -> np.ndarray | None:
        """The chance that a setting measures each string, which weights it and makes the setting
        the unit to resample. None if the settings are taken as they are, and shots are resampled.
        """

    @abstractmethod
    def readings(self, strings: Strings) -> Iterator[Readings]:
        """Where the settings measure the strings, for one block of settings after another."""

    @abstractmethod
    def __getitem__(self, index: int | slice | np.ndarray) -> Self: ...

    def matches(self, other: Settings) -> bool:
        """Whether both make the same measurements, in the same order."""
        theirs = other.stored
        return all(np.array_equal(a, theirs.get(name, ())) for name, a in self.stored.items())

    def drawn_like(self, other: Settings) -> bool:
        """Whether both belong to one family, so that either can calibrate the other."""
        return self.ensemble == other.ensemble

    @property
    def num_calibration_settings(self) -> int:
        """How many settings of ``calibration`` a run takes by default."""
        return -(-len(self) // 4)

    def calibration(self, num_settings: int, seed: Seed) -> Settings:
        """The settings in which to measure |0...0>, so as to correct a record of these."""
        return Settings.draw(self.ensemble, num_settings, self.shape[1], seed)

    @property
    def fingerprint(self) -> list[np.ndarray]:
        """The arrays that tell these measurements from any others."""
        return list(self.stored.values())

    def __len__(self) -> int:
        return self.shape[0]


class LocalSettings(Settings):
    """For each setting and qubit, the unitary U of P(s) = <s| U rho U^dagger |s>.

    Attributes:
        codes: (settings, qubits) of 0 to 5 for the axes X, Y, Z, -X, -Y, -Z, or None unless every
            unitary measures one of those.
        chosen: whether they are known not to be random, however random they look. Files keep
            that, and so do any selection and their ``unitaries``.
    """

    def __init__(
        self,
        unitaries: np.ndarray | None,
        codes: np.ndarray | None,
        *,
        drawn: bool = False,
        chosen: bool = False,
    ) -> None:
        self._unitaries = None if unitaries is None else read_only(unitaries)
        self.codes = None if codes is None else read_only(codes)
        self.drawn, self.chosen = drawn, chosen

    @classmethod
    def restored(cls, stored: Mapping[str, np.ndarray]) -> LocalSettings:
        if "bases" in stored:
            settings = cls.from_bases(stored["bases"])
        else:
            settings = cls.from_unitaries(stored["unitaries"])
        settings.drawn = np.array_equal(stored.get("drawn", 0), [1])
        settings.chosen |= np.array_equal(stored.get("chosen", 0), [1])
        return settings

    @property
    def stored(self) -> dict[str, np.ndarray]:
        stored = {"bases" if self._unitaries is None else "unitaries": self._array}
        flags = {"drawn": self.drawn, "chosen": self.chosen}
        return stored | {name: np.ones(1, np.uint8) for name, flag in flags.items() if flag}

    @property
    def _array(self) -> np.ndarray:
        array = self.codes if self._unitaries is None else self._unitaries
        assert array is not None
        return array

    @property
    def fingerprint(self) -> list[np.ndarray]:
        return [self._array if self.codes is None else self.codes]

    @property
    def shape(self) -> tuple[int, int]:
        return self._array.shape[0], self._array.shape[1]

    @cached_property
    def bases(self) -> np.ndarray | None:
        """(settings, qubits) of 0, 1, 2 for X, Y, Z, or None unless each axis is one of those."""
        signed = self._unitaries is not None and self.codes is not None and self.codes.max() > 2
        return None if signed else self.codes

    @property
    def ensemble(self) -> str:
        """ "pauli" for X, Y and Z, "clifford" if they come with either sign, or else "cue"."""
        if self.codes is None:
            return "cue"
        return "clifford" if self.bases is None else "pauli"

    @property
    def origin(self) -> str:
        """As for any settings, "chosen", "complete" for all 3^N Pauli bases, or "parity"."""
        if self.chosen:
            return "chosen"
        if not self.drawn and self.rarest_basis(range(self.shape[1])):
            return "complete"
        # One qubit can be on the equator or a pole by a fair draw, but not all of them together.
        unknown = not self.drawn and self.codes is None and self.shape[1] > 1
        return "parity" if unknown and np.logical_or(*self.latitudes).all() else super().origin

    @cached_property
    def latitudes(self) -> tuple[np.ndarray, np.ndarray]:
        """Which settings have every axis along Z, and which have every axis on the equator."""
        x, y, z = np.moveaxis(self.axes, -1, 0)
        return (x * x + y * y < POLAR_TOLERANCE**2).all(1), (abs(z) < POLAR_TOLERANCE).all(1)

    @cached_property
    def unitaries(self) -> np.ndarray:
        """(settings, qubits, 2, 2). Pauli settings build this on demand, at 64 bytes a basis."""
        found = _BASIS_CHANGES[self.codes] if self._unitaries is None else self._unitaries
        if self.chosen:
            found = found * np.sqrt(_CHOSEN_MARK / np.linalg.det(found))[..., None, None]
        return read_only(found)

    @cached_property
    def axes(self) -> np.ndarray:
        """(settings, qubits, 3): the unit vector n with U^dagger Z U = n . sigma. Bit 0 is +n."""
        return read_only(_axes(self.unitaries) if self.codes is None else _CODE_AXES[self.codes])

    def axes_on(self, qubits: ArrayLike, rows: slice | np.ndarray = slice(None)) -> np.ndarray:
        """``axes`` of some qubits in some settings, without building the rest."""
        chosen = np.asarray(qubits, int)
        if self.codes is None:
            return self.axes[rows].take(chosen, axis=1)
        return _CODE_AXES.take(self.codes[rows].take(chosen, axis=1), axis=0)

    def rarest_basis(self, qubits: ArrayLike, shots: np.ndarray | None = None) -> int:
        """The fewest settings, or ``shots``, that any Pauli basis of ``qubits`` gets."""
        chosen = np.asarray(qubits, int)
        if self.codes is None or 3 ** len(chosen) > len(self):
            return 0
        numbers = self.codes[:, chosen] % 3 @ 3 ** np.arange(len(chosen))
        return int(np.bincount(numbers, shots, 3 ** len(chosen)).min())

    def mirrored(self) -> LocalSettings:
        """With the qubits in the opposite order."""
        arrays = (None if a is None else a[:, ::-1].copy() for a in (self._unitaries, self.codes))
        return LocalSettings(*arrays, drawn=self.drawn, chosen=self.chosen)

    def chances(self, strings: Strings) -> np.ndarray | None:
        return 1 / strings.rarities if self.codes is None else None

    def readings(self, strings: Strings) -> Iterator[Readings]:
        from qmlcp.records.kernels import pauli_readings

        assert self.codes is not None
        supports = pack(strings.supports(self.shape[1]))
        for block in slices(len(self), len(supports), 2**21):
            codes = np.ascontiguousarray(self.codes[block])
            settings, found, signs = pauli_readings(codes, strings.starts, strings.factors)
            yield Readings(block.start + settings, found, supports[found], signs)

    def matches(self, other: Settings) -> bool:
        if not isinstance(other, LocalSettings) or self.shape != other.shape:
            return False
        if self.codes is not None and other.codes is not None:
            return np.array_equal(self.codes, other.codes)
        return bool(abs(self.axes - other.axes).max() <= 10 * _TOLERANCE)

    def __getitem__(self, index: int | slice | np.ndarray | tuple) -> LocalSettings:
        """Select settings with a slice or an index array, and qubits with a second one."""
        rows, *columns = index if isinstance(index, tuple) else [index]
        rows, drawn = chosen_rows(self, rows)
        arrays = [None if a is None else a[rows] for a in (self._unitaries, self.codes)]
        for qubits in columns:
            arrays = [None if a is None else a[:, qubits] for a in arrays]
        return LocalSettings(*arrays, drawn=drawn and not columns, chosen=self.chosen)


_CODE_AXES = np.concatenate([np.eye(3), 0.0 - np.eye(3)])


def chosen_rows(settings: Settings, index: int | slice | np.ndarray) -> tuple[np.ndarray, bool]:
    """The rows that an index picks, and whether they still count as ``drawn``."""
    rows = np.atleast_1d(np.arange(len(settings))[index])
    return rows, settings.drawn and bool((np.diff(rows) == 1).all())


def settings_from_stored(members: Mapping[str, np.ndarray], prefix: str = "") -> Settings | None:
    """The settings whose ``stored`` arrays are among ``members``, named with ``prefix``."""
    stored = {n.removeprefix(prefix): a for n, a in members.items() if n.startswith(prefix)}
    for name, kind in _KINDS.items():
        if name in stored:
            return pkgutil.resolve_name(kind).restored(stored)
    return None


def _basis_codes(bases: ArrayLike) -> ArrayLike:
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


def _signed_letters(unitaries: np.ndarray) -> np.ndarray | None:
    # Haar settings show in the first already.
    if len(unitaries) > 1 and _signed_letters(unitaries[:1]) is None:
        return None
    axes = _axes(unitaries)
    codes = (axes @ _CODE_AXES.T).argmax(axis=-1).astype(np.uint8)
    return codes if abs(axes - _CODE_AXES[codes]).max() <= _TOLERANCE else None


def _axes(unitaries: np.ndarray) -> np.ndarray:
    up, down = unitaries[..., 0, 0], unitaries[..., 0, 1]
    coherence = 2 * up * down.conj()
    return np.stack([coherence.real, coherence.imag, abs(up) ** 2 - abs(down) ** 2], axis=-1)
