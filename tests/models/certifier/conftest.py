from pathlib import Path

import pytest

from qmlcp.models import runs
from qmlcp.models.datasets import workers

SMALL = Path(__file__).with_name("small.toml")


@pytest.fixture(autouse=True, scope="package")
def one_worker():
    """Starting worker processes would take longer than simulating these small data sets."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(workers, "available_cores", lambda: 1)
        yield


@pytest.fixture(scope="package")
def data(tmp_path_factory):
    return tmp_path_factory.mktemp("data")


@pytest.fixture(scope="package")
def small(tmp_path_factory, data):
    """The weights file of small.toml."""
    return runs.train(SMALL, tmp_path_factory.mktemp("run"), data=data)
