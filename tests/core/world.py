"""Steps that keep a record, and the means to order them."""

import asyncio
import threading

from returns.result import Failure, Success

from saga_result import Retry, State, parallel, plain_step, run_async, saga, step, step_info, succeed, with_compensation

PATIENCE = 30  # Seconds. Only a test that is already failing waits this long.

AGAIN = Retry(on=ConnectionError, attempts=3, initial=0)


class Clock:
    """Stands in for the runners' clock, and moves only when it is told to."""

    def __init__(self):
        self.now = 0.0

    def advance(self, seconds):
        self.now += seconds

    def spend(self, seconds):
        """A step that takes so long."""
        return plain_step(self.advance, name="slow")(seconds)


class World:
    def __init__(self, *, is_async=False):
        self.is_async = is_async
        self.log = []
        self.infos = []

    def do(self, name, *answers, **options):
        """A step whose attempts give or raise `answers` in turn, and then succeed with its name."""
        answers = list(answers)

        def blocking():
            self.log.append(name)
            self.infos.append(step_info())
            answer = answers.pop(0) if answers else Success(name)
            if isinstance(answer, BaseException):
                raise answer
            return answer

        async def awaiting():
            await asyncio.sleep(0)
            return blocking()

        return step(awaiting if self.is_async else blocking, name=name, **options)()

    def refuse(self, name="no"):
        return self.do(name, Failure(name))

    def undoable(self, name, *undo_answers, **options):
        return self.undone(self.do(name), name, *undo_answers, **options)

    def undone(self, action, name, *undo_answers, **options):
        return with_compensation(action, lambda _: self.do(f"undo {name}", *undo_answers, **options))

    def undos(self):
        return [entry.removeprefix("undo ") for entry in self.log if entry.startswith("undo ")]


@saga
def in_a_body(inner):
    return (yield from inner)


@plain_step
def wait(event_or_barrier):
    assert event_or_barrier.wait(PATIENCE) is not False


def together(*sagas):
    """Branches that have all started before any of them goes on."""
    barrier = threading.Barrier(len(sagas))
    return parallel(*(chain(wait(barrier), each) for each in sagas))


def chain(*sagas):
    whole = succeed(None)
    for each in sagas:
        each._use()  # A test may well never reach it.
        whole = whole.bind(lambda _, each=each: each)
    return whole


def on(name, state: State, action):
    """An observer that calls `action` when that step enters that state."""
    return lambda event: action() if (event.step, event.state) == (name, state) else None


async def turns(count=30):
    """Let everything that is ready on the loop run."""
    for _ in range(count):
        await asyncio.sleep(0)


class Gate:
    """A step that stays running until the test opens it."""

    def __init__(self, world, answer=None):
        self.world, self.answer = world, answer or Success("gate")
        self.reached, self.opened = threading.Event(), threading.Event()

    def blocking(self):
        self.reached.set()
        assert self.opened.wait(PATIENCE)
        return self._pass()

    async def awaiting(self):
        self.reached.set()
        assert await asyncio.to_thread(self.opened.wait, PATIENCE)
        return self._pass()

    def _pass(self):
        self.world.log.append("gate")
        if isinstance(self.answer, Exception):
            raise self.answer
        return self.answer

    def step(self, **options):
        return step(self.awaiting if self.world.is_async else self.blocking, name="gate", **options)()

    async def arrival(self):
        assert await asyncio.to_thread(self.reached.wait, PATIENCE)

    def cancel(self, whole, times=1, **options):
        """Run `whole`, cancel it at this gate, open the gate, and give what the run raises."""

        async def main():
            task = asyncio.create_task(run_async(whole, **options))
            await self.arrival()
            for _ in range(times):
                task.cancel()
                await turns()
            self.opened.set()
            return (await asyncio.gather(task, return_exceptions=True))[0]

        return asyncio.run(main())


@plain_step(name="hang")
async def hang(then=lambda: None):
    then()
    await asyncio.Event().wait()
