"""Turning Ctrl-C into a message, so that it cannot be raised between an undo and the record that it ran.

Setting a signal handler costs about as much as a short saga does. So a run sets one only from the moment that it has
more to do than go forward: before that, the core's books are safe wherever the interrupt is raised.
"""

import _thread
import threading
from collections.abc import Callable
from types import FrameType
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import signal
else:
    import _signal as signal  # The same functions, without the wrappers that make them five to ten times as slow.


class CtrlC:
    """Stands in front of the handler that was there, and gives what that raises to `heard`, which may raise it."""

    _previous: Callable[[int, FrameType | None], object] | None = None  # Set once this has taken its place.
    _timer: threading.Timer | None = None
    _due: Callable[[], None] | None = None
    _closed = False
    opened = False

    def __init__(self, heard: Callable[[BaseException, FrameType | None], None]) -> None:
        self._heard = heard

    def open(self) -> None:
        """Only the main thread gets signals, and only a handler in Python can raise."""
        if threading.current_thread() is threading.main_thread():
            handler = signal.getsignal(signal.SIGINT)
            if callable(handler) and handler != self._handle:
                self._previous = handler
                try:
                    signal.signal(signal.SIGINT, self._handle)
                except ValueError:  # A subinterpreter has a main thread too, and no signals.
                    self._previous = None
        self.opened = True  # Only now, because Ctrl-C may get in first. The core then opens this again.

    def _handle(self, number: int, frame: FrameType | None) -> None:
        due, self._due = self._due, None
        if due is not None:
            return due()
        assert self._previous is not None
        try:
            self._previous(number, frame)
        except BaseException as exception:
            if self._closed:  # A step has kept this handler, and put it back after the run.
                raise
            self._heard(exception, frame)
        return None

    def later(self, seconds: float, then: Callable[[], None]) -> None:
        """Call `then` on the main thread, whatever it is doing by that time. Only a signal can break into a call."""

        def ring() -> None:
            self._due = then
            if hasattr(signal, "pthread_kill"):
                signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGINT)
            else:
                _thread.interrupt_main()

        self.never_mind()
        if self._previous is not None:  # Otherwise the signal would go to a handler that is not this one.
            self._timer = threading.Timer(seconds, ring)
            self._timer.start()

    def never_mind(self) -> None:
        """Take back what `later` was given."""
        timer, self._timer = self._timer, None
        if timer is not None:
            timer.cancel()
            timer.join()

    def close(self) -> None:
        self.never_mind()
        if self._previous is not None and signal.getsignal(signal.SIGINT) == self._handle:
            previous: Any = self._previous
            while isinstance(earlier := getattr(previous, "__self__", None), CtrlC) and earlier._closed:
                previous = earlier._previous  # The scopes of two generators may end in either order.
            signal.signal(signal.SIGINT, previous)
        self._closed = True
