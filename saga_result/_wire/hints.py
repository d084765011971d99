"""The classes that annotations name, down through their fields, and which of them could not be stored."""

import dataclasses
from collections import abc
from collections.abc import Iterable, Iterator
from contextlib import suppress
from enum import Enum
from types import UnionType
from typing import Annotated, Any, Literal, get_args, get_origin, get_type_hints

import pydantic
from typing_extensions import is_protocol, is_typeddict

from saga_result._wire.classes import descendants
from saga_result._wire.records import adapter, is_record
from saga_result._wire.standard import FROM_ARGUMENTS, LEAVES
from saga_result._wire.state import has_fields, is_named_tuple

_SECRETS = (pydantic.Secret, pydantic.SecretStr, pydantic.SecretBytes)
_STREAMS = (abc.Iterable, abc.Iterator, abc.Generator, abc.AsyncIterable, abc.AsyncIterator, abc.AsyncGenerator)
_CODE: tuple[object, ...] = (type, abc.Callable, abc.Awaitable, abc.Coroutine, pydantic.ImportString)
_NO_SERIALIZERS = (
    *(pydantic.AfterValidator, pydantic.BeforeValidator, pydantic.PlainValidator, pydantic.WrapValidator),
    *(pydantic.Discriminator, pydantic.Tag),
)


def is_open(cls: Any) -> bool:
    """Whether an annotation leaves the classes of its values unsaid."""
    return cls in (Any, object) or not isinstance(cls, type) or is_protocol(cls) or is_typeddict(cls)


def classes_in(hints: Iterable[Any]) -> Iterator[tuple[type, str]]:
    """Each class, and the field that names it, if any. A field with a Pydantic serializer of its own is left out."""
    ahead = [(hint, "", False) for hint in hints]
    seen = []
    for hint, where, in_record in ahead:
        if (hint, in_record) in seen:
            continue
        seen.append((hint, in_record))
        cls, inner = get_origin(hint) or hint, get_args(hint)
        if cls is Annotated and pydantic.ImportString in map(type, inner):
            inner = (pydantic.ImportString,)
        elif cls is Annotated:
            inner = () if in_record and any(map(_may_serialize, inner[1:])) else inner[:1]
        elif cls is Literal:
            inner = tuple(map(type, inner))
        elif not isinstance(cls, type):  # It may be an alias or a `NewType`.
            inner += tuple(getattr(cls, name) for name in ("__value__", "__supertype__") if hasattr(cls, name))
        elif cls is not UnionType:
            yield cls, where
            fields = _field_hints(cls).items()
            ahead += ((each, f"{cls.__name__}.{name}", in_record or is_record(cls)) for name, each in fields)
        ahead += ((each, where, in_record) for each in inner)


def _may_serialize(metadata: object) -> bool:
    return hasattr(metadata, "__get_pydantic_core_schema__") and not isinstance(metadata, _NO_SERIALIZERS)


def _field_hints(cls: Any) -> dict[str, Any]:
    if issubclass(cls, Exception | Enum) or not (has_fields(cls) or is_named_tuple(cls) or is_typeddict(cls)):
        return {}
    hints = _resolved(cls) or {}
    if issubclass(cls, pydantic.BaseModel):
        hints = {name: hints.get(name) for name in cls.__private_attributes__}
        hints |= {name: info.rebuild_annotation() for name, info in cls.model_fields.items()}
    elif hasattr(cls, "__get_pydantic_core_schema__"):
        return {}
    elif has_fields(cls):
        hints = {field.name: hints.get(field.name) for field in dataclasses.fields(cls)}
    if own := getattr(cls, "__pydantic_decorators__", None):
        written = {name for each in own.field_serializers.values() for name in each.info.fields}
        if own.model_serializers or "*" in written or getattr(cls, "model_config", {}).get("json_encoders"):
            return {}
        return {name: hint for name, hint in hints.items() if name not in written}
    return hints


def _resolved(cls: type) -> dict[str, Any] | None:
    for names in (None, {cls.__name__: cls}):  # A class that is defined in a function may name itself.
        with suppress(NameError, AttributeError, TypeError):
            return get_type_hints(cls, localns=names, include_extras=True)
    return None


def objection_to(cls: Any) -> str | None:
    """What to do about a class whose instances could not be stored, if it is one."""
    if cls in _STREAMS:
        return "it may be a generator, so declare a list or a Sequence"
    if cls in _CODE:
        return "code is never stored, so pass a name or an enum that stands for it"
    if issubclass(cls, _SECRETS):
        return "a secret is never stored, so pass a reference to it, or give the field a serializer"
    if is_open(cls) or cls in (*LEAVES, *FROM_ARGUMENTS) or cls.__module__ == "collections.abc":
        return None
    if issubclass(cls, BaseException | Enum) or adapter(cls) is not None:
        return None
    if is_record(cls):
        return "define or import the classes of its fields at the top of its module" if _resolved(cls) is None else None
    return None if any(map(is_record, descendants([cls]))) else "make it a dataclass, a Pydantic model or an enum"
