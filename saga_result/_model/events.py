"""What observers are told of each step."""

from enum import Enum
from typing import NamedTuple


class State(Enum):
    """The state that a step, an undo's step, a branch or a node has entered.

    Attributes:
        WAITING: A branch or node has not started yet.
        SKIPPED: A branch or node will never start.
        RUNNING: It has started.
        RETRYING: An attempt raised, and another is to follow.
        DONE: It succeeded.
        REJECTED: It refused with a domain error.
        IN_DOUBT: It raised, and may have taken effect.
        UNDOING: An undo's step has started.
        UNDONE: An undo's step succeeded.
        UNDO_FAILED: An undo's step raised or refused.
    """

    WAITING = "waiting"
    SKIPPED = "skipped"
    RUNNING = "running"
    RETRYING = "retrying"
    DONE = "done"
    REJECTED = "rejected"
    IN_DOUBT = "in doubt"
    UNDOING = "undoing"
    UNDONE = "undone"
    UNDO_FAILED = "undo failed"


STARTS = (State.RUNNING, State.UNDOING)
FAULTS = (State.IN_DOUBT, State.UNDO_FAILED)


class LaneInfo(NamedTuple):
    """A sequence of steps within a run: the run itself, one branch, or one undo."""

    key: str
    parent: str | None = None
    needs: tuple[str, ...] = ()  # The sibling lanes that it waits for.
    group: str | None = None  # Shared by lanes that run side by side.
    undo: bool = False  # Whether it is an undo or lies inside one.


class Event(NamedTuple):
    """One change of state, as observers are told of it.

    Attributes:
        step: The name of the step, branch or node.
        key: Its idempotency key.
        state: The state that it has entered.
        attempt: The number of the step's attempt, counting from 1. It is 0 for a branch or a node.
        error: The domain error or the exception, or None.
        action_key: In an undo, the key of the step being undone.
        time: Seconds since the epoch, by the runner's clock.
        lane: Where in the run it happened: its own sequence of steps, a branch or an undo.
    """

    step: str
    key: str
    state: State
    attempt: int
    error: object
    action_key: str | None
    time: float
    lane: LaneInfo
