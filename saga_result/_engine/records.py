"""Dataclasses, models, enums and the like as JSON data, through Pydantic, with proof that nothing was lost."""

import dataclasses
from functools import lru_cache
from typing import Any

from pydantic import ConfigDict, PydanticUserError, TypeAdapter
from pydantic_core import from_json, to_json

from saga_result._engine.notes import Notes, amended, fields_of, notes_on
from saga_result._text import type_name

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
    """Name the fields and not their values: this message may be stored unencrypted."""
    problems = error.errors() if hasattr(error, "errors") else []
    fields = "; ".join(f"{'.'.join(map(str, each['loc'][1:])) or 'value'}: {each['type']}" for each in problems[:5])
    return TypeError(f"the data does not fit {getattr(hint, '__name__', hint)} ({fields or type_name(error)})")


def _difference(sent: Any, back: Any, path: str) -> str | None:
    """Where `back` is not what was sent: a subclass cut down to its base, say, or a secret that was masked."""
    if sent == back or (type(sent) is type(back) and not fields_of(sent) and dataclasses.is_dataclass(sent)):
        return None
    if isinstance(sent, list | tuple) and isinstance(back, list | tuple) and len(sent) == len(back):
        parts = [(path + "[...]", *pair) for pair in zip(sent, back, strict=True)]
    elif type(sent) is not type(back):
        twins = ", or tell classes with the same fields apart by a Literal field" * bool(fields_of(back))
        return f"{path} is a {type_name(sent)}, and would arrive as a {type_name(back)}: declare its exact type{twins}"
    elif isinstance(sent, dict) and sent.keys() == back.keys():
        parts = [(path + "[...]", sent[key], back[key]) for key in sent]
    elif names := fields_of(sent):
        parts = [(f"{path}.{name}", getattr(sent, name), getattr(back, name, None)) for name in names]
    else:
        both_nan = isinstance(sent, float) and sent != sent and back != back
        return None if both_nan else f"{path} would not arrive as it was sent"
    return next(filter(None, (_difference(one, other, where) for where, one, other in parts)), None)
