"""Exceptions as data: the names of their bases, their `args`, and those of their attributes that can be stored."""

import json
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from typing import Any

from pydantic import ValidationError

from saga_result._errors import RollbackError, UndoFailure, UndoRefusal
from saga_result._model.text import type_name
from saga_result._stack.pending import by_name_only, undo_names
from saga_result._wire.classes import Incomplete, blank_exception, lineage, loaded
from saga_result._wire.notes import Convert
from saga_result._wire.state import state_of

_FAILURES_IN_FULL = 20  # Of a RollbackError. The rest keep only the name of their error's class.
_LARGEST_ATTRIBUTE = 65_536  # An exception may hold a whole response, and engines limit what they store.

_being_written: ContextVar[tuple[int, ...]] = ContextVar("being_written", default=())


def dump(exception: Exception, encode: Convert) -> dict[str, Any]:
    if id(exception) in _being_written.get():
        raise TypeError(f"a {type_name(exception)} cannot be stored inside itself")
    token = _being_written.set((*_being_written.get(), id(exception)))
    try:
        data = _rollback(exception, encode) if isinstance(exception, RollbackError) else _contents(exception, encode)
    finally:
        _being_written.reset(token)
    return {"$bases": lineage(type(exception))[1:], **data}


def _rollback(error: RollbackError, encode: Convert) -> dict[str, Any]:
    failures = [
        [step, _at_best(failure, encode) if number < _FAILURES_IN_FULL else type_name(failure)]
        for number, (step, failure) in enumerate(error.failures)
    ]
    refused = [number for number, failure in enumerate(error.failures) if isinstance(failure, UndoRefusal)]
    cause = _at_best(error.cause, encode)
    return {"cause": cause, "failures": failures, "refused": refused, "pending": undo_names(error.pending)}


def _contents(exception: Exception, encode: Convert) -> dict[str, Any]:
    attributes = {}
    left_behind = list(exception._left_behind) if isinstance(exception, Incomplete) else []
    for name, value in _attributes(exception).items():
        try:
            attributes[name] = _bounded(value, encode)
        except Exception:
            left_behind.append(name)
    data = {"args": _arguments(exception, encode), "attributes": attributes}
    if left_behind or hasattr(type(exception), "__getattr__"):  # Its `__str__` may need what is missing.
        data |= {"left_behind": left_behind, "message": _text(str, exception, 10_000)}
    return data


def _attributes(exception: Exception) -> dict[str, Any]:
    state = state_of(exception) | vars(exception)
    for cls in type(exception).__mro__:
        if cls.__module__ == "builtins":
            # These three hold a flag, what `args` has, and whatever object was being read.
            unwanted = cls in (BaseException, BaseExceptionGroup, AttributeError)
            for name in (state.keys() & vars(cls).keys()) - vars(exception).keys():
                if unwanted or state[name] is None:  # An unset slot reads as None, and setting it shows.
                    del state[name]
    state.pop("__reduce_ex__", None)
    return state


def _arguments(exception: Exception, encode: Convert) -> list[Any]:
    if isinstance(exception, ExceptionGroup):
        return [exception.message, [encode(each) for each in exception.exceptions]]
    if isinstance(exception, ValidationError):  # It keeps its errors out of `args`.
        problems = exception.errors(include_url=False, include_context=False, include_input=False)
        return [exception.title, encode(problems[:100])]
    return [_at_best(argument, encode) for argument in exception.args]


def _bounded(value: object, encode: Convert) -> Any:
    data = encode(value)
    if len(json.dumps(data)) > _LARGEST_ATTRIBUTE:
        raise TypeError("too large to store")
    return data


def _at_best(value: object, encode: Convert) -> Any:
    try:
        return _bounded(value, encode)
    except Exception:
        return _text(str if isinstance(value, str) else repr, value, 1000)


def _text(show: Callable[[object], str], value: object, limit: int) -> str:
    try:
        return show(value)[:limit]
    except Exception:
        return f"<{type_name(value)}>"


def load(cls: Any, name: str, module: str, data: dict[str, Any], decode: Convert) -> Exception:
    def if_known(stored: Any) -> Any:
        try:
            return decode(stored)
        except TypeError:
            return stored

    if "failures" in data:
        refused = set(data.get("refused", ()))
        failures = [
            (UndoRefusal if number in refused else UndoFailure)(step, if_known(error))
            for number, (step, error) in enumerate(data["failures"])
        ]
        return RollbackError(if_known(data["cause"]), failures, by_name_only(data["pending"]))
    own = cls if cls is not None and issubclass(cls, Exception) else loaded(name, module, (Exception,))
    bases: list[Any] = [loaded(base, place, (Exception,)) for place, base in data["$bases"]]
    args = [if_known(argument) for argument in data["args"]]
    exception = blank_exception([own, *bases], name, module, args, data.get("left_behind", ()), data.get("message"))
    state = {attribute: if_known(value) for attribute, value in data["attributes"].items()}
    for attribute, value in {"args": () if isinstance(exception, ValidationError) else tuple(args), **state}.items():
        with suppress(AttributeError, TypeError):  # Some native attributes are read-only, and come from `args`.
            object.__setattr__(exception, attribute, value)
    return exception
