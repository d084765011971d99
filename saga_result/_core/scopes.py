"""Entering and leaving scopes: `with_compensation`, `with_precompensation`, `commit`, `pivot`, `lash` and `catch`.

Ctrl-C can be raised between any two statements here. So a scope is opened and closed in one assignment each, and its
frame goes only after that: whenever the interrupt comes, every undo is on exactly one stack that the lane can reach.
"""

from dataclasses import replace
from typing import NamedTuple

from saga_result._core import pure
from saga_result._core.compensating import compensate, new_undo, push_missing
from saga_result._core.lane import Lane
from saga_result._core.outcomes import ABORT, CANCELLATION, DEADLINE, REFUSAL, Failed, Outcome
from saga_result._core.surroundings import Action, Fence, Scope, Surroundings
from saga_result._model.database import without_fence
from saga_result._model.keys import Place
from saga_result._model.saga import (
    AnySaga,
    Around,
    Catch,
    Commit,
    Compensate,
    Intercept,
    Lash,
    Pivot,
    Precompensate,
    name_of,
)
from saga_result._stack.stack import Stack, lay, push, undos
from saga_result._stack.undo import Undo, as_built

NODES = (Compensate, Precompensate, Commit, Pivot, Lash, Catch, Intercept)


class Recover(NamedTuple):
    """A `lash` has met a refusal, and its scope is to be unwound before it is left."""

    scope: Scope
    lash: Lash
    refusal: Failed


def enter(lane: Lane, node: Around) -> AnySaga:
    if lane.parent is not None and type(node) is Pivot:
        node._use()
        where = "an undo" if lane.undoing else "a branch, whose siblings may yet refuse"
        raise TypeError(f"the pivot {name_of(node)!r} is in {where}: put it in the saga's own sequence of steps")
    scope, inside = Scope(node, lane.scope, lane.inside, lane.stack, lane.landed, lane.shielded), _inside(lane, node)
    lane.frames.append(scope)
    lane.scope, lane.inside, lane.stack = scope, inside, None
    return node.source


def _inside(lane: Lane, node: Around) -> Surroundings:
    outside = lane.inside
    if isinstance(node, Compensate):
        return Surroundings(Action(outside.action, True), outside.fence, outside.committing, outside.hooks)
    if isinstance(node, Pivot):  # It is an action too: to stop in its middle is to undo what it may have built on.
        return Surroundings(Action(outside.action, True), outside.fence, True, outside.hooks)
    if isinstance(node, Commit):
        return Surroundings(outside.action, outside.fence, True, outside.hooks)
    if isinstance(node, Precompensate):
        fence: Fence | None = [] if node.fenced else outside.fence
        return Surroundings(Action(outside.action, False), fence, outside.committing, outside.hooks)
    if isinstance(node, Intercept):
        lane.run.simple, hooks = False, lane.run.books.hooks
        if node.make_hook not in hooks:
            hooks[node.make_hook] = node.make_hook()
        return replace(outside, hooks=tuple(dict.fromkeys((hooks[node.make_hook], *outside.hooks))))
    return outside


def resume(lane: Lane, scope: Scope, outcome: Outcome) -> Outcome | Recover:
    if lane.scope is not scope:  # Ctrl-C came just before it was opened, or just after it was closed.
        lane.frames.pop()
        return outcome
    node, tracer, inside, ended = scope.node, lane.run.host.tracer, lane.stack, outcome
    pushed = None
    if isinstance(node, Compensate):
        outcome, pushed = _end_compensation(lane, scope, node, outcome)
    elif isinstance(node, Precompensate):
        pushed = _end_precompensation(lane, scope, node, outcome)
    elif isinstance(node, Commit) and type(outcome) is not Failed:
        inside = _pivot(lane, scope) if type(node) is Pivot else inside
        _commit(lane, scope)
    elif isinstance(node, Pivot) and type(outcome) is Failed:
        _hold_for_bare_step(lane, scope, outcome)
    if pushed is not None:
        _note(lane, scope, pushed)
    if tracer is not None:
        tracer.scope_ended(scope, ended, inside, pushed)
    if isinstance(node, Lash) and type(outcome) is Failed and outcome.kind is REFUSAL:
        return Recover(scope, node, outcome)
    close(lane, scope)
    return pure.catch(node, outcome) if isinstance(node, Catch) else outcome


