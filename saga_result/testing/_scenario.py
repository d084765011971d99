"""`Scenario`, and the life of the `setup` function that makes one."""

import inspect
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager
from typing import Any, Unpack

from saga_result._core.options import Options, policy_of
from saga_result._model.misuse import claim, described
from saga_result._model.saga import Saga
from saga_result.testing._waiting import Waiter


class Scenario:
    """One saga in one fresh world, with the options that it is run with.

    `snapshot` gives the state that a rollback must restore. What it gives is copied, so it may be a live object.
    `invariant` is called after each trial, and fails it by returning something false other than None, or by a failed
    `assert`. Neither takes an argument, and either may be `async def`.

    >>> from saga_result import plain_step
    >>> seats = {"4A"}
    >>> Scenario(plain_step(seats.discard)("4A"), snapshot=lambda: seats, compensate_on_cancel=True)
    <Scenario of <Saga set.discard>>
    """

    def __init__(
        self,
        saga: Saga[object, object],
        /,
        *,
        snapshot: Callable[[], object],
        invariant: Callable[[], object] | None = None,
        **options: Unpack[Options],
    ) -> None:
        claim(saga, "a Scenario needs a saga")
        for name, function in {"snapshot": snapshot, "invariant": bool if invariant is None else invariant}.items():
            if not callable(function):
                raise TypeError(f"{name} must be a function, got {described(function)}: write `{name}=lambda: ...`")
        self._saga = saga
        self._snapshot = snapshot
        self._invariant = invariant
        self._policy = policy_of(options)
        self._options = options

    def __repr__(self) -> str:
        return f"<Scenario of {self._saga!r}>"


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
