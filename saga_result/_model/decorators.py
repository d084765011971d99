"""`@step`, `@plain_step` and `@saga`: the ways to make a function return a `Saga`."""

import inspect
from collections.abc import Awaitable, Callable
from contextlib import AbstractContextManager
from datetime import timedelta
from functools import partial, update_wrapper
from typing import TYPE_CHECKING, Any, Never, ParamSpec, Protocol, TypedDict, TypeVar, Unpack, overload

from returns.result import Result

from saga_result._model import checks
from saga_result._model.callables import captured, default_name, is_generator, layers
from saga_result._model.dropped import moments
from saga_result._model.misuse import described
from saga_result._model.retry import Retry, checked_retry
from saga_result._model.saga import AnySaga, Body, Invoke, Saga, Steps
from saga_result._model.step import Step

if TYPE_CHECKING:
    from returns.io import IOResult

P = ParamSpec("P")
T = TypeVar("T")
E = TypeVar("E")
X = TypeVar("X", bound=Exception)
Y = TypeVar("Y", bound=Exception)
Z = TypeVar("Z", bound=Exception)
X_co = TypeVar("X_co", covariant=True)


BUILDERS = globals()  # The `__globals__` of what the decorators give, which unlike a mark no wrapper can copy.


class StepDecorator(Protocol):
    @overload
    def __call__(self, function: Callable[P, Result[T, E]], /) -> Callable[P, Saga[T, E]]: ...
    @overload
    def __call__(self, function: Callable[P, "IOResult[T, E]"], /) -> Callable[P, Saga[T, E]]: ...
    @overload
    def __call__(self, function: Callable[P, Awaitable[Result[T, E]]], /) -> Callable[P, Saga[T, E]]: ...
    @overload
    def __call__(self, function: Callable[P, Awaitable["IOResult[T, E]"]], /) -> Callable[P, Saga[T, E]]: ...
    @overload
    def __call__(self, function: Callable[P, Awaitable[None] | None], /) -> Callable[P, Saga[None, Never]]: ...


class PlainStepDecorator(Protocol[X_co]):
    @overload
    def __call__(self, function: Callable[P, Awaitable[T]], /) -> Callable[P, Saga[T, X_co]]: ...
    @overload
    def __call__(self, function: Callable[P, T], /) -> Callable[P, Saga[T, X_co]]: ...


Time = float | timedelta | None


class StepOptions(TypedDict, total=False):
    name: str | None
    retry: Retry | None
    timeout: Time


@overload
def step(function: Callable[P, Result[T, E]], /, **options: Unpack[StepOptions]) -> Callable[P, Saga[T, E]]: ...
@overload
def step(function: Callable[P, "IOResult[T, E]"], /, **options: Unpack[StepOptions]) -> Callable[P, Saga[T, E]]: ...
@overload
def step(
    function: Callable[P, Awaitable[Result[T, E]]], /, **options: Unpack[StepOptions]
) -> Callable[P, Saga[T, E]]: ...
@overload
def step(
    function: Callable[P, Awaitable["IOResult[T, E]"]], /, **options: Unpack[StepOptions]
) -> Callable[P, Saga[T, E]]: ...
@overload
def step(
    function: Callable[P, Awaitable[None] | None], /, **options: Unpack[StepOptions]
) -> Callable[P, Saga[None, Never]]: ...
@overload
def step(**options: Unpack[StepOptions]) -> StepDecorator: ...
def step(function: Any = None, /, *, name: str | None = None, retry: Retry | None = None, timeout: Time = None) -> Any:
    """Make a function a step: one effect, which succeeds or refuses.

    A `Failure` is a promise that the step took no effect, so it unwinds the saga. An exception promises nothing, so it
    passes through. Write `@step`, `@step(retry=...)` or `step(function)`.

    Args:
        function: A `def` or `async def` function or method. It returns a `Result`, an `IOResult`, a `FutureResult` or
            `None`.
        name: What logs call the step, and what engines store it under. The default is the function's name, or
            `Class.method`.
        retry: When to try again after an exception. The default is the run's `retry`.
        timeout: The time for each attempt, in seconds or as a `timedelta`. The default is the run's `timeout`. In
            process it interrupts only an `async def` step.

    Returns:
        A function with the same parameters, which runs nothing and gives a `Saga`.

    Raises:
        TypeError: `function` is a generator, is a step already, or is under a bare `@safe`.
        ValueError: `name` is empty, or `timeout` is not above 0.

    Examples:
        >>> from returns.result import Failure, Success
        >>> from saga_result import run
        >>> @step
        ... def reserve(quantity: int) -> Result[str, str]:
        ...     return Success("held") if quantity < 5 else Failure("out of stock")
        >>> run(reserve(9))
        <Failure: out of stock>
    """
    return _decorator(function, name, retry, timeout, None)


