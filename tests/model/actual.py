"""Builds a generated program from the library's own parts, runs it, and records what it did."""

import asyncio
import time
from itertools import count

from returns.result import Failure, Success

from saga_result import (
    Graph,
    Journal,
    Retry,
    RollbackError,
    commit,
    fail,
    parallel,
    rollback_cause,
    run,
    run_async,
    saga,
    step,
    step_info,
    succeed,
    with_compensation,
    with_precompensation,
)
from tests.model import programs as p

TURNS = 40  # Of the loop: enough for a cancellation to pass through the deepest nest of groups.


def plain(thing):
    """An error or a cause, in the model's terms."""
    if isinstance(thing, RollbackError):
        return (plain(thing.cause), tuple(plain(failure.error) for failure in thing.failures))
    if isinstance(thing, KeyboardInterrupt | asyncio.CancelledError):
        return "cancel"
    return thing.args[0] if isinstance(thing, p.Boom) else thing


class Actual:
    def __init__(self, program, *, is_async, observed=True):
        self.program, self.is_async = program, is_async
        self.clock = count()
        self.effects = []  # (name, attempt), what it was given, and the clock at its start.
        self.ends = {}
        self.keys = {}
        self.succeeded = set()
        self.started = set()
        self.rollback = None
        self.journal = Journal()
        self.options = {
            "compensate_on": program.compensate_on,
            "compensate_on_cancel": program.compensate_on_cancel,
            "parallel_undo": program.parallel_undo,
            "observers": [self.journal] if observed else [],
        }
        self.outcome = self.run(self.build(program.root, None))

    def run(self, root):
        cancellation = asyncio.CancelledError if self.is_async else KeyboardInterrupt
        try:
            result = asyncio.run(self.run_async(root)) if self.is_async else run(root, **self.options)
        except RollbackError as error:
            self.rollback = error
            return ("rollback", plain(error))
        except p.Boom as error:
            return ("raised", plain(error))
        except cancellation:
            return ("cancelled", "cancel")
        return ("ok", result.unwrap()) if isinstance(result, Success) else ("refused", result.failure())

    async def run_async(self, root):
        self.task = asyncio.current_task()
        return await run_async(root, **self.options)

    async def cancel(self):
        self.task.cancel()
        for _ in range(TURNS):
            await asyncio.sleep(0)

    def step(self, node, given):
        def begin():
            info = step_info()
            self.effects.append(((node.name, info.attempt), given, next(self.clock)))
            self.keys.setdefault(node.name, set()).add(info.key)
            cancels = info.attempt == 1 and node.name == self.program.cancel_at
            if cancels and not self.is_async:
                raise KeyboardInterrupt
            return cancels

        def answer():
            attempt = step_info().attempt
            does = node.script[attempt - 1]
            if does == "ok":
                self.succeeded.add(node.name)
                return Success(node.name)
            if does == "refuse":
                return Failure(node.name)
            raise does(f"{node.name}#{attempt}")

        def blocking():
            try:
                if begin():
                    asyncio.run_coroutine_threadsafe(self.cancel(), self.task.get_loop()).result()
                if node.delay:
                    time.sleep(node.delay / 5000)
                return answer()
            finally:
                self.ends[node.name, step_info().attempt] = next(self.clock)

        async def awaiting():
            try:
                if begin():
                    await self.cancel()
                for _ in range(node.delay * 3):
                    await asyncio.sleep(0)
                return answer()
            finally:
                self.ends[node.name, step_info().attempt] = next(self.clock)

        retry = Retry(on=p.Flaky, attempts=len(node.script), initial=0) if len(node.script) > 1 else None
        return step(awaiting if node.is_async else blocking, name=node.name, retry=retry)()

    def build(self, node, given):
        match node:
            case p.Step():
                return self.step(node, given)
            case p.Pure(name, "cause"):
                return rollback_cause().map(lambda cause: self.note(name, plain(cause)))
            case p.Pure(name, does):
                return succeed(name) if does == "ok" else fail(name)
            case p.Apply(name, method, source, does):

                def function(value):
                    if isinstance(does, type):
                        raise does(name)
                    if method != "bind_result":
                        return (name, value)
                    return Success((name, value)) if does == "ok" else Failure(name)

                return getattr(self.build(source, given), method)(function)
            case p.Bind(source, then):
                return self.build(source, given).bind(lambda value: self.build(then, value))
            case p.Lash(source, then):
                return self.build(source, given).lash(lambda error: self.build(then, error))
            case p.Catch(source, kind):
                return self.build(source, given).catch(kind, lambda error: ("caught", plain(error)))
            case p.Compensated(action, undo):
                return with_compensation(self.build(action, given), lambda value: self.build(undo, value))
            case p.Precompensated(action, undo):
                return with_precompensation(self.build(action, given), self.build(undo, given))
            case p.Commit(action):
                return commit(self.build(action, given))
            case p.Group():
                return self.group(node, given)
            case p.Body(statements):
                return self.body(statements)(given)

    def note(self, name, cause):
        self.effects.append(((name, 1), cause, next(self.clock)))
        return name

    def group(self, node, given):
        def branch(index):
            def start(*inputs):
                self.started.add((node.name, index))
                return self.build(node.branches[index], inputs or given)

            return start

        if node.needs is None:
            branches = [succeed(branch(index)).bind(lambda start: start()) for index in range(len(node.branches))]
            return parallel(*branches, limit=node.limit)
        graph, nodes = Graph(), []
        for index, needs in enumerate(node.needs):
            nodes.append(graph.add(f"{node.name}.{index}", branch(index), *(nodes[need] for need in needs)))
        return graph.build(nodes[-1], limit=node.limit)

    def body(self, statements):
        """Real source code, because the library reads a body's bytecode to tell `except` from `finally`."""
        parts = []

        def part(thing):
            parts.append(thing)
            return f"parts[{len(parts) - 1}]"

        def block(statements, *last):
            lines = [line for statement in statements for line in source(statement)]
            return [f"    {line}" for line in [*lines, *last] or ["pass"]]

        def source(statement):
            match statement:
                case p.Return():
                    return ["return value"]
                case p.Raise(name, kind):
                    return [f"if parts: raise {part(kind)}({name!r})"]
                case p.Try(tried, kind, handler, reraises, cleanup):
                    handling = [f"except {part(kind)}:", *block(handler, *["raise"] * reraises)]
                    return ["try:", *block(tried), *handling, "finally:", *block(cleanup)]
            return [f"value = yield from build({part(statement)}, value)"]

        scope = {"parts": parts, "build": self.build}
        exec("\n".join(["def body(value):", *block(statements, "return value", "yield")]), scope)
        return saga(scope["body"])
