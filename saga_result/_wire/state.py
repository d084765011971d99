"""What an object holds, read and set without its constructor."""

import dataclasses
from functools import cached_property, lru_cache
from types import MemberDescriptorType
from typing import Any

from pydantic import BaseModel

_MISSING = object()


def has_fields(cls: type) -> bool:
    return BaseModel in cls.__mro__ or hasattr(cls, "__dataclass_fields__")


def is_named_tuple(cls: type) -> bool:
    return issubclass(cls, tuple) and hasattr(cls, "_fields")


def origin_of(cls: type) -> type:
    """`Page` for the model `Page[int]`, which Pydantic makes a class of its own."""
    return getattr(cls, "__pydantic_generic_metadata__", {}).get("origin") or cls


def state_of(value: object) -> dict[str, Any]:
    """Its attributes, in slots or not, apart from those that a `cached_property` would make again."""
    cls: Any = type(value)
    slots, skipped = _layout(cls)
    state = dict(getattr(value, "__dict__", ()))
    for name in slots:
        if (held := getattr(value, name, _MISSING)) is not _MISSING:
            state[name] = held
    for name in skipped:
        state.pop(name, None)
    return state


@lru_cache(maxsize=512)
def _layout(cls: type) -> tuple[list[str], list[str]]:
    members = {name: type(member) for base in reversed(cls.__mro__) for name, member in vars(base).items()}
    slots = [name for name, kind in members.items() if kind is MemberDescriptorType]
    cached = [name for name, kind in members.items() if kind is cached_property]
    return [name for name in slots if name not in ("__dict__", "__weakref__")], [*cached, "__orig_class__"]


def with_state(cls: Any, state: dict[str, Any]) -> object:
    """A dataclass or a model with those attributes. A field that its class has gained since takes its default."""
    record = object.__new__(cls)
    for name, value in state.items():
        object.__setattr__(record, name, value)
    if isinstance(record, BaseModel):
        for name, info in cls.model_fields.items():
            if name not in state and not info.is_required():
                vars(record)[name] = info.get_default(call_default_factory=True, validated_data=state)
        return record
    for field in dataclasses.fields(cls):
        if field.name not in state and field.default_factory is not dataclasses.MISSING:
            object.__setattr__(record, field.name, field.default_factory())
        elif field.name not in state and field.default is not dataclasses.MISSING:
            object.__setattr__(record, field.name, field.default)
    return record
