import os
import stat

import numpy as np
import pytest

from qmlcp import files
from tests.records.samples import refused


def test_an_interrupted_write_keeps_the_old_file(write, tmp_path):
    path = write("old")
    with pytest.raises(KeyboardInterrupt), files.atomic_write(path) as file:
        file.write(b"half")
        raise KeyboardInterrupt
    assert path.read_text() == "old"
    assert list(tmp_path.iterdir()) == [path]


def test_rewriting_keeps_links_and_permissions(write, tmp_path):
    path, link = write("old", "量" * 80), tmp_path / "link"
    path.chmod(0o600)
    link.symlink_to(path)
    with files.atomic_write(link) as file:
        file.write(b"new")
    assert link.is_symlink()
    assert (path.read_text(), stat.S_IMODE(path.stat().st_mode)) == ("new", 0o600)


def test_a_pipe_is_written_to_and_not_replaced(tmp_path):
    pipe = tmp_path / "pipe"
    os.mkfifo(pipe)
    with os.fdopen(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        with files.atomic_write(pipe) as file:
            file.write(b"data")
        assert reader.read() == b"data"
    assert pipe.is_fifo()


def test_errors_name_the_users_path(tmp_path):
    path = tmp_path / "absent" / "out.npz"
    with pytest.raises(FileNotFoundError) as caught, files.atomic_write(path):
        pass
    assert caught.value.filename == str(path)


def test_an_archive_that_lost_an_array_is_refused(tmp_path):
    files.write_archive(tmp_path / "a.npz", "kind", 1, {"size": 3}, {"x": np.arange(3)})
    arrays = files.read_arrays(tmp_path / "a.npz")
    assert files.archive_header(arrays, "kind", 2) == {"format": "kind", "version": 1, "size": 3}
    del arrays["x"]
    with refused("'x'", "missing"):
        files.archive_header(arrays, "kind", 1)


def test_nothing_is_written_that_could_not_be_read(tmp_path):
    large = np.broadcast_to(np.uint8(0), files.MAX_BYTES)
    with refused("limit"):
        files.write_archive(tmp_path / "a.npz", "kind", 1, {}, {"x": large})
    assert not list(tmp_path.iterdir())
