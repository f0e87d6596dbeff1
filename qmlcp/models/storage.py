"""Networks on disk: safetensors files with a versioned header, and training checkpoints."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import TypeVar, cast

import safetensors
import safetensors.torch
import torch

from qmlcp import files
from qmlcp.errors import InputError
from qmlcp.schema import Table

Row = TypeVar("Row")

_CHECKPOINT = "qmlcp.checkpoint"


def write_weights(
    path: files.PathLike,
    kind: str,
    version: int,
    header: Mapping[str, object],
    tensors: Mapping[str, torch.Tensor],
) -> None:
    """Write ``tensors`` beside a JSON header that names the format, whole or not at all."""
    text = json.dumps({"format": kind, "version": version, **header}, allow_nan=False)
    copies = {name: tensor.detach().cpu().contiguous().clone() for name, tensor in tensors.items()}
    with files.atomic_write(path) as file:
        file.write(
            safetensors.torch.save(copies, {"header": text, "sha256": _checksum(text, copies)})
        )


def read_weights(
    path: files.PathLike, kind: str, version: int
) -> tuple[dict[str, object], dict[str, torch.Tensor]]:
    """The header and tensors that ``write_weights`` stored."""
    files.check_size(Path(path).stat().st_size, "the file")
    try:
        with safetensors.safe_open(path, "pt") as file:
            metadata = file.metadata() or {}
            header = files.parse_header(metadata.get("header", ""), kind, version)
            names = file.keys()
            tensors = {name: file.get_tensor(name).clone() for name in names}
    except safetensors.SafetensorError as error:
        raise InputError(f"truncated, damaged or not a safetensors file ({error})") from error
    if metadata.get("sha256") != _checksum(metadata["header"], tensors):
        raise InputError("the file is damaged: its checksum does not match its content")
    if not all(tensor.isfinite().all() for tensor in tensors.values()):
        raise InputError("the file is damaged: some of its weights are not finite")
    del header["format"], header["version"]
    return header, tensors


def stored_format(path: files.PathLike) -> str | None:
    """The format that a weights file names, or None if it is damaged or names none."""
    try:
        with safetensors.safe_open(path, "pt") as file:
            return json.loads(file.metadata()["header"])["format"]
    except (safetensors.SafetensorError, LookupError, TypeError, ValueError):
        return None


def fill(network: torch.nn.Module, tensors: Mapping[str, torch.Tensor]) -> None:
    """Load ``tensors`` into ``network``, refusing weights of another architecture."""
    try:
        network.load_state_dict(tensors)
    except RuntimeError as error:
        raise InputError("the weights do not fit the architecture in the file's header") from error


def save_checkpoint(
    path: Path,
    recipe: Table,
    history: list[Row],
    network: torch.nn.Module,
    optimizer: torch.optim.Optimizer,
) -> None:
    """Store a training run. Its ``history`` has a row that JSON can hold for each checkpoint."""
    tensors = {f"network/{name}": tensor for name, tensor in network.state_dict().items()}
    for index, moments in optimizer.state_dict()["state"].items():
        tensors |= {f"optimizer/{index}/{name}": tensor for name, tensor in moments.items()}
    header = {"recipe": recipe.model_dump(mode="json"), "state": {"history": history}}
    write_weights(path, _CHECKPOINT, 1, header, tensors)


def restore_checkpoint(
    path: Path,
    recipe: Table,
    network: torch.nn.Module,
    optimizer: torch.optim.Optimizer,
) -> list[Row]:
    """Load a checkpoint into ``network`` and ``optimizer``: return its history, if any."""
    if not path.exists():
        return []
    with files.naming(path):
        header, tensors = read_weights(path, _CHECKPOINT, 1)
        # As recipes rather than as text, since a later release may have more keys.
        if recipe.checked(header["recipe"]) != recipe:
            raise InputError("this checkpoint is of another recipe; choose another output folder")
        weights: dict[str, torch.Tensor] = {}
        moments: dict[int, dict[str, torch.Tensor]] = {}
        for key, tensor in tensors.items():
            match key.split("/"):
                case ["network", name]:
                    weights[name] = tensor
                case ["optimizer", index, name]:
                    moments.setdefault(int(index), {})[name] = tensor
        fill(network, weights)
    optimizer.load_state_dict(optimizer.state_dict() | {"state": moments})
    return cast(dict[str, list[Row]], header["state"])["history"]


def _checksum(header: str, tensors: Mapping[str, torch.Tensor]) -> str:
    digest = hashlib.sha256(header.encode())
    for name in sorted(tensors):
        digest.update(tensors[name].reshape(-1).view(torch.uint8).numpy().data)
    return digest.hexdigest()
