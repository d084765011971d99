"""Running a `@saga` body, and raising failures inside it.

1. An exception is raised as itself, and the body may handle it. Branches that raised unrelated classes are raised as
   an `ExceptionGroup`, so that an `except` takes them only if it would take each one.
2. Any other failure is raised so that `with` and `finally` run, and is held: it goes on however the body ends.
3. If a step refuses while the body is handling an exception that left a step in doubt, that exception is held too.
   A handler and a `finally` look the same from here, and neither has said that it is safe to unwind.
"""

import sys
from collections.abc import Generator, Iterator
from types import GeneratorType
from typing import Any

from returns.primitives.exceptions import UnwrapFailedError
from returns.result import Result, Success

from saga_result._core import cancellation
from saga_result._core.failures import failure_of
from saga_result._core.lane import Lane
from saga_result._core.outcomes import ABORT, DEADLINE, EXCEPTION, NOTHING, REFUSAL, Failed, Outcome
from saga_result._core.pure import is_plain
from saga_result._core.run import Run, Thrown
from saga_result._model.dropped import Dropped, ForgottenYield, dropped_by_thread, moments, take_dropped
from saga_result._model.misuse import described, not_a_saga
from saga_result._model.saga import AnySaga, Body, Question, Saga

_MOST_ABORTS = 100  # Enough for any nest of `finally` blocks, and an end to a body that swallows aborts in a loop.


class Unwinding(BaseException):
    """A failure that no `except` may handle, such as a refusal, on its way through a body."""

    body: "Running"


class Running:
    """The frame of a body that has started."""

    __slots__ = ("generator", "held", "name", "throws")
    name: str
    generator: Generator[Any, Any, Any]
    held: Failed | None
    throws: tuple[Failed, ...]  # The latest failure thrown into it, or each one if they are aborts.


def enter(lane: Lane, node: Body) -> AnySaga | Outcome:
    node._unused = 0
    body = Running()
    body.generator = node.function(*node.args, **node.kwargs)
    start(lane, body, node.name)
    return resume(lane, body, NOTHING)


def start(lane: Lane, body: Running, name: str) -> None:
    body.name, body.held, body.throws = name, None, ()
    lane.frames.append(body)
    if (tracer := lane.run.host.tracer) is not None:
        tracer.body_started(name)


def resume(lane: Lane, body: Running, outcome: Outcome) -> AnySaga | Outcome:
    """Hand an outcome to the body. Give the saga that it yields next, or the outcome that it ends with."""
    if not lane.run.simple:
        outcome = cancellation.before_body(lane, outcome)
    next(moments)
    try:
        if type(outcome) is Failed:
            saga = _throw(lane, body, outcome)
        else:
            saga = body.generator.send(value := outcome.unwrap())
    except StopIteration as stop:
        if (
            body.held is None
            and not dropped_by_thread
            and type(outcome) is Success
            and stop.value is value
            and is_plain(value)
        ):
            lane.frames.pop()
            return outcome  # It ends as its last step did, and a new `Success` costs more than all the rest here.
        return end(lane, body, _returned(lane, body, stop.value))
    except BaseException as exception:
        return end(lane, body, raised(lane, body, exception))
    if not isinstance(saga, Saga):
        return failure_of(lane, not_a_saga(f"the body of {body.name!r} must yield only sagas", saga))
    if dropped_by_thread and (dropped := take_dropped()):
        return unless_forgotten(lane, saga, dropped)
    return saga


def unless_forgotten(lane: Lane, saga: AnySaga, dropped: Dropped) -> AnySaga | Outcome:
    if not 0 < saga._first()._unused < dropped.moment:
        saga._use()
        return failure_of(lane, ForgottenYield.of(dropped))
    dropped.warn()  # The body goes on with a saga that it built earlier, so it has only picked one of several.
    return saga


def is_failing(lane: Lane) -> bool:
    """Whether any failure has been thrown into a body that is still running."""
    return any(isinstance(frame, Running) and frame.throws for frame in lane.frames)


def hold(lane: Lane, body: Running, failed: Failed) -> Failed:
    if body.held is None:
        lane.cleaning += 1
    body.held = failed if body.held is None or body.held is failed else lane.run.settle((body.held, failed))
    return failed


def to_raise(lane: Lane, body: Running, failed: Failed, question: Question | None) -> BaseException:
    """The exception that stands for a failure inside a body. What the body must not swallow is held."""
    run = lane.run
    body.throws = (*body.throws, failed) if failed.kind is ABORT else (failed,)
    doubt = _doubt_being_handled(run, question) if run.has_books else None
    exception: BaseException
    if failed.can_be_caught:
        exception, doubt = _as_one(failed), failed if failed.in_doubt else doubt
        if doubt is not None or len(failed.exceptions) > 1 or isinstance(exception, StopIteration):
            for each in (*leaves(exception), exception):
                run.books.thrown[id(each)] = Thrown(each, failed if each is exception else None, doubt)
    elif failed.kind in (REFUSAL, DEADLINE, EXCEPTION):
        if doubt is not None and not failed.authored:
            hold(lane, body, doubt)
        hold(lane, body, failed)
        exception = Unwinding()
        exception.body = body
    else:
        exception = hold(lane, body, failed).error
    return exception


