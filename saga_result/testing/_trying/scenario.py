"""`Scenario`, and the life of the `setup` function that makes one."""

import inspect
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator
from contextlib import asynccontextmanager
from typing import Any, Unpack

from saga_result._core.options import Options, policy_of
from saga_result._model.decorators import BUILDERS
from saga_result._model.misuse import claim, described
from saga_result._model.saga import Saga
from saga_result.testing._trying.freezing import Freezer
from saga_result.testing._trying.plans import LETTERS
from saga_result.testing._trying.waiting import Waiter

Checked = Saga[object, object] | Callable[[], object]


class Scenario:
    """A saga in a fresh world, and how to tell whether that world is right.

    Give a `snapshot`, an `invariant` or both. Neither takes an argument, and either may be `async def`.

    Args:
        saga: The saga to check. Or a function of no arguments that opens one `SagaScope`, as in `lambda:
            checkout(order)`, whose run has the options of that scope.
        snapshot: Gives the state that a rollback must restore. That is copied, so it may be a live object.
        invariant: Is called after each trial, and when a run stops at a failed undo. It fails the trial by returning
            something false other than None, or by a failed `assert`.
        alongside: Other sagas to race on the same world. Each is a run of its own, with the same options but no
            observers. A function here must use `async with`.
        ignore: What to leave out of the snapshot: fields and keys by their name, and values by their class.
        **options: Any of the `Options` of `run`.

    Raises:
        TypeError: There is neither a snapshot nor an invariant, or an argument is of the wrong kind.

    Examples:
        >>> from saga_result import plain_step
        >>> seats = {"4A"}
        >>> Scenario(plain_step(seats.discard)("4A"), snapshot=lambda: seats, compensate_on_cancel=True)
        <Scenario of <Saga set.discard>>
    """

    def __init__(
        self,
        saga: Checked,
        /,
        *,
        snapshot: Callable[[], object] | None = None,
        invariant: Callable[[], object] | None = None,
        alongside: Iterable[Checked] = (),
        ignore: Iterable[str | type] = (),
        **options: Unpack[Options],
    ) -> None:
        _claim(saga, "a Scenario needs a saga")
        if isinstance(alongside, Saga) or not isinstance(alongside, Iterable):
            raise TypeError(f"alongside must be a list of sagas, as in alongside=[other], got {described(alongside)}")
        self._sagas = [saga, *alongside]
        for other in self._sagas[1:]:
            _claim(other, "each of alongside must be a saga")
        if len(self._sagas) > len(LETTERS):
            raise ValueError(f"alongside takes at most {len(LETTERS) - 1} sagas, and one or two find most races")
        if snapshot is None and invariant is None:
            raise TypeError("a Scenario needs something to check: give it a snapshot, an invariant or both")
        for name, function in {"snapshot": snapshot, "invariant": invariant}.items():
            if function is not None and not callable(function):
                raise TypeError(f"{name} must be a function, got {described(function)}: write `{name}=lambda: ...`")
        if options.keys() - {"observers"} and all(map(callable, self._sagas)):
            raise TypeError("a function is checked with the options of its own SagaScope: give them to that")
        self._freezer = Freezer(ignore)
        self._snapshot = snapshot
        self._invariant = invariant
        self._policy = policy_of(options)
        self._options = options

    def __repr__(self) -> str:
        return f"<Scenario of {self._sagas[0]!r}>"


def _claim(given: object, problem: str) -> None:
    if inspect.iscoroutine(given):
        raise TypeError(f"{problem} or a function, got {described(given)}: write `lambda: checkout(order)`")
    if not callable(given) or getattr(given, "__globals__", None) is BUILDERS:
        return claim(given, problem)
    try:
        inspect.signature(given).bind()
    except TypeError:
        needy = f"{problem}, or a function of no arguments, got {described(given)}"
        raise TypeError(f"{needy}: write `lambda: checkout(order)`") from None
    return None


Setup = Callable[[], Scenario | Awaitable[Scenario] | Iterator[Scenario] | AsyncIterator[Scenario]]


@asynccontextmanager
async def staged(setup: Setup, waiter: Waiter) -> AsyncIterator[Scenario]:
    """As with a pytest fixture, the code after a `yield` runs however the trial ends."""
    made: Any = setup()
    yields = inspect.isgenerator(made) or inspect.isasyncgen(made)

    async def advance() -> object:
        return next(made, None) if inspect.isgenerator(made) else await waiter.resolve(anext(made, None))

    scenario = await (advance() if yields else waiter.resolve(made))
    try:
        if not isinstance(scenario, Scenario):
            raise TypeError(f"setup must return or yield a Scenario(saga, snapshot=...), got {described(scenario)}")
        yield scenario
    finally:
        if yields and await advance() is not None:
            raise TypeError("setup must yield only once: for several scenarios, call check_saga for each")
