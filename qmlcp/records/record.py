"""Record: the shots of a randomized measurement, with their settings and provenance."""

from __future__ import annotations

import hashlib
import html
import json
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import TypedDict, TypeVar, Unpack

import numpy as np
from numpy.typing import ArrayLike

from qmlcp import files
from qmlcp.errors import InputError, positive_integer
from qmlcp.progress import task
from qmlcp.records import arrays, randommeas
from qmlcp.records.counts import Counts, expand_counts
from qmlcp.records.outcomes import RIGHT, in_qubit_order
from qmlcp.records.settings import LocalSettings, Settings, settings_from_stored
from qmlcp.wording import CHOSEN_SETTINGS

_FORMAT = "qmlcp.record"
_VERSION = 1

_Result = TypeVar("_Result")

Bits = ArrayLike | Iterable[ArrayLike]
SettingsLike = Settings | ArrayLike | None


class Details(TypedDict, total=False):
    """What a record may have besides its shots and settings."""

    provenance: Mapping[str, object] | None
    calibration: Record | None


class _Changes(Details, total=False):
    unitaries: SettingsLike


class Record:
    """The shots of a randomized measurement. Its arrays are read-only.

    Args:
        bits: 0s and 1s shaped (settings, shots, qubits), or a list with one (shots, qubits) array
            per setting when the shots differ. Column q is qubit q, and bit 0 is Z = +1.
        unitaries: (settings, qubits, 2, 2), the U of P(s) = <s| U rho U^dagger |s>, or a
            ``Settings``. Purities and overlaps need none.
        provenance: anything that JSON can hold about where the shots came from.
        calibration: a randomized measurement of |0...0> on the same qubits.

    Attributes:
        words: uint64 (total shots, words); qubit q is bit q % 64 of word q // 64.
        shots: (settings,), the number of shots in each setting.
        offsets: (settings + 1,); setting i owns ``words[offsets[i]:offsets[i + 1]]``.
        settings: the ``Settings``, or None when they were not recorded.
        file: the name of the file that ``load`` read it from, or None.

    >>> Record([[[0, 1], [1, 1]], [[0, 0]]])
    <Record: 2 qubits, 2 settings x 1 to 2 shots, no unitaries>
    """

    file: str | None = None

    def __init__(
        self,
        bits: Bits,
        unitaries: SettingsLike = None,
        *,
        provenance: Mapping[str, object] | None = None,
        calibration: Record | None = None,
    ) -> None:
        rows, shots = _rows_and_shots(bits)
        self._fill(arrays.pack(rows), shots, rows.shape[1], unitaries, provenance, calibration)

    @classmethod
    def from_words(
        cls,
        words: np.ndarray,
        shots: ArrayLike,
        num_qubits: int,
        unitaries: SettingsLike = None,
        **details: Unpack[Details],
    ) -> Record:
        """Build from shots packed as in ``words``, which the record takes over without a copy."""
        record = cls.__new__(cls)
        record._fill(words, shots, num_qubits, unitaries, **details)
        return record

    @classmethod
    def from_paulis(cls, bits: Bits, bases: ArrayLike, **details: Unpack[Details]) -> Record:
        """Build from Pauli settings: ``bases`` is (settings, qubits) of 0, 1, 2 or X, Y, Z.

        With one shot per setting, ``bits`` may be (settings, qubits) too, as in PennyLane.
        ``details`` are ``provenance`` and ``calibration``.
        """
        if arrays.depth(bits) == 2:
            bits = arrays.numeric_array(bits, "bits")[:, None]
        return cls(bits, Settings.from_bases(bases), **details)

    @classmethod
    def from_counts(
        cls,
        counts: Counts,
        *,
        unitaries: SettingsLike = None,
        bases: ArrayLike | None = None,
        num_qubits: int | None = None,
        bit_order: str = RIGHT,
        **details: Unpack[Details],
    ) -> Record:
        """Build from one Qiskit counts dictionary per setting; qubit 0 is the rightmost bit.

        ``counts`` may also be a SamplerV2 result, its PUB results or BitArrays, or a backend's
        ``Result``. Hexadecimal and integer keys do not tell their width, so they need the settings
        or ``num_qubits``. Dictionaries keep no order, so their shots are sorted in each setting.
        ``bit_order`` is "q0-left" where qubit 0 is the leftmost bit, as in Braket and Cirq.
        ``details`` are ``provenance`` and ``calibration``.

        >>> Record.from_counts([{"001": 3}]).bits[0, 0].tolist()
        [1, 0, 0]
        """
        if unitaries is not None and bases is not None:
            raise InputError("pass either unitaries or bases, not both")
        settings = _settings(unitaries) if bases is None else Settings.from_bases(bases)
        width = None if settings is None else settings.shape[1]
        words, shots, width = expand_counts(counts, num_qubits, width)
        words = in_qubit_order(words, width, bit_order)
        return cls.from_words(words, shots, width, settings, **details)

    def _fill(
        self,
        words: np.ndarray,
        shots: ArrayLike,
        num_qubits: int,
        unitaries: SettingsLike,
        provenance: Mapping[str, object] | None = None,
        calibration: Record | None = None,
    ) -> None:
        self.num_qubits = positive_integer(num_qubits, "num_qubits")
        self.shots = _checked_shots(shots)
        self.offsets = arrays.read_only(np.concatenate([[0], np.cumsum(self.shots)]))
        self.words = _checked_words(words, self.total_shots, self.num_qubits)
        self.settings = _settings(unitaries)
        if self.settings is not None and self.settings.shape != (len(self), self.num_qubits):
            raise InputError(
                f"the shots cover {len(self)} settings of {self.num_qubits} qubits, but the "
                f"unitaries or bases cover {len(self.settings)} of {self.settings.shape[1]}"
            )
        self.provenance = _json_copy(provenance)
        self.calibration = _checked_calibration(calibration, self.num_qubits)

    @property
    def num_settings(self) -> int:
        """The number of settings, N_U."""
        return len(self.shots)

    @property
    def total_shots(self) -> int:
        """The number of shots over all settings."""
        return int(self.offsets[-1])

    @cached_property
    def bits(self) -> np.ndarray | tuple[np.ndarray, ...]:
        """uint8 (settings, shots, qubits); a tuple of (shots, qubits) arrays if shots differ."""
        rows = arrays.read_only(arrays.unpack(self.words, self.num_qubits))
        if (self.shots == self.shots[0]).all():
            return rows.reshape(len(self), -1, self.num_qubits)
        return tuple(np.split(rows, self.offsets[1:-1]))

    @property
    def unitaries(self) -> np.ndarray | None:
        """(settings, qubits, 2, 2), or None when the settings entangle or are not recorded."""
        return self.settings.unitaries if isinstance(self.settings, LocalSettings) else None

    @property
    def bases(self) -> np.ndarray | None:
        """(settings, qubits) of 0, 1, 2 for X, Y, Z, or None unless the settings are Pauli."""
        return self.settings.bases if isinstance(self.settings, LocalSettings) else None

    @property
    def designed(self) -> bool:
        """Whether the settings are the entangling circuits of a shadow design."""
        return self.settings is not None and self.settings.ensemble == "designed"

    def local_settings(self, purpose: str) -> LocalSettings | None:
        """The settings, if recorded. Entangling ones are refused, as unfit for ``purpose``."""
        if not isinstance(self.settings, LocalSettings | None):
            raise InputError(
                f"{purpose} needs one-qubit settings, but the record was measured with a shadow "
                "design or a schedule for observables, which give only expectation values; use "
                "expectation(record, observables) or `qmlcp expectation`, or measure again with "
                "ensemble='cue' or 'pauli'"
            )
        return self.settings

    @cached_property
    def shots_digest(self) -> str:
        """SHA-256 of the width, the shots per setting and the outcomes, in order."""
        digest = hashlib.sha256(np.append(self.num_qubits, self.shots).astype("<i8").data)
        digest.update(self.words.data)
        return digest.hexdigest()

    @cached_property
    def digest(self) -> str:
        """SHA-256 of the shots, the settings and the calibration."""
        if self.settings is None and self.calibration is None:
            return self.shots_digest
        digest = hashlib.sha256(self.shots_digest.encode())
        for array in () if self.settings is None else self.settings.fingerprint:
            digest.update(np.ascontiguousarray(array).data)
        if self.calibration is not None:
            digest.update(self.calibration.digest.encode())
        return digest.hexdigest()

    def derived(self, function: Callable[..., _Result], *arguments: Hashable) -> _Result:
        """``function(self, *arguments)``, worked out once. It must not use the provenance."""
        results, key = vars(self).setdefault("_derived", {}), (function, *arguments)
        if key not in results:
            results[key] = function(self, *arguments)
        return results[key]

    def keep_shots(self, kept: np.ndarray) -> Record:
        """The shots where ``kept`` (total shots,) is true, in the settings that still have any."""
        shots = np.add.reduceat(kept, self.offsets[:-1], dtype=np.int64)
        settings = None if self.settings is None else self.settings[shots > 0]
        return Record.from_words(
            self.words[kept], shots[shots > 0], self.num_qubits, settings, **self._details()
        )

    @property
    def places(self) -> np.ndarray:
        """(total shots,): how far through its setting each shot lies, between 0 and 1."""
        index = np.arange(self.total_shots) - np.repeat(self.offsets[:-1], self.shots)
        return (index + 0.5) / np.repeat(self.shots, self.shots)

    def replace(self, **changes: Unpack[_Changes]) -> Record:
        """The same shots with other ``unitaries``, ``provenance`` or ``calibration``."""
        kept: _Changes = {"unitaries": self.settings, **self._details()}
        return Record.from_words(self.words, self.shots, self.num_qubits, **(kept | changes))

    def _details(self) -> Details:
        return {"provenance": self.provenance, "calibration": self.calibration}

    def __len__(self) -> int:
        return self.num_settings

    def __getitem__(self, index: int | slice | Sequence[int] | np.ndarray) -> Record:
        """A record of the chosen settings, such as ``record[:16]``."""
        chosen = np.atleast_1d(np.arange(len(self))[index])
        settings = None if self.settings is None else self.settings[chosen]
        words, shots = self.words[self.shot_rows(chosen)], self.shots[chosen]
        return Record.from_words(words, shots, self.num_qubits, settings, **self._details())

    def shot_rows(self, settings: np.ndarray) -> np.ndarray:
        """The rows of ``words`` that belong to ``settings``, in that order."""
        shots = self.shots[settings]
        starts = np.cumsum(shots) - shots
        return np.repeat(self.offsets[settings] - starts, shots) + np.arange(shots.sum())

    def __repr__(self) -> str:
        low, high = self.shots.min(), self.shots.max()
        shots = f"{low}" if low == high else f"{low} to {high}"
        kind = "no unitaries"
        if self.settings is not None:
            kind = CHOSEN_SETTINGS.get(self.settings.origin, self.settings.ensemble)
        settings = "1 setting" if len(self) == 1 else f"{len(self)} settings"
        size = f"{self.num_qubits} qubits, {settings} x {shots} shots"
        return f"<Record: {size}, {kind}>"

    def _repr_html_(self) -> str:
        facts = self.provenance | {"calibration": self.calibration}
        rows = "".join(
            f"<tr><th>{html.escape(name)}</th><td>{html.escape(f'{fact!s:.200}')}</td></tr>"
            for name, fact in facts.items()
            if fact is not None
        )
        return f"<p><b>{html.escape(repr(self)[1:-1])}</b></p><table>{rows}</table>"

    @task("Saving")
    def save(self, path: files.PathLike, *, format: str = "qmlcp") -> None:
        """Write an npz file to exactly ``path``, whole or not at all.

        The format "randommeas" is for RandomMeas.jl, and holds no provenance or calibration.
        """
        if format == "randommeas":
            self.local_settings("the format of RandomMeas.jl")
            if (low := self.shots.min()) != (high := self.shots.max()):
                raise InputError(f"RandomMeas.jl needs equal shots, but there are {low} to {high}")
            files.check_size(8 * self.num_qubits * self.total_shots, "the file")
            return files.write_arrays(
                path, randommeas.group_members(np.asarray(self.bits), self.unitaries)
            )
        if format != "qmlcp":
            raise InputError(f"the format must be qmlcp or randommeas, got {format!r}")
        header, members = self._stored("")
        if self.calibration is not None:
            header["calibration"], more = self.calibration._stored("calibration_")
            members |= more
        files.write_archive(path, _FORMAT, _VERSION, header, members)

    def _stored(self, prefix: str) -> tuple[dict[str, object], dict[str, np.ndarray]]:
        packed = self.words.view(np.uint8)[:, : -(-self.num_qubits // 8)]
        members = {"packed": packed, "shots": self.shots}
        members |= {} if self.settings is None else self.settings.stored
        header = {"num_qubits": self.num_qubits, "provenance": _json_copy(self.provenance)}
        return header, {prefix + name: array for name, array in members.items()}


def require_record(record: Record) -> Record:
    """Return ``record``, refusing anything else."""
    if not isinstance(record, Record):
        raise InputError(
            f"expected a Record, got {type(record).__name__}; build one with Record(bits) or "
            "read one with load(path)"
        )
    return record


def record_from_archive(members: Mapping[str, np.ndarray]) -> Record:
    """Rebuild a record from the arrays that ``Record.save`` wrote."""

    def part(header: Mapping[str, files.Json], prefix: str) -> Record:
        packed = members[prefix + "packed"]
        if packed.shape[1:] != (-(-header["num_qubits"] // 8),) or packed.dtype != np.uint8:
            raise InputError("the record is damaged: its packed shots do not fit its qubits")
        return Record.from_words(
            arrays.words_from_bytes(packed),
            members[prefix + "shots"],
            header["num_qubits"],
            settings_from_stored(members, prefix),
            provenance=header["provenance"],
        )

    header = files.archive_header(members, _FORMAT, _VERSION)
    try:
        record = part(header, "")
        if "calibration" in header:
            return record.replace(calibration=part(header["calibration"], "calibration_"))
    except (KeyError, TypeError) as error:
        raise InputError(f"the record is damaged: a part is missing ({error})") from error
    return record


def _rows_and_shots(bits: Bits) -> tuple[np.ndarray, np.ndarray]:
    if hasattr(bits, "dtype") and bits.dtype != object:
        array = arrays.numeric_array(bits, "bits")
        if array.ndim != 3 or not array.size:
            raise InputError(f"bits must have shape (settings, shots, qubits), got {array.shape}")
        shots = np.full(len(array), array.shape[1])
    else:
        parts = (
            [arrays.numeric_array(p, "bits") for p in bits] if isinstance(bits, Iterable) else []
        )
        if not parts:
            raise InputError("bits must hold one (shots, qubits) array per setting, got none")
        for setting, part in enumerate(parts):
            if part.ndim != 2 or not part.size or part.shape[1] != parts[0].shape[1]:
                raise InputError(
                    "bits must hold one (shots, qubits) array per setting, all equally wide and "
                    f"none empty; setting {setting} has shape {part.shape}"
                )
        array, shots = np.concatenate(parts), np.array([len(part) for part in parts])
    checked = arrays.small_integers(array, 1, "bits must be 0 or 1")
    return checked.reshape(-1, array.shape[-1]), shots


def _checked_shots(shots: ArrayLike) -> np.ndarray:
    array = np.asarray(shots)
    if array.ndim != 1 or not array.size or array.dtype.kind not in "iu":
        raise InputError("a record needs at least one setting, each with a whole number of shots")
    if array.min() < 1:
        raise InputError(f"setting {array.argmin()} has no shots; leave that setting out")
    files.check_size(8 * int(array.max()), "the shots")
    return arrays.read_only(array.astype(np.int64))


def _checked_words(words: np.ndarray, total_shots: int, num_qubits: int) -> np.ndarray:
    arrays.check_shots(total_shots, num_qubits)
    shape = (total_shots, arrays.num_words(num_qubits))
    if words.shape != shape or words.dtype != np.uint64:
        raise InputError(f"packed shots must be uint64 {shape}, got {words.dtype} {words.shape}")
    if num_qubits % 64 and int(words[:, -1].max()) >> num_qubits % 64:
        raise InputError(f"an outcome has more bits than the record's {num_qubits} qubits")
    return arrays.read_only(np.ascontiguousarray(words))


def _checked_calibration(calibration: Record | None, num_qubits: int) -> Record | None:
    if calibration is None:
        return None
    if not isinstance(calibration, Record) or calibration.num_qubits != num_qubits:
        raise InputError(
            f"calibration must be a Record of the same {num_qubits} qubits, got {calibration!r}"
        )
    if calibration.calibration is not None:
        raise InputError("a calibration record cannot have a calibration of its own")
    return calibration


def _settings(unitaries: SettingsLike) -> Settings | None:
    if unitaries is None or isinstance(unitaries, Settings):
        return unitaries
    return Settings.from_unitaries(unitaries)


def _json_copy(provenance: Mapping[str, object] | None) -> dict[str, files.Json]:
    def plain(value: object) -> object:
        if isinstance(value, np.generic | np.ndarray):
            return value.tolist()
        raise TypeError(f"{type(value).__name__} is not a JSON value")

    try:
        return json.loads(json.dumps(dict(provenance or {}), allow_nan=False, default=plain))
    except (TypeError, ValueError) as error:
        raise InputError(f"provenance must be a dictionary that JSON can hold: {error}") from error
