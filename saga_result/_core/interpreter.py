"""The interpreter: one loop that walks a saga down to its next effect, and carries the outcome back up.

What is left to do is a list of frames, not Python's call stack, so depth is free. An outcome is a value or a `Fault`;
whatever is raised on the way becomes a `Fault` too, so every frame is left in order and no undo is lost.
"""

from types import GeneratorType
from typing import Any, NamedTuple

from saga_result._core.bodies import Failing
from saga_result._core.branches import fork
from saga_result._core.calls import DONE, RAISED, REFUSED, RUNNING, SUCCEEDED, UNDOING, UNDONE, Call, conclude, perform
from saga_result._core.faults import REFUSAL, Fault
from saga_result._core.fiber import Fiber, Place
from saga_result._core.pure import NOT_VALUES, apply, check_not_iterated, not_continued, returned_container
from saga_result._core.scopes import (
    Committing,
    Compensating,
    Frame,
    Lashing,
    Precompensating,
    Scope,
    bad_undo,
    cleaning_up,
    defer_cancel,
    owe,
)
from saga_result._core.unwind import unwind
from saga_result._model.info import current
from saga_result._model.saga import (
    SAGAS,
    Alt,
    Bind,
    BindResult,
    Body,
    Catch,
    Commit,
    Compensate,
    Fail,
    Fork,
    Inspect,
    Invoke,
    Lash,
    Map,
    Precompensate,
    Succeed,
    Unwind,
    not_a_saga,
)
from saga_result._model.step import Mode, Reply
from saga_result._stack import entries, splice

_ASYNC = Mode.ASYNC
_SCOPES = {Compensate: Compensating, Precompensate: Precompensating, Commit: Committing, Lash: Lashing}
_PURE = frozenset({Bind, BindResult, Map, Alt, Catch})
_enter_step, _leave_step = current.set, current.reset


class _Raised(NamedTuple):
    """Stands where a step's answer would, and cannot be mistaken for one."""

    reply: Reply


async def interpret(node: Any, fiber: Fiber) -> Any:
    """Run a saga in a fiber, and give its outcome. What it pushes is left on the fiber's stack."""
    run = fiber.run
    direct = None if run.managed else fiber.runner.direct
    frames, watched = fiber.frames, run.observers != ()
    outcome: Any = None
    unbooked: Place | None = None  # A step that has been called, and whose outcome is not yet in the books.
    descending = True
    while True:
        try:
            # Down: find the next thing that has an outcome.
            while descending:
                kind = type(node)
                if kind is Compensate and direct is not None and type(node.source) is Invoke:
                    # The commonest shape of all needs no frame.
                    compensation, kind = node, Invoke
                    node._used = True
                    node = node.source
                else:
                    compensation = None
                if kind is Invoke:
                    node._used = True
                    step = node.step
                    if step.mode is not direct or fiber.cancel is not None or run.abort is not None or fiber.cancelled:
                        if compensation is not None:
                            frames.append(Compensating(fiber, compensation))
                        outcome = await _effect(node, fiber)
                        break

                    # A first attempt that needs no runner. Only a plain success is dealt with here.
                    fiber.steps = number = fiber.steps + 1
                    place = (fiber, number, step)
                    if watched:
                        key = fiber.key(number)
                        fiber.emit(step.name, key, UNDOING if fiber.undoing else RUNNING, 1)
                    token = _enter_step(place)
                    unbooked = place
                    try:
                        answer = step.function(*node.args, **node.kwargs) if node.kwargs else step.function(*node.args)
                        if direct is _ASYNC:
                            answer = await answer
                    except BaseException as exception:
                        if type(exception) is not GeneratorExit or current.get() is place:
                            _leave_step(token)
                        answer = _Raised(step.raised(exception))
                    else:
                        _leave_step(token)
                    if type(answer) is step.success or answer is None:
                        outcome = None if answer is None else answer._inner_value
                        fiber.landed += 1
                        fiber.last = place
                        if watched:
                            fiber.emit(step.name, key, UNDONE if fiber.undoing else SUCCEEDED, 1)
                    else:
                        reply = answer.reply if type(answer) is _Raised else step.returned(answer)
                        if reply.verdict is DONE or reply.verdict is REFUSED:
                            outcome = conclude(place, reply)
                        else:
                            outcome = await perform(Call(node, place), reply)
                            if fiber.cancel is not None:
                                defer_cancel(fiber, outcome)
                    if compensation is not None and type(outcome) is not Fault:
                        try:
                            undo = compensation.then(outcome)
                            if type(undo) not in SAGAS:
                                raise bad_undo(compensation, undo)
                        except BaseException:
                            owe(fiber, compensation, place, outcome)
                            unbooked = None
                            raise
                        undo._used = True
                        fiber.pushes = number = fiber.pushes + 1
                        fiber.stack = ((undo, fiber, number, place, ()), fiber.stack)
                    unbooked = None
                    break
                if kind not in SAGAS:
                    raise not_a_saga(f"the body of {frames[-1].__name__!r} must yield only sagas", node)
                node._used = True
                if kind is Body:
                    frames.append(node.function(*node.args, **node.kwargs))
                    outcome = None
                elif kind in _PURE:
                    frames.append(node)
                    node = node.source
                    continue
                elif kind in _SCOPES:
                    frames.append(_SCOPES[kind](fiber, node))
                    node = node.source
                    continue
                elif kind is Succeed:
                    outcome = node.payload
                elif kind is Fail:
                    outcome = Fault(REFUSAL, node.payload)
                elif kind is Inspect:
                    node = node.payload(fiber)
                    direct = None if run.managed else direct
                    continue
                else:
                    outcome = await _effect(node, fiber)
                break

            # Up: hand the outcome to each frame, until one gives a saga to go on with.
            descending = True
            while frames:
                frame = frames[-1]
                kind = type(frame)
                if kind is GeneratorType:
                    try:
                        if type(outcome) is not Fault:
                            node = frame.send(outcome)
                        else:
                            if len(frames) == 1 or type(frames[-2]) is not Failing:
                                frames.insert(-1, Failing())
                            node = frames[-2].throw(frame, outcome, fiber)
                        break
                    except StopIteration as stop:
                        outcome = stop.value
                    except BaseException as exception:
                        frames.pop()
                        check_not_iterated(frame.__name__, exception)
                        raise
                    frames.pop()
                    if type(outcome) in NOT_VALUES:
                        raise returned_container(frame.__name__, outcome)
                    continue
                frames.pop()
                if kind is Bind:
                    if type(outcome) is not Fault:
                        node = frame.then(outcome)
                        if type(node) not in SAGAS:
                            raise not_continued(frame, node)
                        break
                elif kind is Lashing and type(outcome) is Fault and outcome.kind is REFUSAL:
                    refusal, outcome = outcome, await _recover(frame, outcome, fiber)
                    if outcome is refusal:
                        node = frame.node.then(refusal.error)
                        if type(node) not in SAGAS:
                            raise not_continued(frame.node, node)
                        break
                elif isinstance(frame, Frame):
                    outcome = frame.leave(fiber, outcome)
                else:
                    outcome = apply(frame, outcome)
            else:
                return outcome
        except BaseException as exception:
            # Only Ctrl-C can come between a step's return and the push of its undo. It leaves that step in doubt.
            outcome = fiber.fault(exception) if unbooked is None else conclude(unbooked, Reply(RAISED, exception))
            unbooked, descending = None, False


