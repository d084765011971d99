"""What a workflow writes down about its sagas, in the engine's own attributes or memo. This is a stored format.

    saga_result         the `Header`: which saga was begun last, and whether it has been seen to end
    saga_result.<slot>  a `Note` on one saga, if it has undone anything or has not succeeded

They hold names, keys and types, and never an argument or a value. They outlive a reset or a rewind of the workflow,
which is what lets a saga know that it has been restarted, and whether that is safe.
"""

import json
from collections.abc import Mapping
from hashlib import sha256
from typing import Any, Literal, NotRequired, TypedDict

from saga_result._core.options import Options
from saga_result._errors import RestartRefused
from saga_result._model.saga import AnySaga, name_of

HEADER = "saga_result"

Verb = Literal["retry", "rollback", "resolve", "dismiss"]
VERBS: tuple[Verb, ...] = ("retry", "rollback", "resolve", "dismiss")


class Item(TypedDict):
    """A step that is in doubt, has failed or stands."""

    name: str
    key: str | None  # None for an action of several steps.
    undo: NotRequired[str]
    undo_key: NotRequired[str]
    error: NotRequired[str]  # The type of what it raised or refused with.


class Remains(TypedDict):
    """What a saga has left. Each list is cut short, and `omitted` counts the rest."""

    error: str | None
    cause: NotRequired[str]  # If that is a failed rollback, the type of what the rollback was for.
    since: float
    in_doubt: list[Item]
    failed: list[Item]  # Undos that refused, and steps that could not be started.
    standing: list[Item]
    omitted: int


class Mark(Remains):
    """A stuck saga that has come to rest, and what an operator may do about it."""

    serial: int  # How many decisions it has heard. A decision names the mark that it answers.
    closed: dict[Verb, str]  # The decisions that are not open, each with the reason.
    resolvable: dict[str, Any]  # For each key that can be resolved, the JSON Schema of its value.
    remark: str | None  # Why the last decision changed nothing.
    parked: bool
    at: int | str  # Where the engine reopens it.


class Note(TypedDict):
    run_id: str
    name: str
    label: str | None
    barrier: NotRequired[int]  # A restart that loses any progress before this would repeat or forget an effect.
    wholly_undone: NotRequired[bool]
    forgotten: NotRequired[list[Item]]  # Steps that landed before a restart. With no key, which ones is unknown.
    mark: NotRequired[Mark]


class Header(TypedDict):
    run_id: str
    name: str
    label: str | None
    open: bool
    halt: NotRequired[Remains]  # The engine has stopped the saga, and this much was known then.


class Decision(TypedDict):
    verb: Verb
    run_id: str
    serial: int | None  # None for a saga that has no mark: it is running, or the engine has halted it.
    at: NotRequired[int | str]  # That of the mark.
    halted: NotRequired[bool]  # The operator has seen it halted, and vouches that the step in flight did not land.
    key: NotRequired[str]
    value: NotRequired[Any]


def note_key(slot: int) -> str:
    return f"{HEADER}.{slot}"


def notes_in(written: Mapping[str, Any]) -> dict[str, Note]:
    return {
        key: note for key, note in written.items() if key.startswith(f"{HEADER}.") and key.partition(".")[2].isdigit()
    }


def header_for(run_id: str, saga: AnySaga, options: Options) -> Header:
    label = options.get("label")
    return {"run_id": run_id, "name": name_of(saga), "label": None if label is None else str(label)[:200], "open": True}


def note_for(header: Header) -> Note:
    return {"run_id": header["run_id"], "name": header["name"], "label": header["label"]}


def run_id_from(*identity: object) -> str:
    return sha256(json.dumps(identity).encode()).hexdigest()[:32]


def run_id_after_restart(note: Note, workflow_id: str, *, begun: bool, progress: int, dismissed: bool) -> str:
    """A saga is running again, perhaps over less than it once did. `progress` is how much of that it has kept.

    No restart may repeat an effect under a new key, build on an effect that was undone, or undo twice. So a saga keeps
    its keys, or gets new ones if it starts afresh after all of it was undone, or else is refused.
    """
    if note.get("wholly_undone") and not begun:
        return run_id_from(note["run_id"])
    if not dismissed and progress >= note.get("barrier", 0):
        return note["run_id"]
    if note.get("wholly_undone"):
        state, advice = "has been rolled back", "Restart the workflow from before the saga, or start a new one"
    else:
        state = "has had undos or clean-up run, or has been settled by an operator"
        advice = f"See `saga-result show {workflow_id}`, or start a new workflow once it is settled"
    raise RestartRefused(
        f"the saga {note['name']!r} {state}, so it cannot run again from here, and no step ran. {advice}"
    )
