"""Builds a generated program from the library's own parts, runs it, and records what it did."""

import asyncio
import signal
import threading
import time
from collections import Counter
from itertools import count
from random import Random
from unittest.mock import patch

from returns.result import Failure, Success

from saga_result import (
    DeadlineExceeded,
    Graph,
    Journal,
    Retry,
    RollbackError,
    commit,
    fail,
    parallel,
    pivot,
    rollback_cause,
    run,
    run_async,
    saga,
    step,
    step_info,
    succeed,
    unwind,
    with_compensation,
    with_precompensation,
)
from saga_result._local.machine import Machine
from tests.model import programs as p
from tests.model.spellings import Speller

TURNS = 40  # Of the loop: enough for a cancellation to pass through the deepest nest of groups.


def plain(thing):
    """An error or a cause, in the model's terms."""
    if isinstance(thing, RollbackError):
        return (plain(thing.cause), tuple(plain(failure.error) for failure in thing.failures))
    if isinstance(thing, KeyboardInterrupt | asyncio.CancelledError):
        return "cancel"
    if isinstance(thing, TypeError) and ("must return a saga" in str(thing) or "the pivot" in str(thing)):
        return "misuse"
    if isinstance(thing, DeadlineExceeded):
        return "deadline"
    return thing.args[0] if isinstance(thing, p.Boom) else thing


