"""Playing a function that opens a `SagaScope`: its block is the run, and moves only when the checker lets it.

An `async def` is a task that waits at each call of its scope. A `def` cannot wait, and its connections may belong to
this thread, so it is the checker that waits: the function is called from outside the trial's coroutine, and its scope
drives that coroutine from one call to the next.
"""

from __future__ import annotations

import inspect
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from contextvars import copy_context
from typing import TYPE_CHECKING, Any

from returns.result import Failure, Success

from saga_result._core.block import Block, Request, Turn, until_turn
from saga_result._core.observer import RunEnd
from saga_result._core.options import Options
from saga_result._core.outcomes import ABORT, Failed, Outcome
from saga_result._core.turns import park
from saga_result._local.driving import Driver, stand_in
from saga_result._model.keys import current
from saga_result._model.misuse import described
from saga_result.testing._trying.player import Evicted
from saga_result.testing._trying.waiting import Stuck, Waiter

if TYPE_CHECKING:
    import asyncio

Conducting = Coroutine[Any, Any, Any]


async def hosting(trial: Conducting) -> None:
    """Run a trial's coroutine, and call the function that it parks with."""
    parked = await until_turn(trial, None)
    while isinstance(parked, Turn):
        assert isinstance(parked.value, Function)
        parked.value.call(trial)
        parked = await until_turn(trial, None)


class Function(Driver):
    """One call of the user's function. `opened` is its block and options, once it has got that far."""

    def __init__(self, function: Callable[[], object], waiter: Waiter, *, is_first: bool) -> None:
        self.opened: tuple[Block, Options] | None = None
        self._function, self._waiter, self._is_first = function, waiter, is_first
        self._returned: object = None
        self._raised: BaseException | None = None
        self._moving = False  # Whether its own code is running, and not a step or a snapshot with a scope of its own.
        self._stopped: Failed | None = None  # The trial is over, and this is the answer to all that it asks.
        self._trial: Conducting | None = None
        self._task: asyncio.Task[None] | None = None
        self._asked: asyncio.Future[Request | None]
        self._answered: asyncio.Future[Turn | Outcome]

    async def begin(self) -> None:
        """Let it go as far as its scope."""
        if self._is_first:
            await park(Turn(self))
        else:
            self.call(None)
        if inspect.iscoroutine(self._returned):
            await self._waiter.resolve(self._start(self._returned))
        if self.opened is None and self._raised is not None:
            raise self._raised

    async def go_on(self, answer: Turn | Outcome) -> Request | None:
        """Give the scope its answer, and give what it asks next. After an outcome, the function runs to its end."""
        if self._task is not None:
            return await self._waiter.resolve(self._move(answer))  # type: ignore[no-any-return]
        return await park(Turn(answer))  # type: ignore[no-any-return]

    def check_ending(self, outcome: Outcome, end: RunEnd) -> None:
        """After a failure, any exception may be the function's way to tell its caller. After a success, none is."""
        if self._raised is not None and (type(outcome) is Success or isinstance(self._raised, _NEVER_HIDDEN)):
            raise self._raised
        if type(self._returned) is Failure and end.undos:
            raise TypeError(
                "the function returned a Failure, but its SagaScope ended in success and undid nothing: "
                "to refuse from inside the block, give the scope `fail(error)` to run"
            )

    def no_scope(self) -> TypeError:
        return TypeError(
            f"a Scenario's function must open a SagaScope, and this one only returned {described(self._returned)}: "
            "to check a saga, give the Scenario the saga itself"
        )

    async def close(self) -> None:
        if self._task is not None and not self._task.done():
            self._stopped = Failed(ABORT, Evicted())
            await self._waiter.resolve(self._stop(self._task))

    def call(self, trial: Conducting | None) -> None:
        self._trial, self._moving, token = trial, True, stand_in.set(self._enter)
        try:
            self._returned = self._function()
        except BaseException as exception:
            self._raised = exception
        finally:
            self._moving = False
            stand_in.reset(token)
        if self._stopped is not None:
            raise self._stopped.error

    def _enter(self, block: Block, options: Options, is_async: bool) -> Driver | None:
        if not self._moving or current.get() is not None:
            return None
        if self.opened is not None:
            raise _Misused("check_saga checks a function with one SagaScope, and this one opens a second")
        if is_async and self._task is None:
            raise _Misused("give the Scenario the async function itself, as in `lambda: checkout(order)`")
        if not is_async and (self._task or self._trial is None or not self._waiter.has_private_loop):
            raise _Misused(
                "a `with SagaScope()` can be checked only in a plain `def` that is the Scenario's first argument, by "
                "check_saga: alongside and check_saga_async take sagas, and functions that use `async with`"
            )
        self.opened = block, options
        return self

    async def advance(self, request: Request | None) -> Turn | Outcome:
        if self._stopped is not None:
            return self._stopped
        self._moving = False
        try:
            return await (self._drive(request) if self._task is None else self._ask(request))
        finally:
            self._moving = True

    async def _drive(self, request: Request | None) -> Any:
        assert self._trial is not None
        try:
            parked = await until_turn(self._trial, request)
        except BaseException as exception:  # The trial's own. It is raised again, whatever the function makes of it.
            self._stopped = Failed(ABORT, exception)
            return self._stopped
        assert isinstance(parked, Turn)
        return parked.value

    def caller(self) -> object:
        import asyncio

        return super().caller() if self._task is None else asyncio.current_task()

    async def _ask(self, request: Request | None) -> Turn | Outcome:
        import asyncio

        self._answered = asyncio.get_running_loop().create_future()
        self._asked.set_result(request)
        while not self._answered.done() and self._stopped is None:
            with suppress(asyncio.CancelledError):  # The steps of other runs must not use up the block's timeouts.
                await asyncio.wait([self._answered])
        return self._stopped or self._answered.result()

    async def _start(self, work: Awaitable[object]) -> None:
        import asyncio

        async def finish() -> None:
            try:
                self._returned = await work
            except BaseException as exception:
                self._raised = exception

        (context := copy_context()).run(stand_in.set, self._enter)
        self._task, self._moving = asyncio.create_task(finish(), context=context), True
        await self._move(None)

    async def _move(self, answer: Turn | Outcome | None) -> Request | None:
        import asyncio

        assert self._task is not None
        self._asked = asyncio.get_running_loop().create_future()
        if answer is not None:
            self._answered.set_result(answer)
        either: list[asyncio.Future[Any]] = [self._asked, self._task]
        if not (await asyncio.wait(either, timeout=self._waiter.patience, return_when=asyncio.FIRST_COMPLETED))[0]:
            raise Stuck(self._waiter.complaint(None))
        return self._asked.result() if self._asked.done() else None

    async def _stop(self, task: asyncio.Task[None]) -> None:
        import asyncio

        task.cancel()
        await asyncio.wait([task], timeout=self._waiter.patience)


class _Misused(TypeError):
    """The function cannot be checked, however its run has ended."""


_NEVER_HIDDEN = (_Misused, KeyboardInterrupt, SystemExit, Stuck)
