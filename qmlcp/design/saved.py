"""What shadow designs and schedules share: each is its JSON text."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import Self

from qmlcp import files


class SavedAsJson(ABC):
    """Two are equal if their texts are."""

    @abstractmethod
    def _written(self) -> str: ...

    @classmethod
    @abstractmethod
    def from_json(cls, text: str | bytes) -> Self:
        """Read what ``to_json`` returned."""

    def to_json(self) -> str:
        """The text that ``save`` writes."""
        return self._json

    def save(self, path: files.PathLike) -> None:
        """Write a JSON file to exactly ``path``, whole or not at all."""
        files.write_text(path, self.to_json())

    @classmethod
    def load(cls, path: files.PathLike) -> Self:
        """Read what ``save`` wrote."""
        with files.naming(path):
            return cls.from_json(files.read_bytes(path))

    @cached_property
    def _json(self) -> str:
        return self._written()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, SavedAsJson) and self.to_json() == other.to_json()

    def __hash__(self) -> int:
        return hash(self.to_json())