class Actual:
    """`run` and each `run_pending` set `outcome`, `effects`, `started`, `pending` and `journal`.

    `spelling` seeds the choice among equivalent ways to write the program, and 0 is the plainest.
    """

    def __init__(self, program, *, is_async, observed=True, spelling=0):
        self.program, self.is_async, self.observed, self.spelling = program, is_async, observed, spelling
        self.cancellation = asyncio.CancelledError if is_async else KeyboardInterrupt
        self.clock = count()
        self.turns = Counter()
        self.ends = {}
        self.keys = {}
        self.succeeded = set()
        self.interrupted = set()
        self.sources = []

    def run(self):
        root, options = self.build(self.program.root, None), self.program.options
        if self.program.deadline_at is None:
            return self.execute(root, options)
        with patch.object(Machine, "clock", staticmethod(lambda: 2 * bool(self.turns[self.program.deadline_at]))):
            return self.execute(root, options, deadline=1)

    def run_pending(self, options):
        self.execute(unwind(self.pending), options)

    def execute(self, root, options, **given):
        self.effects = []  # (name, turn, attempt), what it was given, and the clock at its start.
        self.started = set()
        self.journal = Journal()
        self.rollback = None
        given |= {name: value for name, value in vars(options).items() if value is not None}
        self.outcome = self.outcome_of(root, {**given, "observers": [self.journal] if self.observed else []})
        self.pending = self.rollback.pending if self.rollback else self.journal.pending if self.observed else None

    def outcome_of(self, root, options):
        try:
            result = asyncio.run(self.run_async(root, options)) if self.is_async else run(root, **options)
        except RollbackError as error:
            self.rollback = error
            return ("rollback", plain(error))
        except DeadlineExceeded:
            return ("expired", "deadline")
        except (p.Boom, TypeError) as error:
            return ("raised", plain(error))
        except self.cancellation:
            return ("cancelled", "cancel")
        return ("ok", result.unwrap()) if isinstance(result, Success) else ("refused", result.failure())

    async def run_async(self, root, options):
        self.task = asyncio.current_task()
        return await run_async(root, **options)

    def picker(self, node):
        """Seeded by the node, because branches may reach their nodes in any order."""
        if not self.spelling:
            return lambda *choices: choices[0]
        random = Random(f"{self.spelling}{node}")
        return lambda *choices: random.choice(choices)

    def interrupt(self):
        """Press Ctrl-C. From another thread there is no telling when it would arrive, so there the step raises it."""
        if threading.current_thread() is not threading.main_thread():
            raise KeyboardInterrupt
        signal.raise_signal(signal.SIGINT)

    async def send_cancel(self):
        self.task.cancel() if self.is_async else self.interrupt()
        for _ in range(TURNS):
            await asyncio.sleep(0)

    def begin(self, node, given):
        """Record an attempt. Give its effect, and whether a cancellation is to be sent during it."""
        info, cancel = step_info(), self.program.cancel
        self.turns[node.name] += info.attempt == 1
        effect = (node.name, self.turns[node.name], info.attempt)
        self.effects.append((effect, given, next(self.clock)))
        self.keys[effect] = info.key
        cancels = cancel is not None and effect == (cancel.at, 1, 1)
        if cancels and not cancel.sent:
            self.ends[effect] = next(self.clock)
            raise self.cancellation
        return effect, cancels

    def answer(self, node, effect):
        _, turn, attempt = effect
        does = "ok" if node.heals and turn > 1 else node.script[attempt - 1]
        if does == "ok":
            self.succeeded.add(node.name)
            return Success(node.name)
        if does == "refuse":
            return Failure(node.name)
        raise does(f"{node.name}#{attempt}")

    def step(self, node):
        def blocking(given):
            effect, cancels = self.begin(node, given)
            try:
                if cancels and self.is_async:
                    asyncio.run_coroutine_threadsafe(self.send_cancel(), self.task.get_loop()).result()
                elif cancels:
                    self.interrupt()
                if node.delay:
                    time.sleep(node.delay / 5000)
                return self.answer(node, effect)
            finally:
                self.ends[effect] = next(self.clock)

        async def awaiting(given):
            effect, cancels = self.begin(node, given)
            try:
                if cancels:
                    await self.send_cancel()
                for _ in range(node.delay * 3):
                    await asyncio.sleep(0)
                return self.answer(node, effect)
            except asyncio.CancelledError:
                self.interrupted.add(node.name)
                raise
            finally:
                self.ends[effect] = next(self.clock)

        retry = Retry(on=p.Flaky, attempts=len(node.script), initial=0) if len(node.script) > 1 else None
        return step(awaiting if node.is_async else blocking, name=node.name, retry=retry)

    def build(self, node, given):
        match node:
            case p.Step():
                return self.step(node)(given)
            case p.Pure(name, "cause"):
                return rollback_cause().map(lambda cause: self.note(name, plain(cause)))
            case p.Pure(name, does):
                return succeed(name) if does == "ok" else fail(name)
            case p.Apply():
                return self.apply(node, given)
            case p.Bind(source, then):
                return self.build(source, given).bind(self.function(then))
            case p.Lash(source, then):
                return self.build(source, given).lash(self.function(then))
            case p.Catch(source, kind):
                return self.build(source, given).catch(kind, lambda error: ("caught", plain(error)))
            case p.Compensated(action, undo):
                return with_compensation(self.build(action, given), self.function(undo))
            case p.Miscompensated(_, action):
                return with_compensation(self.build(action, given), self.wrong_once(node))
            case p.Precompensated(action, undo, fenced):
                return with_precompensation(self.build(action, given), self.build(undo, given), fenced=fenced)
            case p.Commit(action):
                return commit(self.build(action, given))
            case p.Pivot(action):
                return pivot(self.build(action, given))
            case p.Group():
                return self.group(node, given)
            case p.Body():
                return self.body(node)(given)

    def function(self, node):
        """From a value to the node's saga. A step or a body is such a function as it stands."""
        if isinstance(node, p.Step | p.Body) and self.picker(node)(False, True):
            return self.step(node) if isinstance(node, p.Step) else self.body(node)
        return lambda value: self.build(node, value)

    def wrong_once(self, node):
        calls = count()

        def undo(value):
            if next(calls):
                return self.build(node.undo, value)
            if node.raises:
                raise p.Bug(node.name)
            return None

        return undo

    def apply(self, node, given):
        def function(value):
            if isinstance(node.does, type):
                raise node.does(node.name)
            if node.method != "bind_result":
                return (node.name, value)
            return Success((node.name, value)) if node.does == "ok" else Failure(node.name)

        return getattr(self.build(node.source, given), node.method)(function)

    def note(self, name, cause):
        self.turns[name] += 1
        self.effects.append(((name, self.turns[name], 1), cause, next(self.clock)))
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

    def body(self, node):
        speller = Speller(self.picker(node))
        self.sources.append(source := speller.source(node.statements))
        scope = {"parts": speller.parts, "build": self.build}
        exec(source, scope)
        return saga(scope["body"])
