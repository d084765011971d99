"""The work, written with `saga_result`. Each function builds its saga afresh."""

from collections.abc import Callable, Iterable
from typing import Any

from benchmarks import work
from benchmarks.work import Needs, Numbers
from saga_result import (
    Graph,
    Journal,
    Retry,
    Saga,
    SagaScope,
    Steps,
    parallel,
    run,
    run_async,
    saga,
    step,
    with_compensation,
)

Step = Callable[[int], Saga[Any, str]]
Build = Callable[[Any, Step, Step], Saga[Any, str]]

DEF = step(work.act), step(work.undo)
ASYNC = step(work.act_async), step(work.undo_async)
RETRY = Retry(on=ConnectionError)


@saga
def body(numbers: Iterable[int], act: Step, undo: Step) -> Steps[int, str]:
    value = 0
    for number in numbers:
        value = yield from with_compensation(act(number), undo)
    return value


def pipeline(numbers: Numbers, act: Step, undo: Step) -> Saga[int, str]:
    built = with_compensation(act(numbers[0]), undo)
    for number in numbers[1:]:
        built = built.bind(lambda _, number=number: with_compensation(act(number), undo))
    return built


def branches(numbers: Iterable[int], act: Step, undo: Step) -> Saga[tuple[int, ...], str]:
    return parallel(*[with_compensation(act(number), undo) for number in numbers])


def graph(needs: Needs, act: Step, undo: Step, limit: int | None = None) -> Saga[int, str]:
    built, nodes = Graph[str](), {}
    for number, before in needs.items():
        action = with_compensation(act(number), undo)
        last = nodes[number] = built.add(work.name(number), action, after=[nodes[each] for each in before])
    return built.build(last, limit=limit)


def scope(numbers: Numbers) -> object:
    act, undo = DEF
    with SagaScope[str]() as scope:
        for number in numbers:
            value = scope.run(with_compensation(act(number), undo))
        return value
    return scope.error


async def async_scope(numbers: Numbers) -> object:
    act, undo = ASYNC
    async with SagaScope[str]() as scope:
        for number in numbers:
            value = await scope.run_async(with_compensation(act(number), undo))
        return value
    return scope.error


def blocking(build: Build, steps: tuple[Step, Step], shape: Any) -> object:
    return run(build(shape, *steps))


async def awaiting(build: Build, steps: tuple[Step, Step], shape: Any) -> object:
    return await run_async(build(shape, *steps))


def blocking_journalled(build: Build, steps: tuple[Step, Step], shape: Any) -> object:
    return run(build(shape, *steps), observers=[Journal()], retry=RETRY)


async def awaiting_journalled(build: Build, steps: tuple[Step, Step], shape: Any) -> object:
    return await run_async(build(shape, *steps), observers=[Journal()], retry=RETRY)
