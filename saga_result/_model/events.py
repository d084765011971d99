"""What observers are told of each step."""

from enum import Enum
from typing import NamedTuple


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


class LaneInfo(NamedTuple):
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
    lane: LaneInfo
