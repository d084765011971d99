"""Building an error from its type.

Hypothesis takes longer to import than a whole check takes, so plain data is built here, with the simplest values as
Hypothesis would choose them. All the rest, and whatever a constructor rejects, goes to Hypothesis.
"""

import builtins
import inspect
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import is_dataclass
from enum import Enum
from functools import lru_cache, partial
from types import NoneType
from typing import Any, Literal, TypeVar, get_args, get_origin

from saga_result._model.hints import hints_of, members

_EMPTY = (bool, int, float, str, bytes, list, dict, set, frozenset, NoneType)
_DEEPEST = 8
_REQUIRED = inspect.Parameter.empty

Maker = Callable[[], object]  # Each trial gets an error of its own, since a saga may raise or change it.


def examples_of(hint: Any) -> list[Maker]:
    """One value of a class, and one more for each other choice in a field. A type that says nothing has none."""
    if hint in (Any, object) or isinstance(hint, TypeVar):
        return []
    if choices := _choices(hint):
        return [partial(_itself, each) for each in choices]
    try:
        _simplest(hint, 0)
    except Exception:
        if isinstance(hint, type) and issubclass(hint, BaseException):
            return [partial(exception_of, hint)]
        return [partial(_itself, _generated(hint))]
    return [partial(_simplest, hint, 0), *_variations(hint)]


def _itself(value: object) -> object:
    return value


def _choices(hint: Any) -> list[object]:
    """Every value of a `bool`, an enum or a `Literal`."""
    if get_origin(hint) is Literal:
        return list(get_args(hint))
    return [False, True] if hint is bool else list(hint) if isinstance(hint, type) and issubclass(hint, Enum) else []


def _variations(hint: Any) -> Iterator[Maker]:
    kind = get_origin(hint) or hint
    if kind in (*_EMPTY, tuple) or not _has_fields(kind):
        return
    for name, (field, default) in _fields(kind).items():
        choices = [choice for member in members(field) for choice in _choices(member)]
        usual = _simplest(field, 1) if choices and default is _REQUIRED else default
        for choice in (choice for choice in choices if choice is not usual):
            with suppress(Exception):  # Its constructor may reject that.
                (make := partial(_built, kind, 0, {name: choice}))()
                yield make


def exception_of(kind: Any) -> BaseException:
    """Its class is all that a retry or a `catch` looks at, so if need be it is made with anything, or with nothing."""
    makers: tuple[Callable[[], BaseException], ...] = (
        partial(_simplest, kind, 0),
        lambda: kind(**{each.name: _anything(kind, each) for each in _parameters(kind) if each.default is _REQUIRED}),
        lambda: kind(**dict.fromkeys(_required(kind))),
        lambda: kind(*[""] * len(_required(kind))),
    )
    for make in makers:
        with suppress(Exception):
            return make()
    blank: BaseException = kind.__new__(kind)
    return blank


class _Handle:
    """Stands for a response, a connection or the like. As with those, an engine cannot store it."""

    def __getattr__(self, name: str) -> int:
        if name.startswith("_"):
            raise AttributeError(name)
        return 0


def _anything(kind: type, parameter: inspect.Parameter) -> object:
    hint = parameter.annotation
    if isinstance(hint, str):  # It may be imported only for type checkers, and yet be a public name of the package.
        scopes = (sys.modules.get(kind.__module__), sys.modules.get(kind.__module__.partition(".")[0]), builtins)
        hint = next((getattr(scope, hint) for scope in scopes if hasattr(scope, hint)), None)
    try:
        return "" if hint is _REQUIRED else _simplest(hint, 1)
    except Exception:
        is_record = is_dataclass(hint) or hasattr(hint, "__pydantic_fields__")
        return _Handle() if isinstance(hint, type) and not is_record else None


def _simplest(hint: Any, depth: int) -> Any:
    alternatives = list(members(hint))
    hint = NoneType if NoneType in alternatives else alternatives[0]
    kind = get_origin(hint) or hint
    if kind in _EMPTY:
        return kind()
    if kind is tuple:
        return () if ... in get_args(hint) else tuple(_simplest(each, depth + 1) for each in get_args(hint))
    if choices := _choices(hint):
        return choices[0]
    if depth > _DEEPEST:
        raise RecursionError(hint)
    return _built(kind, depth, {}) if _has_fields(kind) else kind()


def _has_fields(kind: type) -> bool:
    return not issubclass(kind, BaseException) or inspect.isfunction(kind.__init__)


def _built(kind: Any, depth: int, given: dict[str, object]) -> Any:
    required = (name for name, (_, default) in _fields(kind).items() if default is _REQUIRED)
    return kind(**{name: _simplest(_fields(kind)[name][0], depth + 1) for name in required} | given)


def _parameters(kind: type) -> list[inspect.Parameter]:
    parameters = inspect.signature(kind).parameters.values()
    return [each for each in parameters if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)]


def _required(kind: type) -> list[str]:
    return [each.name for each in _parameters(kind) if each.default is _REQUIRED]


@lru_cache(maxsize=256)
def _fields(kind: type) -> dict[str, tuple[Any, object]]:
    """The type and the default of each argument of a constructor."""
    hints = {**inspect.get_annotations(kind, eval_str=True), **hints_of(kind)}
    if issubclass(kind, dict):  # A TypedDict, which has no signature.
        return {name: (hint, _REQUIRED) for name, hint in hints.items() if name != "return"}
    fallback = str if issubclass(kind, BaseException) else None  # An exception's bare argument is mostly its message.
    return {each.name: (hints.get(each.name) or _guess(each, fallback), each.default) for each in _parameters(kind)}


def _guess(parameter: inspect.Parameter, fallback: type | None) -> Any:
    if parameter.annotation is not parameter.empty and not isinstance(parameter.annotation, str):
        return parameter.annotation  # A Pydantic model has those of its bases' fields only here.
    if parameter.default is not _REQUIRED:
        return type(parameter.default)
    if fallback is None:
        raise TypeError(f"{parameter.name} has no annotation")
    return fallback


@lru_cache(maxsize=256)
def _generated(hint: Any) -> object:
    from hypothesis import HealthCheck, Phase, Verbosity, find, settings, strategies

    def first() -> object:
        quick = settings(
            database=None,
            derandomize=True,
            phases=[Phase.generate],
            suppress_health_check=list(HealthCheck),
            verbosity=Verbosity.quiet,
        )
        return find(strategies.from_type(hint), lambda _: True, settings=quick)

    # Hypothesis refuses to generate inside a @given test, and keeps that knowledge by thread.
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(first).result()
