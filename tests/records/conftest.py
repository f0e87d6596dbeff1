import pytest


@pytest.fixture
def write(tmp_path):
    """Write text or bytes to a new file, with its line ends as given."""

    def run(content, name="shots.csv"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return run
