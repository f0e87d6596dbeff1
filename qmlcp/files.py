"""Writes that are whole or absent, and npz archives with a format name and version."""

import json
import os
import secrets
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, TypeAlias

import numpy as np

from qmlcp.errors import InputError, TooLarge

PathLike = str | os.PathLike[str]

Json: TypeAlias = Any
"""What a file or a JSON document holds. Its type is known only to the code that looks it up."""
MAX_BYTES = 2**30
"""The most that one file may hold, before or after it is inflated."""


@contextmanager
def atomic_write(path: PathLike) -> Iterator[BinaryIO]:
    """Open a binary file that replaces ``path`` only once the block has ended without error."""
    if Path(path).exists() and not Path(path).is_file():
        # A pipe or a device such as /dev/stdout must be written to, never replaced.
        with Path(path).open("wb") as stream:
            yield stream
        return
    target = Path(path).resolve()
    draft = target.with_name(f".{target.name[:50]}.{secrets.token_hex(4)}.part")
    try:
        with draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        if error.filename in (None, str(draft)):
            raise OSError(error.errno, error.strerror, str(path)) from error
        raise
    finally:
        if draft.exists():
            draft.unlink()


def write_text(path: PathLike, text: str) -> None:
    """Write a file in UTF-8, whole or not at all."""
    with atomic_write(path) as file:
        file.write(text.encode())


def read_bytes(path: PathLike) -> bytes:
    """A whole file, unless it is over the limit."""
    check_size(Path(path).stat().st_size, "the file")
    return Path(path).read_bytes()


def check_size(num_bytes: int, what: str, max_bytes: int = MAX_BYTES) -> None:
    """Refuse data larger than ``max_bytes``, before any of it is allocated."""
    if num_bytes > max_bytes:
        raise TooLarge(
            f"{what} would take {num_bytes / 2**30:.3g} GiB, over the limit of "
            f"{max_bytes / 2**30:.3g} GiB; split it into smaller parts"
        )


@contextmanager
def reporting_damage(kind: str) -> Iterator[None]:
    """Turn whatever a library raises on reading ``kind``, such as "an npz file", into one line."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # zipfile and NumPy report damage with a dozen kinds of exception.
        if "allow_pickle" in str(error):
            raise InputError(
                "the file holds pickled Python objects, which are never loaded; save arrays of "
                "numbers, or counts as JSON"
            ) from error
        lacking = f": it lacks {error}" if isinstance(error, KeyError) else ""
        raise InputError(f"truncated, damaged or not {kind}{lacking:.100}") from error


def read_array(path: PathLike) -> np.ndarray:
    """Read an npy file. An array of Python objects is refused."""
    with Path(path).open("rb") as file, reporting_damage("an npy file"):
        return np.lib.format.read_array(file, allow_pickle=False)


def read_arrays(path: PathLike, max_bytes: int = MAX_BYTES) -> dict[str, np.ndarray]:
    """Read every array of an npz file. Arrays of Python objects are refused."""
    with (
        Path(path).open("rb") as file,
        reporting_damage("an npz file"),
        np.lib.npyio.NpzFile(file, allow_pickle=False) as archive,
    ):
        assert archive.zip is not None
        members = archive.zip.infolist()
        check_size(sum(member.file_size for member in members), "the inflated file", max_bytes)
        # No checksum covers the directory, where a damaged length hides the entries after it.
        if any(b"PK\1\2" in member.extra + member.comment for member in members):
            raise InputError("the file is damaged: its directory hides an array")
        return {name: np.asarray(archive[name]) for name in archive.files}


def write_arrays(path: PathLike, arrays: Mapping[str, np.ndarray]) -> None:
    """Write an npz file that ``read_arrays`` can open again."""
    # 512 bytes cover an array's own header and its entries in the zip file.
    check_size(sum(array.nbytes + 512 for array in arrays.values()), "the file")
    with atomic_write(path) as file:
        np.savez(file, **arrays)  # type: ignore[arg-type]


def write_archive(
    path: PathLike,
    kind: str,
    version: int,
    header: Mapping[str, object],
    arrays: Mapping[str, np.ndarray],
) -> None:
    """Write ``arrays`` to an npz file beside a JSON header that names the format."""
    fields = {"format": kind, "version": version, "arrays": list(arrays), **header}
    text = json.dumps(fields, allow_nan=False)
    write_arrays(path, {"header": np.frombuffer(text.encode(), np.uint8), **arrays})


def parse_header(text: str | bytes, kind: str, version: int) -> dict[str, Json]:
    """Parse a JSON header, refusing another format and any version later than ``version``."""
    try:
        header = json.loads(text)
    except (ValueError, RecursionError):
        header = None
    if not isinstance(header, dict) or header.get("format") != kind:
        raise InputError(f"not a {kind} file: its header is missing or names another format")
    if header.get("version") not in range(1, version + 1):
        raise InputError(
            f"{kind} format version {header.get('version')!r} is unknown to this release, "
            f"which reads up to version {version}; upgrade qmlcp"
        )
    return header


def archive_header(arrays: Mapping[str, np.ndarray], kind: str, version: int) -> dict[str, Json]:
    """The header that ``write_archive`` stored among ``arrays``."""
    header = parse_header(arrays["header"].tobytes() if "header" in arrays else "", kind, version)
    # No checksum covers a zip file's directory, so damage there can hide an array.
    if missing := [name for name in header.pop("arrays", ()) if name not in arrays]:
        raise InputError(f"the file is damaged: its array {missing[0]!r} is missing")
    return header


def is_archive(members: Mapping[str, object]) -> bool:
    """Whether ``write_archive`` stored these members, whatever format it named."""
    header = members.get("header")
    return isinstance(header, np.ndarray) and header.dtype == np.uint8 and header.ndim == 1


@contextmanager
def naming(path: PathLike) -> Iterator[None]:
    """Put the file's name in front of any InputError raised in the block."""
    try:
        yield
    except InputError as error:
        raise type(error)(f"{path}: {error}") from error


def locate(name_or_path: PathLike, folder: Path, suffix: str, what: str) -> Path:
    """The file at a path, or else the one of that name that ships with qmlcp in ``folder``."""
    shipped = {path.stem: path for path in sorted(folder.glob(f"*{suffix}"))}
    path = Path(name_or_path)
    if path.is_file():
        return path
    if str(path) in shipped:
        return shipped[str(path)]
    raise InputError(
        f"{name_or_path}: no such file, and no built-in {what} of that name ({', '.join(shipped)})"
    )
