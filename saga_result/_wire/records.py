"""Dataclasses, models, enums and the like as JSON data, through Pydantic, with proof that nothing was lost."""

from enum import Enum
from functools import lru_cache
from typing import Any

from pydantic import AnyUrl, ConfigDict, PydanticUserError, TypeAdapter
from pydantic_core import SchemaError, from_json, to_json

from saga_result._model.text import type_name
from saga_result._wire.notes import Convert, Notes, amended, notes_on
from saga_result._wire.state import has_fields, is_named_tuple

_CONFIG = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64", ser_json_inf_nan="strings", allow_inf_nan=True)


def is_record(cls: type) -> bool:
    return has_fields(cls) or is_named_tuple(cls) or issubclass(cls, Enum | AnyUrl)


@lru_cache(maxsize=512)
def adapter(hint: Any) -> TypeAdapter[Any] | None:
    """None if Pydantic does not know the type, or that of one of its fields."""
    try:
        # Inside a tuple, because only a type with no configuration of its own may be given one.
        built: TypeAdapter[Any] = TypeAdapter(tuple[hint], config=_CONFIG)
        built.rebuild()
    except (PydanticUserError, SchemaError, NameError):
        return None
    return built


def dump(value: object, hint: Any, encode: Convert) -> dict[str, Any] | None:
    """Its `value` and any `notes`, or None if Pydantic cannot bring it back."""
    if (known := adapter(hint)) is None:
        return None
    try:
        text = known.dump_json((value,), by_alias=False, round_trip=True, warnings=False)
        data, back = from_json(text, allow_inf_nan=False)[0], known.validate_json(text, by_alias=True, by_name=True)[0]
    except Exception:  # A validator or a `__post_init__` may raise anything.
        return None
    if (notes := notes_on(value, back, encode)) is None:
        return None
    return {"value": data, "notes": notes} if notes else {"value": data}


def load(data: Any, notes: Notes, hint: Any, decode: Convert) -> Any:
    name = getattr(hint, "__name__", hint)
    if (known := adapter(hint)) is None:
        raise TypeError(f"Pydantic cannot read a {name}: has the type of one of its fields changed?")
    try:
        return amended(known.validate_json(to_json([data]), by_alias=True, by_name=True)[0], notes, decode)
    except ValueError as error:  # Name the top fields, and no value or key: this message may be stored unencrypted.
        problems = error.errors() if hasattr(error, "errors") else []
        fields = "; ".join(f"{(*each['loc'], 'value')[1]}: {each['type']}" for each in problems[:5])
        raise TypeError(f"the data does not fit {name} ({fields or type_name(error)})") from None
