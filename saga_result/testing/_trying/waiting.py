"""Waiting for the user's code: where what is async runs, and what happens when a step never returns.

The checker is written once, as coroutines that wait only through a `Waiter`. With a private loop they never suspend.
"""

from __future__ import annotations

import inspect
import signal
import sys
import threading
import time
from collections.abc import Awaitable, Callable, Coroutine, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import Context, copy_context
from typing import TYPE_CHECKING, Any, TypeVar, TypeVarTuple

from saga_result._core.attempt import Call
from saga_result._model.saga import Saga
from saga_result._model.step import AWAITABLE, Reply

if TYPE_CHECKING:
    from saga_result._local.loop import PrivateLoop

T = TypeVar("T")
Ts = TypeVarTuple("Ts")


class Stuck(BaseException):
    """The user's code ran out of patience. It is no `Exception`, so that the code cannot swallow it."""


class Waiter:
    def __init__(self, patience: float | None, *, private_loop: bool) -> None:
        self.patience = patience
        self.has_private_loop = private_loop
        self._loop: PrivateLoop | None = None
        self._context = copy_context()  # One for both halves of a `setup` that yields.
        self._running: tuple[str | None, float] | None = None  # A step's name, or None for a body, and since when.
        self._overdue: tuple[str | None, float] | None = None

    async def resolve(self, answer: object) -> Any:
        """The value of what may be an awaitable."""
        if not inspect.isawaitable(answer) or isinstance(answer, Saga):
            return answer
        return await (self._wait(_awaited(answer), self._context) if self.has_private_loop else answer)

    async def deliver(self, call: Call, context: Context) -> Reply:
        """Call a step for real, on this thread."""
        self._running = (call.step.name, time.monotonic())
        try:
            reply = context.run(call.start)
        finally:
            self._running = None
        if reply.verdict is AWAITABLE:
            reply = await self._wait(self._finish(call, reply), context)
        if type(reply.payload) is Stuck:
            raise reply.payload
        return reply

    def run_body(self, in_company: bool, go_on: Callable[[*Ts], None], *arguments: *Ts) -> None:
        """A body that waits for a lock which another run holds would wait for ever."""
        self._running = (None, time.monotonic()) if in_company else None
        try:
            go_on(*arguments)
        finally:
            self._running = None

    async def _finish(self, call: Call, reply: Reply) -> Reply:
        import asyncio

        from saga_result._local.awaiting import finish_timed

        async with asyncio.timeout(self.patience) as deadline:
            reply = await finish_timed(call, reply)
        return Reply(reply.verdict, Stuck(self.complaint(call.step.name))) if deadline.expired() else reply

    async def _wait(self, work: Coroutine[Any, Any, T], context: Context) -> T:
        if not self.has_private_loop:
            return await _in_context(work, context)
        if self._loop is None:
            from saga_result._local.loop import PrivateLoop

            self._loop = PrivateLoop()
        interrupts: list[BaseException] = []
        try:
            return self._loop.run(_in_context(work, context), interrupts.append)
        finally:
            if interrupts:
                raise interrupts[0]

    @contextmanager
    def open(self) -> Iterator[None]:
        with ExitStack() as stack:
            stack.callback(self._close_loop)
            if self.patience is not None:
                self._guard(stack, self.patience)
            yield

    def _close_loop(self) -> None:
        if self._loop is not None:
            self._loop.close()

    def _guard(self, stack: ExitStack, patience: float) -> None:
        """Watch `def` steps from another thread. Only a signal breaks a wait, and only on the main thread."""
        caller, over = threading.get_ident(), threading.Event()
        can_signal = hasattr(signal, "pthread_kill") and threading.current_thread() is threading.main_thread()
        can_signal = can_signal and signal.getsignal(signal.SIGURG) is not None

        def on_signal(*_: object) -> None:
            if self._running is not None and self._running is self._overdue:
                name, self._running = self._running[0], None
                raise Stuck(self.complaint(name))

        def watch() -> None:
            while not over.wait(patience / 4):
                running = self._running
                if running and running is not self._overdue and time.monotonic() - running[1] > patience:
                    self._overdue = running
                    if can_signal:
                        signal.pthread_kill(caller, signal.SIGURG)
                    else:
                        print(self.complaint(running[0]), file=sys.stderr, flush=True)

        if can_signal:  # SIGURG is ignored by default, and no test runner uses it.
            stack.callback(signal.signal, signal.SIGURG, signal.signal(signal.SIGURG, on_signal))
        watchdog = threading.Thread(target=watch, name="saga-check-watchdog", daemon=True)
        watchdog.start()
        stack.callback(watchdog.join)
        stack.callback(over.set)

    def complaint(self, step: str | None) -> str:
        if step is None:
            return (
                f"a body did not go on within {self.patience:g} s. check_saga plays all the runs on one thread, so a "
                "body cannot wait for a lock that another run holds: take it in a step, which refuses if it is taken"
            )
        return (
            f"the step {step!r} did not finish within {self.patience:g} s. check_saga runs one step at a time, so a "
            "step cannot wait for one of another branch or run: state the dependency with a Graph. If it is only "
            "slow, raise patience="
        )


async def _awaited(awaitable: Awaitable[T]) -> T:
    return await awaitable


async def _in_context(work: Coroutine[Any, Any, T], context: Context) -> T:
    import asyncio

    task = asyncio.create_task(work, context=context)
    try:
        # Through a shield, or the step would take a cancellation of the check for one of its saga.
        return await asyncio.shield(task)
    finally:
        if task.cancel():
            await asyncio.wait([task])
