"""A run from start to end: interpret the saga, unwind if the failure allows it, and report what is left standing."""

from functools import partial
from typing import Any

from returns.result import Failure, Result, Success

from saga_result._core import cancellation, standing, telling
from saga_result._core.interpreter import interpret
from saga_result._core.lane import Lane
from saga_result._core.observer import RunStart
from saga_result._core.options import Options, policy_of
from saga_result._core.outcomes import EXCEPTION, REFUSAL, ROLLBACK, Failed, Outcome
from saga_result._core.report import Ended, report
from saga_result._core.rollback import Rollback
from saga_result._core.run import Run
from saga_result._core.runner import Runner
from saga_result._errors import DeadlineExceeded
from saga_result._model.misuse import not_a_saga
from saga_result._model.saga import AnySaga, Saga
from saga_result._stack.stack import Stack


async def execute(saga: AnySaga, runner: Runner, options: Options) -> Outcome:
    """Run a saga, and give its outcome for `deliver`."""
    if not isinstance(saga, Saga):
        raise not_a_saga("only a saga can be run", saga)
    run = Run(saga, runner)
    lane = Lane(run, runner.keys(runner))
    start = _configure(lane, runner, options) if options else None
    runner.lane = lane
    try:
        if start is not None:
            telling.tell_start(run, start)
        outcome = await interpret(saga, lane, runner)
        if type(outcome) is Success and run.simple and not (run.has_books or start):
            runner.lane = None
            return outcome  # Nothing is left standing, and there is nobody to tell.
        if type(outcome) is Failed and (lane.stack or run.has_books):
            runner.guard(run)
    except BaseException as exception:  # Ctrl-C between two moves, or this coroutine is being closed.
        runner.guard(run)
        outcome = await interpret(exception, lane, runner)
    finished = await _finish(lane, runner, outcome)
    if not (lane.stack or run.has_books or run.pivot or run.observers or runner.durable):
        runner.lane = None
        return finished[0]  # The same, after an unwind.
    ended = report(lane, *finished)
    if runner.durable:
        try:
            ended = await runner.recover(ended, partial(_go_again, run, runner))
        except BaseException as exception:  # The engine has let go of the run.
            ended = report(lane, cancellation.abort(run, exception), None, None)
    if run.observers:
        telling.tell_end(run, ended.end)
    runner.lane = None  # It points back at the runner, which would leave a cycle to collect.
    return ended.outcome


async def _go_again(first: Run, runner: Runner, saga: AnySaga) -> Ended:
    """An operator has reopened a stuck run. It goes on with its options and observers, and no deadline."""
    run = Run(first.saga, runner)
    run.policy, run.observers, run.listeners = first.policy, first.observers, first.listeners
    runner.lane = lane = Lane(run, runner.keys(runner))
    telling.describe(lane)
    return report(lane, *await _finish(lane, runner, await interpret(saga, lane, runner)))


def _configure(lane: Lane, runner: Runner, options: Options) -> RunStart | None:
    run = lane.run
    run.saga._use()  # So that a wrong option earns one message, and no warning beside it.
    run.policy = policy = policy_of(options)
    if policy.deadline:
        passed = DeadlineExceeded(f"the saga's deadline of {policy.deadline:g} s has passed")
        cancellation.expire(run, policy.deadline, passed)
    if policy.compensate_on_cancel or policy.timeout or (policy.retry and policy.retry.within):
        run.simple = False
    if policy.compensate_on_cancel:
        runner.guard(run)
    if not policy.observers:
        return None
    telling.describe(lane)
    return telling.attach(run, partial(standing.so_far, runner))


async def _finish(lane: Lane, runner: Runner, outcome: Outcome) -> tuple[Outcome, object, Failed | None, Stack]:
    """Unwind if the outcome calls for it. Give what `report` takes."""
    run, cause, unwound_for, reverse = lane.run, None, None, None
    try:
        if runner.durable and run.abort is None:
            await runner.flush(run, outcome)
        outcome = cancellation.overtake(lane, outcome)
        if runner.tracer is not None:
            runner.tracer.scope_ended(None, outcome, lane.stack, None)
        if type(outcome) is Failed:
            cause = outcome.error.cause if outcome.kind is ROLLBACK else outcome.error
            unwound_for = outcome if outcome.unwinds(run.policy) else None
            if unwound_for and lane.stack:
                outcome = cancellation.overtake(lane, await Rollback(lane, cause, interpret).run(runner) or outcome)
        else:
            reverse, lane.stack = lane.stack, None
    except BaseException as exception:  # Closing a coroutine raises at every `await`, whatever the inner one returned.
        outcome = cancellation.abort(run, exception)
    if run.has_books and run.abort is None:
        outcome = _checked_by_hooks(run, outcome)
    return outcome, cause, unwound_for, reverse


def _checked_by_hooks(run: Run, outcome: Outcome) -> Outcome:
    problem = next(filter(None, (hook.check() for hook in run.books.hooks.values())), None)
    if problem is None:
        return outcome
    if type(outcome) is Failed and outcome.kind is not REFUSAL:
        problem.__context__ = outcome.error
    return Failed(EXCEPTION, problem)


def deliver(outcome: Outcome) -> Result[Any, Any]:
    """Turn an outcome into what the caller gets. Call it outside any coroutine that the caller does not await."""
    if type(outcome) is not Failed:
        return outcome
    if outcome.kind is REFUSAL:
        return Failure(outcome.error)
    raise outcome.error
