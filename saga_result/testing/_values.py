"""Building an error from its type.

Hypothesis takes longer to import than a whole check takes, so plain data is built here, with the simplest values as
Hypothesis would choose them. All the rest, and whatever a constructor rejects, goes to Hypothesis.
"""

import inspect
from concurrent.futures import ThreadPoolExecutor
from enum import Enum
from functools import lru_cache
from types import NoneType
from typing import Any, Literal, TypeVar, get_args, get_origin

from saga_result._model.hints import hints_of, members

_EMPTY = (bool, int, float, str, bytes, list, dict, set, frozenset, NoneType)
_DEEPEST = 8


def examples_of(hint: Any) -> list[object]:
    """One value of a class, and every value of an enum or a `Literal`. A type that says nothing has none."""
    if hint in (Any, object) or isinstance(hint, TypeVar):
        return []
    if get_origin(hint) is Literal:
        return list(get_args(hint))
    if isinstance(hint, type) and issubclass(hint, Enum):
        return list(hint)
    try:
        return [_simplest(hint, 0)]
    except Exception:
        return [_generated(hint)]


def exception_of(kind: type[BaseException]) -> BaseException:
    try:
        exception: BaseException = _simplest(kind, 0)
    except Exception:
        exception = kind.__new__(kind)  # Its class is all that a retry or a `catch` looks at.
    return exception


def _simplest(hint: Any, depth: int) -> Any:
    alternatives = list(members(hint))
    hint = NoneType if NoneType in alternatives else alternatives[0]
    kind = get_origin(hint) or hint
    if kind in _EMPTY:
        return kind()
    if kind is tuple:
        return () if ... in get_args(hint) else tuple(_simplest(each, depth + 1) for each in get_args(hint))
    if kind is Literal or issubclass(kind, Enum):
        return examples_of(hint)[0]
    if depth > _DEEPEST:
        raise RecursionError(hint)
    if issubclass(kind, BaseException) and not inspect.isfunction(kind.__init__):
        return kind()
    hints = {**inspect.get_annotations(kind, eval_str=True), **hints_of(kind)}
    if issubclass(kind, dict):  # A TypedDict, which has no signature.
        return {name: _simplest(each, depth + 1) for name, each in hints.items() if name != "return"}
    fallback = str if issubclass(kind, BaseException) else None  # An exception's bare argument is mostly its message.
    required = {
        name: _simplest(hints.get(name, fallback) or hints[name], depth + 1)
        for name, parameter in inspect.signature(kind).parameters.items()
        if parameter.default is parameter.empty
        and parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
    }
    return kind(**required)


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
