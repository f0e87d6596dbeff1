import os
from dataclasses import dataclass
from pathlib import Path

import pytest

from qmlcp.cli.main import main


@pytest.fixture(scope="session")
def brydges():
    """The folder with the ion-trap data of Brydges et al., Science 364, 260 (2019)."""
    root = os.environ.get("QMLCP_REFERENCE_DATA")
    if not root:
        pytest.skip("QMLCP_REFERENCE_DATA is not set")
    return Path(root) / "brydges2019"


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    def assert_refused(self, *words):
        assert self.status == 2
        assert self.out == ""
        (line,) = self.err.splitlines()
        assert all(word in line for word in words), line


@pytest.fixture
def cli(capsys):
    """Run the command line in this process."""

    def run(*args):
        with pytest.raises(SystemExit) as stop:
            main([str(arg) for arg in args])
        return Outcome(stop.value.code, *capsys.readouterr())

    return run
