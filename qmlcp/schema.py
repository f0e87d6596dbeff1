"""Tables read from users' files, checked with pydantic."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from qmlcp.errors import InputError


class Table(BaseModel):
    """A frozen table that refuses unknown keys, so that a misspelt one is never ignored."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @classmethod
    def checked(cls, table: Any) -> Self:
        """Validate ``table``, naming its first faults in one line."""
        try:
            return cls.model_validate(table)
        except ValidationError as error:
            raise InputError(describe_faults(error.errors())) from error


def describe_faults(faults: Sequence[Mapping[str, Any]]) -> str:
    """The first of pydantic's errors, in one line."""
    return "; ".join(
        f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}".removeprefix(": ")
        for fault in faults[:3]
    )
