"""Noticing a saga that is built and never run.

Letting go of one that was never used is a warning, as it is for a coroutine: it may have been kept for a case that did
not come. But a body that lets go of a saga as soon as it is built has left out a `yield from`, and must not go on to
its next step. A count of moments tells the two apart. If another thread gets in between, the mistake is taken for the
harmless kind, and never the other way round.
"""

import inspect
import threading
import warnings
from itertools import count
from os.path import basename
from types import FrameType
from typing import NamedTuple
from weakref import ref


class DroppedSagaWarning(RuntimeWarning):
    """A saga was built and never run."""


class Dropped(NamedTuple):
    """A saga that a running body let go of as soon as it was built."""

    name: str
    moment: int
    file: str
    line: int
    fix: str = "put `yield from` before it"

    def warn(self) -> None:
        warnings.warn_explicit(_warning(self.name), DroppedSagaWarning, self.file, self.line)


class ForgottenYield(TypeError):
    """A body built a saga and went on without running it."""

    dropped: Dropped

    @classmethod
    def of(cls, dropped: Dropped) -> "ForgottenYield":
        where = f"{basename(dropped.file)}:{dropped.line}"
        error = cls(f"the saga {dropped.name!r} was built and never run, at {where}: {dropped.fix}")
        error.dropped = dropped
        return error


moments = count(1)  # One passes when a saga is built or dropped, and when a body is resumed.
dropped_by_thread: dict[int, Dropped] = {}  # The interpreter takes each one as soon as its body yields or ends.


def take_dropped() -> Dropped | None:
    return dropped_by_thread.pop(threading.get_ident(), None)


class Watch:
    """Collects what the block of a `SagaScope` drops. It goes by the frame, since other tasks share the thread."""

    def __init__(self, frame: FrameType) -> None:
        self.dropped: Dropped | None = None
        self._frame: FrameType | None = frame  # Kept, so that no other frame gets its `id`.
        self._outer: ref[Watch] | None = None  # That of a block around this one, in the same function.

    def open(self) -> None:
        self._outer, _watches[id(self._frame)] = _watches.get(id(self._frame)), ref(self)

    def take(self) -> Dropped | None:
        dropped, self.dropped = self.dropped, None
        return dropped

    def close(self) -> Dropped | None:
        if self._outer is None:
            _watches.pop(id(self._frame), None)
        else:
            _watches[id(self._frame)] = self._outer
        self._frame = self._outer = None
        return self.take()


_watches: dict[int, ref[Watch]] = {}  # By the `id` of the frame. Nothing here keeps an abandoned block alive.


class Work:
    """What the modules below `Saga` know of one."""

    __slots__ = ()

    def _name(self) -> str:
        raise NotImplementedError

    def _first(self) -> "MustRun":
        """The node that it starts with."""
        raise NotImplementedError

    def _use(self) -> None:
        """It has been handed over, so it is no mistake if it never runs."""
        self._first()._unused = 0


class MustRun(Work):
    """The first node of a saga. It speaks for all the nodes around it, since it runs if and only if they do."""

    __slots__ = ("_unused",)
    _unused: int  # The moment when it was built, and 0 once it has been run or handed over.

    def _first(self) -> "MustRun":
        return self

    def _use(self) -> None:
        self._unused = 0

    def __del__(self) -> None:
        if not self._unused:
            return
        now, frame = next(moments), inspect.currentframe()
        dropper = frame.f_back if frame and self._unused == now - 1 else None
        if dropper and (found := _watches.get(id(dropper))) and (watch := found()):
            fix = "give it to `scope.run(...)`, or to `await scope.run_async(...)`"
            watch.dropped = watch.dropped or Dropped(
                self._name(), now, dropper.f_code.co_filename, dropper.f_lineno, fix
            )
        elif dropper and _is_body(dropper):
            dropped = Dropped(self._name(), now, dropper.f_code.co_filename, dropper.f_lineno)
            dropped_by_thread.setdefault(threading.get_ident(), dropped)
        else:
            warnings.warn(_warning(self._name()), DroppedSagaWarning, stacklevel=2)


def _is_body(frame: FrameType) -> bool:
    """Whether it is a generator that the interpreter is running, itself or through `yield from`."""
    while frame.f_code.co_flags & inspect.CO_GENERATOR and frame.f_back:
        frame = frame.f_back
        if frame.f_globals.get("__name__") == "saga_result._core.bodies":
            return True
    return False


def _warning(name: str) -> str:
    return f"the saga {name!r} was built and never run: did you forget `yield from`, or `run`?"
