"""Values, errors and exceptions as tagged plain data. This is version 1 of a stored format.

None, booleans, integers, finite floats, strings and lists stand for themselves. Anything else is tagged with its class,
so that two errors with the same fields stay apart:

    {"type": "Declined", "module": "shop", "value": {"short_by": 10}}

A tag only chooses among classes that are already loaded, and that the step's annotations allow.
"""

import dataclasses
import json
import math
from collections.abc import Iterable
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from functools import lru_cache, partial
from types import MemberDescriptorType, NoneType
from typing import Any, Literal, get_args, get_origin, get_type_hints
from uuid import UUID

from pydantic import BaseModel
from typing_extensions import is_protocol, is_typeddict

from saga_result._errors import RollbackError, UndoFailure
from saga_result._model.hints import members
from saga_result._model.text import type_name
from saga_result._stack.pending import by_name_only, undo_names
from saga_result._wire import records
from saga_result._wire.classes import blank_exception, descendants, loaded, module_of, only_one
from saga_result._wire.notes import fields_of

VERSION = 1

_SCALARS = (NoneType, bool, int, str)
_COLLECTIONS: dict[str, type] = {kind.__name__: kind for kind in (tuple, set, frozenset, dict)}
_STANDARD = (float, bytes, Decimal, UUID, datetime, date, time, timedelta)
_BUILT_IN = {*_SCALARS, *_COLLECTIONS.values(), *_STANDARD, list}
_FAILURES_IN_FULL = 20  # Of a RollbackError. The rest keep only the name of their error's class.
_LARGEST_ATTRIBUTE = 65_536  # An exception may hold a whole response, and engines limit what they store.


class Codec:
    """Encodes what some annotations allow. `Any` allows every dataclass, model, enum and named tuple."""

    def __init__(self, hints: Iterable[Any]) -> None:
        self._hints: dict[Any, Any] = {}
        self._open = False
        ahead = [member for hint in hints for member in members(hint)]
        for hint in ahead:
            cls, arguments = get_origin(hint) or hint, get_args(hint)
            if cls is Literal:
                ahead += map(type, arguments)
                continue
            if cls in (Any, object) or not isinstance(cls, type) or is_protocol(cls) or is_typeddict(cls):
                self._open |= hint is not Ellipsis
            elif cls in (list, *_COLLECTIONS.values()) or cls.__module__ == "collections.abc":
                self._open |= not arguments
            elif not any(cls == plain for plain in _BUILT_IN):  # `==` sees through a sandbox's proxy of a class.
                for each in dict.fromkeys((cls, records.origin_of(cls))):
                    known = self._hints.setdefault(each, hint)
                    self._hints[each] = hint if known == hint else known | hint  # Box[int] and Box[str].
            ahead += (member for argument in arguments for member in members(argument) if member not in ahead)
        self._declared = tuple(self._hints)
        self._by_tag = {(cls.__qualname__, module_of(cls)): cls for cls in (*_STANDARD, *self._declared)}

    def checked(self, step: str) -> "Codec":
        """Refuse a declared class that could never be stored, before the step runs and returns one."""
        try:
            for cls, hint in self._hints.items():
                is_base = any(map(_is_record, list(descendants([cls]))[1:]))
                if not (is_base or issubclass(cls, Exception) or _wraps_exception(cls)):
                    records.adapter(hint)
        except TypeError as error:
            raise TypeError(f"the step {step!r} cannot run on an engine: {error}") from None
        return self

    def encode(self, value: Any) -> Any:
        cls: Any = type(value)
        notes = None
        if cls in _SCALARS or (cls is float and math.isfinite(value)):
            return value
        if cls is list:
            return [self.encode(item) for item in value]
        if cls is dict:
            data: Any = [[self.encode(key), self.encode(item)] for key, item in value.items()]
        elif cls in (tuple, set, frozenset):
            data = [self.encode(item) for item in value]
        elif isinstance(value, Exception):
            data = _encode_exception(value)
        elif cls in _STANDARD or isinstance(value, self._declared) or (self._open and _is_record(cls)):
            if _wraps_exception(cls):
                data = {"$fields": {name: OPEN.encode(getattr(value, name)) for name in fields_of(value)}}
            else:
                data, notes = records.dump(value, self._hints.get(cls, cls))
        else:
            raise TypeError(
                f"a {type_name(value)} cannot be stored: it must be a dataclass, a Pydantic model or an enum, "
                "and the step's annotations must name it or a base class of it"
            )
        tagged = {"type": cls.__qualname__, "module": module_of(cls), "value": data}
        return {**tagged, "notes": notes} if notes else tagged

    def decode(self, data: Any) -> Any:
        if type(data) is list:
            return [self.decode(item) for item in data]
        if type(data) is not dict:
            return data
        name, module, value = data["type"], data["module"], data["value"]
        if module == "builtins" and name in _COLLECTIONS:
            return _COLLECTIONS[name](self.decode(value))
        cls = self._by_tag.get((name, module)) or loaded(name, module, self._declared)
        if cls is None and self._open and (found := loaded(name, module, (object,))) and _is_record(found):
            cls = found
        cls = cls or only_one(name.rpartition(".")[2], self._declared)  # It has moved to another module.
        if type(value) is dict and "$bases" in value and (cls is None or issubclass(cls, BaseException)):
            return _decode_exception(cls, name, module, value)
        if cls is None:
            raise TypeError(f"the stored {name!r} of {module!r} is not a class that the annotations allow")
        if dataclasses.is_dataclass(cls) and "$fields" in value:
            record: object = object.__new__(cls)
            for field, stored in value["$fields"].items():
                object.__setattr__(record, field, OPEN.decode(stored))
            return record
        return records.load(value, data.get("notes", {}), self._hints.get(cls, cls))


