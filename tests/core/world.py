"""Steps that keep a record, and the means to order them."""

import asyncio

from returns.result import Failure, Success

from saga_result import Retry, State, step, step_info, succeed, with_compensation

PATIENCE = 30  # Seconds. Only a test that is already failing waits this long.

AGAIN = Retry(on=ConnectionError, attempts=3, initial=0)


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


def chain(*sagas):
    whole = succeed(None)
    for saga in sagas:
        saga._use()  # A test may well never reach it.
        whole = whole.bind(lambda _, saga=saga: saga)
    return whole


def on(name, state: State, action):
    """An observer that calls `action` when that step enters that state."""
    return lambda event: action() if (event.step, event.state) == (name, state) else None


async def turns(count=30):
    """Let everything that is ready on the loop run."""
    for _ in range(count):
        await asyncio.sleep(0)
