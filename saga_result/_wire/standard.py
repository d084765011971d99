"""The standard library's classes that can be stored under any annotation, and subclasses of them."""

import ipaddress
import pathlib
import re
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Callable, Mapping, Sequence, Set
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from fractions import Fraction
from types import MappingProxyType, NoneType
from typing import Any
from uuid import UUID
from zoneinfo import ZoneInfo

from saga_result._wire.state import is_named_tuple, state_of

SCALARS = frozenset({NoneType, bool, int, str})
COLLECTIONS: dict[str, type] = {cls.__name__: cls for cls in (tuple, set, frozenset, dict)}

_PATHS = (pathlib.PosixPath, pathlib.WindowsPath, pathlib.PurePosixPath, pathlib.PureWindowsPath)

# Pydantic writes these.
LEAVES = frozenset(
    {float, bytes, Decimal, Fraction, UUID, datetime, date, time, timedelta, ZoneInfo, *_PATHS}
    | {getattr(ipaddress, f"IPv{version}{kind}") for version in "46" for kind in ("Address", "Interface", "Network")}
)

_FACTORIES = {cls.__name__: cls for cls in (int, float, str, list, Decimal, Counter, deque, *COLLECTIONS.values())}


def _factory_name(value: defaultdict[Any, Any]) -> str | None:
    return next((name for name, cls in _FACTORIES.items() if cls is value.default_factory), None)


# Pydantic would lose a part of these, so each has a way to get its arguments, and a way to make it from them.
FROM_ARGUMENTS: dict[type, tuple[Callable[[Any], list[Any]], Callable[..., object]]] = {
    **{cls: (lambda value: [str(value)], cls) for cls in _PATHS},  # For a name that is not UTF-8.
    bytearray: (lambda value: [bytes(value)], bytearray),
    complex: (lambda value: [value.real, value.imag], complex),
    deque: (lambda value: [list(value), value.maxlen], deque),
    range: (lambda value: [value.start, value.stop, value.step], range),
    re.Pattern: (lambda value: [value.pattern, value.flags], re.compile),
    MappingProxyType: (lambda value: [dict(value)], MappingProxyType),
    type({}.keys()): (list, lambda *keys: dict.fromkeys(keys).keys()),
    type({}.values()): (list, lambda *values: dict(enumerate(values)).values()),
    type({}.items()): (list, lambda *items: dict(items).items()),
    defaultdict: (
        lambda value: [_factory_name(value), dict(value)],
        lambda factory, items: defaultdict(_FACTORIES.get(factory), items),
    ),
}

_EXTENSIBLE = (str, int, float, bytes, Decimal, list, *COLLECTIONS.values())
_TO_BASE: list[tuple[type, Callable[[Any], object]]] = [
    (str, str.__str__),
    *((cls, cls) for cls in _EXTENSIBLE[1:]),
    (datetime, lambda value: datetime.combine(value, datetime.timetz(value))),
    (date, lambda value: date(value.year, value.month, value.day)),
    (time, lambda value: datetime.combine(date.min, value).timetz()),
    (timedelta, timedelta().__add__),
    (UUID, lambda value: UUID(int=value.int)),
    (pathlib.PurePath, pathlib.Path),
    (Mapping, dict),
    (Set, set),
    (Sequence, tuple),
    (Sequence, list),
]


def base_value(value: object) -> object | None:
    """An equal value of another, standard class, such as 200 for `HTTPStatus.OK`, if there is one."""
    bases = (make(value) for cls, make in _TO_BASE if isinstance(value, cls))
    return next((base for base in bases if type(base) is not type(value) and base == value), None)


def as_subclass(cls: Any, base: object) -> object:
    """The value `base` as an instance of `cls`, or as it is if it cannot be made one."""
    with suppress(TypeError, ValueError):
        if issubclass(cls, Enum):
            return cls(base)
        if is_named_tuple(cls) and isinstance(base, tuple) and len(base) != len(cls._fields):
            return cls(*base)  # It has gained a field since.
        if type(base) in _EXTENSIBLE:
            maker: Any = OrderedDict if issubclass(cls, OrderedDict) else type(base)
            made = maker.__new__(cls, base)
            if isinstance(made, list | set | dict):
                maker.__init__(made, base)
            return made
    return base


def adds_only_its_class(value: object, base: object) -> bool:
    """Whether `as_subclass` would bring all of it back."""
    if isinstance(value, Enum):
        return as_subclass(type(value), base) is value
    return not state_of(value) and type(as_subclass(type(value), base)) is type(value)