def _throw(lane: Lane, body: Running, failed: Failed) -> object:
    # The answer matters only once an exception has been met. A run that has met none has no books.
    question = _ask(body) if lane.run.has_books or failed.kind is not REFUSAL else None
    exception = to_raise(lane, body, failed, question)
    if len(body.throws) > _MOST_ABORTS:
        raise exception
    try:
        if question is None or question.handling is sys.exception():
            return body.generator.throw(exception)
        # Inside a handler, `throw` would overwrite the context of whatever a helper generator raises in turn.
        question.raises.append(exception)
        return body.generator.send(question)
    finally:
        del exception  # Its traceback holds this frame.


def _ask(body: Running) -> Question | None:
    """Learn which exception the body is handling. Only a saga's own `yield from` can answer, and no plain `yield`."""
    innermost: object = body.generator
    while isinstance(innermost, GeneratorType) and innermost.gi_yieldfrom is not None:
        innermost = innermost.gi_yieldfrom
    if getattr(innermost, "gi_code", None) is not Saga.__iter__.__code__:
        return None
    body.generator.send(question := Question())
    question.outside = sys.exception()
    return question


def _as_one(failed: Failed) -> Exception:
    for exception in failed.exceptions:
        if failed.all_match((type(exception),)):
            return exception
    return ExceptionGroup("several branches raised", failed.exceptions)


def _doubt_being_handled(run: Run, question: Question | None) -> Failed | None:
    thrown = run.books.thrown
    if question is None:  # There is no telling, so take the side that undoes nothing.
        return next((each.doubt for each in thrown.values() if each.doubt), None)
    ahead, seen = [question.handling], {id(question.outside)}
    while ahead:
        if (exception := ahead.pop()) is None or id(exception) in seen:
            continue
        seen.add(id(exception))
        if id(exception) in thrown and (doubt := thrown[id(exception)].doubt):
            return doubt
        ahead.append(exception.__context__)
        if isinstance(exception, BaseExceptionGroup):  # `except*` hands a body new groups of the same leaves.
            ahead += reversed(exception.exceptions)
    return None


def leaves(exception: BaseException) -> Iterator[BaseException]:
    if isinstance(exception, BaseExceptionGroup):
        for each in exception.exceptions:
            yield from leaves(each)
    else:
        yield exception


def _returned(lane: Lane, body: Running, value: object) -> Outcome:
    if dropped_by_thread and (dropped := take_dropped()):
        return failure_of(lane, ForgottenYield.of(dropped))
    if is_plain(value):
        return Success(value)
    fix = "`return (yield from saga)`" if isinstance(value, Saga) else "`return value`, or `yield from fail(error)`"
    problem = f"the body of {body.name!r} must return a plain value, got {described(value)}: write {fix}"
    return failure_of(lane, TypeError(problem))


def raised(lane: Lane, body: Running, exception: BaseException) -> Outcome:
    """What came out of a body, less what we threw in and are holding anyway."""
    run, held = lane.run, body.held
    if dropped_by_thread and (dropped := take_dropped()):
        hold(lane, body, failure_of(lane, ForgottenYield.of(dropped)))
    if held is not None and _is_held(run, held, exception):
        return NOTHING
    if held is not None and isinstance(exception, BaseExceptionGroup):  # `except*` may have put it in a group.
        ours, rest = exception.split(lambda each: _is_held(run, held, each))
        if rest is None:
            return NOTHING
        exception = exception if ours is None else rest
    # Python makes a RuntimeError of a StopIteration that passes through a generator.
    passing = exception.__cause__ if isinstance(exception.__cause__, StopIteration) else None
    for each in (exception, passing if type(exception) is RuntimeError else None):
        if run.has_books and (thrown := run.books.thrown.get(id(each))) and thrown.failed:
            return thrown.failed
    return failure_of(lane, _explained(body, exception))


def _is_held(run: Run, held: Failed, exception: BaseException) -> bool:
    return type(exception) is Unwinding or exception is held.error or exception is run.cancellation


def _explained(body: Running, exception: BaseException) -> BaseException:
    """`yield from Failure(error)` is valid Python, which ends in an exception that explains nothing."""
    trace = exception.__traceback__
    while trace and type(exception) is UnwrapFailedError:
        if trace.tb_frame.f_code is Result.__iter__.__code__:
            error = not_a_saga(f"the body of {body.name!r} must yield only sagas", exception.halted_container)
            error.__cause__ = exception
            return error
        trace = trace.tb_next
    return exception


def end(lane: Lane, body: Running, outcome: Outcome) -> Outcome:
    lane.frames.pop()
    if body.held is None:
        return outcome
    if type(outcome) is Failed:
        hold(lane, body, outcome)
    lane.cleaning -= 1
    return body.held
