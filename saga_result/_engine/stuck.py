"""A stuck saga, as an operator is shown it."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from saga_result._engine.history import Moment
from saga_result._engine.notes import Verb


@dataclass(frozen=True)
class StuckStep:
    """A step of a stuck saga.

    Attributes:
        name: The step's name.
        key: The idempotency key that its service saw. It is `None` for an action of several steps.
        undo: The name of the undo that a rollback would run for it. A step in doubt has one only if it is a
            precompensation.
        undo_key: What the keys of that undo start with.
        error: For a step that is in doubt or has failed, the type of its error, if that is known.
    """

    name: str
    key: str | None
    undo: str | None = None
    undo_key: str | None = None
    error: str | None = None


@dataclass(frozen=True)
class StuckSaga:
    """A saga that has stopped with an undo pending or a step in doubt. It holds no argument and no value.

    Attributes:
        id: The workflow's id, which every method of an `Operator` takes.
        name: The saga's name.
        label: The `label` that the run was given.
        run_id: What all the saga's keys start with.
        state: `"stuck"`; or `"parked"` if the workflow is waiting for a decision; or `"unknown"` if the engine cut the
            saga short, so that the lists hold only what was recorded.
        since: When it stopped, in UTC.
        error: The type of the error that stopped it, or how the engine did.
        cause: If that error is a `RollbackError`, the type of the failure that the rollback was for.
        in_doubt: The steps that may or may not have taken effect.
        failed: The undos that refused, and the steps that could not be started.
        standing: The steps whose undos are pending, the newest first. They took effect, unless they are in doubt too.
        omitted: How many steps were left out of those lists for their length.
        decisions: The decisions that are open. `stuck()` may offer one that `show`, which reads the history, finds
            closed.
        closed: Each other decision, with the reason that it is not open.
        decided: A decision that is stored and has not been carried out yet.
        resolvable: For each key that can be resolved, the JSON Schema of its value.
        remark: Why the last decision changed nothing, or what else an operator should know.
        timeline: What the engine recorded, the oldest first. `show` fills it in, and `stuck()` leaves it empty.
    """

    id: str
    name: str
    label: str | None
    run_id: str
    state: Literal["stuck", "parked", "unknown"]
    since: datetime
    error: str | None
    cause: str | None
    in_doubt: tuple[StuckStep, ...]
    failed: tuple[StuckStep, ...]
    standing: tuple[StuckStep, ...]
    omitted: int
    decisions: tuple[Verb, ...]
    closed: Mapping[Verb, str]
    decided: Verb | None
    resolvable: Mapping[str, Mapping[str, object]]
    remark: str | None
    timeline: tuple[Moment, ...] = ()
