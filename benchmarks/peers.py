"""The work, written with each peer as its documentation would.

Each function here does what a user does once, at import: it defines the steps' functions and classes. It gives the
contestant, which builds a saga of them and runs it. Stores are the peers' own, in memory.
"""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from types import new_class
from typing import Any

import benzene.resilience
import benzene.results
import larzstate
import sagaz
import simple_saga
import taskflow.engines
from cqrs.handlers.saga import SagaStepHandler
from cqrs.saga.models import SagaContext
from cqrs.saga.saga import Saga as CqrsSaga
from cqrs.saga.storage.memory import MemorySagaStorage
from returns.result import Failure
from taskflow.patterns import graph_flow, linear_flow
from taskflow.task import Task
from taskflow.types.failure import Failure as TaskFailure

from benchmarks.harness import Contestant
from benchmarks.work import Needs, Numbers, act, name, names, undo, undo_async


class Refused(Exception):
    """Every peer but benzene-resilience rolls back only on an exception."""


def _act(number: int) -> int:
    result = act(number)
    if type(result) is Failure:
        raise Refused
    return result.unwrap()


async def _act_async(number: int) -> int:
    return _act(number)


def with_simple_saga(numbers: Numbers) -> Contestant:
    def contestant() -> None:
        try:  # `suppress` would show in so short a run.
            with simple_saga.SyncSaga() as saga:
                for number in numbers:
                    saga.step(_act, undo, action_args=(number,))
        except Refused:
            pass

    return contestant


def with_simple_saga_async(numbers: Numbers) -> Contestant:
    async def contestant() -> None:
        try:
            async with simple_saga.Saga() as saga:
                for number in numbers:
                    await saga.step(_act_async, undo_async, action_args=(number,))
        except Refused:
            pass

    return contestant


def with_benzene(numbers: Numbers) -> Contestant:
    def define(number: int, key: str) -> tuple[Any, ...]:
        async def action(state: dict[str, int]) -> object:
            result = act(number)
            if type(result) is Failure:
                return benzene.results.Result.failure(benzene.results.Status.CONFLICT, result.failure())
            state[key] = result.unwrap()
            return None

        async def compensation(state: dict[str, int]) -> None:
            undo(state[key])

        return key, action, compensation

    steps = [define(number, name(number)) for number in numbers]

    async def contestant() -> object:
        saga = benzene.resilience.Saga()
        for key, action, compensation in steps:
            saga.step(key, action, compensation)
        return await saga.execute()

    return contestant


def with_larzstate(numbers: Numbers) -> Contestant:
    def define(number: int, key: str) -> tuple[Any, ...]:
        def action(context: dict[str, int]) -> None:
            context[key] = _act(number)

        return key, action, lambda context: undo(context[key])

    steps = [define(number, name(number)) for number in numbers]

    def contestant() -> object:
        workflow = larzstate.Workflow("work")
        for key, action, compensation in steps:
            workflow.step(action, name=key).compensate(compensation)
        try:
            return workflow.run("run")
        except larzstate.WorkflowFailed:
            return None

    return contestant


@dataclass
class _Context(SagaContext):
    """Empty, since python-cqrs serialises it after each step."""


class _Container:
    """The least that python-cqrs accepts. A real dependency injector would only slow it."""

    async def resolve(self, kind: type) -> object:
        return kind()


def with_cqrs(numbers: Numbers) -> Contestant:
    def define(number: int) -> type:
        class Handler(SagaStepHandler[_Context, None]):
            async def act(self, context: _Context) -> Any:
                self.value = _act(number)
                return self._generate_step_result(None)

            async def compensate(self, context: _Context) -> None:
                undo(self.value)

        return new_class(name(number), (Handler,))  # It tells steps apart by the names of their classes.

    handlers, container = [define(number) for number in numbers], _Container()

    class Work(CqrsSaga[_Context]):
        steps = handlers

    async def contestant() -> None:
        with suppress(Refused):
            async with Work().transaction(_Context(), container, MemorySagaStorage()) as transaction:
                async for _ in transaction:
                    pass

    return contestant


def with_sagaz(needs: Needs, reverse: Callable[[int], Awaitable[None]] = undo_async) -> Contestant:
    def define(number: int, key: str) -> tuple[Any, ...]:
        async def action(context: dict[str, int]) -> dict[str, int]:
            return {key: _act(number)}

        async def compensation(context: dict[str, int]) -> None:
            await reverse(number)

        return key, action, compensation, names(needs[number])

    steps = [define(number, name(number)) for number in needs]
    config = sagaz.SagaConfig(logging=False, metrics=False)

    async def contestant() -> None:
        saga = sagaz.Saga(name="work", config=config)
        for key, action, compensation, before in steps:
            saga.add_step(key, action, compensation, depends_on=before)
        with suppress(Refused):
            await saga.run({}, saga_id="run")  # One id, so that its store does not grow from batch to batch.

    return contestant


class _Task(Task):
    def __init__(self, number: int, reverse: Callable[[int], None] = undo, **options: Any) -> None:
        super().__init__(name(number), **options)
        self.number, self.reverse = number, reverse

    def execute(self, **needed: int) -> int:
        return _act(self.number)

    def revert(self, result: Any, **_: object) -> None:
        if not isinstance(result, TaskFailure):  # It also reverts the task that failed.
            self.reverse(result)


def with_taskflow(numbers: Numbers) -> Contestant:
    def contestant() -> None:
        with suppress(Refused):
            taskflow.engines.run(linear_flow.Flow("work").add(*map(_Task, numbers)))

    return contestant


def with_taskflow_graph(
    needs: Needs, engine: str, reverse: Callable[[int], None] = undo, threads: int | None = None
) -> Contestant:
    def contestant() -> None:
        tasks = [_Task(each, reverse, provides=name(each), requires=names(before)) for each, before in needs.items()]
        with suppress(Refused):
            taskflow.engines.run(graph_flow.Flow("work").add(*tasks), engine=engine, max_workers=threads)

    return contestant