def _is_record(cls: type) -> bool:
    is_named_tuple = issubclass(cls, tuple) and hasattr(cls, "_fields")
    return is_named_tuple or dataclasses.is_dataclass(cls) or issubclass(cls, BaseModel | Enum)


@lru_cache(maxsize=512)
def _wraps_exception(cls: type) -> bool:
    """Whether it is a dataclass with an exception in a field, as `catch` often makes. Pydantic cannot store that."""
    try:
        hints = get_type_hints(cls).values() if dataclasses.is_dataclass(cls) else ()
    except NameError:
        return False
    return any(isinstance(each, type) and issubclass(each, Exception) for hint in hints for each in members(hint))


OPEN = Codec([Any])


def lineage(cls: type) -> list[list[str]]:
    """The names of an exception class and of its bases."""
    return [[module_of(base), base.__qualname__] for base in cls.__mro__ if issubclass(base, Exception)]


def _encode_exception(exception: Exception) -> dict[str, Any]:
    data: dict[str, Any] = {"$bases": lineage(type(exception))[1:]}
    if isinstance(exception, RollbackError):
        failures = [
            [step, _at_best(error) if number < _FAILURES_IN_FULL else type_name(error)]
            for number, (step, error) in enumerate(exception.failures)
        ]
        return data | {
            "cause": _at_best(exception.cause),
            "failures": failures,
            "pending": undo_names(exception.pending),
        }

    state = {name: value for name, value in vars(exception).items() if name != "__reduce_ex__"}
    for cls in type(exception).__mro__:
        if cls not in (BaseException, AttributeError):  # The second holds whatever object was being read.
            slots = (name for name, slot in vars(cls).items() if type(slot) is MemberDescriptorType)
            native = cls.__module__ == "builtins"  # There, an unset slot reads as None, and setting it shows.
            state |= {
                n: v for n in slots if (v := getattr(exception, n, ...)) is not ... and (v is not None or not native)
            }
    attributes = {}
    for name, value in state.items():
        with suppress(TypeError, RecursionError):
            attributes[name] = _bounded(value)
    return data | {"args": [_at_best(argument) for argument in exception.args], "attributes": attributes}


def _bounded(value: object) -> Any:
    data = OPEN.encode(value)
    if len(json.dumps(data)) > _LARGEST_ATTRIBUTE:
        raise TypeError("too large to store")
    return data


def _at_best(value: object) -> Any:
    try:
        return _bounded(value)
    except (TypeError, RecursionError):
        return (value if isinstance(value, str) else repr(value))[:1000]


def _if_known(data: Any) -> Any:
    try:
        return OPEN.decode(data)
    except TypeError:
        return data


def _decode_exception(cls: Any, name: str, module: str, data: dict[str, Any]) -> Exception:
    if "failures" in data:
        failures = [UndoFailure(step, _if_known(error)) for step, error in data["failures"]]
        return RollbackError(_if_known(data["cause"]), failures, by_name_only(data["pending"]))
    own = cls if cls is not None and issubclass(cls, Exception) else loaded(name, module, (Exception,))
    bases: list[Any] = [loaded(base, place, (Exception,)) for place, base in data["$bases"]]
    args = [_if_known(argument) for argument in data["args"]]
    exception = blank_exception([own, *bases], name, module, args)
    object.__setattr__(exception, "args", tuple(args))
    for attribute, value in data["attributes"].items():
        with suppress(AttributeError, TypeError):  # Some native attributes are read-only, and come from `args`.
            object.__setattr__(exception, attribute, _if_known(value))
    return exception


def restore(text: str) -> Any:
    """Read an exception back from a pickle."""
    return OPEN.decode(json.loads(text))


restore.__module__ = "saga_result._wire"  # The path that pickles store, whichever file holds the function.


def make_picklable(exception: object) -> None:
    """Engines pickle a workflow's outcome, and an exception with its own `__init__` does not survive that."""
    if isinstance(exception, Exception) and hasattr(type(exception).__init__, "__code__"):
        vars(exception)["__reduce_ex__"] = partial(_reduced, exception)


def _reduced(exception: Exception, protocol: int) -> tuple[Any, ...]:
    return restore, (json.dumps(OPEN.encode(exception)),)
