"""Run a saga in a Resonate function, with each attempt of a step or undo a durable child.

It needs the extra `resonate`, and Python 3.12 or later.
"""

import asyncio
import json
from collections.abc import Awaitable, Callable, Sequence
from contextvars import ContextVar
from datetime import timedelta
from inspect import Parameter, Signature
from typing import Any, Never, TypeVar, Unpack, overload

from resonate.context import Context
from resonate.error import PlatformError, Suspended
from resonate.handle import ResonateHandle
from resonate.retry import Never as NoRetries
from returns.pipeline import is_successful
from returns.result import Result, Success
from typing_extensions import TypeForm

from saga_result import Options, Saga, step
from saga_result._engine import (
    DONE,
    REFUSED,
    OnLoop,
    Reply,
    Rounds,
    Turn,
    aborted,
    checks,
    claim,
    deliver_picklable,
    failure_of,
    pack,
    refuse_cancel_option,
    run_id_from,
    step_of,
    type_name,
)

__all__ = ["Refusal", "context", "result_of", "run_async", "sleep", "unwrap_or_fail"]

T = TypeVar("T")
E = TypeVar("E")

_AS_LONG_AS_THE_ROOT = timedelta(days=36_500)  # Resonate cuts a child's time down to its parent's.

_child: ContextVar[Context] = ContextVar("saga_result.resonate")


async def run_async(ctx: Context, saga: Saga[T, E], /, **options: Unpack[Options]) -> Result[T, E]:
    """Run a saga inside a Resonate function. Steps need no registration. A suspension undoes nothing."""
    if not isinstance(ctx, Context):
        raise TypeError(f"resonate.run_async takes the function's Context first, got a {type_name(ctx)}")
    runner = _Children(ctx)
    try:
        claim(saga, "only a saga can be run")
        refuse_cancel_option(options, "Resonate", "have a step check for a stop request and return a Failure")
        return deliver_picklable(await runner.execute(saga, options))
    finally:
        runner.caller.close()
        if not runner.has_children:
            # Resonate takes a function with no child for a step, and would retry its failure for hours.
            await ctx.run(_nothing)


def context() -> Context:
    """Inside an `async def` step, give that step's own `Context`, to wait on a promise or call another worker."""
    if (ctx := _child.get(None)) is None:
        raise RuntimeError("resonate.context() works only inside a step that resonate.run_async is running")
    return ctx


def sleep(duration: float | timedelta) -> Saga[None, Never]:
    """A step that waits on a durable timer. The function is suspended meanwhile."""
    return _sleep(checks.seconds("the duration", duration, zero=True))


@step(name="sleep")
async def _sleep(seconds: float) -> None:
    await context().sleep(timedelta(seconds=seconds))


step_of(_sleep).waits = True


class Refusal(Exception):
    """A domain failure on its way out of a function. `result_of` turns it back into a `Failure`."""

    def __str__(self) -> str:
        return str(self.args[0])


def unwrap_or_fail(result: Result[T, object]) -> T:
    """Give the value, or raise the domain error as a `Refusal`. Resonate cannot store a `Result` itself."""
    if is_successful(result):
        return result.unwrap()
    raise Refusal(type_name(result.failure()), json.dumps(pack(Reply(REFUSED, result.failure()))))


@overload
async def result_of(handle: ResonateHandle[T], errors: Callable[..., Saga[object, E]], /) -> Result[T, E]: ...
@overload
async def result_of(handle: ResonateHandle[T], errors: TypeForm[E], /) -> Result[T, E]: ...
async def result_of(handle: ResonateHandle[Any], errors: Any, /) -> Result[Any, Any]:
    """Wait for a function that ends in `unwrap_or_fail`, and give its `Result` back.

    `errors` is the `@saga` function, whose annotation declares them, or their type. Anything else is raised.
    """
    try:
        return Success(await handle.result())
    except Refusal as refusal:
        return failure_of(json.loads(refusal.args[1]), errors)


class _Children(Rounds):
    has_children = False

    def __init__(self, ctx: Context) -> None:
        info = ctx.info
        node = ctx.tree.get(info.id)
        super().__init__()
        # The deadline tells this function from an earlier one of the same id; the count, two sagas within it.
        self._id = run_id_from(info.id, info.timeout_at, len(node.children) if node else 0)
        self.caller = OnLoop()
        self._ctx = ctx.options(timeout=_AS_LONG_AS_THE_ROOT, retry_policy=NoRetries())

    def suspends(self, exception: BaseException) -> bool:
        return isinstance(exception, Suspended | PlatformError | asyncio.CancelledError)

    async def perform(self, turns: Sequence[Turn]) -> Sequence[Reply]:
        self.has_children = True
        children = [turn.context.run(self._ctx.run, _Attempt(turn, self)) for turn in turns]
        replies = []
        for turn, child in zip(turns, children, strict=True):
            try:
                replies.append(Reply(DONE, await child))
            except BaseException as exception:
                replies.append(aborted(turn.call, exception))
        return replies


class _Attempt:
    # Resonate reads the signature of every child that it is given, and one that is ready costs it much less.
    __signature__ = Signature([Parameter("ctx", Parameter.POSITIONAL_ONLY)])

    def __init__(self, turn: Turn, runner: _Children) -> None:
        self.__name__ = turn.call.step.name
        self._turn, self._runner = turn, runner

    def __call__(self, ctx: Context) -> Awaitable[str]:
        _child.set(ctx)
        return self._runner.record(self._turn, self._runner.caller)


def _nothing(ctx: Context) -> None:
    pass
