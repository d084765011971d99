"""The private event loop of one blocking run."""

import asyncio
from collections.abc import Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor, wait
from contextvars import Context
from typing import Any, TypeVar

from saga_result._core.attempt import Attempt
from saga_result._local.awaiting import finish_timed, reply_of, running_loop
from saga_result._model.step import Reply

T = TypeVar("T")

Interrupted = Callable[[BaseException], object]


class PrivateLoop:
    """Turns on the caller's thread, unless another loop is running there; then it borrows a thread."""

    def __init__(self) -> None:
        self._asyncio = asyncio.Runner(loop_factory=asyncio.new_event_loop)
        self.loop = self._asyncio.get_loop()
        self._thread = None if running_loop() is None else ThreadPoolExecutor(1, "saga-loop")
        self.steps = 0  # How many it is awaiting.
        self._alarm: asyncio.TimerHandle | None = None
        self._closing = False

    def start(
        self, attempt: Attempt, awaitable: Reply | None, context: Context, then: Callable[[Reply], None]
    ) -> Callable[[], object]:
        """Await a step in the coming turns, and end the turn in which `then` gets its reply. Give what cancels it."""

        def end(reply: Reply) -> None:
            self.steps -= 1
            then(reply)
            self._stop()

        def cut_short(task: asyncio.Future[Any]) -> None:
            end(reply_of(task, awaitable))

        async def finish() -> None:
            end(await finish_timed(attempt, awaitable or attempt.start()))
            task.remove_done_callback(cut_short)  # Waiting for that callback would take a second pass.

        task = self.loop.create_task(finish(), context=context)
        task.add_done_callback(cut_short)
        self.steps += 1
        return task.cancel

    def turn(self, seconds: float, interrupted: Interrupted) -> None:
        """Run the loop until it is stopped, for so long at most. `interrupted` is given what a signal raises."""
        self._set_alarm(self.loop.time() + seconds)
        turning = self._thread.submit(self.loop.run_forever) if self._thread else None
        while True:
            try:
                self.loop.run_forever() if turning is None else turning.result()
            except BaseException as exception:
                if isinstance(exception, Exception) and (turning is None or turning.done()):
                    raise  # It may be the loop's own, and then another turn would only fail again.
                interrupted(exception)
            if turning is None or wait([turning], 0).done:
                break

    def _set_alarm(self, when: float) -> None:
        """One that is due sooner will do, so that many quick steps share one."""
        if self._alarm is not None:
            if self._alarm.when() <= when:
                return
            self._alarm.cancel()
        self._alarm = self.loop.call_at(when, self._ring)

    def _ring(self) -> None:
        self._alarm = None
        self._stop()

    def _stop(self) -> None:
        if not self._closing:  # A late wake-up must not stop the loop while it is finishing what steps left on it.
            self.loop.stop()

    def wake(self) -> None:
        """Stop the current turn, or the next. Any thread may call this."""
        self.loop.call_soon_threadsafe(self._stop)

    def run(self, work: Coroutine[Any, Any, T], interrupted: Interrupted) -> T:
        """Run `work` to its end. A signal cancels it."""
        task = self.loop.create_task(work)
        task.add_done_callback(lambda _: self._stop())

        def cancel(exception: BaseException) -> None:
            interrupted(exception)
            self.loop.call_soon_threadsafe(task.cancel)

        while not task.done():
            self.turn(1, cancel)
        return task.result()

    def close(self) -> None:
        self._closing, self._alarm = True, None
        if self._thread is None:
            self._asyncio.close()
        else:
            with self._thread:
                self._thread.submit(self._asyncio.close).result()
