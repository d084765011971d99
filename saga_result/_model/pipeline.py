"""`flow` and `pipe` for sagas.

Each overload names the value and the error of every stage. With one variable for a whole saga, as a general `flow`
would have, mypy cannot solve two stages in a row that widen the error.
"""

from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar, overload

from saga_result._model.misuse import described, not_a_saga
from saga_result._model.saga import AnySaga, Saga

P = ParamSpec("P")
T0 = TypeVar("T0")
E0 = TypeVar("E0")
T1 = TypeVar("T1")
E1 = TypeVar("E1")
T2 = TypeVar("T2")
E2 = TypeVar("E2")
T3 = TypeVar("T3")
E3 = TypeVar("E3")
T4 = TypeVar("T4")
E4 = TypeVar("E4")
T5 = TypeVar("T5")
E5 = TypeVar("E5")
T6 = TypeVar("T6")
E6 = TypeVar("E6")
T7 = TypeVar("T7")
E7 = TypeVar("E7")
T8 = TypeVar("T8")
E8 = TypeVar("E8")

Stage = Callable[[Saga[T0, E0]], Saga[T1, E1]]


def check_functions(name: str, *functions: object) -> None:
    for function in functions:
        if not callable(function):
            raise TypeError(
                f"{name} needs a function, got {described(function)}: "
                "pass a step uncalled, or write `lambda value: ...`"
            )


@overload
def flow(saga: Saga[T0, E0], f1: Stage[T0, E0, T1, E1], /) -> Saga[T1, E1]: ...
@overload
def flow(saga: Saga[T0, E0], f1: Stage[T0, E0, T1, E1], f2: Stage[T1, E1, T2, E2], /) -> Saga[T2, E2]: ...
@overload
def flow(
    saga: Saga[T0, E0], f1: Stage[T0, E0, T1, E1], f2: Stage[T1, E1, T2, E2], f3: Stage[T2, E2, T3, E3], /
) -> Saga[T3, E3]: ...
@overload
def flow(
    saga: Saga[T0, E0],
    f1: Stage[T0, E0, T1, E1],
    f2: Stage[T1, E1, T2, E2],
    f3: Stage[T2, E2, T3, E3],
    f4: Stage[T3, E3, T4, E4],
    /,
) -> Saga[T4, E4]: ...
@overload
def flow(
    saga: Saga[T0, E0],
    f1: Stage[T0, E0, T1, E1],
    f2: Stage[T1, E1, T2, E2],
    f3: Stage[T2, E2, T3, E3],
    f4: Stage[T3, E3, T4, E4],
    f5: Stage[T4, E4, T5, E5],
    /,
) -> Saga[T5, E5]: ...
@overload
def flow(
    saga: Saga[T0, E0],
    f1: Stage[T0, E0, T1, E1],
    f2: Stage[T1, E1, T2, E2],
    f3: Stage[T2, E2, T3, E3],
    f4: Stage[T3, E3, T4, E4],
    f5: Stage[T4, E4, T5, E5],
    f6: Stage[T5, E5, T6, E6],
    /,
) -> Saga[T6, E6]: ...
@overload
def flow(
    saga: Saga[T0, E0],
    f1: Stage[T0, E0, T1, E1],
    f2: Stage[T1, E1, T2, E2],
    f3: Stage[T2, E2, T3, E3],
    f4: Stage[T3, E3, T4, E4],
    f5: Stage[T4, E4, T5, E5],
    f6: Stage[T5, E5, T6, E6],
    f7: Stage[T6, E6, T7, E7],
    /,
) -> Saga[T7, E7]: ...
@overload
def flow(
    saga: Saga[T0, E0],
    f1: Stage[T0, E0, T1, E1],
    f2: Stage[T1, E1, T2, E2],
    f3: Stage[T2, E2, T3, E3],
    f4: Stage[T3, E3, T4, E4],
    f5: Stage[T4, E4, T5, E5],
    f6: Stage[T5, E5, T6, E6],
    f7: Stage[T6, E6, T7, E7],
    f8: Stage[T7, E7, T8, E8],
    /,
) -> Saga[T8, E8]: ...
def flow(saga: AnySaga, /, *stages: Callable[[AnySaga], AnySaga]) -> AnySaga:
    """Pass a saga through each stage in turn.

    Args:
        saga: The saga to start with.
        *stages: Functions from a saga to a saga, such as `bind(ship)`. Up to eight are typed.

    Returns:
        What the last stage gives.

    Raises:
        TypeError: `saga` is not a saga, or a stage is not a function.
    """
    if not isinstance(saga, Saga):
        raise not_a_saga("flow starts with a saga", saga)
    check_functions("flow", *stages)
    for stage in stages:
        saga = stage(saga)
    return saga


