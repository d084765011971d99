"""For code in the style of `returns`: a saga's methods as functions, and a step's context.

`returns.pointfree` cannot widen an error type, and `returns.pipeline` is typed only by a mypy plugin. The functions
here need no plugin, and mypy and pyright track every error through them.

Examples:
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
    """`Saga.bind` as a stage: on success, go on with another saga.

    Args:
        function: Takes the value, and gives the next saga.

    Returns:
        A stage for `flow` or `pipe`, which adds that saga's errors.
    """
    return _stage("bind", Saga.bind, function)


def bind_result(function: Callable[[T], Result[U, F]]) -> Callable[[Saga[T, E]], Saga[U, E | F]]:
    """`Saga.bind_result` as a stage: on success, go on with the `Result` of a pure function.

    Args:
        function: Takes the value. A `Failure` from it unwinds, as a step's does.

    Returns:
        A stage for `flow` or `pipe`, which adds the function's errors.
    """
    return _stage("bind_result", Saga.bind_result, function)


def map_(function: Callable[[T], U]) -> Callable[[Saga[T, E]], Saga[U, E]]:
    """`Saga.map` as a stage: change the value.

    Args:
        function: A pure function of the value. It must not return a `Result` or a saga.

    Returns:
        A stage for `flow` or `pipe`.
    """
    return _stage("map_", Saga.map, function)


def alt(function: Callable[[E], F]) -> Callable[[Saga[T, E]], Saga[T, F]]:
    """`Saga.alt` as a stage: change the domain error.

    Args:
        function: A pure function of the error. It must not return a `Result` or a saga.

    Returns:
        A stage for `flow` or `pipe`.
    """
    return _stage("alt", Saga.alt, function)


def lash(function: Callable[[E], Saga[U, F]]) -> Callable[[Saga[T, E]], Saga[T | U, F]]:
    """`Saga.lash` as a stage: on a domain failure, unwind the stages before it, and go on with a fallback.

    Args:
        function: Takes the error, and gives the fallback.

    Returns:
        A stage for `flow` or `pipe`, which leaves only the fallback's errors.
    """
    return _stage("lash", Saga.lash, function)


def compensate(undo: Callable[[T], Saga[object, object]]) -> Callable[[Saga[T, E]], Saga[T, E]]:
    """`with_compensation` as a stage: on success, push an undo.

    Args:
        undo: Takes the value so far, and gives the saga that reverses it.

    Returns:
        A stage for `flow` or `pipe`.

    Examples:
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
    """Supply the context of a function that returns a `RequiresContext` container, so that it can be made a step.

    Args:
        function: A plain `def` that returns such a container.
        context: What to call the container with. It is not an argument of the step, so no engine stores it.

    Returns:
        A function with the same name, parameters and annotations, for `step(...)`.

    Examples:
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
