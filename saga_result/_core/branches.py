"""Running the branches of a `parallel` or a `Graph`, and joining them in the order that they were declared.

A failure keeps the rest from starting. It never stops a branch that has started.
"""

from collections.abc import Callable, Coroutine
from typing import Any

from returns.result import Success

from saga_result._core import cancellation
from saga_result._core.failures import failure_of
from saga_result._core.group import Group
from saga_result._core.lane import Lane
from saga_result._core.outcomes import EXCEPTION, NOTHING, REFUSAL, ROLLBACK, Failed, Outcome
from saga_result._core.runner import Runner
from saga_result._core.standing import whole_stack
from saga_result._core.telling import describe, emit
from saga_result._model.events import State
from saga_result._model.misuse import claim
from saga_result._model.saga import AnySaga, Branches, Saga
from saga_result._stack.stack import Fork, Stack, join

Interpret = Callable[[AnySaga, Lane, Runner], Coroutine[Any, Any, Outcome]]


class Forked:
    """A group on its way: a lane for each branch, and the outcomes of those that have ended."""

    def __init__(self, lane: Lane, node: Branches, interpret: Interpret) -> None:
        self._lane, self._node, self._interpret = lane, node, interpret
        lane.steps += 1
        self.lanes = list(map(lane.branch, lane.keys.of_branches(lane.steps, [each.name for each in node.branches])))
        self._needs = [branch.needs for branch in node.branches]
        self._values: dict[int, object] = {}
        self._failures: dict[int, Failed] = {}

    async def run(self, runner: Runner) -> Outcome:
        lane = self._lane
        runner.guard(lane.run)
        if lane.run.listeners:
            self._announce()
        try:
            lane.doing = self
            await runner.branches(Group(lane.run, self._needs, self._node.limit, self._branch, self._is_stopped))
        except BaseException as exception:
            self._failures[-1] = failure_of(lane, exception)
        finally:
            self._join()
        return self._outcome()

    def _announce(self) -> None:
        keys = [child.keys.prefix for child in self.lanes]
        for child, branch, key in zip(self.lanes, self._node.branches, keys, strict=True):
            describe(child, keys[0], tuple([keys[need] for need in branch.needs]))
            emit(child, branch.name, key, State.WAITING)

    def stack(self) -> Stack:
        return self._joined(list(map(whole_stack, self.lanes)))

    def _joined(self, stacks: list[Stack]) -> Stack:
        return join(self._lane.stack, Fork(stacks, self._needs if any(self._needs) else None, self._node.limit))

    def _is_stopped(self) -> bool:
        return bool(self._failures) or (not self._lane.run.simple and cancellation.is_due(self._lane))

    async def _branch(self, index: int, runner: Runner) -> bool:
        (name, make, inputs, _), lane = self._node.branches[index], self.lanes[index]
        try:
            saga = make if isinstance(make, Saga) else make(*[self._values[each] for each in inputs])
            if saga is not make:
                claim(saga, f"the function of the node {name!r} must return a saga")
            outcome = await self._interpret(saga, lane, runner)
        except BaseException as exception:
            outcome = failure_of(lane, exception)
        if type(outcome) is not Failed:
            self._values[index] = outcome.unwrap()
            return True
        self._failures[index] = outcome
        if outcome.place is None and outcome.kind in (REFUSAL, EXCEPTION, ROLLBACK):  # No step has told of it.
            self._emit(index, State.REJECTED if outcome.kind is REFUSAL else State.IN_DOUBT, outcome.error)
        return False

    def _join(self) -> None:
        lane = self._lane
        lane.stack, lane.doing = self._joined([child.stack for child in self.lanes]), None
        for index, child in enumerate(self.lanes):
            lane.landed += child.landed
            lane.last, lane.late = child.last or lane.last, child.late or lane.late
            if index not in self._values and index not in self._failures:
                self._emit(index, State.SKIPPED)

    def _outcome(self) -> Outcome:
        values, gives = self._values, self._node.gives
        if len(values) == len(self.lanes) and not self._failures:
            return Success(tuple([values[index] for index in range(len(values))]) if gives is None else values[gives])
        failures = [self._failures[index] for index in sorted(self._failures)]
        # With no failure, only a cancellation or an abort can have kept a branch from starting.
        return cancellation.overtake(self._lane, self._lane.run.settle(failures) if failures else NOTHING)

    def _emit(self, index: int, state: State, error: object = None) -> None:
        lane = self.lanes[index]
        if lane.run.listeners:
            emit(lane, self._node.branches[index].name, lane.keys.prefix, state, 0, error)
