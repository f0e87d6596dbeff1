"""Tables read from users' files, checked with pydantic."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Literal, Self, get_args, get_origin

from pydantic import BaseModel, ConfigDict, ValidationError, ValidationInfo, field_validator
from pydantic_core import ErrorDetails

from qmlcp.errors import InputError


class Table(BaseModel):
    """A frozen table that refuses unknown keys, so that a misspelt one is never ignored."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @classmethod
    def checked(cls, table: object) -> Self:
        """Validate ``table``, naming its first faults in one line."""
        try:
            return cls.model_validate(table)
        except ValidationError as error:
            raise InputError(describe_faults(_as_typed(error.errors(), table))) from error

    @field_validator("*", mode="before")
    @classmethod
    def _in_any_letter_case(cls, value: object, info: ValidationInfo) -> object:
        annotation = cls.model_fields[str(info.field_name)].annotation
        choices = {choice.lower(): choice for choice in _choices(annotation)}

        def chosen(item: object) -> object:
            return choices.get(item.lower(), item) if isinstance(item, str) else item

        return [*map(chosen, value)] if choices and isinstance(value, list) else chosen(value)


def describe_faults(faults: Sequence[Mapping]) -> str:
    """The first of pydantic's errors, in one line."""
    lines = (f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}" for fault in faults[:3])
    return "; ".join(line.replace("Value error, ", "").removeprefix(": ") for line in lines)


def _choices(annotation: object) -> Iterator[str]:
    """The words of every ``Literal`` in a type."""
    for part in get_args(annotation):
        if get_origin(annotation) is Literal and isinstance(part, str):
            yield part
        yield from _choices(part)


def _as_typed(faults: Iterable[ErrorDetails], table: object) -> list[ErrorDetails]:
    """One fault for each place, without the names that pydantic gives to the steps between keys."""
    found: dict[tuple[int | str, ...], ErrorDetails] = {}
    for fault in faults:
        keys, value = [], table
        for key in fault["loc"]:
            items = dict(enumerate(value)) if isinstance(value, list | tuple) else value
            if isinstance(items, Mapping) and key in items:
                keys.append(key)
                value = items[key]
        place = (*keys, fault["loc"][-1]) if fault["type"] == "missing" else tuple(keys)
        # A list whose only entry is refused is also called too short.
        if not any(other[: len(place)] == place for other in found):
            found[place] = fault.copy()
            found[place]["loc"] = place
    return list(found.values())
