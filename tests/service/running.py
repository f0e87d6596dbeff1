"""The service as a process of its own, and uploads for it."""

import io
import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import httpx
import numpy as np
import psutil


class Running:
    """`qmlcp serve` on a free loopback port. Its temporary files go to ``scratch``."""

    def __init__(self, folder, *options, **environment):
        self.scratch = folder / "scratch"
        self.scratch.mkdir()
        inherited = {name: value for name, value in os.environ.items() if name != "QMLCP_TOKEN"}
        self.process = subprocess.Popen(
            [Path(sys.executable).with_name("qmlcp"), "serve", "--port=0", *map(str, options)],
            cwd=folder,
            env=inherited | {"TMPDIR": str(self.scratch)} | environment,
            stdout=subprocess.PIPE,
            text=True,
        )
        self.url = self.process.stdout.readline().removeprefix("Serving on ").strip()
        assert self.url.startswith("http://127.0.0.1:")
        self.client = httpx.Client(base_url=self.url, timeout=300, trust_env=False)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        children = self.family()[1:]
        self.client.close()
        self.process.terminate()
        self.process.communicate()
        _, alive = psutil.wait_procs(children, timeout=60, callback=None)
        for child in alive:
            with suppress(psutil.NoSuchProcess):
                assert child.status() == psutil.STATUS_ZOMBIE, "a worker outlived its server"

    def family(self):
        server = psutil.Process(self.process.pid)
        return [server, *server.children(recursive=True)]

    def certify(self, *records, headers=None, **fields):
        """Post files, given as a path or as (name, bytes), and other fields."""
        files = [("record", record) for record in records]
        files += [(name, v) for name, v in fields.items() if isinstance(v, Path | tuple)]
        data = {name: v for name, v in fields.items() if not isinstance(v, Path | tuple)}
        parts = [(k, (v.name, v.read_bytes()) if isinstance(v, Path) else v) for k, v in files]
        return self.client.post("/certify", files=parts, data=data, headers=headers)


def assert_refused(reply, status, *words):
    assert reply.status_code == status, reply.text
    (line,) = reply.json()["detail"].splitlines()
    assert all(word in line for word in words), line


def compressed(**arrays):
    buffer = io.BytesIO()
    np.savez_compressed(buffer, **arrays)
    return buffer.getvalue()
