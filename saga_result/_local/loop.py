"""The private event loop of one `run`."""

import asyncio
import signal
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any, TypeVar

from saga_result._core.faults import Kind
from saga_result._local.threaded import Threaded

T = TypeVar("T")

_SIGNAL_POLL = 0.1  # Seconds. A signal that lands just before a wait on a lock does not end that wait.


class PrivateLoop:
    """Turns on the caller's thread, unless another loop is running there; then it borrows a thread."""

    def __init__(self, classify: Callable[[BaseException], Kind]) -> None:
        self.runner = Threaded()
        self.runner.classify = classify  # type: ignore[assignment, method-assign]
        self._asyncio = asyncio.Runner(loop_factory=asyncio.new_event_loop)
        self._loop = self._asyncio.get_loop()
        self._thread = None if asyncio._get_running_loop() is None else ThreadPoolExecutor(1, "saga-loop")
        self._interrupt: Callable[[BaseException], None] | None = None
        on_main = threading.current_thread() is threading.main_thread()
        self._has_signals = on_main and signal.getsignal(signal.SIGINT) is signal.default_int_handler
        if self._has_signals:
            signal.signal(signal.SIGINT, self._on_signal)

    def _on_signal(self, *_: object) -> None:
        """While the loop turns, the first Ctrl-C is a message: raised inside the loop, it could lose a wake-up."""
        interrupt, self._interrupt = self._interrupt, None
        if interrupt is None:
            raise KeyboardInterrupt
        interrupt(KeyboardInterrupt())

    def run(self, work: Coroutine[Any, Any, T], interrupted: Callable[[BaseException], bool]) -> T:
        """Run `work` to its end. `interrupted` is told of each Ctrl-C, and says whether to cancel the work."""
        loop = self._loop

        async def then_stop() -> T:
            try:
                return await work
            finally:
                loop.stop()

        def interrupt(exception: BaseException) -> None:
            if interrupted(exception):
                loop.call_soon_threadsafe(task.cancel)

        task = loop.create_task(then_stop())
        self._interrupt = interrupt
        turning = None
        try:
            while not task.done() or turning:
                try:
                    if self._thread is None:
                        loop.run_forever()
                    else:
                        turning = turning or self._thread.submit(loop.run_forever)
                        while not wait([turning], _SIGNAL_POLL).done:
                            pass
                        turning.result()
                except (KeyboardInterrupt, SystemExit) as exception:
                    interrupt(exception)
                turning = None if turning and turning.done() else turning
        finally:
            self._interrupt = None
        return task.result()

    def close(self) -> None:
        if self._has_signals and signal.getsignal(signal.SIGINT) == self._on_signal:
            signal.signal(signal.SIGINT, signal.default_int_handler)
        self.runner.close()
        if self._thread is None:
            self._asyncio.close()
        else:
            with self._thread:
                self._thread.submit(self._asyncio.close).result()
