"""What observers are told."""

from collections.abc import Callable
from enum import Enum
from typing import NamedTuple

from saga_result._stack import UndoStack


class State(Enum):
    """The state that a step, an undo's step, a branch or a node has entered."""

    WAITING = "waiting"  # A branch or node, before it starts.
    SKIPPED = "skipped"  # A branch or node that never will.
    RUNNING = "running"
    RETRYING = "retrying"
    DONE = "done"
    REJECTED = "rejected"
    IN_DOUBT = "in doubt"
    UNDOING = "undoing"
    UNDONE = "undone"
    UNDO_FAILED = "undo failed"


class Lane(NamedTuple):
    """A sequence of steps within a run: the run itself, one branch, or one undo."""

    key: str
    parent: str | None = None
    needs: tuple[str, ...] = ()  # The sibling lanes that it waits for.
    group: str | None = None  # Shared by lanes that run side by side.
    undo: bool = False  # Whether it is an undo or lies inside one.


class Event(NamedTuple):
    """One change of state.

    `step` is the name of the step, branch or node, and `key` its idempotency key. `error` is the domain error or the
    exception, if any. In an undo, `action_key` is the key of the step being undone. `time` is in seconds since the
    epoch, by the runner's clock, and `lane` says where in the run it happened.
    """

    step: str
    key: str
    state: State
    attempt: int
    error: object
    action_key: str | None
    time: float
    lane: Lane


Observer = Callable[[Event], object]


class Start(NamedTuple):
    run_id: str
    name: str
    label: str | None
    time: float
    replaying: Callable[[], bool]


class End(NamedTuple):
    outcome: str  # One of "committed", "rolled back", "rollback failed", "stopped" and "suspended".
    error: object
    raised: bool  # Whether the caller gets `error` as an exception.
    pending: UndoStack
    in_doubt: tuple[str, ...]
    time: float


class Watcher:
    """An observer that also hears a run start and end, and hears what an engine replays."""

    def _start(self, start: Start) -> "Watcher":
        """Give the watcher for this run, or refuse the run by raising."""
        return self

    def _begin(self, start: Start) -> None:
        """The run has begun. This and `_end` are called in the same context."""

    def __call__(self, event: Event) -> None:
        pass

    def _end(self, end: End) -> None:
        pass