async def _effect(node: Any, fiber: Fiber) -> Any:
    """Run a step, a group or an unwind through the runner."""
    if fiber.cancel is not None or fiber.run.abort:
        return await _clean_up(node, fiber) if not fiber.run.abort and cleaning_up(fiber) else fiber.stopped()
    if type(node) is Unwind:
        return await _unwind_pending(node.payload, fiber)
    if type(node) is Fork:
        work = fork(node.payload, fiber, interpret)
    else:
        fiber.steps += 1
        work = perform(Call(node, (fiber, fiber.steps, node.step)))
    outcome = await (fiber.runner.protect(work, fiber) if fiber.cancelled else work)
    if fiber.cancel is not None:
        defer_cancel(fiber, outcome)
    return outcome


async def _clean_up(node: Any, fiber: Fiber) -> Any:
    """Run an effect as if the cancellation had been raised, and then let that go on waiting."""
    cancel, fiber.cancel, fiber.cancelled = fiber.cancel, None, True
    try:
        return await _effect(node, fiber)
    finally:
        fiber.cancel, fiber.cancelled = cancel, False


async def _recover(scope: Scope, refusal: Fault, fiber: Fiber) -> Any:
    """Unwind a `lash`. Give the refusal back if its function may now run."""
    outcome = fiber.checkpoint(refusal)
    if outcome is refusal and fiber.stack:
        failed = await unwind(fiber, refusal.error, interpret)
        outcome = fiber.checkpoint(failed or refusal)
    return scope.leave(fiber, outcome)


async def _unwind_pending(pending: Any, fiber: Fiber) -> Any:
    if any(entry[1] is None for entry in entries(pending._stack)):
        raise TypeError("only the names of these undos left their process: run unwind(pending) where the saga ran")
    below, fiber.stack = fiber.stack, pending._stack
    fiber.run.owed += len(pending)
    try:
        return fiber.checkpoint(await unwind(fiber, pending._cause, interpret))
    finally:
        fiber.stack = splice(fiber.stack, below)
