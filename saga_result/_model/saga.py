"""`Saga`, and the nodes that a saga is made of."""

from __future__ import annotations

import sys
from collections.abc import Callable, Generator
from typing import Any, ClassVar, Generic, NamedTuple, Never, TypeVar

from returns.result import Failure, Result, Success
from typing_extensions import TypeAliasType

from saga_result._model import checks
from saga_result._model.dropped import MustRun, Work, moments
from saga_result._model.misuse import described
from saga_result._model.step import Hook, Step
from saga_result._model.text import printable

T_co = TypeVar("T_co", covariant=True)
E_co = TypeVar("E_co", covariant=True)
T = TypeVar("T")
E = TypeVar("E")
U = TypeVar("U")
F = TypeVar("F")
X = TypeVar("X", bound=Exception)

_DEEPEST = 32  # How far to look for a name, so that naming each level of a deep chain stays linear.


class Question:
    """Sent to a waiting body in place of a value, to learn which exception it is handling, and to raise one there."""

    def __init__(self) -> None:
        self.handling: BaseException | None = None
        self.outside: BaseException | None = None  # What its caller is handling, which Python shows to it as well.
        self.raises: list[BaseException] = []  # Emptied as it is raised, or its traceback would hold it in a cycle.


class Saga(Work, Generic[T_co, E_co]):
    """A description of work that gives a `T` or fails with an `E`.

    Calling a step or a `@saga` function gives one. Building a saga runs nothing. It never changes, so it can be run
    many times, at once too. It holds its arguments by reference.

    Examples:
        >>> from saga_result import run
        >>> run(succeed(20).map(lambda n: n + 1).bind(lambda n: succeed(n * 2)))
        <Success: 42>
    """

    __slots__ = ()

    def bind(self, function: Callable[[T_co], Saga[U, F]]) -> Saga[U, E_co | F]:
        """On success, go on with another saga.

        Args:
            function: Takes this saga's value, and gives the next saga.

        Returns:
            A saga with the next one's value, and the errors of both.
        """
        return _chain(Bind(), self, function)

    def bind_result(self, function: Callable[[T_co], Result[U, F]]) -> Saga[U, E_co | F]:
        """On success, go on with the `Result` of a pure function. An effect belongs in a step.

        Args:
            function: Takes this saga's value. A `Failure` from it unwinds, as a step's does.

        Returns:
            A saga with the function's value, and the errors of both.
        """
        return _chain(BindResult(), self, function)

    def map(self, function: Callable[[T_co], U]) -> Saga[U, E_co]:
        """Change the value.

        Args:
            function: A pure function of the value. It must not return a `Result` or a saga.

        Returns:
            A saga with the new value, and the same errors.
        """
        return _chain(Map(), self, function)

    def alt(self, function: Callable[[E_co], F]) -> Saga[T_co, F]:
        """Change the domain error.

        Args:
            function: A pure function of the error. It must not return a `Result` or a saga.

        Returns:
            A saga with the same value, and the new error.
        """
        return _chain(Alt(), self, function)

    def lash(self, function: Callable[[E_co], Saga[U, F]]) -> Saga[T_co | U, F]:
        """On a domain failure, unwind what this saga pushed, and go on with a fallback.

        If one of those undos fails, the fallback does not run, and the run raises `RollbackError`.

        Args:
            function: Takes the error, and gives the fallback.

        Returns:
            A saga with the value of either, and the fallback's errors.

        Examples:
            >>> from saga_result import run
            >>> run(fail("no courier").lash(lambda error: succeed("collect in store")))
            <Success: collect in store>
        """
        return _chain(Lash(), self, function)

    def catch(self, kinds: type[X] | tuple[type[X], ...], into: Callable[[X], F]) -> Saga[T_co, E_co | F]:
        """Convert matching exceptions to `Failure(into(exception))`, which unwinds.

        Retries come first. The step that raised stays in doubt: give it a precompensation if it may have taken effect.
        A `RollbackError`, a cancellation and a passed deadline are never caught.

        Args:
            kinds: An exception class, or a tuple of them.
            into: A pure function from the exception to a domain error.

        Returns:
            A saga with the same value, and one more error.

        Raises:
            TypeError: One of `kinds` is not a subclass of `Exception`.

        Examples:
            >>> from saga_result import run
            >>> run(succeed("x").map(int).catch(ValueError, lambda _: "not a number"))
            <Failure: not a number>
        """
        node = Catch()
        try:
            node.kinds = checks.exception_classes("catch's kinds", kinds)
        except TypeError:
            self._use()
            raise
        return _chain(node, self, into)

    def __iter__(self) -> Generator[Saga[Any, E_co], Any, T_co]:
        value = yield self
        while type(value) is Question:
            if value.raises:
                raise value.raises.pop()
            value.handling = sys.exception()  # Only a frame that the body has called can see this.
            value = yield self
        return value  # type: ignore[no-any-return]

    # `self: Never` makes `await saga` a type error, and lets checkers flag a saga that is dropped.
    def __await__(self: Never) -> Generator[None, None, Never]:  # type: ignore[misc]
        raise TypeError(
            f"{described(self)} cannot be awaited: write `await run_async(saga)`, or `yield from saga` in a @saga body"
        )

    def __repr__(self) -> str:
        return f"<Saga {printable(self._name())}>"

    def _name(self) -> str:
        return name_of(self)


