"""Taking the run of a `SagaScope` from one turn of its block to the next."""

from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from threading import get_ident
from types import FrameType
from typing import Any

from saga_result._core.block import Block, Request, Turn, until_turn
from saga_result._core.execute import execute
from saga_result._core.options import Options
from saga_result._core.outcomes import Outcome
from saga_result._local.blocking import Blocking
from saga_result._model.keys import current


class Driver:
    """Where a block's run takes place."""

    def advance(self, request: Request | None) -> Awaitable[Turn | Outcome]:
        """Go on until the block's next turn, or the run's end. None begins the run. Under `with`, it never suspends."""
        raise NotImplementedError

    def release(self) -> None:
        """The run is over."""

    def caller(self) -> object:
        """The thread or the task that is calling."""
        return get_ident()

    def cancellation_in(self, handling: BaseException) -> BaseException | None:
        """What the block is handling, if that is a cancellation of the run."""
        return None

    def withdrawn(self) -> BaseException | None:
        """The run's cancellation, if something inside the block asked for it and has since taken that back."""
        return None


# `check_saga` sets this, to play the run itself. It is given the block, its options and whether it is async.
stand_in: ContextVar[Callable[[Block, Options, bool], Driver | None] | None] = ContextVar(
    "saga_result.stand_in", default=None
)


class OnThisThread(Driver):
    """Drives a block as `run` does a saga."""

    def __init__(self, block: Block, options: Options, is_own_code: Callable[[FrameType | None], bool]) -> None:
        self._runner = Blocking()
        self._runner.in_block = is_own_code
        self._work = execute(block, self._runner, options)

    async def advance(self, request: Request | None) -> Turn | Outcome:
        runner, outside = self._runner, current.get()
        work: Any = until_turn(self._work, request)
        answer: Any = None
        try:
            try:
                answer = runner.complete(work, work.send(None))
            except StopIteration as stop:
                answer = stop.value
        finally:
            if runner.run is not None:
                current.set(outside)
            if self._work.cr_frame is None:  # type: ignore[attr-defined]
                runner.in_block = None
                if runner.run is not None:
                    runner.close(answer)
        return answer  # type: ignore[no-any-return]

    def cancellation_in(self, handling: BaseException) -> BaseException | None:
        return handling if isinstance(handling, KeyboardInterrupt) else None
