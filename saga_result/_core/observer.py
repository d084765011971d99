"""`Observer`, and what it is told when a run starts and ends."""

from collections.abc import Callable
from typing import ClassVar, Literal, NamedTuple

from saga_result._model.callables import is_async, is_generator
from saga_result._model.events import Event
from saga_result._stack.pending import UndoStack

Ending = Literal["committed", "rolled back", "rollback failed", "stopped", "unfinished", "suspended"]


class RunStart(NamedTuple):
    """What an `Observer` is told when a run begins.

    Attributes:
        run_id: The run's id, as in `StepInfo`.
        name: The name of the saga's body, or of its first step.
        label: The run's `label` option.
        time: Seconds since the epoch, by the runner's clock.
        replaying: Says whether an engine is now going over what has been observed before.
        standing: While the run lasts, gives its pending undos and the names of its steps in doubt.
    """

    run_id: str
    name: str
    label: str | None
    time: float
    replaying: Callable[[], bool]
    standing: Callable[[], tuple[UndoStack, tuple[str, ...]]] = lambda: (UndoStack(), ())


class RunEnd(NamedTuple):
    """What an `Observer` is told when a run is over.

    Attributes:
        outcome: `"committed"`, `"rolled back"`, `"rollback failed"`, `"stopped"` if it failed and was not unwound,
            `"unfinished"` if that was after a pivot, or `"suspended"` if an engine will go on with it later.
        error: The domain error or the exception, or None after a success.
        raised: Whether the caller gets `error` as an exception.
        pending: The undos that have not run.
        in_doubt: The names of the steps that raised, and may have taken effect.
        time: Seconds since the epoch, by the runner's clock.
        undos: After a success, the stack that would reverse it.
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

    The hooks are plain functions, not `async`. They are called where the run is, so keep them quick. What `on_start`,
    `on_event` and `on_end` raise is logged and ignored.

    Attributes:
        hears_replays: Whether to call this observer while Temporal replays a run.

    Examples:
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
        """Choose the observer that will hear a run. It is called before anything runs, and may refuse by raising.

        Args:
            start: The run that is about to begin.

        Returns:
            This observer, or a new one with state for the run.
        """
        return self

    def on_start(self, start: RunStart) -> None:
        """Hear that the run has begun. This and `on_end` are called in the same context.

        Args:
            start: The run.
        """

    def on_event(self, event: Event) -> None:
        """Hear that a step, an undo's step, a branch or a node has changed state.

        Args:
            event: The change.
        """

    def on_end(self, end: RunEnd) -> None:
        """Hear that the run is over, and its unwind too.

        Args:
            end: How it ended, and what it leaves standing.
        """
