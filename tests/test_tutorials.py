"""Each notebook runs from top to bottom, and is stored without outputs."""

import ast
import re
from pathlib import Path

import nbformat
import pytest
from matplotlib import pyplot

FOLDER = Path(__file__).parent.parent / "tutorials"


def run(source, name, namespace):
    """Run a cell, and display its last value as a notebook would."""
    cell = ast.parse(source)
    last = cell.body.pop().value if isinstance(cell.body[-1], ast.Expr) else None
    exec(compile(cell, name, "exec"), namespace)
    if last and (value := eval(compile(ast.Expression(last), name, "eval"), namespace)) is not None:
        print(repr(value))
        assert not hasattr(value, "_repr_html_") or value._repr_html_()


@pytest.mark.parametrize("path", sorted(FOLDER.glob("*.ipynb")), ids=lambda path: path.stem)
def test_the_notebook_runs(path, tmp_path, monkeypatch):
    notebook = nbformat.read(path, as_version=4)
    nbformat.validate(notebook)
    monkeypatch.chdir(tmp_path)
    pyplot.switch_backend("agg")
    namespace = {"__name__": "tutorial"}
    for number, cell in enumerate(notebook.cells):
        if cell.cell_type == "code":
            assert not cell.outputs
            run(cell.source, f"{path.name}, cell {number}", namespace)
    pyplot.close("all")

    prose = "\n".join(cell.source for cell in notebook.cells if cell.cell_type == "markdown")
    links = re.findall(r"\]\((\.\./[^)#]+)", prose)
    assert [link for link in links if not (FOLDER / link).exists()] == []
