"""`sleep` and `recv`: steps that only wait, and go on waiting after a restart."""

import asyncio
import time
from collections.abc import Callable
from datetime import timedelta
from functools import lru_cache
from typing import Any, Never, TypeVar, Union, overload

from dbos import DBOS
from returns.result import Result
from typing_extensions import TypeForm

from saga_result import Saga, step
from saga_result._engine import DONE, RAISED, TIMED_OUT, Call, Reply, checks, message_for, step_of

T = TypeVar("T")

FOR_EVER = 100 * 365 * 24 * 3600.0
_SLEEP, _RECV = object(), object()


def sleep(duration: float | timedelta) -> Saga[None, Never]:
    """Wait on a durable timer. After a restart, only what is left of the time is waited for.

    The saga's `deadline`, or an operator's rollback, ends the wait early and unwinds the saga.

    Args:
        duration: Seconds, or a `timedelta`.

    Returns:
        A saga of one step, named `sleep`, for `dbos.run` or `dbos.run_async`.

    Raises:
        TypeError: `duration` is neither a number nor a `timedelta`.
        ValueError: `duration` is negative or not finite.
    """
    timer: Saga[None, Never] = _wait("sleep", _SLEEP, None)(checks.seconds("the duration", duration, zero=True))
    return timer


@overload
def recv(topic: str, /, *, timeout: float | timedelta | None = None) -> Saga[object, Never]: ...
@overload
def recv(topic: str, kind: TypeForm[T], /, *, timeout: None = None) -> Saga[T, Never]: ...
@overload
def recv(topic: str, kind: TypeForm[T], /, *, timeout: float | timedelta | None) -> Saga[T | None, Never]: ...
def recv(topic: str, kind: Any = Any, /, *, timeout: float | timedelta | None = None) -> Saga[Any, Never]:
    """Wait for the next message that `DBOS.send` or `DBOSClient.send` sends to this workflow on a topic.

    A message that came before the wait began counts too. The saga's `deadline`, or an operator's rollback, ends the
    wait early and unwinds the saga.

    Args:
        topic: The topic that the sender gives.
        kind: The message's type. Pydantic checks the message against it, and builds it from a `dict` if need be. A
            message that does not fit raises a `TypeError` in the saga. By default, any that can be stored will do.
        timeout: Seconds, or a `timedelta`, which a restart does not set going again. With 0 it takes only a message
            that has come already. By default there is no limit.

    Returns:
        A saga of one step, named `recv`, for `dbos.run` or `dbos.run_async`. Its value is the message, or `None` if
        the timeout comes first.

    Raises:
        TypeError: `topic` is not a string, or `timeout` is neither a number nor a `timedelta`.
        ValueError: `topic` is empty, or `timeout` is negative or not finite.
    """
    seconds = None if timeout is None else checks.seconds("timeout", timeout, zero=True)
    gives = kind if seconds is None or kind is Any else Union[kind, None]  # noqa: UP007
    return _wait("recv", _RECV, gives)(checks.name("the topic", topic), seconds)


@lru_cache(maxsize=1024)
def _wait(name: str, how: object, gives: Any) -> Callable[..., Saga[Any, Never]]:
    """A step for each type, since its annotation tells the codec, the operator and the checker what it may give."""

    def elsewhere(*args: object) -> Result[Any, Never]:
        raise RuntimeError(f"only dbos.run and dbos.run_async can run dbos.{name}: in a test, use check_saga or inject")

    elsewhere.__annotations__["return"] = Result[gives, Never]
    build = step(elsewhere, name=name)
    step_of(build).engine, step_of(build).waits = how, True
    return build


def is_wait(call: Call) -> bool:
    return call.step.engine is _SLEEP or is_recv(call)


def is_recv(call: Call) -> bool:
    return call.step.engine is _RECV


def pass_over(call: Call) -> None:
    """Use up the checkpoints that `wait` would: those of a message and of its timer."""
    for _ in range(2 if is_recv(call) else 0):
        DBOS.reserve_step()


async def wait(call: Call, began: float, deadline: float) -> Reply:
    """The times are in seconds since the epoch."""
    ends = began + (FOR_EVER if call.args[-1] is None else call.args[-1])
    seconds, message = max(0.0, min(ends, deadline) - time.time()), None
    if call.step.engine is _SLEEP:
        await asyncio.sleep(seconds)
    else:
        message = await DBOS.recv_async(call.args[0], seconds)
    if message is None and deadline < ends and (call.step.engine is _SLEEP or time.time() >= deadline):
        return Reply(TIMED_OUT, TimeoutError("the saga's deadline came first"))
    try:
        return Reply(DONE, message_for(call.step, message))
    except TypeError as error:
        return Reply(RAISED, error)
