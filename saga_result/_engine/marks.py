"""What an operator is told of a stuck saga, and which decisions are open."""

from collections.abc import Iterable, Mapping
from itertools import islice
from typing import NamedTuple

from returns.result import Success

from saga_result._core.outcomes import CANCELLATION, DEADLINE, EXCEPTION, ROLLBACK, Failed
from saga_result._core.report import Ended
from saga_result._engine.memory import Answered, Memory
from saga_result._engine.notes import Item, Mark, Remains, Verb
from saga_result._errors import RollbackError
from saga_result._model.keys import Place
from saga_result._model.text import type_name
from saga_result._stack.stack import undos
from saga_result._stack.undo import Undo
from saga_result._wire.given import schema_of

MOST_ITEMS = 50  # In each list. An engine limits what it keeps beside a workflow.

_FOLLOWED = (
    "steps have run since the failure, such as clean-up, a fallback or an undo, and it cannot be taken back. "
    "If what is in doubt did land, reverse it by hand. Then roll back, or dismiss"
)
_DIVERGED = (
    "the saga does not ask for the same steps with the same arguments when it runs again, as happens if its body "
    "draws an id or reads the clock. Roll back, or finish it by hand and dismiss"
)
_FORGOTTEN = "steps from before a restart may stand, so the undos wait. Reverse those by hand. Then roll back"
_MISSING = "an undo is missing, so the earlier ones wait. If that step did land, reverse it by hand. Then roll back"


class Ways(NamedTuple):
    """How a stuck saga can go on."""

    unwinding: bool  # Whether that is by running its pending undos, and not by running the saga again.
    reopened: list[Answered]  # The failures that are tried again.
    why_not: str | None  # Why it cannot go on at all.


def is_stuck(ended: Ended) -> bool:
    return bool(ended.end.pending or ended.doubts) or ended.is_unfinished


def ways_on(ended: Ended, memory: Memory, *, diverged: bool, forgotten: bool) -> Ways:
    outcome, books = ended.outcome, ended.run.books
    failures = memory.failures()
    if not isinstance(outcome, Failed):
        return Ways(False, [], "the saga has succeeded")
    if outcome.kind is ROLLBACK and ended.unwound_for is not None:
        failed = [each for each in failures if each.call.lane.undoing]
        return Ways(True, failed, _MISSING if books.missing else _FORGOTTEN if forgotten else None)
    last = [each for each in failures if memory.is_last_word(each)]
    from_step = outcome.place is not None or outcome.kind in (CANCELLATION, DEADLINE)
    if outcome.kind is EXCEPTION and not from_step and not failures and ended.unwound_for is None:
        return Ways(False, [], None)  # A bug in a body, which a deploy may have mended.
    if ended.is_unfinished and not failures and not books.undone:
        return Ways(False, [], None)  # It was stopped between two steps.
    escaped = [each for each in failures if each.call.place is outcome.place]
    if not last or not set(escaped) <= set(last):
        return Ways(False, [], _FOLLOWED)
    return Ways(False, last, _DIVERGED if diverged else None)


def remains_of(ended: Ended, memory: Memory, since: float) -> Remains:
    failures = memory.failures()
    failed = [each for each in failures if each.key not in ended.doubts and memory.is_last_word(each)]
    errors = {each.key: type_name(each.reply.payload) for each in failures}
    error, in_doubt, standing = ended.end.error, ended.doubts, undos(ended.end.pending._stack)
    remains: Remains = {
        "error": None if error is None else type_name(error),
        "since": since,
        "in_doubt": _items(((name, key) for key, name in in_doubt.items()), errors),
        "failed": _items(((each.call.step.name, each.key) for each in failed), errors),
        "standing": [_standing(undo) for undo in standing[:MOST_ITEMS]],
        "omitted": sum(max(0, len(each) - MOST_ITEMS) for each in (in_doubt, failed, standing)),
    }
    if isinstance(error, RollbackError) and error.cause is not None:
        remains["cause"] = type_name(error.cause)
    return remains


def mark_of(ended: Ended, remains: Remains, ways: Ways, serial: int) -> Mark:
    closed: dict[Verb, str] = {}
    # A step that a successful saga has gone past takes no value: resolving it only ends the doubt.
    passed = list(ended.doubts)[:MOST_ITEMS] if isinstance(ended.outcome, Success) else []
    resolvable: dict[str, object] = {key: {} for key in passed}
    if ways.why_not is None:
        for each in ways.reopened[:MOST_ITEMS]:
            resolvable[each.key] = schema_of(each.call.step) if each.is_read else {}
        resolvable |= {each["undo_key"]: {} for each in remains["standing"] if ways.unwinding}
    else:
        closed["retry"] = ways.why_not
    if not resolvable:
        closed["resolve"] = ways.why_not or "no step is in doubt or has failed"
    if isinstance(ended.outcome, Success):
        closed["rollback"] = "the saga has succeeded, and its undos are gone"
    elif ended.run.pivot is not None:
        closed["rollback"] = "the saga has passed its pivot. Retry, or finish it by hand and dismiss"
    return {
        **remains,
        "serial": serial,
        "closed": closed,
        "resolvable": resolvable,
        "remark": None,
        "parked": False,
        "at": 0,
    }


def undo_key(undo: Undo) -> str:
    """What the keys of its steps start with."""
    return undo.keys.of_undo(undo.keys.run, undo.position, None, by_name=False).prefix


def _items(steps: Iterable[tuple[str, str]], errors: Mapping[str, str]) -> list[Item]:
    return [
        {"name": name, "key": key, "error": errors[key]} if key in errors else {"name": name, "key": key}
        for name, key in islice(steps, MOST_ITEMS)
    ]


def _standing(undo: Undo) -> Item:
    key = undo.action.key if isinstance(undo.action, Place) else None
    return {"name": undo.action_name, "key": key, "undo": undo.name, "undo_key": undo_key(undo)}
