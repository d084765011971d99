"""Running the branches of a `parallel` or a `Graph`, and joining them in the order that they were declared."""

from collections.abc import Callable, Coroutine
from typing import Any

from saga_result._core.faults import ABORT, CANCEL, REFUSAL, Fault
from saga_result._core.fiber import Fiber
from saga_result._core.group import Group
from saga_result._core.runner import Runner
from saga_result._model.events import Lane, State
from saga_result._model.saga import AnySaga, Plan, Saga, claim
from saga_result._stack import splice

Interpret = Callable[[AnySaga, Fiber], Coroutine[Any, Any, Any]]

_SKIPPED = object()


async def fork(plan: Plan, fiber: Fiber, interpret: Interpret) -> Any:
    run, branches = fiber.run, plan.branches
    fiber.steps += 1
    group, parent = fiber.key(fiber.steps), fiber.lane
    keys = [fiber.lane_key(f"{fiber.steps}b{index + 1}") for index in range(len(branches))]
    children = [
        Fiber(
            run,
            fiber.runner,
            fiber,
            fiber.undoing,
            Lane(key, parent.key, tuple([keys[need] for need in branch.needs]), group, parent.undo),
        )
        for key, branch in zip(keys, branches, strict=True)
    ]
    outcomes: list[Any] = [_SKIPPED] * len(branches)

    def emit(index: int, state: State, error: object = None) -> None:
        if run.observers:
            children[index].emit(branches[index].name, keys[index], state, 0, error)

    async def work(index: int, runner: Runner) -> bool:
        (name, make, inputs, _), child = branches[index], children[index]
        child.runner = runner
        try:
            saga = make if isinstance(make, Saga) else make(*[outcomes[each] for each in inputs])
            if not isinstance(saga, Saga):
                claim(saga, f"the function of the node {name!r} must return a saga")
            outcome = await interpret(saga, child)
        except BaseException as exception:
            outcome = child.fault(exception)
        outcomes[index] = outcome
        if type(outcome) is not Fault:
            return True
        if outcome.step is None and outcome.kind not in (ABORT, CANCEL):  # No step's event has told of it.
            emit(index, State.REJECTED if outcome.kind is REFUSAL else State.IN_DOUBT, outcome.error)
        return False

    for index in range(len(branches)):
        emit(index, State.WAITING)
    faults = []
    try:
        await fiber.runner.branches(Group(fiber, [branch.needs for branch in branches], plan.limit, work), fiber)
    except BaseException as exception:
        faults.append(fiber.fault(exception))

    for index, child in enumerate(children):
        if outcomes[index] is _SKIPPED:
            emit(index, State.SKIPPED)
        elif type(outcomes[index]) is Fault:
            faults.append(outcomes[index])
        _join(fiber, child)
    if not faults and not any(outcome is _SKIPPED for outcome in outcomes):
        return tuple(outcomes) if plan.gives is None else outcomes[plan.gives]
    if stop := fiber.stopped():
        faults.insert(0, stop)
    fiber.cancelled |= any(fault.kind is CANCEL for fault in faults)
    return run.settle(faults)


def _join(fiber: Fiber, child: Fiber) -> None:
    fiber.stack = splice(child.stack, fiber.stack)
    fiber.landed += child.landed
    fiber.last = child.last or fiber.last
    if child.cancel is not None:
        fiber.interrupt(child.cancel)
    if child.doubts:
        fiber.doubts = fiber.doubts or []
        fiber.doubts += child.doubts
    child.stack = child.last = None  # Both point back at the child, which would leave a cycle to collect.
