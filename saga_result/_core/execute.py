"""A run from start to end: interpret the saga, unwind if the failure allows it, and report what is left standing."""

from typing import Any

from returns.result import Failure, Result, Success

from saga_result._core.faults import EXCEPTION, REFUSAL, ROLLBACK, Fault
from saga_result._core.fiber import Fiber, Run
from saga_result._core.interpreter import interpret
from saga_result._core.options import Options, policy_of
from saga_result._core.runner import ERROR, Runner
from saga_result._core.unwind import unwind
from saga_result._model.events import End, Start, Watcher
from saga_result._model.saga import AnySaga, Term, Unwind, name_of, not_a_saga
from saga_result._model.text import listing, type_name
from saga_result._stack import UndoStack, action_name, entries, frozen

_NOTHING = UndoStack()


def _apply(options: Options, run: Run) -> None:
    run.policy = policy = policy_of(options)
    if policy.observers:
        runner = run.runner
        start = Start(runner.run_id(), name_of(run.saga), policy.label, runner.now(), runner.replaying)
        observers, watchers = [], []
        for observer in policy.observers:
            if isinstance(observer, Watcher):
                watchers.append(watcher := observer._start(start))
                observer = watcher.__call__  # A bound method is quicker to call than an instance.
            observers.append(observer)
        run.observers, run.watchers = observers, watchers
        for watcher in watchers:
            run.tell(watcher._begin, start)


async def execute(saga: AnySaga, runner: Runner, options: Options) -> Any:
    """Run a saga, and give its outcome for `deliver`."""
    if not isinstance(saga, Term):
        raise not_a_saga("only a saga can be run", saga)
    saga._used = True
    run = Run(saga, runner)
    if options:
        _apply(options, run)
    fiber = Fiber(run, runner)
    cause, unwound = None, False
    try:
        outcome = await interpret(saga, fiber)
        if runner.durable and run.abort is None:
            await runner.flush(fiber)
        outcome = fiber.checkpoint(outcome)
        if type(outcome) is not Fault:
            fiber.stack = None
        else:
            cause = outcome.error.cause if outcome.kind is ROLLBACK else outcome.error
            unwound = outcome.unwinds(run.policy)
            if unwound and fiber.stack:
                outcome = fiber.checkpoint(await unwind(fiber, cause, interpret) or outcome)
    except BaseException as ending:  # Closing a coroutine raises at every `await`, whatever the inner one returned.
        outcome = fiber.abort(ending)
    if run.audit and not run.abort and (problem := run.audit()):
        if type(outcome) is Fault and outcome.kind is not REFUSAL:
            problem.__context__ = outcome.error
        outcome = Fault(EXCEPTION, problem)
    if fiber.stack or run.doubts or run.observers:
        _report(fiber, outcome, cause, unwound)
    fiber.stack = fiber.last = None  # Both point back at the fiber, which would leave a cycle to collect.
    return outcome


def deliver(outcome: Any) -> Result[Any, Any]:
    """Turn an outcome into what the caller gets. Call it outside any coroutine that the caller does not await."""
    if type(outcome) is not Fault:
        return Success(outcome)
    if outcome.kind is REFUSAL:
        return Failure(outcome.error)
    raise outcome.error


def _report(fiber: Fiber, outcome: Any, cause: object, unwound: bool) -> None:
    run = fiber.run
    fault = outcome if type(outcome) is Fault else None
    pending = frozen(fiber.stack, cause) if fiber.stack else _NOTHING
    in_doubt = tuple(run.doubts.values()) if run.doubts else ()
    for error in run.rollbacks:
        error.pending = pending
    if fiber.stack or in_doubt:
        ending = "succeeded" if fault is None else f"ended in {type_name(fault.error)}"
        standing = listing(f"{action_name(entry)} (undo: {name_of(entry[0])})" for entry in entries(fiber.stack))
        run.log(ERROR, f"{ending}; in doubt: {listing(in_doubt)}; not undone: {standing}")

    if fault is None:
        word = "rolled back" if type(run.saga) is Unwind else "committed"
    elif run.suspended():
        word = "suspended"
    elif fault.kind is ROLLBACK:
        word = "rollback failed"
    else:
        word = "rolled back" if unwound and not fiber.stack else "stopped"
    raised = fault is not None and fault.kind is not REFUSAL
    end = End(word, fault and fault.error, raised, pending, in_doubt, run.runner.now())
    for watcher in reversed(run.watchers):
        run.tell(watcher._end, end)
