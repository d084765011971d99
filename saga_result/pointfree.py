"""For code in the style of `returns`: a saga's methods as functions, and a step's context.

`returns.pointfree` cannot widen an error type, and `returns.pipeline` is typed only by a mypy plugin. The functions
here need no plugin, and mypy and pyright track every error through them.

>>> from saga_result import run, succeed
>>> run(flow(succeed(20), map_(abs), bind(succeed)))
<Success: 20>
"""

from collections.abc import Callable
from functools import wraps
from typing import Any, ParamSpec, TypeVar

from returns.result import Result

from saga_result._model.compensation import with_compensation
from saga_result._model.misuse import described, not_a_saga
from saga_result._model.pipeline import check_functions, flow, pipe
from saga_result._model.saga import AnySaga, Saga

__all__ = ["alt", "bind", "bind_result", "compensate", "flow", "lash", "map_", "pipe", "with_context"]

P = ParamSpec("P")
T = TypeVar("T")
E = TypeVar("E")
U = TypeVar("U")
F = TypeVar("F")


def bind(function: Callable[[T], Saga[U, F]]) -> Callable[[Saga[T, E]], Saga[U, E | F]]:
    """`Saga.bind`: on success, go on with the saga `function(value)`. The error type widens."""
    return _stage("bind", Saga.bind, function)


def bind_result(function: Callable[[T], Result[U, F]]) -> Callable[[Saga[T, E]], Saga[U, E | F]]:
    """`Saga.bind_result`: on success, go on with the `Result` of a pure function."""
    return _stage("bind_result", Saga.bind_result, function)


def map_(function: Callable[[T], U]) -> Callable[[Saga[T, E]], Saga[U, E]]:
    """`Saga.map`: change the value with a pure function."""
    return _stage("map_", Saga.map, function)


def alt(function: Callable[[E], F]) -> Callable[[Saga[T, E]], Saga[T, F]]:
    """`Saga.alt`: change the domain failure with a pure function."""
    return _stage("alt", Saga.alt, function)


def lash(function: Callable[[E], Saga[U, F]]) -> Callable[[Saga[T, E]], Saga[T | U, F]]:
    """`Saga.lash`: on a domain failure, unwind all that came before, then go on with the saga `function(error)`."""
    return _stage("lash", Saga.lash, function)


def compensate(undo: Callable[[T], Saga[object, object]]) -> Callable[[Saga[T, E]], Saga[T, E]]:
    """`with_compensation`: on success, push `undo(value)`.

    >>> from saga_result import fail, plain_step, run, succeed
    >>> run(flow(succeed("seat 4A"), compensate(plain_step(print)), bind(fail)))
    seat 4A
    <Failure: seat 4A>
    """
    return _stage("compensate", with_compensation, undo)


def _stage(name: str, combine: Callable[[AnySaga, Any], AnySaga], function: object) -> Callable[[AnySaga], AnySaga]:
    check_functions(name, function)

    def stage(source: AnySaga) -> AnySaga:
        if not isinstance(source, Saga):
            raise not_a_saga(f"saga_result's {name}(...) applies to a saga", source)
        return combine(source, function)

    return stage


def with_context(function: Callable[P, Callable[[T], U]], context: T) -> Callable[P, U]:
    """Give `context` to the `RequiresContext` container that `function` returns, so that it can be made a step.

    The context is not an argument of the step, so no engine stores it. The name and the annotations are kept.

    >>> from returns.context import RequiresContextResult
    >>> from saga_result import run, step
    >>> def price(item: str) -> RequiresContextResult[int, str, dict[str, int]]:
    ...     return RequiresContextResult.ask().map(lambda prices: prices[item])
    >>> run(step(with_context(price, {"tea": 3}))("tea"))
    <Success: 3>
    """
    check_functions("with_context", function)

    @wraps(function)
    def supplied(*args: P.args, **kwargs: P.kwargs) -> U:
        reader = function(*args, **kwargs)
        if not callable(reader):
            raise TypeError(
                f"with_context needs a function that returns a RequiresContext container, and {described(function)} "
                f"returned {described(reader)}: pass a plain `def`, and put step(...) around with_context(...)"
            )
        return reader(context)

    return supplied