# Short tuples are spelled out, because from `tuple[type[X], ...]` mypy infers their base class and not their union.
@overload
def plain_step(
    function: Callable[P, Awaitable[T]], /, **options: Unpack[StepOptions]
) -> Callable[P, Saga[T, Never]]: ...
@overload
def plain_step(function: Callable[P, T], /, **options: Unpack[StepOptions]) -> Callable[P, Saga[T, Never]]: ...
@overload
def plain_step(**options: Unpack[StepOptions]) -> PlainStepDecorator[Never]: ...
@overload
def plain_step(
    function: Callable[P, Awaitable[T]], /, *, fails: tuple[type[X], type[Y]], **options: Unpack[StepOptions]
) -> Callable[P, Saga[T, X | Y]]: ...
@overload
def plain_step(
    function: Callable[P, T], /, *, fails: tuple[type[X], type[Y]], **options: Unpack[StepOptions]
) -> Callable[P, Saga[T, X | Y]]: ...
@overload
def plain_step(*, fails: tuple[type[X], type[Y]], **options: Unpack[StepOptions]) -> PlainStepDecorator[X | Y]: ...
@overload
def plain_step(
    function: Callable[P, Awaitable[T]], /, *, fails: tuple[type[X], type[Y], type[Z]], **options: Unpack[StepOptions]
) -> Callable[P, Saga[T, X | Y | Z]]: ...
@overload
def plain_step(
    function: Callable[P, T], /, *, fails: tuple[type[X], type[Y], type[Z]], **options: Unpack[StepOptions]
) -> Callable[P, Saga[T, X | Y | Z]]: ...
@overload
def plain_step(
    *, fails: tuple[type[X], type[Y], type[Z]], **options: Unpack[StepOptions]
) -> PlainStepDecorator[X | Y | Z]: ...
@overload
def plain_step(
    function: Callable[P, Awaitable[T]], /, *, fails: type[X] | tuple[type[X], ...], **options: Unpack[StepOptions]
) -> Callable[P, Saga[T, X]]: ...
@overload
def plain_step(
    function: Callable[P, T], /, *, fails: type[X] | tuple[type[X], ...], **options: Unpack[StepOptions]
) -> Callable[P, Saga[T, X]]: ...
@overload
def plain_step(*, fails: type[X] | tuple[type[X], ...], **options: Unpack[StepOptions]) -> PlainStepDecorator[X]: ...
def plain_step(
    function: Any = None,
    /,
    *,
    fails: Any = (),
    name: str | None = None,
    retry: Retry | None = None,
    timeout: Time = None,
) -> Any:
    """Make a step of ordinary code, which returns plain values and raises.

    Args:
        function: A `def` or `async def` function or method. What it returns is the step's value, and must not be a
            `Result`.
        fails: The exception classes that prove that the step took no effect. Such an exception becomes the step's
            `Failure`, and any other passes through.
        name: As for `step`.
        retry: As for `step`.
        timeout: As for `step`.

    Returns:
        A function with the same parameters, which runs nothing and gives a `Saga`.

    Raises:
        TypeError: `function` is a generator or is a step already, or one of `fails` is not a subclass of `Exception`.
        ValueError: `name` is empty, or `timeout` is not above 0.

    Examples:
        >>> from saga_result import run
        >>> parse = plain_step(int, fails=ValueError)
        >>> run(parse("12"))
        <Success: 12>
        >>> type(run(parse("twelve")).failure())
        <class 'ValueError'>
    """
    return _decorator(function, name, retry, timeout, checks.exception_classes("plain_step's fails", fails))


