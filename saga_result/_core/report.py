"""Saying what a run has left standing: to the log, to its `RollbackError`s and to whoever ends it."""

from collections.abc import Mapping
from itertools import islice
from typing import NamedTuple

from saga_result._core.host import ERROR, WARNING
from saga_result._core.lane import Lane
from saga_result._core.observer import Ending, RunEnd
from saga_result._core.outcomes import REFUSAL, ROLLBACK, Failed, Outcome
from saga_result._core.run import Run
from saga_result._model.keys import Place
from saga_result._model.text import listing, printable, type_name
from saga_result._stack.pending import UndoStack, Unwind, pending
from saga_result._stack.stack import Stack, undos, without
from saga_result._stack.undo import Undo

_NOTHING = UndoStack()
MOST_KEYS = 100  # In one log record.


class Ended(NamedTuple):
    """A run that has stopped, and all that it has left."""

    run: Run
    outcome: Outcome
    end: RunEnd
    unwound_for: Failed | None  # The failure that called for an unwind, however that went.
    doubts: Mapping[str, str]  # The names of the steps in doubt, by key.

    @property
    def is_unfinished(self) -> bool:
        return _is_unfinished(self.run, self.outcome if type(self.outcome) is Failed else None)


def _is_unfinished(run: Run, failed: Failed | None) -> bool:
    """It has passed a pivot, and stopped with no answer."""
    return run.pivot is not None and failed is not None and failed.is_raised


def report(lane: Lane, outcome: Outcome, cause: object, unwound_for: Failed | None, reverse: Stack = None) -> Ended:
    """`reverse` is the stack that a success has left."""
    run, failed = lane.run, outcome if type(outcome) is Failed else None
    stack, doubts = lane.stack, run.books.doubts if run.has_books else {}
    if run.has_books and run.books.missing:
        stack, reverse = without(stack, run.books.missing), without(reverse, run.books.missing)
    standing = pending(stack, cause) if stack else _NOTHING
    for error in run.books.rollbacks if run.has_books else ():
        elsewhere = error.pending._elsewhere
        error.pending = pending(stack, cause, elsewhere) if elsewhere else standing
    if stack or doubts or _is_unfinished(run, failed):
        _log(run, ERROR, failed, undos(stack), doubts)
    elif run.has_books and run.books.told_early:
        _log(run, WARNING, failed, [], {})
    ending = _ending(run, failed, unwound_for is not None and not lane.stack)
    raised, in_doubt = failed is not None and failed.is_raised, tuple(doubts.values())
    reversal = pending(reverse, None) if reverse and failed is None else _NOTHING
    end = RunEnd(ending, failed and failed.error, raised, standing, in_doubt, run.host.now(), reversal)
    return Ended(run, outcome, end, unwound_for, doubts)


def _log(run: Run, level: int, failed: Failed | None, standing: list[Undo], doubts: Mapping[str, str]) -> None:
    if failed is None:
        ending = "succeeded"
    else:
        ending = f"{'refused with' if failed.kind is REFUSAL else 'ended in'} {type_name(failed.error)}"
    run.log(level, *what_stands(ending, standing, doubts, run.pivot if _is_unfinished(run, failed) else None))


def what_stands(
    news: str, standing: list[Undo], doubts: Mapping[str, str], pivot: str | None
) -> tuple[str, Mapping[str, object]]:
    """The message and the fields of a log record."""
    in_doubt = listing(doubts.values())
    not_undone = listing(f"{undo.action_name} (undo: {undo.name})" for undo in standing)
    keys = {
        "saga_in_doubt": list(islice(doubts, MOST_KEYS)),
        "saga_not_undone": [each.action.key for each in standing[:MOST_KEYS] if isinstance(each.action, Place)],
    }
    left = f"not undone: {not_undone}"
    if pivot is not None:
        left = f"unfinished after the pivot {printable(pivot)}" + f"; {left}" * bool(standing)
    return f"{news}; in doubt: {in_doubt}; {left}", keys


def _ending(run: Run, failed: Failed | None, unwound: bool) -> Ending:
    if failed is None:
        return "rolled back" if type(run.saga) is Unwind else "committed"
    if run.suspended:
        return "suspended"
    if failed.kind is ROLLBACK:
        return "rollback failed"
    if _is_unfinished(run, failed):
        return "unfinished"
    return "rolled back" if unwound else "stopped"
