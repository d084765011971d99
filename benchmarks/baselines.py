"""The work, written by hand with the standard library and `returns`.

`type(result) is Failure` is the quickest test that there is: `isinstance` and `is_successful` would flatter us.
"""

import asyncio
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, ExitStack

from returns.future import FutureResult
from returns.result import Failure, Result

from benchmarks.work import Needs, Numbers, act, act_async, undo, undo_async


def exit_stack(numbers: Iterable[int]) -> object:
    with ExitStack() as stack:
        for number in numbers:
            result = act(number)
            if type(result) is Failure:
                return result
            stack.callback(undo, result.unwrap())
        stack.pop_all()
    return result


async def async_exit_stack(numbers: Iterable[int]) -> object:
    async with AsyncExitStack() as stack:
        for number in numbers:
            result = await act_async(number)
            if type(result) is Failure:
                return result
            stack.push_async_callback(undo_async, result.unwrap())
        stack.pop_all()
    return result


async def to_thread(numbers: Numbers) -> object:
    async with AsyncExitStack() as stack:
        for number in numbers:
            result = await asyncio.to_thread(act, number)
            if type(result) is Failure:
                return result
            stack.push_async_callback(asyncio.to_thread, undo, result.unwrap())
        stack.pop_all()
    return result


def asyncio_run(numbers: Numbers) -> object:
    return asyncio.run(async_exit_stack(numbers))


async def future_chain(numbers: Numbers) -> object:
    """It keeps no undos, so it does less than a saga."""
    built = FutureResult(act_async(numbers[0]))
    for number in numbers[1:]:
        built = built.bind(lambda _, number=number: FutureResult(act_async(number)))
    return await built


async def future_chain_with_undos(numbers: Numbers) -> object:
    return await _compensated(numbers, 0)


def _compensated(numbers: Numbers, at: int) -> FutureResult[int, str]:
    def rest(value: int) -> FutureResult[int, str]:
        return _compensated(numbers, at + 1).lash(lambda error: FutureResult(_undo_and_fail(value, error)))

    action = FutureResult(act_async(numbers[at]))
    return action.bind(rest) if at + 1 < len(numbers) else action


async def _undo_and_fail(value: int, error: str) -> Result[int, str]:
    await undo_async(value)
    return Failure(error)


async def gather(numbers: Iterable[int]) -> object:
    results = await asyncio.gather(*map(act_async, numbers))
    for value in _to_undo(results):
        await undo_async(value)
    return results


def thread_pool(numbers: Iterable[int]) -> object:
    with ThreadPoolExecutor(32) as pool:  # As many threads as `parallel` may use.
        results = list(pool.map(act, numbers))
    for value in _to_undo(results):
        undo(value)
    return results


async def task_graph(needs: Needs) -> object:
    tasks: dict[int, asyncio.Task[Result[int, str]]] = {}

    async def node(number: int) -> Result[int, str]:
        for need in needs[number]:
            if type(result := await tasks[need]) is Failure:
                return result
        return await act_async(number)

    async with asyncio.TaskGroup() as group:
        for number in needs:
            tasks[number] = group.create_task(node(number))
    results = [task.result() for task in tasks.values()]
    for value in _to_undo(results):
        await undo_async(value)
    return results


def _to_undo(results: list[Result[int, str]]) -> list[int]:
    if Failure not in map(type, results):
        return []
    return [result.unwrap() for result in reversed(results) if type(result) is not Failure]
