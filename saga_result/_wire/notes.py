"""What JSON loses of a value even though it comes back equal, and that would change what a saga does with it.

zone, fold   A datetime's time zone. With only its offset, adding a day across a clock change is an hour out.
set          The fields that a model was given. With all of them set, `exclude_unset=True` would overwrite the rest.
in           The notes on its parts, by field name, index or key.
"""

import dataclasses
from collections.abc import Iterable
from datetime import datetime
from functools import lru_cache
from types import NoneType
from typing import Any
from zoneinfo import ZoneInfo

from pydantic import BaseModel

Notes = dict[str, Any]

PLAIN = frozenset({NoneType, bool, int, float, str})


def fields_of(value: Any) -> Iterable[str]:
    """The fields of a dataclass or a model. Anything else has none."""
    cls: Any = type(value)
    return [*cls.model_fields, *(value.model_extra or ())] if BaseModel in cls.__mro__ else _dataclass_fields(cls)


@lru_cache(maxsize=512)
def _dataclass_fields(cls: Any) -> tuple[str, ...]:
    return tuple(field.name for field in dataclasses.fields(cls)) if dataclasses.is_dataclass(cls) else ()


def notes_on(value: Any) -> Notes:
    notes: Notes = {}
    if isinstance(value, datetime):
        if type(value.tzinfo) is ZoneInfo and value.tzinfo.key:
            notes["zone"] = value.tzinfo.key
        if value.fold:
            notes["fold"] = value.fold
        return notes
    if BaseModel in type(value).__mro__ and not value.model_fields_set >= type(value).model_fields.keys():
        notes["set"] = sorted(value.model_fields_set)
    inner = {str(at): found for at, part in _parts(value) if type(part) not in PLAIN and (found := notes_on(part))}
    return {**notes, "in": inner} if inner else notes


def amended(value: Any, notes: Notes) -> Any:
    """Put the notes back on a value that has just been decoded, and that nothing else holds."""
    if not notes:
        return value
    if isinstance(value, datetime):
        zone = ZoneInfo(notes["zone"]) if "zone" in notes else value.tzinfo
        return value.replace(tzinfo=zone, fold=notes.get("fold", 0))
    if "set" in notes and isinstance(value, BaseModel):
        object.__setattr__(value, "__pydantic_fields_set__", set(notes["set"]))
    inner = notes.get("in", {})
    parts = {at: amended(part, inner[str(at)]) for at, part in _parts(value) if str(at) in inner}
    if isinstance(value, tuple):
        return tuple.__new__(type(value), (parts.get(at, part) for at, part in enumerate(value)))
    for at, part in parts.items():
        if isinstance(value, list | dict):
            value[at] = part
        elif part is not getattr(value, at):
            object.__setattr__(value, at, part)
    return value


def _parts(value: Any) -> Iterable[tuple[Any, Any]]:
    if isinstance(value, list | tuple):
        return enumerate(value)
    if isinstance(value, dict):
        return value.items()
    return [(name, getattr(value, name, None)) for name in fields_of(value)]
