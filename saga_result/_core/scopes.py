"""Frames that act on the undo stack when the saga inside them ends.

A `Scope` gives its saga an empty stack, so that "what it pushed" is simply the stack when it ends.
"""

from itertools import takewhile
from typing import Any

from saga_result._core.faults import CANCEL, REFUSAL, Fault
from saga_result._core.fiber import Fiber
from saga_result._core.inflight import in_finally
from saga_result._core.runner import WARNING
from saga_result._model.saga import Chain, Saga, Term, name_of, not_a_saga, succeed
from saga_result._model.text import printable
from saga_result._stack import entries, splice


class Frame:
    """Something to do when a saga ends, whichever way."""

    __slots__ = ()

    def leave(self, fiber: Fiber, outcome: Any) -> Any:
        raise NotImplementedError


class Checkpoint(Frame):
    """Where a cancellation that had to wait is raised."""

    __slots__ = ()

    def leave(self, fiber: Fiber, outcome: Any) -> Any:
        return fiber.checkpoint(outcome)


class Scope(Frame):
    __slots__ = ("below", "doubts", "landed", "node")

    def __init__(self, fiber: Fiber, node: Chain) -> None:
        self.node = node
        self.landed = fiber.landed
        self.doubts = len(fiber.doubts or ())
        self.below, fiber.stack = fiber.stack, None

    def leave(self, fiber: Fiber, outcome: Any) -> Any:
        fiber.stack, self.below = splice(fiber.stack, self.below), None
        return outcome

    def action(self, fiber: Fiber) -> object:
        """What an undo for this scope undoes: the one step that landed, if there is just one."""
        return fiber.last if fiber.landed - self.landed == 1 else self.node.source


class Lashing(Scope):
    """The interpreter unwinds this scope before it leaves it."""

    __slots__ = ()


class Compensating(Scope):
    __slots__ = ()

    def leave(self, fiber: Fiber, outcome: Any) -> Any:
        super().leave(fiber, outcome)
        if type(outcome) is not Fault:
            compensate(fiber, self.node, self.action(fiber), outcome)
        return outcome


class Precompensating(Scope):
    """The undo goes under what the action pushed. It is put there last, when it is known what it covers."""

    __slots__ = ()

    def leave(self, fiber: Fiber, outcome: Any) -> Any:
        clean = fiber.landed == self.landed and type(outcome) is Fault and outcome.kind in (REFUSAL, CANCEL)
        if not clean:
            pushed, fiber.stack = fiber.stack, None
            fiber.push(self.node.then, self.action(fiber), tuple((fiber.doubts or ())[self.doubts :]))
            fiber.stack = splice(pushed, fiber.stack)
        return super().leave(fiber, outcome)


class Committing(Scope):
    __slots__ = ()

    def leave(self, fiber: Fiber, outcome: Any) -> Any:
        if type(outcome) is not Fault:
            fiber.run.owed -= sum(1 for _ in entries(fiber.stack))
            fiber.stack = None
        return super().leave(fiber, outcome)


def compensate(fiber: Fiber, node: Chain, action: object, value: object) -> None:
    """Build and push the undo of an action that gave `value`."""
    try:
        undo = node.then(value)
        if not isinstance(undo, Term):
            raise bad_undo(node, undo)
    except BaseException:
        owe(fiber, node, action, value)
        raise
    undo._used = True
    fiber.push(undo, action)


def bad_undo(node: Chain, undo: object) -> TypeError:
    return not_a_saga(f"the undo of {name_of(node.source)!r} must return a saga", undo)


def owe(fiber: Fiber, node: Chain, action: object, value: object) -> None:
    """The action took effect and its undo could not be built. Keep the debt on the stack, to be built when it runs."""
    undo: Saga[object, object] = succeed(value)
    undo.name = f"the undo of {name_of(node.source)}"  # type: ignore[attr-defined]
    undo = undo.bind(node.then)
    undo._used = True
    fiber.push(undo, action)


def defer_cancel(fiber: Fiber, outcome: Any) -> None:
    """Choose where to raise a cancellation that arrived during a step which was waited for.

    It is raised at that step's own `yield from`, so that the body's `finally` runs as usual. But the value first
    passes through every `with_compensation` and `commit` that it completes, or a landed step would lose its undo.
    No further step starts meanwhile, but for those in a `finally` that the value passes through.
    """
    if type(outcome) is Fault:
        fiber.frames.append(Checkpoint())
        return
    above = fiber
    while above.parent is not None and above.undoing is above.parent.undoing:
        above = above.parent
        if _outermost_scope(above) < len(above.frames):
            return  # That lane has the same cancellation, and will raise it.
    at, last = _outermost_scope(fiber), fiber.last
    if at == len(fiber.frames) and last and last[:2] == (fiber, fiber.steps) and fiber.run.policy.compensate_on_cancel:
        fiber.run.log(WARNING, f"{printable(last[2].name)} succeeded after the cancellation, and has no undo")
    fiber.frames.insert(at, Checkpoint())


def cleaning_up(fiber: Fiber) -> bool:
    """Whether a value that a cancellation is waiting for has got as far as a `finally`."""
    passing = takewhile(lambda frame: type(frame) is not Checkpoint, reversed(fiber.frames))
    return any(map(in_finally, passing))


def _outermost_scope(fiber: Fiber) -> int:
    scopes = (at for at, frame in enumerate(fiber.frames) if isinstance(frame, Scope) and type(frame) is not Lashing)
    return next(scopes, len(fiber.frames))
