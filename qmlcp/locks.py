"""One run at a time on an output, which is found writable before the run starts."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from qmlcp.errors import InputError


@contextmanager
def reserved_file(path: Path) -> Iterator[None]:
    """Keep other runs off a file that the block is going to write."""
    if path.exists() and not path.is_file():
        yield  # A pipe or a device holds nothing that could be lost.
        return
    target = path.resolve()
    if not target.parent.is_dir():
        raise InputError(f"{path}: there is no folder {target.parent}; create it first")
    with _locked(target.with_name(f".{target.name[:200]}.lock"), path, wait=False):
        yield


@contextmanager
def reserved_folder(folder: Path, *, wait: bool = False) -> Iterator[None]:
    """Make a folder, and keep other runs out of it. ``wait`` queues behind one that is there."""
    made = [path for path in (folder, *folder.parents) if not path.exists()]
    try:
        with _locked(folder / ".lock", folder, wait):
            yield
    finally:
        for path in made:
            with suppress(OSError):
                path.rmdir()  # only if it is still empty


@contextmanager
def _locked(lock: Path, output: Path, wait: bool) -> Iterator[None]:
    with ExitStack() as stack:
        try:
            lock.parent.mkdir(parents=True, exist_ok=True)
            stack.enter_context(FileLock(lock, timeout=-1 if wait else 0))
        except Timeout as error:
            raise InputError(
                f"another run is writing {output}; name another output, or wait for it to end"
            ) from error
        except OSError as error:
            raise InputError(
                f"{output} cannot be written ({error.strerror}); name another output"
            ) from error
        try:
            yield
        finally:
            with suppress(OSError):
                lock.unlink()