@overload
def pipe(start: Callable[P, Saga[T0, E0]], f1: Stage[T0, E0, T1, E1], /) -> Callable[P, Saga[T1, E1]]: ...
@overload
def pipe(
    start: Callable[P, Saga[T0, E0]], f1: Stage[T0, E0, T1, E1], f2: Stage[T1, E1, T2, E2], /
) -> Callable[P, Saga[T2, E2]]: ...
@overload
def pipe(
    start: Callable[P, Saga[T0, E0]], f1: Stage[T0, E0, T1, E1], f2: Stage[T1, E1, T2, E2], f3: Stage[T2, E2, T3, E3], /
) -> Callable[P, Saga[T3, E3]]: ...
@overload
def pipe(
    start: Callable[P, Saga[T0, E0]],
    f1: Stage[T0, E0, T1, E1],
    f2: Stage[T1, E1, T2, E2],
    f3: Stage[T2, E2, T3, E3],
    f4: Stage[T3, E3, T4, E4],
    /,
) -> Callable[P, Saga[T4, E4]]: ...
@overload
def pipe(
    start: Callable[P, Saga[T0, E0]],
    f1: Stage[T0, E0, T1, E1],
    f2: Stage[T1, E1, T2, E2],
    f3: Stage[T2, E2, T3, E3],
    f4: Stage[T3, E3, T4, E4],
    f5: Stage[T4, E4, T5, E5],
    /,
) -> Callable[P, Saga[T5, E5]]: ...
@overload
def pipe(
    start: Callable[P, Saga[T0, E0]],
    f1: Stage[T0, E0, T1, E1],
    f2: Stage[T1, E1, T2, E2],
    f3: Stage[T2, E2, T3, E3],
    f4: Stage[T3, E3, T4, E4],
    f5: Stage[T4, E4, T5, E5],
    f6: Stage[T5, E5, T6, E6],
    /,
) -> Callable[P, Saga[T6, E6]]: ...
@overload
def pipe(
    start: Callable[P, Saga[T0, E0]],
    f1: Stage[T0, E0, T1, E1],
    f2: Stage[T1, E1, T2, E2],
    f3: Stage[T2, E2, T3, E3],
    f4: Stage[T3, E3, T4, E4],
    f5: Stage[T4, E4, T5, E5],
    f6: Stage[T5, E5, T6, E6],
    f7: Stage[T6, E6, T7, E7],
    /,
) -> Callable[P, Saga[T7, E7]]: ...
@overload
def pipe(
    start: Callable[P, Saga[T0, E0]],
    f1: Stage[T0, E0, T1, E1],
    f2: Stage[T1, E1, T2, E2],
    f3: Stage[T2, E2, T3, E3],
    f4: Stage[T3, E3, T4, E4],
    f5: Stage[T4, E4, T5, E5],
    f6: Stage[T5, E5, T6, E6],
    f7: Stage[T6, E6, T7, E7],
    f8: Stage[T7, E7, T8, E8],
    /,
) -> Callable[P, Saga[T8, E8]]: ...
def pipe(start: Callable[..., AnySaga], /, *stages: Callable[[AnySaga], AnySaga]) -> Callable[..., AnySaga]:
    """Join a function that gives a saga, and stages for that saga, into one function.

    Args:
        start: A step, or any function that gives a saga.
        *stages: Functions from a saga to a saga, such as `bind(ship)`. Up to eight are typed.

    Returns:
        A function with the parameters of `start`.

    Raises:
        TypeError: `start` or a stage is not a function.
    """
    check_functions("pipe", start, *stages)

    def piped(*args: Any, **kwargs: Any) -> AnySaga:
        return flow(start(*args, **kwargs), *stages)

    return piped
