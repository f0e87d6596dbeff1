"""Each notebook runs from top to bottom in a Jupyter kernel, and is stored without outputs."""

import re
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

FOLDER = Path(__file__).parent.parent / "tutorials"


def case(path):
    """The notebooks that train a model take a minute each."""
    trains = path.stem in ("6-train-a-certifier", "10-diagnose-an-ising-simulator")
    return pytest.param(path, id=path.stem, marks=[pytest.mark.slow] if trains else [])


@pytest.mark.parametrize("path", [*map(case, sorted(FOLDER.glob("*.ipynb")))])
def test_the_notebook_runs(path, tmp_path):
    notebook = nbformat.read(path, as_version=4)
    nbformat.validate(notebook)
    assert not any(cell.get("outputs") for cell in notebook.cells)

    NotebookClient(notebook, startup_timeout=300).execute(cwd=tmp_path)
    # A value that cannot be displayed shows its traceback, and does not stop the kernel.
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert outputs
    assert [output for output in outputs if output.output_type == "error"] == []

    prose = "\n".join(cell.source for cell in notebook.cells if cell.cell_type == "markdown")
    links = re.findall(r"\]\((\.\./[^)#]+)", prose)
    assert [link for link in links if not (FOLDER / link).exists()] == []
