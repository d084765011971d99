"""`SagaScope`: a saga inside ordinary code."""

import sys
from collections.abc import Callable
from functools import cache
from types import FrameType, TracebackType
from typing import Generic, Self, TypeVar, Unpack, cast

from saga_result._core.block import Block, Request, Turn, passing
from saga_result._core.options import Options, policy_of
from saga_result._core.outcomes import ABORT, CANCELLATION, REFUSAL, Failed, Outcome
from saga_result._core.turns import drive
from saga_result._local.driving import Driver, OnThisThread, stand_in
from saga_result._local.withdrawal import cut_short, only_echoes
from saga_result._model.dropped import Watch
from saga_result._model.misuse import not_a_saga
from saga_result._model.saga import Saga, named

T = TypeVar("T")
E = TypeVar("E")


class SagaScope(Generic[E]):
    """Makes a `with` or an `async with` block one run, in this process.

    Write `SagaScope[E]()`, where `E` is the union of the errors that its sagas may refuse with. A refusal leaves the
    block, the undos run, and the code after the block goes on with `error` set. Any other way out that raises nothing
    is a success, `return Failure(...)` too. An exception passes through, and unwinds only under `compensate_on`. If an
    undo fails, leaving the block raises `RollbackError`.

    Args:
        **options: Any of `Options`.

    Examples:
        >>> from returns.result import Failure, Success
        >>> from saga_result import fail, plain_step, with_compensation
        >>> say = plain_step(print)
        >>> def book():
        ...     with SagaScope[str]() as scope:
        ...         scope.run(with_compensation(say("held"), lambda _: say("released")))
        ...         return Success(scope.run(fail("no courier")))
        ...     return Failure(scope.error)
        >>> book()
        held
        released
        <Failure: no courier>
    """

    # These are set when the block is entered.
    _block: Block
    _driver: Driver
    _owner: object
    _watch: Watch
    _outside: BaseException | None  # What was being handled by then, which is none of the block's business.

    _raised: BaseException | None = None  # The latest exception that a saga raised in the block, if it is a timeout.
    _went_on = False  # Whether a saga has been run since a cancellation was withdrawn.

    def __init__(self, **options: Unpack[Options]) -> None:
        if "observers" in options:
            options["observers"] = policy_of(options).observers  # They may be an iterator, and are read again.
        self._options = options
        self._is_async: bool | None = None  # None until the block is entered.
        self._busy = self._left = False
        self._outcome: Outcome | None = None

    @property
    def error(self) -> E:
        """The domain error that ended the block.

        Raises:
            RuntimeError: No refusal has ended the block.
        """
        if type(self._outcome) is not Failed or self._outcome.kind is not REFUSAL:
            raise RuntimeError(
                "scope.error is set only once a refusal has ended the block: "
                "end the block with `return Success(...)`, and read scope.error after it"
            )
        return cast(E, self._outcome.error)

    def run(self, saga: Saga[T, E], /) -> T:
        """Run a saga as the next part of a `with` block. Its undos stay on the scope's stack.

        A refusal leaves the block, past any `except Exception`. To go on after one, use `saga.lash`.

        Args:
            saga: The saga to run.

        Returns:
            Its value.

        Raises:
            RuntimeError: The call is outside the block, inside a step, or on another thread.
            TypeError: The block is an `async with`.
            Exception: Whatever a step or a body raised, unchanged.
        """
        return cast(T, _taken(drive(self._advance(self._request(saga, is_async=False)))))

    async def run_async(self, saga: Saga[T, E], /) -> T:
        """Run a saga as the next part of an `async with` block. Its undos stay on the scope's stack.

        A refusal leaves the block, past any `except Exception`. To go on after one, use `saga.lash`.

        Args:
            saga: The saga to run.

        Returns:
            Its value.

        Raises:
            RuntimeError: The call is outside the block, inside a step, or in another task.
            TypeError: The block is a plain `with`.
            Exception: Whatever a step or a body raised, unchanged.
        """
        return cast(T, _taken(await self._advance(self._request(saga, is_async=True))))

    def __enter__(self) -> Self:
        self._open(sys._getframe(1), is_async=False)
        drive(self._begin())
        return self

    async def __aenter__(self) -> Self:
        self._open(sys._getframe(1), is_async=True)
        await self._begin()
        return self

    def __exit__(
        self, kind: type[BaseException] | None, exception: BaseException | None, trace: TracebackType | None, /
    ) -> bool:
        return self._ended(drive(self._leave(exception)), exception)

    async def __aexit__(
        self, kind: type[BaseException] | None, exception: BaseException | None, trace: TracebackType | None, /
    ) -> bool:
        return self._ended(await self._leave(exception), exception)

    def _open(self, frame: FrameType, *, is_async: bool) -> None:
        if self._is_async is not None:
            raise RuntimeError("a SagaScope is one run, and this one has been entered before: make a new one")
        self._is_async, self._left = is_async, True  # Until its run has begun.
        self._block = block = named(Block(), frame.f_code.co_name)
        block._use()
        if (checker := stand_in.get()) and (driver := checker(block, self._options, is_async)):
            self._driver = driver
        elif is_async:
            self._driver = _in_this_task()(block, self._options)
        else:
            self._driver = OnThisThread(block, self._options, self._is_in_block)
        self._owner, self._outside, self._watch = self._driver.caller(), sys.exception(), Watch(frame)

    async def _begin(self) -> None:
        answer = await self._advance(None)
        if isinstance(answer, Turn) and answer.raises is not None:  # Ctrl-C, and Python will not call `__exit__`.
            answer = await self._leave(answer.raises)
        _taken(answer)
        self._left = False
        self._watch.open()

    def _request(self, saga: Saga[T, E], *, is_async: bool) -> Request:
        if not isinstance(saga, Saga):
            raise not_a_saga("a SagaScope runs only sagas", saga)
        handling = sys.exception()
        if (misuse := self._misuse(is_async, handling)) is not None:
            saga._use()
            raise misuse
        cancelled = self._driver.cancellation_in(handling) if handling and handling is not self._outside else None
        return Request(saga, handling, cancelled, self._watch.take())

    def _misuse(self, is_async: bool, handling: BaseException | None) -> Exception | None:
        if self._is_async is None:
            return RuntimeError("this SagaScope has not been entered: write `with SagaScope[E]() as scope:`")
        if self._left:
            return RuntimeError("the block of this SagaScope has ended, and its run with it: open a new scope")
        if is_async is not self._is_async:
            return TypeError("write `scope.run(saga)` in `with`, and `await scope.run_async(saga)` in `async with`")
        if self._driver.caller() != self._owner:
            return RuntimeError(
                "a SagaScope runs one saga at a time, for the task or thread that entered it: to run sagas at once, "
                "give it parallel(...), and to limit a step's time, give the step a timeout="
            )
        if self._busy:
            return RuntimeError("a step or a body cannot use the SagaScope that is running it: call it from the block")
        if (withdrawn := self._driver.withdrawn()) is not None:
            if handling is self._outside:
                return cut_short(withdrawn, went_on=self._went_on)
            self._went_on = True  # It may be clean-up or a fallback. Only how the block ends can tell.
        return None

    async def _advance(self, request: Request | None) -> Turn | Outcome:
        if self._outcome is not None:  # An abort has ended the run before the block.
            return self._outcome
        answer = None
        try:
            self._busy = True
            answer = await self._driver.advance(request)
            if not isinstance(answer, Turn):
                self._outcome = answer
            elif answer.raises is not None:
                self._driver.cancellation_in(answer.raises)
                self._raised = answer.raises if isinstance(answer.raises, TimeoutError) else None
        except GeneratorExit as closing:  # The run has been closed with its caller, and has made its report.
            self._outcome = Failed(ABORT, closing)
            raise
        finally:
            self._busy = False
            if type(answer) is not Turn:
                self._driver.release()
        return answer

    async def _leave(self, exception: BaseException | None) -> Outcome:
        if self._busy:
            raise RuntimeError("a SagaScope cannot be left while it is running a saga: leave it where it was entered")
        self._left = True
        if (withdrawn := self._driver.withdrawn()) is not None:
            exception = exception or cut_short(withdrawn, went_on=self._went_on)
            exception = withdrawn if only_echoes(exception, withdrawn, self._raised) else exception
        request = Request(None, exception, None, self._watch.close())
        while isinstance(answer := await self._advance(request), Turn):
            pass  # Ctrl-C has come between the request and its effect. The run has noted it.
        return answer

    def _ended(self, outcome: Outcome, exception: BaseException | None) -> bool:
        """Say whether the code after the block goes on, or raise what the run ended in."""
        if type(outcome) is not Failed or (outcome.error is exception and not self._driver.withdrawn()):
            return False
        if (outer := passing(self._block, exception)) and (outcome.kind is REFUSAL or outcome.error is outer.error):
            return False
        if outcome.kind is REFUSAL and exception is not None:
            return True
        if outcome.kind is REFUSAL:  # The block may be returning a success, which only an exception can stop.
            raise RuntimeError(
                "the block of a SagaScope swallowed a refusal, and has been rolled back: catch Exception and not "
                "BaseException, and do not return from a `finally`"
            )
        if outcome.kind is CANCELLATION and (withdrawn := self._driver.withdrawn()) is not None:
            raise exception if isinstance(exception, Exception) else cut_short(withdrawn, went_on=self._went_on)
        raise outcome.error

    def _is_in_block(self, frame: FrameType | None) -> bool:
        """Whether a signal has come in the block's own code, and not on its way into the scope or out of it."""
        while frame is not None and not (frame.f_globals is globals() and frame.f_locals.get("self") is self):
            frame = frame.f_back
        return frame is None


@cache
def _in_this_task() -> Callable[[Block, Options], Driver]:
    from saga_result._local.driving_async import InThisTask  # Importing asyncio is slow.

    return InThisTask


def _taken(answer: Turn | Outcome) -> object:
    if not isinstance(answer, Turn):
        assert type(answer) is Failed  # Only an abort or Ctrl-C ends a run before its block.
        raise answer.error
    if answer.raises is not None:
        raise answer.raises
    return answer.value
