"""`Observer`, and what it is told when a run starts and ends."""

from collections.abc import Callable
from typing import ClassVar, Literal, NamedTuple

from saga_result._model.callables import is_async, is_generator
from saga_result._model.events import Event
from saga_result._stack.pending import UndoStack

Ending = Literal["committed", "rolled back", "rollback failed", "stopped", "unfinished", "suspended"]


class RunStart(NamedTuple):
    """`time` is in seconds since the epoch, by the runner's clock. `replaying()` says whether an engine is going over
    what has been observed before. While the run lasts, `standing()` gives its pending undos and the names of its steps
    in doubt.
    """

    run_id: str
    name: str
    label: str | None
    time: float
    replaying: Callable[[], bool]
    standing: Callable[[], tuple[UndoStack, tuple[str, ...]]] = lambda: (UndoStack(), ())


class RunEnd(NamedTuple):
    """`outcome` is "committed", "rolled back", "rollback failed", "stopped", "unfinished" after a pivot, or "suspended"
    when an engine will go on with the run later.

    `error` is the domain error or the exception, and `raised` says whether the caller gets it as an
    exception. `pending` and `in_doubt` are what the run leaves standing.
    After a success, `undos` is the stack that would reverse it.
    """

    outcome: Ending
    error: object
    raised: bool
    pending: UndoStack
    in_doubt: tuple[str, ...]
    time: float
    undos: UndoStack = UndoStack()


class Observer:
    """Hears of a run. Override the hooks that you need, and pass an instance in `observers=[...]`.

    The hooks are plain functions, called where the run is, so keep them quick. What `on_start`, `on_event` and `on_end`
    raise is logged and ignored. While Temporal replays a run, only an observer whose `hears_replays` is true is called.

    >>> from saga_result import fail, run
    >>> class Endings(Observer):
    ...     def on_end(self, end):
    ...         print(end.outcome)
    >>> _ = run(fail("no"), observers=[Endings()])
    rolled back
    """

    hears_replays: ClassVar[bool] = False

    def __init_subclass__(cls, **options: object) -> None:
        super().__init_subclass__(**options)
        for hook in ("attach", "on_start", "on_event", "on_end"):
            if is_async(getattr(cls, hook)) or is_generator(getattr(cls, hook)):
                raise TypeError(f"{cls.__name__}.{hook} must be a plain function, not async or a generator")

    def attach(self, start: RunStart) -> "Observer":
        """Give the observer that will hear this run: this one, or a new one with state for the run.

        It is called before anything runs, and may refuse the run by raising.
        """
        return self

    def on_start(self, start: RunStart) -> None:
        """The run has begun. This and `on_end` are called in the same context."""

    def on_event(self, event: Event) -> None:
        """A step, an undo's step, a branch or a node has changed state."""

    def on_end(self, end: RunEnd) -> None:
        """The run is over, and its unwind too."""
