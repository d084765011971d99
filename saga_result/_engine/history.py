"""What can be told of a saga from the engine's own record of its steps."""

import re
from collections import defaultdict
from collections.abc import Awaitable, Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Literal, TypeVar

from saga_result._engine.marks import MOST_ITEMS
from saga_result._engine.notes import Item, Remains
from saga_result._model.keys import spelled

W = TypeVar("W")

_KEY = re.compile(r"[0-9a-f]{32}-[A-Za-z0-9-]+")
_UNDO = re.compile(r"[0-9a-f]{32}(-u[0-9a-f]{24}-|(-\d+b\d+)*-u\d+-)")
_SAMPLE = 25

Ending = Literal["started", "done", "refused", "raised"]


@dataclass(frozen=True)
class Moment:
    """One entry of a saga's timeline: a step, or an undo's step, as the engine recorded it.

    Attributes:
        time: When the engine recorded it, in UTC.
        step: The step's name.
        key: The idempotency key that its service saw.
        state: `"started"`, `"done"`, `"refused"` or `"raised"`.
        undo: Whether it ran as part of an undo.
    """

    time: datetime
    step: str
    key: str
    state: Ending
    undo: bool


def moment(time: datetime, step: str, key: str, state: Ending) -> Moment | None:
    """None if the key is not one of ours."""
    return Moment(time, step, key, state, is_of_undo(step, key)) if _KEY.fullmatch(key) else None


def is_of_undo(step: str, key: str) -> bool:
    """A forward step's key has its name where an undo's has the mark, and a name such as "u1" reads like that."""
    return _UNDO.match(key) is not None and not key.startswith(f"{spelled(step)}-", 33)


def remains_in(timeline: Sequence[Moment], run_id: str | None, error: str | None, since: float) -> Remains:
    """What a saga may have left. Without `run_id` it is the last one, and nothing if that looks cleanly refused."""
    wanted = run_id or (timeline[-1].key[:32] if timeline else "")
    latest = list({each.key: each for each in timeline if each.key.startswith(wanted)}.values())
    in_doubt = [each for each in latest if each.state in ("started", "raised")]
    failed = [each for each in latest if each.undo and each.state == "refused"]
    landed = [each for each in reversed(latest) if each.state == "done" and not each.undo]
    if run_id is None and not in_doubt and not failed and latest and (latest[-1].undo or latest[-1].state == "refused"):
        landed = []
    return {
        "error": error,
        "since": since,
        "in_doubt": _items(in_doubt),
        "failed": _items(failed),
        "standing": _items(landed),
        "omitted": sum(max(0, len(each) - MOST_ITEMS) for each in (in_doubt, failed, landed)),
    }


def landed_in(timeline: Iterable[Moment]) -> list[Item]:
    """The forward steps that took effect, or may have."""
    latest = {each.key: each for each in timeline if not each.undo}.values()
    return [{"name": each.step, "key": each.key} for each in latest if each.state != "refused"]


async def of_saga_types(
    unmarked: Iterable[tuple[str, W]], known: Collection[str], ran_a_saga: Callable[[W], Awaitable[bool]]
) -> list[W]:
    """Format 1 left no note, so only a workflow's history can show a saga. Reading every history would take too long.

    So this keeps the failed workflows whose type is known to run sagas, or is seen to in a sample of them.
    """
    by_type: defaultdict[str, list[W]] = defaultdict(list)
    for name, workflow in unmarked:
        by_type[name].append(workflow)
    kept = []
    for name, workflows in by_type.items():
        found = name in known
        for workflow in workflows[:: -(-len(workflows) // _SAMPLE)]:
            found = found or await ran_a_saga(workflow)
        kept += workflows if found else []
    return kept


def _items(moments: list[Moment]) -> list[Item]:
    return [{"name": each.step, "key": each.key} for each in moments[:MOST_ITEMS]]
