"""A data set on disk: a folder with a manifest and one npz file for each shard."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from qmlcp import files
from qmlcp.errors import InputError, positive_integer
from qmlcp.models.datasets.recipe import DataRecipe
from qmlcp.records import Record
from qmlcp.records.arrays import num_words
from qmlcp.states.readout import rotations

MANIFEST = "dataset.json"
SHARDS = "shard-*.npz"
PARAMETER = "parameter_"
_MANIFEST_FORMAT, _SHARD_FORMAT, _VERSION = "qmlcp.dataset", "qmlcp.shard", 1


@dataclass(frozen=True, eq=False, repr=False)
class Shard:
    """Simulated states. The first axis of every array runs over them.

    Attributes:
        instance: the chain and noise that the state belongs to. Split a data set by this.
        group: the index of its class in the recipe.
        time: in seconds.
        outcomes: (states, settings, shots), unsigned, with qubit q as bit q. Past 64 qubits
            there is a last axis of 64-bit words.
        axes: float32 (states, settings, N, 3); bit 0 is the spin along the axis.
        purities: (states, N), of qubits 0 to k, with the measurement shrink unless the recipe's
            labels are "prepared".
        partner: the row measured with the same settings, or the state's own row if none was.
        max_fidelity: (states, N), F_max of each prefix between the state and that row.
        truncation_error: the weight that the mps engine discarded.
        parameters: what was drawn: couplings (states, N, N); fields, preparation_error and
            measurement_shrink (states, N); the three rates; coupling, alpha, cutoff, taper,
            coupling_jitter, anisotropy and disorder; trotter_steps and gate_error; noise_scale
            and circuit_parameters (states, P). What a state's class lacks is NaN.
        subset_purities, subset_overlaps: float32 (states, 2^N) by bit mask, with ``all_subsets``.
    """

    instance: np.ndarray
    group: np.ndarray
    time: np.ndarray
    outcomes: np.ndarray
    axes: np.ndarray
    purities: np.ndarray
    partner: np.ndarray
    max_fidelity: np.ndarray
    truncation_error: np.ndarray
    parameters: dict[str, np.ndarray]
    subset_purities: np.ndarray | None = None
    subset_overlaps: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.instance)

    def __repr__(self) -> str:
        return f"<Shard: {len(self)} states of {self.axes.shape[2]} qubits>"

    def record(self, row: int) -> Record:
        """The measurements of one state."""
        num_settings, num_shots = self.outcomes.shape[1:3]
        words = self.outcomes[row].astype(np.uint64).reshape(num_settings * num_shots, -1)
        shots = np.full(num_settings, num_shots)
        return Record.from_words(words, shots, self.axes.shape[2], rotations(self.axes[row]))


class Dataset:
    """The shards in a folder, read one at a time by iterating or by index.

    Args:
        partial: read the shards that are finished, rather than refuse an unfinished set.
    """

    def __init__(self, folder: files.PathLike, *, partial: bool = False) -> None:
        manifest = Path(folder) / MANIFEST
        if not manifest.is_file():
            raise InputError(f"{folder} holds no {MANIFEST}; make a data set with `qmlcp dataset`")
        with files.naming(manifest):
            header = files.parse_header(manifest.read_bytes(), _MANIFEST_FORMAT, _VERSION)
            self.recipe = DataRecipe.checked(header.get("recipe"))
            total = positive_integer(header.get("num_shards"), "num_shards")
        self.paths = sorted(Path(folder).glob(SHARDS))
        if len(self.paths) < total and not partial:
            raise InputError(
                f"{folder} has {len(self.paths)} of its {total} shards; run the same "
                "`qmlcp dataset` command again to finish it"
            )

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> Shard:
        with files.naming(self.paths[index]):
            try:
                arrays = files.read_arrays(self.paths[index])
                files.archive_header(arrays, _SHARD_FORMAT, _VERSION)
                del arrays["header"]
                names = [name for name in arrays if name.startswith(PARAMETER)]
                parameters = {name.removeprefix(PARAMETER): arrays.pop(name) for name in names}
                return Shard(parameters=parameters, **arrays)
            except (InputError, TypeError) as error:
                raise InputError(f"{error}; delete it and run `qmlcp dataset` again") from error

    def __iter__(self) -> Iterator[Shard]:
        return (self[index] for index in range(len(self)))


def write_manifest(folder: Path, recipe: DataRecipe, num_shards: int) -> None:
    """Record which data set the folder holds."""
    header = {"format": _MANIFEST_FORMAT, "version": _VERSION, "num_shards": num_shards}
    table = recipe.model_dump(mode="json", exclude_none=True)
    files.write_text(folder / MANIFEST, json.dumps(header | {"recipe": table}, indent=1))


def shard_path(folder: Path, index: int) -> Path:
    """Where a shard lies once it is finished."""
    return folder / SHARDS.replace("*", f"{index:07d}")


def write_shard(folder: Path, index: int, arrays: dict[str, np.ndarray]) -> None:
    """Write a shard, whole or not at all."""
    files.write_archive(shard_path(folder, index), _SHARD_FORMAT, _VERSION, {}, arrays)


def outcome_bytes(num_qubits: int) -> int:
    """The bytes that one shot takes."""
    return 2 if num_qubits <= 16 else 4 if num_qubits <= 32 else 8 * num_words(num_qubits)


def compact(words: np.ndarray, num_settings: int, num_qubits: int) -> np.ndarray:
    """Packed shots in the layout of ``Shard.outcomes``."""
    if num_qubits > 64:
        return words.reshape(num_settings, -1, words.shape[1])
    return words.astype(f"u{outcome_bytes(num_qubits)}").reshape(num_settings, -1)