def close(lane: Lane, scope: Scope) -> None:
    lane.scope, lane.inside, lane.stack, scope.below = scope.outer, scope.outside, lay(scope.below, lane.stack), None
    lane.frames.pop()


def _end_compensation(lane: Lane, scope: Scope, node: Compensate, outcome: Outcome) -> tuple[Outcome, Undo | None]:
    if type(outcome) is not Failed:
        outcome = compensate(lane, node, outcome, _reversed_by(lane, scope))
        return outcome, _newest(lane.stack)
    _hold_for_bare_step(lane, scope, outcome)
    return outcome, None


def _hold_for_bare_step(lane: Lane, scope: Scope, outcome: Failed) -> None:
    bare = lane.inside.action.bare if lane.inside.action else None
    stopped_here = outcome.kind in (DEADLINE, ABORT) or (outcome.kind is CANCELLATION and not scope.shielded)
    if bare is not None and stopped_here and not lane.run.host.format_1:
        push_missing(lane, scope.node, bare, outcome)


def _end_precompensation(lane: Lane, scope: Scope, node: Precompensate, outcome: Outcome) -> Undo | None:
    """The undo goes under what the action pushed. It is put there last, when it is known what it reverses."""
    stopped = type(outcome) is Failed and outcome.kind in (REFUSAL, DEADLINE, CANCELLATION)
    if scope.pushed is not None or scope.pivoted or (stopped and lane.landed == scope.landed):
        return scope.pushed
    saga = node.undo if type(outcome) is Failed else without_fence(node.undo)
    undo = new_undo(lane, as_built, saga, _reversed_by(lane, scope))
    scope.below, scope.pushed = push(scope.below, undo), undo
    if node.fenced and (fence := lane.inside.fence):
        lane.run.books.fences[undo] = fence
        if scope.outside.fence is not None:
            scope.outside.fence.append(fence)
    return undo


def _pivot(lane: Lane, scope: Scope) -> Stack:
    """Bring all the run's undos into this scope, for the commit to drop, and give them."""
    around: Scope | None = scope
    while around is not None and not around.pivoted:  # An earlier pivot has emptied the rest.
        lane.stack, around.below, around.pivoted = lay(around.below, lane.stack), None, True
        around = around.outer
    run = lane.run
    run.pivot, run.committed, run.deadline, run.expiry = name_of(scope.node), True, None, None
    return lane.stack


def _commit(lane: Lane, scope: Scope) -> None:
    if lane.run.host.durable:
        lane.run.pending_undos -= len(undos(lane.stack))
    if lane.landed > scope.landed and scope.outside.action is not None:
        scope.outside.action.bare = lane.last  # Only the action around the commit can reverse these steps now.
    elif lane.landed > scope.landed:
        lane.run.committed = True
    lane.stack, lane.late = None, lane.late if scope.outside.committing else None


def _reversed_by(lane: Lane, scope: Scope) -> Place | str:
    """What the scope's undo reverses: the step that landed, if there is just one, or else the action's name."""
    return lane.last if lane.last and lane.landed == scope.landed + 1 else name_of(scope.node)


def _newest(stack: Stack) -> Undo | None:
    return stack[0] if stack and isinstance(stack[0], Undo) else None


def _note(lane: Lane, scope: Scope, pushed: Undo) -> None:
    if lane.run.host.durable:
        pushed.position = lane.keys.of_push(pushed.position, lane.last if lane.landed > scope.landed else None)
        lane.run.pending_undos += 1
    if lane.inside.hooks:
        lane.run.books.hooked[pushed] = lane.inside.hooks
