"""`Saga`, and the nodes that a saga is made of. Nothing here runs anything."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Generator
from types import CoroutineType, GeneratorType
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, Never, TypeVar

from returns.result import Failure, Result, Success
from typing_extensions import TypeAliasType

from saga_result._model import checks
from saga_result._model.text import printable, type_name

if TYPE_CHECKING:
    from saga_result._model.step import Step

T_co = TypeVar("T_co", covariant=True)
E_co = TypeVar("E_co", covariant=True)
T = TypeVar("T")
E = TypeVar("E")
U = TypeVar("U")
F = TypeVar("F")
X = TypeVar("X", bound=Exception)

_NAME_DEPTH = 32  # How far to look for a name, so that naming each level of a deep chain stays linear.


class DroppedSagaWarning(RuntimeWarning):
    """A saga was built and never run."""


class Saga(Generic[T_co, E_co]):
    """A description of work that gives a `T` or fails with an `E`.

    Building a saga runs nothing. It never changes, so it can be run many times, at once too. It holds its arguments
    by reference.

    >>> from saga_result import run
    >>> run(succeed(20).map(lambda n: n + 1).bind(lambda n: succeed(n * 2)))
    <Success: 42>
    """

    __slots__ = ("_used",)
    _used: bool

    def bind(self, function: Callable[[T_co], Saga[U, F]]) -> Saga[U, E_co | F]:
        """On success, go on with the saga `function(value)`. The error type widens."""
        return _chain(Bind(), self, function)

    def bind_result(self, function: Callable[[T_co], Result[U, F]]) -> Saga[U, E_co | F]:
        """On success, go on with the `Result` of a pure function. An effect belongs in a step."""
        return _chain(BindResult(), self, function)

    def map(self, function: Callable[[T_co], U]) -> Saga[U, E_co]:
        """Change the value with a pure function."""
        return _chain(Map(), self, function)

    def alt(self, function: Callable[[E_co], F]) -> Saga[T_co, F]:
        """Change the domain failure with a pure function."""
        return _chain(Alt(), self, function)

    def lash(self, function: Callable[[E_co], Saga[U, F]]) -> Saga[T_co | U, F]:
        """On a domain failure, unwind what this saga pushed, then go on with the saga `function(error)`.

        >>> from saga_result import run
        >>> run(fail("no courier").lash(lambda error: succeed("collect in store")))
        <Success: collect in store>
        """
        return _chain(Lash(), self, function)

    def catch(self, kinds: type[X] | tuple[type[X], ...], into: Callable[[X], F]) -> Saga[T_co, E_co | F]:
        """Declare those exceptions, once retries are spent, the domain failure `into(exception)`.

        The step that raised stays in doubt: give it a precompensation if it may have taken effect.

        >>> from saga_result import run
        >>> run(succeed("x").map(int).catch(ValueError, lambda _: "not a number"))
        <Failure: not a number>
        """
        self._used = True
        classes = checks.exception_classes("catch's kinds", kinds)
        node = Catch()
        node.kinds = classes
        return _chain(node, self, into)

    def __iter__(self) -> Generator[Saga[Any, E_co], Any, T_co]:
        return (yield self)  # type: ignore[no-any-return]

    # `self: Never` makes `await saga` a type error, and lets checkers flag a saga that is dropped.
    def __await__(self: Never) -> Generator[None, None, Never]:  # type: ignore[misc]
        raise TypeError(
            f"{described(self)} cannot be awaited: write `await run_async(saga)`, or `yield from saga` in a @saga body"
        )

    def __repr__(self) -> str:
        return f"<Saga {printable(name_of(self))}>"

    def __del__(self) -> None:
        if not self._used:
            warnings.warn(
                f"the saga {name_of(self)!r} was built and never run: did you forget `yield from`, or `run`?",
                DroppedSagaWarning,
                stacklevel=2,
            )


Steps = TypeAliasType("Steps", Generator[Saga[Any, E], Any, T], type_params=(T, E))

AnySaga = Saga[Any, Any]

# The nodes have no `__init__`: filling the slots where a node is built saves a call for each one.


class Term(Saga[Any, Any]):
    __slots__ = ()


class Invoke(Term):
    """One call of a step."""

    __slots__ = ("args", "kwargs", "step")
    step: Step
    args: tuple[Any, ...]
    kwargs: dict[str, Any]


class Body(Term):
    """One call of a `@saga` function."""

    __slots__ = ("args", "function", "kwargs", "name")
    function: Callable[..., Generator[Any, Any, Any]]
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    name: str


class Leaf(Term):
    """A node that runs no other saga in its own lane."""

    __slots__ = ("name", "payload")
    name: str
    payload: Any


class Succeed(Leaf):
    __slots__ = ()


class Fail(Leaf):
    __slots__ = ()


class Inspect(Leaf):
    """The payload is given the running fiber, and returns the saga to go on with."""

    __slots__ = ()


class Unwind(Leaf):
    """The payload is an `UndoStack`."""

    __slots__ = ()


class Fork(Leaf):
    """The payload is a `Plan`."""

    __slots__ = ()


class Branch(NamedTuple):
    name: str
    make: Callable[..., AnySaga] | AnySaga
    inputs: tuple[int, ...] = ()  # The branches whose values `make` is called with.
    needs: tuple[int, ...] = ()  # All that must succeed first, the inputs among them.


class Plan(NamedTuple):
    branches: tuple[Branch, ...]
    limit: int | None
    gives: int | None  # The branch whose value is the result; None for a tuple of all.


class Chain(Term):
    """A node that runs `source`, and then does something with its outcome."""

    __slots__ = ("source", "then")
    source: AnySaga
    then: Any


class Bind(Chain):
    __slots__ = ()


class BindResult(Chain):
    __slots__ = ()


class Map(Chain):
    __slots__ = ()


class Alt(Chain):
    __slots__ = ()


class Lash(Chain):
    __slots__ = ()


class Catch(Chain):
    __slots__ = ("kinds",)
    kinds: tuple[type[Exception], ...]


class Compensate(Chain):
    __slots__ = ()


class Precompensate(Chain):
    __slots__ = ()


class Commit(Chain):
    __slots__ = ()


SAGAS = frozenset({Invoke, Body, *Leaf.__subclasses__(), *Chain.__subclasses__()})  # Quicker than `isinstance`.


def _chain(node: Chain, source: AnySaga, then: object) -> AnySaga:
    node._used = source._used = True
    if not callable(then):
        raise TypeError(f"{method_of(node)} needs a function, got {described(then)}: write `lambda value: ...`")
    node._used = False
    node.source = source
    node.then = then
    return node


def leaf(node: Leaf, name: str, payload: object) -> AnySaga:
    node._used = False
    node.name = name
    node.payload = payload
    return node


def succeed(value: T) -> Saga[T, Never]:
    """A saga with no effect that gives `value`."""
    return leaf(Succeed(), "succeed", value)


def fail(error: E) -> Saga[Never, E]:
    """A saga with no effect that ends in the domain failure `error`."""
    return leaf(Fail(), "fail", error)


def from_result(result: Result[T, E]) -> Saga[T, E]:
    """A saga with no effect that ends as `result` does.

    >>> from saga_result import run
    >>> run(from_result(Failure("no")))
    <Failure: no>
    """
    if type(result) is Success:
        return succeed(result.unwrap())
    if type(result) is Failure:
        return fail(result.failure())
    raise TypeError(f"from_result needs a Success or a Failure from returns.result, got {described(result)}")


def method_of(node: Chain) -> str:
    return "bind_result" if type(node) is BindResult else type(node).__name__.lower()


def name_of(saga: AnySaga) -> str:
    """The name of the step or body that a saga starts with."""
    for _ in range(_NAME_DEPTH):
        if not isinstance(saga, Chain):
            break
        saga = saga.source
    if isinstance(saga, Invoke):
        return saga.step.name
    return saga.name if isinstance(saga, Body | Leaf) else "saga"


def described(thing: object) -> str:
    """Say what arrived, for a misuse message. That message replaces the warning that it was never run."""
    if isinstance(thing, Saga):
        thing._used = True
        return f"the saga {name_of(thing)!r}"
    if isinstance(thing, CoroutineType):
        thing.close()
    if thing is None or isinstance(thing, bool):
        return repr(thing)
    if callable(thing) and hasattr(thing, "__name__"):
        return f"the function {thing.__name__!r}"
    return f"a value of type {type_name(thing)}"


def not_a_saga(problem: str, thing: object) -> TypeError:
    """The error for `thing` standing where a saga must, with the likeliest fix."""
    if isinstance(thing, Result):
        fix = "put @step on the function that gave it, or use fail(...) or from_result(...) where there is no effect"
    elif isinstance(thing, GeneratorType):
        fix = "put @saga on the generator function"
    elif callable(thing):
        fix = "call it to get its saga, as in `fulfil(order)`"
    else:
        fix = "put @step or @plain_step on the function that gave it, or wrap a value in succeed(...)"
    return TypeError(f"{problem}, got {described(thing)}: {fix}")


def claim(saga: object, problem: str) -> None:
    """Take a saga over from the user, so that it is not reported as dropped."""
    if not isinstance(saga, Saga):
        raise not_a_saga(problem, saga)
    saga._used = True
