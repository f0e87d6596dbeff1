"""MATLAB files, read by SciPy in a process of its own, because a damaged one can crash it."""

import io
import struct
import subprocess
import sys
import zlib
from pathlib import Path

import numpy as np

from qmlcp.errors import InputError
from qmlcp.files import check_size, reporting_damage

_HEADER_BYTES = 128
_COMPRESSED = 15
_CHUNK_BYTES = 2**14


def read_variables(path: Path, max_bytes: int) -> dict[str, np.ndarray]:
    """Every variable by name. Any that is not numeric is an empty string.

    A cell array of equally shaped matrices becomes one array, with the axes of the cells first.
    """
    data = path.read_bytes()
    if data.startswith(b"MATLAB 7.3"):
        raise InputError("MATLAB's version 7.3 format is not read; save the file with '-v7'")
    with reporting_damage("a .mat file"):
        size = _inflated_size(data, max_bytes)
    command = [sys.executable, "-P", str(Path(__file__).with_name("mat_to_npy.py")), str(size)]
    child = subprocess.run(command, input=data, capture_output=True, check=False)
    if child.returncode:
        cause = child.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise InputError(f"truncated or damaged .mat file ({cause or 'SciPy crashed on it':.200})")
    stream = io.BytesIO(child.stdout)
    return {name: np.load(stream) for name in np.load(stream).tolist()}


def _inflated_size(data: bytes, max_bytes: int) -> int:
    """SciPy inflates without a limit, so count the bytes first, and keep none."""
    tag = struct.Struct("<II" if data[:_HEADER_BYTES].endswith(b"IM") else ">II")
    start, total = _HEADER_BYTES, len(data)
    while start < len(data):
        kind, size = tag.unpack_from(data, start)
        start += tag.size + size
        if start > len(data):
            raise ValueError("it ends within a variable")
        if kind == _COMPRESSED:
            inflater, total = zlib.decompressobj(), total - size
            for chunk in range(start - size, start, _CHUNK_BYTES):
                total += len(inflater.decompress(data[chunk : min(chunk + _CHUNK_BYTES, start)]))
                check_size(total, "the start of the inflated file", max_bytes)
            if not inflater.eof:
                raise ValueError("a variable ends before its checksum")
    return total
