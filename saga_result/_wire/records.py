"""Dataclasses, models, enums and the like as JSON data, through Pydantic, with proof that nothing was lost."""

import dataclasses
from collections.abc import Iterable
from functools import cached_property, lru_cache
from itertools import repeat
from typing import Any

from pydantic import BaseModel, ConfigDict, PydanticUserError, TypeAdapter
from pydantic_core import from_json, to_json

from saga_result._model.text import type_name
from saga_result._wire.notes import PLAIN, Notes, amended, fields_of, notes_on

_CONFIG = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64", ser_json_inf_nan="strings")


@lru_cache(maxsize=512)
def adapter(hint: Any) -> TypeAdapter[Any]:
    name = getattr(hint, "__name__", hint)
    try:
        # Inside a tuple, because only a type with no configuration of its own may be given one.
        built: TypeAdapter[Any] = TypeAdapter(tuple[hint], config=_CONFIG)
        built.rebuild()
    except (PydanticUserError, NameError) as error:
        raise TypeError(
            f"{name} cannot be stored: make it, and the type of each of its fields, a dataclass, a Pydantic model "
            f"or an enum ({str(error).splitlines()[0].partition('. Set')[0]})"
        ) from None
    return built


def dump(value: object, hint: Any) -> tuple[Any, Notes]:
    notes = notes_on(value)
    try:
        text = adapter(hint).dump_json((value,), by_alias=True, round_trip=True, warnings=False)
    except ValueError as error:
        raise _unfit(hint, error) from None
    if lost := _difference(value, _read(text, notes, hint), type_name(value)):
        raise TypeError(lost)
    return from_json(text)[0], notes


def load(data: Any, notes: Notes, hint: Any) -> Any:
    return _read(to_json([data]), notes, hint)


def _read(text: bytes, notes: Notes, hint: Any) -> Any:
    try:
        return amended(adapter(hint).validate_json(text, by_alias=True, by_name=True)[0], notes)
    except ValueError as error:
        raise _unfit(hint, error) from None


def _unfit(hint: Any, error: ValueError) -> TypeError:
    """Name the top fields, and no value or key: this message may be stored unencrypted."""
    problems = error.errors() if hasattr(error, "errors") else []
    fields = "; ".join(f"{(*each['loc'], 'value')[1]}: {each['type']}" for each in problems[:5])
    return TypeError(f"the data does not fit {getattr(hint, '__name__', hint)} ({fields or type_name(error)})")


def _difference(sent: Any, back: Any, path: str) -> str | None:
    """Where `back` is not what was sent: a subclass cut down to its base, say, or a secret that was masked.

    `==` is no judge of that. It takes two named tuples or two `IntEnum`s for the same, and may skip fields.
    """
    kind = type(sent)
    if kind is not type(back) and origin_of(kind) is not origin_of(type(back)):
        widened = kind in (int, float) and sent == back  # As an `int` may be, in a field of `float`.
        if not widened and {kind, type(back)} != {list, tuple}:
            twins = ", or tell classes with the same fields apart by a Literal field" * bool(fields_of(back))
            arrival = f"is a {type_name(sent)}, and would arrive as a {type_name(back)}"
            return f"{path} {arrival}: declare its exact type{twins}"
    parts: Iterable[tuple[str, Any, Any]]
    if isinstance(sent, list | tuple) and len(sent) == len(back):
        parts = zip(repeat(f"{path}[...]"), sent, back)
    elif isinstance(sent, dict) and len(sent) == len(back):
        parts = zip(repeat(f"{path}[...]"), sent.items(), back.items())
    elif isinstance(sent, BaseModel) or dataclasses.is_dataclass(sent):
        parts = [(f"{path}.{name}", getattr(sent, name, None), getattr(back, name, None)) for name in _state(sent)]
    else:
        same = sent == back or (kind is float and sent != sent and back != back)
        return None if same else f"{path} would not arrive as it was sent"
    for where, one, other in parts:
        if (type(one) not in PLAIN or type(one) is not type(other) or one != other) and (
            lost := _difference(one, other, where)
        ):
            return lost
    return None


def _state(record: Any) -> Iterable[str]:
    """The names of all that a record holds, in its fields or beside them."""
    names = {*fields_of(record), *getattr(record, "__dict__", ()), *(getattr(record, "__pydantic_private__", ()) or ())}
    cls = type(record)
    return sorted(name for name in names - {"__orig_class__"} if type(getattr(cls, name, None)) is not cached_property)


def origin_of(cls: type) -> type:
    """`Page` for the model `Page[int]`, which Pydantic makes a class of its own."""
    return getattr(cls, "__pydantic_generic_metadata__", {}).get("origin") or cls