Steps = TypeAliasType("Steps", Generator[Saga[Any, E], Any, T], type_params=(T, E))
"""The return annotation of a `@saga` body: `Steps[T, E]` gives a `T`, and may refuse with an `E`."""

AnySaga = Saga[Any, Any]

# The nodes have no `__init__`: filling the slots where a node is built saves a call for each one.


class Invoke(MustRun, Saga[Any, Any]):
    """One call of a step."""

    __slots__ = ("args", "kwargs", "step")
    step: Step
    args: tuple[Any, ...]
    kwargs: dict[str, Any]


class Named(MustRun, Saga[Any, Any]):
    __slots__ = ("name",)
    name: str


class Body(Named):
    """One call of a `@saga` function."""

    __slots__ = ("args", "function", "kwargs")
    function: Callable[..., Generator[Any, Any, Any]]
    args: tuple[Any, ...]
    kwargs: dict[str, Any]


class Succeed(Named):
    __slots__ = ("value",)
    value: object


class Fail(Named):
    __slots__ = ("error",)
    error: object


class RollbackCause(Named):
    __slots__ = ()


class Branch(NamedTuple):
    name: str
    make: Callable[..., AnySaga] | AnySaga
    inputs: tuple[int, ...] = ()  # The branches whose values `make` is called with.
    needs: tuple[int, ...] = ()  # All that must succeed first, the inputs among them.


class Branches(Named):
    """A `parallel` or a built `Graph`."""

    __slots__ = ("branches", "gives", "limit")
    branches: tuple[Branch, ...]
    limit: int | None
    gives: int | None  # The branch whose value is the result; None for a tuple of all.


class Around(Saga[Any, Any]):
    """A node that runs `source`, and then does something with its outcome."""

    __slots__ = ("source",)
    source: AnySaga

    def _first(self) -> MustRun:
        saga = self.source
        while isinstance(saga, Around):
            saga = saga.source
        return saga._first()


class Precompensate(Around):
    __slots__ = ("fenced", "undo")
    undo: AnySaga
    fenced: bool


class Commit(Around):
    __slots__ = ()


class Pivot(Commit):
    __slots__ = ()


class Intercept(Around):
    """Lets a hook answer the steps of `source`, and of the undos that it pushes."""

    __slots__ = ("make_hook",)
    make_hook: Callable[[], Hook]  # Called once for each run.


class Chain(Around):
    """A node that hands the outcome of `source` to a function of the user's."""

    __slots__ = ("then",)
    method: ClassVar[str]
    then: Callable[[Any], Any]


class Bind(Chain):
    __slots__ = ()
    method = "bind"


class BindResult(Chain):
    __slots__ = ()
    method = "bind_result"


class Map(Chain):
    __slots__ = ()
    method = "map"


class Alt(Chain):
    __slots__ = ()
    method = "alt"


class Lash(Chain):
    __slots__ = ()
    method = "lash"


class Catch(Chain):
    __slots__ = ("kinds",)
    method = "catch"
    kinds: tuple[type[Exception], ...]


class Compensate(Chain):
    __slots__ = ()
    method = "with_compensation"


N = TypeVar("N", bound=Named)


def named(node: N, name: str) -> N:
    node._unused = next(moments)
    node.name = name
    return node


def _chain(node: Chain, source: AnySaga, then: Callable[[Any], object]) -> AnySaga:
    if not callable(then):
        source._use()
        raise TypeError(f"{node.method} needs a function, got {described(then)}: write `lambda value: ...`")
    node.source = source
    node.then = then
    return node


def succeed(value: T) -> Saga[T, Never]:
    """Make a saga that succeeds and has no effect.

    Args:
        value: What it gives.

    Returns:
        A saga that cannot fail.
    """
    node = named(Succeed(), "succeed")
    node.value = value
    return node


def fail(error: E) -> Saga[Never, E]:
    """Make a saga that refuses and has no effect.

    In a handler of an exception that left a step in doubt, it is your word that unwinding is safe.

    Args:
        error: The domain error.

    Returns:
        A saga that cannot succeed.
    """
    node = named(Fail(), "fail")
    node.error = error
    return node


def from_result(result: Result[T, E]) -> Saga[T, E]:
    """Make a saga of a `Result` that you already have.

    Args:
        result: A `Success` or a `Failure`.

    Returns:
        A saga with no effect that ends as `result` does.

    Raises:
        TypeError: `result` is something else.

    Examples:
        >>> from saga_result import run
        >>> run(from_result(Failure("no")))
        <Failure: no>
    """
    if type(result) is Success:
        return succeed(result.unwrap())
    if type(result) is Failure:
        return fail(result.failure())
    raise TypeError(f"from_result needs a Success or a Failure from returns.result, got {described(result)}")


def first_of(saga: AnySaga) -> AnySaga:
    """The step or body that a saga starts with, if that is not too far down."""
    for _ in range(_DEEPEST):
        if not isinstance(saga, Around):
            break
        saga = saga.source
    return saga


def name_of(saga: AnySaga) -> str:
    first = first_of(saga)
    if isinstance(first, Invoke):
        return first.step.name
    return first.name if isinstance(first, Named) else "saga"
