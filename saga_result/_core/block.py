"""The block of a `SagaScope`: a body that calls the interpreter, where a generator is called by it.

Its run is an ordinary one. Where a body would be resumed, the run parks with a `Turn` for the block, and goes on when
it is sent the block's next `Request`. What is raised in the block, and what it cannot swallow, is for `bodies` to say.
"""

from collections.abc import Coroutine, Generator
from dataclasses import dataclass
from types import coroutine
from typing import Any, final

from saga_result._core import bodies, cancellation
from saga_result._core.failures import failure_of
from saga_result._core.lane import Lane
from saga_result._core.outcomes import NOTHING, Failed, Outcome
from saga_result._core.runner import Runner
from saga_result._core.turns import park
from saga_result._model.dropped import Dropped, ForgottenYield, moments
from saga_result._model.saga import AnySaga, Named, Question


class Block(Named):
    """The saga that stands for a whole block."""

    __slots__ = ()


@dataclass(slots=True)
class Turn:
    """What the block's call gives, or raises."""

    value: object
    raises: BaseException | None = None


@dataclass(slots=True)
class Request:
    """What the block does next."""

    saga: AnySaga | None  # None when the block has ended.
    exception: BaseException | None  # The one that it is handling, or else the one that it ended in.
    cancellation: BaseException | None = None  # One that was raised in its own code, and that it is cleaning up after.
    dropped: Dropped | None = None


class Open(bodies.Running):
    """The frame of a block."""

    __slots__ = ("node", "question")
    node: Block
    question: Question


@final
@dataclass(slots=True)
class Handover:
    """The move that gives an outcome to the block."""

    block: Open
    outcome: Outcome


def enter(lane: Lane, node: Block) -> Handover:
    node._unused = 0
    block = Open()
    block.node, block.question = node, Question()
    bodies.start(lane, block, node.name)
    return Handover(block, NOTHING)


def resume(lane: Lane, block: Open, outcome: Outcome) -> Handover | Outcome:
    run = lane.run
    if run.abort is not None and isinstance(run.abort.error, GeneratorExit):  # What is being closed cannot park.
        return bodies.end(lane, block, cancellation.overtake(lane, outcome))
    return Handover(block, outcome if run.simple else cancellation.before_body(lane, outcome))


async def hand_over(move: Handover, lane: Lane, runner: Runner) -> AnySaga | Outcome:
    """Let the block go on. Give the saga that it runs next, or the outcome that it ends with."""
    block, outcome = move.block, move.outcome
    next(moments)
    if type(outcome) is Failed:
        runner.guard(lane.run)  # An unwind may be due, and Ctrl-C on the way out of the block must not skip it.
        request: Request = await park(Turn(None, bodies.to_raise(lane, block, outcome, block.question)))
    else:
        request = await park(Turn(outcome.unwrap()))
    saga, exception, cancelled, dropped = request.saga, request.exception, request.cancellation, request.dropped
    block.question.handling = exception
    if saga is None:
        if (outer := passing(block.node, exception)) is not None:  # This run ends as the one around it does.
            bodies.to_raise(lane, block, outer, block.question)
            bodies.hold(lane, block, outer)
        if dropped is not None:
            bodies.hold(lane, block, failure_of(lane, ForgottenYield.of(dropped)))
        return bodies.end(lane, block, NOTHING if exception is None else bodies.raised(lane, block, exception))
    if cancelled is not None and not lane.shielded:
        bodies.hold(lane, block, failure_of(lane, cancelled))
    return saga if dropped is None else bodies.unless_forgotten(lane, saga, dropped)


def passing(node: Block, exception: BaseException | None) -> Failed | None:
    """The failure of a scope or a body around this block, if the exception stands for one. A task group may wrap it."""
    for each in bodies.leaves(exception) if exception is not None else ():
        if isinstance(each, bodies.Unwinding) and not (isinstance(each.body, Open) and each.body.node is node):
            return each.body.held
    return None


@coroutine
def until_turn(work: Coroutine[Any, Any, Outcome], request: Request | None) -> Generator[Any, Any, Turn | Outcome]:
    """Run `work` until it is the block's turn, or the run is over. All its other waits are the caller's."""
    try:
        waits_for = work.send(request)
        while type(waits_for) is not Turn:
            try:
                go_on, answer = work.send, (yield waits_for)
            except BaseException as exception:
                go_on, answer = work.throw, exception
            waits_for = go_on(answer)  # Outside the handler, or the steps would seem to be handling the exception.
    except StopIteration as stop:
        outcome: Outcome = stop.value
        return outcome
    return waits_for