def saga(function: Callable[P, Steps[T, E]], /) -> Callable[P, Saga[T, E]]:
    """Make a generator function the body of a saga.

    The body runs other sagas with `yield from`, which gives their values. A step's exception is raised there. A domain
    failure ends the body, runs its `finally` blocks, and then unwinds.

    Args:
        function: A generator function or method, annotated `Steps[T, E]`. It returns a plain value.

    Returns:
        A function with the same parameters, which runs nothing and gives a `Saga`.

    Raises:
        TypeError: `function` is not a generator function, or is under a context manager used as a decorator.

    Examples:
        >>> from saga_result import run, succeed
        >>> @saga
        ... def total(first: int, second: int) -> Steps[int, Never]:
        ...     return (yield from succeed(first)) + (yield from succeed(second))
        >>> run(total(1, 2))
        <Success: 3>
    """
    name = default_name(function)
    if not any(map(inspect.isgeneratorfunction, layers(function))):
        raise TypeError(
            f"@saga needs a generator function, and {name!r} is not one: write it with `def`, not `async def`, and "
            "run each step with `yield from`. A function that returns a saga needs no decorator"
        )
    if any(map(_exits_before_the_body, layers(function))):
        raise TypeError(
            f"the body of {name!r} is under a context manager used as a decorator, such as @transaction.atomic. That "
            "wrapper is not a generator, so it exits before the body starts: use `with` inside a step, or in the body"
        )
    body = function if inspect.isgeneratorfunction(function) else partial(_start_wrapped, name, function)

    def build(*args: Any, **kwargs: Any) -> AnySaga:
        node = Body()
        node._unused = next(moments)
        node.function = body
        node.args = args
        node.kwargs = kwargs
        node.name = name
        return node

    return update_wrapper(build, function)


def _exits_before_the_body(layer: object) -> bool:
    if inspect.isgeneratorfunction(layer):
        return False
    return any(isinstance(each, AbstractContextManager) for each in captured(layer).values())


def _start_wrapped(name: str, function: Callable[..., object], /, *args: Any, **kwargs: Any) -> Any:
    """Call a body through another decorator, which may or may not pass its generator on."""
    started = function(*args, **kwargs)
    if not inspect.isgenerator(started):
        raise TypeError(
            f"the body of {name!r} gave {described(started)}, not a generator: "
            "remove the decorator under @saga, or make it return the generator"
        )
    return started


def _decorator(
    function: Any, name: str | None, retry: Retry | None, timeout: Time, fails: tuple[type[Exception], ...] | None
) -> Any:
    decorate = partial(
        _make_step,
        name=None if name is None else checks.name("a step's name", name),
        retry=checked_retry(retry),
        timeout=checks.time_limit("a step's timeout", timeout),
        fails=fails,
    )
    return decorate if function is None else decorate(function)


def _make_step(
    function: Any,
    *,
    name: str | None,
    retry: Retry | None,
    timeout: float | None,
    fails: tuple[type[Exception], ...] | None,
) -> Callable[..., AnySaga]:
    if not callable(function):
        raise TypeError(f"a step is made from a function, got {described(function)}: pass options by keyword")
    definition = Step(function, name or default_name(function), retry, timeout, fails)
    if is_generator(function):
        raise TypeError(f"the step {definition.name!r} is a generator function, so calling it does nothing: use @saga")
    for layer in layers(function):
        _check_layer(definition.name, layer)

    def build(*args: Any, **kwargs: Any) -> AnySaga:
        node = Invoke()
        node._unused = next(moments)
        node.step = definition
        node.args = args
        node.kwargs = kwargs
        return node

    # A function's own marks, such as a test double's claim to be async, are not true of the builder.
    update_wrapper(build, function, updated=())
    vars(build)["__saga_step__"] = definition
    return build


def _check_layer(name: str, layer: object) -> None:
    if not inspect.isfunction(layer):
        return
    if layer.__globals__ is BUILDERS:
        raise TypeError(f"{name!r} already returns a saga: decorate the plain function once, with all its options")
    if _catches_everything(layer):
        raise TypeError(
            f"the step {name!r} wraps a bare @safe, @impure_safe or @future_safe, which would pass off timeouts and "
            "bugs as domain failures: list the exceptions, as in @safe((Declined,)), or use @plain_step(fails=...)"
        )


def _catches_everything(function: Any) -> bool:
    if not function.__globals__.get("__name__", "").startswith("returns."):
        return False
    variables = captured(function)
    if "factory" in variables:  # @future_safe keeps its classes one closure deeper.
        return _catches_everything(variables["factory"])
    classes = variables.get("inner_exceptions")
    return isinstance(classes, tuple) and not {Exception, BaseException}.isdisjoint(classes)
