"""The fold: run each undo on a stack, newest first, and keep those that fail.

A failed undo does not stop the others, and stays pending whole. What an undo itself pushes is dropped. Only an abort
stops the fold; a cancellation waits until it is over.
"""

from typing import Any

from saga_result._core.branches import Interpret
from saga_result._core.faults import ABORT, CANCEL, ROLLBACK, Fault
from saga_result._core.fiber import Fiber, Undoing, undo_lane
from saga_result._core.group import Group
from saga_result._core.runner import Runner
from saga_result._errors import RollbackError, UndoFailure
from saga_result._model.events import State
from saga_result._model.saga import name_of
from saga_result._stack import entries, frozen, stacked


async def unwind(fiber: Fiber, cause: object, interpret: Interpret) -> Fault | None:
    """Unwind the fiber's stack, and leave on it what is not undone. Give the fault, if an undo failed."""
    run = fiber.run
    at_once = run.policy.parallel_undo
    undos = list(entries(fiber.stack))
    undone = [False] * len(undos)
    failures: dict[int, UndoFailure] = {}

    async def undo(index: int, runner: Runner) -> bool:
        entry = undos[index]
        lane = undo_lane(entry, fiber, undo_lane(undos[0], fiber).key) if at_once else None
        child = Fiber(run, runner, fiber, tuple.__new__(Undoing, (entry, cause)), lane)
        outcome = await interpret(entry[0], child)
        child.stack = child.last = None
        if type(outcome) is not Fault:
            undone[index] = True
            run.owed -= 1
            for key in entry[4]:
                (run.doubts or {}).pop(key, None)
        elif outcome.kind is CANCEL:  # It was raised in the undo itself, as Ctrl-C is.
            fiber.interrupt(outcome.error)
        elif outcome.kind is not ABORT:
            failures[index] = UndoFailure(outcome.step or name_of(entry[0]), outcome.error)
            if outcome.step is None and run.observers:
                child.emit(failures[index].step, child.lane.key, State.UNDO_FAILED, 0, outcome.error)
        return True

    async def fold() -> None:
        for index in range(len(undos)):
            if run.abort is None:
                try:
                    await undo(index, fiber.runner)
                except BaseException as exception:
                    fiber.interrupt(exception)

    work: Any
    if at_once:
        guard = Fiber(run, fiber.runner)  # Stands for the group, so that a noted cancellation holds no undo back.
        work = fiber.runner.branches(Group(guard, [()] * len(undos), None, undo), guard)
    else:
        work = fold()
    try:
        await fiber.runner.protect(work, fiber)
    except BaseException as exception:
        fiber.interrupt(exception)

    fiber.stack = None if all(undone) else stacked(entry for entry, done in zip(undos, undone, strict=True) if not done)
    if not failures:
        return None
    error = RollbackError(cause, [failures[index] for index in sorted(failures)], frozen(fiber.stack, cause))
    run.rollbacks += (error,)  # Its `pending` grows to all that stands, when the run ends.
    return Fault(ROLLBACK, error, error.failures[0].step)
