"""Run a saga in a Resonate function, with each attempt of a step or undo a durable child.

It needs the extra `resonate`, and Python 3.12 or later.
"""

import json
from collections.abc import Callable
from typing import Any, TypeVar, Unpack, overload

from resonate.context import Context
from resonate.handle import ResonateHandle
from returns.pipeline import is_successful
from returns.result import Result, Success
from typing_extensions import TypeForm

from saga_result import Options, Saga
from saga_result._engine import (
    REFUSED,
    Reply,
    claim,
    deliver_picklable,
    failure_of,
    pack,
    refuse_cancel_option,
    type_name,
)
from saga_result.resonate._children import Children
from saga_result.resonate._steps import context, sleep

__all__ = ["Refusal", "context", "result_of", "run_async", "sleep", "unwrap_or_fail"]

T = TypeVar("T")
E = TypeVar("E")


async def run_async(ctx: Context, saga: Saga[T, E], /, **options: Unpack[Options]) -> Result[T, E]:
    """Run a saga inside a Resonate function. Steps need no registration, and a suspension undoes nothing.

    Args:
        ctx: The context that Resonate gave the function.
        saga: The saga to run.
        **options: The options of `saga_result.run`, except `compensate_on_cancel=True`.

    Returns:
        The saga's `Success`, or its `Failure` once it has been rolled back. Resonate cannot store either, so end the
            function with `unwrap_or_fail`.

    Raises:
        RollbackError: An undo failed.
        DeadlineExceeded: The deadline passed, or a `sleep` would have outlasted the function. The saga was rolled back.
        RuntimeError: Another saga is running on `ctx`, or a replay met the stored answer of another step.
        TypeError: `ctx` is not a `Context`, or `saga` is not a saga.
        ValueError: `compensate_on_cancel=True` was given.
        Exception: A copy of whatever a step raised on its last attempt.
    """
    if not isinstance(ctx, Context):
        raise TypeError(f"resonate.run_async takes the function's Context first, got a {type_name(ctx)}")
    runner = Children(ctx)
    try:
        claim(saga, "only a saga can be run")
        refuse_cancel_option(options, "Resonate", "have a step check for a stop request and return a Failure")
        return deliver_picklable(await runner.execute(saga, options))
    finally:
        await runner.close()


class Refusal(Exception):  # Resonate pickles it, so it stays in this module.
    """A domain failure on its way out of a function. `result_of` turns it back into a `Failure`."""

    def __str__(self) -> str:
        return str(self.args[0])


def unwrap_or_fail(result: Result[T, object]) -> T:
    """End a function with a saga's result, which Resonate cannot store as it is.

    Args:
        result: What `run_async` gave.

    Returns:
        The value of a `Success`.

    Raises:
        Refusal: It is a `Failure`. The exception carries its error.
    """
    if is_successful(result):
        return result.unwrap()
    raise Refusal(type_name(result.failure()), json.dumps(pack(Reply(REFUSED, result.failure()))))


@overload
async def result_of(handle: ResonateHandle[T], errors: Callable[..., Saga[object, E]], /) -> Result[T, E]: ...
@overload
async def result_of(handle: ResonateHandle[T], errors: TypeForm[E], /) -> Result[T, E]: ...
async def result_of(handle: ResonateHandle[Any], errors: Any, /) -> Result[Any, Any]:
    """Wait for a function that ends in `unwrap_or_fail`, and give its `Result` back.

    Args:
        handle: The function's handle.
        errors: The `@saga` function, whose annotation declares the errors, or their type.

    Returns:
        A `Success` with the function's value, or a `Failure` with the saga's error.

    Raises:
        TypeError: The stored error is not one that `errors` declares.
        Exception: Whatever else the function raised.
    """
    try:
        return Success(await handle.result())
    except Refusal as refusal:
        return failure_of(json.loads(refusal.args[1]), errors)
