"""A result that prints, and saves as JSON or as a page."""

import json
from abc import ABC, abstractmethod
from functools import cached_property
from pathlib import Path

from qmlcp import files
from qmlcp.errors import InputError
from qmlcp.report.document import Document
from qmlcp.report.layout import Layout
from qmlcp.report.terminal import text


class Reportable(ABC):
    """A result that prints as tables, and saves as JSON or as one self-contained page."""

    @abstractmethod
    def _build_document(self) -> Document: ...

    @staticmethod
    @abstractmethod
    def arrange(document: Document) -> Layout:
        """What a report of such a document says, and in which order."""

    @cached_property
    def document(self) -> Document:
        """What ``to_json`` writes, as Python values."""
        return self._build_document()

    def to_json(self, path: files.PathLike | None = None) -> str | None:
        """The result as JSON text, or None after writing it to ``path``."""
        return _written(json.dumps(self.document, indent=2, allow_nan=False) + "\n", path)

    def to_html(self, path: files.PathLike | None = None) -> str | None:
        """The text of a page that needs no other file, or None after writing it to ``path``."""
        from qmlcp.report.html import render

        return _written(render("page.html", self, self.arrange(self.document)), path)

    def __repr__(self) -> str:
        return text(self.arrange(self.document))

    def _repr_html_(self) -> str:
        from qmlcp.report.html import render

        return render("report.html", self, self.arrange(self.document))


def check_replaceable(path: Path) -> None:
    """Refuse a file that is not empty, and does not start as the JSON and the pages do."""
    if not path.is_file():
        return
    with path.open("rb") as file:
        start = file.read(200)
    if start and b'"qmlcp_version"' not in start and b'content="qmlcp"' not in start:
        raise InputError(
            f"{path} exists and is no report of qmlcp's, so it is not overwritten; "
            "choose another name for the output, or delete it"
        )


def _written(content: str, path: files.PathLike | None) -> str | None:
    if path is None:
        return content
    check_replaceable(Path(path))
    files.write_text(path, content)
    return None
