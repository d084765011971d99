"""Rolling a lane back: running each undo that the fold asks for, and saying how that went.

What an undo itself pushes is dropped, and one that fails stays pending whole. Only an abort stops a rollback: a
cancellation waits until it is over.
"""

from saga_result._core import cancellation
from saga_result._core.branches import Interpret
from saga_result._core.lane import Lane
from saga_result._core.outcomes import CANCELLATION, EXCEPTION, REFUSAL, ROLLBACK, Failed, Outcome
from saga_result._core.run import Books
from saga_result._core.runner import Runner
from saga_result._core.telling import describe, emit
from saga_result._core.unwind import Unwound, side_by_side, unwind
from saga_result._errors import RollbackError, UndoFailure, UndoRefusal
from saga_result._model.events import State
from saga_result._stack.pending import pending
from saga_result._stack.stack import Stack, undos, without
from saga_result._stack.undo import Undo


class Rollback:
    def __init__(self, lane: Lane, cause: object, interpret: Interpret) -> None:
        self._lane, self._cause, self._interpret = lane, cause, interpret
        self._unwound = Unwound()
        self.lanes: dict[Lane, None] = {}  # Those of the undos that are running.
        self._group: str | None = None  # For observers: what the undos that run at once share, and...
        self._latest: tuple[str, ...] = ()  # ...the one that ended last, which is what let the next one start.

    async def run(self, runner: Runner) -> Failed | None:
        """Unwind the lane's stack, and leave on it what is not undone. Give the failure, if that is anything."""
        lane, unwound = self._lane, self._unwound
        run, stack, clear = lane.run, lane.stack, False
        runner.guard(run)
        try:
            lane.doing = self
            order = side_by_side(stack) if run.policy.parallel_undo is True else stack
            clear = await runner.protect(unwind(order, self._undo, unwound, run, runner), run)
        except BaseException as exception:
            cancellation.interrupt(run, exception)
        lane.stack, lane.doing = None if clear and not unwound.failures else without(stack, unwound.undone), None
        if run.host.durable:
            run.pending_undos -= len(unwound.undone)
            run.books.undone |= unwound.undone
        return lane.stack and self._failure(
            [(each, unwound.failures[each]) for each in undos(stack) if each in unwound.failures]
        )

    def stack(self) -> Stack:
        return without(self._lane.stack, self._unwound.undone)

    async def _undo(self, undo: Undo, runner: Runner) -> Outcome:
        saga = undo.saga()
        run, lane = self._lane.run, self._lane.undo(undo, saga, self._cause)
        if run.listeners:
            self._describe(lane)
        outcome: Outcome
        if run.has_books and undo in run.books.blocked:
            outcome = run.books.blocked[undo]
        else:
            self.lanes[lane] = None
            outcome = await self._interpret(saga, lane, runner)
            del self.lanes[lane]
        if run.listeners:
            self._tell(lane, undo, outcome)
        if type(outcome) is not Failed:
            if run.has_books:
                _settle_doubts(run.books, undo)
        elif not run.host.format_1:
            _renew_keys(lane, outcome)
        return outcome

    def _describe(self, lane: Lane) -> None:
        at_once = lane.run.policy.parallel_undo
        self._group = self._group or lane.keys.prefix
        describe(lane, self._group if at_once else None, self._latest if at_once == "branches" else ())

    def _tell(self, lane: Lane, undo: Undo, outcome: Outcome) -> None:
        self._latest = (lane.keys.prefix,)
        if type(outcome) is Failed and outcome.place is None and _is_undo_failure(outcome):  # No step has told of it.
            emit(lane, undo.name, lane.keys.prefix, State.UNDO_FAILED, 0, outcome.error)

    def _failure(self, failures: list[tuple[Undo, Failed]]) -> Failed | None:
        lane = self._lane
        named = [
            (UndoFailure if failed.is_raised else UndoRefusal)((failed.place or undo).name, failed.error)
            for undo, failed in failures
            if _is_undo_failure(failed)
        ]
        if not named:  # They were interrupted or are missing, and the cancellation or the deadline says why.
            stops = [failed for _, failed in failures if failed.kind is CANCELLATION]
            return cancellation.caught(lane, stops[0].error, None) if stops else None
        error = RollbackError(self._cause, named, pending(without(lane.stack, lane.run.books.missing), self._cause))
        lane.run.books.rollbacks.append(error)
        return Failed(ROLLBACK, error, next(failed.place for _, failed in failures if _is_undo_failure(failed)))


def _is_undo_failure(failed: Failed) -> bool:
    return failed.kind in (REFUSAL, EXCEPTION, ROLLBACK)


def _renew_keys(lane: Lane, failed: Failed) -> None:
    assert lane.undoing is not None and lane.keys.home is not None
    ending = [failed.place] if failed.kind is REFUSAL and failed.place is not None else []
    for place in dict.fromkeys(lane.undoing.refused + ending):
        lane.keys.home.renewed().refuse(place)


def _settle_doubts(books: Books, undo: Undo) -> None:
    """A fence has run, so no step behind it can still land."""
    behind = books.fences.pop(undo, [])
    while behind:
        each = behind.pop()
        if isinstance(each, str):
            books.doubts.pop(each, None)
        else:
            behind += each
            each.clear()
